//! `mandelbrot` and `transcendental`.

use quadrille::Result;
use quadrille::prelude::*;

use crate::case::{Case, Checksums, On, Setup, State, signed};

in_each_mode! {
    fn escape_times(counts: &mut Array<i32, 2>) {
        let [rows, columns] = counts.shape();
        for [i, j] in ndrange([rows, columns]) {
            let cx = (j as f32 + 0.5) * (3.0 / columns as f32) - 2.0;
            let cy = (i as f32 + 0.5) * (3.0 / rows as f32) - 1.5;
            let mut x = 0.0;
            let mut y = 0.0;
            let mut count = 0;
            while count < 256 && x * x + y * y <= 4.0 {
                (x, y) = (x * x - y * y + cx, 2.0 * x * y + cy);
                count += 1;
            }
            counts[[i, j]] = count;
        }
    }
}

in_each_mode! {
    fn wave(x: &Array<f32>, y: &mut Array<f32>) {
        for i in 0..x.len() {
            y[i] = x[i].sin() * (-0.25 * x[i]).exp() + (1.0 + x[i] * x[i]).ln();
        }
    }
}

struct Mandelbrot(State<i32, 2>);

pub fn mandelbrot(setup: &Setup) -> Result<Box<dyn Case>> {
    Ok(Box::new(Mandelbrot(setup.array([1024 * setup.scale, 1024], |_| 0)?)))
}

impl Case for Mandelbrot {
    fn step(&mut self, on: On, _: usize) -> Result<()> {
        escape_times(on, &mut self.0.now)
    }

    fn checksums(&self) -> Checksums {
        let total = self.0.now.to_vec()?.into_iter().map(f64::from).sum();
        Ok(vec![("counts", self.0.checksum(|count| [count])?), ("total", total)])
    }
}

struct Transcendental(State<f32>, State<f32>);

pub fn transcendental(setup: &Setup) -> Result<Box<dyn Case>> {
    let shape = [setup.scale << 22];
    Ok(Box::new(Transcendental(setup.array(shape, |i| 8.0 * signed(1, i) as f32)?, setup.array(shape, |_| 0.0)?)))
}

impl Case for Transcendental {
    fn step(&mut self, on: On, _: usize) -> Result<()> {
        wave(on, &self.0.now, &mut self.1.now)
    }

    fn checksums(&self) -> Checksums {
        Ok(vec![("y", self.1.checksum(|y| [y])?)])
    }
}
