//! Solves for the impulses of contacts. Each environment has a system of another size, so every loop has another count.

use quadrille::Result;
use quadrille::prelude::*;
use rayon::prelude::*;

use crate::{Program, signed};

const MAX_ROWS: usize = 24;
const ROUNDS: usize = 4;

/// Factorises one environment's matrix, and then solves with it several times, keeping the impulses positive.
#[func]
fn solve(n: usize, matrix: impl Fn(usize, usize) -> f32, speeds: &[f32], impulses: &mut [f32]) {
    let mut lower = [[0.0; MAX_ROWS]; MAX_ROWS];
    for i in 0..n {
        for j in 0..=i {
            let rest = matrix(i, j) - (0..j).map(|k| lower[i][k] * lower[j][k]).sum::<f32>();
            lower[i][j] = if i == j { rest.sqrt() } else { rest / lower[j][j] };
        }
    }
    impulses.fill(0.0);
    for _ in 0..ROUNDS {
        for i in 0..n {
            let known: f32 = (0..i).map(|k| lower[i][k] * impulses[k]).sum();
            impulses[i] = (speeds[i] + impulses[i].max(0.0) - known) / lower[i][i];
        }
        for i in (0..n).rev() {
            let known: f32 = (i + 1..n).map(|k| lower[k][i] * impulses[k]).sum();
            impulses[i] = (impulses[i] - known) / lower[i][i];
        }
    }
}

#[kernel]
fn solve_all(rows: &Array<u32>, matrices: &Array<f32, 3>, speeds: &Array<f32, 2>, impulses: &mut Array<f32, 2>) {
    for env in 0..rows.len() {
        solve(rows[env] as usize, |i, j| matrices[[env, i, j]], speeds.row(env), impulses.row_mut(env));
    }
}

pub struct Dual {
    arrays: (Array<u32>, Array<f32, 3>, Array<f32, 2>, Array<f32, 2>),
    rows: Vec<u32>,
    vectors: [Vec<f32>; 3],
}

impl Dual {
    pub fn new(device: &Device, envs: usize) -> Result<Self> {
        let rows = Array::from_fn(device, [envs], |[env]| (14.5 + 10.0 * signed(1, env)) as u32)?;
        let matrices = Array::from_fn(device, [envs, MAX_ROWS, MAX_ROWS], |[env, i, j]| {
            signed(2, env * MAX_ROWS + i) * signed(2, env * MAX_ROWS + j) + if i == j { 2.0 } else { 0.0 }
        })?;
        let speeds = Array::from_fn(device, [envs, MAX_ROWS], |[env, i]| signed(3, env * MAX_ROWS + i))?;
        let impulses = Array::zeros(device, [envs, MAX_ROWS])?;
        let vectors = [matrices.to_vec()?, speeds.to_vec()?, impulses.to_vec()?];
        Ok(Self { rows: rows.to_vec()?, vectors, arrays: (rows, matrices, speeds, impulses) })
    }
}

impl Program for Dual {
    fn step(&mut self, on: &impl Launcher) -> Result<()> {
        let (rows, matrices, speeds, impulses) = &mut self.arrays;
        solve_all(on, rows, matrices, speeds, impulses)
    }

    fn output(&self) -> Result<Vec<f32>> {
        self.arrays.3.to_vec()
    }

    fn twin_step(&mut self) {
        let [matrices, speeds, impulses] = &mut self.vectors;
        let inputs =
            self.rows.par_iter().zip(matrices.par_chunks(MAX_ROWS * MAX_ROWS)).zip(speeds.par_chunks(MAX_ROWS));
        inputs.zip(impulses.par_chunks_mut(MAX_ROWS)).for_each(|(((&n, matrix), speeds), impulses)| {
            solve(n as usize, |i, j| matrix[i * MAX_ROWS + j], speeds, impulses);
        });
    }

    fn twin_output(&self) -> Vec<f32> {
        self.vectors[2].clone()
    }
}
