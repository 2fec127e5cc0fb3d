//! `hessian_cholesky_32` and `hessian_cholesky_111`, on the inputs of `examples/tiled_hessian`.

#[path = "../../examples/tiled_hessian/kernels.rs"]
mod kernels;
#[expect(dead_code, reason = "only definite problems are timed")]
#[path = "../../examples/tiled_hessian/problem.rs"]
pub mod problem;

use quadrille::Result;
use quadrille::hessian::Status;
use quadrille::prelude::*;

use self::kernels::{assemble, factor, solve_with_library};
use self::problem::{Method, Problem, Solver};
use crate::case::{Case, Checksums, On, Setup, checksum};

type Batch<const N: usize> = Array<f32, N>;

in_each_mode! {
    fn library(
        mass: &Batch<3>, jacobian: &Batch<3>, weights: &Batch<2>, b: &Batch<2>,
        x: &mut Batch<2>, status: &mut Array<Status>, #[comptime] n: usize,
    ) {
        solve_with_library(mass, jacobian, weights, b, x, status, n);
    }
}

in_each_mode! {
    fn tiled(
        mass: &Batch<3>, jacobian: &Batch<3>, weights: &Batch<2>, b: &Batch<2>,
        x: &mut Batch<2>, hessian: &mut Batch<3>, #[comptime] n: usize,
    ) {
        assemble(mass, jacobian, weights, hessian, n);
        factor(hessian, b, x, n);
    }
}

struct Hessians {
    problem: Problem<f32>,
    solver: Solver<f32>,
}

/// The workload with `n` of 32 or of 111.
pub fn new(setup: &Setup, n: usize, method: Method) -> Result<Box<dyn Case>> {
    let (envs, constraints) = if n == 32 { (1024, 64) } else { (128, 128) };
    let problem = Problem::new(&setup.device, envs * setup.scale, n, constraints)?;
    Ok(Box::new(Hessians { solver: problem.solver(method)?, problem }))
}

impl Case for Hessians {
    fn step(&mut self, on: On, _: usize) -> Result<()> {
        let Problem { mass, jacobian, weights, b, x, status } = &mut self.problem;
        let [_, n] = b.shape();
        match (&mut self.solver, on) {
            (Solver::Library, _) => library(on, mass, jacobian, weights, b, x, status, n),
            (Solver::Tiled { hessian }, _) => tiled(on, mass, jacobian, weights, b, x, hessian, n),
            // The library's solver is timed as users get it, so it is the same in every mode.
            (solver, On::Device(device, _)) => self.problem.solve(device, solver),
            (solver, On::Plan(plan, _)) => self.problem.solve(plan, solver),
        }
    }

    fn checksums(&self) -> Checksums {
        Ok(vec![("x", checksum(self.problem.x.to_vec()?))])
    }
}
