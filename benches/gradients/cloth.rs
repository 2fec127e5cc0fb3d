//! A cloth of springs, and the gradient of its final cost with respect to its first velocities and its stiffnesses.

use quadrille::prelude::*;
use quadrille::{Gradients, Result, Tape};

use crate::{Checksums, GRAVITY, Simulation, checksum, signed};

const SIDE: usize = 64;
const STEPS: usize = 64;
const DT: f32 = 0.004;
const DAMPING: f32 = 5.0;
const OFFSETS: [(usize, isize); 6] = [(0, 1), (1, 0), (1, 1), (1, -1), (0, 2), (2, 0)];

#[derive(KernelArgs)]
struct Model {
    ends: Array<[u32; 2]>,
    rest: Array<f32>,
    stiffness: Array<f32>,
    free: Array<f32>,
}

#[kernel(fast_math)]
fn step(model: &Model, x: &mut Array<Vec3>, v: &mut Array<Vec3>, force: &mut Array<Vec3>) {
    for p in 0..force.len() {
        force[p] = Vec3::ZERO;
    }
    for spring in 0..model.ends.len() {
        let [i, j] = model.ends[spring];
        let way = x[j] - x[i];
        let length = way.length();
        let along = way / length;
        let pull =
            (model.stiffness[spring] * (length - model.rest[spring]) + DAMPING * (v[j] - v[i]).dot(along)) * along;
        force[i] += pull;
        force[j] -= pull;
    }
    for p in 0..x.len() {
        v[p] = model.free[p] * (v[p] + DT * (force[p] - vec3(0.0, 0.0, GRAVITY)));
        x[p] += DT * v[p];
    }
}

#[kernel(fast_math)]
fn cost(x: &Array<Vec3>, v: &Array<Vec3>, loss: &mut Array<f32>) {
    for p in 0..x.len() {
        loss[0] += x[p].distance_squared(vec3(0.5, 0.5, -0.25)) + 0.1 * v[p].length_squared();
    }
}

pub struct Cloth {
    model: Model,
    first_x: Array<Vec3>,
    first_v: Array<Vec3>,
    x: Array<Vec3>,
    v: Array<Vec3>,
    force: Array<Vec3>,
}

impl Cloth {
    pub fn new(device: &Device) -> Result<Self> {
        let points = SIDE * SIDE;
        let mut ends = Vec::new();
        let mut rest = Vec::new();
        for (down, right) in OFFSETS {
            for [row, column] in ndrange([SIDE - down, SIDE]) {
                let Some(other) = column.checked_add_signed(right).filter(|&other| other < SIDE) else { continue };
                ends.push([row * SIDE + column, (row + down) * SIDE + other].map(|end| end as u32));
                rest.push(((down as f64).hypot(right as f64) / SIDE as f64) as f32);
            }
        }
        let model = Model {
            ends: Array::from_slice(device, [ends.len()], &ends)?,
            rest: Array::from_slice(device, [rest.len()], &rest)?,
            stiffness: Array::from_fn(device, [ends.len()], |[spring]| (2000.0 + 1000.0 * signed(2, spring)) as f32)?,
            free: Array::from_fn(device, [points], |[p]| f32::from(p >= SIDE))?,
        };
        let first_x =
            Array::from_fn(device, [points], |[p]| vec3((p / SIDE) as f32, (p % SIDE) as f32, 0.0) / SIDE as f32)?;
        let first_v =
            Array::from_fn(device, [points], |[p]| Vec3::from_fn(|axis| (0.1 * signed(1, 3 * p + axis)) as f32))?;
        let zeros = || Array::zeros(device, [points]);
        Ok(Self { model, first_x, first_v, x: zeros()?, v: zeros()?, force: zeros()? })
    }
}

impl Simulation for Cloth {
    fn reset(&mut self) -> Result<()> {
        self.x.copy_from(&self.first_x)?;
        self.v.copy_from(&self.first_v)
    }

    fn watch(&self, tape: &Tape) -> Result<()> {
        tape.watch(&self.v)?;
        tape.watch(&self.model.stiffness)
    }

    fn run(&mut self, on: &impl Launcher, loss: &mut Array<f32>) -> Result<()> {
        (0..STEPS).try_for_each(|_| step(on, &self.model, &mut self.x, &mut self.v, &mut self.force))?;
        cost(on, &self.x, &self.v, loss)
    }

    fn checksums(&self, gradients: &Gradients) -> Result<Checksums> {
        let dv = checksum(gradients.of(&self.v)?.to_vec()?.into_iter().flat_map(Vec3::to_array));
        Ok([("dv", dv), ("dk", checksum(gradients.of(&self.model.stiffness)?.to_vec()?))].into())
    }
}
