//! Lattice Boltzmann with nine directions, in a channel whose border stays as it is.

use quadrille::Result;
use quadrille::prelude::*;
use rayon::prelude::*;

use crate::{Program, signed};

const SHAPE: [usize; 2] = [801, 201];
const E: [[i32; 2]; 9] = [[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1], [1, 1], [-1, 1], [-1, -1], [1, -1]];
const W: [f32; 9] =
    [4.0 / 9.0, 1.0 / 9.0, 1.0 / 9.0, 1.0 / 9.0, 1.0 / 9.0, 1.0 / 36.0, 1.0 / 36.0, 1.0 / 36.0, 1.0 / 36.0];
const OMEGA: f32 = 1.2;

twice! {
    types {}
    helpers {
        pub fn collide(mut f: [f32; 9]) -> [f32; 9] {
            let density: f32 = f.iter().sum();
            let mut u = Vec2::ZERO;
            for k in 0..9 {
                u += vec2(E[k][0] as f32, E[k][1] as f32) * f[k];
            }
            u /= density;
            for k in 0..9 {
                let along = E[k][0] as f32 * u.x + E[k][1] as f32 * u.y;
                let equilibrium = W[k] * density * (1.0 + 3.0 * along + 4.5 * along * along - 1.5 * u.length_squared());
                f[k] += OMEGA * (equilibrium - f[k]);
            }
            f
        }
    }
    host {}
}

#[kernel(fast_math)]
fn step(old: &Array<[f32; 9], 2>, new: &mut Array<[f32; 9], 2>) {
    let [nx, ny] = old.shape();
    for [i, j] in ndrange([1..nx - 1, 1..ny - 1]) {
        let mut f = [0.0; 9];
        for k in 0..9 {
            f[k] = old[[(i as i32 - E[k][0]) as usize, (j as i32 - E[k][1]) as usize]][k];
        }
        new[[i, j]] = collide(f);
    }
}

pub struct Lbm {
    arrays: [Array<[f32; 9], 2>; 2],
    cells: [Vec<[f32; 9]>; 2],
}

impl Lbm {
    pub fn new(device: &Device) -> Result<Self> {
        let cell = |i: usize| std::array::from_fn(|k| W[k] * (1.0 + 0.1 * signed(1, 9 * i + k)));
        let cells: Vec<[f32; 9]> = (0..SHAPE[0] * SHAPE[1]).map(cell).collect();
        let arrays = [Array::from_slice(device, SHAPE, &cells)?, Array::from_slice(device, SHAPE, &cells)?];
        Ok(Self { arrays, cells: [cells.clone(), cells] })
    }
}

impl Program for Lbm {
    fn step(&mut self, on: &impl Launcher) -> Result<()> {
        let [old, new] = &mut self.arrays;
        step(on, old, new).map(|()| self.arrays.swap(0, 1))
    }

    fn output(&self) -> Result<Vec<f32>> {
        Ok(self.arrays[0].to_vec()?.concat())
    }

    fn twin_step(&mut self) {
        let [nx, ny] = SHAPE;
        let [old, new] = &mut self.cells;
        new.par_chunks_mut(ny).enumerate().take(nx - 1).skip(1).for_each(|(i, row)| {
            for (j, cell) in row.iter_mut().enumerate().take(ny - 1).skip(1) {
                let from = |k: usize| (i as i32 - E[k][0]) as usize * ny + (j as i32 - E[k][1]) as usize;
                *cell = plain::collide(std::array::from_fn(|k| old[from(k)][k]));
            }
        });
        self.cells.swap(0, 1);
    }

    fn twin_output(&self) -> Vec<f32> {
        self.cells[0].concat()
    }
}
