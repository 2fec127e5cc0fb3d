//! The methods of float vectors that deal with lengths, directions and angles.

use super::public::{Quat, Vector};
use super::rules;
use crate::{Float, func};

#[func]
impl<T: Float, const N: usize> Vector<T, N> {
    /// Returns the length. Its square must be in the range of `T`.
    pub fn length(self) -> T {
        rules::length(self.length_squared())
    }

    /// Returns one over the length.
    pub fn length_recip(self) -> T {
        self.length().recip()
    }

    /// Returns the distance to `rhs`.
    pub fn distance(self, rhs: Self) -> T {
        (self - rhs).length()
    }

    /// Returns the unit vector in this direction. For a zero vector, the result is NaN.
    pub fn normalize(self) -> Self {
        self * self.length_recip()
    }

    /// Returns the unit vector in this direction, or `None` if the length is zero or not finite.
    pub fn try_normalize(self) -> Option<Self> {
        let scale = self.length_recip();
        if scale.is_finite() & (scale > T::ZERO) { Some(self * scale) } else { None }
    }

    /// Returns the unit vector in this direction, or `fallback` if the length is zero or not finite.
    pub fn normalize_or(self, fallback: Self) -> Self {
        self.try_normalize().unwrap_or(fallback)
    }

    /// Returns the unit vector in this direction, or zero if the length is zero or not finite.
    pub fn normalize_or_zero(self) -> Self {
        self.normalize_or(Self::ZERO)
    }

    /// Returns the direction and the length, or `(X, 0)` if there is no direction.
    pub fn normalize_and_length(self) -> (Self, T) {
        match self.try_normalize() {
            Some(direction) => (direction, self.length()),
            None => (Self::X, T::ZERO),
        }
    }

    /// Returns whether the length is within about 1e-4 of 1.
    pub fn is_normalized(self) -> bool {
        (self.length_squared() - T::ONE).abs() <= T::from_f64(2e-4)
    }

    /// Returns the part of `self` along `rhs`, which must not be zero.
    pub fn project_onto(self, rhs: Self) -> Self {
        rhs * (self.dot(rhs) / rhs.length_squared())
    }

    /// Returns the part of `self` perpendicular to `rhs`, which must not be zero.
    pub fn reject_from(self, rhs: Self) -> Self {
        self - self.project_onto(rhs)
    }

    /// Returns the part of `self` along the unit vector `rhs`.
    pub fn project_onto_normalized(self, rhs: Self) -> Self {
        rhs * self.dot(rhs)
    }

    /// Returns the part of `self` perpendicular to the unit vector `rhs`.
    pub fn reject_from_normalized(self, rhs: Self) -> Self {
        self - self.project_onto_normalized(rhs)
    }

    /// Returns the mirror image in the plane whose unit normal is `normal`.
    pub fn reflect(self, normal: Self) -> Self {
        self - normal * (T::from_f64(2.0) * self.dot(normal))
    }

    /// Returns the direction in which this unit vector goes on through a surface, for the ratio `eta` of refractive
    /// indices. On total internal reflection it returns zero.
    pub fn refract(self, normal: Self, eta: T) -> Self {
        let incident = self.dot(normal);
        let squared = T::ONE - eta * eta * (T::ONE - incident * incident);
        if squared >= T::ZERO { self * eta - normal * (eta * incident + squared.sqrt()) } else { Self::ZERO }
    }

    /// Returns the point that is `self` at `s` = 0 and `rhs` at `s` = 1.
    pub fn lerp(self, rhs: Self, s: T) -> Self {
        self * (T::ONE - s) + rhs * s
    }

    /// Returns what [`lerp`](Self::lerp) does, but rounded so that it never moves backwards as `s` grows. It is exact
    /// where the two ends are equal, and need not be exactly `rhs` at `s` = 1.
    pub fn lerp_monotonic(self, rhs: Self, s: T) -> Self {
        self + (rhs - self) * s
    }

    /// Returns the point halfway to `rhs`.
    pub fn midpoint(self, rhs: Self) -> Self {
        (self + rhs) * T::from_f64(0.5)
    }

    /// Returns the point at `distance` on the way to `rhs`, and no further than it.
    pub fn move_towards(self, rhs: Self, distance: T) -> Self {
        let length = self.distance(rhs);
        if (length <= distance) | (length == T::ZERO) { rhs } else { self + (rhs - self) * (distance / length) }
    }

    /// Returns the same direction, with a length from `min` to `max`.
    pub fn clamp_length(self, min: T, max: T) -> Self {
        let length = self.length();
        if (length < min) | (length > max) { self * (length.max(min).min(max) / length) } else { self }
    }

    /// Returns the same direction, with a length of at most `max`.
    pub fn clamp_length_max(self, max: T) -> Self {
        self.clamp_length(T::ZERO, max)
    }

    /// Returns the same direction, with a length of at least `min`.
    pub fn clamp_length_min(self, min: T) -> Self {
        self.clamp_length(min, T::INFINITY)
    }
}

#[func]
impl<T: Float> Vector<T, 2> {
    /// Returns `(cos, sin)` of an angle in radians.
    pub fn from_angle(angle: T) -> Self {
        let (sin, cos) = angle.sin_cos();
        Self([cos, sin])
    }

    /// Returns the angle from the x axis, from -π to π.
    pub fn to_angle(self) -> T {
        self.0[1].atan2(self.0[0])
    }

    /// Returns the angle that turns `self` towards `rhs`, from -π to π.
    pub fn angle_to(self, rhs: Self) -> T {
        self.perp_dot(rhs).atan2(self.dot(rhs))
    }

    /// Returns this vector turned by `angle`, from x towards y.
    pub fn rotate_angle(self, angle: T) -> Self {
        Self::from_angle(angle).rotate(self)
    }

    /// Returns this vector turned towards `rhs` by at most `max_angle`. A negative angle turns it away, at most until
    /// the two are opposite.
    pub fn rotate_towards(self, rhs: Self, max_angle: T) -> Self {
        let angle = self.angle_to(rhs);
        self.rotate_angle(limited_turn(angle.abs(), max_angle) * angle.signum())
    }
}

#[func]
impl<T: Float> Vector<T, 3> {
    /// Returns the angle to `rhs`, from 0 to π.
    pub fn angle_between(self, rhs: Self) -> T {
        let a = self.normalize();
        let b = rhs.normalize();
        a.cross(b).length().atan2(a.dot(b))
    }

    /// Returns the angle that turns `self` towards `rhs` about the unit vector `axis`, from -π to π. Both vectors
    /// should be perpendicular to the axis.
    pub fn angle_to(self, rhs: Self, axis: Self) -> T {
        self.cross(rhs).dot(axis).atan2(self.dot(rhs))
    }

    /// Returns this vector turned towards `rhs` by at most `max_angle`. A negative angle turns it away, at most until
    /// the two are opposite.
    pub fn rotate_towards(self, rhs: Self, max_angle: T) -> Self {
        let (axis, angle) = self.turn_to(rhs);
        self.rotate_axis(axis, limited_turn(angle, max_angle))
    }

    /// Returns the vector that is `self` at `s` = 0 and `rhs` at `s` = 1. In between, its direction and its length both
    /// change at a constant rate. If either end is zero, this is [`lerp`](Self::lerp).
    pub fn slerp(self, rhs: Self, s: T) -> Self {
        let (axis, angle) = self.turn_to(rhs);
        let growth = T::ONE + (rhs.length() / self.length() - T::ONE) * s;
        if angle.is_nan() { self.lerp(rhs, s) } else { self.rotate_axis(axis, angle * s) * growth }
    }

    /// Returns the unit axis and the angle of the least rotation from this direction to that of `rhs`. If the two lie
    /// on one line, the axis is any that is perpendicular to that line.
    fn turn_to(self, rhs: Self) -> (Self, T) {
        let from = self.normalize();
        let to = rhs.normalize();
        let cos = from.dot(to);
        // Without its part along `from`, a `to` that is nearly on the same line keeps its digits in the product.
        let normal = from.cross(to - from * cos.signum());
        let sin = normal.length();
        let is_on_line = sin <= T::from_f64(4.0) * T::EPSILON;
        (if is_on_line { from.any_orthogonal_vector() } else { normal }.normalize(), sin.atan2(cos))
    }

    /// Returns this vector turned about the unit vector `axis`.
    pub fn rotate_axis(self, axis: Self, angle: T) -> Self {
        Quat::from_axis_angle(axis, angle) * self
    }

    /// Returns this vector turned about the x axis.
    pub fn rotate_x(self, angle: T) -> Self {
        let [y, z] = Vector::from_angle(angle).rotate(self.yz()).0;
        Self([self.0[0], y, z])
    }

    /// Returns this vector turned about the y axis.
    pub fn rotate_y(self, angle: T) -> Self {
        self.yzx().rotate_x(angle).zxy()
    }

    /// Returns this vector turned about the z axis.
    pub fn rotate_z(self, angle: T) -> Self {
        self.zxy().rotate_x(angle).yzx()
    }

    /// Returns some vector perpendicular to this one, and zero only if this one is.
    pub fn any_orthogonal_vector(self) -> Self {
        let [x, y, z] = self.0;
        if x.abs() > y.abs() { Self([-z, T::ZERO, x]) } else { Self([T::ZERO, z, -y]) }
    }

    /// Returns some unit vector perpendicular to this unit vector.
    pub fn any_orthonormal_vector(self) -> Self {
        self.any_orthonormal_pair().1
    }

    /// Returns two vectors that make a right-handed orthonormal basis with this unit vector.
    pub fn any_orthonormal_pair(self) -> (Self, Self) {
        // They are the images of x and y in a mirror that takes z to this vector, or to its opposite.
        let sign = T::ONE.copysign(self.0[2]);
        let normal = self + Self::Z * sign;
        let scaled = normal / (T::ONE + self.0[2].abs());
        (Self::X - scaled * normal.0[0], (Self::Y - scaled * normal.0[1]) * sign)
    }
}

/// Returns `max_angle`, limited so that the turn stops at a target that is `angle` away, or opposite that target.
#[func]
fn limited_turn<T: Float>(angle: T, max_angle: T) -> T {
    max_angle.min(angle).max(angle - T::PI)
}
