//! Converts between `f32` and the bits of an `f16`. Vulkan's own conversions may round either way, and may flush denormals.
//!
//! Between 0.5 and 1, the last place of an `f32` is worth the least `f16`. So a sum with 0.5 turns a denormal `f16` into its bits.

use quadrille_ir::Scalar;

use super::term::Term;

const SIGN: i128 = 0x8000;
const INFINITY: i128 = 0x7c00;
const NAN: i128 = 0x7e00;
/// The difference between the biases of the two exponents, in its place in an `f32`.
const REBIAS: i128 = (127 - 15) << 23;
/// How many more bits of fraction an `f32` has.
const EXTRA_BITS: i128 = 13;

fn bits_of(single: f32) -> i128 {
    single.to_bits().into()
}

pub(super) fn to_single(half: Term) -> Term {
    let bits = half.bitcast(Scalar::U16).cast(Scalar::U32);
    let size = bits & (SIGN - 1);
    let denormal = ((size | bits_of(0.5)).bitcast(Scalar::F32) - 0.5).bitcast(Scalar::U32);
    let normal = (size << EXTRA_BITS) + REBIAS;
    let size = normal.unless(!size.below(INFINITY), normal + REBIAS).unless(size.below(0x400), denormal);
    (size | (bits & SIGN) << 16).bitcast(Scalar::F32)
}

pub(super) fn from_single(single: Term) -> Term {
    let bits = single.bitcast(Scalar::U32);
    let size = bits & i128::from(i32::MAX);
    let denormal = (size.bitcast(Scalar::F32) + 0.5).bitcast(Scalar::U32) - bits_of(0.5);
    // Just under half a place rounds to the nearest, and 1 more for an odd result breaks ties to even.
    let normal = (size + ((size >> EXTRA_BITS) & 1) + ((1 << (EXTRA_BITS - 1)) - 1) - REBIAS) >> EXTRA_BITS;
    let result = normal
        .unless(size.at_most(bits_of(1.0 / 16384.0)), denormal)
        .unless(!size.at_most(bits_of(65536.0)), INFINITY)
        .unless(!size.at_most(bits_of(f32::INFINITY)), NAN);
    (result | (bits >> 16) & SIGN).cast(Scalar::U16).bitcast(Scalar::F16)
}
