//! Gives vectors and matrices the fields `v.x` and `m.x_axis`, by a `Deref` to a struct that has those fields.
//!
//! Only rustc and the host use these `impl`s. A kernel treats the names as indices, and never dereferences.

use std::ops::{Deref, DerefMut};

use super::public::{Matrix, Vector};

macro_rules! fields {
    ($name:ident { $($field:ident)* } for [$($generics:tt)*] $owner:ty, $item:ty) => {
        /// The items of an array, by name.
        #[repr(C)]
        pub struct $name<T> {
            $(pub $field: T,)*
        }

        impl<$($generics)*> Deref for $owner {
            type Target = $name<$item>;

            #[inline]
            fn deref(&self) -> &Self::Target {
                // SAFETY: a `repr(C)` struct of fields of one type is laid out as an array of as many.
                unsafe { &*(&raw const self.0).cast() }
            }
        }

        impl<$($generics)*> DerefMut for $owner {
            #[inline]
            fn deref_mut(&mut self) -> &mut Self::Target {
                // SAFETY: as in `deref`.
                unsafe { &mut *(&raw mut self.0).cast() }
            }
        }
    };
}

fields!(Xy { x y } for [T] Vector<T, 2>, T);
fields!(Xyz { x y z } for [T] Vector<T, 3>, T);
fields!(Xyzw { x y z w } for [T] Vector<T, 4>, T);
fields!(TwoAxes { x_axis y_axis } for [T, const R: usize] Matrix<T, R, 2>, Vector<T, R>);
fields!(ThreeAxes { x_axis y_axis z_axis } for [T, const R: usize] Matrix<T, R, 3>, Vector<T, R>);
fields!(FourAxes { x_axis y_axis z_axis w_axis } for [T, const R: usize] Matrix<T, R, 4>, Vector<T, R>);
