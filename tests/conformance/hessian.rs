//! The kernels of the tiled Hessian example, against an f64 solve.

#[path = "../../examples/tiled_hessian/kernels.rs"]
mod kernels;
#[path = "../../examples/tiled_hessian/problem.rs"]
mod problem;
#[path = "../../examples/tiled_hessian/reference.rs"]
mod reference;

use quadrille::prelude::*;

use self::problem::{Method, Problem};

fn check<T: Float>(device: &Device, method: Method, [envs, dofs, constraints]: [usize; 3]) -> quadrille::Result<()> {
    let mut problem = Problem::<T>::new(device, envs, dofs, constraints)?;
    assert!(!reference::accuracy(&problem)?.is_good::<T>(), "zeros pass for a solution");
    problem.solve(device, method)?;
    let accuracy = reference::accuracy(&problem)?;
    assert!(accuracy.is_good::<T>(), "{accuracy:?}");
    Ok(())
}

cases! {
    fn tiled_over_48_kib(device) {
        check::<f32>(device, Method::Tiled, [2, 111, 40])?;
    }

    fn tiled_in_double_precision(device) {
        check::<f64>(device, Method::Tiled, [11, 7, 0])?;
    }

    fn the_library_skips_what_is_not_positive_definite(device) {
        let mut problem = Problem::<f32>::new(device, 3, 39, 33)?;
        problem.make_indefinite(device, &[1])?;
        problem.solve(device, Method::Library)?;
        assert_eq!(problem.definite.to_vec()?, [true, false, true]);
        assert_eq!(problem.x.to_vec()?[39..78], [0.0; 39]);
        let accuracy = reference::accuracy(&problem)?;
        assert!(accuracy.is_good::<f32>(), "{accuracy:?}");
    }

    fn blocked_past_a_panel(device) {
        check::<f32>(device, Method::Blocked, [9, 70, 5])?;
    }
}
