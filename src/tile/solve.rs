//! Solves triangular systems with all the threads of a block.
//!
//! Only forward substitution is written out. Back substitution, for `U x = b`, is forward substitution on the mirror
//! image of `U`, whose rows and columns are counted from the end.

use super::cells::Cells;
use super::corner::Corner;
use super::panels::{
    ALL, Panel, ROWS, Registers, at_most, each_panel, fitted, fitted_square, fitted_vector, own_share,
};
use crate::compiler::Compiler;
use crate::{Float, KernelValue, SharedArray, block, func};

/// The matrix to solve with, in terms of an upper triangle `U`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, KernelValue)]
#[non_exhaustive]
pub enum Factor {
    /// `U`, by back substitution.
    Upper,
    /// `Uᵀ`, by forward substitution.
    Transposed,
    /// `Uᵀ U`: the matrix that [`cholesky`](super::cholesky) has factored.
    Both,
}

/// The unknowns that are found together, in a sweep over `n` of them.
#[derive(Clone, Copy, KernelValue)]
struct Step {
    /// The unknowns, counted from where the sweep starts.
    panel: Panel,
    /// The first of them, counted from the top.
    least: usize,
    n: usize,
    forward: bool,
}

#[func]
impl Step {
    /// Returns the `r`th unknown that it finds.
    fn row(self, r: usize) -> usize {
        self.least + if self.forward { r } else { self.panel.height - 1 - r }
    }

    /// Returns the `k`th unknown that the sweep has found.
    fn earlier(self, k: usize) -> usize {
        if self.forward { k } else { self.n - 1 - k }
    }

    /// Returns where `U` holds the coefficient of the unknown `known` in the equation of `row`.
    fn at(self, known: usize, row: usize) -> [usize; 2] {
        if self.forward { [known, row] } else { [row, known] }
    }

    /// Returns its unknowns, from what is left of their right-hand sides. `u` is as for [`substitute`].
    #[track_caller]
    fn find<T: Float>(self, u: impl Fn([usize; 2], bool) -> T, rest: impl Fn(usize) -> T) -> Registers<T> {
        let mut b = [T::ZERO; ROWS];
        self.each(|r, _| b[r] = rest(r));
        Corner::read(self.panel, |r, c| u(self.at(self.row(r), self.row(c)), r == c)).substitute(b)
    }

    /// Calls `visit` on the number and the row of each of its unknowns.
    #[track_caller]
    fn each(self, mut visit: impl FnMut(usize, usize)) {
        self.panel.each_row(0, false, |r, _| visit(r, self.row(r)));
    }
}

/// Calls `visit` on each step of the sweeps that `factor` needs, and `end` after each sweep.
#[func]
#[track_caller]
#[__kernel_only]
fn each_step(factor: Factor, n: usize, capacity: usize, mut visit: impl FnMut(Step), end: impl Fn()) {
    #[unroll]
    for (forward, needless) in [(true, Factor::Upper), (false, Factor::Transposed)] {
        if factor != needless {
            each_panel(n, capacity, ALL, |panel| {
                let least =
                    if forward { panel.top } else { at_most(n - panel.top - panel.height, capacity - panel.height) };
                visit(Step { panel, least, n, forward });
            });
            end();
        }
    }
}

/// Replaces `b`, the first `n` of `x`, with the solution of `F x = b`, where `F` is a [`Factor`] of
/// the upper triangle of the `n` by `n` tile `u`. A zero on its diagonal gives infinities or NaNs.
#[func(__uniform)]
#[track_caller]
pub fn solve<T: Float>(u: &SharedArray<T, 2>, factor: Factor, x: &mut SharedArray<T>, n: usize) {
    let (n, capacity) = fitted_square(n, u.shape());
    let n = fitted_vector(n, x.len());
    if Compiler::is_differentiating() {
        return super::plain::solve(u, factor, x, n);
    }
    let capacity = capacity.min(x.len());
    substitute(x, 0, |_, at, _| u[at], factor, n, capacity);
}

/// Does the work of [`solve`], for a vector that is the row `line` of `x`.
///
/// `U` may lie in `x` too, so `u` is handed `x`. It also takes the place of an entry, and a constant that says whether
/// that place is on the diagonal. `capacity` is a constant that `n` does not pass.
#[func]
#[track_caller]
#[__kernel_only]
pub(crate) fn substitute<T: Float, X: Cells<T>>(
    x: &mut X,
    line: usize,
    u: impl Fn(&X, [usize; 2], bool) -> T,
    factor: Factor,
    n: usize,
    capacity: usize,
) {
    let visit = |step: Step| {
        let (start, end) = if step.forward { (step.least + step.panel.height, n) } else { (0, step.least) };
        let mut found = [T::ZERO; ROWS];
        // As the sweep goes on, whole subgroups of a GPU run out of rows.
        if !Compiler::is_gpu() || block::thread_idx() == 0 || start + block::thread_idx() < end {
            found = step.find(|at, is_diagonal| u(x, at, is_diagonal), |r| x.read([line, step.row(r)]));
            own_share(start, end, |row| {
                let mut rest = x.read([line, row]);
                step.each(|r, known| rest = u(x, step.at(known, row), false).mul_add(-found[r], rest));
                x.write([line, row], rest);
            });
        }
        block::sync();
        // Every thread has now read these, and no later step of the sweep does.
        if block::thread_idx() == 0 {
            step.each(|r, row| x.write([line, row], found[r]));
        }
    };
    block::sync();
    each_step(factor, n, capacity, visit, block::sync);
}

/// Does what [`solve`] does to each column of the tile `x`, which has `n` rows and `columns`. A
/// thread solves for a whole column, so for a few of them [`solve`] is faster.
#[func(__uniform)]
#[track_caller]
pub fn solve_columns<T: Float>(
    u: &SharedArray<T, 2>,
    factor: Factor,
    x: &mut SharedArray<T, 2>,
    [n, columns]: [usize; 2],
) {
    let (n, capacity) = fitted_square(n, u.shape());
    let [n, columns] = fitted([n, columns], x.shape());
    let capacity = capacity.min(x.shape()[0]);
    block::sync();
    own_share(0, columns, |j| {
        if Compiler::is_differentiating() {
            return super::plain::solve_column(u, factor, x, n, j);
        }
        let visit = |step: Step| {
            let coefficient = |r, k| u[step.at(step.earlier(k), step.row(r))];
            let known = step.panel.dot(step.panel.top, coefficient, |k| x[[step.earlier(k), j]]);
            let found = step.find(|at, _| u[at], |r| x[[step.row(r), j]] - known[r]);
            step.each(|r, row| x[[row, j]] = found[r]);
        };
        each_step(factor, n, capacity, visit, || {});
    });
    block::sync();
}
