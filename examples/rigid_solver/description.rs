//! A model as its author writes it: a tree of bodies, with their joints, geoms and motors.
//!
//! Lengths are in metres, masses in kilograms, and angles in radians.

use std::f64::consts::PI;

use quadrille::prelude::*;

use crate::spatial::{Inertia, Pose};

/// Every geom has the density of water.
pub const DENSITY: f64 = 1000.0;

pub struct Description {
    pub settings: Settings,
    /// The most contacts that one environment can have at once.
    pub max_contacts: usize,
    /// The root of the tree, which never moves.
    pub world: Body,
}

#[derive(Clone, Copy, KernelValue)]
pub struct Settings {
    pub time_step: f64,
    pub gravity: DVec3,
    pub contacts: Softness,
    pub limits: Softness,
}

/// How a contact or a limit gives way. MuJoCo calls the first two fields `solref`, and the others `solimp`.
#[derive(Clone, Copy, KernelValue)]
pub struct Softness {
    /// The time in which the constraint undoes an overlap.
    pub time_constant: f64,
    /// The constraint bounces if this is below 1.
    pub damping_ratio: f64,
    /// The *impedance* is 0 for a constraint that does nothing, and 1 for a rigid constraint. It rises from the first
    /// of these values to the second, as the overlap grows from zero to `width`.
    pub impedance: [f64; 2],
    pub width: f64,
    /// The rise is two curves of this power, which meet at `midpoint * width`.
    pub midpoint: f64,
    pub power: f64,
}

#[derive(Clone, Default)]
pub struct Body {
    /// The body's frame in its parent's frame, while its joint is at zero.
    pub offset: Pose,
    pub joint: Joint,
    pub geoms: Vec<Geom>,
    pub children: Vec<Body>,
}

/// How a body can move against its parent.
#[derive(Clone, Copy, Default, KernelValue)]
pub enum Joint {
    #[default]
    Fixed,
    /// Only a child of the world can be free. As in MuJoCo, its position is `x, y, z` and then a quaternion
    /// `w, x, y, z`. Its velocity is linear in the world's axes, and then angular in the body's axes.
    Free,
    Hinge(Axis),
    Slide(Axis),
}

/// The line of a hinge or a slide, which goes through the origin of the body's frame.
#[derive(Clone, Copy, Default, KernelValue)]
pub struct Axis {
    /// A unit vector in the body's frame.
    pub direction: DVec3,
    /// The least and the greatest position.
    pub limits: Option<[f64; 2]>,
    pub damping: f64,
    /// The inertia that a motor's rotor adds.
    pub armature: f64,
    pub motor: Option<Motor>,
}

#[derive(Clone, Copy, KernelValue)]
pub enum Motor {
    /// The force, or the torque, is the control times `gear`.
    Direct { gear: f64 },
    /// A spring pulls the joint to the position that the control gives.
    Servo { stiffness: f64, max_force: f64 },
}

/// A solid part of a body. It gives the body mass, and it collides.
#[derive(Clone, Copy)]
pub struct Geom {
    pub shape: Shape,
    /// A contact has the greater friction of its two geoms.
    pub friction: f64,
}

#[derive(Clone, Copy, KernelValue)]
pub enum Shape {
    /// Only the world can have a plane.
    Plane {
        point: DVec3,
        normal: DVec3,
    },
    Sphere {
        centre: DVec3,
        radius: f64,
    },
    Capsule {
        ends: [DVec3; 2],
        radius: f64,
    },
}

impl Default for Settings {
    fn default() -> Self {
        let softness = Softness {
            time_constant: 0.02,
            damping_ratio: 1.0,
            impedance: [0.9, 0.95],
            width: 0.001,
            midpoint: 0.5,
            power: 2.0,
        };
        Self { time_step: 0.004, gravity: dvec3(0.0, 0.0, -9.81), contacts: softness, limits: softness }
    }
}

impl Body {
    pub fn new(position: DVec3, joint: Joint, geoms: impl Into<Vec<Geom>>) -> Self {
        Self { offset: Pose::from_translation(position), joint, geoms: geoms.into(), children: Vec::new() }
    }

    pub fn with_children(self, children: impl Into<Vec<Body>>) -> Self {
        Self { children: children.into(), ..self }
    }
}

#[func]
impl Joint {
    /// Returns its number of degrees of freedom, or *DOFs*.
    pub fn dofs(self) -> usize {
        match self {
            Self::Fixed => 0,
            Self::Free => 6,
            Self::Hinge(_) | Self::Slide(_) => 1,
        }
    }

    pub fn axis(self) -> Option<Axis> {
        match self {
            Self::Hinge(axis) | Self::Slide(axis) => Some(axis),
            Self::Fixed | Self::Free => None,
        }
    }
}

impl Geom {
    pub fn floor() -> Self {
        Self { shape: Shape::Plane { point: DVec3::ZERO, normal: DVec3::Z }, friction: 0.5 }
    }

    pub fn sphere(centre: DVec3, radius: f64) -> Self {
        Self { shape: Shape::Sphere { centre, radius }, friction: 0.5 }
    }

    pub fn capsule(from: DVec3, to: DVec3, radius: f64) -> Self {
        Self { shape: Shape::Capsule { ends: [from, to], radius }, friction: 0.5 }
    }

    pub fn with_friction(self, friction: f64) -> Self {
        Self { friction, ..self }
    }

    pub fn inertia(&self) -> Inertia {
        let (ends, radius) = match self.shape {
            Shape::Plane { .. } => return Inertia::ZERO,
            Shape::Sphere { centre, radius } => ([centre; 2], radius),
            Shape::Capsule { ends, radius } => (ends, radius),
        };
        // A capsule is a cylinder and the two halves of a ball.
        let length = ends[0].distance(ends[1]);
        let cylinder = DENSITY * PI * radius.powi(2) * length;
        let ball = DENSITY * PI * radius.powi(3) * 4.0 / 3.0;
        let along = (cylinder / 2.0 + ball * 0.4) * radius.powi(2);
        let across = cylinder * (radius.powi(2) / 4.0 + length.powi(2) / 12.0)
            + ball * (0.4 * radius.powi(2) + length.powi(2) / 4.0 + 0.375 * radius * length);
        let axis = (ends[1] - ends[0]).normalize_or_zero();
        let central = DMat3::IDENTITY * across + axis.outer(axis) * (along - across);
        Inertia::new(cylinder + ball, ends[0].midpoint(ends[1]), central)
    }
}

#[func]
impl Shape {
    /// Returns the centre and the radius of a sphere that holds the shape.
    pub fn bounds(self) -> (DVec3, f64) {
        match self {
            Self::Plane { point, .. } => (point, f64::INFINITY),
            Self::Sphere { centre, radius } => (centre, radius),
            Self::Capsule { ends: [from, to], radius } => (from.midpoint(to), from.distance(to) / 2.0 + radius),
        }
    }

    pub fn moved(self, pose: Pose) -> Self {
        match self {
            Self::Plane { point, normal } => {
                Self::Plane { point: pose.transform_point3(point), normal: pose.rotation * normal }
            }
            Self::Sphere { centre, radius } => Self::Sphere { centre: pose.transform_point3(centre), radius },
            Self::Capsule { ends, radius } => {
                Self::Capsule { ends: ends.map(|end| pose.transform_point3(end)), radius }
            }
        }
    }
}
