//! Singular values and the polar decomposition.
//!
//! One-sided Jacobi rotations make the columns orthogonal, and Givens rotations then take them onto the axes. The
//! product `AᵀA`, which would lose half the digits of a small singular value, is never iterated on. Both factors are
//! products of rotations, so they are orthonormal at any rank.

use std::array::from_fn;

use super::plane::{Scale, Turn};
use super::public::{Matrix, Vector};
use crate::{Float, func};

/// The most sweeps. Convergence is quadratic, and takes fewer. The limit stops the polishing of a column that is only
/// rounding error.
const MAX_SWEEPS: usize = 10;

#[func]
impl<T: Float, const N: usize> Matrix<T, N, N> {
    /// Returns the singular value decomposition `(u, sigma, v)` of a 2 x 2 or 3 x 3 matrix, which is `u *
    /// Matrix::from_diagonal(sigma) * v.transpose()`.
    ///
    /// `sigma` is not negative, and descends. The columns of `u` and `v` are orthonormal at any rank. `v` is a rotation,
    /// and so is `u` unless the determinant is negative. A matrix that is not finite gives NaN throughout.
    ///
    /// ```
    /// use quadrille::prelude::*;
    ///
    /// let m = Mat2::from_rows([[0.0, -3.0], [2.0, 0.0]]);
    /// let (u, sigma, v) = m.svd();
    /// assert_eq!(sigma, vec2(3.0, 2.0));
    /// assert_eq!(u * Mat2::from_diagonal(sigma) * v.transpose(), m);
    /// ```
    ///
    /// Other sizes do not compile:
    ///
    /// ```compile_fail,E0080
    /// # use quadrille::prelude::*;
    /// #[kernel]
    /// fn too_large(sigma: &mut Array<Vec4>) {
    ///     sigma[0] = Mat4::IDENTITY.svd().1;
    /// }
    /// # let device = Device::open("cpu")?;
    /// # too_large(&device, &mut Array::zeros(&device, [1])?)?;
    /// # Ok::<(), quadrille::Error>(())
    /// ```
    pub fn svd(self) -> (Self, Vector<T, N>, Self) {
        let (mut u, sigma, v) = self.svd_signed();
        if sigma.0[N - 1] < T::ZERO {
            u.0[N - 1] = -u.0[N - 1];
        }
        (u, sigma.abs(), v)
    }

    /// Returns [`svd`](Self::svd) with `u` and `v` both rotations, as elasticity wants for inverted elements. The last
    /// of `sigma`, which is the least in magnitude, has the sign of the determinant.
    pub fn svd_signed(self) -> (Self, Vector<T, N>, Self) {
        const { assert!(N == 2 || N == 3, "`svd` and `polar` take a 2 x 2 or a 3 x 3 matrix") };
        if !self.is_finite() {
            return (Self::NAN, Vector::NAN, Self::NAN);
        }
        let scale = Scale::of_matrix(self);
        let (columns, v) = scale.apply(self).orthogonalise();
        let (u, mut sigma) = columns.onto_axes();
        // Values that are equal but for rounding can come out of order.
        #[unroll]
        for k in 1..N {
            sigma.0[k] = sigma.0[k].abs().min(sigma.0[k - 1]).copysign(sigma.0[k]);
        }
        (u, scale.undo(sigma), v)
    }

    /// Returns the polar decomposition `(r, s)` of a 2 x 2 or 3 x 3 matrix, which is `r * s`.
    ///
    /// `r` is the nearest rotation, and never a reflection. `s` is symmetric, and positive semidefinite unless the
    /// determinant is negative. A matrix that is not finite gives NaN throughout.
    pub fn polar(self) -> (Self, Self) {
        if !self.is_finite() {
            return (Self::NAN, Self::NAN);
        }
        let r = if N == 2 {
            let m = Scale::of_matrix(self).apply(self);
            let mut r = Self::IDENTITY;
            r.turn_cols(0, 1, Turn::onto_first(m.trace(), m[[1, 0]] - m[[0, 1]]));
            r
        } else {
            let (u, _, v) = self.svd_signed();
            u * v.transpose()
        };
        (r, (r.transpose() * self).mirror_lower())
    }

    /// Returns `(self * v, v)`, for the rotation `v` that makes the columns orthogonal and puts the longest first.
    fn orthogonalise(mut self) -> (Self, Self) {
        let mut v = Self::IDENTITY;
        for _ in 0..MAX_SWEEPS {
            let mut turned = false;
            #[unroll]
            for p in 0..N {
                #[unroll]
                for q in p + 1..N {
                    let a = self.0[p];
                    let b = self.0[q];
                    let tolerance = T::from_f64(2.0) * T::EPSILON;
                    if let Some(tan) = Turn::diagonalising(a.dot(a), a.dot(b), b.dot(b), tolerance) {
                        let turn = Turn::from_tangent(tan);
                        self.turn_cols(p, q, turn);
                        v.turn_cols(p, q, turn);
                        turned = true;
                    }
                }
            }
            if !turned {
                break;
            }
        }
        let mut squares: [T; N] = from_fn(|col| self.0[col].length_squared());
        #[unroll]
        for p in 0..N {
            #[unroll]
            for q in p + 1..N {
                if squares[p] < squares[q] {
                    squares.swap(p, q);
                    self.exchange_cols(p, q);
                    v.exchange_cols(p, q);
                }
            }
        }
        (self, v)
    }

    /// Returns the rotation `q` and the diagonal of `r` in `self = q * r`. Only the last of the diagonal can be
    /// negative.
    fn onto_axes(self) -> (Self, Vector<T, N>) {
        let mut q = Self::IDENTITY;
        let mut rows = self.transpose();
        #[unroll]
        for col in 0..N {
            #[unroll]
            for row in col + 1..N {
                let turn = Turn::onto_first(rows.0[col].0[col], rows.0[row].0[col]);
                rows.turn_cols(col, row, turn);
                q.turn_cols(col, row, turn);
            }
        }
        (q, rows.diagonal())
    }
}
