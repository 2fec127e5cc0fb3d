//! Finds the determinants and the inverses of matrices, and solves linear systems, by Gaussian elimination with
//! partial pivoting.

use std::array::from_fn;

use super::determinant::by_cofactors;
use super::public::{Matrix, Vector};
use super::rules;
use super::steps::{MAX_SIZE, Steps};
use crate::{Float, KernelValue, func};

/// `L * U` is the matrix with its rows exchanged.
#[derive(Clone, Copy, KernelValue)]
struct Lu<T, const N: usize> {
    /// `U`, and below it `L` without its diagonal of ones.
    rows: [[T; N]; N],
    /// The row that step `k` exchanged with row `k`.
    pivots: [u32; N],
}

/// Returns the sum of the magnitudes of the terms that elimination has subtracted from entry `[i, j]`.
#[func]
fn subtracted<T: Float, const N: usize>(rows: &[[T; N]; N], i: usize, j: usize) -> T {
    let mut sum = T::ZERO;
    for k in 0..i.min(j) {
        sum += (rows[i][k] * rows[k][j]).abs();
    }
    sum
}

#[func]
impl<T: Float, const N: usize> Lu<T, N> {
    fn new(matrix: Matrix<T, N, N>) -> Self {
        const { assert!(N >= 1 && N <= MAX_SIZE, "`determinant`, `inverse` and `solve` take a matrix of up to 64 x 64") };
        let mut a = matrix.to_rows();
        let mut pivots = [0; N];
        Steps::<N>::run(|k| {
            // In a row of large entries, the rounding that is left of a zero could outweigh the true pivot of another
            // row.
            if k > 0 && k + 1 < N {
                for i in k..N {
                    if a[i][k].abs() < subtracted(&a, i, k) * (T::EPSILON + T::EPSILON) {
                        a[i][k] = T::ZERO;
                    }
                }
            }
            let mut pivot = k as u32;
            let mut largest = a[k][k].abs();
            for i in k + 1..N {
                if a[i][k].abs() > largest {
                    (pivot, largest) = (i as u32, a[i][k].abs());
                }
            }
            pivots[k] = pivot;
            for i in k + 1..N {
                if pivot == i as u32 {
                    Steps::<N>::over(0, N, |j| (a[k][j], a[i][j]) = (a[i][j], a[k][j]));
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

    /// Returns whether the matrix is regular to working precision.
    ///
    /// A small pivot is not the only sign of a singular matrix, because an earlier step can magnify the rounding that
    /// is all there is to a later pivot. So this asks whether rounding could account for the whole determinant.
    ///
    /// The factors are exactly those of a matrix whose entry `[i, j]` is off by about `EPSILON` times that of `|L|
    /// |U|`. Such an error changes the determinant, relative to itself, by entry `[j, i]` of the inverse times the
    /// error. The sum of those changes must stay under a half. Scaling a row or a column cancels out of each term.
    fn is_regular(&self) -> bool {
        let a = &self.rows;
        let reciprocals: [T; N] = from_fn(|k| a[k][k].recip());
        let reciprocals = Matrix::<T, N, N>::indexable(&reciprocals);
        // The inverse is found times this, so that it stays in range where the whole matrix is tiny.
        let unit = Vector::<T, N>(from_fn(|k| a[k][k].abs())).max_element().min(T::ONE);
        let mut sensitivity = T::ZERO;
        Steps::<N>::run(|i| {
            let mut column = [T::ZERO; N];
            column[i] = unit;
            for k in i + 1..N {
                for j in i..k {
                    column[k] -= a[k][j] * column[j];
                }
            }
            for step in 0..N {
                let j = N - 1 - step;
                for k in j + 1..N {
                    column[j] -= a[j][k] * column[k];
                }
                column[j] *= reciprocals[j];
                let own = if i <= j { a[i][j] } else { a[i][j] * a[j][j] };
                sensitivity += column[j].abs() * (own.abs() + subtracted(a, i, j));
            }
        });
        // A pivot of zero, and an entry that is not finite, have made this NaN or infinite.
        sensitivity < unit * (T::from_f64(0.5) / T::EPSILON)
    }

    /// Solves for one right-hand side. `divide(x, k)` divides by pivot `k`.
    fn substitute(&self, b: Vector<T, N>, divide: impl Fn(T, usize) -> T) -> Vector<T, N> {
        let mut x = b.0;
        Steps::<N>::run(|k| {
            let pivot = self.pivots[k];
            for i in k + 1..N {
                if pivot == i as u32 {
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
        let reciprocals = Matrix::<T, N, N>::indexable(&reciprocals);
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
    /// Returns the determinant, up to 64 x 64. Up to 3 x 3 it is found by cofactors in twice the working precision, so
    /// terms that cancel lose no digits. Beyond that it is found by elimination with partial pivoting.
    pub fn determinant(self) -> T {
        rules::determinant(self, |m| m.plain_determinant())
    }

    fn plain_determinant(self) -> T {
        if N == 2 || N == 3 {
            return by_cofactors(self);
        }
        let lu = Lu::new(self);
        Vector::<T, N>(from_fn(|k| if lu.pivots[k] == k as u32 { lu.rows[k][k] } else { -lu.rows[k][k] }))
            .element_product()
    }

    /// Returns the inverse, up to 64 x 64, by elimination with partial pivoting.
    ///
    /// A singular matrix is no fault: it gives entries that are infinite or NaN, or huge where rounding hides that it
    /// is singular. [`try_inverse`](Self::try_inverse) tells.
    ///
    /// ```compile_fail,E0080
    /// quadrille::Matrix::<f32, 65, 65>::IDENTITY.inverse();
    /// ```
    pub fn inverse(self) -> Self {
        rules::inverse(self, |m| (Lu::new(m).inverse(), true)).0
    }

    /// Returns the inverse, unless it is not finite or the matrix is singular to working precision.
    ///
    /// A matrix is singular to working precision if the rounding of its elimination could account for its whole
    /// determinant. Rows or columns of very different scales do not make it so.
    pub fn try_inverse(self) -> Option<Self> {
        let (inverse, is_regular) = rules::inverse(self, |m| {
            let lu = Lu::new(m);
            (lu.inverse(), lu.is_regular())
        });
        if is_regular & inverse.is_finite() { Some(inverse) } else { None }
    }

    /// Returns the inverse, or zero where [`try_inverse`](Self::try_inverse) returns `None`.
    pub fn inverse_or_zero(self) -> Self {
        self.try_inverse().unwrap_or(Self::ZERO)
    }

    /// Returns the `x` for which `self * x` is `b`, up to 64 x 64, by elimination with partial pivoting.
    ///
    /// A singular matrix is no fault, and gives what it does in [`inverse`](Self::inverse).
    pub fn solve(self, b: Vector<T, N>) -> Vector<T, N> {
        rules::solve(self, b, |m, b| (Lu::new(m).solve(b), true)).0
    }

    /// Returns what [`solve`](Self::solve) does, or `None` if that is not finite or the matrix is singular to working
    /// precision, as [`try_inverse`](Self::try_inverse) defines it.
    pub fn try_solve(self, b: Vector<T, N>) -> Option<Vector<T, N>> {
        let (x, is_regular) = rules::solve(self, b, |m, b| {
            let lu = Lu::new(m);
            (lu.solve(b), lu.is_regular())
        });
        if is_regular & x.is_finite() { Some(x) } else { None }
    }
}
