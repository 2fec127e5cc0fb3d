//! The factorisation and the solves as a kernel does them while it is being differentiated.
//!
//! An adjoint holds several copies of its code, so these take one row at a time in short loops. They also write each
//! entry only once or twice, which leaves the adjoint little to undo.

use super::cholesky::has_definite_factor;
use super::panels::own_share;
use super::solve::Factor;
use crate::autodiff::detach;
use crate::linalg::definite::tolerance;
use crate::{Float, SharedArray, block, func};

#[func]
#[track_caller]
#[__kernel_only]
pub(super) fn cholesky<T: Float>(a: &mut SharedArray<T, 2>, n: usize, capacity: usize) -> bool {
    for i in 0..n {
        let rest = |a: &SharedArray<T, 2>, j: usize| (0..i).fold(a[[i, j]], |rest, k| rest - a[[k, i]] * a[[k, j]]);
        block::sync();
        let root = rest(a, i).sqrt();
        block::sync();
        own_share(i, n, |j| a[[i, j]] = if j == i { root } else { rest(a, j) / root });
    }
    // With a row of its own, the test has nothing to do with the derivative.
    let mut row = SharedArray::<T, 2>::new([1, capacity.max(1)]);
    let u = |_: &SharedArray<T, 2>, at: [usize; 2], _: bool| detach(a[at]);
    has_definite_factor(&mut row, 0, u, n, capacity, tolerance(n)) || n == 0
}

/// Calls `visit` on each unknown of the sweeps that `factor` needs, in turn. It also gets the unknowns that are known by
/// then, and whether their coefficients are in its column of `U` rather than in its row.
#[func]
#[__kernel_only]
fn each_unknown(factor: Factor, n: usize, mut visit: impl FnMut(usize, (usize, usize), bool)) {
    if factor != Factor::Upper {
        (0..n).for_each(|i| visit(i, (0, i), true));
    }
    if factor != Factor::Transposed {
        (0..n).rev().for_each(|i| visit(i, (i + 1, n), false));
    }
}

#[func]
#[track_caller]
#[__kernel_only]
pub(super) fn solve<T: Float>(u: &SharedArray<T, 2>, factor: Factor, x: &mut SharedArray<T>, n: usize) {
    block::sync();
    each_unknown(factor, n, |i, (start, end), in_column| {
        let mut own = T::ZERO;
        own_share(start, end, |k| own += u[if in_column { [k, i] } else { [i, k] }] * x[k]);
        let known = block::sum(own);
        if block::thread_idx() == 0 {
            x[i] = (x[i] - known) / u[[i, i]];
        }
        block::sync();
    });
}

#[func]
#[track_caller]
#[__kernel_only]
pub(super) fn solve_column<T: Float>(
    u: &SharedArray<T, 2>,
    factor: Factor,
    x: &mut SharedArray<T, 2>,
    n: usize,
    j: usize,
) {
    each_unknown(factor, n, |i, (start, end), in_column| {
        let rest =
            (start..end).fold(x[[i, j]], |rest, k| rest - u[if in_column { [k, i] } else { [i, k] }] * x[[k, j]]);
        x[[i, j]] = rest / u[[i, i]];
    });
}
