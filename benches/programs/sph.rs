//! The densities and forces of smoothed particles, which have about 30 neighbours each.

use quadrille::Result;
use quadrille::algorithms::HashGrid;
use quadrille::prelude::*;
use rayon::prelude::*;

use crate::{Program, components, signed_triple};

/// The particles along an edge of the cube. They are about 1 apart.
const N: usize = 32;
const RADIUS: f32 = 1.95;
/// The twin's cells along an edge.
const CELLS: usize = 20;

#[derive(KernelArgs)]
struct Particles {
    x: Array<Vec3>,
    v: Array<Vec3>,
    density: Array<f32>,
    force: Array<Vec3>,
}

twice! {
    types {}
    helpers {
        pub fn weight(apart: Vec3) -> f32 {
            (1.0 - apart.length_squared() / (RADIUS * RADIUS)).powi(3)
        }

        /// Returns the force of pressure and viscosity that a neighbour puts on a particle.
        pub fn push(apart: Vec3, slip: Vec3, density: f32, other: f32) -> Vec3 {
            let distance = apart.length();
            let overlap = 1.0 - distance / RADIUS;
            let pressure = 50.0 * (density + other - 8.0);
            (apart * (pressure * overlap * overlap / distance) + slip * overlap) / other
        }
    }
    host {
        /// Returns the places and the velocities.
        pub fn start() -> [Vec<Vec3>; 2] {
            let site = |i: usize| vec3((i % N) as f32, (i / N % N) as f32, (i / N / N) as f32) + Vec3::splat(3.0);
            let x = (0..N.pow(3)).map(|i| site(i) + Vec3::from(signed_triple(1, i)) * 0.3);
            [x.collect(), (0..N.pow(3)).map(|i| Vec3::from(signed_triple(2, i))).collect()]
        }
    }
}

#[kernel(fast_math)]
fn find_forces(grid: &HashGrid, p: &mut Particles) {
    for i in 0..p.x.len() {
        let mut density = 0.0;
        grid.for_each_within(p.x[i], RADIUS, |_, x| density += weight(p.x[i] - x));
        p.density[i] = density;
    }
    for i in 0..p.x.len() {
        let mut force = Vec3::ZERO;
        grid.for_each_within(p.x[i], RADIUS, |j, x| {
            if j != i {
                force += push(p.x[i] - x, p.v[j] - p.v[i], p.density[i], p.density[j]);
            }
        });
        p.force[i] = force;
    }
}

pub struct Sph {
    grid: HashGrid,
    particles: Particles,
    x: Vec<plain::Vec3>,
    v: Vec<plain::Vec3>,
    density: Vec<f32>,
    force: Vec<plain::Vec3>,
    /// The twin's dense grid: where each cell starts in `sorted`, which has each particle's index and place.
    starts: Vec<usize>,
    sorted: Vec<(usize, plain::Vec3)>,
}

impl Sph {
    pub fn new(device: &Device) -> Result<Self> {
        let count = N.pow(3);
        let [x, v] = start();
        let particles = Particles {
            x: Array::from_slice(device, [count], &x)?,
            v: Array::from_slice(device, [count], &v)?,
            density: Array::zeros(device, [count])?,
            force: Array::zeros(device, [count])?,
        };
        let [x, v] = plain::start();
        Ok(Self {
            grid: HashGrid::new(device, count)?,
            particles,
            x,
            v,
            density: vec![0.0; count],
            force: vec![plain::Vec3::ZERO; count],
            starts: vec![0; CELLS.pow(3) + 1],
            sorted: vec![(0, plain::Vec3::ZERO); count],
        })
    }
}

fn cell_of(x: plain::Vec3) -> usize {
    let [i, j, k] = x.to_array().map(|coordinate| (coordinate / RADIUS) as usize);
    (k * CELLS + j) * CELLS + i
}

fn for_each_near(
    starts: &[usize],
    sorted: &[(usize, plain::Vec3)],
    centre: plain::Vec3,
    mut visit: impl FnMut(usize, plain::Vec3),
) {
    let corner = cell_of(centre) - (CELLS + 1) * CELLS - 1;
    for first in (0..9).map(|row| corner + (row / 3 * CELLS + row % 3) * CELLS) {
        for &(j, x) in &sorted[starts[first]..starts[first + 3]] {
            if (x - centre).length_squared() <= RADIUS * RADIUS {
                visit(j, x);
            }
        }
    }
}

impl Program for Sph {
    fn step(&mut self, on: &impl Launcher) -> Result<()> {
        self.grid.build(on, &self.particles.x, RADIUS)?;
        find_forces(on, &self.grid, &mut self.particles)
    }

    fn output(&self) -> Result<Vec<f32>> {
        Ok(components(&self.particles.force.to_vec()?))
    }

    fn twin_step(&mut self) {
        let Self { x, v, density, force, starts, sorted, .. } = self;
        starts.fill(0);
        x.iter().for_each(|&x| starts[cell_of(x)] += 1);
        (1..starts.len()).for_each(|cell| starts[cell] += starts[cell - 1]);
        for (i, &x) in x.iter().enumerate() {
            let start = &mut starts[cell_of(x)];
            *start -= 1;
            sorted[*start] = (i, x);
        }
        density.par_iter_mut().zip(&*x).for_each(|(density, &own)| {
            let mut sum = 0.0;
            for_each_near(starts, sorted, own, |_, x| sum += plain::weight(own - x));
            *density = sum;
        });
        force.par_iter_mut().enumerate().for_each(|(i, force)| {
            let mut sum = plain::Vec3::ZERO;
            for_each_near(starts, sorted, x[i], |j, other| {
                if j != i {
                    sum += plain::push(x[i] - other, v[j] - v[i], density[i], density[j]);
                }
            });
            *force = sum;
        });
    }

    fn twin_output(&self) -> Vec<f32> {
        components(&self.force)
    }
}
