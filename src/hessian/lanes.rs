//! The CPU's kernel, in which each SIMD lane solves one environment.
//!
//! The code is that of one environment. The compiler interleaves the local arrays of the lanes, so every scalar here is
//! a whole vector, and the triangular shapes leave no lane idle.
//!
//! The unknowns are taken in *bands* of four. A band of a matrix is a list of its columns, each a [`Quad`]. Nearly all the
//! work is then [`add_products`] of two bands, which reads both in order and keeps its sums in registers. That serves for
//! `Jᵀ D J`, and for the updates of the lower triangular factor `L`. Rows of zeros fill up the last band.

use std::array::from_fn;

use super::Systems;
use super::status::{Rules, Status};
use crate::linalg::definite::{is_definite, probe};
use crate::prelude::*;

/// The rows of a band. A lane moves that many neighbouring scalars of an input with one load.
const SIDE: usize = 4;
/// The rows of `J` that are added to `H` at a time.
const STAGED: usize = 32;

/// One column of a band.
type Quad<T> = [T; SIDE];
/// The bands of a lower triangle. Each is a row of *squares* of four columns, up to the one on the diagonal.
type Triangle<T> = LocalArray<Quad<T>>;
/// A vector, with an element for each band.
type Column<T> = LocalArray<Quad<T>>;

#[kernel]
pub(super) fn hessian_in_lanes<T: Float>(
    systems: &Systems<T>,
    x: &mut Array<T, 2>,
    status: &mut Array<Status>,
    rules: Rules<T>,
    #[comptime] n: usize,
    #[comptime] columns: usize,
) {
    let bands = n.div_ceil(SIDE);
    for env in 0..status.len() {
        let mut h = Triangle::<T>::full([start(bands)], [T::ZERO; SIDE]);
        load_mass(&mut h, systems.mass.row(env), n);
        add_constraints(&mut h, systems.jacobian.row(env), systems.weights.row(env), n, columns);

        let mut diagonal = Column::<T>::full([bands], [T::ZERO; SIDE]);
        for row in 0..n {
            diagonal[row / SIDE][row % SIDE] = h[start(row / SIDE) + row][row % SIDE];
        }
        let mut outcome = factor(&mut h, &diagonal, rules, n, columns);
        rules.note_singular(&mut outcome, !has_definite_factor(&h, &diagonal, rules.tolerance));

        let mut y = Column::<T>::full([bands], [T::ZERO; SIDE]);
        each_quad(systems.b.row(env), 0, n, |band, quad| y[band] = quad);
        forward(&h, &mut y);
        backward(&h, &mut y);
        // Back substitution carries a NaN or an infinity in any unknown on to the first.
        outcome.note(!y[0][0].is_finite(), Status::NotFinite);
        for row in 0..n {
            let solved = y[row / SIDE][row % SIDE];
            x[[env, row]] = if outcome.has_solution() { solved } else { T::ZERO };
        }
        status[env] = outcome;
    }
}

/// Returns where a band starts in a [`Triangle`].
#[func]
fn start(band: usize) -> usize {
    band * (band + 1) / 2 * SIDE
}

/// Calls `visit` on each band from `first` on, with its four entries of a row of `n`. Those past the end are zero.
#[func]
fn each_quad<T: Float>(row: &Array<T>, first: usize, n: usize, mut visit: impl FnMut(usize, Quad<T>)) {
    let whole = n / SIDE;
    for band in first..whole {
        visit(band, from_fn(|r| row[SIDE * band + r]));
    }
    if SIDE * whole < n {
        visit(whole, from_fn(|r| if SIDE * whole + r < n { row[SIDE * whole + r] } else { T::ZERO }));
    }
}

/// Copies the rows of the upper triangle of `M` to the columns of the lower triangle of `H`.
#[func]
fn load_mass<T: Float>(h: &mut Triangle<T>, mass: &Array<T, 2>, n: usize) {
    for column in 0..n {
        each_quad(mass.row(column), column / SIDE, n, |band, quad| h[start(band) + column] = quad);
    }
}

/// Adds to the square of `h` at `at` the sum over `0..count` of the outer products of the two quads that `factors` gives.
///
/// It makes a pass for each `columns` columns of the square, which is as many as the registers hold.
#[func]
#[__kernel_only]
fn add_products<T: Float>(
    h: &mut Triangle<T>,
    at: usize,
    count: usize,
    columns: usize,
    factors: impl Fn(&Triangle<T>, usize) -> (Quad<T>, Quad<T>),
) {
    #[unroll]
    for first in (0..SIDE).step_by(columns) {
        let mut sums = [[T::ZERO; SIDE]; SIDE];
        for k in 0..count {
            let (left, right) = factors(h, k);
            #[unroll]
            for c in first..first + columns {
                sums[c] = add_scaled(sums[c], left, right[c]);
            }
        }
        #[unroll]
        for c in first..first + columns {
            h[at + c] = from_fn(|r| h[at + c][r] + sums[c][r]);
        }
    }
}

/// Does what [`add_products`] does for a square on the diagonal, whose lower triangle is all that counts.
#[func]
#[__kernel_only]
fn add_on_diagonal<T: Float>(
    h: &mut Triangle<T>,
    at: usize,
    count: usize,
    mut factors: impl FnMut(&Triangle<T>, usize) -> (Quad<T>, Quad<T>),
) {
    let mut sums = [[T::ZERO; SIDE]; SIDE];
    for k in 0..count {
        let (left, right) = factors(h, k);
        each_lower(|r, c| sums[c][r] = left[r].mul_add(right[c], sums[c][r]));
    }
    each_lower(|r, c| h[at + c][r] += sums[c][r]);
}

/// Calls `visit` on the row and the column of each entry of a square's lower triangle, row by row.
#[func]
#[__kernel_only]
fn each_lower(mut visit: impl FnMut(usize, usize)) {
    #[unroll]
    for r in 0..SIDE {
        #[unroll]
        for c in 0..r + 1 {
            visit(r, c);
        }
    }
}

#[func]
fn add_scaled<T: Float>(sum: Quad<T>, quad: Quad<T>, factor: T) -> Quad<T> {
    from_fn(|r| quad[r].mul_add(factor, sum[r]))
}

/// Adds `Jᵀ diag(D) J` to `H`.
#[func]
fn add_constraints<T: Float>(
    h: &mut Triangle<T>,
    jacobian: &Array<T, 2>,
    weights: &Array<T>,
    n: usize,
    columns: usize,
) {
    let bands = n.div_ceil(SIDE);
    // An odd length keeps the bands of `Jᵀ` out of each other's cache sets.
    let mut staged = LocalArray::<Quad<T>, 2>::full([bands, STAGED + 1], [T::ZERO; SIDE]);
    let mut scales = [T::ZERO; STAGED];
    let mut scaled = [[T::ZERO; SIDE]; STAGED];
    for first in (0..weights.len()).step_by(STAGED) {
        let count = STAGED.min(weights.len() - first);
        for c in 0..count {
            scales[c] = weights[first + c];
            each_quad(jacobian.row(first + c), 0, n, |band, quad| staged[[band, c]] = quad);
        }
        for i in 0..bands {
            // The square on the diagonal comes first, and leaves the weighted band for the others.
            add_on_diagonal(h, start(i) + SIDE * i, count, |_, c| {
                let quad = staged[[i, c]];
                let weighted = quad.map(|entry| entry * scales[c]);
                scaled[c] = weighted;
                (weighted, quad)
            });
            for j in 0..i {
                add_products(h, start(i) + SIDE * j, count, columns, |_, c| (scaled[c], staged[[j, c]]));
            }
        }
    }
}

/// Replaces `H` by `L`, whose diagonal is kept as its reciprocals, and returns what the pivots showed.
#[func]
#[__kernel_only]
fn factor<T: Float>(h: &mut Triangle<T>, diagonal: &Column<T>, rules: Rules<T>, n: usize, columns: usize) -> Status {
    let mut status = Status::Solved;
    for i in 0..n.div_ceil(SIDE) {
        for j in 0..i {
            let own = start(i) + SIDE * j;
            let corner = start(j) + SIDE * j;
            add_products(h, own, SIDE * j, columns, |h, k| (h[start(i) + k], h[start(j) + k].map(|entry| -entry)));
            // This solves with the transpose of the square on the diagonal, a column at a time.
            each_lower(|c, k| {
                let factor = h[corner + k][c];
                h[own + c] = if k < c {
                    add_scaled(h[own + c], h[own + k], -factor)
                } else {
                    h[own + c].map(|entry| entry * factor)
                };
            });
        }
        let own = start(i) + SIDE * i;
        add_on_diagonal(h, own, SIDE * i, |h, k| (h[start(i) + k], h[start(i) + k].map(|entry| -entry)));
        each_lower(|r, c| {
            let mut rest = h[own + c][r];
            #[unroll]
            for k in 0..c {
                rest = h[own + k][r].mul_add(-h[own + k][c], rest);
            }
            h[own + c][r] = if c < r {
                rest * h[own + c][c]
            } else if SIDE * i + r < n {
                rules.accept(&mut status, rest, diagonal[i][r]).sqrt().recip()
            } else {
                T::ONE
            };
        });
    }
    status
}

/// Replaces `y` by `L⁻¹ y`.
#[func]
#[__kernel_only]
fn forward<T: Float>(l: &Triangle<T>, y: &mut Column<T>) {
    for i in 0..y.len() {
        let mut rest = y[i];
        for j in 0..i {
            #[unroll]
            for c in 0..SIDE {
                rest = add_scaled(rest, l[start(i) + SIDE * j + c], -y[j][c]);
            }
        }
        #[unroll]
        for c in 0..SIDE {
            let column = l[start(i) + SIDE * i + c];
            y[i][c] = rest[c] * column[c];
            rest = add_scaled(rest, column, -y[i][c]);
        }
    }
}

/// Replaces `y` by `L⁻ᵀ y`.
#[func]
#[__kernel_only]
fn backward<T: Float>(l: &Triangle<T>, y: &mut Column<T>) {
    for i in (0..y.len()).rev() {
        let mut found = y[i];
        #[unroll]
        for c in (0..SIDE).rev() {
            let column = l[start(i) + SIDE * i + c];
            #[unroll]
            for r in c + 1..SIDE {
                found[c] = column[r].mul_add(-found[r], found[c]);
            }
            found[c] *= column[c];
        }
        y[i] = found;
        for j in 0..i {
            let square: [Quad<T>; SIDE] = from_fn(|c| l[start(i) + SIDE * j + c]);
            let mut rest = y[j];
            #[unroll]
            for r in 0..SIDE {
                rest = add_scaled(rest, square.map(|column| column[r]), -found[r]);
            }
            y[j] = rest;
        }
    }
}

/// Makes the test that `linalg/definite.rs` explains. `diagonal` is that of `H`.
#[func]
#[__kernel_only]
fn has_definite_factor<T: Float>(l: &Triangle<T>, diagonal: &Column<T>, tolerance: T) -> bool {
    let bands = diagonal.len();
    let scale = |y: &mut Column<T>| {
        for band in 0..bands {
            y[band] = from_fn(|r| y[band][r] * diagonal[band][r].sqrt());
        }
    };
    let squares = |y: &Column<T>| {
        (0..SIDE * bands).map(|row| y[row / SIDE][row % SIDE]).fold(T::ZERO, |sum, entry| entry.mul_add(entry, sum))
    };
    let mut y = Column::<T>::full([bands], [T::ZERO; SIDE]);
    for band in 0..bands {
        y[band] = from_fn(|r| probe(SIDE * band + r));
    }
    scale(&mut y);
    forward(l, &mut y);
    backward(l, &mut y);
    scale(&mut y);
    let direction = squares(&y);
    scale(&mut y);
    forward(l, &mut y);
    is_definite(direction, squares(&y), tolerance)
}
