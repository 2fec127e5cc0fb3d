//! `quadrotor`.

use quadrille::Result;
use quadrille::prelude::*;

use crate::case::{Case, Checksums, GRAVITY, On, Setup, State, orientation, signed_row, spin};

const DT: f32 = 0.005;
const MASS: f32 = 0.8;
const INERTIA: Vec3 = vec3(0.005, 0.006, 0.009);

/// A state, or its rate of change.
#[derive(Clone, Copy, KernelValue)]
struct Craft {
    p: Vec3,
    v: Vec3,
    q: Quat,
    w: Vec3,
    r: Vec4,
}

#[func]
impl Craft {
    fn rate(self, command: Vec4) -> Self {
        let Self { v, q, w, r, .. } = self;
        let f = r * r * (MASS * GRAVITY / 4.0);
        let torque = vec3(f.x + f.y - f.z - f.w, f.y + f.z - f.x - f.w, f.x + f.z - f.y - f.w) * vec3(0.1, 0.1, 0.02);
        let mut dv = Mat3::from_quat(q).z_axis * (f.element_sum() / MASS) - 0.1 * v;
        dv.z -= GRAVITY;
        Self { p: v, v: dv, q: spin(q, w), w: (torque - w.cross(INERTIA * w)) / INERTIA, r: (command - r) / 0.03 }
    }

    fn plus(self, h: f32, k: Self) -> Self {
        let Self { p, v, q, w, r } = self;
        Self { p: p + k.p * h, v: v + k.v * h, q: q + k.q * h, w: w + k.w * h, r: r + k.r * h }
    }
}

in_each_mode! {
    fn fly(crafts: &mut Array<Craft>, commands: &Array<Vec4>, steps: u32) {
        for e in 0..crafts.len() {
            let mut s = crafts[e];
            let command = commands[e];
            for _ in 0..steps {
                let k1 = s.rate(command);
                let k2 = s.plus(DT / 2.0, k1).rate(command);
                let k3 = s.plus(DT / 2.0, k2).rate(command);
                let k4 = s.plus(DT, k3).rate(command);
                s = s.plus(DT / 6.0, k1.plus(2.0, k2).plus(2.0, k3).plus(1.0, k4));
                s.q = s.q.normalize();
            }
            crafts[e] = s;
        }
    }
}

struct Fleet(State<Craft>, State<Vec4>, u32);

/// The state and the command that a craft starts with.
fn initial(e: usize) -> (Craft, Vec4) {
    let row = |seed| signed_row::<3>(seed, e);
    let near_one = |seed| (signed_row::<4>(seed, e) * 0.1 + 1.0).cast();
    let q = orientation(row(3) * 0.25).as_quat();
    (Craft { p: row(1).cast(), v: row(2).cast(), q, w: row(4).cast(), r: near_one(5) }, near_one(6))
}

/// The same, as 21 numbers.
pub fn initial_row(e: usize) -> Vec<f32> {
    let (Craft { p, v, q, w, r }, command) = initial(e);
    [&p.to_array()[..], &v.to_array(), &q.to_array(), &w.to_array(), &r.to_array(), &command.to_array()].concat()
}

pub fn new(setup: &Setup, envs: usize, steps: u32) -> Result<Box<dyn Case>> {
    let shape = [envs * setup.scale];
    Ok(Box::new(Fleet(setup.batched(shape, |e| initial(e).0)?, setup.batched(shape, |e| initial(e).1)?, steps)))
}

impl Case for Fleet {
    fn reset(&mut self) -> Result<()> {
        self.0.reset()
    }

    fn step(&mut self, on: On, _: usize) -> Result<()> {
        fly(on, &mut self.0.now, &self.1.now, self.2)
    }

    fn checksums(&self) -> Checksums {
        Ok(vec![
            ("p", self.0.checksum(|s| s.p.to_array())?),
            ("v", self.0.checksum(|s| s.v.to_array())?),
            ("q", self.0.checksum(|s| s.q.to_array())?),
            ("w", self.0.checksum(|s| s.w.to_array())?),
            ("r", self.0.checksum(|s| s.r.to_array())?),
        ])
    }
}
