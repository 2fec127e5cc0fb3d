//! The operators that work on each component. Products of matrices and of quaternions are with their types.
//!
//! An assigning operator updates one scalar at a time through `&mut self`, which is what makes it an atomic on an
//! array's element and a reduction on an outer variable.

use std::array::from_fn;
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Rem, RemAssign, Sub, SubAssign};
use std::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, BitXor, BitXorAssign, Not};

use half::f16;

use super::forward::shared_body;
use super::public::{Matrix, Quat, Vector};
use crate::{Float, KernelValue, Number, func};

/// An operator on each component of a vector, and its assigning form. Component `$i` of `$rhs` is `$item`.
macro_rules! operator {
    ([$($generics:tt)*] $ty:ty, $rhs:ident: $other:ty, |$i:ident| $item:expr,
        [$name:ident $method:ident $op:tt $assign_name:ident $assign_method:ident $assign:tt]) => {
        #[func]
        impl<$($generics)*> $name<$other> for $ty {
            type Output = Self;

            fn $method(self, $rhs: $other) -> Self {
                Self(from_fn(|$i| self.0[$i] $op $item))
            }
        }

        #[func]
        impl<$($generics)*> $assign_name<$other> for $ty {
            #[track_caller]
            fn $assign_method(&mut self, $rhs: $other) {
                #[unroll]
                for $i in 0..N {
                    self.0[$i] $assign $item;
                }
            }
        }
    };
}

macro_rules! on_vectors {
    ($(($($bound:tt)*) $op:tt)*) => {$(
        operator!([T: $($bound)*, const N: usize] Vector<T, N>, rhs: Self, |i| rhs.0[i], $op);
        operator!([T: $($bound)*, const N: usize] Vector<T, N>, rhs: T, |i| rhs, $op);
    )*};
}

on_vectors! {
    (Number) [Add add + AddAssign add_assign +=]
    (Number) [Sub sub - SubAssign sub_assign -=]
    (Number) [Mul mul * MulAssign mul_assign *=]
    (Number) [Div div / DivAssign div_assign /=]
    (Number) [Rem rem % RemAssign rem_assign %=]
    (KernelValue + BitAnd<Output = T> + BitAndAssign) [BitAnd bitand & BitAndAssign bitand_assign &=]
    (KernelValue + BitOr<Output = T> + BitOrAssign) [BitOr bitor | BitOrAssign bitor_assign |=]
    (KernelValue + BitXor<Output = T> + BitXorAssign) [BitXor bitxor ^ BitXorAssign bitxor_assign ^=]
}

/// An operator on each entry of a matrix, and its assigning form. `$result` is what the operator gives, and `$entry` is
/// what the assigning form combines with the entry at `$row` and `$col`. `with` names an array for `$entry` to index.
macro_rules! on_matrices {
    ($([$name:ident $method:ident $assign_name:ident $assign_method:ident $assign:tt]
        |$this:ident, $rhs:ident: $other:ty| $result:expr,
        |$row:ident, $col:ident| $entry:expr $(, with $items:ident = $source:expr)?;)*) => {$(
        #[func]
        impl<T: Number, const R: usize, const C: usize> $name<$other> for Matrix<T, R, C> {
            type Output = Self;

            fn $method($this, $rhs: $other) -> Self {
                $result
            }
        }

        #[func]
        impl<T: Number, const R: usize, const C: usize> $assign_name<$other> for Matrix<T, R, C> {
            #[track_caller]
            fn $assign_method(&mut self, $rhs: $other) {
                $(let $items = Self::indexable($source);)?
                if Self::IS_LARGE {
                    for $col in 0..C {
                        for $row in 0..R {
                            self.0[$col].0[$row] $assign $entry;
                        }
                    }
                } else {
                    #[unroll]
                    for $col in 0..C {
                        #[unroll]
                        for $row in 0..R {
                            self.0[$col].0[$row] $assign $entry;
                        }
                    }
                }
            }
        }
    )*};
}

on_matrices! {
    [Add add AddAssign add_assign +=] |self, rhs: Self| self.zip_with(rhs, |a, b| a + b),
        |row, col| cols[col].0[row], with cols = &rhs.0;
    [Sub sub SubAssign sub_assign -=] |self, rhs: Self| self.zip_with(rhs, |a, b| a - b),
        |row, col| cols[col].0[row], with cols = &rhs.0;
    [Mul mul MulAssign mul_assign *=] |self, rhs: T| self.map(|a| a * rhs), |row, col| rhs;
    [Div div DivAssign div_assign /=] |self, rhs: T| self.map(|a| a / rhs), |row, col| rhs;
}

/// Rust lets a scalar stand on the left only type by type. So each row defines a generic function, and an `impl` that
/// calls it for each of the types.
macro_rules! scalar_on_the_left {
    ($types:tt: $bound:ident; $($name:ident $method:ident $helper:ident $owner:ident $sizes:tt
        |$scalar:ident, $rhs:ident| $result:expr;)*) => {$(
        scalar_on_the_left!(@body $bound $name $helper $owner $sizes |$scalar, $rhs| $result);
        scalar_on_the_left!(@types $types $name $method $helper $owner $sizes);
    )*};
    (@body $bound:ident $name:ident $helper:ident $owner:ident [$($size:ident)*]
        |$scalar:ident, $rhs:ident| $result:expr) => {
        shared_body!($name<$owner<T, $($size),*>> for T:
            fn $helper[T: $bound, $(const $size: usize),*][T $($size)*]($scalar: T, $rhs: $owner<T, $($size),*>)
                -> $owner<T, $($size),*> { $result });
    };
    (@types [$($ty:ident)*] $name:ident $method:ident $helper:ident $owner:ident $sizes:tt) => {
        $(scalar_on_the_left!(@type $ty $name $method $helper $owner $sizes);)*
    };
    (@type $ty:ident $name:ident $method:ident $helper:ident $owner:ident [$($size:ident)*]) => {
        impl<$(const $size: usize),*> $name<$owner<$ty, $($size),*>> for $ty {
            type Output = $owner<$ty, $($size),*>;

            #[inline]
            fn $method(self, rhs: $owner<$ty, $($size),*>) -> Self::Output {
                $helper(self, rhs)
            }
        }
    };
}

scalar_on_the_left! {
    [f16 f32 f64 i8 i16 i32 i64 isize u8 u16 u32 u64 usize]: Number;
    Add add scalar_plus_vector Vector [N] |scalar, rhs| Vector::splat(scalar) + rhs;
    Sub sub scalar_minus_vector Vector [N] |scalar, rhs| Vector::splat(scalar) - rhs;
    Mul mul scalar_times_vector Vector [N] |scalar, rhs| Vector::splat(scalar) * rhs;
    Div div scalar_over_vector Vector [N] |scalar, rhs| Vector::splat(scalar) / rhs;
    Rem rem scalar_modulo_vector Vector [N] |scalar, rhs| Vector::splat(scalar) % rhs;
    Mul mul scalar_times_matrix Matrix [R C] |scalar, rhs| rhs * scalar;
}

scalar_on_the_left! {
    [f32 f64]: Float;
    Div div scalar_over_matrix Matrix [R C] |scalar, rhs| rhs.map(|entry| scalar / entry);
    Mul mul scalar_times_quat Quat [] |scalar, rhs| rhs * scalar;
}

#[func]
impl<T: Number + Neg<Output = T>, const N: usize> Neg for Vector<T, N> {
    type Output = Self;

    fn neg(self) -> Self {
        Self(from_fn(|i| -self.0[i]))
    }
}

#[func]
impl<T: Number + Neg<Output = T>, const R: usize, const C: usize> Neg for Matrix<T, R, C> {
    type Output = Self;

    fn neg(self) -> Self {
        self.map(|entry| -entry)
    }
}

#[func]
impl<T: KernelValue + Not<Output = T>, const N: usize> Not for Vector<T, N> {
    type Output = Self;

    fn not(self) -> Self {
        Self(from_fn(|i| !self.0[i]))
    }
}
