//! Arithmetic on pairs of floats, whose sum has about twice the digits of one.

use super::real::Real;
use crate::{Float, func};

/// A value, and a much smaller correction to it.
pub(crate) type Pair<T> = (T, T);

/// The exact `a + b`, where `a` is the larger, or else a multiple of the last place of `b`.
#[func]
pub(super) fn ordered_sum<T: Real>(a: T, b: T) -> Pair<T> {
    let high = a + b;
    (high, (a - high) + b)
}

/// The exact `a + b`.
#[func]
pub(crate) fn sum<T: Float>(a: T, b: T) -> Pair<T> {
    let high = a + b;
    let from_b = high - a;
    (high, (a - (high - from_b)) + (b - from_b))
}

/// The exact `a * b`, unless it is close to underflow.
#[func]
pub(crate) fn product<T: Float>(a: T, b: T) -> Pair<T> {
    let high = a * b;
    (high, a.mul_add(b, -high))
}

/// The same sum, with a correction of at most half of the value's last place.
#[func]
pub(super) fn normalise<T: Real>(a: Pair<T>) -> Pair<T> {
    ordered_sum(a.0, a.1)
}

#[func]
pub(super) fn rounded<T: Real>(a: Pair<T>) -> T {
    a.0 + a.1
}

/// `a` with `extra` added to its correction.
#[func]
pub(super) fn nudge<T: Real>(a: Pair<T>, extra: T) -> Pair<T> {
    (a.0, a.1 + extra)
}

#[func]
pub(super) fn multiply<T: Real>(a: Pair<T>, b: Pair<T>) -> Pair<T> {
    let (high, low) = product(a.0, b.0);
    (high, a.1.mul_add(b.0, a.0.mul_add(b.1, low)))
}

/// `a / b`, with one division. `b` must be normalised, and have a normal reciprocal.
#[func]
pub(super) fn divide<T: Real>(a: Pair<T>, b: Pair<T>) -> Pair<T> {
    let inverse = b.0.recip();
    let high = a.0 * inverse;
    let rest = high.mul_add(-b.1, high.mul_add(-b.0, a.0) + a.1);
    (high, rest * inverse)
}

/// The square root of a normalised pair.
#[func]
pub(super) fn root<T: Real>(a: Pair<T>) -> Pair<T> {
    let high = a.0.sqrt();
    (high, (high.mul_add(-high, a.0) + a.1) / (high + high).max(T::MIN_POSITIVE))
}
