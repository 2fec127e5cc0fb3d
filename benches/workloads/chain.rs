//! `xpbd_chain`.

use quadrille::Result;
use quadrille::prelude::*;

use crate::case::{Case, Checksums, GRAVITY, On, Setup, State, Sums, checksum, orientation, signed_row, spin, unit};

pub const BODIES: usize = 16;
const ARM: f32 = 0.05;
const H: f32 = 1.0 / 480.0;
const ALPHA: f32 = 1e-6 / (H * H);

#[derive(Clone, Copy, KernelValue)]
struct Pose {
    x: Vec3,
    q: Quat,
}

#[derive(Clone, Copy, KernelValue)]
pub struct Body {
    pose: Pose,
    v: Vec3,
    w: Vec3,
}

#[derive(Clone, Copy, KernelValue)]
pub struct Inertia {
    moments: Vec3,
    inverse_moments: Vec3,
    inverse_mass: f32,
}

/// The immovable body that holds the chain, by a point at the origin.
const WORLD: (Pose, Inertia) = (
    Pose { x: vec3(-ARM, 0.0, 0.0), q: Quat::IDENTITY },
    Inertia { moments: Vec3::ZERO, inverse_moments: Vec3::ZERO, inverse_mass: 0.0 },
);

#[func]
fn turn(q: Quat, angle: Vec3) -> Quat {
    (q + spin(q, angle)).normalize()
}

#[func]
fn predict(Body { pose, mut v, w }: Body, inertia: Inertia) -> Pose {
    v.z -= H * GRAVITY;
    let gyroscopic = w.cross(inertia.moments * w) * inertia.inverse_moments;
    Pose { x: pose.x + H * v, q: turn(pose.q, H * (w - H * gyroscopic)) }
}

/// Pulls the end of `a` and the start of `b` together. The arms lie along each body's x axis.
#[func]
fn solve_joint((a, of_a): (Pose, Inertia), (b, of_b): (Pose, Inertia)) -> (Pose, Pose) {
    let ra = Mat3::from_quat(a.q);
    let rb = Mat3::from_quat(b.q);
    let give = |r: Mat3, of: Inertia| {
        let levers = of.inverse_moments * (ARM * ARM);
        (r.y_axis * levers.z).outer(r.y_axis) + (r.z_axis * levers.y).outer(r.z_axis)
    };
    let mut k = give(ra, of_a) + give(rb, of_b);
    for i in 0..3 {
        k[[i, i]] += of_a.inverse_mass + of_b.inverse_mass + ALPHA;
    }
    // Cramer's rule, on the upper triangle.
    let k0 = k.row(0);
    let k1 = vec3(k[[0, 1]], k[[1, 1]], k[[1, 2]]);
    let k2 = k.z_axis;
    let d = b.x - a.x - ARM * (ra.x_axis + rb.x_axis);
    let c0 = k1.cross(k2);
    let p = vec3(c0.dot(d), k2.cross(k0).dot(d), k0.cross(k1).dot(d)) * k0.dot(c0).recip();
    let push = |pose: Pose, r: Mat3, of: Inertia, sign: f32| Pose {
        x: pose.x + p * (sign * of.inverse_mass),
        q: turn(pose.q, vec3(0.0, -r.z_axis.dot(p), r.y_axis.dot(p)) * (of.inverse_moments * ARM)),
    };
    (push(a, ra, of_a, 1.0), push(b, rb, of_b, -1.0))
}

#[func]
fn with_velocities(old: Pose, pose: Pose) -> Body {
    Body { pose, v: (pose.x - old.x) / H, w: (old.q.conjugate() * pose.q).xyz() * (2.0 / H) }
}

in_each_mode! {
    fn swing(bodies: &mut Array<Body, 2>, inertias: &Array<Inertia, 2>) {
        for e in 0..bodies.shape()[0] {
            let mut chain = [Body { pose: WORLD.0, v: Vec3::ZERO, w: Vec3::ZERO }; BODIES];
            let mut poses = [WORLD.0; BODIES + 1];
            let mut inertia = [WORLD.1; BODIES + 1];
            for b in 0..BODIES {
                (chain[b], inertia[b + 1]) = (bodies[[e, b]], inertias[[e, b]]);
            }
            for _ in 0..8 {
                for b in 0..BODIES {
                    poses[b + 1] = predict(chain[b], inertia[b + 1]);
                }
                for j in 0..BODIES {
                    (poses[j], poses[j + 1]) = solve_joint((poses[j], inertia[j]), (poses[j + 1], inertia[j + 1]));
                }
                for b in 0..BODIES {
                    chain[b] = with_velocities(chain[b].pose, poses[b + 1]);
                }
            }
            for b in 0..BODIES {
                bodies[[e, b]] = chain[b];
            }
        }
    }
}

struct Chains(State<Body, 2>, State<Inertia, 2>);

pub fn body(i: usize) -> Body {
    let q = orientation(signed_row(1, i / BODIES));
    let x = q * DVec3::X * ((2 * (i % BODIES) + 1) as f64 * 0.05);
    Body { pose: Pose { x: x.cast(), q: q.as_quat() }, v: Vec3::ZERO, w: (signed_row::<3>(2, i) * 3.0).cast() }
}

pub fn inertia(i: usize) -> Inertia {
    let mass = 0.5 + unit(3, i);
    let moments: Vec3 = (DVec3::new(0.0006, 0.001, 0.0013) * mass).cast();
    Inertia { moments, inverse_moments: moments.recip(), inverse_mass: (mass as f32).recip() }
}

pub fn checksums(bodies: &[Body]) -> Sums {
    let all = || bodies.iter();
    vec![
        ("x", checksum(all().flat_map(|body| body.pose.x.to_array()))),
        ("q", checksum(all().flat_map(|body| body.pose.q.to_array()))),
        ("v", checksum(all().flat_map(|body| body.v.to_array()))),
        ("w", checksum(all().flat_map(|body| body.w.to_array()))),
    ]
}

pub fn new(setup: &Setup) -> Result<Box<dyn Case>> {
    let shape = [4096 * setup.scale, BODIES];
    Ok(Box::new(Chains(setup.batched(shape, body)?, setup.batched(shape, inertia)?)))
}

impl Case for Chains {
    fn reset(&mut self) -> Result<()> {
        self.0.reset()
    }

    fn step(&mut self, on: On, _: usize) -> Result<()> {
        swing(on, &mut self.0.now, &self.1.now)
    }

    fn checksums(&self) -> Checksums {
        Ok(checksums(&self.0.now.to_vec()?))
    }
}
