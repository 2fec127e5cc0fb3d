//! Multiplies a matrix by a vector, by another matrix and by a transform.
//!
//! Every entry of a product adds its terms from the first to the last, whether the code is unrolled or a loop.

use std::array::from_fn;
use std::ops::{Mul, MulAssign};

use super::public::{AffineTransform2, AffineTransform3, Matrix, RigidTransform, Vector};
use crate::{Float, Number, func};

#[func]
impl<T: Number, const R: usize, const C: usize> Mul<Vector<T, C>> for Matrix<T, R, C> {
    type Output = Vector<T, R>;

    fn mul(self, rhs: Vector<T, C>) -> Vector<T, R> {
        if Self::IS_LARGE {
            return self.product_by_loops(Matrix([rhs])).0[0];
        }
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
        if Self::IS_LARGE || Matrix::<T, K, C>::IS_LARGE || Matrix::<T, R, C>::IS_LARGE {
            return self.product_by_loops(rhs);
        }
        Matrix::from_each_col(|col| self * rhs.0[col])
    }
}

#[func]
impl<T: Number, const R: usize, const C: usize> MulAssign<Matrix<T, C, C>> for Matrix<T, R, C> {
    #[track_caller]
    fn mul_assign(&mut self, rhs: Matrix<T, C, C>) {
        *self = *self * rhs;
    }
}

#[func]
impl<T: Number, const R: usize, const C: usize> Matrix<T, R, C> {
    /// Returns `self * rhs`, for matrices that are in memory. The innermost loop runs down a column, so its iterations
    /// do not wait for each other. It takes slices for the reason that [`indexable`](Self::indexable) gives.
    fn product_by_loops<const M: usize>(self, rhs: Matrix<T, C, M>) -> Matrix<T, R, M> {
        let left = &self.0[..];
        let right = &rhs.0[..];
        let mut product = Matrix::<T, R, M>::ZERO;
        for col in 0..M {
            for row in 0..R {
                product.0[col].0[row] = left[0].0[row] * right[col].0[0];
            }
            for k in 1..C {
                let factor = right[col].0[k];
                for row in 0..R {
                    product.0[col].0[row] += left[k].0[row] * factor;
                }
            }
        }
        product
    }

    /// Returns the matrix whose columns `column` gives, where that function is much code. For a matrix that registers
    /// would not hold anyway, the code is in a loop rather than unrolled.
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

/// Multiplies a transform and a matrix of homogeneous coordinates, in either order.
macro_rules! with_transforms {
    ($($name:ident $n:literal)*) => {$(
        #[func]
        impl<T: Float> Mul<Matrix<T, $n, $n>> for $name<T> {
            type Output = Matrix<T, $n, $n>;

            fn mul(self, rhs: Matrix<T, $n, $n>) -> Matrix<T, $n, $n> {
                Matrix::<T, $n, $n>::from(self) * rhs
            }
        }

        #[func]
        impl<T: Float> Mul<$name<T>> for Matrix<T, $n, $n> {
            type Output = Self;

            fn mul(self, rhs: $name<T>) -> Self {
                self * Self::from(rhs)
            }
        }

        #[func]
        impl<T: Float> MulAssign<$name<T>> for Matrix<T, $n, $n> {
            #[track_caller]
            fn mul_assign(&mut self, rhs: $name<T>) {
                *self = *self * rhs;
            }
        }
    )*};
}

with_transforms!(AffineTransform2 3 AffineTransform3 4 RigidTransform 4);
