//! Corrects the device's quotient or root of an `f32` with fused multiply-adds, which is quicker than `exact.rs` where it applies.
//!
//! One of Newton's steps makes the guess one of the two floats around the true result. The remainder of such a float is exact, so
//! the remainders tell which of the two is nearer.

use quadrille_ir::{Pure, Scalar};

use super::term::Term;

/// The greatest power of two in a moderate number, or in its inverse. No quotient or remainder of those is a denormal.
const MODERATE: i128 = 60;

pub(super) fn is_moderate(x: Term) -> Term {
    (x.bitcast(Scalar::U32) - ((127 - MODERATE) << 23)).below((2 * MODERATE) << 23)
}

/// Returns the float whose magnitude is so many steps above that of `x`.
fn stepped<'f>(x: Term<'f>, steps: Term<'f>) -> Term<'f> {
    (x.bitcast(Scalar::I32) + steps).bitcast(x.ty)
}

pub(super) fn quotient<'f>(a: Term<'f>, b: Term<'f>) -> Term<'f> {
    let remainder = |result: Term<'f>| (-b).mul_add(result, a);
    let inverse = b.like(1.0).roughly_over(b);
    let guess = a * inverse;
    let near = remainder(guess).mul_add(inverse, guess);
    let left = remainder(near);
    // The remainder has the sign of the dividend if the magnitude is too small.
    let other = stepped(near, (left.bitcast(Scalar::I32) ^ a.bitcast(Scalar::I32)) >> 31 | 1);
    near.unless(remainder(other).apply(Pure::Abs, &[]).below(left.apply(Pure::Abs, &[])), other)
}

/// Ends with Tuckerman's test: a root is the nearest if `x` lies between its products with its two neighbours.
pub(super) fn root(x: Term) -> Term {
    let guess = x.apply(Pure::FastSqrt, &[]);
    let near = (-guess).mul_add(guess, x).mul_add(x.like(0.5).roughly_over(guess), guess);
    let [lower, upper] = [-1, 1].map(|steps: i128| (near.bitcast(Scalar::I32) + steps).bitcast(x.ty));
    near.unless((-lower).mul_add(near, x).at_most(0.0), lower).unless(!(-upper).mul_add(near, x).at_most(0.0), upper)
}

/// Scales a divisor that is near an end of the range, where Vulkan promises no accuracy.
pub(super) fn fast_quotient<'f>(a: Term<'f>, b: Term<'f>) -> Term<'f> {
    let size = b.apply(Pure::Abs, &[]);
    let scale = b
        .like(1.0)
        .unless(size.below(0.5f64.powi(96)), 2f64.powi(32))
        .unless(!size.below(2f64.powi(96)), 0.5f64.powi(32));
    a.roughly_over(b * scale) * scale
}
