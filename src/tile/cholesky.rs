//! The Cholesky factorisation, a panel of rows at a time, with two barriers for each.

use super::corner::Corner;
use super::panels::{ALL, ROWS, each_panel, fitted_square, own_share};
use crate::{Float, SharedArray, block, func};

/// Factors the symmetric `n` by `n` tile `A = Uᵀ U` in place, and returns whether it is positive
/// definite, which counts as uniform.
///
/// It reads the upper triangle of `A`, leaves `U` there, and touches nothing else. If `A` is not
/// positive definite, or holds a NaN or an infinity, the triangle is unspecified. That is no fault,
/// and nor is it to [`solve`](super::solve) with it.
#[func]
#[track_caller]
pub fn cholesky<T: Float>(a: &mut SharedArray<T, 2>, n: usize) -> bool {
    let ((n, capacity), mut definite) = (fitted_square(n, a.shape()), true);
    block::sync();
    each_panel(n, capacity, ALL, |panel| {
        own_share(panel.top, n, |j| {
            let above = panel.dot(panel.top, |r, k| a[[k, panel.top + r]], |k| a[[k, j]]);
            panel.each_row(j, true, |r, i| a[[i, j]] = a[[i, j]] - above[r]);
        });
        block::sync();
        let (corner, positive) = Corner::read(panel, |r, c| a[[panel.top + r, panel.top + c]]).factor();
        definite &= positive;
        own_share(panel.top + panel.height, n, |j| {
            let mut column = [T::ZERO; ROWS];
            panel.each_row(j, false, |r, i| column[r] = a[[i, j]]);
            let column = corner.substitute(column);
            panel.each_row(j, false, |r, i| a[[i, j]] = column[r]);
        });
        block::sync();
        // No later panel reads this corner.
        if block::thread_idx() == 0 {
            corner.write(|at, value| a[at] = value);
        }
    });
    block::sync();
    definite
}
