//! The humanoid's body, with the proportions, limits and motors of the one that MuJoCo and Brax come with.
//! It faces x, with z up, and in the rest pose every body's frame is the world's.

use std::f32::consts::PI;

use quadrille::prelude::*;

pub const BODIES: usize = 11;
pub const AXES: usize = 17;
const DENSITY: f32 = 1000.0;
/// The inertia of a motor's rotor, which is added to its body's.
const ARMATURE: f32 = 0.01;

/// One with equal ends is a ball.
#[derive(Clone, Copy)]
pub struct Capsule {
    pub ends: [Vec3; 2],
    pub radius: f32,
}

#[derive(Clone, Copy, KernelValue)]
pub struct Link {
    pub mass: f32,
    pub inverse_inertia: Mat3,
    /// Where its centre of mass is in the rest pose.
    pub home: Vec3,
}

/// Holds a body to its parent at one point, and lets it turn about up to three axes.
#[derive(Clone, Copy, KernelValue)]
pub struct Joint {
    pub parent: usize,
    /// The point, from the parent's centre of mass and from the child's.
    pub anchors: [Vec3; 2],
    /// Its x, y and z are the axes. Those past the first `axes` are locked.
    pub frame: Quat,
    pub axes: usize,
    pub first_axis: usize,
    /// The sines of half of each axis's least and greatest angle.
    pub low: Vec3,
    pub high: Vec3,
    /// The torque of an action of 1.
    pub gear: Vec3,
    pub damping: f32,
}

/// A ball that cannot go through the ground.
#[derive(Clone, Copy, KernelValue)]
pub struct Contact {
    pub body: usize,
    pub centre: Vec3,
    pub radius: f32,
}

#[derive(Default)]
pub struct Model {
    pub links: Vec<Link>,
    /// Joint `k` carries body `k + 1`.
    pub joints: Vec<Joint>,
    pub contacts: Vec<Contact>,
    /// Those of each body, from its centre of mass.
    pub shapes: Vec<Vec<Capsule>>,
}

/// A direction, the least and the greatest angle in degrees, and the greatest torque.
type Axis = ([f32; 3], f32, f32, f32);

fn capsule(from: [f32; 3], to: [f32; 3], radius: f32) -> Capsule {
    Capsule { ends: [from.into(), to.into()], radius }
}

impl Capsule {
    fn centre(&self) -> Vec3 {
        0.5 * (self.ends[0] + self.ends[1])
    }

    /// Its mass, and its inertia about a point.
    fn inertia(&self, about: Vec3) -> (f32, Mat3) {
        let way = self.ends[1] - self.ends[0];
        let r = self.radius;
        let offset = self.centre() - about;
        let length = way.length();
        let axis = way.normalize_or_zero();
        let tube = DENSITY * PI * r * r * length;
        let caps = DENSITY * 4.0 / 3.0 * PI * r * r * r;
        let along = (0.5 * tube + 0.4 * caps) * r * r;
        let across =
            tube * (r * r / 4.0 + length * length / 12.0) + caps * (0.4 * r * r + length * (length / 4.0 + 0.375 * r));
        let shifted = (Mat3::IDENTITY * offset.length_squared() - offset.outer(offset)) * (tube + caps);
        (tube + caps, Mat3::IDENTITY * across + axis.outer(axis) * (along - across) + shifted)
    }
}

impl Model {
    fn add_body(&mut self, shapes: &[Capsule]) -> usize {
        let weigh = |shape: &Capsule| shape.inertia(Vec3::ZERO).0;
        let mass: f32 = shapes.iter().map(weigh).sum();
        let body = self.links.len();
        let home = shapes.iter().map(|shape| shape.centre() * weigh(shape)).sum::<Vec3>() / mass;
        let inertia = shapes.iter().fold(Mat3::IDENTITY * ARMATURE, |sum, shape| sum + shape.inertia(home).1);
        self.links.push(Link { mass, inverse_inertia: inertia.inverse(), home });
        let shapes = shapes.iter().map(|shape| Capsule { ends: shape.ends.map(|end| end - home), ..*shape });
        for &Capsule { ends, radius } in self.shapes.push_mut(shapes.collect()).iter() {
            let centres = &ends[..if ends[0] == ends[1] { 1 } else { 2 }];
            self.contacts.extend(centres.iter().map(|&centre| Contact { body, centre, radius }));
        }
        body
    }

    /// The axes must be at right angles, and if there are three right-handed.
    fn attach(&mut self, parent: usize, at: [f32; 3], axes: &[Axis], damping: f32, shapes: &[Capsule]) -> usize {
        let child = self.add_body(shapes);
        let direction = |k: usize| axes.get(k).map(|axis| Vec3::from(axis.0).normalize());
        let x = direction(0).expect("a joint has an axis");
        let y = direction(1).unwrap_or_else(|| x.any_orthonormal_vector());
        let each = |part: fn(&Axis) -> f32| Vec3::from_fn(|k| axes.get(k).map_or(0.0, part));
        self.joints.push(Joint {
            parent,
            anchors: [parent, child].map(|body| Vec3::from(at) - self.links[body].home),
            frame: Quat::from_mat3(&Mat3::from_cols(x, y, x.cross(y))),
            axes: axes.len(),
            first_axis: self.joints.iter().map(|joint| joint.axes).sum(),
            low: each(|axis| (axis.1.to_radians() / 2.0).sin()),
            high: each(|axis| (axis.2.to_radians() / 2.0).sin()),
            gear: each(|axis| axis.3),
            damping,
        });
        child
    }

    pub fn humanoid() -> Self {
        let mut model = Self::default();
        let [x, y, z] = [Vec3::X, Vec3::Y, Vec3::Z].map(Vec3::to_array);
        let across = |x, z, half: f32, radius| capsule([x, -half, z], [x, half, z], radius);
        let torso = model.add_body(&[
            across(0.0, 1.3, 0.07, 0.07),
            across(0.0, 1.49, 0.0, 0.09),
            across(-0.01, 1.18, 0.06, 0.06),
        ]);
        let abdomen = [(z, -45.0, 45.0, 40.0), (y, -75.0, 30.0, 40.0)];
        let waist = model.attach(torso, [-0.01, 0.0, 1.105], &abdomen, 5.0, &[across(-0.01, 1.04, 0.06, 0.06)]);
        let pelvis = model.attach(
            waist,
            [-0.01, 0.0, 0.975],
            &[(x, -35.0, 35.0, 40.0)],
            5.0,
            &[across(-0.03, 0.875, 0.07, 0.09)],
        );
        for side in [-1.0, 1.0] {
            let at = |x, y: f32, z| [x, side * y, z];
            let inwards = -side;
            let hip = [
                ([inwards, 0.0, 0.0], -25.0, 5.0, 40.0),
                (y, -110.0, 20.0, 120.0),
                ([0.0, 0.0, inwards], -60.0, 35.0, 40.0),
            ];
            let thigh = [capsule(at(-0.01, 0.1, 0.835), at(-0.01, 0.09, 0.495), 0.06)];
            let thigh = model.attach(pelvis, at(-0.01, 0.1, 0.835), &hip, 5.0, &thigh);
            let foot = at(-0.01, 0.09, 0.082);
            let hand = at(0.36, 0.17, 1.36);
            let shin = [capsule(at(-0.01, 0.09, 0.432), at(-0.01, 0.09, 0.132), 0.049), capsule(foot, foot, 0.075)];
            model.attach(thigh, at(-0.01, 0.09, 0.452), &[(y, 0.0, 150.0, 80.0)], 1.0, &shin);

            let shoulder = at(0.0, 0.17, 1.36);
            let elbow = at(0.18, 0.35, 1.18);
            let axes = [([2.0 * inwards, 1.0, inwards], -85.0, 60.0, 10.0), ([0.0, -1.0, inwards], -85.0, 60.0, 10.0)];
            let arm = model.attach(torso, shoulder, &axes, 1.0, &[capsule(shoulder, at(0.16, 0.33, 1.2), 0.04)]);
            let forearm = [capsule(at(0.19, 0.34, 1.19), at(0.35, 0.18, 1.35), 0.031), capsule(hand, hand, 0.04)];
            model.attach(arm, elbow, &[([0.0, -1.0, inwards], -90.0, 50.0, 10.0)], 1.0, &forearm);
        }
        assert_eq!((model.links.len(), model.joints.iter().map(|joint| joint.axes).sum()), (BODIES, AXES));
        model
    }
}
