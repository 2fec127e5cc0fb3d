//! Converts unit quaternions to and from the other forms of a rotation, and interpolates between two rotations.

use super::public::{AffineTransform3, Matrix, Quat, Vector};
use crate::{Float, func};

#[func]
impl<T: Float> Quat<T> {
    /// Returns the rotation by `angle` about the unit vector `axis`.
    pub fn from_axis_angle(axis: Vector<T, 3>, angle: T) -> Self {
        let (sin, cos) = (angle * T::from_f64(0.5)).sin_cos();
        Self::from_vec4((axis * sin).extend(cos))
    }

    /// Returns the rotation about `v` by its length, which may be zero.
    pub fn from_scaled_axis(v: Vector<T, 3>) -> Self {
        let angle = v.length();
        let half = T::from_f64(0.5);
        let (sin, cos) = (angle * half).sin_cos();
        Self::from_vec4((v * if angle == T::ZERO { half } else { sin / angle }).extend(cos))
    }

    /// Returns the rotation about the x axis.
    pub fn from_rotation_x(angle: T) -> Self {
        Self::about(0, angle)
    }

    /// Returns the rotation about the y axis.
    pub fn from_rotation_y(angle: T) -> Self {
        Self::about(1, angle)
    }

    /// Returns the rotation about the z axis.
    pub fn from_rotation_z(angle: T) -> Self {
        Self::about(2, angle)
    }

    pub(super) fn about(axis: usize, angle: T) -> Self {
        let (sin, cos) = (angle * T::from_f64(0.5)).sin_cos();
        Self::from_vec4(Vector::<T, 3>::from_fn(|i| if i == axis { sin } else { T::ZERO }).extend(cos))
    }

    /// Returns the rotation of a rotation matrix.
    pub fn from_mat3(m: &Matrix<T, 3, 3>) -> Self {
        let [[xx, xy, xz], [yx, yy, yz], [zx, zy, zz]] = m.to_rows();
        let one = T::ONE;
        // Each candidate is the quaternion times four times one of its components, which must be a large one.
        let (scaled, square) = if zz <= T::ZERO {
            if yy <= xx {
                let square = one - zz + (xx - yy);
                (Self::from_xyzw(square, xy + yx, xz + zx, zy - yz), square)
            } else {
                let square = one - zz + (yy - xx);
                (Self::from_xyzw(xy + yx, square, yz + zy, xz - zx), square)
            }
        } else if xx + yy <= T::ZERO {
            let square = one + zz - (xx + yy);
            (Self::from_xyzw(xz + zx, yz + zy, square, yx - xy), square)
        } else {
            let square = one + zz + (xx + yy);
            (Self::from_xyzw(zy - yz, xz - zx, yx - xy, square), square)
        };
        scaled * (T::from_f64(0.5) / square.sqrt())
    }

    /// Returns the rotation of an affine transform without scale or shear.
    pub fn from_mat4(m: &Matrix<T, 4, 4>) -> Self {
        Self::from_mat3(&Matrix::from_mat4(*m))
    }

    /// Returns the rotation of an affine transform without scale or shear.
    pub fn from_affine3(a: &AffineTransform3<T>) -> Self {
        Self::from_mat3(&a.matrix3)
    }

    /// Returns the rotation that takes the three axes to these orthonormal vectors.
    pub fn from_rotation_axes(x_axis: Vector<T, 3>, y_axis: Vector<T, 3>, z_axis: Vector<T, 3>) -> Self {
        Self::from_mat3(&Matrix([x_axis, y_axis, z_axis]))
    }

    /// Returns the least rotation that takes the unit vector `from` to the unit vector `to`.
    pub fn from_rotation_arc(from: Vector<T, 3>, to: Vector<T, 3>) -> Self {
        // The sum keeps its digits where the two are nearly opposite, which `1 + from.dot(to)` does not.
        let sum = from + to;
        let axis = from.cross(sum);
        if (axis.length_squared() <= T::EPSILON * T::EPSILON) & (sum.length_squared() < T::ONE) {
            return Self::from_vec4(from.any_orthonormal_vector().extend(T::ZERO));
        }
        Self::from_vec4(axis.extend(sum.length_squared() * T::from_f64(0.5))).normalize()
    }

    /// Returns the least rotation that takes the unit vector `from` to `to` or to `-to`.
    pub fn from_rotation_arc_colinear(from: Vector<T, 3>, to: Vector<T, 3>) -> Self {
        Self::from_rotation_arc(from, if from.dot(to) < T::ZERO { -to } else { to })
    }

    /// Returns the least rotation about the z axis that takes the unit vector `from` to the unit vector `to`.
    pub fn from_rotation_arc_2d(from: Vector<T, 2>, to: Vector<T, 2>) -> Self {
        let sum = from + to;
        let sin = from.perp_dot(sum);
        let cos = sum.length_squared() * T::from_f64(0.5);
        let is_half_turn = (sin.abs() <= T::from_f64(2.0) * T::EPSILON) & (cos < T::ONE);
        let [z, w] = if is_half_turn { Vector::X } else { Vector([sin, cos]).normalize() }.0;
        Self::from_xyzw(T::ZERO, T::ZERO, z, w)
    }

    /// Returns the unit axis, and the angle from 0 to 2π. No rotation gives `(X, 0)`.
    pub fn to_axis_angle(self) -> (Vector<T, 3>, T) {
        let sin = self.xyz().length();
        if sin * sin < T::MIN_POSITIVE {
            return (Vector::X, T::ZERO);
        }
        (self.xyz() / sin, T::from_f64(2.0) * sin.atan2(self.w))
    }

    /// Returns the axis times the angle, as [`to_axis_angle`](Self::to_axis_angle) gives them.
    pub fn to_scaled_axis(self) -> Vector<T, 3> {
        let (axis, angle) = self.to_axis_angle();
        // Near no rotation, the result is twice the vector part. That has a derivative, which the axis lacks.
        if (angle == T::ZERO) & (self.w > T::ZERO) { self.xyz() * T::from_f64(2.0) } else { axis * angle }
    }

    /// Returns the angle of the least rotation between two, from 0 to π.
    pub fn angle_between(self, rhs: Self) -> T {
        T::from_f64(2.0) * self.arc(self.nearer(rhs))
    }

    /// Interpolates linearly the short way round, and normalises. Returns `self` at `s` = 0, and `end` or `-end` at 1.
    pub fn lerp(self, end: Self, s: T) -> Self {
        (self * (T::ONE - s) + self.nearer(end) * s).normalize()
    }

    /// Interpolates at a constant angular speed, the short way round. Returns `self` at `s` = 0, and `end` or `-end` at
    /// 1.
    pub fn slerp(self, end: Self, s: T) -> Self {
        self.slerp_long(self.nearer(end), s)
    }

    /// Interpolates at a constant angular speed from `self` to `end` itself, even if the way to `-end` is shorter.
    pub fn slerp_long(self, end: Self, s: T) -> Self {
        let arc = self.arc(end);
        let rest = T::ONE - s;
        // Two quaternions that are equal or opposite span no plane to turn in.
        let is_on_line = (arc < T::EPSILON) | (arc > T::PI - T::EPSILON.sqrt());
        let (a, b) = if is_on_line { (rest, s) } else { ((arc * rest).sin(), (arc * s).sin()) };
        (self * a + end * b).normalize()
    }

    /// Returns the rotation at most `max_angle` on the way to `rhs`, which ends at `rhs` or `-rhs`. A negative angle
    /// turns away from it.
    pub fn rotate_towards(self, rhs: Self, max_angle: T) -> Self {
        let angle = self.angle_between(rhs);
        if angle == T::ZERO {
            rhs
        } else if angle <= max_angle {
            self.nearer(rhs)
        } else {
            self.slerp(rhs, (max_angle / angle).max(-T::ONE))
        }
    }

    /// Returns the angle between two unit quaternions as vectors of four components, from 0 to π.
    fn arc(self, other: Self) -> T {
        T::from_f64(2.0) * (self - other).length().atan2((self + other).length())
    }

    /// Returns whichever of `other` and `-other` is nearer.
    fn nearer(self, other: Self) -> Self {
        if self.dot(other) < T::ZERO { -other } else { other }
    }
}
