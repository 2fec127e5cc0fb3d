//! Defines [`Matrix`], and the methods that it has at every size.

use std::array::from_fn;
use std::ops::{Index, IndexMut, Mul, MulAssign};

use super::public::Vector;
use crate::__private::{Call, Callee};
use crate::{Float, KernelValue, Number, func};

/// `R` rows by `C` columns, tightly packed column after column, with the methods of [glam](https://docs.rs/glam)'s
/// matrices.
///
/// `m[[row, col]]` is an entry. `m.x_axis` to `m.w_axis` are the columns, if `C` is 2, 3 or 4. Vectors are columns,
/// so `a * b * v` applies `b` first. The default is the identity, and a matrix is printed row by row.
///
/// ```
/// use quadrille::prelude::*;
///
/// let m = Mat2::from_rows([[1.0, 2.0], [3.0, 4.0]]);
/// assert_eq!((m[[0, 1]], m.determinant()), (2.0, -2.0));
/// assert_eq!(m * Vec2::X, vec2(1.0, 3.0));
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash, KernelValue)]
#[__components(Columns)]
#[repr(transparent)]
pub struct Matrix<T, const R: usize, const C: usize>(pub(super) [Vector<T, R>; C]);

/// Defines constructors twice, since a `const fn` can loop only by `while`, which a kernel does not unroll.
macro_rules! const_constructors {
    ($($(#[$doc:meta])* $name:ident / $shadow:ident ($arg:ident: $ty:ty) = |$row:ident, $col:ident| $entry:expr;)*) => {$(
        $(#[$doc])*
        pub const fn $name($arg: $ty) -> Self {
            let mut matrix = Self::ZERO;
            let mut k = 0;
            while k < R * C {
                let $row = k % R;
                let $col = k / R;
                matrix.0[$col].0[$row] = $entry;
                k += 1;
            }
            matrix
        }

        #[doc(hidden)]
        pub fn $shadow($arg: $ty) -> Call<impl Callee + use<T, R, C>, Self> {
            struct Unrolled<T, const R: usize, const C: usize>(T);

            #[func]
            impl<T: Number, const R: usize, const C: usize> Unrolled<T, R, C> {
                fn build($arg: $ty) -> Matrix<T, R, C> {
                    Matrix(from_fn(|$col| Vector(from_fn(|$row| $entry))))
                }
            }

            Unrolled::<T, R, C>::build_in_kernel($arg)
        }
    )*};
}

impl<T: Number, const R: usize, const C: usize> Matrix<T, R, C> {
    /// All zeros.
    pub const ZERO: Self = Self([Vector::ZERO; C]);
    /// Ones on the diagonal, and zeros elsewhere.
    pub const IDENTITY: Self = Self::from_diagonal(Vector::ONE);

    const_constructors! {
        /// Returns the matrix with these rows, as it is written on paper.
        from_rows / from_rows_in_kernel (rows: [[T; C]; R]) = |row, col| rows[row][col];
        /// Returns the matrix with these columns.
        from_cols_array_2d / from_cols_array_2d_in_kernel (cols: &[[T; R]; C]) = |row, col| cols[col][row];
        /// Returns the matrix with this diagonal, and zeros elsewhere.
        from_diagonal / from_diagonal_in_kernel (diagonal: Vector<T, R>) =
            |row, col| if row == col { diagonal.0[row] } else { T::ZERO };
    }
}

#[func]
impl<T: Number, const R: usize, const C: usize> Matrix<T, R, C> {
    /// Returns the matrix whose entries are `entry(row, col)`, which is called column after column.
    pub fn from_fn(mut entry: impl FnMut(usize, usize) -> T) -> Self {
        Self(from_fn(|col| Vector(from_fn(|row| entry(row, col)))))
    }

    /// Returns the columns, as arrays.
    pub fn to_cols_array_2d(self) -> [[T; R]; C] {
        from_fn(|col| self.0[col].0)
    }

    /// Returns the rows, as [`from_rows`](Self::from_rows) takes them.
    pub fn to_rows(self) -> [[T; C]; R] {
        self.transpose().to_cols_array_2d()
    }

    /// Returns the column at `index`.
    #[track_caller]
    pub fn col(&self, index: usize) -> Vector<T, R> {
        self.0[index]
    }

    /// Returns a mutable reference to the column at `index`.
    #[track_caller]
    pub fn col_mut(&mut self, index: usize) -> &mut Vector<T, R> {
        &mut self.0[index]
    }

    /// Returns the row at `index`.
    #[track_caller]
    pub fn row(&self, index: usize) -> Vector<T, C> {
        let mut row = Vector::ZERO;
        #[unroll]
        for col in 0..C {
            row.0[col] = self.0[col].0[index];
        }
        row
    }

    /// Replaces a row.
    #[track_caller]
    pub fn set_row(&mut self, index: usize, row: Vector<T, C>) {
        #[unroll]
        for col in 0..C {
            self.0[col].0[index] = row.0[col];
        }
    }

    /// Returns the transpose.
    pub fn transpose(self) -> Matrix<T, C, R> {
        Matrix(from_fn(|row| Vector(from_fn(|col| self.0[col].0[row]))))
    }

    /// Returns the results of `change` on each entry.
    pub fn map<U: Number>(self, mut change: impl FnMut(T) -> U) -> Matrix<U, R, C> {
        Matrix(from_fn(|col| Vector(from_fn(|row| change(self.0[col].0[row])))))
    }

    /// Returns each entry converted as by `as`.
    pub fn cast<U: Number>(self) -> Matrix<U, R, C> {
        Matrix(from_fn(|col| self.0[col].cast()))
    }

    /// Returns the sum of the products of corresponding entries, `A : B`.
    pub fn dot(self, rhs: Self) -> T {
        Vector::<T, C>(from_fn(|col| self.0[col].dot(rhs.0[col]))).element_sum()
    }

    /// Returns `self * rhs`.
    pub fn mul_scalar(self, rhs: T) -> Self {
        self * rhs
    }

    /// Returns `self / rhs`.
    pub fn div_scalar(self, rhs: T) -> Self {
        self / rhs
    }

    /// Returns `self` times the diagonal matrix of `scale`, which scales each column.
    pub fn mul_diagonal_scale(self, scale: Vector<T, C>) -> Self {
        Self(from_fn(|col| self.0[col] * scale.0[col]))
    }
}

#[func]
impl<T: Number, const N: usize> Matrix<T, N, N> {
    /// Returns the diagonal.
    pub fn diagonal(self) -> Vector<T, N> {
        Vector(from_fn(|i| self.0[i].0[i]))
    }

    /// Returns the sum of the diagonal.
    pub fn trace(self) -> T {
        self.diagonal().element_sum()
    }
}

#[func]
impl<T: Float, const R: usize, const C: usize> Matrix<T, R, C> {
    /// NaN in every entry.
    pub const NAN: Self = Self([Vector::NAN; C]);

    /// Returns the absolute value of each entry.
    pub fn abs(self) -> Self {
        Self(from_fn(|col| self.0[col].abs()))
    }

    /// Returns the Frobenius norm: the root of the sum of the squares of the entries.
    pub fn norm(self) -> T {
        self.dot(self).sqrt()
    }

    /// Returns whether every entry is finite.
    pub fn is_finite(self) -> bool {
        Vector::<bool, C>(from_fn(|col| self.0[col].is_finite())).all()
    }

    /// Returns whether some entry is NaN.
    pub fn is_nan(self) -> bool {
        Vector::<bool, C>(from_fn(|col| self.0[col].is_nan())).any()
    }

    /// Returns whether no pair of entries differs by more than `max_abs_diff`.
    pub fn abs_diff_eq(self, rhs: Self, max_abs_diff: T) -> bool {
        Vector::<bool, C>(from_fn(|col| self.0[col].abs_diff_eq(rhs.0[col], max_abs_diff))).all()
    }
}

impl<T: Number, const R: usize, const C: usize> Default for Matrix<T, R, C> {
    fn default() -> Self {
        Self::IDENTITY
    }
}

#[func]
impl<T: KernelValue, const R: usize, const C: usize> Index<[usize; 2]> for Matrix<T, R, C> {
    type Output = T;

    #[track_caller]
    fn index(&self, [row, col]: [usize; 2]) -> &T {
        &self.0[col].0[row]
    }
}

#[func]
impl<T: KernelValue, const R: usize, const C: usize> IndexMut<[usize; 2]> for Matrix<T, R, C> {
    #[track_caller]
    fn index_mut(&mut self, [row, col]: [usize; 2]) -> &mut T {
        &mut self.0[col].0[row]
    }
}

#[func]
impl<T: Number, const R: usize, const C: usize> Mul<Vector<T, C>> for Matrix<T, R, C> {
    type Output = Vector<T, R>;

    fn mul(self, rhs: Vector<T, C>) -> Vector<T, R> {
        let mut sum = self.0[0] * rhs.0[0];
        #[unroll]
        for col in 1..C {
            sum += self.0[col] * rhs.0[col];
        }
        sum
    }
}

#[func]
impl<T: Number, const R: usize, const K: usize, const C: usize> Mul<Matrix<T, K, C>> for Matrix<T, R, K> {
    type Output = Matrix<T, R, C>;

    fn mul(self, rhs: Matrix<T, K, C>) -> Matrix<T, R, C> {
        Matrix::from_each_col(|col| self * rhs.0[col])
    }
}

#[func]
impl<T: Number, const R: usize, const C: usize> Matrix<T, R, C> {
    /// Returns the matrix whose columns `column` gives, where that function is much code. For a large matrix, which
    /// registers would not hold anyway, the code is in a loop rather than unrolled.
    pub(super) fn from_each_col(column: impl Fn(usize) -> Vector<T, R>) -> Self {
        if R * C <= 36 {
            return Self(from_fn(column));
        }
        // The compiler would unroll a `for`.
        let mut matrix = Self::ZERO;
        let mut col = 0;
        while col < C {
            matrix.0[col] = column(col);
            col += 1;
        }
        matrix
    }
}

#[func]
impl<T: Number, const R: usize, const C: usize> MulAssign<Matrix<T, C, C>> for Matrix<T, R, C> {
    #[track_caller]
    fn mul_assign(&mut self, rhs: Matrix<T, C, C>) {
        *self = *self * rhs;
    }
}
