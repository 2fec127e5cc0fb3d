//! Rigid bodies by XPBD, with constraints that do not give: in each substep, move freely and then undo what they forbid.
//!
//! A correction changes momentum along with position, in equal and opposite parts, so the solver conserves it.

use quadrille::prelude::*;

use crate::model::{Contact, Joint, Link};

pub const SUBSTEPS: usize = 10;
/// How often a substep goes through the constraints.
pub const ITERATIONS: usize = 2;
pub const STEP: f32 = 0.015;
const H: f32 = STEP / SUBSTEPS as f32;
const FRICTION: f32 = 1.0;
/// Keeps a correction of nothing from dividing by zero.
const TINY: f32 = 1e-20;

#[derive(Clone, Copy, KernelValue)]
pub struct Body {
    pub position: Vec3,
    pub rotation: Quat,
    pub velocity: Vec3,
    /// Its angular momentum about its centre of mass, in the world's frame.
    pub spin: Vec3,
}

/// A body during a substep.
#[derive(Clone, Copy, KernelValue)]
pub struct Moving {
    pub body: Body,
    inverse_mass: f32,
    /// In the world's frame.
    inverse_inertia: Mat3,
}

#[func]
impl Moving {
    pub fn new(body: Body, link: Link) -> Self {
        let rotation = Mat3::from_quat(body.rotation);
        Self {
            body,
            inverse_mass: 1.0 / link.mass,
            inverse_inertia: rotation * link.inverse_inertia * rotation.transpose(),
        }
    }

    pub fn angular_velocity(&self) -> Vec3 {
        self.inverse_inertia * self.body.spin
    }

    fn rotate(&mut self, by: Vec3) {
        let rotation = self.body.rotation;
        self.body.rotation = (rotation + Quat::from_xyzw(by.x, by.y, by.z, 0.0) * rotation * 0.5).normalize();
    }

    pub fn move_freely(&mut self, gravity: f32) {
        self.body.velocity.z -= gravity * H;
        self.body.position += self.body.velocity * H;
        self.rotate(self.angular_velocity() * H);
    }

    /// How far it turns along `way` for a push along that, both times the length of `way`.
    fn turning(&self, way: Vec3) -> f32 {
        way.dot(self.inverse_inertia * way)
    }

    /// The same, for the point at `arm` from its centre.
    fn yielding(&self, arm: Vec3, way: Vec3) -> f32 {
        self.inverse_mass * way.length_squared() + self.turning(arm.cross(way))
    }

    fn twist(&mut self, by: Vec3) {
        self.rotate(self.inverse_inertia * by);
        self.body.spin += by / H;
    }

    fn push(&mut self, arm: Vec3, by: Vec3) {
        self.body.position += by * self.inverse_mass;
        self.body.velocity += by * (self.inverse_mass / H);
        self.twist(arm.cross(by));
    }
}

#[func]
impl Joint {
    /// The child's rotation in the joint's frame. Its x, y and z are the sines of half the three angles.
    pub fn bend(&self, parent: &Body, child: &Body) -> Quat {
        let bend = (parent.rotation * self.frame).conjugate() * (child.rotation * self.frame);
        bend * bend.w.signum()
    }

    /// The rotation vector, in the world, from the nearest pose within the limits to this one.
    pub fn excess(&self, parent: &Body, child: &Body) -> Vec3 {
        let bend = self.bend(parent, child);
        let sines = bend.xyz().max(self.low).min(self.high);
        let allowed = Quat::from_xyzw(sines.x, sines.y, sines.z, (1.0 - sines.length_squared()).max(0.0).sqrt());
        parent.rotation * self.frame * (2.0 * (bend * allowed.conjugate()).xyz())
    }

    /// The way from the parent's anchor to the child's, and their arms.
    pub fn gap(&self, parent: &Body, child: &Body) -> (Vec3, [Vec3; 2]) {
        let arms = [parent.rotation * self.anchors[0], child.rotation * self.anchors[1]];
        (child.position - parent.position + (arms[1] - arms[0]), arms)
    }

    /// Applies its motors, and its damping, which is implicit so that no value of it is unstable.
    pub fn drive(&self, parent: &mut Moving, child: &mut Moving, action: Vec3) {
        let rate = child.angular_velocity() - parent.angular_velocity();
        let response = (parent.turning(rate) + child.turning(rate)) / (rate.length_squared() + TINY);
        let torque = parent.body.rotation * self.frame * (self.gear * action);
        let impulse = torque * H - rate * (self.damping * H / (1.0 + self.damping * H * response));
        child.body.spin += impulse;
        parent.body.spin -= impulse;
    }

    pub fn solve(&self, parent: &mut Moving, child: &mut Moving) {
        let excess = self.excess(&parent.body, &child.body);
        let twist = excess * (excess.length_squared() / (parent.turning(excess) + child.turning(excess) + TINY));
        parent.twist(twist);
        child.twist(-twist);
        let (gap, arms) = self.gap(&parent.body, &child.body);
        let push = gap * (gap.length_squared() / (parent.yielding(arms[0], gap) + child.yielding(arms[1], gap) + TINY));
        parent.push(arms[0], push);
        child.push(arms[1], -push);
    }
}

#[func]
impl Contact {
    /// The way from the body's centre to the ball's lowest point.
    pub fn arm(&self, body: &Body) -> Vec3 {
        body.rotation * self.centre - Vec3::Z * self.radius
    }

    /// Lifts the ball out of the ground, and undoes as much of its slip as Coulomb friction can.
    pub fn solve(&self, moving: &mut Moving) {
        let arm = self.arm(&moving.body);
        let depth = -(moving.body.position.z + arm.z);
        if depth > 0.0 {
            let lift = depth / moving.yielding(arm, Vec3::Z);
            moving.push(arm, Vec3::Z * lift);
            let slip = ((moving.body.velocity + moving.angular_velocity().cross(arm)) * H).with_z(0.0);
            let sticking = slip.length_squared() / (moving.yielding(arm, slip) + TINY);
            moving.push(arm, -slip * sticking.min(FRICTION * lift / (slip.length() + TINY)));
        }
    }
}
