//! The Hessian solver and the kernels of the tiled Hessian example, against an f64 solve.

#[path = "../../examples/tiled_hessian/kernels.rs"]
mod kernels;
#[path = "../../examples/tiled_hessian/problem.rs"]
mod problem;
#[path = "../../examples/tiled_hessian/reference.rs"]
mod reference;

use quadrille::hessian::{self, Status, Systems};
use quadrille::prelude::*;
use quadrille::{Result, forbid_waits};

use self::problem::{Method, Problem, Solver, signed};
use self::reference::Verdict;
use crate::harness::{assert_says, on_devices_with};

/// Solves a batch, checks that what passes is accurate, and returns the verdicts.
fn solve<T: Float>(problem: &mut Problem<T>, method: Method) -> Result<Vec<Verdict>> {
    assert!(reference::check(problem)?.verdicts.contains(&Verdict::Inaccurate), "zeros pass for a solution");
    problem.solve(&problem.b.device().clone(), &mut problem.solver(method)?)?;
    let report = reference::check(problem)?;
    let epsilon = T::EPSILON.to_f64();
    assert!(report.accuracy.residual <= 4.0 * epsilon && report.accuracy.error <= 1e3 * epsilon, "{report:?}");
    Ok(report.verdicts)
}

fn check<T: Float>(device: &Device, method: Method, [envs, dofs, constraints]: [usize; 3]) -> Result<()> {
    let mut problem = Problem::<T>::new(device, envs, dofs, constraints)?;
    assert_eq!(solve(&mut problem, method)?, vec![Verdict::Solved; envs]);
    Ok(())
}

/// Replaces each entry of an array by what `entry` gives for its index and its value.
fn change<const N: usize>(array: &mut Array<f32, N>, entry: impl Fn([usize; N], f32) -> f32) -> Result<()> {
    let values: Vec<f32> = ndrange(array.shape()).zip(array.to_vec()?).map(|(at, value)| entry(at, value)).collect();
    array.copy_from_slice(&values)
}

/// Puts one compiled kernel through every status, with and without a floor.
fn check_solver(device: &Device) -> Result<()> {
    const N: usize = 9;
    // The constraints are more than a kernel takes at a time.
    check::<f32>(device, Method::Auto, [3, N, 35])?;

    let mut problem = Problem::<f32>::new(device, 10, N, 3)?;
    problem.make_indefinite(device, &[1])?;
    let unit = |i: usize| 10_f32.powi(3 * i as i32 - 12);
    change(&mut problem.mass, |[env, i, j], entry| match env {
        0 if j < i => f32::NAN,
        2 if [i, j] == [2, 7] => f32::NAN,
        // With its three constraints, this one has the rank `N - 1`.
        5 => (0..N - 4).map(|k| signed(6, k * N + i) * signed(6, k * N + j)).sum::<f64>() as f32,
        8 => entry * unit(i) * unit(j),
        _ => entry,
    })?;
    change(&mut problem.jacobian, |[env, _, i], entry| if env == 8 { entry * unit(i) } else { entry })?;
    change(&mut problem.weights, |[env, _], entry| match env {
        6 => entry * 1e4,
        7 => entry * 1e10,
        9 => f32::INFINITY,
        _ => entry,
    })?;
    change(&mut problem.b, |[env, i], entry| match env {
        3 if i == N - 1 => f32::INFINITY,
        4 => 0.0,
        8 => entry * unit(i),
        _ => entry,
    })?;

    let mut solver = problem.solver(Method::Auto)?;
    let guard = forbid_waits();
    problem.solve(device, &mut solver)?;
    drop(guard);
    let [solved, indefinite, not_finite] = [Status::Solved, Status::NotPositiveDefinite, Status::NotFinite];
    let statuses =
        [solved, indefinite, not_finite, not_finite, solved, indefinite, solved, indefinite, solved, not_finite];
    assert_eq!(problem.status.to_vec()?, statuses);
    let x = problem.x.to_vec()?;
    for (env, x) in x.chunks(N).enumerate() {
        assert_eq!(x == [0.0; N], env == 4 || !statuses[env].has_solution(), "{x:?} in {env}");
    }
    let verdicts = reference::check(&problem)?.verdicts;
    assert_eq!([verdicts[4], verdicts[6], verdicts[8]], [Verdict::Solved; 3]);

    let floored = hessian::Solver::new(device, 10, N)?.with_pivot_floor(1e-30)?;
    problem.solve(device, &mut Solver::Auto(floored))?;
    let statuses = statuses.map(|status| if status == indefinite { Status::Floored } else { status });
    assert_eq!(problem.status.to_vec()?, statuses);
    let raised = problem.x.to_vec()?;
    let b = problem.b.to_vec()?;
    for (env, status) in statuses.into_iter().enumerate() {
        let own = env * N..(env + 1) * N;
        if status == Status::Floored {
            let descent: f32 = own.map(|k| raised[k] * b[k]).sum();
            assert!(descent > 0.0 && descent.is_finite(), "{descent} in {env}");
        } else {
            assert_eq!(raised[own.clone()], x[own]);
        }
    }
    Ok(())
}

#[test]
fn the_solver_needs_no_shared_memory() {
    on_devices_with(",shared=0", check_solver);
}

#[test]
fn the_solver_picks_a_kernel_that_fits_each_target() -> Result<()> {
    let device = Device::open("cpu")?;
    for (target, dofs, kernel, bytes) in [
        ("sm_86", 8, "hessian_in_tile", 1476),
        ("sm_86,shared=1475", 8, "hessian_in_tile", 1332),
        ("gfx942,shared=431", 8, "hessian_in_workspace", 0),
        ("cpu,lanes=16", 8, "hessian_in_lanes", 0),
    ] {
        let plan = Plan::new(target)?;
        let mut problem = Problem::<f32>::new(&device, 0, dofs, 0)?;
        problem.solve(&plan, &mut problem.solver(Method::Auto)?)?;
        let report = &plan.loops()[0];
        assert_eq!((report.kernel.as_str(), report.shared_bytes, report.atomics), (kernel, bytes, 0), "{plan}");
        assert_eq!(report.vector_width, if kernel == "hessian_in_lanes" { 16 } else { 1 }, "{plan}");
    }
    let solver = hessian::Solver::<f32>::new(&Device::open("check:sm_86")?, 1, 8)?;
    assert_eq!((solver.method(), solver.shared_bytes()), (hessian::Method::Tile, 1476));
    assert_eq!(hessian::Solver::<f64>::new(&device, 0, usize::MAX)?.method(), hessian::Method::Workspace);
    Ok(())
}

/// Most pivots of these are noise, which a small floor alone would magnify until it overflows.
#[test]
fn a_floor_solves_many_contacts_of_any_stiffness() -> Result<()> {
    let device = Device::open("cpu")?;
    let mut problem = Problem::<f32>::new(&device, 16, 39, 13)?;
    change(&mut problem.weights, |[env, _], entry| entry * 10_f32.powi(7 + env as i32))?;
    problem.solve(&device, &mut Solver::Auto(hessian::Solver::new(&device, 16, 39)?.with_pivot_floor(1e-6)?))?;
    assert_eq!(problem.status.to_vec()?, [Status::Floored; 16]);
    assert!(problem.x.to_vec()?.iter().all(|entry| entry.abs() < 10.0));
    Ok(())
}

#[test]
fn a_warm_solve_allocates_nothing() -> Result<()> {
    let device = Device::open("cpu,threads=1")?;
    let mut problem = Problem::<f32>::new(&device, 3, 9, 2)?;
    let mut solver = problem.solver(Method::Auto)?;
    problem.solve(&device, &mut solver)?;
    assert_eq!(allocation_counter::measure(|| problem.solve(&device, &mut solver).unwrap()).count_total, 0);
    Ok(())
}

cases! {
    fn the_solver_gives_each_environment_its_status(device) {
        check_solver(device)?;
    }

    fn a_floor_replaces_the_pivots_under_it(device) {
        let mut problem = Problem::<f64>::new(device, 4, 1, 0)?;
        problem.mass.copy_from_slice(&[16.0, 1.0, 0.0, -3.0])?;
        problem.b.copy_from_slice(&[8.0; 4])?;
        problem.solve(device, &mut Solver::Auto(hessian::Solver::new(device, 4, 1)?.with_pivot_floor(4.0)?))?;
        assert_eq!(problem.x.to_vec()?, [0.5, 2.0, 2.0, 2.0]);
        assert_eq!(problem.status.to_vec()?, [Status::Solved, Status::Floored, Status::Floored, Status::Floored]);
    }

    fn the_solver_names_a_wrong_shape_and_takes_an_empty_one(device) {
        let Problem::<f32> { mass, jacobian, b, mut x, mut status, .. } = Problem::new(device, 2, 0, 3)?;
        let mut solver = hessian::Solver::new(device, 2, 0)?;
        let mut solve = |constraints: usize| {
            let weights = &Array::zeros(device, [2, constraints])?;
            solver.solve(device, &Systems { mass: &mass, jacobian: &jacobian, weights, b: &b }, &mut x, &mut status)
        };
        assert_says(solve(4), &["`weights` to have the shape [2, 3], but it has [2, 4]"]);
        solve(3)?;
        assert_eq!(status.to_vec()?, [Status::Solved; 2]);
        assert_says(solver.with_pivot_floor(f32::NAN).map(drop), &["positive and finite, but it is NaN"]);
    }

    fn tiled_over_48_kib(device) {
        crate::harness::runs_if_it_fits(device, 49_728, check::<f32>(device, Method::Tiled, [2, 111, 40]))?;
    }

    fn tiled_in_double_precision(device) {
        check::<f64>(device, Method::Tiled, [11, 7, 0])?;
    }

    fn the_library_skips_what_is_not_positive_definite(device) {
        let mut problem = Problem::<f32>::new(device, 3, 39, 33)?;
        problem.make_indefinite(device, &[1])?;
        let verdicts = solve(&mut problem, Method::Library)?;
        assert_eq!(verdicts, [Verdict::Solved, Verdict::NotPositiveDefinite, Verdict::Solved]);
        assert_eq!(problem.status.to_vec()?, [Status::Solved, Status::NotPositiveDefinite, Status::Solved]);
        assert_eq!(problem.x.to_vec()?[39..78], [0.0; 39]);
    }

    fn blocked_past_a_panel(device) {
        check::<f32>(device, Method::Blocked, [9, 70, 5])?;
    }
}
