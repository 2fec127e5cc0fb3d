//! Finds the eigenvalues and the eigenvectors of a symmetric matrix, by cyclic Jacobi rotations.

use super::plane::{Scale, Turn};
use super::public::{Matrix, Vector};
use super::rules;
use super::steps::{MAX_SIZE, Steps};
use crate::{Float, func};

#[func]
impl<T: Float, const N: usize> Matrix<T, N, N> {
    /// Returns the `(values, vectors)` of a symmetric matrix of up to 64 x 64, which is `vectors *
    /// Matrix::from_diagonal(values) * vectors.transpose()`. Only the lower triangle is read.
    ///
    /// `values` ascends, and column `k` of `vectors` belongs to `values[k]`. The columns are orthonormal, also where
    /// values repeat, and their determinant is +1. A matrix that is not finite gives NaN throughout.
    ///
    /// ```
    /// use quadrille::prelude::*;
    ///
    /// let m = Mat2::from_rows([[2.0, 1.0], [1.0, 2.0]]);
    /// let (values, vectors) = m.sym_eig();
    /// assert_eq!(values, vec2(1.0, 3.0));
    /// assert!((m * vectors.col(1)).abs_diff_eq(3.0 * vectors.col(1), 1e-6));
    /// ```
    ///
    /// Larger sizes do not compile:
    ///
    /// ```compile_fail,E0080
    /// quadrille::Matrix::<f32, 65, 65>::IDENTITY.sym_eig();
    /// ```
    pub fn sym_eig(self) -> (Vector<T, N>, Self) {
        const { assert!(N >= 1 && N <= MAX_SIZE, "`sym_eig` takes a matrix of up to 64 x 64") };
        // With NaN in the last arm, a large result takes no memory until the work is done.
        rules::sym_eig(self.mirror_lower(), |m| if m.is_finite() { m.diagonalise() } else { (Vector::NAN, Self::NAN) })
    }

    /// Does the work of [`sym_eig`](Self::sym_eig), for a matrix that is symmetric and finite.
    fn diagonalise(self) -> (Vector<T, N>, Self) {
        let scale = Scale::of_matrix(self);
        let mut a = scale.apply(self);
        let mut vectors = Self::IDENTITY;
        // Convergence is quadratic, and takes fewer sweeps than this.
        for _ in 0..20 + N / 7 * 5 {
            let mut turned = false;
            Steps::<N>::pairs(|p, q| {
                if let Some(tan) = Turn::diagonalising(a[[p, p]], a[[q, p]], a[[q, q]], T::EPSILON) {
                    vectors.turn_cols(p, q, a.annihilate(p, q, tan));
                    turned = true;
                }
            });
            if !turned {
                break;
            }
        }
        let mut values = a.diagonal();
        Steps::<N>::pairs(|p, q| {
            if values.0[q] < values.0[p] {
                values.0.swap(p, q);
                vectors.exchange_cols(p, q);
            }
        });
        (scale.undo(values), vectors)
    }

    /// Applies Jacobi's rotation on both sides of a symmetric matrix, of which only the lower triangle is kept.
    fn annihilate(&mut self, p: usize, q: usize, tan: T) -> Turn<T> {
        let turn = Turn::from_tangent::<N>(tan);
        let shift = tan * self[[q, p]];
        self[[p, p]] += shift;
        self[[q, q]] -= shift;
        self[[q, p]] = T::ZERO;
        Steps::<N>::run(|k| {
            if k != p && k != q {
                let kp = [k.max(p), k.min(p)];
                let kq = [k.max(q), k.min(q)];
                (self[kp], self[kq]) = turn.apply(self[kp], self[kq]);
            }
        });
        turn
    }

    /// Returns the symmetric matrix with this lower triangle.
    pub(super) fn mirror_lower(self) -> Self {
        let cols = Self::indexable(&self.0);
        Self::from_fn(|row, col| cols[row.min(col)].0[row.max(col)])
    }
}
