//! Factors a symmetric matrix that a block shares, by Cholesky's method. It takes a panel of rows at a time, with two
//! barriers for each panel.

use super::cells::Cells;
use super::corner::Corner;
use super::panels::{ALL, ROWS, each_panel, fitted_square, own_share};
use super::solve::{Factor, substitute};
use crate::compiler::Compiler;
use crate::linalg::definite::{is_definite, probe, tolerance};
use crate::{Float, LocalArray, SharedArray, block, func};

/// Factors the symmetric `n` by `n` tile `A = Uᵀ U` in place, and returns whether it is positive
/// definite to working precision, as [`Matrix::cholesky`](crate::Matrix::cholesky) defines that. The result counts as
/// uniform.
///
/// It takes `A` from the upper triangle, leaves `U` there, and leaves all else as it was. If `A` is not
/// positive definite, or holds a NaN or an infinity, the triangle is unspecified. That is no fault,
/// and nor is it to [`solve`](super::solve()) with it.
#[func(__uniform)]
#[track_caller]
pub fn cholesky<T: Float>(a: &mut SharedArray<T, 2>, n: usize) -> bool {
    let (n, capacity) = fitted_square(n, a.shape());
    if Compiler::is_differentiating() {
        return super::plain::cholesky(a, n, capacity);
    }
    // A pivot that is not positive and finite leaves a NaN or an infinity, which fails the test below.
    factor(a, n, capacity, |_, _, pivot| pivot);
    if capacity == 0 || n == 0 {
        return true;
    }
    // The test needs a vector that the block shares, and the caller may have no shared memory to spare. So it borrows
    // the last row. Each thread keeps its own columns of that row, and every thread keeps the entry of `U` at its end.
    let last = n - 1;
    let corner = a[[last, last]];
    let mut kept = LocalArray::<T>::full([capacity], T::ZERO);
    own_share(0, n, |j| kept[j / block::thread_count()] = a[[last, j]]);
    let u = |a: &SharedArray<T, 2>, at: [usize; 2], is_diagonal: bool| {
        if is_diagonal && at[0] == last { corner } else { a[at] }
    };
    let definite = has_definite_factor(a, last, u, n, capacity, tolerance(n));
    own_share(0, n, |j| a[[last, j]] = kept[j / block::thread_count()]);
    block::sync();
    definite
}

/// Replaces the upper triangle of `A` by `U`. It begins and ends with a barrier.
///
/// Every thread calls `accept` with `a`, each row and that row's pivot, and it returns the pivot to use. `capacity` is a
/// constant that `n` does not pass.
#[func]
#[track_caller]
#[__kernel_only]
pub(crate) fn factor<T: Float, A: Cells<T>>(
    a: &mut A,
    n: usize,
    capacity: usize,
    mut accept: impl FnMut(&A, usize, T) -> T,
) {
    block::sync();
    each_panel(n, capacity, ALL, |panel| {
        own_share(panel.top, n, |j| {
            let above = panel.dot(panel.top, |r, k| a.read([k, panel.top + r]), |k| a.read([k, j]));
            panel.each_row(j, true, |r, i| a.write([i, j], a.read([i, j]) - above[r]));
        });
        block::sync();
        let corner = Corner::read(panel, |r, c| a.read([panel.top + r, panel.top + c]));
        let corner = corner.factor(|row, pivot| accept(a, row, pivot));
        own_share(panel.top + panel.height, n, |j| {
            let mut column = [T::ZERO; ROWS];
            panel.each_row(j, false, |r, i| column[r] = a.read([i, j]));
            let column = corner.substitute(column);
            panel.each_row(j, false, |r, i| a.write([i, j], column[r]));
        });
        block::sync();
        // No later panel reads this corner.
        if block::thread_idx() == 0 {
            corner.write(|at, value| a.write(at, value));
        }
    });
    block::sync();
}

/// Makes the test that `linalg/definite.rs` explains, on the factor whose entries `u` gives as for [`substitute`].
///
/// It overwrites the row `line` of `a`, and begins and ends with a barrier.
#[func]
#[track_caller]
#[__kernel_only]
pub(crate) fn has_definite_factor<T: Float, A: Cells<T>>(
    a: &mut A,
    line: usize,
    u: impl Fn(&A, [usize; 2], bool) -> T,
    n: usize,
    capacity: usize,
    tolerance: T,
) -> bool {
    // The factorisation has overwritten the diagonal of `A`, but its square roots are the lengths of the columns of `U`.
    let scale = |a: &A, j: usize| {
        let diagonal = u(a, [j, j], true);
        (0..j).map(|k| u(a, [k, j], false)).fold(diagonal * diagonal, |sum, entry| entry.mul_add(entry, sum)).sqrt()
    };
    let mut direction = T::ZERO;
    let mut image = T::ZERO;
    block::sync();
    own_share(0, n, |j| a.write([line, j], probe(j)));
    // The two rounds are a loop so that they share their code.
    for round in 0..2 {
        own_share(0, n, |j| a.write([line, j], a.read([line, j]) * scale(a, j)));
        let sweeps = if round == 0 { Factor::Both } else { Factor::Transposed };
        substitute(a, line, |a, at, is_diagonal| u(a, at, is_diagonal), sweeps, n, capacity);
        if round == 0 {
            own_share(0, n, |j| a.write([line, j], a.read([line, j]) * scale(a, j)));
        }
        block::sync();
        // Every thread adds up the whole row. That needs no scratch, and gives the same bits for any `block_dim`.
        let squares = (0..n).map(|j| a.read([line, j])).fold(T::ZERO, |sum, entry| entry.mul_add(entry, sum));
        if round == 0 {
            direction = squares;
        } else {
            image = squares;
        }
        block::sync();
    }
    is_definite(direction, image, tolerance)
}
