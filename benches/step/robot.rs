//! The links of a quadruped, which differ a little from one environment to the next.

use quadrille::prelude::*;

pub const LEGS: usize = 4;
pub const JOINTS: usize = 12;
/// Body 0 is the floating trunk, and joint `j` moves body `j + 1`.
pub const BODIES: usize = 13;
pub const PROBES: usize = 12;
pub const EPISODE: u32 = 1500;
pub const START_HEIGHT: f32 = 0.31;

#[derive(Clone, Copy, Default, KernelValue)]
pub struct Link {
    pub parent: i32,
    pub offset: Vec3,
    pub axis: Vec3,
    pub mass: f32,
    pub centre: Vec3,
    pub moments: Vec3,
    pub rest: f32,
    pub range: f32,
}

/// A sphere on a body, which can touch the ground. The first four are the feet.
#[derive(Clone, Copy, Default, KernelValue)]
pub struct Probe {
    pub body: i32,
    pub at: Vec3,
    pub radius: f32,
}

pub struct Robot {
    pub links: [Link; BODIES],
    pub probes: [Probe; PROBES],
    pub friction: f32,
    pub frequency: f32,
    pub age: u32,
}

pub fn robot(env: usize) -> Robot {
    let mut links = [Link::default(); BODIES];
    let mut probes = [Probe::default(); PROBES];
    links[0] = Link { parent: -1, mass: 6.0 + signed(1, env), moments: vec3(0.03, 0.08, 0.09), ..Link::default() };
    for leg in 0..LEGS {
        let front = if leg < 2 { 1.0 } else { -1.0 };
        let left = if leg % 2 == 0 { 1.0 } else { -1.0 };
        let hip = 1 + 3 * leg;
        let corner = vec3(0.19 * front, 0.05 * left, 0.0);
        let down = vec3(0.0, 0.0, -0.2);
        let scale = 1.0 + 0.1 * signed(2, LEGS * env + leg);
        links[hip] = Link {
            parent: 0,
            offset: corner,
            axis: Vec3::X,
            mass: 0.7 * scale,
            centre: vec3(0.0, 0.02 * left, 0.0),
            moments: Vec3::splat(6e-4),
            rest: 0.0,
            range: 0.7,
        };
        links[hip + 1] = Link {
            parent: hip as i32,
            offset: vec3(0.0, 0.08 * left, 0.0),
            axis: Vec3::Y,
            mass: scale,
            centre: down * 0.2,
            moments: vec3(5e-3, 5e-3, 1e-3),
            rest: 0.8,
            range: 1.2,
        };
        links[hip + 2] = Link {
            parent: hip as i32 + 1,
            offset: down,
            axis: Vec3::Y,
            mass: 0.2 * scale,
            centre: down * 0.6,
            moments: vec3(3e-3, 3e-3, 1e-4),
            rest: -1.6,
            range: 0.8,
        };
        probes[leg] = Probe { body: hip as i32 + 2, at: down, radius: 0.02 };
        probes[leg + 4] = Probe { body: hip as i32 + 1, at: down, radius: 0.025 };
        probes[leg + 8] = Probe { body: 0, at: corner, radius: 0.06 };
    }
    Robot {
        links,
        probes,
        friction: 0.75 + 0.25 * signed(3, env),
        frequency: 14.5 + 2.5 * signed(4, env),
        age: env as u32 * 37 % EPISODE,
    }
}

/// Some robots start with their feet in the ground, and some above it.
pub fn start(env: usize) -> Vec3 {
    vec3(signed(5, env), signed(6, env), signed(7, env)) * vec3(2.0, 2.0, 0.005) + Vec3::Z * START_HEIGHT
}

/// Returns a number between -1 and 1.
fn signed(seed: usize, index: usize) -> f32 {
    ((8 * index + seed) as f32).sin()
}
