//! The companions of std's methods, which give rustc their signatures. Lowering knows each by name.

#![allow(missing_docs, clippy::wrong_self_convention, reason = "each stands for std's method of that name")]

use std::iter::{self, Copied, Enumerate, Map, Product, Rev, StepBy, Sum, Zip};
use std::ops::{Range, RangeInclusive};
use std::slice::{Iter, IterMut};

use half::f16;
use quadrille_macros::builtin_methods;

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

#[builtin_methods]
pub trait NumberMethods: Sized {
    fn min(self, other: Self) -> Self;
    fn max(self, other: Self) -> Self;
    fn clamp(self, min: Self, max: Self) -> Self;
    fn div_euclid(self, divisor: Self) -> Self;
    fn rem_euclid(self, divisor: Self) -> Self;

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

/// Declares methods that have one signature.
macro_rules! with_alike {
    (pub trait $name:ident { $([$($method:ident)*] $params:tt -> $result:ty;)* ; $($rest:tt)* }) => {
        #[builtin_methods]
        pub trait $name: Sized {
            $($(fn $method $params -> $result;)*)*
            $($rest)*
        }
    };
}

with_alike! {
    pub trait FloatMethods {
        [abs signum sqrt recip floor ceil round round_ties_even trunc fract to_degrees to_radians] (self) -> Self;
        [next_up next_down] (self) -> Self;
        [is_nan is_finite is_infinite is_normal is_subnormal is_sign_positive is_sign_negative] (self) -> bool;
        [copysign midpoint] (self, other: Self) -> Self;
        [mul_add] (self, factor: Self, term: Self) -> Self;
        [to_bits] (self) -> Self::Bits;
        ;
        #[doc(hidden)]
        type Bits: KernelValue;

        fn from_bits_in_kernel(_: Self::Bits) -> Call<Builtin<Self>, Self> {
            never()
        }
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

with_alike! {
    pub trait HalfMethods {
        [is_nan is_finite is_infinite is_normal is_sign_positive is_sign_negative] (self) -> bool;
        [signum] (self) -> Self;
        [copysign] (self, sign: Self) -> Self;
        [to_bits] (self) -> u16;
        [to_f32 to_f32_const] (self) -> f32;
        [to_f64_const] (self) -> f64;
        [from_f32 from_f32_const] (value: f32) -> Self;
        ;
        fn from_bits_in_kernel(_: u16) -> Call<Builtin<f16>, f16> {
            never()
        }
    }
}

impl NumberMethods for f16 {}
impl HalfMethods for f16 {}

with_alike! {
    pub trait IntMethods {
        [isqrt wrapping_neg reverse_bits swap_bytes] (self) -> Self;
        [ilog2 ilog10 count_ones count_zeros leading_zeros leading_ones trailing_zeros trailing_ones] (self) -> u32;
        [pow wrapping_pow wrapping_shl wrapping_shr rotate_left rotate_right] (self, amount: u32) -> Self;
        [wrapping_add wrapping_sub wrapping_mul wrapping_div wrapping_rem] (self, other: Self) -> Self;
        [wrapping_div_euclid wrapping_rem_euclid] (self, other: Self) -> Self;
        [saturating_add saturating_sub saturating_mul midpoint] (self, other: Self) -> Self;
        [overflowing_add overflowing_sub overflowing_mul] (self, other: Self) -> (Self, bool);
        [abs_diff] (self, other: Self) -> Self::Magnitude;
        ;
        #[doc(hidden)]
        type Magnitude: KernelValue;
    }
}

with_alike! {
    pub trait SignedMethods {
        [abs wrapping_abs saturating_abs saturating_neg signum] (self) -> Self;
        [is_positive is_negative] (self) -> bool;
        [unsigned_abs cast_unsigned] (self) -> Self::Unsigned;
        [wrapping_add_unsigned wrapping_sub_unsigned] (self, other: Self::Unsigned) -> Self;
        ;
        type Unsigned;
    }
}

with_alike! {
    pub trait UnsignedMethods {
        [next_power_of_two] (self) -> Self;
        [is_power_of_two] (self) -> bool;
        [div_ceil next_multiple_of] (self, other: Self) -> Self;
        [is_multiple_of] (self, other: Self) -> bool;
        [cast_signed] (self) -> Self::Signed;
        [wrapping_add_signed wrapping_sub_signed] (self, other: Self::Signed) -> Self;
        ;
        type Signed;
    }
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

#[builtin_methods]
pub trait GridMethods<const N: usize> {
    fn shape(&self) -> [usize; N];
    fn len(&self) -> usize;
    fn is_empty(&self) -> bool;
}

impl<T: KernelValue, const N: usize> GridMethods<N> for Array<T, N> {}
impl<T: KernelValue, const N: usize> GridMethods<N> for SharedArray<T, N> {}
impl<T: KernelValue, const N: usize> GridMethods<N> for LocalArray<T, N> {}

#[builtin_methods]
pub trait SliceMethods<T> {
    fn len(&self) -> usize;
    fn is_empty(&self) -> bool;
    fn iter(&self) -> Iter<'_, T>;
    fn iter_mut(&mut self) -> IterMut<'_, T>;
    fn swap(&mut self, a: usize, b: usize);
    fn copy_from_slice(&mut self, source: &[T]);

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

#[builtin_methods]
pub trait IntoIteratorMethods: IntoIterator + Sized {
    fn into_iter(self) -> Self::IntoIter;
}

impl<I: IntoIterator> IntoIteratorMethods for I {}

#[builtin_methods]
pub trait IteratorMethods: Iterator + Sized {
    fn step_by(self, step: usize) -> StepBy<Self>;
    fn enumerate(self) -> Enumerate<Self>;
    fn zip<U: IntoIterator>(self, other: U) -> Zip<Self, U::IntoIter>;
    fn rev(self) -> Rev<Self>
    where
        Self: DoubleEndedIterator;
    fn map<U, F: FnMut(Self::Item) -> U>(self, function: F) -> Map<Self, F>;
    fn copied<'a, T: Copy + 'a>(self) -> Copied<Self>
    where
        Self: Iterator<Item = &'a T>;
    fn for_each<F: FnMut(Self::Item)>(self, function: F);
    fn fold<B, F: FnMut(B, Self::Item) -> B>(self, initial: B, function: F) -> B;
    // These two take the iterator whole, as a kernel's has no position to go on from.
    fn any<F: FnMut(Self::Item) -> bool>(self, test: F) -> bool;
    fn all<F: FnMut(Self::Item) -> bool>(self, test: F) -> bool;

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

#[builtin_methods]
pub trait RangeMethods<T>: Sized {
    fn contains(&self, item: &T) -> bool;
    fn clone(&self) -> Self;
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
