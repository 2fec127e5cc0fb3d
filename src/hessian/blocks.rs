//! The kernels in which a block solves one environment, by the algorithms of [`tile`].
//!
//! Both keep `H` in the upper triangle of a matrix of `n + 1` rows. Its last row holds one vector at a time: the diagonal
//! of `H` during the factorisation, then the vector of the test for singularity, and then the solution.

use super::Systems;
use super::status::{Rules, Status};
use crate::prelude::*;
use crate::tile::Factor;
use crate::tile::cells::Cells;
use crate::tile::cholesky::{factor, has_definite_factor};
use crate::tile::copy::copy;
use crate::tile::panels::own_share;
use crate::tile::patches::share_out;
use crate::tile::solve::substitute;

/// The most rows of `J` that are added to `H` at a time.
pub(super) const MOST_STAGED: usize = 32;
/// The most threads of a block. Each has a column of `H`, or several past this.
const MOST_THREADS: usize = 256;

/// Returns the shared memory that [`hessian_in_tile`] declares, unless that overflows.
pub(super) fn tile_bytes<T>(n: usize, staged: usize) -> Option<usize> {
    let hessian = n.checked_add(1)?.checked_mul(n | 1)?;
    let rows = staged * (n.next_multiple_of(4) + 1);
    hessian.checked_add(rows)?.checked_mul(size_of::<T>())
}

#[kernel]
pub(super) fn hessian_in_tile<T: Float>(
    systems: &Systems<T>,
    x: &mut Array<T, 2>,
    status: &mut Array<Status>,
    rules: Rules<T>,
    #[comptime] n: usize,
    #[comptime] staged: usize,
) {
    let [envs, constraints, _] = systems.jacobian.shape();
    let threads = n.next_multiple_of(subgroup::size()).min(MOST_THREADS);
    #[block_dim(threads)]
    for [env, thread] in ndrange([envs, threads]) {
        // A GPU loads four of an aligned row at once, and a column of odd rows has no bank conflict.
        let mut rows = SharedArray::<T, 2>::new([staged, n.next_multiple_of(4)]);
        let mut weights = SharedArray::<T>::new([staged]);
        let mut h = SharedArray::<T, 2>::new([n + 1, n | 1]);
        load_mass(&mut h, systems.mass.row(env), n);
        for first in (0..constraints).step_by(staged) {
            let count = staged.min(constraints - first);
            tile::fill(&mut rows, [count, n], |[c, j]| systems.jacobian[[env, first + c, j]]);
            tile::load_vector(&mut weights, systems.weights.row(env).slice(first..first + count));
            add_constraints(&mut h, n, count, |at| rows[at], |c| weights[c]);
        }
        let outcome = solve(&mut h, systems.b.row(env), x.row_mut(env), rules, n);
        if thread == 0 {
            status[env] = outcome;
        }
    }
}

#[kernel]
pub(super) fn hessian_in_workspace<T: Float>(
    systems: &Systems<T>,
    x: &mut Array<T, 2>,
    status: &mut Array<Status>,
    rules: Rules<T>,
    workspace: &mut Array<T, 3>,
    #[comptime] n: usize,
) {
    let [envs, constraints, _] = systems.jacobian.shape();
    let threads = n.next_multiple_of(subgroup::size()).min(MOST_THREADS);
    #[block_dim(threads)]
    for [env, thread] in ndrange([envs, threads]) {
        let h = workspace.row_mut(env);
        load_mass(h, systems.mass.row(env), n);
        for first in (0..constraints).step_by(MOST_STAGED) {
            let count = MOST_STAGED.min(constraints - first);
            let entry = |[c, j]: [usize; 2]| systems.jacobian[[env, first + c, j]];
            add_constraints(h, n, count, entry, |c| systems.weights[[env, first + c]]);
        }
        let outcome = solve(h, systems.b.row(env), x.row_mut(env), rules, n);
        if thread == 0 {
            status[env] = outcome;
        }
    }
}

#[func]
fn load_mass<T: Float, H: Cells<T>>(h: &mut H, mass: &Array<T, 2>, n: usize) {
    copy([n, n], [n, n], true, |at| mass[at], |at, entry| h.write(at, entry));
}

/// Adds `Jᵀ diag(D) J` to `H`, for `count` rows of `J`.
#[func]
#[__kernel_only]
fn add_constraints<T: Float, H: Cells<T>>(
    h: &mut H,
    n: usize,
    count: usize,
    jacobian: impl Fn([usize; 2]) -> T,
    weight: impl Fn(usize) -> T,
) {
    share_out([n, n], [n, n], true, |patch| {
        let sums = patch.dot(count, |r, c| jacobian([c, patch.panel.top + r]), |c, j| weight(c) * jacobian([c, j]));
        patch.each_entry(|[row, column], at| h.write(at, h.read(at) + sums[column][row]));
    });
}

/// Factors `H` and solves for `x`. Every thread gets the same status.
#[func]
fn solve<T: Float, H: Cells<T>>(h: &mut H, b: &Array<T>, x: &mut Array<T>, rules: Rules<T>, n: usize) -> Status {
    let mut status = Status::Solved;
    own_share(0, n, |j| h.write([n, j], h.read([j, j])));
    factor(h, n, n, |h, row, pivot| rules.accept(&mut status, pivot, h.read([n, row])));
    let is_definite = has_definite_factor(h, n, |h, at, _| h.read(at), n, n, rules.tolerance);
    rules.note_singular(&mut status, !is_definite);

    own_share(0, n, |j| h.write([n, j], b[j]));
    substitute(h, n, |h, at, _| h.read(at), Factor::Both, n, n);
    // Back substitution carries a NaN or an infinity in any unknown on to the first.
    status.note(!h.read([n, 0]).is_finite(), Status::NotFinite);
    own_share(0, n, |j| x[j] = if status.has_solution() { h.read([n, j]) } else { T::ZERO });
    status
}
