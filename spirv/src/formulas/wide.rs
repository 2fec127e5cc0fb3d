//! Works on the halves of 64-bit integers, for the operations that Vulkan has only on 32 bits.

use quadrille_ir::{Pure, Scalar};

use super::term::Term;

/// Returns the low half and the high half, as `u32`s.
fn halves(x: Term) -> [Term; 2] {
    [x, x >> 32].map(|half| half.cast(Scalar::U32))
}

pub(super) fn count_ones(x: Term) -> Term {
    let [low, high] = halves(x).map(|half| half.apply(Pure::CountOnes, &[]));
    x.like(low + high)
}

pub(super) fn leading_zeros(x: Term) -> Term {
    let [low, high] = halves(x).map(|half| half.apply(Pure::LeadingZeros, &[]));
    x.like(high.unless(high.equals(32), low + 32))
}

pub(super) fn reverse_bits(x: Term) -> Term {
    let [low, high] = halves(x).map(|half| half.apply(Pure::ReverseBits, &[]));
    x.like(low) << 32 | high
}

pub(super) fn mul_high<'f>(a: Term<'f>, b: Term<'f>) -> Term<'f> {
    let [[a_low, a_high], [b_low, b_high]] = [a, b].map(|x| halves(x).map(|half| half.cast(Scalar::U64)));
    let first = a_high * b_low + ((a_low * b_low) >> 32);
    let second = a_low * b_high + (first & i128::from(u32::MAX));
    let unsigned = a.like(a_high * b_high + (first >> 32) + (second >> 32));
    if a.ty.is_signed() { unsigned - (a >> 63 & b) - (b >> 63 & a) } else { unsigned }
}
