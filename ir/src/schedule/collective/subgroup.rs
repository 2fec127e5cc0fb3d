//! Builds reductions and scans within a GPU's subgroup, from shuffles and votes. Every lane must run this code.

use super::identity;
use crate::builder::Builder;
use crate::{Op, Pure, Rmw, Scalar, Value};

/// A thread's place in its subgroup.
#[derive(Clone, Copy)]
pub struct Subgroup {
    pub lane: Value,
    pub width: u32,
}

impl Subgroup {
    /// Combines the values of all the lanes by `op`, and gives every lane the total.
    pub fn reduce(self, b: &mut Builder, op: Rmw, value: Value) -> Value {
        if self.width > 1 && b.ty(value) == Scalar::Bool && op != Rmw::Xor {
            let deciding = if op == Rmw::And { b.not(value) } else { value };
            let decided = any(b, deciding);
            return if op == Rmw::And { b.not(decided) } else { decided };
        }
        (0..self.width.ilog2()).fold(value, |value, level| {
            let partner = b.with(Pure::Xor, self.lane, 1u32 << level);
            let other = shuffle(b, value, partner);
            b.combine(op, value, other)
        })
    }

    /// Returns the sum over this lane and the lanes before it.
    ///
    /// At each level, the upper half of a span of lanes adds the sum that ends the lower half. Rounding keeps the order
    /// of sums that have the same addend, so a scan of floats that are not negative never decreases.
    pub fn scan(self, b: &mut Builder, value: Value) -> Value {
        (0..self.width.ilog2()).fold(value, |sum, level| {
            let half = 1u32 << level;
            let start = b.with(Pure::And, self.lane, self.width - 2 * half);
            let last_of_lower = b.with(Pure::Or, start, half - 1);
            let earlier = shuffle(b, sum, last_of_lower);
            let more = b.add(earlier, sum);
            let is_upper = b.lt(last_of_lower, self.lane);
            b.select(is_upper, more, sum)
        })
    }

    /// Returns the value of the lane `delta` below this lane, or the identity of addition if there is no such lane.
    pub fn addend_below(self, b: &mut Builder, value: Value, delta: u32) -> Value {
        let source = b.with(Pure::Sub, self.lane, delta);
        let none = b.with(Pure::Lt, self.lane, delta);
        let source = b.with(Pure::And, source, self.width - 1);
        let found = shuffle(b, value, source);
        let nothing = identity(b, Rmw::Add, b.ty(value));
        b.select(none, nothing, found)
    }
}

/// Returns whether `condition` holds in some lane.
pub fn any(b: &mut Builder, condition: Value) -> Value {
    let votes = b.value(Op::Ballot, &[condition], Scalar::U64);
    b.with(Pure::Ne, votes, 0)
}

/// Returns the `value` that another lane holds. It can have any type, and is moved 32 bits at a time.
pub fn shuffle(b: &mut Builder, value: Value, lane: Value) -> Value {
    let ty = b.ty(value);
    let lane = b.cast(lane, Scalar::U32);
    let bits = to_bits(b, value);
    let word = b.ty(bits);
    let moved = (0..ty.bytes().div_ceil(4)).fold(b.int(word, 0), |moved, number| {
        let part = b.with(Pure::Shr, bits, 32 * number);
        let part = b.cast(part, Scalar::U32);
        let part = b.value(Op::Shuffle, &[part, lane], Scalar::U32);
        let part = b.cast(part, word);
        let part = b.with(Pure::Shl, part, 32 * number);
        b.or(moved, part)
    });
    from_bits(b, moved, ty)
}

/// Returns the bits of `value` as an unsigned integer of the same size.
pub fn to_bits(b: &mut Builder, value: Value) -> Value {
    match b.ty(value) {
        Scalar::Bool => b.cast(value, Scalar::U8),
        ty => b.pure(Pure::Bitcast(ty.unsigned()), &[value]),
    }
}

/// Undoes [`to_bits`]. `bits` is an integer that is at least as wide as `ty`.
pub fn from_bits(b: &mut Builder, bits: Value, ty: Scalar) -> Value {
    if ty == Scalar::Bool {
        return b.with(Pure::Ne, bits, 0);
    }
    let bits = b.cast(bits, ty.unsigned());
    b.pure(Pure::Bitcast(ty), &[bits])
}
