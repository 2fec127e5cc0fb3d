//! Finds the eigenvalues and the eigenvectors of a small symmetric matrix, by cyclic Jacobi rotations.

use super::plane::{Scale, Turn};
use super::public::{Matrix, Vector};
use crate::{Float, func};

/// The most sweeps, which is twice what the hardest matrices of the tests need. Convergence is quadratic.
const MAX_SWEEPS: usize = 20;

#[func]
impl<T: Float, const N: usize> Matrix<T, N, N> {
    /// Returns the `(values, vectors)` of a symmetric matrix of up to 6 x 6, which is `vectors *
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
    /// quadrille::Matrix::<f32, 7, 7>::IDENTITY.sym_eig();
    /// ```
    pub fn sym_eig(self) -> (Vector<T, N>, Self) {
        const { assert!(N >= 1 && N <= 6, "`sym_eig` takes a matrix of up to 6 x 6") };
        let symmetric = self.mirror_lower();
        if !symmetric.is_finite() {
            return (Vector::NAN, Self::NAN);
        }
        let scale = Scale::of_matrix(symmetric);
        let mut a = scale.apply(symmetric);
        let mut vectors = Self::IDENTITY;
        for _ in 0..MAX_SWEEPS {
            let mut turned = false;
            #[unroll]
            for p in 0..N {
                #[unroll]
                for q in p + 1..N {
                    if let Some(tan) = Turn::diagonalising(a[[p, p]], a[[q, p]], a[[q, q]], T::EPSILON) {
                        vectors.turn_cols(p, q, a.annihilate(p, q, tan));
                        turned = true;
                    }
                }
            }
            if !turned {
                break;
            }
        }
        let mut values = a.diagonal();
        #[unroll]
        for p in 0..N {
            #[unroll]
            for q in p + 1..N {
                if values.0[q] < values.0[p] {
                    values.0.swap(p, q);
                    vectors.exchange_cols(p, q);
                }
            }
        }
        (scale.undo(values), vectors)
    }

    /// Applies Jacobi's rotation on both sides of a symmetric matrix, of which only the lower triangle is kept.
    fn annihilate(&mut self, p: usize, q: usize, tan: T) -> Turn<T> {
        let turn = Turn::from_tangent(tan);
        let shift = tan * self[[q, p]];
        self[[p, p]] += shift;
        self[[q, q]] -= shift;
        self[[q, p]] = T::ZERO;
        #[unroll]
        for k in 0..N {
            if k != p && k != q {
                let kp = [k.max(p), k.min(p)];
                let kq = [k.max(q), k.min(q)];
                (self[kp], self[kq]) = turn.apply(self[kp], self[kq]);
            }
        }
        turn
    }

    /// Returns the symmetric matrix with this lower triangle.
    pub(super) fn mirror_lower(self) -> Self {
        Self::from_fn(|row, col| self.0[row.min(col)].0[row.max(col)])
    }
}
