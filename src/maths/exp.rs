//! Exponentials and hyperbolic functions, from `e^x = 2^n * e^r` with `|r| <= ln(2) / 2`.

use super::coefficients::exp_series;
use super::pair::{Pair, divide, normalise, nudge, ordered_sum, rounded, sum};
use super::real::{Real, round_product, scale, two_to};
use crate::func;

/// An argument beyond which every result here has overflowed or vanished.
#[func]
fn limit<T: Real>() -> T {
    T::from_f64(if T::IS_DOUBLE { 760.0 } else { 110.0 })
}

/// `n` and `r`, for `x` within the limit.
#[func]
fn reduce<T: Real>(x: Pair<T>) -> (T, Pair<T>) {
    let n = round_product(x.0, T::LOG2_E);
    let (high, low) = T::LN_2_PAIR;
    (n, ordered_sum(n.mul_add(-high, x.0), n.mul_add(-low, x.1)))
}

/// `e^r - 1 - r.0`
#[func]
fn tail<T: Real>(r: Pair<T>) -> T {
    (r.0 * r.0).mul_add(exp_series(r.0), r.1.mul_add(r.0, r.1))
}

/// `2^n * e^r`
#[func]
fn assemble<T: Real>(n: T, r: T) -> T {
    scale(exp_series(r).mul_add(r, T::ONE).mul_add(r, T::ONE), n)
}

#[func(__exact)]
pub(super) fn exp<T: Real>(x: T) -> T {
    let x = x.clamp(-limit::<T>(), limit());
    let n = round_product(x, T::LOG2_E);
    let (high, low) = T::LN_2_PAIR;
    assemble(n, n.mul_add(-low, n.mul_add(-high, x)))
}

#[func(__exact)]
pub(super) fn exp2<T: Real>(x: T) -> T {
    let x = x.clamp(-limit::<T>() * T::LOG2_E, limit::<T>() * T::LOG2_E);
    let n = round_product(x, T::ONE);
    assemble(n, (x - n) * T::LN_2)
}

/// `e^x`, closely enough that a result which a float can hold is exact. If the value of `x` is out
/// of range, its correction may be anything.
#[func]
pub(super) fn exp_of_pair<T: Real>(x: Pair<T>) -> T {
    let (n, r) = reduce(if x.0.abs() > limit() { (limit::<T>().copysign(x.0), T::ZERO) } else { x });
    scale(rounded(nudge(ordered_sum(T::ONE, r.0), tail(r))), n)
}

/// `2^-n`, or something as negligible beside 1.
#[func]
fn inverse_power<T: Real>(n: T) -> T {
    two_to(-n.min(T::from_f64(100.0)))
}

/// `n`, and `(e^x - 1) / 2^n`.
#[func]
fn scaled_exp_m1<T: Real>(x: T) -> (T, Pair<T>) {
    let (n, r) = reduce((x, T::ZERO));
    let (whole, lost) = sum(T::ONE, -inverse_power(n));
    (n, nudge(ordered_sum(whole, r.0), tail(r) + lost))
}

#[func(__exact)]
pub(super) fn exp_m1<T: Real>(x: T) -> T {
    let (n, scaled) = scaled_exp_m1(x.clamp(T::from_f64(-40.0), limit()));
    scale(rounded(scaled), n).copysign(x)
}

/// `(e^|x| + sign * e^-|x|) / 2`, without the overflow of its first term.
#[func]
fn half_sum<T: Real>(x: T, sign: T) -> T {
    let (n, r) = reduce((x.abs().clamp(T::ZERO, limit()), T::ZERO));
    let weight = sign * inverse_power(n + n);
    let (whole, lost) = ordered_sum(T::ONE, weight);
    let tails = weight.mul_add(tail((-r.0, -r.1)), tail(r)) + lost;
    scale((T::ONE - weight).mul_add(r.0, whole) + tails, n - T::ONE)
}

#[func(__exact)]
pub(super) fn sinh<T: Real>(x: T) -> T {
    half_sum(x, -T::ONE).copysign(x)
}

#[func(__exact)]
pub(super) fn cosh<T: Real>(x: T) -> T {
    half_sum(x, T::ONE)
}

/// `(e^2x - 1) / (e^2x - 1 + 2)`
#[func(__exact)]
pub(super) fn tanh<T: Real>(x: T) -> T {
    let (n, scaled) = scaled_exp_m1(T::TWO * x.abs().clamp(T::ZERO, T::from_f64(20.0)));
    let above = normalise(scaled);
    rounded(divide(above, nudge(sum(above.0, two_to(T::ONE - n)), above.1))).copysign(x)
}
