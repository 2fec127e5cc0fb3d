//! Logarithms and inverse hyperbolic functions, from `ln(m * 2^e) = e * ln(2) + ln(m)`.

use super::coefficients::{atanh_series, ln_series};
use super::pair::{Pair, divide, multiply, normalise, nudge, ordered_sum, product, root, rounded, sum};
use super::real::{Real, split, undefined_at};
use crate::func;

/// `result` if `x` is positive and finite, and otherwise the logarithm of `x` to any base above 1.
#[func]
fn or_special<T: Real>(result: T, x: T) -> T {
    let not_positive = if x == T::ZERO { T::NEG_INFINITY } else { undefined_at(x) };
    let positive = if x == T::INFINITY { x } else { result };
    if x > T::ZERO { positive } else { not_positive }
}

/// `ln(x * 2^doublings)`. The correction can be a fifth of the value.
#[func]
fn ln_parts<T: Real>(x: T, doublings: T) -> Pair<T> {
    let (m, e) = split(x);
    let (ln_2, ln_2_low) = T::LN_2_PAIR;
    let f = m - T::ONE;
    let e = e + doublings;
    let high = e.mul_add(ln_2, f);
    let lost = e.mul_add(ln_2, -high) + f;
    (high, (f * f).mul_add(ln_series(f), e.mul_add(ln_2_low, lost)))
}

/// `ln(x)` with a dozen bits to spare, since a power magnifies its error. It is `2 * atanh(s)`,
/// where `s = (m - 1) / (m + 1)`.
#[func]
pub(super) fn precise_ln<T: Real>(x: T) -> Pair<T> {
    let (m, e) = split(x);
    let s = normalise(divide((m - T::ONE, T::ZERO), ordered_sum(T::ONE, m)));
    let square = multiply(s, s);
    let series = nudge(ordered_sum(T::THIRD_PAIR.0, square.0 * atanh_series(square.0)), T::THIRD_PAIR.1);
    let rest = multiply(multiply(square, s), series);
    let atanh = nudge(ordered_sum(s.0, rest.0), s.1 + rest.1);
    let whole = multiply((e, T::ZERO), T::LN_2_PAIR);
    let (high, low) = normalise(nudge(ordered_sum(whole.0, T::TWO * atanh.0), atanh.1.mul_add(T::TWO, whole.1)));
    (or_special(high, x), low)
}

// Adding -0 changes nothing, so it costs nothing.
#[func(__exact)]
pub(super) fn ln<T: Real>(x: T) -> T {
    or_special(rounded(ln_parts(x, -T::ZERO)), x)
}

/// `ln(x) * factor`
#[func]
fn scaled_ln<T: Real>(x: T, factor: Pair<T>) -> T {
    or_special(rounded(multiply(normalise(ln_parts(x, -T::ZERO)), factor)), x)
}

#[func(__exact)]
pub(super) fn log2<T: Real>(x: T) -> T {
    scaled_ln(x, T::LOG2_E_PAIR)
}

#[func(__exact)]
pub(super) fn log10<T: Real>(x: T) -> T {
    scaled_ln(x, T::LOG10_E_PAIR)
}

#[func(__exact)]
pub(super) fn log<T: Real>(x: T, base: T) -> T {
    let above = precise_ln(x);
    let below = precise_ln(base);
    let plain = above.0 / below.0;
    let refined = rounded(divide(above, below));
    if plain.is_normal() { refined } else { plain }
}

/// `ln(x * 2^doublings)`
#[func]
fn ln_of_pair<T: Real>(x: Pair<T>, doublings: T) -> T {
    or_special(rounded(nudge(ln_parts(x.0, doublings), x.1 / x.0)), x.0)
}

#[func(__exact)]
pub(super) fn ln_1p<T: Real>(x: T) -> T {
    ln_of_pair(sum(T::ONE, x), -T::ZERO).copysign(x)
}

/// `ln(x + sqrt(x^2 + term))`, for a positive `x` and a term of 1 or -1.
#[func]
fn ln_with_root<T: Real>(x: T, term: T) -> T {
    let square = product(x, x);
    let other = root(normalise(nudge(sum(square.0, term), square.1)));
    let total = nudge(sum(x, other.0), other.1);
    // Long before the square overflows, the root is just `x`.
    let (total, doublings) = if x > T::EPSILON.recip() { ((x, T::ZERO), T::ONE) } else { (total, T::ZERO) };
    ln_of_pair(total, doublings)
}

/// An odd function with slope 1 at the origin, given its value at `|x|`. Near the origin a pair
/// around 1 has too few digits of `x`, but there the result rounds to `x`.
#[func]
fn odd<T: Real>(x: T, magnitude: T) -> T {
    if x.abs() < T::EPSILON.sqrt() * T::from_f64(0.25) { x } else { magnitude.copysign(x) }
}

#[func(__exact)]
pub(super) fn asinh<T: Real>(x: T) -> T {
    odd(x, ln_with_root(x.abs(), T::ONE))
}

#[func(__exact)]
pub(super) fn acosh<T: Real>(x: T) -> T {
    let result = ln_with_root(x, -T::ONE);
    if x < T::ONE { undefined_at(x) } else { result }
}

/// `ln((1 + x) / (1 - x)) / 2`
#[func(__exact)]
pub(super) fn atanh<T: Real>(x: T) -> T {
    // Every number above 1 gives NaN, but the reciprocal of a huge one is a denormal, which a device may flush.
    let size = if x.abs() > T::ONE { T::ONE + T::ONE } else { x.abs() };
    let ratio = divide(ordered_sum(T::ONE, size), ordered_sum(T::ONE, -size));
    odd(x, T::HALF * ln_of_pair(ratio, -T::ZERO))
}
