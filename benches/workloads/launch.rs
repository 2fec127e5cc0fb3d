//! `launch_1` and `launch_16`.

use quadrille::Result;
use quadrille::prelude::*;

use crate::case::{Case, Checksums, On, Setup, State};

type Cell = Array<f32>;

in_each_mode! {
    fn launch_1(a: &mut Cell) {
        a[0] += 1.0;
    }
}

in_each_mode! {
    fn launch_16(
        a: &mut Cell, b: &Cell, c: &Cell, d: &Cell, e: &Cell, f: &Cell, g: &Cell, h: &Cell,
        i: &Cell, j: &Cell, k: &Cell, l: &Cell, m: &Cell, n: &Cell, o: &Cell, p: &Cell,
    ) {
        a[0] += 1.0 + b[0] + c[0] + d[0] + e[0] + f[0] + g[0] + h[0];
        a[0] += i[0] + j[0] + k[0] + l[0] + m[0] + n[0] + o[0] + p[0];
    }
}

struct Launches(State<f32>, Vec<Cell>);

fn new(setup: &Setup, arrays: u8) -> Result<Box<dyn Case>> {
    let others = (1..arrays).map(|k| Array::full(&setup.device, [1], f32::from(k))).collect::<Result<_>>()?;
    Ok(Box::new(Launches(setup.array([1], |_| 0.0)?, others)))
}

pub fn one(setup: &Setup) -> Result<Box<dyn Case>> {
    new(setup, 1)
}

pub fn sixteen(setup: &Setup) -> Result<Box<dyn Case>> {
    new(setup, 16)
}

impl Case for Launches {
    fn reset(&mut self) -> Result<()> {
        self.0.reset()
    }

    fn step(&mut self, on: On, _: usize) -> Result<()> {
        let a = &mut self.0.now;
        match &self.1[..] {
            [b, c, d, e, f, g, h, i, j, k, l, m, n, o, p] => {
                launch_16(on, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
            }
            _ => launch_1(on, a),
        }
    }

    fn checksums(&self) -> Checksums {
        Ok(vec![("a0", self.0.checksum(|a| [a])?)])
    }
}
