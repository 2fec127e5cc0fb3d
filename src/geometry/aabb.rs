//! Defines [`Aabb`], and measures how far a box is from a point or along a ray.

use crate::prelude::*;

/// A box whose sides are parallel to the axes, in `D` dimensions. It includes its sides.
///
/// It is empty if `min` is above `max` on any axis, or if it holds a NaN.
#[derive(Clone, Copy, Debug, PartialEq, KernelValue)]
pub struct Aabb<T: Float = f32, const D: usize = 3> {
    /// The least coordinates.
    pub min: Vector<T, D>,
    /// The greatest coordinates.
    pub max: Vector<T, D>,
}

/// Returns `a` if it is above `b`, and otherwise `b`. Unlike `max`, that is one instruction on a CPU.
#[func]
pub(super) fn higher<T: Float>(a: T, b: T) -> T {
    if a > b { a } else { b }
}

#[func]
pub(super) fn lower<T: Float>(a: T, b: T) -> T {
    if a < b { a } else { b }
}

#[func]
impl<T: Float, const D: usize> Aabb<T, D> {
    /// The box that holds nothing. Its [`union`](Self::union) with another box is that box.
    pub const EMPTY: Self = Self { min: Vector::<T, D>::INFINITY, max: Vector::<T, D>::NEG_INFINITY };

    /// Returns the box with these corners.
    pub fn new(min: Vector<T, D>, max: Vector<T, D>) -> Self {
        Self { min, max }
    }

    /// Returns the box around a sphere.
    pub fn around(centre: Vector<T, D>, radius: T) -> Self {
        Self { min: centre - radius, max: centre + radius }
    }

    /// Returns whether it holds no point.
    pub fn is_empty(self) -> bool {
        !self.min.cmple(self.max).all()
    }

    /// Returns the smallest box that holds both.
    #[must_use]
    pub fn union(self, other: Self) -> Self {
        Self { min: self.min.min(other.min), max: self.max.max(other.max) }
    }

    /// Returns whether the two boxes have a point in common.
    pub fn overlaps(self, other: Self) -> bool {
        !self.is_empty() & !other.is_empty() & self.meets(other)
    }

    /// Returns the point halfway between its corners.
    pub fn centre(self) -> Vector<T, D> {
        let half = T::from_f64(0.5);
        self.min * half + self.max * half
    }

    /// Does what [`overlaps`](Self::overlaps) does, for boxes that are not empty.
    pub(super) fn meets(self, other: Self) -> bool {
        let mut meets = true;
        #[unroll]
        for axis in 0..D {
            meets &= (self.min[axis] <= other.max[axis]) & (other.min[axis] <= self.max[axis]);
        }
        meets
    }
}

/// Returns the square of the distance from a finite `point` to a box. It is infinite for [`Aabb::EMPTY`]. With a `period`,
/// space repeats, and both must lie within one period.
#[func(__exact)]
pub(super) fn distance_squared<T: Float, const D: usize>(
    aabb: Aabb<T, D>,
    point: Vector<T, D>,
    period: Option<Vector<T, D>>,
) -> T {
    let mut sum = T::ZERO;
    #[unroll]
    for axis in 0..D {
        let below = aabb.min[axis] - point[axis];
        let above = point[axis] - aabb.max[axis];
        let mut gap = higher(higher(below, above), T::ZERO);
        if let Some(period) = period {
            gap = lower(period[axis] + lower(below, above), gap);
        }
        sum += gap * gap;
    }
    sum
}

#[func(__exact)]
pub(super) fn reciprocals<T: Float, const D: usize>(direction: Vector<T, D>) -> Vector<T, D> {
    direction.map(|x| T::ONE / x)
}

/// Returns where a ray enters a box, in units of its direction, or infinity if it misses. `inverse` is the reciprocal of
/// that direction.
///
/// The box is first widened by more than rounding can move it, here or in the test of a triangle. So no hit is lost.
#[func(__exact)]
pub(super) fn ray_entry<T: Float, const D: usize>(aabb: Aabb<T, D>, origin: Vector<T, D>, inverse: Vector<T, D>) -> T {
    let low = aabb.min - origin;
    let high = aabb.max - origin;
    let mut reach = T::MIN_POSITIVE / T::EPSILON;
    #[unroll]
    for axis in 0..D {
        reach = higher(higher(high[axis], -low[axis]), reach);
    }
    let margin = reach * (T::from_f64(8.0) * T::EPSILON);
    let mut near = T::ZERO;
    let mut far = T::INFINITY;
    #[unroll]
    for axis in 0..D {
        let first = (low[axis] - margin) * inverse[axis];
        let second = (high[axis] + margin) * inverse[axis];
        let is_rising = inverse[axis] > T::ZERO;
        near = higher(if is_rising { first } else { second }, near);
        far = lower(if is_rising { second } else { first }, far);
    }
    if near <= far { near } else { T::INFINITY }
}
