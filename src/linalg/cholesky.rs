//! Factors a positive definite matrix by Cholesky's method, on one thread, and solves with the factor.

use std::array::from_fn;

use super::definite::{is_definite, probe, tolerance};
use super::public::{Matrix, Vector};
use super::rules;
use super::steps::{MAX_SIZE, Steps};
use crate::{Float, KernelValue, func};

/// A positive definite matrix as `L * L.transpose()`, from [`Matrix::cholesky`].
#[derive(Clone, Copy, Debug, PartialEq, KernelValue)]
pub struct Cholesky<T, const N: usize> {
    pub(super) l: Matrix<T, N, N>,
}

#[func]
impl<T: Float, const N: usize> Matrix<T, N, N> {
    /// Returns the Cholesky factorisation of a symmetric matrix of up to 64 x 64. Only the lower triangle is read.
    ///
    /// It is `None` unless the matrix is finite and positive definite to working precision. That means that the matrix,
    /// scaled to have ones on its diagonal, has no eigenvalue under `(2 + √N) * EPSILON`. The units of the unknowns
    /// therefore do not matter.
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
        const { assert!(N >= 1 && N <= MAX_SIZE, "`cholesky` takes a matrix of up to 64 x 64") };
        let factor = Cholesky { l: rules::cholesky(self, |m| m.lower_factor()) };
        if factor.is_definite(self.diagonal()) { Some(factor) } else { None }
    }

    fn lower_factor(self) -> Self {
        let cols = Self::indexable(&self.0);
        let mut l = Self::from_fn(|row, col| if col <= row { cols[col].0[row] } else { T::ZERO });
        Steps::<N>::over(0, N, |col| {
            Steps::<N>::over(0, col, |k| {
                let factor = l.0[k].0[col];
                Steps::<N>::over(col, N, |row| l.0[col].0[row] -= l.0[k].0[row] * factor);
            });
            let root = l.0[col].0[col].sqrt();
            l.0[col].0[col] = root;
            Steps::<N>::over(col + 1, N, |row| l.0[col].0[row] /= root);
        });
        l
    }
}

#[func]
impl<T: Float, const N: usize> Cholesky<T, N> {
    /// Returns the lower triangular factor, whose diagonal is positive.
    pub fn l(&self) -> Matrix<T, N, N> {
        self.l
    }

    /// Returns the `x` for which the matrix times `x` is `b`.
    pub fn solve(&self, b: Vector<T, N>) -> Vector<T, N> {
        let divide = |x: T, k: usize| x / self.l.0[k].0[k];
        self.backward(self.forward(b, divide), divide)
    }

    /// Returns the inverse of the matrix.
    pub fn inverse(&self) -> Matrix<T, N, N> {
        Matrix::from_each_col(|col| self.solve(Vector::unit(col)))
    }

    /// Returns the determinant of the matrix.
    pub fn determinant(&self) -> T {
        let root = self.l.diagonal().element_product();
        root * root
    }

    /// Makes the test that `definite.rs` explains. `diagonal` is that of the matrix.
    ///
    /// A pivot that is not positive and finite has left a NaN or an infinity, which fails the test.
    fn is_definite(&self, diagonal: Vector<T, N>) -> bool {
        let reciprocals = self.l.diagonal().recip();
        let reciprocals = Matrix::<T, N, N>::indexable(&reciprocals.0);
        let divide = |x: T, k: usize| x * reciprocals[k];
        let scales = diagonal.map(|entry| entry.sqrt());
        let start = scales * Vector::<T, N>(from_fn(|k| probe(k)));
        let direction = scales * self.backward(self.forward(start, divide), divide);
        let image = self.forward(scales * direction, divide);
        is_definite(direction.length_squared(), image.length_squared(), tolerance(N))
    }

    /// Solves `L x = b`. `divide(x, k)` divides by entry `k` of the diagonal.
    pub(super) fn forward(&self, b: Vector<T, N>, divide: impl Fn(T, usize) -> T) -> Vector<T, N> {
        let mut x = b.0;
        Steps::<N>::over(0, N, |k| {
            Steps::<N>::over(0, k, |j| x[k] -= self.l.0[j].0[k] * x[j]);
            x[k] = divide(x[k], k);
        });
        Vector(x)
    }

    /// Solves `Lᵀ x = b`, with the same `divide`.
    fn backward(&self, b: Vector<T, N>, divide: impl Fn(T, usize) -> T) -> Vector<T, N> {
        let mut x = b.0;
        Steps::<N>::over(0, N, |step| {
            let k = N - 1 - step;
            Steps::<N>::over(k + 1, N, |j| x[k] -= self.l.0[k].0[j] * x[j]);
            x[k] = divide(x[k], k);
        });
        Vector(x)
    }
}
