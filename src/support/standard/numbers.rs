//! Gives kernels the methods of numbers that are not built in, the comparisons of values, and the methods of
//! `Ordering`.

use std::cmp::Ordering;

use crate::__private::methods::{SignedMethods, UnsignedMethods};
use crate::{Float, Int, KernelValue, func};

#[func]
fn unless_overflowed<T: Int>((value, overflowed): (T, bool)) -> Option<T> {
    (!overflowed).then_some(value)
}

/// Returns whether `dividend / divisor` neither divides by zero nor overflows.
#[func]
fn can_divide<T: Int>(dividend: T, divisor: T) -> bool {
    divisor != T::ZERO && !(T::MIN < T::ZERO && dividend == T::MIN && divisor == !T::ZERO)
}

std_methods! {
    CheckedMethods, impl[T: Int] for T:

    fn checked_add(self, other: Self) -> Option<Self> { unless_overflowed(self.overflowing_add(other)) }
    fn checked_sub(self, other: Self) -> Option<Self> { unless_overflowed(self.overflowing_sub(other)) }
    fn checked_mul(self, other: Self) -> Option<Self> { unless_overflowed(self.overflowing_mul(other)) }
    fn checked_neg(self) -> Option<Self> { unless_overflowed(T::ZERO.overflowing_sub(self)) }
    fn checked_div(self, other: Self) -> Option<Self> { can_divide(self, other).then(|| self / other) }
    fn checked_rem(self, other: Self) -> Option<Self> { can_divide(self, other).then(|| self % other) }
    fn checked_div_euclid(self, other: Self) -> Option<Self> { can_divide(self, other).then(|| self.div_euclid(other)) }
    fn checked_rem_euclid(self, other: Self) -> Option<Self> { can_divide(self, other).then(|| self.rem_euclid(other)) }
    fn checked_shl(self, amount: u32) -> Option<Self> { unless_overflowed(self.overflowing_shl(amount)) }
    fn checked_shr(self, amount: u32) -> Option<Self> { unless_overflowed(self.overflowing_shr(amount)) }
    fn checked_pow(self, exponent: u32) -> Option<Self> { unless_overflowed(self.overflowing_pow(exponent)) }
    fn checked_ilog2(self) -> Option<u32> { (self > T::ZERO).then(|| self.ilog2()) }
    fn checked_ilog10(self) -> Option<u32> { (self > T::ZERO).then(|| self.ilog10()) }
    fn checked_ilog(self, base: Self) -> Option<u32> { (self > T::ZERO && base > T::ONE).then(|| self.ilog(base)) }
    fn ilog(self, base: Self) -> u32 {
        assert!(self > T::ZERO && base > T::ONE, "`ilog` needs a positive number, and a base of at least 2");
        let mut rest = self;
        let mut count = 0;
        while rest >= base {
            rest /= base;
            count += 1;
        }
        count
    }

    fn overflowing_neg(self) -> (Self, bool) { T::ZERO.overflowing_sub(self) }
    fn overflowing_div(self, other: Self) -> (Self, bool) { (self.wrapping_div(other), !can_divide(self, other)) }
    fn overflowing_rem(self, other: Self) -> (Self, bool) { (self.wrapping_rem(other), !can_divide(self, other)) }
    fn overflowing_shl(self, amount: u32) -> (Self, bool) { (self.wrapping_shl(amount), amount >= T::BITS) }
    fn overflowing_shr(self, amount: u32) -> (Self, bool) { (self.wrapping_shr(amount), amount >= T::BITS) }
    fn overflowing_pow(self, exponent: u32) -> (Self, bool) {
        let mut power = (T::ONE, false);
        let mut square = (self, false);
        let mut left = exponent;
        while left > 0 {
            if left % 2 == 1 {
                let (product, overflowed) = power.0.overflowing_mul(square.0);
                power = (product, power.1 | square.1 | overflowed);
            }
            let (product, overflowed) = square.0.overflowing_mul(square.0);
            square = (product, square.1 | overflowed);
            left /= 2;
        }
        power
    }

    fn saturating_div(self, other: Self) -> Self {
        let (quotient, overflowed) = self.overflowing_div(other);
        if overflowed { T::MAX } else { quotient }
    }
    fn saturating_pow(self, exponent: u32) -> Self {
        self.checked_pow(exponent).unwrap_or(if self < T::ZERO && exponent % 2 == 1 { T::MIN } else { T::MAX })
    }
    fn unbounded_shl(self, amount: u32) -> Self { self.checked_shl(amount).unwrap_or(T::ZERO) }
    fn unbounded_shr(self, amount: u32) -> Self {
        self.checked_shr(amount).unwrap_or(if self < T::ZERO { !T::ZERO } else { T::ZERO })
    }

    fn strict_add(self, other: Self) -> Self { self.checked_add(other).expect("attempt to add with overflow") }
    fn strict_sub(self, other: Self) -> Self { self.checked_sub(other).expect("attempt to subtract with overflow") }
    fn strict_mul(self, other: Self) -> Self { self.checked_mul(other).expect("attempt to multiply with overflow") }

    fn to_le(self) -> Self { self }
    fn to_be(self) -> Self { self.swap_bytes() }
    fn from_le(value: Self) -> Self { value }
    fn from_be(value: Self) -> Self { value.swap_bytes() }
}

std_methods! {
    SignedLibrary<U>, impl[T: Int + SignedMethods<Unsigned = U>, U: Int] for T:

    fn overflowing_abs(self) -> (Self, bool) { (self.wrapping_abs(), self == T::MIN) }
    fn checked_abs(self) -> Option<Self> { unless_overflowed(self.overflowing_abs()) }
    fn checked_isqrt(self) -> Option<Self> { (self >= T::ZERO).then(|| self.isqrt()) }
    fn checked_add_unsigned(self, other: U) -> Option<Self> {
        let sum = self.wrapping_add_unsigned(other);
        (sum >= self).then_some(sum)
    }
    fn checked_sub_unsigned(self, other: U) -> Option<Self> {
        let difference = self.wrapping_sub_unsigned(other);
        (difference <= self).then_some(difference)
    }
    fn saturating_add_unsigned(self, other: U) -> Self { self.checked_add_unsigned(other).unwrap_or(T::MAX) }
    fn saturating_sub_unsigned(self, other: U) -> Self { self.checked_sub_unsigned(other).unwrap_or(T::MIN) }
}

std_methods! {
    UnsignedLibrary<S>, impl[T: Int + UnsignedMethods<Signed = S>, S: Int] for T:

    fn overflowing_add_signed(self, other: S) -> (Self, bool) {
        let sum = self.wrapping_add_signed(other);
        (sum, (sum < self) != (other < S::ZERO))
    }
    fn checked_add_signed(self, other: S) -> Option<Self> { unless_overflowed(self.overflowing_add_signed(other)) }
    fn checked_sub_signed(self, other: S) -> Option<Self> {
        let difference = self.wrapping_sub_signed(other);
        ((difference > self) == (other < S::ZERO)).then_some(difference)
    }
    fn saturating_add_signed(self, other: S) -> Self {
        self.checked_add_signed(other).unwrap_or(if other < S::ZERO { T::MIN } else { T::MAX })
    }
    fn saturating_sub_signed(self, other: S) -> Self {
        self.checked_sub_signed(other).unwrap_or(if other < S::ZERO { T::MAX } else { T::MIN })
    }
    fn checked_signed_diff(self, other: Self) -> Option<S> {
        let difference = self.wrapping_sub(other).cast_signed();
        ((self < other) == (difference < S::ZERO)).then_some(difference)
    }
    fn checked_next_power_of_two(self) -> Option<Self> {
        (self <= (T::MAX >> 1) + T::ONE).then(|| self.next_power_of_two())
    }
    fn checked_next_multiple_of(self, other: Self) -> Option<Self> {
        let rest = self.checked_rem(other)?;
        if rest == T::ZERO { Some(self) } else { self.checked_add(other - rest) }
    }
}

std_methods! {
    TotalOrder, impl[T: Float<Bits: Int>] for T:

    fn total_cmp(&self, other: &Self) -> Ordering {
        // The bits of a negative float grow as it falls, so they are flipped. Those of any other get a leading one.
        let sign = T::ZERO.copysign(-T::ONE).to_bits();
        let key = |x: T| if x.is_sign_negative() { !x.to_bits() } else { x.to_bits() | sign };
        key(*self).cmp(&key(*other))
    }
}

std_methods! {
    OrdMethods, impl[T: KernelValue + Ord] for T:

    fn cmp(&self, other: &Self) -> Ordering {
        if *self < *other { Ordering::Less } else if *self == *other { Ordering::Equal } else { Ordering::Greater }
    }
}

/// A value of std's that is no number. A struct is left out, as it may have a `max` of its own without `#[func]`.
pub trait Compound: KernelValue + Ord {}

impl<T: KernelValue + Ord> Compound for Option<T> {}
impl<T: KernelValue + Ord, const N: usize> Compound for [T; N] {}
impl<A: KernelValue + Ord, B: KernelValue + Ord> Compound for (A, B) {}
impl<A: KernelValue + Ord, B: KernelValue + Ord, C: KernelValue + Ord> Compound for (A, B, C) {}

std_methods! {
    CompoundExtremes, impl[T: Compound] for T:

    fn min(self, other: Self) -> Self { if other < self { other } else { self } }
    fn max(self, other: Self) -> Self { if other < self { self } else { other } }
}

std_methods! {
    PartialOrdMethods, impl[T: KernelValue + PartialOrd] for T:

    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        match (*self <= *other, *self >= *other) {
            (true, true) => Some(Ordering::Equal),
            (true, false) => Some(Ordering::Less),
            (false, true) => Some(Ordering::Greater),
            (false, false) => None,
        }
    }
}

std_methods! {
    OrderingMethods, impl[] for Ordering:

    fn is_eq(self) -> bool { self == Ordering::Equal }
    fn is_ne(self) -> bool { self != Ordering::Equal }
    fn is_lt(self) -> bool { self == Ordering::Less }
    fn is_le(self) -> bool { self != Ordering::Greater }
    fn is_gt(self) -> bool { self == Ordering::Greater }
    fn is_ge(self) -> bool { self != Ordering::Less }
    fn then(self, other: Ordering) -> Ordering { if self == Ordering::Equal { other } else { self } }
    fn then_with[F: FnOnce() -> Ordering](self, other: F) -> Ordering {
        if self == Ordering::Equal { other() } else { self }
    }
    fn reverse(self) -> Ordering {
        match self {
            Ordering::Less => Ordering::Greater,
            Ordering::Equal => Ordering::Equal,
            Ordering::Greater => Ordering::Less,
        }
    }
}
