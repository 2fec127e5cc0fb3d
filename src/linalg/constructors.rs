//! The `const` constructors of matrices of every size.
//!
//! A `const fn` can loop only by `while`, which a kernel does not unroll. So each constructor is defined twice: as a
//! `const fn` for the host, and as a shadow method that leads kernels to [`Matrix::from_fn`].

use super::public::{Matrix, Vector};
use crate::__private::{Call, Callee};
use crate::{Number, func};

/// Defines each constructor from the expression for its entries. `with` names an array for that expression to index,
/// and the statement after `after` runs first.
macro_rules! const_constructors {
    ($($(#[$doc:meta])* $name:ident / $shadow:ident ($arg:ident: $ty:ty) = |$row:ident, $col:ident| $entry:expr
        $(, with $items:ident = $source:expr)? $(, after { $($check:tt)* })?;)*) => {
        impl<T: Number, const R: usize, const C: usize> Matrix<T, R, C> {$(
            $(#[$doc])*
            #[track_caller]
            pub const fn $name($arg: $ty) -> Self {
                $($($check)*;)?
                $(let $items = $source;)?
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
                struct InKernel<T, const R: usize, const C: usize>(T);

                #[func]
                impl<T: Number, const R: usize, const C: usize> InKernel<T, R, C> {
                    #[track_caller]
                    fn build($arg: $ty) -> Matrix<T, R, C> {
                        $($($check)*;)?
                        $(let $items = Matrix::<T, R, C>::indexable($source);)?
                        Matrix::from_fn(|$row, $col| $entry)
                    }
                }

                InKernel::<T, R, C>::build_in_kernel($arg)
            }
        )*}
    };
}

const_constructors! {
    /// Returns the matrix with these rows, as it is written on paper.
    from_rows / from_rows_in_kernel (rows: [[T; C]; R]) =
        |row, col| items[row][col], with items = &rows;

    /// Returns the matrix with these columns.
    from_cols_array_2d / from_cols_array_2d_in_kernel (cols: &[[T; R]; C]) =
        |row, col| items[col][row], with items = cols;

    /// Returns the matrix with this diagonal, and zeros elsewhere.
    from_diagonal / from_diagonal_in_kernel (diagonal: Vector<T, R>) =
        |row, col| if row == col { items[row] } else { T::ZERO }, with items = &diagonal.0;

    /// Returns the matrix whose entries are at the start of `slice`, column after column. A shorter slice is a panic,
    /// or a fault in a kernel.
    from_cols_slice / from_cols_slice_in_kernel (slice: &[T]) = |row, col| slice[col * R + row],
        after { assert!(slice.len() >= R * C, "the slice is too short for all the components") };

    /// Returns the matrix whose entries are at the start of `slice`, row after row. A shorter slice is a panic, or a
    /// fault in a kernel.
    from_rows_slice / from_rows_slice_in_kernel (slice: &[T]) = |row, col| slice[row * C + col],
        after { assert!(slice.len() >= R * C, "the slice is too short for all the components") };
}
