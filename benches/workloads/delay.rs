//! `delay_buffer`.

use quadrille::Result;
use quadrille::prelude::*;

use crate::case::{Case, Checksums, On, Setup, State, checksum, hash, signed};

const HISTORY: usize = 11;
const WIDTH: usize = 100;

#[derive(KernelArgs)]
struct Buffer {
    data: Array<f32, 2>,
    lag: Array<i32>,
    ring: Array<f32, 3>,
    count: Array<i32>,
    out: Array<f32, 2>,
}

in_each_mode! {
    fn delay(t: usize, reset: &Array<bool, 2>, buffer: &mut Buffer) {
        let Buffer { data, lag, ring, count, out } = buffer;
        for e in 0..count.len() {
            let filled = if reset[[t, e]] { 1 } else { (count[e] + 1).min(HISTORY as i32) };
            count[e] = filled;
            let slot = (t - lag[e].min(filled - 1) as usize) % HISTORY;
            for k in 0..WIDTH {
                ring[[t % HISTORY, e, k]] = data[[e, k]] + t as f32;
            }
            for k in 0..WIDTH {
                out[[e, k]] = ring[[slot, e, k]];
            }
        }
    }
}

struct Delays(State<bool, 2>, Vec<Buffer>);

pub fn new(setup: &Setup) -> Result<Box<dyn Case>> {
    let device = &setup.device;
    let envs = 4096 * setup.scale;
    let buffer = |b: usize| {
        Ok(Buffer {
            data: Array::from_fn(device, [envs, WIDTH], |[e, k]| signed(1, (b * envs + e) * WIDTH + k) as f32)?,
            lag: Array::from_fn(device, [envs], |[e]| (hash(2, b * envs + e) % HISTORY as u32) as i32)?,
            ring: Array::zeros(device, [HISTORY, envs, WIDTH])?,
            count: Array::zeros(device, [envs])?,
            out: Array::zeros(device, [envs, WIDTH])?,
        })
    };
    let reset = setup.array([32, envs], |i| hash(3, i).is_multiple_of(32))?;
    Ok(Box::new(Delays(reset, (0..3).map(buffer).collect::<Result<_>>()?)))
}

impl Case for Delays {
    fn reset(&mut self) -> Result<()> {
        self.1.iter_mut().try_for_each(|buffer| buffer.count.copy_from_slice(&vec![0; buffer.lag.len()]))
    }

    fn step(&mut self, on: On, t: usize) -> Result<()> {
        self.1.iter_mut().try_for_each(|buffer| delay(on, t, &self.0.now, buffer))
    }

    fn checksums(&self) -> Checksums {
        let out = self.1.iter().map(|buffer| buffer.out.to_vec()).collect::<Result<Vec<_>>>()?;
        let count = self.1.iter().map(|buffer| buffer.count.to_vec()).collect::<Result<Vec<_>>>()?;
        Ok(vec![("out", checksum(out.concat())), ("count", checksum(count.concat()))])
    }
}
