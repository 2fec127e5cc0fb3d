//! A batch of cart-poles, and the gradient of their final cost with respect to every control.

use quadrille::prelude::*;
use quadrille::{Gradients, Result, Tape};

use crate::{Checksums, GRAVITY, Simulation, checksum, signed};

const ENVS: usize = 8192;
const STEPS: usize = 128;
const DT: f32 = 0.01;
const POLE_MASS: f32 = 0.1;
const TOTAL_MASS: f32 = 1.1;
const HALF_LENGTH: f32 = 0.5;

#[derive(Clone, Copy, KernelValue)]
struct CartPole {
    x: f32,
    v: f32,
    angle: f32,
    spin: f32,
}

#[func]
impl CartPole {
    fn step(&mut self, control: f32) {
        let moment = POLE_MASS * HALF_LENGTH;
        let (sin, cos) = self.angle.sin_cos();
        let push = (control + moment * self.spin * self.spin * sin) / TOTAL_MASS;
        let alpha = (GRAVITY * sin - push * cos) / (HALF_LENGTH * (4.0 / 3.0 - POLE_MASS * cos * cos / TOTAL_MASS));
        self.v += DT * (push - moment * alpha * cos / TOTAL_MASS);
        self.spin += DT * alpha;
        self.x += DT * self.v;
        self.angle += DT * self.spin;
    }
}

#[kernel(fast_math)]
fn roll_out(controls: &Array<f32, 2>, states: &mut Array<CartPole>) {
    for env in 0..states.len() {
        for t in 0..controls.shape()[0] {
            states[env].step(controls[[t, env]]);
        }
    }
}

#[kernel(fast_math)]
fn cost(states: &Array<CartPole>, loss: &mut Array<f32>) {
    for env in 0..states.len() {
        let CartPole { x, v, angle, spin } = states[env];
        loss[0] += x * x + 1.0 - angle.cos() + 0.1 * (v * v + spin * spin);
    }
}

pub struct CartPoles {
    first: Array<CartPole>,
    states: Array<CartPole>,
    controls: Array<f32, 2>,
}

impl CartPoles {
    pub fn new(device: &Device) -> Result<Self> {
        let first = Array::from_fn(device, [ENVS], |[env]| {
            let [x, v, angle, spin] = std::array::from_fn(|k| signed(1, 4 * env + k));
            CartPole { x: x as f32, v: v as f32, angle: (3.0 * angle) as f32, spin: spin as f32 }
        })?;
        let controls = Array::from_fn(device, [STEPS, ENVS], |[t, env]| (5.0 * signed(2, t * ENVS + env)) as f32)?;
        Ok(Self { states: first.try_clone()?, first, controls })
    }
}

impl Simulation for CartPoles {
    fn reset(&mut self) -> Result<()> {
        self.states.copy_from(&self.first)
    }

    fn watch(&self, tape: &Tape) -> Result<()> {
        tape.watch(&self.controls)
    }

    fn run(&mut self, on: &impl Launcher, loss: &mut Array<f32>) -> Result<()> {
        roll_out(on, &self.controls, &mut self.states)?;
        cost(on, &self.states, loss)
    }

    fn checksums(&self, gradients: &Gradients) -> Result<Checksums> {
        Ok([("du", checksum(gradients.of(&self.controls)?.to_vec()?))].into())
    }
}
