//! Defines [`Number`], [`Float`] and [`Int`], the bounds for kernels and helpers that are generic over numbers.
//!
//! Rust has no trait for `sqrt` or `wrapping_add`, so these traits repeat std's methods. On the host each method calls
//! std's. In a kernel it is the same built-in or `#[func]` that the concrete type gets.

use std::cmp::Ordering;
use std::fmt::{Debug, Display};
use std::iter::{Product, Sum};
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Rem, RemAssign, Sub, SubAssign};
use std::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, BitXor, BitXorAssign, Not, Shl, Shr};

use half::f16;

use crate::__private::methods::{FloatMethods, IntMethods, MathsMethods, NumberMethods};
use crate::KernelValue;

mod sealed {
    use std::cmp::Ordering;

    /// What the host's forms of the atomics need.
    pub trait Sealed {
        fn wrapping_sum(a: Self, b: Self, subtract: bool) -> Self;
        fn wrapping_product(a: Self, b: Self) -> Self;
        fn extreme(a: Self, b: Self, wanted: Ordering) -> Self;
    }
}

/// Any [`Float`] or [`Int`], or [`f16`](struct@f16). It is sealed.
pub trait Number:
    sealed::Sealed
    + KernelValue
    + NumberMethods
    + crate::linalg::Element
    + Debug
    + Display
    + Default
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Rem<Output = Self>
    + AddAssign
    + SubAssign
    + MulAssign
    + DivAssign
    + RemAssign
    + Sum
    + for<'a> Sum<&'a Self>
    + Product
    + for<'a> Product<&'a Self>
{
    /// 0
    const ZERO: Self;
    /// 1
    const ONE: Self;
    /// The least finite value.
    const MIN: Self;
    /// The greatest finite value.
    const MAX: Self;

    /// Returns `value as Self`. This is how generic code writes a constant.
    fn from_f64(value: f64) -> Self;
    /// Returns `value as Self`.
    fn from_i64(value: i64) -> Self;
    /// Returns `self as f64`.
    fn to_f64(self) -> f64;
    /// Returns `self as i64`.
    fn to_i64(self) -> i64;
}

/// Declares a trait whose methods are those of the same names on each of the types.
macro_rules! forwarding_trait {
    ($(#[$doc:meta])* $name:ident: ($($bounds:tt)*) for [$($ty:ident)*] $items:tt) => {
        forwarding_trait!(@declare $(#[$doc])* $name ($($bounds)*) $items);
        $(forwarding_trait!(@implement $name $ty $items);)*
    };
    (@declare $(#[$doc:meta])* $name:ident ($($bounds:tt)*) {
        $(use consts::{$($number:ident),*};)?
        $(const $constant:ident: $kind:ty;)*
        $(fn $method:ident($($arg:ident: $ty:ty),*) -> $result:ty;)*
    }) => {
        $(#[$doc])*
        pub trait $name: $($bounds)* {
            $($(#[doc = concat!("std's `consts::", stringify!($number), "`.")] const $number: Self;)*)?
            $(#[doc = concat!("std's `", stringify!($constant), "`.")] const $constant: $kind;)*
            $(
                #[doc = concat!("std's `", stringify!($method), "`.")]
                #[must_use]
                fn $method(self, $($arg: $ty),*) -> $result;
            )*
        }

        #[cfg(test)]
        impl tests::MethodNames for tests::$name {
            const NAMES: &[&str] = &[$(stringify!($method)),*];
        }
    };
    (@implement $name:ident $own:ident {
        $(use consts::{$($number:ident),*};)?
        $(const $constant:ident: $kind:ty;)*
        $(fn $method:ident($($arg:ident: $ty:ty),*) -> $result:ty;)*
    }) => {
        impl $name for $own {
            $($(const $number: Self = std::$own::consts::$number;)*)?
            $(const $constant: $kind = <$own>::$constant;)*
            $(#[inline] fn $method(self, $($arg: $ty),*) -> $result { <$own>::$method(self, $($arg),*) })*
        }
    };
}

forwarding_trait! {
    /// `f32` or `f64`. It is sealed. Constants are written `T::from_f64(0.5)`.
    Float: (Number + FloatMethods + MathsMethods + Neg<Output = Self>) for [f32 f64] {
        use consts::{
            PI, TAU, FRAC_PI_2, FRAC_PI_3, FRAC_PI_4, FRAC_PI_6, FRAC_PI_8, FRAC_1_PI, FRAC_2_PI, FRAC_2_SQRT_PI,
            SQRT_2, FRAC_1_SQRT_2, E, LN_2, LN_10, LOG2_E, LOG2_10, LOG10_E, LOG10_2
        };
        const EPSILON: Self;
        const INFINITY: Self;
        const NEG_INFINITY: Self;
        const NAN: Self;
        const MIN_POSITIVE: Self;
        fn min(other: Self) -> Self;
        fn max(other: Self) -> Self;
        fn clamp(min: Self, max: Self) -> Self;
        fn abs() -> Self;
        fn signum() -> Self;
        fn copysign(sign: Self) -> Self;
        fn sqrt() -> Self;
        fn recip() -> Self;
        fn mul_add(factor: Self, term: Self) -> Self;
        fn floor() -> Self;
        fn ceil() -> Self;
        fn round() -> Self;
        fn round_ties_even() -> Self;
        fn trunc() -> Self;
        fn fract() -> Self;
        fn div_euclid(divisor: Self) -> Self;
        fn rem_euclid(divisor: Self) -> Self;
        fn to_degrees() -> Self;
        fn to_radians() -> Self;
        fn sin() -> Self;
        fn cos() -> Self;
        fn tan() -> Self;
        fn asin() -> Self;
        fn acos() -> Self;
        fn atan() -> Self;
        fn sinh() -> Self;
        fn cosh() -> Self;
        fn tanh() -> Self;
        fn asinh() -> Self;
        fn acosh() -> Self;
        fn atanh() -> Self;
        fn exp() -> Self;
        fn exp2() -> Self;
        fn exp_m1() -> Self;
        fn ln() -> Self;
        fn ln_1p() -> Self;
        fn log2() -> Self;
        fn log10() -> Self;
        fn cbrt() -> Self;
        fn sin_cos() -> (Self, Self);
        fn atan2(other: Self) -> Self;
        fn hypot(other: Self) -> Self;
        fn log(base: Self) -> Self;
        fn powf(exponent: Self) -> Self;
        fn powi(exponent: i32) -> Self;
        fn is_nan() -> bool;
        fn is_finite() -> bool;
        fn is_infinite() -> bool;
        fn is_normal() -> bool;
        fn is_subnormal() -> bool;
        fn is_sign_positive() -> bool;
        fn is_sign_negative() -> bool;
    }
}

forwarding_trait! {
    /// An integer of up to 64 bits. It is sealed. Constants are written `T::from_i64(2)`.
    Int: (
        Number + IntMethods + Ord + Not<Output = Self> + Shl<u32, Output = Self> + Shr<u32, Output = Self>
            + BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self>
            + BitAndAssign + BitOrAssign + BitXorAssign
    ) for [i8 i16 i32 i64 isize u8 u16 u32 u64 usize] {
        const BITS: u32;
        fn pow(exponent: u32) -> Self;
        fn isqrt() -> Self;
        fn ilog2() -> u32;
        fn div_euclid(divisor: Self) -> Self;
        fn rem_euclid(divisor: Self) -> Self;
        fn wrapping_add(other: Self) -> Self;
        fn wrapping_sub(other: Self) -> Self;
        fn wrapping_mul(other: Self) -> Self;
        fn wrapping_div(other: Self) -> Self;
        fn wrapping_rem(other: Self) -> Self;
        fn wrapping_neg() -> Self;
        fn wrapping_pow(exponent: u32) -> Self;
        fn wrapping_shl(amount: u32) -> Self;
        fn wrapping_shr(amount: u32) -> Self;
        fn saturating_add(other: Self) -> Self;
        fn saturating_sub(other: Self) -> Self;
        fn saturating_mul(other: Self) -> Self;
        fn overflowing_add(other: Self) -> (Self, bool);
        fn overflowing_sub(other: Self) -> (Self, bool);
        fn overflowing_mul(other: Self) -> (Self, bool);
        fn count_ones() -> u32;
        fn count_zeros() -> u32;
        fn leading_zeros() -> u32;
        fn leading_ones() -> u32;
        fn trailing_zeros() -> u32;
        fn trailing_ones() -> u32;
        fn rotate_left(amount: u32) -> Self;
        fn rotate_right(amount: u32) -> Self;
        fn reverse_bits() -> Self;
        fn swap_bytes() -> Self;
    }
}

macro_rules! numbers {
    ($($ty:ident)*: $sum:expr, $product:expr, $prefers:expr) => {$(
        impl sealed::Sealed for $ty {
            fn wrapping_sum(a: Self, b: Self, subtract: bool) -> Self {
                let sum: fn(Self, Self, bool) -> Self = $sum;
                sum(a, b, subtract)
            }

            fn wrapping_product(a: Self, b: Self) -> Self {
                let product: fn(Self, Self) -> Self = $product;
                product(a, b)
            }

            fn extreme(a: Self, b: Self, wanted: Ordering) -> Self {
                let prefers_second: fn(Self, Self, Ordering) -> bool = $prefers;
                if prefers_second(a, b, wanted) { b } else { a }
            }
        }

        impl Number for $ty {
            const ZERO: Self = 0 as $ty;
            const ONE: Self = 1 as $ty;
            const MIN: Self = <$ty>::MIN;
            const MAX: Self = <$ty>::MAX;

            #[inline]
            fn from_f64(value: f64) -> Self {
                value as $ty
            }

            #[inline]
            fn from_i64(value: i64) -> Self {
                value as $ty
            }

            #[inline]
            fn to_f64(self) -> f64 {
                self as f64
            }

            #[inline]
            fn to_i64(self) -> i64 {
                self as i64
            }
        }
    )*};
}

numbers! {
    f32 f64:
    |a, b, subtract| if subtract { a - b } else { a + b },
    |a, b| a * b,
    |a, b, wanted| a.is_nan() || (!b.is_nan() && b.total_cmp(&a) == wanted)
}
numbers! {
    i8 i16 i32 i64 isize u8 u16 u32 u64 usize:
    |a, b, subtract| if subtract { a.wrapping_sub(b) } else { a.wrapping_add(b) },
    |a, b| a.wrapping_mul(b),
    |a, b, wanted| b.cmp(&a) == wanted
}

impl sealed::Sealed for f16 {
    fn wrapping_sum(a: Self, b: Self, subtract: bool) -> Self {
        Self::from_f32(f32::wrapping_sum(a.into(), b.into(), subtract))
    }

    fn wrapping_product(a: Self, b: Self) -> Self {
        a * b
    }

    fn extreme(a: Self, b: Self, wanted: Ordering) -> Self {
        Self::from_f32(f32::extreme(a.into(), b.into(), wanted))
    }
}

impl Number for f16 {
    const ZERO: Self = f16::ZERO;
    const ONE: Self = f16::ONE;
    const MIN: Self = f16::MIN;
    const MAX: Self = f16::MAX;

    #[inline]
    fn from_f64(value: f64) -> Self {
        Self::from_f32(value as f32)
    }

    #[inline]
    fn from_i64(value: i64) -> Self {
        Self::from_f32(value as f32)
    }

    #[inline]
    fn to_f64(self) -> f64 {
        self.into()
    }

    fn to_i64(self) -> i64 {
        self.to_f32() as i64
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use quadrille_syntax::builtin::{IntMethod, Methods};

    use crate::__private::Fact;
    use crate::maths::Library;

    /// The methods of the public trait that has the same name as `Self`.
    pub trait MethodNames {
        const NAMES: &[&str];
    }

    pub struct Float;
    pub struct Int;

    #[test]
    fn the_table_of_builtins_marks_exactly_the_methods_of_int() {
        let marked = IntMethod::ALL.iter().filter(|method| method.traits().contains(&"Int"));
        let marked: BTreeSet<_> = marked.map(|method| method.name()).collect();
        assert_eq!(marked, Int::NAMES.iter().copied().collect());
    }

    #[test]
    fn kernels_have_every_method_of_float() {
        for name in Float::NAMES {
            let Methods { number, float_operation, float, .. } = Methods::named(name);
            let is_built_in = number.is_some() || float_operation.is_some() || float.is_some();
            assert!(is_built_in || matches!(f32::library_function(name), Fact::Func(_)), "{name}");
        }
    }
}
