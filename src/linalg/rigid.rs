//! Defines [`RigidTransform`], the pose of a rigid body.

use std::ops::{Mul, MulAssign};

use super::public::{Matrix, Quat, Vector};
use crate::{Float, KernelValue, func};

/// A rotation followed by a translation: the pose of a rigid body. `a * b` applies `b` first, and the default is the
/// identity. For a transform that also scales or shears, see [`Affine3`](crate::Affine3).
///
/// ```
/// use quadrille::prelude::*;
///
/// let pose = RigidTransform::from_rotation_translation(Quat::from_rotation_z(1.0), Vec3::X);
/// let world = pose.transform_point3(Vec3::Y);
/// assert!(pose.inverse().transform_point3(world).abs_diff_eq(Vec3::Y, 1e-6));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, KernelValue)]
#[repr(C)]
pub struct RigidTransform<T = f32> {
    /// A unit quaternion.
    pub rotation: Quat<T>,
    /// Where the origin goes.
    pub translation: Vector<T, 3>,
}

#[func]
impl<T: Float> RigidTransform<T> {
    /// The transform that moves nothing.
    pub const IDENTITY: Self = Self::from_quat(Quat::IDENTITY);
    /// NaN in every component.
    pub const NAN: Self = Self::from_rotation_translation(Quat::NAN, Vector::NAN);

    /// Returns the transform that rotates, then translates.
    pub const fn from_rotation_translation(rotation: Quat<T>, translation: Vector<T, 3>) -> Self {
        Self { rotation, translation }
    }

    /// Returns the transform that only rotates.
    pub const fn from_quat(rotation: Quat<T>) -> Self {
        Self { rotation, translation: Vector::ZERO }
    }

    /// Returns the transform that only translates.
    pub const fn from_translation(translation: Vector<T, 3>) -> Self {
        Self { rotation: Quat::IDENTITY, translation }
    }

    /// Returns the rotation by `angle` about the unit vector `axis`.
    pub fn from_axis_angle(axis: Vector<T, 3>, angle: T) -> Self {
        Self::from_quat(Quat::from_axis_angle(axis, angle))
    }

    /// Returns the rotation about the x axis.
    pub fn from_rotation_x(angle: T) -> Self {
        Self::from_quat(Quat::from_rotation_x(angle))
    }

    /// Returns the rotation about the y axis.
    pub fn from_rotation_y(angle: T) -> Self {
        Self::from_quat(Quat::from_rotation_y(angle))
    }

    /// Returns the rotation about the z axis.
    pub fn from_rotation_z(angle: T) -> Self {
        Self::from_quat(Quat::from_rotation_z(angle))
    }

    /// Returns the transform of a rotation matrix.
    pub fn from_mat3(m: Matrix<T, 3, 3>) -> Self {
        Self::from_quat(Quat::from_mat3(&m))
    }

    /// Returns the transform that applies the rotation matrix `m`, then translates.
    pub fn from_mat3_translation(m: Matrix<T, 3, 3>, translation: Vector<T, 3>) -> Self {
        Self { rotation: Quat::from_mat3(&m), translation }
    }

    /// Returns the transform of an affine matrix without scale or shear.
    pub fn from_mat4(m: Matrix<T, 4, 4>) -> Self {
        Self { rotation: Quat::from_mat4(&m), translation: m.0[3].xyz() }
    }

    /// Returns the affine matrix.
    pub fn to_mat4(self) -> Matrix<T, 4, 4> {
        Matrix::from_rotation_translation(self.rotation, self.translation)
    }

    /// Returns the parts of this transform as an affine one has them. The scale is 1 on every axis.
    pub fn to_scale_rotation_translation(self) -> (Vector<T, 3>, Quat<T>, Vector<T, 3>) {
        (Vector::ONE, self.rotation, self.translation)
    }

    /// Rotates and translates a point.
    pub fn transform_point3(self, point: Vector<T, 3>) -> Vector<T, 3> {
        self.rotation * point + self.translation
    }

    /// Rotates a direction.
    pub fn transform_vector3(self, vector: Vector<T, 3>) -> Vector<T, 3> {
        self.rotation * vector
    }

    /// Returns the point that [`transform_point3`](Self::transform_point3) takes to `point`.
    pub fn inverse_transform_point3(self, point: Vector<T, 3>) -> Vector<T, 3> {
        self.inverse_transform_vector3(point - self.translation)
    }

    /// Returns the direction that [`transform_vector3`](Self::transform_vector3) takes to `vector`.
    pub fn inverse_transform_vector3(self, vector: Vector<T, 3>) -> Vector<T, 3> {
        self.rotation.inverse() * vector
    }

    /// Returns the transform that undoes this one.
    pub fn inverse(self) -> Self {
        Self { rotation: self.rotation.inverse(), translation: self.inverse_transform_vector3(-self.translation) }
    }

    /// Returns whether every component is finite.
    pub fn is_finite(self) -> bool {
        self.rotation.is_finite() & self.translation.is_finite()
    }

    /// Returns whether some component is NaN.
    pub fn is_nan(self) -> bool {
        self.rotation.is_nan() | self.translation.is_nan()
    }

    /// Returns whether no pair of components differs by more than `max_abs_diff`.
    pub fn abs_diff_eq(self, rhs: Self, max_abs_diff: T) -> bool {
        self.rotation.abs_diff_eq(rhs.rotation, max_abs_diff)
            & self.translation.abs_diff_eq(rhs.translation, max_abs_diff)
    }
}

impl<T: Float> Default for RigidTransform<T> {
    fn default() -> Self {
        Self::IDENTITY
    }
}

#[func]
impl<T: Float> Mul for RigidTransform<T> {
    type Output = Self;

    fn mul(self, rhs: Self) -> Self {
        Self { rotation: self.rotation * rhs.rotation, translation: self.transform_point3(rhs.translation) }
    }
}

#[func]
impl<T: Float> MulAssign for RigidTransform<T> {
    #[track_caller]
    fn mul_assign(&mut self, rhs: Self) {
        *self = *self * rhs;
    }
}
