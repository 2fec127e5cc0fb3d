//! Determinants, inverses and linear systems, by Gaussian elimination with partial pivoting.

use std::array::from_fn;

use super::public::{Matrix, Vector};
use super::steps::Steps;
use crate::{Float, KernelValue, func};

/// `L * U` is the matrix with its rows exchanged.
#[derive(Clone, Copy, KernelValue)]
struct Lu<T, const N: usize> {
    /// `U`, and below it `L` without its diagonal of ones.
    rows: [[T; N]; N],
    /// The row that step `k` exchanged with row `k`.
    pivots: [u32; N],
}

#[func]
impl<T: Float, const N: usize> Lu<T, N> {
    fn new(matrix: Matrix<T, N, N>) -> Self {
        const { assert!(N >= 1 && N <= 12, "`determinant`, `inverse` and `solve` take a matrix of up to 12 x 12") };
        let (mut a, mut pivots) = (matrix.to_rows(), [0; N]);
        Steps::<N>::run(|k| {
            let (mut pivot, mut largest) = (k as u32, a[k][k].abs());
            for i in k + 1..N {
                if a[i][k].abs() > largest {
                    (pivot, largest) = (i as u32, a[i][k].abs());
                }
            }
            pivots[k] = pivot;
            for i in k + 1..N {
                if pivot == i as u32 {
                    a.swap(k, i);
                }
            }
            // A column of zeros has nothing to eliminate, and must leave a determinant of zero.
            let divisor = if largest == T::ZERO { T::ONE } else { a[k][k] };
            for i in k + 1..N {
                let factor = a[i][k] / divisor;
                a[i][k] = factor;
                for j in k + 1..N {
                    a[i][j] -= factor * a[k][j];
                }
            }
        });
        Self { rows: a, pivots }
    }

    /// Whether every pivot is finite, and more than the rounding of the subtractions that gave it.
    fn is_regular(&self) -> bool {
        let mut regular = true;
        Steps::<N>::run(|k| {
            let mut cancelled = T::ZERO;
            for j in 0..k {
                cancelled += (self.rows[k][j] * self.rows[j][k]).abs();
            }
            let pivot = self.rows[k][k].abs();
            regular &= pivot.is_finite() & (pivot > cancelled * (T::from_f64(N as f64) * T::EPSILON));
        });
        regular
    }

    /// Solves for one right-hand side. `divide(x, k)` divides by pivot `k`.
    fn substitute(&self, b: Vector<T, N>, divide: impl Fn(T, usize) -> T) -> Vector<T, N> {
        let mut x = b.0;
        Steps::<N>::run(|k| {
            for i in k + 1..N {
                if self.pivots[k] == i as u32 {
                    x.swap(k, i);
                }
            }
            for j in 0..k {
                x[k] -= self.rows[k][j] * x[j];
            }
        });
        Steps::<N>::run(|step| {
            let k = N - 1 - step;
            for j in k + 1..N {
                x[k] -= self.rows[k][j] * x[j];
            }
            x[k] = divide(x[k], k);
        });
        Vector(x)
    }

    fn solve(&self, b: Vector<T, N>) -> Vector<T, N> {
        self.substitute(b, |x, k| x / self.rows[k][k])
    }

    fn inverse(&self) -> Matrix<T, N, N> {
        let reciprocals: [T; N] = from_fn(|k| self.rows[k][k].recip());
        Matrix::from_each_col(|col| self.substitute(Vector::unit(col), |x, k| x * reciprocals[k]))
    }
}

#[func]
impl<T: Float, const N: usize> Vector<T, N> {
    pub(super) fn unit(axis: usize) -> Self {
        Self(from_fn(|i| if i == axis { T::ONE } else { T::ZERO }))
    }
}

#[func]
impl<T: Float, const N: usize> Matrix<T, N, N> {
    /// The determinant, up to 12 x 12: by cofactors up to 3 x 3, and beyond that by elimination with partial pivoting.
    pub fn determinant(self) -> T {
        let minor = |top: usize, bottom: usize| self[[top, 0]] * self[[bottom, 1]] - self[[bottom, 0]] * self[[top, 1]];
        if N == 2 {
            return minor(0, 1);
        }
        if N == 3 {
            return self[[0, 2]] * minor(1, 2) + self[[1, 2]] * minor(2, 0) + self[[2, 2]] * minor(0, 1);
        }
        let lu = Lu::new(self);
        Vector::<T, N>(from_fn(|k| if lu.pivots[k] == k as u32 { lu.rows[k][k] } else { -lu.rows[k][k] }))
            .element_product()
    }

    /// The inverse, up to 12 x 12, by elimination with partial pivoting.
    ///
    /// A singular matrix is no fault: it gives entries that are infinite or NaN, or huge where rounding hides that it
    /// is singular. [`try_inverse`](Self::try_inverse) tells.
    ///
    /// ```compile_fail,E0080
    /// quadrille::Matrix::<f32, 13, 13>::IDENTITY.inverse();
    /// ```
    pub fn inverse(self) -> Self {
        Lu::new(self).inverse()
    }

    /// The inverse, unless it is not finite or the matrix is singular to working precision.
    ///
    /// That is when a pivot is no greater than `N * EPSILON` times the terms that cancelled to give it. It is no
    /// estimate of the condition number, and a matrix that passes can still be badly conditioned.
    pub fn try_inverse(self) -> Option<Self> {
        let lu = Lu::new(self);
        let inverse = lu.inverse();
        if lu.is_regular() & inverse.is_finite() { Some(inverse) } else { None }
    }

    /// [`try_inverse`](Self::try_inverse), or else zero.
    pub fn inverse_or_zero(self) -> Self {
        self.try_inverse().unwrap_or(Self::ZERO)
    }

    /// The `x` for which `self * x` is `b`, up to 12 x 12, by elimination with partial pivoting.
    ///
    /// A singular matrix is no fault, and gives what it does in [`inverse`](Self::inverse).
    pub fn solve(self, b: Vector<T, N>) -> Vector<T, N> {
        Lu::new(self).solve(b)
    }

    /// [`solve`](Self::solve), unless the result is not finite or the matrix is singular to working precision, as in
    /// [`try_inverse`](Self::try_inverse).
    pub fn try_solve(self, b: Vector<T, N>) -> Option<Vector<T, N>> {
        let lu = Lu::new(self);
        let x = lu.solve(b);
        if lu.is_regular() & x.is_finite() { Some(x) } else { None }
    }
}
