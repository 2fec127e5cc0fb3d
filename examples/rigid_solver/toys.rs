//! Small models that use the parts of the engine that a trotting quadruped does not.

use quadrille::prelude::*;

use crate::description::{Axis, Body, Description, Geom, Joint, Motor, Settings, Softness};
use crate::scene::{Scene, Wave};

/// Returns a cart that runs into its limits, a ram that pushes a ball, and a heap of logs and balls that collapses.
pub fn toys() -> Scene {
    let mut bodies = vec![cart(), ram(), ball(dvec3(-0.25, -0.4, 0.06), 0.06)];
    bodies.extend(heap());
    let world = Body::new(DVec3::ZERO, Joint::Fixed, [Geom::floor()]).with_children(bodies);

    let usual = Settings::default();
    let contacts = Softness { time_constant: 0.01, damping_ratio: 0.8, midpoint: 0.3, power: 3.0, ..usual.contacts };
    let limits = Softness { time_constant: 0.003, impedance: [0.8, 0.99], width: 0.004, ..usual.limits };
    Scene {
        description: Description {
            settings: Settings { time_step: 0.002, contacts, limits, ..usual },
            max_contacts: 20,
            world,
        },
        start: None,
        jolt: 0.1,
        waves: vec![
            Wave { hertz: 1.0, mean: 0.0, sine: 0.0, cosine: 1.0 },
            Wave { hertz: 1.5, mean: 0.1, sine: 0.2, cosine: 0.0 },
        ],
    }
}

/// Returns one ball that lies on the floor.
pub fn lone_ball(radius: f64) -> Scene {
    let world = Body::new(DVec3::ZERO, Joint::Fixed, [Geom::floor()]).with_children([ball(DVec3::Z * radius, radius)]);
    let description = Description { settings: Settings::default(), max_contacts: 1, world };
    Scene { description, start: None, jolt: 0.0, waves: Vec::new() }
}

fn ball(position: DVec3, radius: f64) -> Body {
    Body::new(position, Joint::Free, [Geom::sphere(DVec3::ZERO, radius).with_friction(0.7)])
}

/// Returns a cart on a rail. It carries a pole on a hinge, and a weight is fixed to the pole.
fn cart() -> Body {
    let top = dvec3(0.0, 0.0, 0.3);
    let weight = Body::new(top, Joint::Fixed, [Geom::sphere(dvec3(0.01, 0.02, 0.0), 0.04)]);
    let hinge = Axis { direction: DVec3::Y, limits: Some([-0.6, 0.6]), damping: 0.01, ..Axis::default() };
    let pole = Body::new(DVec3::ZERO, Joint::Hinge(hinge), [Geom::capsule(DVec3::ZERO, top, 0.015)]);
    let motor = Some(Motor::Direct { gear: 20.0 });
    let rail = Axis { direction: DVec3::X, limits: Some([-0.1, 0.1]), damping: 2.0, armature: 0.1, motor };
    let hull = Geom::capsule(DVec3::X * -0.08, DVec3::X * 0.08, 0.05);
    Body::new(dvec3(0.0, 0.5, 0.1), Joint::Slide(rail), [hull]).with_children([pole.with_children([weight])])
}

/// Returns a rod that slides along a slanted line.
fn ram() -> Body {
    let motor = Some(Motor::Servo { stiffness: 100.0, max_force: 4.0 });
    let slide = Axis { direction: DVec3::X, limits: Some([-0.02, 0.2]), damping: 3.0, armature: 0.05, motor };
    let rod = Geom::capsule(DVec3::X * -0.15, dvec3(0.0, 0.01, 0.0), 0.03);
    let mut ram = Body::new(dvec3(-0.4, -0.42, 0.08), Joint::Slide(slide), [rod]);
    ram.offset.rotation = DQuat::from_rotation_z(0.2) * DQuat::from_rotation_y(0.1);
    ram
}

/// Returns two logs that lie across each other, with a ball above them, and a small ball above a large ball.
fn heap() -> [Body; 5] {
    let log = |position, half: DVec3| Body::new(position, Joint::Free, [Geom::capsule(-half, half, 0.05)]);
    [
        log(dvec3(0.0, 0.0, 0.055), dvec3(0.2, 0.05, 0.0)),
        log(dvec3(0.03, 0.02, 0.19), dvec3(-0.04, 0.18, 0.02)),
        ball(dvec3(0.04, -0.02, 0.33), 0.06),
        ball(dvec3(0.4, -0.3, 0.09), 0.09),
        ball(dvec3(0.41, -0.28, 0.26), 0.05),
    ]
}
