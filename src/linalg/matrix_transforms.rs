//! The methods of 2 x 2, 3 x 3 and 4 x 4 matrices as rotations and as affine transforms.

use super::public::{EulerRot, Matrix, Quat, Vector};
use crate::{Float, func};

#[func]
impl<T: Float, const N: usize> Matrix<T, N, N> {
    /// Returns the identity, with as much of `other` as fits in its top left corner.
    fn from_corner<const M: usize>(other: Matrix<T, M, M>) -> Self {
        Self::from_fn(|row, col| if row < M && col < M { other.0[col].0[row] } else { Self::IDENTITY.0[col].0[row] })
    }
}

macro_rules! rotations {
    ($($n:literal)*) => {$(
        #[func]
        impl<T: Float> Matrix<T, $n, $n> {
            /// Returns the rotation of a unit quaternion.
            pub fn from_quat(rotation: Quat<T>) -> Self {
                Self::from_corner(rotation.to_matrix())
            }

            /// Returns the rotation by `angle` about the unit vector `axis`.
            pub fn from_axis_angle(axis: Vector<T, 3>, angle: T) -> Self {
                Self::from_quat(Quat::from_axis_angle(axis, angle))
            }

            /// Returns the rotation by three angles about the axes of `order`.
            pub fn from_euler(order: EulerRot, a: T, b: T, c: T) -> Self {
                Self::from_quat(Quat::from_euler(order, a, b, c))
            }

            /// Returns the angles that [`from_euler`](Self::from_euler) takes for this rotation.
            pub fn to_euler(self, order: EulerRot) -> (T, T, T) {
                Quat::from_mat3(&Matrix::from_corner(self)).to_euler(order)
            }

            /// Returns the rotation about the x axis.
            pub fn from_rotation_x(angle: T) -> Self {
                Self::turning(1, 2, angle)
            }

            /// Returns the rotation about the y axis.
            pub fn from_rotation_y(angle: T) -> Self {
                Self::turning(2, 0, angle)
            }

            /// Returns the rotation about the z axis.
            pub fn from_rotation_z(angle: T) -> Self {
                Self::turning(0, 1, angle)
            }
        }
    )*};
}

rotations!(3 4);

#[func]
impl<T: Float, const N: usize> Matrix<T, N, N> {
    /// Returns the rotation that turns the axis `from` towards the axis `to`.
    fn turning(from: usize, to: usize, angle: T) -> Self {
        let (sin, cos) = angle.sin_cos();
        let mut m = Self::IDENTITY;
        (m[[from, from]], m[[from, to]]) = (cos, -sin);
        (m[[to, from]], m[[to, to]]) = (sin, cos);
        m
    }
}

#[func]
impl<T: Float> Matrix<T, 2, 2> {
    /// Returns the rotation that turns x towards y.
    pub fn from_angle(angle: T) -> Self {
        Self::turning(0, 1, angle)
    }

    /// Returns a scaling, followed by a rotation.
    pub fn from_scale_angle(scale: Vector<T, 2>, angle: T) -> Self {
        Self::from_angle(angle).mul_diagonal_scale(scale)
    }

    /// Returns the top left corner of `m`.
    pub fn from_mat3(m: Matrix<T, 3, 3>) -> Self {
        Self::from_corner(m)
    }
}

#[func]
impl<T: Float> Matrix<T, 3, 3> {
    /// Returns the top left corner of `m`.
    pub fn from_mat4(m: Matrix<T, 4, 4>) -> Self {
        Self::from_corner(m)
    }

    /// Returns the affine transform of the plane that applies `m`.
    pub fn from_mat2(m: Matrix<T, 2, 2>) -> Self {
        Self::from_corner(m)
    }

    /// Returns the affine transform of the plane that rotates.
    pub fn from_angle(angle: T) -> Self {
        Self::turning(0, 1, angle)
    }

    /// Returns the affine transform of the plane that scales. For a scaling of space, see
    /// [`from_diagonal`](Self::from_diagonal).
    pub fn from_scale(scale: Vector<T, 2>) -> Self {
        Self::from_diagonal(scale.extend(T::ONE))
    }

    /// Returns the affine transform of the plane that translates.
    pub fn from_translation(translation: Vector<T, 2>) -> Self {
        Self([Vector::X, Vector::Y, translation.extend(T::ONE)])
    }

    /// Returns the affine transform of the plane that scales, then rotates, then translates.
    pub fn from_scale_angle_translation(scale: Vector<T, 2>, angle: T, translation: Vector<T, 2>) -> Self {
        Self::from_mat2_translation(Matrix::from_scale_angle(scale, angle), translation)
    }

    /// Returns the affine transform of the plane that applies `m`, then translates.
    pub fn from_mat2_translation(m: Matrix<T, 2, 2>, translation: Vector<T, 2>) -> Self {
        let [x, y] = m.0;
        Self([x.extend(T::ZERO), y.extend(T::ZERO), translation.extend(T::ONE)])
    }

    /// Applies this affine transform to a point of the plane.
    pub fn transform_point2(self, point: Vector<T, 2>) -> Vector<T, 2> {
        self.transform_vector2(point) + self.0[2].xy()
    }

    /// Applies this affine transform, without its translation.
    pub fn transform_vector2(self, vector: Vector<T, 2>) -> Vector<T, 2> {
        Matrix::<T, 2, 2>::from_corner(self) * vector
    }
}

#[func]
impl<T: Float> Matrix<T, 4, 4> {
    /// Returns the affine transform that applies `m`.
    pub fn from_mat3(m: Matrix<T, 3, 3>) -> Self {
        Self::from_corner(m)
    }

    /// Returns the affine transform that applies `m`, then translates.
    pub fn from_mat3_translation(m: Matrix<T, 3, 3>, translation: Vector<T, 3>) -> Self {
        let [x, y, z, _] = Self::from_corner(m).0;
        Self([x, y, z, translation.extend(T::ONE)])
    }

    /// Returns the affine transform that scales.
    pub fn from_scale(scale: Vector<T, 3>) -> Self {
        Self::from_diagonal(scale.extend(T::ONE))
    }

    /// Returns the affine transform that translates.
    pub fn from_translation(translation: Vector<T, 3>) -> Self {
        Self::from_mat3_translation(Matrix::IDENTITY, translation)
    }

    /// Returns the affine transform that rotates, then translates.
    pub fn from_rotation_translation(rotation: Quat<T>, translation: Vector<T, 3>) -> Self {
        Self::from_mat3_translation(rotation.to_matrix(), translation)
    }

    /// Returns the affine transform that scales, then rotates, then translates.
    pub fn from_scale_rotation_translation(scale: Vector<T, 3>, rotation: Quat<T>, translation: Vector<T, 3>) -> Self {
        Self::from_mat3_translation(rotation.to_matrix().mul_diagonal_scale(scale), translation)
    }

    /// Returns the parts of an affine transform without shear. A reflection goes into the scale along x.
    pub fn to_scale_rotation_translation(self) -> (Vector<T, 3>, Quat<T>, Vector<T, 3>) {
        let linear = Matrix::from_mat4(self);
        let [x, y, z] = linear.0;
        let scale = Vector([x.length().copysign(linear.determinant()), y.length(), z.length()]);
        (scale, Quat::from_mat3(&linear.mul_diagonal_scale(scale.recip())), self.0[3].xyz())
    }

    /// Applies this affine transform to a point.
    pub fn transform_point3(self, point: Vector<T, 3>) -> Vector<T, 3> {
        self.transform_vector3(point) + self.0[3].xyz()
    }

    /// Applies this affine transform, without its translation.
    pub fn transform_vector3(self, vector: Vector<T, 3>) -> Vector<T, 3> {
        Matrix::from_mat4(self) * vector
    }

    /// Applies this projective transform to a point, dividing by `w`.
    pub fn project_point3(self, point: Vector<T, 3>) -> Vector<T, 3> {
        (self * point.to_homogeneous()).project()
    }
}
