//! Implements `Sum` and `Product` for vectors, matrices, quaternions and transforms.

use std::iter::{Product, Sum};

use super::public::{AffineTransform2, AffineTransform3, Matrix, Quat, RigidTransform, Vector};
use crate::{Float, Number, func};

macro_rules! totals {
    ($($name:ident::$method:ident by $op:tt from $first:expr, for [$($generics:tt)*] $ty:ty;)*) => {$(
        #[func]
        impl<$($generics)*> $name for $ty {
            #[track_caller]
            fn $method<I: Iterator<Item = Self>>(items: I) -> Self {
                items.fold($first, |total, item| total $op item)
            }
        }

        #[func]
        impl<'a, $($generics)*> $name<&'a Self> for $ty {
            #[track_caller]
            fn $method<I: Iterator<Item = &'a Self>>(items: I) -> Self {
                items.fold($first, |total, item| total $op *item)
            }
        }
    )*};
}

totals! {
    Sum::sum by + from Self::ZERO, for [T: Number, const N: usize] Vector<T, N>;
    Sum::sum by + from Self::ZERO, for [T: Number, const R: usize, const C: usize] Matrix<T, R, C>;
    Sum::sum by + from Self::from_array([T::ZERO; 4]), for [T: Float] Quat<T>;
    Product::product by * from Self::ONE, for [T: Number, const N: usize] Vector<T, N>;
    Product::product by * from Self::IDENTITY, for [T: Number, const N: usize] Matrix<T, N, N>;
    Product::product by * from Self::IDENTITY, for [T: Float] Quat<T>;
    Product::product by * from Self::IDENTITY, for [T: Float] RigidTransform<T>;
    Product::product by * from Self::IDENTITY, for [T: Float] AffineTransform2<T>;
    Product::product by * from Self::IDENTITY, for [T: Float] AffineTransform3<T>;
}
