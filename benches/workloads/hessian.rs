//! `hessian_cholesky_32` and `hessian_cholesky_111`, on the inputs of `examples/tiled_hessian`.

#[path = "../../examples/tiled_hessian/kernels.rs"]
mod kernels;
#[expect(dead_code, reason = "only definite problems are timed")]
#[path = "../../examples/tiled_hessian/problem.rs"]
pub mod problem;

use quadrille::Result;
use quadrille::prelude::*;

use self::kernels::{assemble, factor, solve_with_library};
use self::problem::Problem;
use crate::case::{Case, Checksums, On, Setup, checksum};

type Batch<const N: usize> = Array<f32, N>;

in_each_mode! {
    fn library(
        mass: &Batch<3>, jacobian: &Batch<3>, weights: &Batch<2>, b: &Batch<2>,
        x: &mut Batch<2>, definite: &mut Array<bool>, #[comptime] n: usize,
    ) {
        solve_with_library(mass, jacobian, weights, b, x, definite, n);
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
    teaching: bool,
}

pub fn new(setup: &Setup, envs: usize, n: usize, constraints: usize) -> Result<Box<dyn Case>> {
    Ok(Box::new(Hessians {
        problem: Problem::new(&setup.device, envs * setup.scale, n, constraints)?,
        teaching: false,
    }))
}

/// `hessian_cholesky_111`, by the example's hand-written kernels.
pub fn teaching(setup: &Setup) -> Result<Box<dyn Case>> {
    Ok(Box::new(Hessians { problem: Problem::new(&setup.device, 128 * setup.scale, 111, 128)?, teaching: true }))
}

impl Case for Hessians {
    fn step(&mut self, on: On, _: usize) -> Result<()> {
        let Problem { mass, jacobian, weights, b, x, definite, hessian } = &mut self.problem;
        let [_, n] = b.shape();
        match self.teaching {
            true => tiled(on, mass, jacobian, weights, b, x, hessian, n),
            false => library(on, mass, jacobian, weights, b, x, definite, n),
        }
    }

    fn checksums(&self) -> Checksums {
        Ok(vec![("x", checksum(self.problem.x.to_vec()?))])
    }
}
