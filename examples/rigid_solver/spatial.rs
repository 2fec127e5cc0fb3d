//! Spatial algebra, which treats the linear and angular parts of a velocity or a force as one vector.
//!
//! Every quantity is in the world's axes and about the world's origin. So quantities of different bodies can be added
//! with no change of frame.

use std::ops::{Add, AddAssign, Mul};

use quadrille::prelude::*;

pub type Pose = RigidTransform<f64>;

/// A body's velocity or acceleration.
#[derive(Clone, Copy, Default, KernelValue)]
pub struct Motion {
    pub angular: DVec3,
    /// The motion of the point of the body that is now at the origin.
    pub linear: DVec3,
}

/// A force with its torque, or a linear momentum with its angular momentum.
#[derive(Clone, Copy, Default, KernelValue)]
pub struct Force {
    pub angular: DVec3,
    pub linear: DVec3,
}

/// How a body's mass is spread. The sum of two inertias is the inertia of the two bodies joined together.
#[derive(Clone, Copy, KernelValue)]
pub struct Inertia {
    pub mass: f64,
    /// The mass times the centre of mass.
    pub moment: DVec3,
    /// The inertia tensor about the origin.
    pub tensor: DMat3,
}

#[func]
impl Motion {
    /// Returns a turn of one radian a second about a line through `point`.
    pub fn turning(axis: DVec3, point: DVec3) -> Self {
        Self { angular: axis, linear: point.cross(axis) }
    }

    pub fn sliding(velocity: DVec3) -> Self {
        Self { angular: DVec3::ZERO, linear: velocity }
    }

    /// Returns the velocity of the body at `point`.
    pub fn at(self, point: DVec3) -> DVec3 {
        self.linear + self.angular.cross(point)
    }

    /// Returns the rate at which `other` changes, if a body with this velocity carries it along.
    pub fn cross(self, other: Self) -> Self {
        Self {
            angular: self.angular.cross(other.angular),
            linear: self.angular.cross(other.linear) + self.linear.cross(other.angular),
        }
    }

    /// Returns the rate at which `force` changes, if a body with this velocity carries it along.
    pub fn cross_force(self, force: Force) -> Force {
        Force {
            angular: self.angular.cross(force.angular) + self.linear.cross(force.linear),
            linear: self.angular.cross(force.linear),
        }
    }

    /// Returns the power of `force` on a body with this velocity.
    pub fn dot(self, force: Force) -> f64 {
        self.angular.dot(force.angular) + self.linear.dot(force.linear)
    }
}

#[func]
impl Inertia {
    pub const ZERO: Self = Self { mass: 0.0, moment: DVec3::ZERO, tensor: DMat3::ZERO };

    /// Returns the inertia of a body whose tensor about its centre of mass is `central`.
    pub fn new(mass: f64, centre: DVec3, central: DMat3) -> Self {
        let shift = DMat3::IDENTITY * centre.length_squared() - centre.outer(centre);
        Self { mass, moment: centre * mass, tensor: central + shift * mass }
    }

    pub fn centre(self) -> DVec3 {
        if self.mass > 0.0 { self.moment / self.mass } else { DVec3::ZERO }
    }

    /// Returns the inertia of the body once `pose` has moved it.
    pub fn moved(self, pose: Pose) -> Self {
        let centre = self.centre();
        let central = self.tensor - Self::new(self.mass, centre, DMat3::ZERO).tensor;
        let rotation = DMat3::from_quat(pose.rotation);
        Self::new(self.mass, pose.transform_point3(centre), rotation * central * rotation.transpose())
    }
}

#[func]
impl Add for Motion {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { angular: self.angular + other.angular, linear: self.linear + other.linear }
    }
}

#[func]
impl Mul<f64> for Motion {
    type Output = Self;

    fn mul(self, scale: f64) -> Self {
        Self { angular: self.angular * scale, linear: self.linear * scale }
    }
}

#[func]
impl Add for Force {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { angular: self.angular + other.angular, linear: self.linear + other.linear }
    }
}

#[func]
impl AddAssign for Force {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

#[func]
impl AddAssign for Inertia {
    fn add_assign(&mut self, other: Self) {
        self.mass += other.mass;
        self.moment += other.moment;
        self.tensor += other.tensor;
    }
}

/// An inertia times a velocity is a momentum, and an inertia times an acceleration is a force.
#[func]
impl Mul<Motion> for Inertia {
    type Output = Force;

    fn mul(self, motion: Motion) -> Force {
        Force {
            angular: self.tensor * motion.angular + self.moment.cross(motion.linear),
            linear: motion.linear * self.mass + motion.angular.cross(self.moment),
        }
    }
}
