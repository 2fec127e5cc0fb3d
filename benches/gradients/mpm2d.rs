//! A solid that hits the floor, by MLS-MPM, and the gradient of its final cost with respect to its first velocities.

use quadrille::prelude::*;
use quadrille::{Gradients, Result, Tape};

use crate::{Checksums, GRAVITY, Simulation, checksum, signed, unit};

const SIDE: usize = 64;
const CELLS: usize = 64;
const WALL: usize = 3;
const STEPS: usize = 32;
const DX: f32 = 1.0 / CELLS as f32;
const DT: f32 = 4e-4;
const MU: f32 = 100.0;
const LAMBDA: f32 = 100.0;

#[derive(KernelArgs)]
struct Particles {
    x: Array<Vec2>,
    v: Array<Vec2>,
    affine: Array<Mat2>,
    strain: Array<Mat2>,
}

/// Calls `visit` with the index of each node around `x`, its weight, and the way to it.
#[func]
fn each_node(x: Vec2, mut visit: impl FnMut([usize; 2], f32, Vec2)) {
    let base = (x / DX - 0.5).floor();
    let f = x / DX - base;
    let first = base.cast::<i32>().cast::<usize>();
    let weights = [0.5 * (1.5 - f) * (1.5 - f), 0.75 - (f - 1.0) * (f - 1.0), 0.5 * (f - 0.5) * (f - 0.5)];
    for [i, j] in ndrange([3, 3]) {
        visit([first.x + i, first.y + j], weights[i].x * weights[j].y, (vec2(i as f32, j as f32) - f) * DX);
    }
}

/// A node of `grid` holds its momentum and then its mass.
#[kernel(fast_math)]
fn step(particles: &mut Particles, grid: &mut Array<Vec3, 2>, velocity: &mut Array<Vec2, 2>) {
    let Particles { x, v, affine, strain } = particles;
    for node in ndrange(grid.shape()) {
        grid[node] = Vec3::ZERO;
    }
    for p in 0..x.len() {
        let f = strain[p] + DT * affine[p] * strain[p];
        strain[p] = f;
        let volume = f.determinant();
        let turn = vec2(f[[0, 0]] + f[[1, 1]], f[[1, 0]] - f[[0, 1]]).normalize();
        let rotation = Mat2::from_cols(turn, turn.perp());
        let stress = 2.0 * MU * (f - rotation) * f.transpose() + Mat2::IDENTITY * (LAMBDA * volume * (volume - 1.0));
        let total = stress * (-DT * 4.0 / (DX * DX)) + affine[p];
        each_node(x[p], |node, weight, way| grid[node] += weight * (v[p] + total * way).extend(1.0));
    }
    for node in ndrange(grid.shape()) {
        let mut u = grid[node].truncate() / (grid[node].z + 1e-10) - vec2(0.0, DT * GRAVITY);
        for axis in 0..2 {
            if (node[axis] < WALL && u[axis] < 0.0) || (node[axis] + WALL >= CELLS && u[axis] > 0.0) {
                u[axis] = 0.0;
            }
        }
        velocity[node] = u;
    }
    for p in 0..x.len() {
        let mut new_v = Vec2::ZERO;
        let mut spread = Mat2::ZERO;
        each_node(x[p], |node, weight, way| {
            let share = weight * velocity[node];
            new_v += share;
            spread += share.outer(way);
        });
        v[p] = new_v;
        affine[p] = spread * (4.0 / (DX * DX));
        x[p] += DT * new_v;
    }
}

#[kernel(fast_math)]
fn cost(particles: &Particles, loss: &mut Array<f32>) {
    for p in 0..particles.x.len() {
        loss[0] += particles.x[p].distance_squared(Vec2::splat(0.5)) + 0.1 * particles.v[p].length_squared();
    }
}

pub struct Solid {
    first_x: Array<Vec2>,
    first_v: Array<Vec2>,
    particles: Particles,
    grid: Array<Vec3, 2>,
    velocity: Array<Vec2, 2>,
}

impl Solid {
    pub fn new(device: &Device) -> Result<Self> {
        let shape = [SIDE * SIDE];
        let first_x = Array::from_fn(device, shape, |[p]| {
            let site = [p / SIDE + 32, p % SIDE + 6];
            Vec2::from_fn(|axis| ((site[axis] as f64 + unit(1, 2 * p + axis)) / 128.0) as f32)
        })?;
        let first_v = Array::from_fn(device, shape, |[p]| {
            Vec2::from_fn(|axis| (0.5 * signed(2, 2 * p + axis) - axis as f64) as f32)
        })?;
        let particles = Particles {
            x: Array::zeros(device, shape)?,
            v: Array::zeros(device, shape)?,
            affine: Array::zeros(device, shape)?,
            strain: Array::zeros(device, shape)?,
        };
        let grid = Array::zeros(device, [CELLS; 2])?;
        Ok(Self { first_x, first_v, particles, grid, velocity: Array::zeros(device, [CELLS; 2])? })
    }
}

impl Simulation for Solid {
    fn reset(&mut self) -> Result<()> {
        self.particles.x.copy_from(&self.first_x)?;
        self.particles.v.copy_from(&self.first_v)?;
        self.particles.affine.fill(Mat2::ZERO)?;
        self.particles.strain.fill(Mat2::IDENTITY)
    }

    fn watch(&self, tape: &Tape) -> Result<()> {
        tape.watch(&self.particles.v)
    }

    fn run(&mut self, on: &impl Launcher, loss: &mut Array<f32>) -> Result<()> {
        (0..STEPS).try_for_each(|_| step(on, &mut self.particles, &mut self.grid, &mut self.velocity))?;
        cost(on, &self.particles, loss)
    }

    fn checksums(&self, gradients: &Gradients) -> Result<Checksums> {
        Ok([("dv", checksum(gradients.of(&self.particles.v)?.to_vec()?.into_iter().flat_map(Vec2::to_array)))].into())
    }
}
