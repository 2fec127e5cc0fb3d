//! Defines [`Vector`], and the methods that it has for every length and every type of number.

use std::array::from_fn;
use std::ops::{Index, IndexMut, Neg};

use super::element::Std;
use super::public::Matrix;
use crate::{KernelValue, Number, func};

/// A column of `N` components, tightly packed, with the methods of [glam](https://docs.rs/glam)'s vectors.
///
/// `v[i]` is a component, and so are `v.x`, `v.y`, `v.z` and `v.w` if `N` is 2, 3 or 4. Operators work on each
/// component, and take a scalar on either side. In a parallel loop, `+=` and `-=` are atomic for each component of an
/// array's element, and they, `s = s.min(v)` and `s = s.max(v)` reduce into an outer variable.
///
/// ```
/// use quadrille::prelude::*;
///
/// let v = 2.0 * Vec3::X.cross(Vec3::Y) + vec3(1.0, 2.0, 0.0);
/// assert_eq!((v.z, v[0], v.length()), (2.0, 1.0, 3.0));
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash, KernelValue)]
#[__components(Entries)]
#[repr(transparent)]
pub struct Vector<T, const N: usize>(pub(super) [T; N]);

#[func]
impl<T: KernelValue, const N: usize> Vector<T, N> {
    /// Returns the vector with these components.
    pub const fn from_array(items: [T; N]) -> Self {
        Self(items)
    }

    /// Returns the components.
    pub const fn to_array(self) -> [T; N] {
        self.0
    }

    /// Returns the vector with `value` in every component.
    pub const fn splat(value: T) -> Self {
        Self([value; N])
    }

    /// Returns the vector whose component `i` is `item(i)`.
    pub fn from_fn(item: impl FnMut(usize) -> T) -> Self {
        Self(from_fn(item))
    }

    /// Returns the results of `change` on each component.
    pub fn map<U: KernelValue>(self, mut change: impl FnMut(T) -> U) -> Vector<U, N> {
        Vector(from_fn(|i| change(self.0[i])))
    }

    /// Returns each component from `if_true` where `mask` holds, and otherwise from `if_false`.
    pub fn select(mask: Vector<bool, N>, if_true: Self, if_false: Self) -> Self {
        Self(from_fn(|i| if mask.0[i] { if_true.0[i] } else { if_false.0[i] }))
    }

    /// Combines the components from the first to the last.
    pub(super) fn reduce(self, combine: impl Fn(T, T) -> T) -> T {
        const { assert!(N > 0, "this needs a vector of at least one component") };
        let mut result = self.0[0];
        #[unroll]
        for i in 1..N {
            result = combine(result, self.0[i]);
        }
        result
    }
}

impl<T: Number, const N: usize> Vector<T, N> {
    /// All zeros.
    pub const ZERO: Self = Self([T::ZERO; N]);
    /// All ones.
    pub const ONE: Self = Self([T::ONE; N]);
    /// The least finite value in every component.
    pub const MIN: Self = Self([T::MIN; N]);
    /// The greatest finite value in every component.
    pub const MAX: Self = Self([T::MAX; N]);
    /// The unit vector along the first axis.
    pub const X: Self = Self::along(0, T::ONE);
    /// The unit vector along the second axis.
    pub const Y: Self = Self::along(1, T::ONE);
    /// The unit vector along the third axis.
    pub const Z: Self = Self::along(2, T::ONE);
    /// The unit vector along the fourth axis.
    pub const W: Self = Self::along(3, T::ONE);
    /// The unit vector along each axis.
    pub const AXES: [Self; N] = Matrix::<T, N, N>::IDENTITY.0;

    const fn along(axis: usize, value: T) -> Self {
        assert!(axis < N, "the vector has too few components for this axis");
        let mut items = [T::ZERO; N];
        items[axis] = value;
        Self(items)
    }
}

#[func]
impl<T: Number, const N: usize> Vector<T, N> {
    /// Returns the vector of the first `N` items of `slice`. A shorter slice is a panic, or a fault in a kernel.
    ///
    /// In a kernel, the slice can be a range of an array: `Vec3::from_slice(&x[3 * i..3 * i + 3])`.
    #[track_caller]
    pub const fn from_slice(slice: &[T]) -> Self {
        Matrix::<T, N, 1>::from_cols_slice(slice).0[0]
    }

    /// Writes the components to the first `N` items of `slice`. A shorter slice is a panic, or a fault in a kernel.
    #[track_caller]
    pub fn write_to_slice(self, slice: &mut [T]) {
        Matrix([self]).write_cols_to_slice(slice);
    }

    /// Returns each component converted as by `as`.
    pub fn cast<U: Number>(self) -> Vector<U, N> {
        Vector(from_fn(|i| U::from_number(self.0[i])))
    }

    /// Returns the dot product.
    pub fn dot(self, rhs: Self) -> T {
        (self * rhs).element_sum()
    }

    /// Returns the dot product in every component.
    pub fn dot_into_vec(self, rhs: Self) -> Self {
        Self::splat(self.dot(rhs))
    }

    /// Returns the outer product: `self` times the transpose of `rhs`.
    pub fn outer<const C: usize>(self, rhs: Vector<T, C>) -> Matrix<T, N, C> {
        let left = Matrix::<T, N, C>::indexable(&self.0);
        let right = Matrix::<T, N, C>::indexable(&rhs.0);
        Matrix::from_fn(|row, col| left[row] * right[col])
    }

    /// Returns the square of the length.
    pub fn length_squared(self) -> T {
        self.dot(self)
    }

    /// Returns the lesser of each pair of components. It ignores NaN, and puts -0 below +0.
    pub fn min(self, rhs: Self) -> Self {
        Self(from_fn(|i| self.0[i].min(rhs.0[i])))
    }

    /// Returns the greater of each pair of components. It ignores NaN, and puts -0 below +0.
    pub fn max(self, rhs: Self) -> Self {
        Self(from_fn(|i| self.0[i].max(rhs.0[i])))
    }

    /// Returns `self.max(min).min(max)`.
    pub fn clamp(self, min: Self, max: Self) -> Self {
        self.max(min).min(max)
    }

    /// Returns the least component.
    pub fn min_element(self) -> T {
        self.reduce(|a, b| a.min(b))
    }

    /// Returns the greatest component.
    pub fn max_element(self) -> T {
        self.reduce(|a, b| a.max(b))
    }

    /// Returns the index of the first least component.
    pub fn min_position(self) -> usize {
        self.cmpeq(Self::splat(self.min_element())).first()
    }

    /// Returns the index of the first greatest component.
    pub fn max_position(self) -> usize {
        self.cmpeq(Self::splat(self.max_element())).first()
    }

    /// Returns the sum of the components, from the first to the last.
    pub fn element_sum(self) -> T {
        self.reduce(|a, b| a + b)
    }

    /// Returns the product of the components.
    pub fn element_product(self) -> T {
        self.reduce(|a, b| a * b)
    }

    /// Returns the Euclidean quotient of each pair of components.
    #[track_caller]
    pub fn div_euclid(mut self, rhs: Self) -> Self {
        #[unroll]
        for i in 0..N {
            self.0[i] = self.0[i].div_euclid(rhs.0[i]);
        }
        self
    }

    /// Returns the Euclidean remainder of each pair of components, which is never negative.
    #[track_caller]
    pub fn rem_euclid(mut self, rhs: Self) -> Self {
        #[unroll]
        for i in 0..N {
            self.0[i] = self.0[i].rem_euclid(rhs.0[i]);
        }
        self
    }
}

#[func]
impl<T: Number + Neg<Output = T>, const N: usize> Vector<T, N> {
    /// -1 in every component.
    pub const NEG_ONE: Self = Self([T::MINUS_ONE; N]);
    /// The unit vector against the first axis.
    pub const NEG_X: Self = Self::along(0, T::MINUS_ONE);
    /// The unit vector against the second axis.
    pub const NEG_Y: Self = Self::along(1, T::MINUS_ONE);
    /// The unit vector against the third axis.
    pub const NEG_Z: Self = Self::along(2, T::MINUS_ONE);
    /// The unit vector against the fourth axis.
    pub const NEG_W: Self = Self::along(3, T::MINUS_ONE);

    /// Returns the absolute value of each component.
    pub fn abs(self) -> Self {
        Self(from_fn(|i| self.0[i].abs()))
    }

    /// Returns std's `signum` of each component.
    pub fn signum(self) -> Self {
        Self(from_fn(|i| self.0[i].signum()))
    }

    /// Returns which components are negative. A float is negative if its sign bit is set, as that of -0 is.
    pub fn is_negative_mask(self) -> Vector<bool, N> {
        Vector(from_fn(|i| if T::IS_FLOATING_POINT { self.0[i].is_sign_negative() } else { self.0[i] < T::ZERO }))
    }

    /// Returns an integer whose bit `i` says whether component `i` is negative.
    pub fn is_negative_bitmask(self) -> u32 {
        self.is_negative_mask().bitmask()
    }

    /// Returns the square of the distance to `rhs`.
    pub fn distance_squared(self, rhs: Self) -> T {
        (self - rhs).length_squared()
    }
}

impl<T: Number, const N: usize> Default for Vector<T, N> {
    fn default() -> Self {
        Self::ZERO
    }
}

#[func]
impl<T: KernelValue, const N: usize> Index<usize> for Vector<T, N> {
    type Output = T;

    #[track_caller]
    fn index(&self, index: usize) -> &T {
        &self.0[index]
    }
}

#[func]
impl<T: KernelValue, const N: usize> IndexMut<usize> for Vector<T, N> {
    #[track_caller]
    fn index_mut(&mut self, index: usize) -> &mut T {
        &mut self.0[index]
    }
}

#[func(__shadows_only)]
impl<T: KernelValue, const N: usize> Vector<T, N> {
    pub fn as_ref(&self) -> &[T; N] {
        &self.0
    }

    pub fn as_mut(&mut self) -> &mut [T; N] {
        &mut self.0
    }
}
