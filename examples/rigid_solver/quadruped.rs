//! A robot dog of about 12 kg, with 13 bodies, 18 DOFs and 12 motors. It faces x, with z up.

use quadrille::prelude::*;

use crate::description::{Axis, Body, Description, Geom, Joint, Motor, Settings, Softness};
use crate::scene::{Scene, Wave};

/// The length of a thigh, and of a shin.
const BONE: f64 = 0.2;
const FOOT_RADIUS: f64 = 0.024;
/// The angle of a knee while the robot stands.
const KNEE: f64 = -1.5;
/// The signs of each hip's x and y.
const CORNERS: [(f64, f64); 4] = [(1.0, 1.0), (1.0, -1.0), (-1.0, 1.0), (-1.0, -1.0)];

/// Returns the height of the torso while the robot stands.
fn standing_height() -> f64 {
    2.0 * BONE * (KNEE / 2.0).cos() + FOOT_RADIUS
}

fn hinge(direction: DVec3, limits: [f64; 2]) -> Joint {
    let motor = Motor::Servo { stiffness: 120.0, max_force: 20.0 };
    Joint::Hinge(Axis { direction, limits: Some(limits), damping: 1.5, armature: 0.01, motor: Some(motor) })
}

fn leg((front, left): (f64, f64)) -> Body {
    let down = dvec3(0.0, 0.0, -BONE);
    let foot = Geom::sphere(down, FOOT_RADIUS).with_friction(0.9);
    let shin = Body::new(down, hinge(DVec3::Y, [-2.6, -0.8]), [Geom::capsule(DVec3::ZERO, down, 0.014), foot]);
    let thigh_geom = Geom::capsule(DVec3::ZERO, down, 0.022);
    let thigh = Body::new(dvec3(0.0, 0.07 * left, 0.0), hinge(DVec3::Y, [-1.0, 2.5]), [thigh_geom]);
    let hip_geom = Geom::sphere(dvec3(0.0, 0.03 * left, 0.0), 0.04);
    let hip = Body::new(dvec3(0.19 * front, 0.08 * left, 0.0), hinge(DVec3::X, [-0.8, 0.8]), [hip_geom]);
    hip.with_children([thigh.with_children([shin])])
}

fn description() -> Description {
    let side = |y| Geom::capsule(dvec3(-0.19, y, 0.0), dvec3(0.15, y, 0.0), 0.055);
    let head = Geom::sphere(dvec3(0.24, 0.0, 0.04), 0.05);
    let torso = Body::new(DVec3::Z * 0.5, Joint::Free, [side(0.04), side(-0.04), head]).with_children(CORNERS.map(leg));
    let world = Body::new(DVec3::ZERO, Joint::Fixed, [Geom::floor()]).with_children([torso]);
    // The feet are light, so they would sink far into contacts of the usual softness.
    let usual = Settings::default();
    let contacts = Softness { time_constant: 0.01, impedance: [0.95, 0.99], ..usual.contacts };
    Description { settings: Settings { contacts, ..usual }, max_contacts: 24, world }
}

/// Returns robots that stand, with their feet 1 mm into the floor.
pub fn stand() -> Scene {
    let angles = [0.0, -KNEE / 2.0, KNEE].repeat(4);
    let torso = [0.0, 0.0, standing_height() - 0.001, 1.0, 0.0, 0.0, 0.0];
    Scene {
        description: description(),
        start: Some([&torso[..], &angles].concat()),
        jolt: 0.2,
        waves: angles.iter().map(|&mean| Wave { mean, ..Wave::default() }).collect(),
    }
}

/// Returns robots that trot. Diagonal legs move together, and each knee bends while its leg swings forwards.
pub fn trot() -> Scene {
    let hertz = 3.0;
    let waves = CORNERS.into_iter().flat_map(|(front, left)| {
        let swing = 0.3 * front * left;
        let bend = 0.22 * front * left;
        let thigh = Wave { hertz, mean: -KNEE / 2.0, sine: bend / 2.0, cosine: swing };
        let knee = Wave { hertz, mean: KNEE, sine: -bend, cosine: 0.0 };
        [Wave::default(), thigh, knee]
    });
    Scene { waves: waves.collect(), ..stand() }
}
