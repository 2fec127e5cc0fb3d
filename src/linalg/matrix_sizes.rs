//! The methods of 2 x 2, 3 x 3 and 4 x 4 matrices whose names or parameters hold a size.

use super::public::{Matrix, Vector};
use crate::{Number, func};

macro_rules! sized {
    ($n:literal $entries:literal: $($axis:ident [$($entry:ident)*])*;
        $mul_vec:ident $mul_transpose_vec:ident $mul:ident $add:ident $sub:ident $single:ident $double:ident) => {
        #[func]
        impl<T: Number, const R: usize> Matrix<T, R, $n> {
            /// Returns the matrix with these columns.
            pub const fn from_cols($($axis: Vector<T, R>),*) -> Self {
                Self([$($axis),*])
            }
        }

        #[func]
        impl<T: Number> Matrix<T, $n, $n> {
            /// Returns the matrix with these entries, column after column.
            pub const fn from_cols_array(entries: &[T; $entries]) -> Self {
                let [$($($entry),*),*] = *entries;
                Self([$(Vector([$($entry),*])),*])
            }

            /// Returns the entries, column after column.
            pub const fn to_cols_array(self) -> [T; $entries] {
                let [$(Vector([$($entry),*])),*] = self.0;
                [$($($entry),*),*]
            }

            /// Returns the matrix with these entries, row after row.
            pub const fn from_rows_array(entries: &[T; $entries]) -> Self {
                let [$($($entry),*),*] = *entries;
                Self::from_rows([$([$($entry),*]),*])
            }

            /// Returns the entries, row after row.
            pub const fn to_rows_array(self) -> [T; $entries] {
                Self::from_rows_array(&self.to_cols_array()).to_cols_array()
            }

            /// Returns `self * rhs`.
            pub fn $mul_vec(self, rhs: Vector<T, $n>) -> Vector<T, $n> {
                self * rhs
            }

            /// Returns `self.transpose() * rhs`.
            pub fn $mul_transpose_vec(self, rhs: Vector<T, $n>) -> Vector<T, $n> {
                self.transpose() * rhs
            }

            /// Returns `self * rhs`.
            pub fn $mul(self, rhs: &Self) -> Self {
                self * *rhs
            }

            /// Returns `self + rhs`.
            pub fn $add(self, rhs: &Self) -> Self {
                self + *rhs
            }

            /// Returns `self - rhs`.
            pub fn $sub(self, rhs: &Self) -> Self {
                self - *rhs
            }

            /// Returns each entry `as f32`.
            pub fn $single(self) -> Matrix<f32, $n, $n> {
                self.cast()
            }

            /// Returns each entry `as f64`.
            pub fn $double(self) -> Matrix<f64, $n, $n> {
                self.cast()
            }
        }
    };
}

sized! {
    2 4: x_axis [a b] y_axis [c d];
    mul_vec2 mul_transpose_vec2 mul_mat2 add_mat2 sub_mat2 as_mat2 as_dmat2
}
sized! {
    3 9: x_axis [a b c] y_axis [d e f] z_axis [g h i];
    mul_vec3 mul_transpose_vec3 mul_mat3 add_mat3 sub_mat3 as_mat3 as_dmat3
}
sized! {
    4 16: x_axis [a b c d] y_axis [e f g h] z_axis [i j k l] w_axis [m n o p];
    mul_vec4 mul_transpose_vec4 mul_mat4 add_mat4 sub_mat4 as_mat4 as_dmat4
}

macro_rules! minors {
    ($($method:ident $n:literal $larger:literal;)*) => {$(
        #[func]
        impl<T: Number> Matrix<T, $n, $n> {
            /// Returns `m` without its column `i` and its row `j`.
            #[track_caller]
            pub fn $method(m: Matrix<T, $larger, $larger>, i: usize, j: usize) -> Self {
                assert!(i < $larger && j < $larger, "the column or the row to leave out is out of bounds");
                Self::from_fn(|row, col| {
                    let column = if col < i { m.0[col] } else { m.0[col + 1] };
                    if row < j { column.0[row] } else { column.0[row + 1] }
                })
            }
        }
    )*};
}

minors! {
    from_mat3_minor 2 3;
    from_mat4_minor 3 4;
}
