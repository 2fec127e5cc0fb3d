//! Gives kernels the methods of numbers that return an `Option` or an `Ordering`, and the methods of `Ordering`.
//!
//! They are written in the language, so the compiler needs to know nothing about them.

use std::cmp::Ordering;

use crate::{Int, Number, func};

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
    fn cmp(&self, other: &Self) -> Ordering {
        if *self < *other { Ordering::Less } else if *self == *other { Ordering::Equal } else { Ordering::Greater }
    }
}

std_methods! {
    PartialOrdMethods, impl[T: Number] for T:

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
    fn reverse(self) -> Ordering {
        match self {
            Ordering::Less => Ordering::Greater,
            Ordering::Equal => Ordering::Equal,
            Ordering::Greater => Ordering::Less,
        }
    }
}
