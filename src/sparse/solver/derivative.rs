//! Gives a solve a derivative that takes one more solve, and saves none of its rounds.
//!
//! If `A x = b`, then `dx = A⁻¹ (db - dA x)`. That is the derivative of `A⁻¹ r`, for the residual `r = b - A x` in which `x` is
//! constant. So the solve runs as a constant, and the residual is computed by the operator's own kernel, which is differentiated
//! as any other is. The tangent of `A⁻¹ r` is a solve with `A`, and its adjoint is a solve with the transpose.

use quadrille_runtime::{Rule, is_reversing, with_launch_rule};

use super::{Solver, Status, Work};
use crate::Result;
use crate::algorithms::copy;
use crate::autodiff::with_rule;
use crate::prelude::*;
use crate::sparse::{Operator, Unknown};

/// The arrays that the derivative works in.
#[derive(Debug)]
pub(super) struct Scratch<V: Unknown> {
    solution: Array<V>,
    residual: Array<V>,
    correction: Array<V>,
}

impl<V: Unknown> Solver<V> {
    /// Does what [`Solver::solve`] does, on a launcher that differentiates.
    #[track_caller]
    pub(super) fn solve_with_derivative(
        &mut self,
        on: &impl Launcher,
        a: &impl Operator<V>,
        preconditioner: &impl Operator<V>,
        b: &Array<V>,
        x: &mut Array<V>,
    ) -> Result<()> {
        let Self { work, scratch } = self;
        let like = || Array::zeros(work.report.device(), work.vectors[0].shape());
        let Scratch { solution, residual, correction } = match scratch {
            Some(kept) => kept,
            None => scratch.insert(Scratch { solution: like()?, residual: like()?, correction: like()? }),
        };
        with_launch_rule(on, Rule::Constant, || {
            copy(on, x, solution)?;
            work.solve(on, a, preconditioner, b, solution, false)
        })?;
        a.apply(on, solution, residual)?;
        subtract_from(on, b, residual)?;
        let is_transposed = is_reversing(on) && !work.is_symmetric;
        let linear = Rule::Linear { from: "b", to: "x" };
        with_launch_rule(on, linear, || {
            solve_for_derivative(on, work, a, preconditioner, residual, correction, is_transposed)
        })?;
        with_launch_rule(on, Rule::Unchecked, || take_solution(on, solution, correction, x))
    }
}

#[kernel]
fn subtract_from<V: Unknown>(b: &Array<V>, product: &mut Array<V>) {
    for i in 0..b.len() {
        product[i] = b[i] - product[i];
    }
}

/// Nobody sees the report of this solve, so a failure is a fault.
#[kernel]
fn solve_for_derivative<V: Unknown, A: Operator<V> + KernelArgs, P: Operator<V> + KernelArgs>(
    work: &mut Work<V>,
    a: &A,
    preconditioner: &P,
    b: &Array<V>,
    x: &mut Array<V>,
    #[comptime] is_transposed: bool,
) {
    work.solve(a, preconditioner, b, x, is_transposed);
    let report = work.report[0];
    assert!(
        report.status == Status::Converged,
        "the solve for a derivative has ended as {:?} after {} rounds, with a residual of {:e}: allow the `Solver` more rounds or a wider tolerance",
        report.status,
        report.rounds,
        report.residual
    );
}

/// Sets `x` to `solution`, with the derivative of `correction`.
#[kernel]
fn take_solution<V: Unknown>(solution: &Array<V>, correction: &Array<V>, x: &mut Array<V>) {
    for i in 0..x.len() {
        let value = solution[i];
        x[i] = with_rule(correction[i], |_| value, |_, _, change| change);
    }
}
