//! Defines [`Quat`] and its algebra. `rotation.rs` converts it to and from the other forms of a rotation.

use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use super::public::{Matrix, Vector};
use crate::{Float, KernelValue, func};

/// The quaternion `w + xi + yj + zk`, with the methods of [glam](https://docs.rs/glam)'s. One of unit length is a
/// rotation.
///
/// The product is Hamilton's, `q * v` rotates a vector, and `a * b` applies `b` first. Angles are in radians, and turn
/// by the right-hand rule. The default is the identity.
///
/// ```
/// use quadrille::prelude::*;
///
/// let q = Quat::from_axis_angle(Vec3::Z, std::f32::consts::FRAC_PI_2);
/// assert!((q * Vec3::X).abs_diff_eq(Vec3::Y, 1e-6));
/// ```
#[derive(Clone, Copy, PartialEq, KernelValue)]
#[repr(C)]
pub struct Quat<T = f32> {
    /// The coefficient of i.
    pub x: T,
    /// The coefficient of j.
    pub y: T,
    /// The coefficient of k.
    pub z: T,
    /// The real part.
    pub w: T,
}

#[func]
impl<T: Float> Quat<T> {
    /// No rotation.
    pub const IDENTITY: Self = Self::from_xyzw(T::ZERO, T::ZERO, T::ZERO, T::ONE);
    /// NaN in every component.
    pub const NAN: Self = Self::from_array([T::NAN; 4]);

    /// Returns the quaternion with these components, which are not normalised.
    pub const fn from_xyzw(x: T, y: T, z: T, w: T) -> Self {
        Self { x, y, z, w }
    }

    /// Returns the quaternion with the components `[x, y, z, w]`.
    pub const fn from_array([x, y, z, w]: [T; 4]) -> Self {
        Self { x, y, z, w }
    }

    /// Returns the quaternion with the components of `v`.
    pub const fn from_vec4(v: Vector<T, 4>) -> Self {
        Self::from_array(v.0)
    }

    /// Returns the quaternion of the first four items of `slice`. A shorter slice is a panic, or a fault in a kernel.
    #[track_caller]
    pub const fn from_slice(slice: &[T]) -> Self {
        Self::from_vec4(Vector::from_slice(slice))
    }

    /// Writes `x, y, z, w` to the first four items of `slice`. A shorter slice is a panic, or a fault in a kernel.
    #[track_caller]
    pub fn write_to_slice(self, slice: &mut [T]) {
        self.xyzw().write_to_slice(slice);
    }

    /// Returns `[x, y, z, w]`.
    pub const fn to_array(self) -> [T; 4] {
        [self.x, self.y, self.z, self.w]
    }

    /// Returns the imaginary part.
    pub fn xyz(self) -> Vector<T, 3> {
        Vector([self.x, self.y, self.z])
    }

    fn xyzw(self) -> Vector<T, 4> {
        Vector(self.to_array())
    }

    /// Returns each component `as f32`.
    pub fn as_quat(self) -> Quat<f32> {
        Quat::from_vec4(self.xyzw().cast())
    }

    /// Returns each component `as f64`.
    pub fn as_dquat(self) -> Quat<f64> {
        Quat::from_vec4(self.xyzw().cast())
    }

    /// Returns the conjugate.
    pub fn conjugate(self) -> Self {
        Self::from_xyzw(-self.x, -self.y, -self.z, self.w)
    }

    /// Returns the inverse of a unit quaternion, which is its conjugate.
    pub fn inverse(self) -> Self {
        self.conjugate()
    }

    /// Returns the dot product of the components.
    pub fn dot(self, rhs: Self) -> T {
        self.xyzw().dot(rhs.xyzw())
    }

    /// Returns the length.
    pub fn length(self) -> T {
        self.xyzw().length()
    }

    /// Returns the square of the length.
    pub fn length_squared(self) -> T {
        self.dot(self)
    }

    /// Returns one over the length.
    pub fn length_recip(self) -> T {
        self.length().recip()
    }

    /// Returns this quaternion scaled to unit length. For zero, the result is NaN.
    pub fn normalize(self) -> Self {
        self * self.length_recip()
    }

    /// Returns whether the length is within about 1e-4 of 1.
    pub fn is_normalized(self) -> bool {
        self.xyzw().is_normalized()
    }

    /// Returns whether this unit quaternion turns by less than about 3e-3 radians in `f32`, or 3e-7 in `f64`.
    pub fn is_near_identity(self) -> bool {
        self.w.abs() > T::ONE - T::from_f64(if size_of::<T>() == 4 { 1e-6 } else { 1e-14 })
    }

    /// Returns whether every component is finite.
    pub fn is_finite(self) -> bool {
        self.xyzw().is_finite()
    }

    /// Returns whether some component is NaN.
    pub fn is_nan(self) -> bool {
        self.xyzw().is_nan()
    }

    /// Returns whether no pair of components differs by more than `max_abs_diff`. `q` and `-q` differ, though they are
    /// one rotation.
    pub fn abs_diff_eq(self, rhs: Self, max_abs_diff: T) -> bool {
        self.xyzw().abs_diff_eq(rhs.xyzw(), max_abs_diff)
    }

    /// Returns `self * rhs`: the rotation `rhs`, followed by `self`.
    pub fn mul_quat(self, rhs: Self) -> Self {
        let a = self.xyz();
        let b = rhs.xyz();
        Self::from_vec4((b * self.w + a * rhs.w + a.cross(b)).extend(self.w * rhs.w - a.dot(b)))
    }

    /// Returns `self * v`: the vector rotated by this unit quaternion.
    pub fn mul_vec3(self, v: Vector<T, 3>) -> Vector<T, 3> {
        let axis = self.xyz();
        let w = self.w;
        let along = axis.dot(v);
        v * (w * w - axis.length_squared()) + axis * (along + along) + axis.cross(v) * (w + w)
    }

    pub(super) fn to_matrix(self) -> Matrix<T, 3, 3> {
        let Self { x, y, z, w } = self;
        let [x2, y2, z2] = (self.xyz() + self.xyz()).0;
        Matrix::from_rows([
            [T::ONE - (y * y2 + z * z2), x * y2 - w * z2, x * z2 + w * y2],
            [x * y2 + w * z2, T::ONE - (x * x2 + z * z2), y * z2 - w * x2],
            [x * z2 - w * y2, y * z2 + w * x2, T::ONE - (x * x2 + y * y2)],
        ])
    }
}

impl<T: Float> Default for Quat<T> {
    fn default() -> Self {
        Self::IDENTITY
    }
}

#[func]
impl<T: Float> Neg for Quat<T> {
    type Output = Self;

    fn neg(self) -> Self {
        Self::from_vec4(-self.xyzw())
    }
}

#[func]
impl<T: Float> Mul for Quat<T> {
    type Output = Self;

    fn mul(self, rhs: Self) -> Self {
        self.mul_quat(rhs)
    }
}

#[func]
impl<T: Float> MulAssign for Quat<T> {
    #[track_caller]
    fn mul_assign(&mut self, rhs: Self) {
        *self = self.mul_quat(rhs);
    }
}

#[func]
impl<T: Float> Mul<Vector<T, 3>> for Quat<T> {
    type Output = Vector<T, 3>;

    fn mul(self, rhs: Vector<T, 3>) -> Vector<T, 3> {
        self.mul_vec3(rhs)
    }
}

macro_rules! on_each_component {
    ($($name:ident $method:ident $assign_name:ident $assign_method:ident $assign:tt |$rhs:ident: $ty:ty| $items:expr;)*) => {$(
        #[func]
        impl<T: Float> $name<$ty> for Quat<T> {
            type Output = Self;

            fn $method(mut self, rhs: $ty) -> Self {
                self $assign rhs;
                self
            }
        }

        #[func]
        impl<T: Float> $assign_name<$ty> for Quat<T> {
            #[track_caller]
            fn $assign_method(&mut self, $rhs: $ty) {
                let [x, y, z, w] = $items;
                self.x $assign x;
                self.y $assign y;
                self.z $assign z;
                self.w $assign w;
            }
        }
    )*};
}

on_each_component! {
    Add add AddAssign add_assign += |rhs: Self| rhs.to_array();
    Sub sub SubAssign sub_assign -= |rhs: Self| rhs.to_array();
    Mul mul MulAssign mul_assign *= |rhs: T| [rhs; 4];
    Div div DivAssign div_assign /= |rhs: T| [rhs; 4];
}
