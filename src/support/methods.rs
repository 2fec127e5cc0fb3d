//! The companions of std's methods, which give rustc their signatures. Lowering knows each by name.

#![allow(missing_docs, clippy::wrong_self_convention, reason = "each stands for std's method of that name")]

use std::iter::{self, Product, Sum};
use std::ops::{Range, RangeInclusive};

use half::f16;
use quadrille_syntax::declare_builtin_methods;

pub use super::callable::Helper;
pub use super::checked::*;
pub use super::clone::NameOfInto;
use super::clone::{Cloned, Copies};
pub use super::option::*;
use super::overload::IntoOf;
pub use super::overload::{BuiltInComparison, BuiltInOperator, NotPrimitive, ReadIndex};
pub use super::pattern::{ReadOptionVariant, ReadOtherUnit, ReadUnknownPath};
pub use super::resolution::{Confirm, NothingToConfirm};
pub use super::rivals::NoRivals;
pub use super::views::companions::*;
use super::{Builtin, Call, Callee, Conversion, Defaulted, Takes, calls, never};
use crate::maths::Library;
use crate::{Array, KernelValue, LocalArray, SharedArray};

pub trait ValueMethods: KernelValue {
    fn clone_in_kernel(&self) -> Call<Cloned<Self>, Self, Takes<&Self>> {
        never()
    }

    fn default_in_kernel() -> Call<Defaulted<Self>, Self>
    where
        Self: Default,
    {
        never()
    }

    fn from_in_kernel<S>(_: S) -> Call<Conversion<S, Self>, Self>
    where
        Self: From<S>,
    {
        never()
    }

    fn into_in_kernel<U>(self) -> Call<IntoOf<Self, U>, U, Takes<Self>>
    where
        Self: Into<U>,
    {
        never()
    }
}

impl<T: KernelValue> ValueMethods for T {}

pub trait ReferenceMethods: Sized {
    fn into_in_kernel<U>(self) -> Call<Conversion<Self, U>, U, Takes<Self>>
    where
        Self: Into<U>,
    {
        never()
    }
}

impl<T: KernelValue> ReferenceMethods for &T {}

pub trait NumberMethods: Sized {
    declare_builtin_methods!(NumberMethods);

    fn from_f64_in_kernel(_: f64) -> Call<Builtin<Self>, Self> {
        never()
    }

    fn from_i64_in_kernel(_: i64) -> Call<Builtin<Self>, Self> {
        never()
    }

    fn to_i64_in_kernel(self) -> Call<Builtin<i64>, i64, Takes<Self>> {
        never()
    }

    fn to_f64_in_kernel(self) -> Call<Builtin<f64>, f64, Takes<Self>> {
        never()
    }
}

pub trait FloatMethods: Sized {
    #[doc(hidden)]
    type Bits: KernelValue;

    declare_builtin_methods!(FloatMethods);

    fn from_bits_in_kernel(_: Self::Bits) -> Call<Builtin<Self>, Self> {
        never()
    }
}

/// Declares the companions that lead to the maths library.
macro_rules! maths_methods {
    ($([$($name:ident)*] $params:tt -> $result:ty;)*) => {
        pub trait MathsMethods: Library + Sized {
            $($(fn $name $params -> Call<impl Callee + use<Self>, $result, Takes<Self>> {
                calls(|| Self::library_function(stringify!($name).trim_end_matches("_in_kernel")))
            })*)*
        }
    };
}

maths_methods! {
    [sin_in_kernel cos_in_kernel tan_in_kernel asin_in_kernel acos_in_kernel atan_in_kernel sinh_in_kernel
        cosh_in_kernel tanh_in_kernel asinh_in_kernel acosh_in_kernel atanh_in_kernel exp_in_kernel exp2_in_kernel
        exp_m1_in_kernel ln_in_kernel ln_1p_in_kernel log2_in_kernel log10_in_kernel cbrt_in_kernel] (self) -> Self;
    [atan2_in_kernel hypot_in_kernel powf_in_kernel log_in_kernel] (self, _: Self) -> Self;
    [powi_in_kernel] (self, _: i32) -> Self;
    [sin_cos_in_kernel] (self) -> (Self, Self);
}

pub trait HalfMethods: Sized {
    declare_builtin_methods!(HalfMethods);

    fn to_bits_in_kernel(self) -> Call<Builtin, u16, Takes<Self>> {
        never()
    }

    fn from_bits_in_kernel(_: u16) -> Call<Builtin<f16>, f16> {
        never()
    }
}

impl NumberMethods for f16 {}
impl HalfMethods for f16 {}

pub trait IntMethods: Sized {
    #[doc(hidden)]
    type Magnitude: KernelValue;

    declare_builtin_methods!(IntMethods);
}

pub trait SignedMethods: Sized {
    type Unsigned;

    declare_builtin_methods!(SignedMethods);
}

pub trait UnsignedMethods: Sized {
    type Signed;

    declare_builtin_methods!(UnsignedMethods);
}

macro_rules! implement {
    ($($float:ident/$bits:ident)*, $($signed:ident/$unsigned:ident)*) => {
        $(
            impl NumberMethods for $float {}
            impl MathsMethods for $float {}
            impl FloatMethods for $float { type Bits = $bits; }
        )*
        $(
            impl NumberMethods for $signed {}
            impl NumberMethods for $unsigned {}
            impl IntMethods for $signed { type Magnitude = $unsigned; }
            impl IntMethods for $unsigned { type Magnitude = $unsigned; }
            impl SignedMethods for $signed { type Unsigned = $unsigned; }
            impl UnsignedMethods for $unsigned { type Signed = $signed; }
        )*
    };
}

implement!(f32/u32 f64/u64, i8/u8 i16/u16 i32/u32 i64/u64 isize/usize);

pub trait GridMethods<const N: usize> {
    declare_builtin_methods!(GridMethods);
}

impl<T: KernelValue, const N: usize> GridMethods<N> for Array<T, N> {}
impl<T: KernelValue, const N: usize> GridMethods<N> for SharedArray<T, N> {}
impl<T: KernelValue, const N: usize> GridMethods<N> for LocalArray<T, N> {}

pub trait SliceMethods<T> {
    declare_builtin_methods!(SliceMethods);

    fn fill_in_kernel(&mut self, _: T) -> Call<Copies<T, ()>, (), Takes<&mut Self>> {
        never()
    }
}

pub trait ArrayMethods<T, const N: usize>: Sized {
    fn map_in_kernel<F: FnMut(T) -> U, U>(self, _: F) -> Call<Builtin<[U; N]>, [U; N], Takes<Self>> {
        never()
    }
}

impl<T, const N: usize> ArrayMethods<T, N> for [T; N] {}

impl<T> SliceMethods<T> for [T] {}

pub trait IntoIteratorMethods: IntoIterator + Sized {
    declare_builtin_methods!(IntoIteratorMethods);
}

impl<I: IntoIterator> IntoIteratorMethods for I {}

pub trait IteratorMethods: Iterator + Sized {
    declare_builtin_methods!(IteratorMethods);

    fn cloned_in_kernel<'a, T: Copy + 'a, Kind>(self) -> Call<Copies<T, Kind>, iter::Cloned<Self>, Takes<Self>>
    where
        Self: Iterator<Item = &'a T>,
    {
        never()
    }

    fn sum_in_kernel<S: Sum<Self::Item>>(self) -> Call<Builtin<S>, S, Takes<Self>> {
        never()
    }

    fn product_in_kernel<S: Product<Self::Item>>(self) -> Call<Builtin<S>, S, Takes<Self>> {
        never()
    }
}

impl<I: Iterator> IteratorMethods for I {}

pub trait RangeMethods<T>: Sized {
    declare_builtin_methods!(RangeMethods);

    fn clone_in_kernel(&self) -> Call<Builtin, Self, Takes<&Self>> {
        never()
    }
}

impl<T> RangeMethods<T> for Range<T> {}
impl<T> RangeMethods<T> for RangeInclusive<T> {}

#[diagnostic::on_unimplemented(
    message = "a kernel has no heap: use the value itself, `[x; N]`, a `LocalArray`, a `SharedArray` or an `Array`",
    label = "this allocates"
)]
pub trait OffTheHeap {}

/// `new` of std's pointers, only to say why it cannot be called.
pub trait PointerMethods<T>: Sized {
    fn new_in_kernel(_: T) -> Call<Builtin, Self>
    where
        Self: OffTheHeap,
    {
        never()
    }
}

impl<T> PointerMethods<T> for Box<T> {}
impl<T> PointerMethods<T> for std::rc::Rc<T> {}
impl<T> PointerMethods<T> for std::sync::Arc<T> {}
