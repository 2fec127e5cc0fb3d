//! Defines the affine transforms of the plane and of space, which can scale and shear as well as rotate and translate.

use std::ops::{Mul, MulAssign};

use super::public::{Matrix, Quat, Vector};
use crate::{Float, KernelValue, func};

/// A linear map of the plane followed by a translation, with the methods of [glam](https://docs.rs/glam)'s `Affine2`.
/// `a * b` applies `b` first, and the default is the identity.
///
/// ```
/// use quadrille::prelude::*;
///
/// let to_pixels = Affine2::from_translation(vec2(320.0, 240.0)) * Affine2::from_scale(vec2(100.0, -100.0));
/// assert_eq!(to_pixels.transform_point2(Vec2::ONE), vec2(420.0, 140.0));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, KernelValue)]
#[repr(C)]
pub struct AffineTransform2<T> {
    /// The linear map, whose columns are the images of the axes.
    pub matrix2: Matrix<T, 2, 2>,
    /// Where the origin goes.
    pub translation: Vector<T, 2>,
}

/// A linear map of space followed by a translation, with the methods of [glam](https://docs.rs/glam)'s `Affine3`.
/// `a * b` applies `b` first, and the default is the identity.
///
/// ```
/// use quadrille::prelude::*;
///
/// let to_world = Affine3::from_scale_rotation_translation(Vec3::splat(2.0), Quat::IDENTITY, Vec3::X);
/// assert_eq!(to_world.transform_point3(Vec3::Y), vec3(1.0, 2.0, 0.0));
/// assert_eq!(to_world.inverse().transform_vector3(Vec3::Y), vec3(0.0, 0.5, 0.0));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, KernelValue)]
#[repr(C)]
pub struct AffineTransform3<T> {
    /// The linear map, whose columns are the images of the axes.
    pub matrix3: Matrix<T, 3, 3>,
    /// Where the origin goes.
    pub translation: Vector<T, 3>,
}

/// The methods that the two have in common. A transform has `$cols` columns, of which `$last` is the translation.
macro_rules! common {
    ($name:ident $linear:ident: $n:literal $cols:literal $entries:literal; $($axis:ident)*, $last:ident;
        $from_linear:ident $from_parts:ident $from_homogeneous:ident
        $point:ident $vector:ident $single:ident $double:ident) => {
        #[func]
        impl<T: Float> $name<T> {
            /// The transform that takes every point to the origin.
            pub const ZERO: Self = Self::$from_linear(Matrix::ZERO);
            /// The transform that moves nothing.
            pub const IDENTITY: Self = Self::$from_linear(Matrix::IDENTITY);
            /// NaN in every component.
            pub const NAN: Self = Self::$from_parts(Matrix::NAN, Vector::NAN);

            /// Returns the transform that applies `m`.
            pub const fn $from_linear(m: Matrix<T, $n, $n>) -> Self {
                Self::$from_parts(m, Vector::ZERO)
            }

            /// Returns the transform that applies `m`, then translates.
            pub const fn $from_parts(m: Matrix<T, $n, $n>, translation: Vector<T, $n>) -> Self {
                Self { $linear: m, translation }
            }

            /// Returns the transform that only translates.
            pub const fn from_translation(translation: Vector<T, $n>) -> Self {
                Self::$from_parts(Matrix::IDENTITY, translation)
            }

            /// Returns the transform that only scales.
            pub const fn from_scale(scale: Vector<T, $n>) -> Self {
                Self::$from_linear(Matrix::from_diagonal(scale))
            }

            /// Returns the transform of a matrix of homogeneous coordinates, whose last row is ignored.
            pub fn $from_homogeneous(m: Matrix<T, $cols, $cols>) -> Self {
                Self::from_columns(Matrix::from_fn(|row, col| m.0[col].0[row]))
            }

            /// Returns the transform with these columns: the images of the axes, and then the translation.
            pub const fn from_cols($($axis: Vector<T, $n>,)* $last: Vector<T, $n>) -> Self {
                Self::$from_parts(Matrix([$($axis),*]), $last)
            }

            /// Returns the transform with these entries, column after column.
            pub const fn from_cols_array(entries: &[T; $entries]) -> Self {
                Self::from_cols_slice(entries)
            }

            /// Returns the transform with these columns.
            pub const fn from_cols_array_2d(cols: &[[T; $n]; $cols]) -> Self {
                Self::from_columns(Matrix::from_cols_array_2d(cols))
            }

            /// Returns the transform whose entries are at the start of `slice`, column after column. A shorter slice is
            /// a panic, or a fault in a kernel.
            #[track_caller]
            pub const fn from_cols_slice(slice: &[T]) -> Self {
                Self::from_columns(Matrix::from_cols_slice(slice))
            }

            /// Returns the entries, column after column.
            pub fn to_cols_array(self) -> [T; $entries] {
                let mut entries = [T::ZERO; $entries];
                self.write_cols_to_slice(&mut entries);
                entries
            }

            /// Returns the columns, as arrays.
            pub fn to_cols_array_2d(self) -> [[T; $n]; $cols] {
                self.columns().to_cols_array_2d()
            }

            /// Writes the entries to the start of `slice`, column after column. A shorter slice is a panic, or a fault
            /// in a kernel.
            #[track_caller]
            pub fn write_cols_to_slice(self, slice: &mut [T]) {
                self.columns().write_cols_to_slice(slice);
            }

            /// Applies this transform to a point.
            pub fn $point(self, point: Vector<T, $n>) -> Vector<T, $n> {
                self.$linear * point + self.translation
            }

            /// Applies this transform, without its translation.
            pub fn $vector(self, vector: Vector<T, $n>) -> Vector<T, $n> {
                self.$linear * vector
            }

            /// Returns the transform that undoes this one. If there is none, its entries are infinite, NaN or huge.
            pub fn inverse(self) -> Self {
                let inverse = self.$linear.inverse();
                Self::$from_parts(inverse, -(inverse * self.translation))
            }

            /// Returns whether every component is finite.
            pub fn is_finite(self) -> bool {
                self.columns().is_finite()
            }

            /// Returns whether some component is NaN.
            pub fn is_nan(self) -> bool {
                self.columns().is_nan()
            }

            /// Returns whether no pair of components differs by more than `max_abs_diff`.
            pub fn abs_diff_eq(self, rhs: Self, max_abs_diff: T) -> bool {
                self.columns().abs_diff_eq(rhs.columns(), max_abs_diff)
            }

            /// Returns each component `as f32`.
            pub fn $single(self) -> $name<f32> {
                $name::from_columns(self.columns().cast())
            }

            /// Returns each component `as f64`.
            pub fn $double(self) -> $name<f64> {
                $name::from_columns(self.columns().cast())
            }

            const fn from_columns(m: Matrix<T, $n, $cols>) -> Self {
                let [$($axis,)* $last] = m.0;
                Self::from_cols($($axis,)* $last)
            }

            fn columns(self) -> Matrix<T, $n, $cols> {
                let [$($axis),*] = self.$linear.0;
                Matrix([$($axis,)* self.translation])
            }
        }

        impl<T: Float> Default for $name<T> {
            fn default() -> Self {
                Self::IDENTITY
            }
        }

        #[func]
        impl<T: Float> Mul for $name<T> {
            type Output = Self;

            fn mul(self, rhs: Self) -> Self {
                Self::$from_parts(self.$linear * rhs.$linear, self.$point(rhs.translation))
            }
        }

        #[func]
        impl<T: Float> MulAssign for $name<T> {
            #[track_caller]
            fn mul_assign(&mut self, rhs: Self) {
                *self = *self * rhs;
            }
        }
    };
}

common! {
    AffineTransform2 matrix2: 2 3 6; x_axis y_axis, z_axis;
    from_mat2 from_mat2_translation from_mat3 transform_point2 transform_vector2 as_affine2 as_daffine2
}
common! {
    AffineTransform3 matrix3: 3 4 12; x_axis y_axis z_axis, w_axis;
    from_mat3 from_mat3_translation from_mat4 transform_point3 transform_vector3 as_affine3 as_daffine3
}

#[func]
impl<T: Float> AffineTransform2<T> {
    /// Returns the rotation that turns x towards y.
    pub fn from_angle(angle: T) -> Self {
        Self::from_angle_translation(angle, Vector::ZERO)
    }

    /// Returns the transform that rotates, then translates.
    pub fn from_angle_translation(angle: T, translation: Vector<T, 2>) -> Self {
        Self::from_mat2_translation(Matrix::<T, 2, 2>::from_angle(angle), translation)
    }

    /// Returns the transform that scales, then rotates, then translates.
    pub fn from_scale_angle_translation(scale: Vector<T, 2>, angle: T, translation: Vector<T, 2>) -> Self {
        Self::from_mat2_translation(Matrix::from_scale_angle(scale, angle), translation)
    }

    /// Returns the parts of a transform without shear. A reflection goes into the scale along x.
    pub fn to_scale_angle_translation(self) -> (Vector<T, 2>, T, Vector<T, 2>) {
        let [x, y] = self.matrix2.0;
        let scale = Vector([x.length().copysign(x.perp_dot(y)), y.length()]);
        (scale, (-y.perp()).to_angle(), self.translation)
    }
}

#[func]
impl<T: Float> AffineTransform3<T> {
    /// Returns the rotation of a unit quaternion.
    pub fn from_quat(rotation: Quat<T>) -> Self {
        Self::from_mat3(rotation.to_matrix())
    }

    /// Returns the rotation by `angle` about the unit vector `axis`.
    pub fn from_axis_angle(axis: Vector<T, 3>, angle: T) -> Self {
        Self::from_quat(Quat::from_axis_angle(axis, angle))
    }

    /// Returns the rotation about the x axis.
    pub fn from_rotation_x(angle: T) -> Self {
        Self::from_mat3(Matrix::<T, 3, 3>::from_rotation_x(angle))
    }

    /// Returns the rotation about the y axis.
    pub fn from_rotation_y(angle: T) -> Self {
        Self::from_mat3(Matrix::<T, 3, 3>::from_rotation_y(angle))
    }

    /// Returns the rotation about the z axis.
    pub fn from_rotation_z(angle: T) -> Self {
        Self::from_mat3(Matrix::<T, 3, 3>::from_rotation_z(angle))
    }

    /// Returns the transform that rotates, then translates.
    pub fn from_rotation_translation(rotation: Quat<T>, translation: Vector<T, 3>) -> Self {
        Self::from_mat3_translation(rotation.to_matrix(), translation)
    }

    /// Returns the transform that scales, then rotates, then translates.
    pub fn from_scale_rotation_translation(scale: Vector<T, 3>, rotation: Quat<T>, translation: Vector<T, 3>) -> Self {
        Self::from_mat3_translation(rotation.to_matrix().mul_diagonal_scale(scale), translation)
    }

    /// Returns the parts of a transform without shear. A reflection goes into the scale along x.
    pub fn to_scale_rotation_translation(self) -> (Vector<T, 3>, Quat<T>, Vector<T, 3>) {
        Matrix::<T, 4, 4>::from(self).to_scale_rotation_translation()
    }
}
