//! The test of whether a matrix that Cholesky has factored is positive definite to working precision. `Matrix`, `tile`
//! and the Hessian solver all make this test, each with its own triangular solves.
//!
//! Positive pivots are not enough. The last pivot of a singular matrix is nothing but rounding error, which is positive
//! half of the time, and which the earlier steps can magnify to any size. For the Gram matrix of the columns
//! `(3, 1, 10)`, `(-2, -1, -7)` and `(0, 2, 2)`, the first two columns are nearly parallel and do just that.
//!
//! What rounding cannot magnify is the least eigenvalue of `S = D⁻¹ A D⁻¹`, where the diagonal matrix `D` holds the
//! square roots of the diagonal of `A`. `S` has ones on its diagonal, whatever units the unknowns have, and the factor
//! `L` is exact for an `S` whose entries are off by about `EPSILON`. So a singular `A` leaves an eigenvalue of a few
//! `EPSILON`, and anything above [`tolerance`] is the matrix's own.
//!
//! Inverse iteration finds that eigenvalue in three triangular solves:
//!
//! 1. `direction = S⁻¹ p = D A⁻¹ D p`, for the fixed vector `p` of [`probe`]. If `S` is nearly singular, then
//!    `direction` is nearly the eigenvector.
//! 2. `image = L⁻¹ D direction`, so that `|image|² = directionᵀ S⁻¹ direction`.
//!
//! The quotient `|direction|² / |image|²` is never below the least eigenvalue, so a matrix whose eigenvalues are all
//! above the tolerance always passes.

use crate::{Float, func};

/// Returns entry `k` of the vector that the iteration starts from.
///
/// The entries are hashed, so that the pattern in a singular matrix is not likely to cancel them. Their magnitudes are
/// from 1 to 2, so that no unknown is left out.
#[func]
pub(crate) fn probe<T: Float>(k: usize) -> T {
    let spread = (k as u32).wrapping_add(1).wrapping_mul(0x9E37_79B9);
    let bits = (spread ^ (spread >> 15)).wrapping_mul(0x85EB_CA6B);
    let magnitude = T::ONE + T::from_i64((bits >> 9) as i64) * T::from_f64(1.0 / 8_388_608.0);
    if bits & 256 == 0 { magnitude } else { -magnitude }
}

/// Returns the greatest eigenvalue that rounding is taken to give a singular `S`, if each entry of its factor comes from
/// a sum of up to `terms` products. Errors of random signs grow as the square root of their number.
#[func]
pub(crate) fn tolerance<T: Float>(terms: usize) -> T {
    (T::from_f64(2.0) + T::from_i64(terms as i64).sqrt()) * T::EPSILON
}

/// Returns whether the matrix passes, given the squared lengths of `direction` and `image`. A NaN or an infinity fails.
#[func]
pub(crate) fn is_definite<T: Float>(direction: T, image: T, tolerance: T) -> bool {
    (image * tolerance <= direction) & direction.is_finite()
}
