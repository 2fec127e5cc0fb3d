//! Computes what Vulkan's instructions do not promise, from those that it does.
//!
//! Vulkan allows a quotient or a root to be a few units in the last place off, and in an `f64` to have only the digits of an
//! `f32`. It counts bits only in 32-bit integers, and need not fuse a multiply-add. Each [`Routine`] here makes up for one of those.
//!
//! A routine is a [`Formula`], which is a list of the IR's pure operations with no branch. The emitter translates that list, and the
//! tests evaluate it. In a formula, a fast division or root stands for the device's own instruction, with its error.

mod exact;
mod fused;
mod half;
mod term;
#[cfg(test)]
mod tests;
mod wide;

use quadrille_ir::Scalar;

pub(crate) use self::term::{Formula, Node};

/// Something that a module computes by a formula, in a function of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Routine {
    /// `a / b` of floats, computed with integers.
    Quotient,
    /// The square root, computed with integers.
    Root,
    /// `a * b + c` rounded once, computed with integers.
    MulAdd,
    /// Whether an `f32` is positive, and so far from the ends of its range that the next two routines can take it.
    IsModerate,
    /// `a / b` of `f32`s of moderate size, by fused multiply-adds.
    FusedQuotient,
    /// The square root of such an `f32`, by fused multiply-adds.
    FusedRoot,
    /// `a / b` of `f32`s, with the device's error, over the whole range.
    FastQuotient,
    /// The nearest integer to an `f64`, or the even one of two. Lavapipe's instruction rounds 1.5 to 1.
    RoundEven,
    HalfToSingle,
    SingleToHalf,
    /// The four operations of the same names, on 64 bits.
    CountOnes,
    LeadingZeros,
    ReverseBits,
    MulHigh,
}

impl Routine {
    /// Returns the formula for operands of these types.
    pub fn formula(self, params: &[Scalar]) -> Formula {
        Formula::new(params, |args| match self {
            Self::Quotient => exact::quotient(args[0], args[1]),
            Self::Root => exact::root(args[0]),
            Self::MulAdd => exact::mul_add(args[0], args[1], args[2]),
            Self::IsModerate => fused::is_moderate(args[0]),
            Self::FusedQuotient => fused::quotient(args[0], args[1]),
            Self::FusedRoot => fused::root(args[0]),
            Self::FastQuotient => fused::fast_quotient(args[0], args[1]),
            Self::RoundEven => exact::round_even(args[0]),
            Self::HalfToSingle => half::to_single(args[0]),
            Self::SingleToHalf => half::from_single(args[0]),
            Self::CountOnes => wide::count_ones(args[0]),
            Self::LeadingZeros => wide::leading_zeros(args[0]),
            Self::ReverseBits => wide::reverse_bits(args[0]),
            Self::MulHigh => wide::mul_high(args[0], args[1]),
        })
    }
}
