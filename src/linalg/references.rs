//! Implements the operators for references too, because iterators yield references.

use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Rem, RemAssign, Sub, SubAssign};
use std::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, BitXor, BitXorAssign, Not, Shl, ShlAssign, Shr, ShrAssign};

use super::forward::shared_body;
use super::public::{AffineTransform2, AffineTransform3, Matrix, Quat, RigidTransform, Vector};
use crate::{Float, Int, KernelValue, Number, func};

/// Defines the bodies of an operator on references and of its assigning form. `Left` and `Right` are the types of the
/// `impl`, and `A` and `B` are the same types without their references.
///
/// One tree serves `&a + b`, `a + &b` and `&a + &b`, because in a kernel `*` leaves a value as it is.
macro_rules! bodies {
    ($($name:ident $method:ident $op:tt $assign_name:ident $assign_method:ident $assign:tt;)*) => {$(
        shared_body!($name<Right> for Left:
            fn $method[Left, Right, A: KernelValue + $name<B, Output = C>, B: KernelValue, C: KernelValue]
                [Left Right A B C](a: &A, b: &B) -> C { *a $op *b });
        shared_body!($assign_name<&B> for A: #[track_caller]
            fn $assign_method[A: KernelValue + $assign_name<B>, B: KernelValue][A B](a: &mut A, b: &B) -> () {
                *a $assign *b
            });
    )*};
}

bodies! {
    Add add + AddAssign add_assign +=;
    Sub sub - SubAssign sub_assign -=;
    Mul mul * MulAssign mul_assign *=;
    Div div / DivAssign div_assign /=;
    Rem rem % RemAssign rem_assign %=;
    BitAnd bitand & BitAndAssign bitand_assign &=;
    BitOr bitor | BitOrAssign bitor_assign |=;
    BitXor bitxor ^ BitXorAssign bitxor_assign ^=;
    Shl shl << ShlAssign shl_assign <<=;
    Shr shr >> ShrAssign shr_assign >>=;
}

/// Implements an operator for the three ways to borrow its operands, and its assigning form if that is named.
macro_rules! by_reference {
    ($generics:tt $left:ty, $right:ty => $output:ty: $($operator:tt)*) => {
        $(by_reference!(@operator $generics $left, $right, $output, $operator);)*
    };
    (@operator $generics:tt $left:ty, $right:ty, $output:ty, [$name:ident $method:ident $($assign:tt)*]) => {
        by_reference!(@form $generics $name $method: &$left, $right => $output, |self, rhs| (self, &rhs));
        by_reference!(@form $generics $name $method: $left, &$right => $output, |self, rhs| (&self, rhs));
        by_reference!(@form $generics $name $method: &$left, &$right => $output, |self, rhs| (self, rhs));
        by_reference!(@assign $generics $left, $right: $($assign)*);
    };
    (@form [$($generics:tt)*] $name:ident $method:ident: $left:ty, $right:ty => $output:ty,
        |$this:ident, $rhs:ident| $args:tt) => {
        impl<$($generics)*> $name<$right> for $left {
            type Output = $output;

            #[inline]
            fn $method($this, $rhs: $right) -> $output {
                $method::<Self, $right, _, _, _> $args
            }
        }
    };
    (@assign $generics:tt $left:ty, $right:ty:) => {};
    (@assign [$($generics:tt)*] $left:ty, $right:ty: $name:ident $method:ident) => {
        impl<$($generics)*> $name<&$right> for $left {
            #[inline]
            #[track_caller]
            fn $method(&mut self, rhs: &$right) {
                $method::<Self, $right>(self, rhs);
            }
        }
    };
}

macro_rules! on_vectors {
    ($([$($bound:tt)*] $operator:tt)*) => {$(
        by_reference!([T: $($bound)*, const N: usize] Vector<T, N>, Vector<T, N> => Vector<T, N>: $operator);
        by_reference!([T: $($bound)*, const N: usize] Vector<T, N>, T => Vector<T, N>: $operator);
    )*};
}

on_vectors! {
    [Number] [Add add AddAssign add_assign]
    [Number] [Sub sub SubAssign sub_assign]
    [Number] [Mul mul MulAssign mul_assign]
    [Number] [Div div DivAssign div_assign]
    [Number] [Rem rem RemAssign rem_assign]
    [KernelValue + BitAnd<Output = T> + BitAndAssign] [BitAnd bitand BitAndAssign bitand_assign]
    [KernelValue + BitOr<Output = T> + BitOrAssign] [BitOr bitor BitOrAssign bitor_assign]
    [KernelValue + BitXor<Output = T> + BitXorAssign] [BitXor bitxor BitXorAssign bitxor_assign]
}

macro_rules! shifts {
    ($([$($generic:ident)?] $amount:ty),*) => {$(
        by_reference!([T: Int, $($generic: Int,)? const N: usize] Vector<T, N>, $amount => Vector<T, N>:
            [Shl shl ShlAssign shl_assign] [Shr shr ShrAssign shr_assign]);
    )*};
}

shifts!([U] Vector<U, N>, [] i8, [] i16, [] i32, [] i64, [] u8, [] u16, [] u32, [] u64);

/// Rust lets a scalar stand on the left only type by type.
macro_rules! scalar_on_the_left {
    ($($ty:ident)*) => {$(
        by_reference!([const N: usize] $ty, Vector<$ty, N> => Vector<$ty, N>:
            [Add add] [Sub sub] [Mul mul] [Div div] [Rem rem]);
    )*};
}

scalar_on_the_left!(f32 f64 i8 i16 i32 i64 isize u8 u16 u32 u64 usize);

by_reference!([T: Number, const R: usize, const C: usize] Matrix<T, R, C>, Matrix<T, R, C> => Matrix<T, R, C>:
    [Add add AddAssign add_assign] [Sub sub SubAssign sub_assign]);
by_reference!([T: Number, const R: usize, const C: usize] Matrix<T, R, C>, T => Matrix<T, R, C>:
    [Mul mul MulAssign mul_assign] [Div div DivAssign div_assign]);
by_reference!([T: Number, const R: usize, const C: usize] Matrix<T, R, C>, Vector<T, C> => Vector<T, R>: [Mul mul]);
by_reference!([T: Number, const R: usize, const K: usize, const C: usize]
    Matrix<T, R, K>, Matrix<T, K, C> => Matrix<T, R, C>: [Mul mul]);
by_reference!([const R: usize, const C: usize] f32, Matrix<f32, R, C> => Matrix<f32, R, C>: [Mul mul] [Div div]);
by_reference!([const R: usize, const C: usize] f64, Matrix<f64, R, C> => Matrix<f64, R, C>: [Mul mul] [Div div]);

by_reference!(@assign [T: Number, const R: usize, const C: usize] Matrix<T, R, C>, Matrix<T, C, C>:
    MulAssign mul_assign);

by_reference!([T: Float] Quat<T>, Quat<T> => Quat<T>:
    [Add add AddAssign add_assign] [Sub sub SubAssign sub_assign] [Mul mul MulAssign mul_assign]);
by_reference!([T: Float] Quat<T>, T => Quat<T>: [Mul mul MulAssign mul_assign] [Div div DivAssign div_assign]);
by_reference!([T: Float] Quat<T>, Vector<T, 3> => Vector<T, 3>: [Mul mul]);

macro_rules! transforms {
    ($($name:ident $n:literal)*) => {$(
        by_reference!([T: Float] $name<T>, $name<T> => $name<T>: [Mul mul MulAssign mul_assign]);
        by_reference!([T: Float] $name<T>, Matrix<T, $n, $n> => Matrix<T, $n, $n>: [Mul mul]);
        by_reference!([T: Float] Matrix<T, $n, $n>, $name<T> => Matrix<T, $n, $n>: [Mul mul MulAssign mul_assign]);
    )*};
}

transforms!(AffineTransform2 3 AffineTransform3 4 RigidTransform 4);

macro_rules! unary {
    ($([$($generics:tt)*] $name:ident $method:ident $op:tt $ty:ty;)*) => {$(
        #[func]
        impl<$($generics)*> $name for &$ty {
            type Output = $ty;

            fn $method(self) -> $ty {
                $op *self
            }
        }
    )*};
}

unary! {
    [T: Number + Neg<Output = T>, const N: usize] Neg neg - Vector<T, N>;
    [T: Number + Neg<Output = T>, const R: usize, const C: usize] Neg neg - Matrix<T, R, C>;
    [T: Float] Neg neg - Quat<T>;
    [T: KernelValue + Not<Output = T>, const N: usize] Not not ! Vector<T, N>;
}
