//! Gives the solve a derivative that takes one more solve, and no more shared memory than the solve itself.
//!
//! If `H x = b`, then `dx = H⁻¹ (db - dH x)`. That is the derivative of `H⁻¹ r`, for the residual `r = b - H x` in which
//! `x` is constant. So the solve runs as a constant, and the residual is computed by kernels that are differentiated as
//! any others are. `H⁻¹` is symmetric, so the solver's own kernel serves for its tangent and for its adjoint.

use quadrille_runtime::{Rule, with_launch_rule};

use super::{Solver, Status, Systems};
use crate::Result;
use crate::autodiff::with_rule;
use crate::prelude::*;

/// The arrays that the derivative works in.
#[derive(Debug)]
pub(super) struct Scratch<T: Float> {
    solution: Array<T, 2>,
    residual: Array<T, 2>,
    correction: Array<T, 2>,
    forces: Array<T, 2>,
}

impl<T: Float> Scratch<T> {
    fn new(device: &Device, systems: &Systems<T>) -> Result<Self> {
        let vectors = || Array::zeros(device, systems.b.shape());
        let forces = Array::zeros(device, systems.weights.shape())?;
        Ok(Self { solution: vectors()?, residual: vectors()?, correction: vectors()?, forces })
    }
}

impl<T: Float> Solver<T> {
    /// Does what [`Solver::solve`] does, on a launcher that differentiates.
    pub(super) fn solve_with_derivative(
        &mut self,
        on: &impl Launcher,
        systems: &Systems<T>,
        x: &mut Array<T, 2>,
        status: &mut Array<Status>,
    ) -> Result<()> {
        let kept = self.scratch.take().filter(|own| own.forces.shape() == systems.weights.shape());
        let mut scratch = kept.map_or_else(|| Scratch::new(self.workspace.device(), systems), Ok)?;
        let Scratch { solution, residual, correction, forces } = &mut scratch;
        with_launch_rule(on, Rule::Constant, || self.launch(on, systems, solution, status))?;
        hessian_residual(on, systems, solution, forces, residual)?;
        let linear = Rule::Linear { from: "systems.b", to: "x" };
        with_launch_rule(on, linear, || self.launch(on, &Systems { b: residual, ..*systems }, correction, status))?;
        with_launch_rule(on, Rule::Unchecked, || hessian_solution(on, solution, correction, x))?;
        self.scratch = Some(scratch);
        Ok(())
    }
}

/// Sets `residual` to `b - H x`. `forces` is room for `D J x`.
#[kernel]
fn hessian_residual<T: Float>(
    systems: &Systems<T>,
    x: &Array<T, 2>,
    forces: &mut Array<T, 2>,
    residual: &mut Array<T, 2>,
) {
    let [envs, constraints, dofs] = systems.jacobian.shape();
    for [env, c] in ndrange([envs, constraints]) {
        let speed = (0..dofs).fold(T::ZERO, |sum, j| sum + systems.jacobian[[env, c, j]] * x[[env, j]]);
        forces[[env, c]] = systems.weights[[env, c]] * speed;
    }
    for [env, i] in ndrange([envs, dofs]) {
        let inertial = (0..dofs).fold(T::ZERO, |sum, j| sum + systems.mass[[env, i.min(j), i.max(j)]] * x[[env, j]]);
        let total = (0..constraints).fold(inertial, |sum, c| sum + systems.jacobian[[env, c, i]] * forces[[env, c]]);
        residual[[env, i]] = systems.b[[env, i]] - total;
    }
}

/// Sets `x` to `solution`, with the derivative of `correction`.
#[kernel]
fn hessian_solution<T: Float>(solution: &Array<T, 2>, correction: &Array<T, 2>, x: &mut Array<T, 2>) {
    for at in ndrange(x.shape()) {
        let value = solution[at];
        x[at] = with_rule(correction[at], |_| value, |_, _, change| change);
    }
}
