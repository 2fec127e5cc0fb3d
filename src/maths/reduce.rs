//! Takes whole quarter turns out of an angle.

use super::pair::{Pair, multiply, normalise, nudge, ordered_sum, product};
use super::real::{Real, fraction_of};
use crate::{Int, Number, func};

/// `q` and `r` such that `x = q * π/2 + r`, with `|r| <= 0.795`. Only the low two bits of `q` count.
/// `x` must not be negative.
#[func]
pub(super) fn quarter_turns<T: Real>(x: T) -> (T::Bits, Pair<T>) {
    let (first, second, third) = T::HALF_PI_PARTS;
    let shifted = x.mul_add(T::FRAC_2_PI, T::ROUNDER);
    let n = shifted - T::ROUNDER;
    let middle = product(n, -second);
    let r = nudge(ordered_sum(n.mul_add(-first, x), middle.0), n.mul_add(-third, middle.1));
    // Up to here, three parts of π/2 are enough even for the floats nearest to its multiples.
    let limit = T::from_i64(if T::IS_DOUBLE { 1 << 40 } else { 1 << 17 });
    if (x >= limit) & (x < T::INFINITY) { of_huge(x) } else { (shifted.to_bits(), r) }
}

/// The method of Payne and Hanek. `x` is an integer times a power of two, so the leading digits of
/// 2/π add only whole turns to `x * 2/π`. The three words after those give it in fixed point.
#[func]
fn of_huge<T: Real>(x: T) -> (T::Bits, Pair<T>) {
    std::hint::cold_path();
    let width = T::Bits::BITS;
    let digits = T::FRACTION_BITS;
    let one = T::Bits::ONE;
    let integer = fraction_of::<T>(x.to_bits()) | (one << digits);
    let exponent: u64 = (x.to_bits() >> digits).into();
    let start = exponent as u32 + width - 2 - T::BIAS - digits;
    let (a, b, c) = digits_from::<T>(start);

    let (low, carry) = integer.wrapping_mul(b).overflowing_add(high_product(integer, c));
    let high = integer.wrapping_mul(a).wrapping_add(high_product(integer, b));
    // Half a quarter turn is added here and taken off below, which rounds to the nearest.
    let high = high.wrapping_add(if carry { one } else { T::Bits::ZERO }).wrapping_add(one << (width - 3));
    let upper = as_fraction::<T>(join(high, low, 2)) - T::HALF;
    let middle = as_fraction::<T>(join(high, low, 2 + digits)) * T::EPSILON;
    let lower = as_fraction::<T>(low << (2 + 2 * digits - width)) * (T::EPSILON * T::EPSILON);
    let turns = normalise(nudge(ordered_sum(upper, middle), lower));
    (high >> (width - 2), normalise(multiply(turns, (T::HALF_PI_PARTS.0, T::HALF_PI_PARTS.1))))
}

/// Three words of the table of 2/π, from the bit `start`. They are selected rather than loaded,
/// since LLVM takes longer over a vector's loads than over all the rest of a sine.
#[func]
fn digits_from<T: Real>(start: u32) -> (T::Bits, T::Bits, T::Bits) {
    let at = start / T::Bits::BITS;
    let shift = start % T::Bits::BITS;
    let a = in_row::<T>(at, 0);
    let b = in_row::<T>(at, 1);
    let c = in_row::<T>(at, 2);
    let d = in_row::<T>(at, 3);
    let e = in_row::<T>(at, 4);
    let f = in_row::<T>(at, 5);
    let g = in_row::<T>(at, 6);
    let (a, b, c, d, e) = if at & 2 == 0 { (a, b, c, d, e) } else { (c, d, e, f, g) };
    let (a, b, c, d) = if at & 1 == 0 { (a, b, c, d) } else { (b, c, d, e) };
    (join(a, b, shift), join(b, c, shift), join(c, d, shift))
}

/// The table's word at `k + at / 4 * 4`. What would lie past its end is never used.
#[func]
fn in_row<T: Real>(at: u32, k: usize) -> T::Bits {
    let table = T::TWO_OVER_PI_WORDS;
    let last = T::TWO_OVER_PI_WORDS.len() - 1;
    let early = if at < 4 { table[k] } else { table[last.min(k + 4)] };
    if !T::IS_DOUBLE {
        return early;
    }
    let middle = if at < 12 { table[last.min(k + 8)] } else { table[last.min(k + 12)] };
    let late = if at < 16 { middle } else { table[last.min(k + 16)] };
    if at < 8 { early } else { late }
}

/// The word that starts `shift` bits into `high` and runs on into `low`.
#[func]
fn join<W: Int>(high: W, low: W, shift: u32) -> W {
    (high << shift) | ((low >> 1) >> (W::BITS - 1 - shift))
}

/// The upper word of the full product of two unsigned words.
#[func]
fn high_product<W: Int>(a: W, b: W) -> W {
    let half = W::BITS / 2;
    let mask = W::MAX >> half;
    let a_high = a >> half;
    let a_low = a & mask;
    let b_high = b >> half;
    let b_low = b & mask;
    let first = a_high * b_low + ((a_low * b_low) >> half);
    let second = a_low * b_high + (first & mask);
    a_high * b_high + (first >> half) + (second >> half)
}

/// The leading bits of a word, read as the digits after a binary point.
#[func]
fn as_fraction<T: Real>(word: T::Bits) -> T {
    T::from_bits(T::ONE.to_bits() | (word >> (T::Bits::BITS - T::FRACTION_BITS))) - T::ONE
}
