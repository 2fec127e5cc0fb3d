//! Applies std's methods of floats to each component of a vector.

use std::array::from_fn;

use super::float_ext::ease;
use super::public::Vector;
use crate::{Float, func};

macro_rules! each_component {
    ($($method:ident)*) => {
        #[func]
        impl<T: Float, const N: usize> Vector<T, N> {$(
            #[doc = concat!("std's `", stringify!($method), "` of each component.")]
            pub fn $method(self) -> Self {
                Self(from_fn(|i| self.0[i].$method()))
            }
        )*}
    };
}

each_component!(floor ceil round trunc fract recip sqrt exp exp2 ln log2 sin cos);

#[func]
impl<T: Float, const N: usize> Vector<T, N> {
    /// NaN in every component.
    pub const NAN: Self = Self([T::NAN; N]);
    /// Infinity in every component.
    pub const INFINITY: Self = Self([T::INFINITY; N]);
    /// Negative infinity in every component.
    pub const NEG_INFINITY: Self = Self([T::NEG_INFINITY; N]);

    /// Returns `self - self.floor()`.
    pub fn fract_gl(self) -> Self {
        self - self.floor()
    }

    /// Returns the sine and the cosine of each component.
    pub fn sin_cos(self) -> (Self, Self) {
        let pairs = self.map(|angle| angle.sin_cos());
        (pairs.map(|pair| pair.0), pairs.map(|pair| pair.1))
    }

    /// Returns each component to the power `n`.
    pub fn powf(self, n: T) -> Self {
        Self(from_fn(|i| self.0[i].powf(n)))
    }

    /// Returns each component with the sign of that of `rhs`.
    pub fn copysign(self, rhs: Self) -> Self {
        Self(from_fn(|i| self.0[i].copysign(rhs.0[i])))
    }

    /// Returns `self * a + b`, rounded once.
    pub fn mul_add(self, a: Self, b: Self) -> Self {
        Self(from_fn(|i| self.0[i].mul_add(a.0[i], b.0[i])))
    }

    /// Returns each component clamped between 0 and 1.
    pub fn saturate(self) -> Self {
        self.clamp(Self::ZERO, Self::ONE)
    }

    /// Returns 0 where `rhs` is less than `self`, and 1 elsewhere.
    pub fn step(self, rhs: Self) -> Self {
        Self::select(rhs.cmplt(self), Self::ZERO, Self::ONE)
    }

    /// Returns [`smoothstep`](crate::FloatExt::smoothstep) of each component, which rises from 0 at `edge0` to 1 at
    /// `edge1`.
    pub fn smoothstep(self, edge0: Self, edge1: Self) -> Self {
        ((self - edge0) / (edge1 - edge0)).saturate().map(ease)
    }

    /// Returns which components are finite.
    pub fn is_finite_mask(self) -> Vector<bool, N> {
        Vector(from_fn(|i| self.0[i].is_finite()))
    }

    /// Returns which components are NaN.
    pub fn is_nan_mask(self) -> Vector<bool, N> {
        Vector(from_fn(|i| self.0[i].is_nan()))
    }

    /// Returns whether every component is finite.
    pub fn is_finite(self) -> bool {
        self.is_finite_mask().all()
    }

    /// Returns whether some component is NaN.
    pub fn is_nan(self) -> bool {
        self.is_nan_mask().any()
    }

    /// Returns whether no pair of components differs by more than `max_abs_diff`.
    pub fn abs_diff_eq(self, rhs: Self, max_abs_diff: T) -> bool {
        (self - rhs).abs().cmple(Self::splat(max_abs_diff)).all()
    }
}
