//! `nbody`.

use quadrille::Result;
use quadrille::prelude::*;

use crate::case::{Case, Checksums, On, Setup, State, signed_row, unit};

const SOURCES: usize = 4096;

in_each_mode! {
    fn attract(p: &Array<Vec3>, m: &Array<f32>, acc: &mut Array<Vec3>) {
        for i in 0..p.len() {
            let own = p[i];
            let mut sum = Vec3::ZERO;
            for j in 0..m.len() {
                let d = p[j] - own;
                let square = d.length_squared() + 0.01;
                sum += d * (m[j] / (square * square.sqrt()));
            }
            acc[i] = sum;
        }
    }
}

struct Bodies(State<Vec3>, State<f32>, State<Vec3>);

/// The bodies that a scale adds have no mass, so that the work grows in step with it.
pub fn new(setup: &Setup) -> Result<Box<dyn Case>> {
    let shape = [SOURCES * setup.scale];
    let mass = setup.array([SOURCES], |i| (0.5 + unit(2, i)) as f32 / SOURCES as f32)?;
    Ok(Box::new(Bodies(
        setup.array(shape, |i| signed_row::<3>(1, i).cast())?,
        mass,
        setup.array(shape, |_| Vec3::ZERO)?,
    )))
}

impl Case for Bodies {
    fn step(&mut self, on: On, _: usize) -> Result<()> {
        attract(on, &self.0.now, &self.1.now, &mut self.2.now)
    }

    fn checksums(&self) -> Checksums {
        Ok(vec![("acc", self.2.checksum(|acc| acc.to_array())?)])
    }
}
