//! Single loops, each written in a way that could make it slow.

use quadrille::Result;
use quadrille::prelude::*;
use rayon::prelude::*;

use crate::{Program, signed};

fn random(seed: u32, len: usize) -> Vec<f32> {
    (0..len).map(|i| signed(seed, i)).collect()
}

/// A five-point sweep, whose neighbours come from an iterator or are written out.
pub struct Jacobi {
    is_written_out: bool,
    arrays: [Array<f32, 2>; 2],
    cells: [Vec<f32>; 2],
}

#[kernel]
fn sweep(old: &Array<f32, 2>, new: &mut Array<f32, 2>) {
    let [n, m] = old.shape();
    for [i, j] in ndrange([1..n - 1, 1..m - 1]) {
        let at = |(di, dj): (i32, i32)| old[[(i as i32 + di) as usize, (j as i32 + dj) as usize]];
        new[[i, j]] = 0.25 * [(-1, 0), (1, 0), (0, -1), (0, 1)].into_iter().map(at).sum::<f32>();
    }
}

#[kernel]
fn sweep_written_out(old: &Array<f32, 2>, new: &mut Array<f32, 2>) {
    let [n, m] = old.shape();
    for [i, j] in ndrange([1..n - 1, 1..m - 1]) {
        new[[i, j]] = 0.25 * (old[[i - 1, j]] + old[[i + 1, j]] + old[[i, j - 1]] + old[[i, j + 1]]);
    }
}

impl Jacobi {
    const N: usize = 512;

    pub fn new(device: &Device, is_written_out: bool) -> Result<Self> {
        let old = random(1, Self::N * Self::N);
        let arrays = [Array::from_slice(device, [Self::N; 2], &old)?, Array::from_slice(device, [Self::N; 2], &old)?];
        Ok(Self { is_written_out, arrays, cells: [old.clone(), old] })
    }
}

impl Program for Jacobi {
    fn step(&mut self, on: &impl Launcher) -> Result<()> {
        let [old, new] = &mut self.arrays;
        if self.is_written_out { sweep_written_out(on, old, new) } else { sweep(on, old, new) }
    }

    fn output(&self) -> Result<Vec<f32>> {
        self.arrays[1].to_vec()
    }

    fn twin_step(&mut self) {
        let n = Self::N;
        let [old, new] = &mut self.cells;
        new.par_chunks_mut(n).enumerate().take(n - 1).skip(1).for_each(|(i, row)| {
            let [above, own, below] = [i - 1, i, i + 1].map(|i| &old[i * n..][..n]);
            for j in 1..n - 1 {
                row[j] = 0.25 * (above[j] + below[j] + own[j - 1] + own[j + 1]);
            }
        });
    }

    fn twin_output(&self) -> Vec<f32> {
        self.cells[1].clone()
    }
}

/// The product of a matrix and a vector, as a sum along one axis of an `ndrange`.
pub struct MatVec {
    arrays: (Array<f32, 2>, Array<f32>, Array<f32>),
    vectors: [Vec<f32>; 3],
}

#[kernel]
fn multiply(a: &Array<f32, 2>, x: &Array<f32>, y: &mut Array<f32>) {
    for [i, j] in ndrange(a.shape()) {
        y[i] += a[[i, j]] * x[j];
    }
}

impl MatVec {
    const N: usize = 2048;

    pub fn new(device: &Device) -> Result<Self> {
        let n = Self::N;
        let [a, x] = [random(1, n * n), random(2, n)];
        let arrays =
            (Array::from_slice(device, [n, n], &a)?, Array::from_slice(device, [n], &x)?, Array::zeros(device, [n])?);
        Ok(Self { arrays, vectors: [a, x, vec![0.0; n]] })
    }
}

impl Program for MatVec {
    fn step(&mut self, on: &impl Launcher) -> Result<()> {
        multiply(on, &self.arrays.0, &self.arrays.1, &mut self.arrays.2)
    }

    fn output(&self) -> Result<Vec<f32>> {
        self.arrays.2.to_vec()
    }

    fn twin_step(&mut self) {
        let [a, x, y] = &mut self.vectors;
        let add = |(y, row): (&mut f32, &[f32])| *y += row.iter().zip(&*x).map(|(a, x)| a * x).sum::<f32>();
        y.par_iter_mut().zip(a.par_chunks(Self::N)).for_each(add);
    }

    fn twin_output(&self) -> Vec<f32> {
        self.vectors[2].clone()
    }
}

/// Adds to a Jacobian, in a loop whose index is taken apart into a contact and an environment.
pub struct FlatIndex {
    arrays: (Array<f32, 2>, Array<f32, 3>),
    axes: Vec<f32>,
    jacobian: Vec<f32>,
}

#[kernel]
fn add_rows(axes: &Array<f32, 2>, jacobian: &mut Array<f32, 3>) {
    let [rows, dofs, envs] = jacobian.shape();
    for k in 0..rows / 4 * envs {
        let (env, contact) = (k % envs, k / envs);
        for r in 0..4 {
            for d in 0..dofs {
                jacobian[[4 * contact + r, d, env]] += axes[[d, env]];
            }
        }
    }
}

impl FlatIndex {
    const ROWS: usize = 64;
    const DOFS: usize = 18;

    pub fn new(device: &Device, envs: usize) -> Result<Self> {
        let axes = random(1, Self::DOFS * envs);
        let jacobian = Array::zeros(device, [Self::ROWS, Self::DOFS, envs])?;
        let arrays = (Array::from_slice(device, [Self::DOFS, envs], &axes)?, jacobian);
        Ok(Self { arrays, jacobian: vec![0.0; Self::ROWS * axes.len()], axes })
    }
}

impl Program for FlatIndex {
    fn step(&mut self, on: &impl Launcher) -> Result<()> {
        add_rows(on, &self.arrays.0, &mut self.arrays.1)
    }

    fn output(&self) -> Result<Vec<f32>> {
        self.arrays.1.to_vec()
    }

    fn twin_step(&mut self) {
        let add = |row: &mut [f32]| row.iter_mut().zip(&self.axes).for_each(|(sum, axis)| *sum += axis);
        self.jacobian.par_chunks_mut(self.axes.len()).for_each(add);
    }

    fn twin_output(&self) -> Vec<f32> {
        self.jacobian.clone()
    }
}

/// A step of oscillators that is written as three kernels over the same range, which a fourth calls.
pub struct ManyLoops {
    arrays: [Array<f32>; 3],
    vectors: [Vec<f32>; 3],
}

#[kernel]
fn pull(x: &Array<f32>, force: &mut Array<f32>) {
    for i in 0..x.len() {
        force[i] = -4.0 * x[i];
    }
}

#[kernel]
fn advance(#[comptime] dt: f32, len: usize, rate: &Array<f32>, value: &mut Array<f32>) {
    for i in 0..len {
        value[i] += dt * rate[i];
    }
}

#[kernel]
fn oscillate(x: &mut Array<f32>, v: &mut Array<f32>, force: &mut Array<f32>) {
    pull(x, force);
    advance(0.01, x.len(), force, v);
    advance(0.01, x.len(), v, x);
}

impl ManyLoops {
    const N: usize = 1 << 22;

    pub fn new(device: &Device) -> Result<Self> {
        let vectors = [random(1, Self::N), random(2, Self::N), vec![0.0; Self::N]];
        let [x, v, force] = vectors.each_ref().map(|vector| Array::from_slice(device, [Self::N], vector));
        Ok(Self { arrays: [x?, v?, force?], vectors })
    }
}

impl Program for ManyLoops {
    fn step(&mut self, on: &impl Launcher) -> Result<()> {
        let [x, v, force] = &mut self.arrays;
        oscillate(on, x, v, force)
    }

    fn output(&self) -> Result<Vec<f32>> {
        self.arrays[0].to_vec()
    }

    /// The twin's loops are fused by hand.
    fn twin_step(&mut self) {
        let [x, v, force] = self.vectors.each_mut().map(|vector| vector.par_chunks_mut(1 << 14));
        x.zip(v).zip(force).for_each(|((x, v), force)| {
            for ((x, v), force) in x.iter_mut().zip(v).zip(force) {
                *force = -4.0 * *x;
                *v += 0.01 * *force;
                *x += 0.01 * *v;
            }
        });
    }

    fn twin_output(&self) -> Vec<f32> {
        self.vectors[0].clone()
    }
}
