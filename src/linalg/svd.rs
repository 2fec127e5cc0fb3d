//! Singular values and the polar decomposition.
//!
//! One-sided Jacobi rotations make the columns orthogonal, and Givens rotations then take them onto the axes. The
//! product `AᵀA`, which would lose half the digits of a small singular value, is never iterated on. Both factors are
//! products of rotations, so they are orthonormal at any rank.

use super::plane::{Scale, Turn};
use super::public::{Matrix, Vector};
use super::rules;
use super::steps::{MAX_SIZE, Steps};
use crate::{Float, func};

#[func]
impl<T: Float, const N: usize> Matrix<T, N, N> {
    /// Returns the singular value decomposition `(u, sigma, v)` of a matrix of up to 64 x 64, which is `u *
    /// Matrix::from_diagonal(sigma) * v.transpose()`.
    ///
    /// `sigma` is not negative, and descends. The columns of `u` and `v` are orthonormal at any rank. `v` is a
    /// rotation, and so is `u` unless the determinant is negative. A matrix that is not finite gives NaN throughout.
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
    /// Larger sizes do not compile:
    ///
    /// ```compile_fail,E0080
    /// # use quadrille::prelude::*;
    /// #[kernel]
    /// fn too_large(sigma: &mut Array<Vector<f32, 65>>) {
    ///     sigma[0] = Matrix::<f32, 65, 65>::IDENTITY.svd().1;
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
        const { assert!(N >= 1 && N <= MAX_SIZE, "`svd` takes a matrix of up to 64 x 64") };
        // With NaN in the last arm, a large result takes no memory until the work is done.
        rules::svd(self, |m| if m.is_finite() { m.finite_svd() } else { (Self::NAN, Vector::NAN, Self::NAN) })
    }

    fn finite_svd(self) -> (Self, Vector<T, N>, Self) {
        let scale = Scale::of_matrix(self);
        let (columns, v) = scale.apply(self).orthogonalise();
        let (u, mut sigma) = columns.onto_axes();
        // Values that are equal but for rounding can come out of order.
        Steps::<N>::over(1, N, |k| sigma.0[k] = sigma.0[k].abs().min(sigma.0[k - 1]).copysign(sigma.0[k]));
        (u, scale.undo(sigma), v)
    }

    /// Returns the polar decomposition `(r, s)` of a matrix of up to 64 x 64, which is `r * s`.
    ///
    /// `r` is the nearest rotation, and never a reflection. `s` is symmetric, and positive semidefinite unless the
    /// determinant is negative. A matrix that is not finite gives NaN throughout.
    pub fn polar(self) -> (Self, Self) {
        const { assert!(N >= 1 && N <= MAX_SIZE, "`polar` takes a matrix of up to 64 x 64") };
        if self.is_finite() { self.finite_polar() } else { (Self::NAN, Self::NAN) }
    }

    fn finite_polar(self) -> (Self, Self) {
        let r = rules::nearest_rotation(self, |m| {
            if N == 2 {
                m.nearest_turn()
            } else {
                let (u, _, v) = m.finite_svd();
                u * v.transpose()
            }
        });
        (r, (r.transpose() * self).mirror_lower())
    }

    /// Returns the nearest rotation, where `N` is 2.
    fn nearest_turn(self) -> Self {
        let m = Scale::of_matrix(self).apply(self);
        let mut r = Self::IDENTITY;
        r.turn_cols(0, 1, Turn::onto_first(m.trace(), m[[1, 0]] - m[[0, 1]]));
        r
    }

    /// Returns `(self * v, v)`, for the rotation `v` that makes the columns orthogonal and puts the longest first.
    fn orthogonalise(mut self) -> (Self, Self) {
        let mut v = Self::IDENTITY;
        // The rounding error of a dot product grows as the square root of its length.
        let tolerance = T::from_i64(N.max(4) as i64).sqrt() * T::EPSILON;
        // Convergence is quadratic, and takes fewer sweeps. The limit stops the polishing of a column that is only
        // rounding error.
        for _ in 0..10 + N / 4 * 2 {
            let mut turned = false;
            Steps::<N>::pairs(|p, q| {
                if let Some(tan) =
                    Turn::diagonalising(self.dot_cols(p, p), self.dot_cols(p, q), self.dot_cols(q, q), tolerance)
                {
                    let turn = Turn::from_tangent::<N>(tan);
                    self.turn_cols(p, q, turn);
                    v.turn_cols(p, q, turn);
                    turned = true;
                }
            });
            if !turned {
                break;
            }
        }
        let mut squares = [T::ZERO; N];
        Steps::<N>::run(|col| squares[col] = self.dot_cols(col, col));
        Steps::<N>::pairs(|p, q| {
            if squares[p] < squares[q] {
                squares.swap(p, q);
                self.exchange_cols(p, q);
                v.exchange_cols(p, q);
            }
        });
        (self, v)
    }

    fn dot_cols(&self, p: usize, q: usize) -> T {
        let mut sum = self.0[p].0[0] * self.0[q].0[0];
        Steps::<N>::over(1, N, |row| sum += self.0[p].0[row] * self.0[q].0[row]);
        sum
    }

    /// Returns the rotation `q` and the diagonal of `r` in `self = q * r`. Only the last of the diagonal can be
    /// negative.
    fn onto_axes(self) -> (Self, Vector<T, N>) {
        let mut rows = self.transpose();
        let mut q = Self::IDENTITY;
        Steps::<N>::pairs(|col, row| {
            let turn = Turn::onto_first(rows.0[col].0[col], rows.0[row].0[col]);
            rows.turn_cols(col, row, turn);
            q.turn_cols(col, row, turn);
        });
        let diagonal = Vector::from_fn(|k| rows.0[k].0[k]);
        (q, diagonal)
    }
}
