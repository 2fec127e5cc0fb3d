//! Sine, cosine and tangent.

use super::coefficients::{cos_series, sin_series};
use super::pair::{Pair, divide, normalise, rounded};
use super::real::Real;
use super::reduce::quarter_turns;
use crate::{Int, Number, func};

/// The sine and cosine of a reduced angle. Their corrections can be a tenth of their values.
#[func]
fn near_zero<T: Real>((r, low): Pair<T>) -> (Pair<T>, Pair<T>) {
    let square = r * r;
    let half = r * -T::HALF;
    let parabola = half.mul_add(r, T::ONE);
    let lost = low.mul_add(-r, half.mul_add(r, T::ONE - parabola));
    (
        (r, (square * r).mul_add(sin_series(square), low)),
        (parabola, (square * square).mul_add(cos_series(square), lost)),
    )
}

/// `x`, negated if the top bit of `word` is set.
#[func]
fn flip<T: Real>(x: T, word: T::Bits) -> T {
    T::from_bits(x.to_bits() ^ (word & (-T::ZERO).to_bits()))
}

#[func]
fn is_odd<W: Int>(word: W) -> bool {
    word & W::ONE != W::ZERO
}

#[func(__exact)]
pub(super) fn sin_cos<T: Real>(x: T) -> (T, T) {
    let (quarters, r) = quarter_turns(x.abs());
    let (sin, cos) = near_zero(r);
    let sin = rounded(sin);
    let cos = rounded(cos);
    let (sin, cos) = if is_odd(quarters) { (cos, sin) } else { (sin, cos) };
    let to_top = T::Bits::BITS - 2;
    (flip(sin, (quarters << to_top) ^ x.to_bits()), flip(cos, quarters.wrapping_add(T::Bits::ONE) << to_top))
}

#[func(__exact)]
pub(super) fn sin<T: Real>(x: T) -> T {
    sin_cos(x).0
}

#[func(__exact)]
pub(super) fn cos<T: Real>(x: T) -> T {
    sin_cos(x).1
}

#[func(__exact)]
pub(super) fn tan<T: Real>(x: T) -> T {
    let (quarters, r) = quarter_turns(x.abs());
    let (sin, cos) = near_zero(r);
    let sin = normalise(sin);
    let cos = normalise(cos);
    let (above, below) = if is_odd(quarters) { (cos, sin) } else { (sin, cos) };
    flip(rounded(divide(above, below)), (quarters << (T::Bits::BITS - 1)) ^ x.to_bits())
}
