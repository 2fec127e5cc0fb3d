//! `mpm`.

use quadrille::Result;
use quadrille::prelude::*;

use crate::case::{Case, Checksums, GRAVITY, On, Setup, State, Sums, checksum, signed, signed_row, unit};

pub const PARTICLES: usize = 65536;
pub const CELLS: usize = 64;
const DX: f32 = 1.0 / CELLS as f32;
const DT: f32 = 2e-4;
const MASS: f32 = DX * DX * DX / 8.0;

#[derive(Clone, Copy, KernelValue)]
pub struct Particle {
    x: Vec3,
    v: Vec3,
    c: Mat3,
    f: Mat3,
}

/// Calls `visit` with the index of each node around `x`, its weight, and the way to it.
#[func]
fn each_node(x: Vec3, mut visit: impl FnMut([usize; 3], f32, Vec3)) {
    let base = (x / DX - 0.5).floor();
    let f = x / DX - base;
    let first = base.cast::<i32>().cast::<usize>();
    let weights = [0.5 * (1.5 - f) * (1.5 - f), 0.75 - (f - 1.0) * (f - 1.0), 0.5 * (f - 0.5) * (f - 0.5)];
    for [i, j, k] in ndrange([3, 3, 3]) {
        let way = (vec3(i as f32, j as f32, k as f32) - f) * DX;
        visit([first.x + i, first.y + j, first.z + k], weights[i].x * weights[j].y * weights[k].z, way);
    }
}

in_each_mode! {
    /// A node holds its momentum, which becomes its velocity, and then its mass.
    fn substep(particles: &mut Array<Particle>, grid: &mut Array<Vec4, 3>) {
        for node in ndrange(grid.shape()) {
            grid[node] = Vec4::ZERO;
        }
        for p in 0..particles.len() {
            let Particle { x, v, c, f } = particles[p];
            let stress = 160.0 * (f * f.transpose() - Mat3::IDENTITY) + Mat3::IDENTITY * (120.0 * f.determinant().ln());
            let affine = stress * (-DT * MASS * 4.0 / (DX * DX)) + c * MASS;
            each_node(x, |node, weight, way| grid[node] += weight * (MASS * v + affine * way).extend(MASS));
        }
        for node in ndrange(grid.shape()) {
            let momentum = grid[node].truncate();
            let mass = grid[node].w;
            if mass > 0.0 {
                let mut u = momentum / mass - vec3(0.0, 0.0, DT * GRAVITY);
                for axis in 0..3 {
                    if node[axis] < 3 {
                        u[axis] = u[axis].max(0.0);
                    } else if node[axis] + 3 >= grid.shape()[axis] {
                        u[axis] = u[axis].min(0.0);
                    }
                }
                grid[node] = u.extend(mass);
            }
        }
        for p in 0..particles.len() {
            let Particle { x, f, .. } = particles[p];
            let mut v = Vec3::ZERO;
            let mut c = Mat3::ZERO;
            each_node(x, |node, weight, way| {
                let share = weight * grid[node].truncate();
                v += share;
                c += share.outer(way);
            });
            c *= 4.0 / (DX * DX);
            particles[p] = Particle { x: x + DT * v, v, c, f: f + DT * c * f };
        }
    }
}

struct Solid(State<Particle>, Array<Vec4, 3>);

pub fn particle(p: usize) -> Particle {
    let matrix = |seed| DMat3::from_fn(|row, column| signed(seed, 9 * p + 3 * row + column));
    let site = [32 + p % PARTICLES / 1024 + p / PARTICLES * 2 * CELLS, 48 + p / 32 % 32, 4 + p % 32];
    Particle {
        x: Vec3::from_fn(|axis| ((site[axis] as f64 + unit(1, 3 * p + axis)) / 128.0) as f32),
        v: (signed_row(2, p) - DVec3::Z).cast(),
        c: (matrix(3) * 10.0).cast(),
        f: (DMat3::IDENTITY + matrix(4) * 0.05).cast(),
    }
}

pub fn checksums(particles: &[Particle]) -> Sums {
    let all = || particles.iter();
    vec![
        ("x", checksum(all().flat_map(|p| p.x.to_array()))),
        ("v", checksum(all().flat_map(|p| p.v.to_array()))),
        ("C", checksum(all().flat_map(|p| p.c.transpose().to_cols_array()))),
        ("F", checksum(all().flat_map(|p| p.f.transpose().to_cols_array()))),
    ]
}

/// A scale makes the grid longer, with a block of particles in each part.
pub fn new(setup: &Setup) -> Result<Box<dyn Case>> {
    let grid = Array::zeros(&setup.device, [CELLS * setup.scale, CELLS, CELLS])?;
    Ok(Box::new(Solid(setup.batched([PARTICLES * setup.scale], particle)?, grid)))
}

impl Case for Solid {
    fn reset(&mut self) -> Result<()> {
        self.0.reset()
    }

    fn step(&mut self, on: On, _: usize) -> Result<()> {
        substep(on, &mut self.0.now, &mut self.1)
    }

    fn checksums(&self) -> Checksums {
        Ok(checksums(&self.0.now.to_vec()?))
    }
}
