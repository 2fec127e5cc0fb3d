//! Powers and roots.

use super::coefficients::inverse_cbrt_estimate;
use super::exp::exp_of_pair;
use super::log::precise_ln;
use super::pair::{Pair, divide, multiply, normalise, ordered_sum, product, rounded};
use super::real::{Real, round_product, scale, split, two_to, undefined_at, unit_near};
use crate::func;

/// `|x|^y`. It is 1 if `|x|` is 1 or `y` is 0, even if the other is NaN.
#[func]
fn magnitude<T: Real>(x: T, y: Pair<T>) -> T {
    let result = exp_of_pair(multiply(precise_ln(x.abs()), y));
    if (x.abs() == T::ONE) | (y.0 == T::ZERO) { T::ONE } else { result }
}

#[func(__exact)]
pub(super) fn powf<T: Real>(x: T, y: T) -> T {
    let size = magnitude(x, (y, T::ZERO));
    let half = y * T::HALF;
    let whole = y.trunc() == y;
    let signed = if whole & (half.trunc() != half) { size.copysign(x) } else { size };
    if !whole & (x < T::ZERO) & (x > T::NEG_INFINITY) { undefined_at(x) } else { signed }
}

/// From `x^(n >> (bit + 1))` to `x^(n >> bit)`.
#[func]
fn take_bit<T: Real>(power: Pair<T>, x: T, n: u32, bit: u32) -> Pair<T> {
    if n >> bit <= 1 {
        return (x, T::ZERO);
    }
    let square = multiply(power, power);
    if (n >> bit) & 1 == 0 { square } else { multiply(square, (x, T::ZERO)) }
}

/// `|x|^n` for `|n|` from 1 to 31, by squaring the significand, which cannot leave the range.
#[func]
fn small_power<T: Real>(x: T, n: i32) -> T {
    let (m, e) = split(x.abs());
    let count = n.unsigned_abs();
    let power = take_bit(take_bit((m, T::ZERO), m, count, 3), m, count, 2);
    let power = take_bit(take_bit(power, m, count, 1), m, count, 0);
    let power = rounded(if n < 0 { divide((T::ONE, T::ZERO), normalise(power)) } else { power });
    let limit = T::from_i64(2 * (T::BIAS as i64 - 1));
    let result = scale(power, (e * T::from_i64(n as i64)).clamp(-limit, limit));
    let inverse = if x == T::ZERO { T::INFINITY } else { x.abs().clamp(T::ZERO, T::ZERO) };
    let special = if n < 0 { inverse } else { x.abs() };
    if (x != T::ZERO) & x.is_finite() { result } else { special }
}

#[func(__exact)]
pub(super) fn powi<T: Real>(x: T, n: i32) -> T {
    // Plain products are accurate enough this far, and no further.
    match n {
        -1 => return x.recip(),
        0 => return T::ONE,
        1 => return x,
        2 => return x * x,
        3 => return x * x * x,
        4 => return (x * x) * (x * x),
        _ => {}
    }
    let size = if n.unsigned_abs() < 32 {
        small_power(x, n)
    } else {
        // An `f32` cannot hold every exponent.
        magnitude(x, ordered_sum(T::from_i64((n & !0xff) as i64), T::from_i64((n & 0xff) as i64)))
    };
    if n & 1 == 0 { size } else { size.copysign(x) }
}

/// Newton's method, on the reciprocal of the root so as to need no division.
#[func(__exact)]
pub(super) fn cbrt<T: Real>(x: T) -> T {
    let (m, e) = split(x.abs());
    let third = T::THIRD_PAIR.0;
    let thirds = round_product(e, third);
    let left = thirds.mul_add(T::from_f64(-3.0), e);
    let cube = m * two_to(left);
    let cbrt_2 = T::from_f64(1.259_921);
    let factor = if left < T::ZERO { cbrt_2 } else { cbrt_2.recip() };
    let inverse = inverse_cbrt_estimate(m) * if left == T::ZERO { T::ONE } else { factor };
    let inverse = match T::IS_DOUBLE {
        true => (inverse * third).mul_add((inverse * inverse).mul_add(-inverse * cube, T::ONE), inverse),
        false => inverse,
    };
    let root = inverse * inverse * cube;
    let square = product(root, root);
    let missing = square.1.mul_add(-root, square.0.mul_add(-root, cube));
    let result = (missing.mul_add(inverse * inverse * third, root) * two_to(thirds)).copysign(x);
    if (x != T::ZERO) & x.is_finite() { result } else { x }
}

#[func(__exact)]
pub(super) fn hypot<T: Real>(x: T, y: T) -> T {
    let (small, large) = if x.abs() < y.abs() { (x, y) } else { (y, x) };
    let (unit, inverse) = unit_near(large);
    let small = small * inverse;
    let large = large * inverse;
    let result = large.mul_add(large, small * small).sqrt() * unit;
    // Even if the other is NaN.
    if x.is_infinite() | y.is_infinite() { T::INFINITY } else { result }
}
