//! The building blocks of the SVD and of the eigenvalues: rotations of a plane, and the scaling that keeps them in
//! range.

use std::cmp;

use super::element::Std;
use super::public::{Matrix, Vector};
use super::steps::Steps;
use crate::{Float, KernelValue, func};

/// A power of two and its reciprocal, which scale without rounding.
#[derive(Clone, Copy, KernelValue)]
pub(super) struct Scale<T> {
    factor: T,
    reciprocal: T,
}

/// Returns a product that `fast_math` may not move past the squares that it keeps in range.
#[func(__exact)]
fn scaled<T: Float>(x: T, factor: T) -> T {
    x * factor
}

#[func]
impl<T: Float> Scale<T> {
    /// Brings `largest` as high as leaves room for sums of fourth powers, so that small entries underflow last. It
    /// leaves `spare` more bits of room, for sums of many terms.
    fn of(largest: T, spare: u32) -> Self {
        if size_of::<T>() == 8 {
            let exponent =
                cmp::min(2 * 1023 + 250 - spare as u64 - ((f64::from_number(largest).to_bits() >> 52) & 0x7ff), 2045);
            let power = |biased: u64| T::from_number(f64::from_bits(biased << 52));
            Self { factor: power(exponent), reciprocal: power(2046 - exponent) }
        } else {
            let exponent = cmp::min(2 * 127 + 28 - spare - ((f32::from_number(largest).to_bits() >> 23) & 0xff), 253);
            let power = |biased: u32| T::from_number(f32::from_bits(biased << 23));
            Self { factor: power(exponent), reciprocal: power(254 - exponent) }
        }
    }

    pub fn of_matrix<const N: usize>(m: Matrix<T, N, N>) -> Self {
        let cols = Matrix::<T, N, N>::indexable(&m.0);
        let largest = Matrix::<T, N, N>::reduce(|row, col| cols[col].0[row].abs(), |a, b| a.max(b));
        Self::of(largest, if N <= 3 { 0 } else { N.ilog2() + 1 })
    }

    pub fn apply<const N: usize>(self, m: Matrix<T, N, N>) -> Matrix<T, N, N> {
        m.map(|entry| scaled(entry, self.factor))
    }

    pub fn undo<const N: usize>(self, values: Vector<T, N>) -> Vector<T, N> {
        values.map(|value| scaled(value, self.reciprocal))
    }
}

/// A rotation of a plane.
#[derive(Clone, Copy, KernelValue)]
pub(super) struct Turn<T> {
    pub cos: T,
    pub sin: T,
}

#[func]
impl<T: Float> Turn<T> {
    /// Returns the Givens rotation that takes `(a, b)` to `(r, 0)`, where `r` is not negative.
    pub fn onto_first(a: T, b: T) -> Self {
        let factor = Scale::of(a.abs().max(b.abs()), 0).factor;
        let a = scaled(a, factor);
        let b = scaled(b, factor);
        let r = (a * a + b * b).sqrt();
        if r == T::ZERO { Self { cos: T::ONE, sin: T::ZERO } } else { Self { cos: a / r, sin: b / r } }
    }

    /// Returns the tangent of Jacobi's rotation, the least that makes `[[pp, pq], [pq, qq]]` diagonal, or `None` if
    /// `pq` is negligible already. Measuring that against this diagonal, not the whole matrix, keeps small values
    /// accurate.
    pub fn diagonalising(pp: T, pq: T, qq: T, tolerance: T) -> Option<T> {
        if pq * pq > (pp * qq).abs() * (tolerance * tolerance) {
            let gap = (pp - qq) * T::from_f64(0.5);
            Some(pq / (gap + (gap * gap + pq * pq).sqrt().copysign(gap)))
        } else {
            None
        }
    }

    /// Returns the rotation with this tangent, for use on an `N` x `N` matrix.
    pub fn from_tangent<const N: usize>(tan: T) -> Self {
        // The root of a number just above 1 rounds down more often than up. Over the thousands of rotations of a large
        // matrix, that would lengthen its columns. A small matrix keeps the form that `fast_math` makes one
        // instruction.
        let square = T::ONE + tan * tan;
        let cos = if N <= 6 { square.sqrt().recip() } else { square.recip().sqrt() };
        Self { cos, sin: cos * tan }
    }

    pub fn apply(self, p: T, q: T) -> (T, T) {
        (p * self.cos + q * self.sin, q * self.cos - p * self.sin)
    }
}

#[func]
impl<T: Float, const N: usize> Matrix<T, N, N> {
    pub(super) fn turn_cols(&mut self, p: usize, q: usize, turn: Turn<T>) {
        Steps::<N>::over(0, N, |row| {
            (self.0[p].0[row], self.0[q].0[row]) = turn.apply(self.0[p].0[row], self.0[q].0[row]);
        });
    }

    /// Exchanges two columns and negates one, which keeps the determinant.
    pub(super) fn exchange_cols(&mut self, p: usize, q: usize) {
        Steps::<N>::over(0, N, |row| (self.0[p].0[row], self.0[q].0[row]) = (self.0[q].0[row], -self.0[p].0[row]));
    }
}
