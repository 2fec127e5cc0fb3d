//! `saxpy`, `reduce` and `stencil`, and the host's own bandwidth, which bounds them.

use std::hint::black_box;
use std::thread;

use quadrille::Result;
use quadrille::prelude::*;

use crate::case::{Case, Checksums, On, Setup, State, hash, signed};

const LEN: usize = 1 << 24;

in_each_mode! {
    fn scale_and_add(a: f32, x: &Array<f32>, y: &mut Array<f32>) {
        for i in 0..x.len() {
            y[i] += a * x[i];
        }
    }
}

in_each_mode! {
    fn dot(x: &Array<f32>, y: &Array<f32>, total: &mut Array<f32>) {
        total[0] = 0.0;
        for i in 0..x.len() {
            total[0] += x[i] * y[i];
        }
    }
}

in_each_mode! {
    fn average(u: &Array<f32, 2>, next: &mut Array<f32, 2>) {
        let [rows, columns] = u.shape();
        for [i, j] in ndrange([rows, columns]) {
            next[[i, j]] = if i == 0 || j == 0 || i == rows - 1 || j == columns - 1 {
                u[[i, j]]
            } else {
                0.25 * (u[[i - 1, j]] + u[[i + 1, j]] + u[[i, j - 1]] + u[[i, j + 1]])
            };
        }
    }
}

struct Saxpy(State<f32>, State<f32>);

pub fn saxpy(setup: &Setup) -> Result<Box<dyn Case>> {
    let [x, y] = [1, 2].map(|seed| setup.array([LEN * setup.scale], |i| signed(seed, i) as f32));
    Ok(Box::new(Saxpy(x?, y?)))
}

impl Case for Saxpy {
    fn reset(&mut self) -> Result<()> {
        self.1.reset()
    }

    fn step(&mut self, on: On, _: usize) -> Result<()> {
        scale_and_add(on, 0.75, &self.0.now, &mut self.1.now)
    }

    fn checksums(&self) -> Checksums {
        Ok(vec![("y", self.1.checksum(|y| [y])?)])
    }
}

struct Reduce(State<f32>, State<f32>, State<f32>);

/// An element of `reduce`'s first or second array.
pub fn factor(side: u32, i: usize) -> f32 {
    if hash(side + 1, i) >> 31 == 1 { 1.0 } else { [-1.0, 0.5][side as usize] }
}

pub fn reduce(setup: &Setup) -> Result<Box<dyn Case>> {
    let input = |side| setup.array([LEN * setup.scale], |i| factor(side, i));
    Ok(Box::new(Reduce(input(0)?, input(1)?, setup.array([1], |_| 0.0)?)))
}

impl Case for Reduce {
    fn step(&mut self, on: On, _: usize) -> Result<()> {
        dot(on, &self.0.now, &self.1.now, &mut self.2.now)
    }

    fn checksums(&self) -> Checksums {
        Ok(vec![("total", self.2.checksum(|total| [total])?)])
    }
}

struct Stencil([State<f32, 2>; 2]);

pub fn stencil(setup: &Setup) -> Result<Box<dyn Case>> {
    let grid = || setup.array([2048 * setup.scale, 2048], |i| signed(1, i) as f32);
    Ok(Box::new(Stencil([grid()?, grid()?])))
}

impl Case for Stencil {
    fn reset(&mut self) -> Result<()> {
        self.0[0].reset()
    }

    fn step(&mut self, on: On, t: usize) -> Result<()> {
        let [even, odd] = &mut self.0;
        let (from, to) = if t.is_multiple_of(2) { (even, odd) } else { (odd, even) };
        average(on, &from.now, &mut to.now)
    }

    fn checksums(&self) -> Checksums {
        Ok(vec![("u", self.0[0].checksum(|u| [u])?)])
    }
}

/// Plain Rust on every core, which reads and writes as many bytes as `saxpy` does.
struct Bandwidth(Vec<u32>, Vec<u32>);

pub fn bandwidth(setup: &Setup) -> Result<Box<dyn Case>> {
    Ok(Box::new(Bandwidth(vec![1; LEN * setup.scale], vec![2; LEN * setup.scale])))
}

impl Case for Bandwidth {
    fn step(&mut self, _: On, _: usize) -> Result<()> {
        let share = self.0.len().div_ceil(thread::available_parallelism().map_or(1, usize::from));
        thread::scope(|scope| {
            for (x, y) in self.0.chunks(share).zip(self.1.chunks_mut(share)) {
                scope.spawn(|| black_box(y).iter_mut().zip(x.iter()).for_each(|(y, x)| *y ^= x));
            }
        });
        Ok(())
    }

    fn checksums(&self) -> Checksums {
        Ok(Vec::new())
    }
}
