//! Determinants of 2 x 2 and 3 x 3 matrices.
//!
//! Cofactors need no division, and are exact for small integers. But their terms can be far larger than the determinant:
//! for a stiff `k n nᵀ + I` the terms are about `k³`, and the determinant is about `k`. So each product and each sum
//! here keeps its rounding error, and the errors are added in at the end.

use super::public::Matrix;
use crate::maths::pair::{Pair, product, sum};
use crate::{Float, func};

/// Returns the determinant, where `N` is 2 or 3. `fast_math` would simplify the rounding errors to zero.
#[func(__exact)]
pub(super) fn by_cofactors<T: Float, const N: usize>(m: Matrix<T, N, N>) -> T {
    let minor =
        |top: usize, bottom: usize| add(product(m[[top, 0]], m[[bottom, 1]]), product(-m[[bottom, 0]], m[[top, 1]]));
    let term = |row: usize| {
        let (value, error) = minor((row + 1) % 3, (row + 2) % 3);
        let (high, low) = product(m[[row, 2]], value);
        (high, m[[row, 2]].mul_add(error, low))
    };
    let (value, error) = if N == 2 { minor(0, 1) } else { add(add(term(0), term(1)), term(2)) };
    // The error of an infinite value is NaN.
    if value.is_finite() { value + error } else { value }
}

#[func]
fn add<T: Float>(a: Pair<T>, b: Pair<T>) -> Pair<T> {
    let (value, error) = sum(a.0, b.0);
    (value, error + (a.1 + b.1))
}
