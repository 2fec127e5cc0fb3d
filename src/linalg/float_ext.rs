//! Defines [`FloatExt`], which gives floats the interpolations that vectors have.

use crate::{Float, func};

/// The methods that [glam](https://docs.rs/glam) adds to `f32` and `f64`. Every [`Float`] has them.
///
/// ```
/// use quadrille::prelude::*;
///
/// assert_eq!(2.0_f32.lerp(4.0, 0.25), 2.5);
/// assert_eq!(20.0_f32.remap(0.0, 100.0, 32.0, 212.0), 68.0);
/// ```
#[func]
pub trait FloatExt: Sized {
    /// Returns the number that is `self` at `s` = 0 and `rhs` at `s` = 1.
    fn lerp(self, rhs: Self, s: Self) -> Self;

    /// Returns the `s` for which `a.lerp(b, s)` is `v`. `a` and `b` must differ.
    fn inverse_lerp(a: Self, b: Self, v: Self) -> Self;

    /// Returns the number that is to `out_start` and `out_end` as `self` is to `in_start` and `in_end`.
    fn remap(self, in_start: Self, in_end: Self, out_start: Self, out_end: Self) -> Self;

    /// Returns 0 up to `edge0` and 1 from `edge1` on. In between it follows a cubic that is level at both edges.
    fn smoothstep(self, edge0: Self, edge1: Self) -> Self;

    /// Returns 0 if `value` is less than `self`, and otherwise 1.
    fn step(self, value: Self) -> Self;

    /// Returns `self` clamped between 0 and 1.
    fn saturate(self) -> Self;

    /// Returns `self - self.floor()`.
    fn fract_gl(self) -> Self;

    /// Returns the number at `distance` on the way to `rhs`, and no further than it.
    fn move_towards(self, rhs: Self, distance: Self) -> Self;
}

#[func]
impl<T: Float> FloatExt for T {
    fn lerp(self, rhs: Self, s: Self) -> Self {
        self * (T::ONE - s) + rhs * s
    }

    fn inverse_lerp(a: Self, b: Self, v: Self) -> Self {
        (v - a) / (b - a)
    }

    fn remap(self, in_start: Self, in_end: Self, out_start: Self, out_end: Self) -> Self {
        out_start.lerp(out_end, T::inverse_lerp(in_start, in_end, self))
    }

    fn smoothstep(self, edge0: Self, edge1: Self) -> Self {
        ease(T::inverse_lerp(edge0, edge1, self).saturate())
    }

    fn step(self, value: Self) -> Self {
        if value < self { T::ZERO } else { T::ONE }
    }

    fn saturate(self) -> Self {
        self.clamp(T::ZERO, T::ONE)
    }

    fn fract_gl(self) -> Self {
        self - self.floor()
    }

    fn move_towards(self, rhs: Self, distance: Self) -> Self {
        let gap = rhs - self;
        if gap.abs() <= distance { rhs } else { self + distance * gap.signum() }
    }
}

/// Returns the cubic of `smoothstep`, for a `t` from 0 to 1.
#[func]
pub(super) fn ease<T: Float>(t: T) -> T {
    t * t * (T::from_f64(3.0) - (t + t))
}
