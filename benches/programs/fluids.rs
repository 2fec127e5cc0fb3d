//! Stable fluids in a square, with Jacobi sweeps for the pressure.

use quadrille::Result;
use quadrille::prelude::*;
use rayon::prelude::*;

use crate::{Program, components, signed};

const N: usize = 512;
const SWEEP_PAIRS: usize = 10;
const DT: f32 = 0.5;

#[derive(KernelArgs)]
struct Fields {
    velocity: Array<Vec2, 2>,
    advected: Array<Vec2, 2>,
    divergence: Array<f32, 2>,
    pressure: Array<f32, 2>,
    spare: Array<f32, 2>,
}

twice! {
    types {}
    helpers {
        pub fn bilinear(place: Vec2, sample: impl Fn(i32, i32) -> Vec2) -> Vec2 {
            let corner = place.floor();
            let (i, j) = (corner.x as i32, corner.y as i32);
            let share = place - corner;
            let low = sample(i, j).lerp(sample(i, j + 1), share.y);
            low.lerp(sample(i + 1, j).lerp(sample(i + 1, j + 1), share.y), share.x)
        }

        pub fn divergence(i: i32, j: i32, velocity: impl Fn(i32, i32) -> Vec2) -> f32 {
            0.5 * (velocity(i + 1, j).x - velocity(i - 1, j).x + velocity(i, j + 1).y - velocity(i, j - 1).y)
        }

        pub fn gradient(i: i32, j: i32, pressure: impl Fn(i32, i32) -> f32) -> Vec2 {
            vec2(pressure(i + 1, j) - pressure(i - 1, j), pressure(i, j + 1) - pressure(i, j - 1)) * 0.5
        }
    }
    host {
        pub fn swirl() -> Vec<Vec2> {
            let cell = |k: usize| vec2((k % N) as f32, -((k / N) as f32)) / 64.0 + vec2(signed(1, k) - 4.0, 4.0);
            (0..N * N).map(cell).collect()
        }
    }
}

/// Returns the nearest cell of a field.
#[func]
fn at<T: KernelValue>(field: &Array<T, 2>, i: i32, j: i32) -> T {
    let [rows, columns] = field.shape();
    field[[i.clamp(0, rows as i32 - 1) as usize, j.clamp(0, columns as i32 - 1) as usize]]
}

#[kernel(fast_math)]
fn sweep(divergence: &Array<f32, 2>, old: &Array<f32, 2>, new: &mut Array<f32, 2>) {
    for [i, j] in ndrange(new.shape()) {
        let neighbour = |(di, dj)| at(old, i as i32 + di, j as i32 + dj);
        let around: f32 = [(-1, 0), (1, 0), (0, -1), (0, 1)].into_iter().map(neighbour).sum();
        new[[i, j]] = 0.25 * (around - divergence[[i, j]]);
    }
}

#[kernel(fast_math)]
fn step(f: &mut Fields) {
    for [i, j] in ndrange(f.velocity.shape()) {
        let from = vec2(i as f32, j as f32) - f.velocity[[i, j]] * DT;
        f.advected[[i, j]] = bilinear(from, |i, j| at(&f.velocity, i, j));
    }
    for [i, j] in ndrange(f.velocity.shape()) {
        f.divergence[[i, j]] = divergence(i as i32, j as i32, |i, j| at(&f.advected, i, j));
    }
    for _ in 0..SWEEP_PAIRS {
        sweep(&f.divergence, &f.pressure, &mut f.spare);
        sweep(&f.divergence, &f.spare, &mut f.pressure);
    }
    for [i, j] in ndrange(f.velocity.shape()) {
        f.velocity[[i, j]] = f.advected[[i, j]] - gradient(i as i32, j as i32, |i, j| at(&f.pressure, i, j));
    }
}

pub struct Fluids {
    fields: Fields,
    vectors: [Vec<plain::Vec2>; 2],
    scalars: [Vec<f32>; 3],
}

impl Fluids {
    pub fn new(device: &Device) -> Result<Self> {
        let fields = Fields {
            velocity: Array::from_slice(device, [N, N], &swirl())?,
            advected: Array::zeros(device, [N, N])?,
            divergence: Array::zeros(device, [N, N])?,
            pressure: Array::zeros(device, [N, N])?,
            spare: Array::zeros(device, [N, N])?,
        };
        Ok(Self { fields, vectors: [(); 2].map(|()| plain::swirl()), scalars: [(); 3].map(|()| vec![0.0; N * N]) })
    }
}

fn fill<T: Send>(field: &mut [T], cell: impl Fn(i32, i32) -> T + Sync) {
    field.par_chunks_mut(N).enumerate().for_each(|(i, row)| {
        row.iter_mut().enumerate().for_each(|(j, value)| *value = cell(i as i32, j as i32));
    });
}

fn nearest<T: Copy>(field: &[T]) -> impl Fn(i32, i32) -> T {
    |i, j| field[i.clamp(0, N as i32 - 1) as usize * N + j.clamp(0, N as i32 - 1) as usize]
}

impl Program for Fluids {
    fn step(&mut self, on: &impl Launcher) -> Result<()> {
        step(on, &mut self.fields)
    }

    fn output(&self) -> Result<Vec<f32>> {
        Ok(components(&self.fields.velocity.to_vec()?))
    }

    fn twin_step(&mut self) {
        let [velocity, advected] = &mut self.vectors;
        let [sources, pressure, spare] = &mut self.scalars;
        let own = |i: i32, j: i32| i as usize * N + j as usize;
        fill(advected, |i, j| {
            plain::bilinear(plain::vec2(i as f32, j as f32) - velocity[own(i, j)] * DT, nearest(velocity))
        });
        fill(sources, |i, j| plain::divergence(i, j, nearest(advected)));
        for _ in 0..2 * SWEEP_PAIRS {
            spare.par_chunks_mut(N).zip(sources.par_chunks(N)).enumerate().for_each(|(i, (row, sources))| {
                let [above, own, below] = [i.max(1) - 1, i, (N - 1).min(i + 1)].map(|i| &pressure[i * N..][..N]);
                for j in 0..N {
                    row[j] = 0.25 * (above[j] + below[j] + own[j.max(1) - 1] + own[(N - 1).min(j + 1)] - sources[j]);
                }
            });
            std::mem::swap(pressure, spare);
        }
        fill(velocity, |i, j| advected[own(i, j)] - plain::gradient(i, j, nearest(pressure)));
    }

    fn twin_output(&self) -> Vec<f32> {
        components(&self.vectors[0])
    }
}
