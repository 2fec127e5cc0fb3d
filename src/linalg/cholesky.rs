//! The Cholesky factorisation, on one thread.

use super::public::{Matrix, Vector};
use crate::{Float, KernelValue, func};

/// A positive definite matrix as `L * L.transpose()`, from [`Matrix::cholesky`].
#[derive(Clone, Copy, Debug, PartialEq, KernelValue)]
pub struct Cholesky<T, const N: usize> {
    l: Matrix<T, N, N>,
}

#[func]
impl<T: Float, const N: usize> Matrix<T, N, N> {
    /// The Cholesky factorisation of a symmetric matrix of up to 12 x 12. Only the lower triangle is read.
    ///
    /// It is `None` unless the matrix is finite and positive definite to working precision: each pivot must be greater
    /// than `N * EPSILON` times its entry of the diagonal.
    ///
    /// ```
    /// use quadrille::prelude::*;
    ///
    /// let factor = Mat2::from_rows([[4.0, 2.0], [2.0, 10.0]]).cholesky().unwrap();
    /// assert_eq!(factor.l().to_rows(), [[2.0, 0.0], [1.0, 3.0]]);
    /// assert_eq!(factor.solve(vec2(8.0, 22.0)), vec2(1.0, 2.0));
    /// assert!((-Mat2::IDENTITY).cholesky().is_none());
    /// ```
    pub fn cholesky(self) -> Option<Cholesky<T, N>> {
        const { assert!(N >= 1 && N <= 12, "`cholesky` takes a matrix of up to 12 x 12") };
        let (mut l, mut definite) = (Self::ZERO, true);
        #[unroll]
        for row in 0..N {
            #[unroll]
            for col in 0..row + 1 {
                let mut rest = self.0[col].0[row];
                #[unroll]
                for k in 0..col {
                    rest -= l.0[k].0[row] * l.0[k].0[col];
                }
                if col < row {
                    l.0[col].0[row] = rest / l.0[col].0[col];
                } else {
                    definite &= rest > self.0[row].0[row] * (T::from_f64(N as f64) * T::EPSILON);
                    l.0[row].0[row] = rest.sqrt();
                }
            }
        }
        if definite { Some(Cholesky { l }) } else { None }
    }
}

#[func]
impl<T: Float, const N: usize> Cholesky<T, N> {
    /// The lower triangular factor, whose diagonal is positive.
    pub fn l(&self) -> Matrix<T, N, N> {
        self.l
    }

    /// The `x` for which the matrix times `x` is `b`.
    pub fn solve(&self, b: Vector<T, N>) -> Vector<T, N> {
        let mut x = b.0;
        #[unroll]
        for k in 0..N {
            #[unroll]
            for j in 0..k {
                x[k] -= self.l.0[j].0[k] * x[j];
            }
            x[k] /= self.l.0[k].0[k];
        }
        #[unroll]
        for k in (0..N).rev() {
            #[unroll]
            for j in k + 1..N {
                x[k] -= self.l.0[k].0[j] * x[j];
            }
            x[k] /= self.l.0[k].0[k];
        }
        Vector(x)
    }

    /// The inverse of the matrix.
    pub fn inverse(&self) -> Matrix<T, N, N> {
        Matrix::from_each_col(|col| self.solve(Vector::unit(col)))
    }

    /// The determinant of the matrix.
    pub fn determinant(&self) -> T {
        let root = self.l.diagonal().element_product();
        root * root
    }
}
