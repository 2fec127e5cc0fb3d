//! What differs between `f32` and `f64`, and the functions that work on a float's bits.

use crate::__private::methods::FloatMethods;
use crate::{Float, Int, Number, func};

/// Numbers to more digits than one float holds. The parts of a tuple add up to the number.
pub(super) trait Constants: FloatMethods + 'static {
    const HALF_PI_PARTS: (Self, Self, Self);
    const LN_2_PAIR: (Self, Self);
    const LOG2_E_PAIR: (Self, Self);
    const LOG10_E_PAIR: (Self, Self);
    const THIRD_PAIR: (Self, Self);
    /// The binary digits of 2/π, after a word of zeros.
    const TWO_OVER_PI_WORDS: &[Self::Bits];
}

pub(super) trait Real: Float + Constants + FloatMethods<Bits: Int + Into<u64>> {
    const IS_DOUBLE: bool;
    /// The bits that are stored of the significand.
    const FRACTION_BITS: u32;
    /// What is added to the exponent that is stored.
    const BIAS: u32;
    const HALF: Self;
    const TWO: Self;
    /// Adding it rounds a small number to an integer, which lands in the low bits of the sum.
    const ROUNDER: Self;

    fn to_bits(self) -> Self::Bits;
    fn from_bits(bits: Self::Bits) -> Self;
}

macro_rules! reals {
    ($($ty:ident)*) => {$(
        impl Real for $ty {
            const IS_DOUBLE: bool = size_of::<$ty>() == 8;
            const FRACTION_BITS: u32 = $ty::MANTISSA_DIGITS - 1;
            const BIAS: u32 = $ty::MAX_EXP as u32 - 1;
            const HALF: Self = 0.5;
            const TWO: Self = 2.0;
            const ROUNDER: Self = 1.5 / $ty::EPSILON;

            fn to_bits(self) -> Self::Bits {
                self.to_bits()
            }

            fn from_bits(bits: Self::Bits) -> Self {
                Self::from_bits(bits)
            }
        }
    )*};
}

reals!(f32 f64);

/// Defines polynomials by their coefficients for `f32` and for `f64`, from the highest power down.
macro_rules! polynomials {
    ($($(#[$doc:meta])* $name:ident: [$first:expr, $($single:expr,)*] [$leading:expr, $($double:expr,)*])*) => {$(
        $(#[$doc])*
        #[func]
        pub(super) fn $name<T: Real>(x: T) -> T {
            if T::IS_DOUBLE {
                let sum = T::from_f64($leading);
                $(let sum = sum.mul_add(x, T::from_f64($double));)*
                sum
            } else {
                let sum = T::from_f64($first);
                $(let sum = sum.mul_add(x, T::from_f64($single));)*
                sum
            }
        }
    )*};
}

pub(super) use polynomials;

/// A NaN that is computed from `x`, so that the checking device can say where it was made.
#[func]
pub(super) fn undefined_at<T: Real>(x: T) -> T {
    x * T::ZERO * T::INFINITY
}

/// The integer nearest to `a * b`, which must be well below `ROUNDER`.
#[func]
pub(super) fn round_product<T: Real>(a: T, b: T) -> T {
    a.mul_add(b, T::ROUNDER) - T::ROUNDER
}

/// The stored bits of the significand.
#[func]
pub(super) fn fraction_of<T: Real>(bits: T::Bits) -> T::Bits {
    bits & (T::MIN_POSITIVE.to_bits() - T::Bits::ONE)
}

/// `2^n`, for a whole `n` that makes it a normal number.
#[func]
pub(super) fn two_to<T: Real>(n: T) -> T {
    T::from_bits((n + (T::ROUNDER + T::from_i64(T::BIAS as i64))).to_bits() << T::FRACTION_BITS)
}

/// `x * 2^n`, for `x` near 1 and a whole `n` of up to twice the range of [`two_to`]. Of its two
/// products only the second can round or overflow.
#[func]
pub(super) fn scale<T: Real>(x: T, n: T) -> T {
    let both = (n + (T::ROUNDER + T::from_i64(2 * T::BIAS as i64))).to_bits();
    let first = both >> 1;
    x * T::from_bits(first << T::FRACTION_BITS) * T::from_bits((both - first) << T::FRACTION_BITS)
}

/// `(m, e)` such that `x = m * 2^e`, with `m` within a factor of √2 of 1. It is meaningless unless
/// `x` is positive and finite.
#[func]
pub(super) fn split<T: Real>(x: T) -> (T, T) {
    let whole = T::EPSILON.recip();
    let bias = T::from_i64(T::BIAS as i64);
    let (normal, bias) =
        if x < T::MIN_POSITIVE { (x * whole, bias + T::from_i64(T::FRACTION_BITS as i64)) } else { (x, bias) };
    // This carries into the exponent just where the significand reaches √2.
    let least = T::FRAC_1_SQRT_2.to_bits();
    let shifted = normal.to_bits().wrapping_add(T::ONE.to_bits() - least);
    let exponent = T::from_bits((shifted >> T::FRACTION_BITS) | whole.to_bits()) - (whole + bias);
    (T::from_bits(fraction_of::<T>(shifted) + least), exponent)
}

/// A power of two that is close to `|x|`, and its reciprocal. Both are normal, whatever `x` is.
#[func]
pub(super) fn unit_near<T: Real>(x: T) -> (T, T) {
    let exponent = x.to_bits() & T::INFINITY.to_bits();
    let unit = exponent.max(T::MIN_POSITIVE.to_bits()).min(T::MIN_POSITIVE.recip().to_bits());
    (T::from_bits(unit), T::from_bits((T::ONE.to_bits() << 1) - unit))
}
