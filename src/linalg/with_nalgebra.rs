//! Conversions to and from nalgebra's types of fixed size.

use nalgebra::{Isometry3, Quaternion, RealField, SMatrix, SVector, Scalar, UnitQuaternion};

use super::public::*;
use crate::Float;

impl<T: Scalar, const N: usize> From<SVector<T, N>> for Vector<T, N> {
    fn from(vector: SVector<T, N>) -> Self {
        Self(vector.into())
    }
}

impl<T: Scalar, const N: usize> From<Vector<T, N>> for SVector<T, N> {
    fn from(vector: Vector<T, N>) -> Self {
        vector.0.into()
    }
}

impl<T: Scalar, const R: usize, const C: usize> From<SMatrix<T, R, C>> for Matrix<T, R, C> {
    fn from(matrix: SMatrix<T, R, C>) -> Self {
        Self(matrix.data.0.map(Vector))
    }
}

impl<T: Scalar, const R: usize, const C: usize> From<Matrix<T, R, C>> for SMatrix<T, R, C> {
    fn from(matrix: Matrix<T, R, C>) -> Self {
        matrix.0.map(|column| column.0).into()
    }
}

impl<T: Float + RealField> From<UnitQuaternion<T>> for Quat<T> {
    fn from(rotation: UnitQuaternion<T>) -> Self {
        Self::from_xyzw(rotation.i, rotation.j, rotation.k, rotation.w)
    }
}

/// The conversion normalises the quaternion.
impl<T: Float + RealField> From<Quat<T>> for UnitQuaternion<T> {
    fn from(Quat { x, y, z, w }: Quat<T>) -> Self {
        Self::new_normalize(Quaternion::new(w, x, y, z))
    }
}

impl<T: Float + RealField> From<Isometry3<T>> for RigidTransform<T> {
    fn from(pose: Isometry3<T>) -> Self {
        Self { rotation: pose.rotation.into(), translation: pose.translation.vector.into() }
    }
}

impl<T: Float + RealField> From<RigidTransform<T>> for Isometry3<T> {
    fn from(pose: RigidTransform<T>) -> Self {
        Self::from_parts(SVector::from(pose.translation).into(), pose.rotation.into())
    }
}
