//! Defines [`Matrix`], and the methods that it has at every size.

use std::array::from_fn;
use std::ops::{Index, IndexMut};

use quadrille_ir::limits;

use super::element::Std;
use super::public::Vector;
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

impl<T: Number, const R: usize, const C: usize> Matrix<T, R, C> {
    /// All zeros.
    pub const ZERO: Self = Self([Vector::ZERO; C]);
    /// Ones on the diagonal, and zeros elsewhere.
    pub const IDENTITY: Self = Self::from_diagonal(Vector::ONE);
    /// Whether the matrix is too large for a kernel to keep in registers, so that its methods loop over memory.
    pub(super) const IS_LARGE: bool = R * C > limits::IN_REGISTERS as usize;
}

#[func]
impl<T: Number, const R: usize, const C: usize> Matrix<T, R, C> {
    /// Returns the matrix whose entries are `entry(row, col)`, which is called column after column.
    pub fn from_fn(mut entry: impl FnMut(usize, usize) -> T) -> Self {
        if !Self::IS_LARGE {
            return Self(from_fn(|col| Vector(from_fn(|row| entry(row, col)))));
        }
        let mut matrix = Self::ZERO;
        for col in 0..C {
            for row in 0..R {
                matrix.0[col].0[row] = entry(row, col);
            }
        }
        matrix
    }

    /// Returns the columns, as arrays.
    pub fn to_cols_array_2d(self) -> [[T; R]; C] {
        let cols = Self::indexable(&self.0);
        from_fn(|col| cols[col].0)
    }

    /// Returns the rows, as [`from_rows`](Self::from_rows) takes them.
    pub fn to_rows(self) -> [[T; C]; R] {
        self.transpose().to_cols_array_2d()
    }

    /// Writes the entries to the start of `slice`, column after column. A shorter slice is a panic, or a fault in a
    /// kernel.
    #[track_caller]
    pub fn write_cols_to_slice(self, slice: &mut [T]) {
        assert!(slice.len() >= R * C, "the slice is too short for all the components");
        if Self::IS_LARGE {
            let cols = Self::indexable(&self.0);
            for col in 0..C {
                for row in 0..R {
                    slice[col * R + row] = cols[col].0[row];
                }
            }
        } else {
            #[unroll]
            for k in 0..R * C {
                slice[k] = self.0[k / R].0[k % R];
            }
        }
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
        let cols = Self::indexable(&self.0);
        Matrix::from_fn(|row, col| cols[row].0[col])
    }

    /// Returns the results of `change` on each entry.
    pub fn map<U: Number>(self, mut change: impl FnMut(T) -> U) -> Matrix<U, R, C> {
        let cols = Self::indexable(&self.0);
        Matrix::from_fn(|row, col| change(cols[col].0[row]))
    }

    /// Returns each entry converted as by `as`.
    pub fn cast<U: Number>(self) -> Matrix<U, R, C> {
        self.map(|entry| U::from_number(entry))
    }

    /// Returns the sum of the products of corresponding entries, `A : B`.
    pub fn dot(self, rhs: Self) -> T {
        let left = Self::indexable(&self.0);
        let right = Self::indexable(&rhs.0);
        Self::reduce(|row, col| left[col].0[row] * right[col].0[row], |a, b| a + b)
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
        let cols = Self::indexable(&self.0);
        let factors = Self::indexable(&scale.0);
        Self::from_fn(|row, col| cols[col].0[row] * factors[col])
    }

    /// Returns `items`, ready for the closure of [`from_fn`](Self::from_fn) or a loop of this size to index them.
    ///
    /// A kernel copies an array to memory at each index that is not a constant, unless the array is there already.
    /// Taking a slice makes that copy once, ahead of the loops.
    pub(super) fn indexable<U: KernelValue, const N: usize>(items: &[U; N]) -> &[U] {
        if Self::IS_LARGE { &items[..] } else { items }
    }

    /// Returns the results of `combine` on each pair of entries.
    pub(super) fn zip_with(self, rhs: Self, combine: impl Fn(T, T) -> T) -> Self {
        let left = Self::indexable(&self.0);
        let right = Self::indexable(&rhs.0);
        Self::from_fn(|row, col| combine(left[col].0[row], right[col].0[row]))
    }

    /// Combines `entry(row, col)` down each column, and then combines the results from the first column to the last.
    pub(super) fn reduce<U: KernelValue>(entry: impl Fn(usize, usize) -> U, combine: impl Fn(U, U) -> U) -> U {
        if !Self::IS_LARGE {
            let column = |col: usize| Vector::<U, R>(from_fn(|row| entry(row, col))).reduce(&combine);
            return Vector::<U, C>(from_fn(column)).reduce(&combine);
        }
        let column = |col: usize| (1..R).fold(entry(0, col), |result, row| combine(result, entry(row, col)));
        (1..C).fold(column(0), |result, col| combine(result, column(col)))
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
        self.map(|entry| entry.abs())
    }

    /// Returns the reciprocal of each entry. For the inverse of the matrix, see [`inverse`](Self::inverse).
    pub fn recip(self) -> Self {
        self.map(|entry| entry.recip())
    }

    /// Returns the Frobenius norm: the root of the sum of the squares of the entries.
    pub fn norm(self) -> T {
        self.dot(self).sqrt()
    }

    /// Returns whether every entry is finite.
    pub fn is_finite(self) -> bool {
        let cols = Self::indexable(&self.0);
        Self::reduce(|row, col| cols[col].0[row].is_finite(), |a, b| a & b)
    }

    /// Returns whether some entry is NaN.
    pub fn is_nan(self) -> bool {
        let cols = Self::indexable(&self.0);
        Self::reduce(|row, col| cols[col].0[row].is_nan(), |a, b| a | b)
    }

    /// Returns whether no pair of entries differs by more than `max_abs_diff`.
    pub fn abs_diff_eq(self, rhs: Self, max_abs_diff: T) -> bool {
        let left = Self::indexable(&self.0);
        let right = Self::indexable(&rhs.0);
        Self::reduce(|row, col| (left[col].0[row] - right[col].0[row]).abs() <= max_abs_diff, |a, b| a & b)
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
