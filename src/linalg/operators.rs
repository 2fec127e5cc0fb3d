//! The operators that work on each component. Products of matrices and of quaternions are with their types.
//!
//! An assigning operator updates one scalar at a time through `&mut self`, which is what makes it an atomic on an
//! array's element and a reduction on an outer variable.

use std::array::from_fn;
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Rem, RemAssign, Sub, SubAssign};
use std::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, BitXor, BitXorAssign, Not, Shl, Shr};

use half::f16;

use super::public::{Matrix, Quat, Vector};
use crate::{Int, KernelValue, Number, func};

/// An operator and its assigning form, for a type that holds `$len` items. Item `$i` of `$rhs` is `$item`.
macro_rules! operator {
    ([$($generics:tt)*] $ty:ty, $len:ident, $rhs:ident: $other:ty, |$i:ident| $item:expr,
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
                for $i in 0..$len {
                    self.0[$i] $assign $item;
                }
            }
        }
    };
}

macro_rules! on_vectors {
    ($(($($bound:tt)*) $op:tt)*) => {$(
        operator!([T: $($bound)*, const N: usize] Vector<T, N>, N, rhs: Self, |i| rhs.0[i], $op);
        operator!([T: $($bound)*, const N: usize] Vector<T, N>, N, rhs: T, |i| rhs, $op);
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

macro_rules! on_matrices {
    ($($rhs:ident: $other:ty, |$i:ident| $item:expr, $op:tt)*) => {$(
        operator!([T: Number, const R: usize, const C: usize] Matrix<T, R, C>, C, $rhs: $other, |$i| $item, $op);
    )*};
}

on_matrices! {
    rhs: Self, |i| rhs.0[i], [Add add + AddAssign add_assign +=]
    rhs: Self, |i| rhs.0[i], [Sub sub - SubAssign sub_assign -=]
    rhs: T, |i| rhs, [Mul mul * MulAssign mul_assign *=]
    rhs: T, |i| rhs, [Div div / DivAssign div_assign /=]
}

/// Rust lets a scalar stand on the left only type by type.
macro_rules! scalar_on_the_left {
    (vectors: $($ty:ident)*) => {$(
        scalar_on_the_left!(@vector $ty: Add add +, Sub sub -, Mul mul *, Div div /, Rem rem %);

        #[func]
        impl<const R: usize, const C: usize> Mul<Matrix<$ty, R, C>> for $ty {
            type Output = Matrix<$ty, R, C>;

            fn mul(self, rhs: Matrix<$ty, R, C>) -> Matrix<$ty, R, C> {
                rhs * self
            }
        }
    )*};
    (quaternions: $($ty:ident)*) => {$(
        #[func]
        impl Mul<Quat<$ty>> for $ty {
            type Output = Quat<$ty>;

            fn mul(self, rhs: Quat<$ty>) -> Quat<$ty> {
                rhs * self
            }
        }
    )*};
    (@vector $ty:ident: $($name:ident $method:ident $op:tt),*) => {$(
        #[func]
        impl<const N: usize> $name<Vector<$ty, N>> for $ty {
            type Output = Vector<$ty, N>;

            fn $method(self, rhs: Vector<$ty, N>) -> Vector<$ty, N> {
                Vector::splat(self) $op rhs
            }
        }
    )*};
}

scalar_on_the_left!(vectors: f16 f32 f64 i8 i16 i32 i64 isize u8 u16 u32 u64 usize);
scalar_on_the_left!(quaternions: f32 f64);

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
        Self(from_fn(|col| -self.0[col]))
    }
}

#[func]
impl<T: KernelValue + Not<Output = T>, const N: usize> Not for Vector<T, N> {
    type Output = Self;

    fn not(self) -> Self {
        Self(from_fn(|i| !self.0[i]))
    }
}

#[func]
impl<T: Int, const N: usize> Shl<u32> for Vector<T, N> {
    type Output = Self;

    fn shl(self, amount: u32) -> Self {
        Self(from_fn(|i| self.0[i] << amount))
    }
}

#[func]
impl<T: Int, const N: usize> Shr<u32> for Vector<T, N> {
    type Output = Self;

    fn shr(self, amount: u32) -> Self {
        Self(from_fn(|i| self.0[i] >> amount))
    }
}
