//! Provides the methods that vectors need of every [`Number`], such as `min` and `abs`, which std offers only type by
//! type.

use std::cmp::Ordering;

use half::f16;

use crate::__private::{Builtin, Call, never};
use crate::Number;

/// Holds any number exactly, so that a cast through it is the direct one.
pub enum Widest {
    Int(i128),
    Float(f64),
}

/// The host's implementation of [`Std`]. Its methods have unusual names, because users' generic code sees them too.
#[doc(hidden)]
pub trait Element: Sized {
    const MINUS_ONE: Self;
    const IS_FLOATING_POINT: bool;

    fn euclidean_quotient(a: Self, b: Self) -> Self;
    fn euclidean_remainder(a: Self, b: Self) -> Self;
    fn widen_element(a: Self) -> Widest;
    fn narrow_element(a: Widest) -> Self;
}

macro_rules! elements {
    ($($kind:ident: $($ty:ident)*;)*) => {$($(
        impl Element for $ty {
            const MINUS_ONE: Self = -1_i8 as $ty;
            const IS_FLOATING_POINT: bool = matches!(Widest::$kind(0 as _), Widest::Float(_));

            #[inline]
            fn euclidean_quotient(a: Self, b: Self) -> Self {
                a.div_euclid(b)
            }

            #[inline]
            fn euclidean_remainder(a: Self, b: Self) -> Self {
                a.rem_euclid(b)
            }

            #[inline]
            fn widen_element(a: Self) -> Widest {
                Widest::$kind(a as _)
            }

            #[inline]
            fn narrow_element(a: Widest) -> Self {
                match a {
                    Widest::Int(a) => a as $ty,
                    Widest::Float(a) => a as $ty,
                }
            }
        }
    )*)*};
}

elements! {
    Float: f32 f64;
    Int: i8 i16 i32 i64 isize u8 u16 u32 u64 usize;
}

impl Element for f16 {
    const MINUS_ONE: Self = f16::NEG_ONE;
    const IS_FLOATING_POINT: bool = true;

    fn euclidean_quotient(a: Self, b: Self) -> Self {
        Self::from_f32(f32::euclidean_quotient(a.into(), b.into()))
    }

    fn euclidean_remainder(a: Self, b: Self) -> Self {
        Self::from_f32(f32::euclidean_remainder(a.into(), b.into()))
    }

    fn widen_element(a: Self) -> Widest {
        Widest::Float(a.into())
    }

    fn narrow_element(a: Widest) -> Self {
        Self::from_f32(f32::narrow_element(a))
    }
}

/// std's methods for a generic number. In a kernel, they are the built-ins of the same names.
pub(super) trait Std: Number {
    fn min(self, other: Self) -> Self {
        Self::extreme(self, other, Ordering::Less)
    }

    fn max(self, other: Self) -> Self {
        Self::extreme(self, other, Ordering::Greater)
    }

    fn div_euclid(self, other: Self) -> Self {
        Self::euclidean_quotient(self, other)
    }

    fn rem_euclid(self, other: Self) -> Self {
        Self::euclidean_remainder(self, other)
    }

    fn abs(self) -> Self {
        if self <= Self::ZERO { Self::ZERO - self } else { self }
    }

    fn abs_in_kernel(self) -> Call<Builtin, Self> {
        never()
    }

    fn signum(self) -> Self {
        Self::narrow_element(match Self::widen_element(self) {
            Widest::Int(a) => Widest::Int(a.signum()),
            Widest::Float(a) => Widest::Float(a.signum()),
        })
    }

    fn signum_in_kernel(self) -> Call<Builtin, Self> {
        never()
    }

    /// A kernel can call this only on a float.
    fn is_sign_negative(self) -> bool {
        self.to_f64().is_sign_negative()
    }

    fn is_sign_negative_in_kernel(self) -> Call<Builtin, bool> {
        never()
    }

    /// Returns `value as Self`.
    fn from_number<S: Number>(value: S) -> Self {
        Self::narrow_element(S::widen_element(value))
    }

    fn from_number_in_kernel<S: Number>(_: S) -> Call<Builtin<Self>, Self> {
        never()
    }
}

impl<T: Number> Std for T {}
