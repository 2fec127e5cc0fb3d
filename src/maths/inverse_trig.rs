//! Inverse trigonometric functions, as whole eighths of a turn plus a small angle.

use super::coefficients::{asin_series, atan_series};
use super::pair::{Pair, divide, multiply, nudge, ordered_sum, rounded};
use super::real::{Real, unit_near};
use crate::func;

/// `eighths * π/4 + factor * angle`, where `factor` is a power of two with either sign.
#[func]
fn assemble<T: Real>(eighths: T, factor: T, angle: Pair<T>) -> T {
    let whole = multiply((eighths * T::HALF, T::ZERO), (T::HALF_PI_PARTS.0, T::HALF_PI_PARTS.1));
    rounded(nudge(ordered_sum(whole.0, factor * angle.0), factor.mul_add(angle.1, whole.1)))
}

/// Whether `|x|` is over a half. If so the angle is `acos(|x|) / 2`, and otherwise `asin(|x|)`.
#[func]
fn small_arc<T: Real>(x: T) -> (bool, Pair<T>) {
    let steep = x.abs() > T::HALF;
    let versed = x.abs().mul_add(-T::HALF, T::HALF);
    let root = versed.sqrt();
    let (sine, square) = if steep { (root, versed) } else { (x.abs(), x * x) };
    (steep, (sine, sine * square * asin_series(square)))
}

#[func(__exact)]
pub(super) fn asin<T: Real>(x: T) -> T {
    let (steep, angle) = small_arc(x);
    let (eighths, factor) = if steep { (T::TWO, -T::TWO) } else { (T::ZERO, T::ONE) };
    assemble(eighths, factor, angle).copysign(x)
}

#[func(__exact)]
pub(super) fn acos<T: Real>(x: T) -> T {
    let (steep, angle) = small_arc(x);
    let double = T::TWO.copysign(x);
    let (eighths, factor) = if steep { (T::TWO - double, double) } else { (T::TWO, double * -T::HALF) };
    assemble(eighths, factor, angle)
}

#[func(__exact)]
pub(super) fn atan<T: Real>(x: T) -> T {
    atan2(x, T::ONE)
}

/// Two sides in the same ratio, with the larger near 1. A NaN stays.
#[func]
fn moderate<T: Real>(small: T, large: T) -> (T, T) {
    let inverse = unit_near(large).1;
    let beside_infinity = if small == T::INFINITY { T::ONE } else { small * T::ZERO };
    let small = if large == T::INFINITY { beside_infinity } else { small * inverse };
    (small, if (large == T::INFINITY) | (large == T::ZERO) { T::ONE } else { large * inverse })
}

#[func(__exact)]
pub(super) fn atan2<T: Real>(y: T, x: T) -> T {
    let steep = y.abs() > x.abs();
    let (small, large) = if steep { (x.abs(), y.abs()) } else { (y.abs(), x.abs()) };
    let (small, large) = moderate(small, large);
    // Near the diagonal, the angle is measured from there. The difference is then exact.
    let eighths = if small + small > large { T::ONE } else { T::ZERO };
    let (slope, low) = divide((eighths.mul_add(-large, small), T::ZERO), ordered_sum(large, eighths * small));
    let square = slope * slope;
    let angle = (slope, (slope * square).mul_add(atan_series(square), low.mul_add(-square, low)));
    let (eighths, factor) = if steep { (T::TWO - eighths, -T::ONE) } else { (eighths, T::ONE) };
    let (eighths, factor) =
        if x.is_sign_negative() { (T::from_f64(4.0) - eighths, -factor) } else { (eighths, factor) };
    assemble(eighths, factor, angle).copysign(y)
}
