//! A model with its start and the rhythm of its motors. A learnt policy would take the place of that rhythm.

use std::f64::consts::TAU;

use quadrille::prelude::*;
use quadrille::random::Rng;

use crate::common::Outcome;
use crate::description::Description;
use crate::model::upload;
use crate::simulation::Simulation;

/// The motors reach their whole swing after this many seconds.
const RAMP: f64 = 0.5;

pub struct Scene {
    pub description: Description,
    /// The position to start from, if it is not the model's zero position.
    pub start: Option<Vec<f64>>,
    /// Each DOF starts with a random speed of up to this size.
    pub jolt: f64,
    /// A wave for each motor.
    pub waves: Vec<Wave>,
}

/// A control of `mean + sine * sin(phase) + cosine * cos(phase)`.
#[derive(Clone, Copy, Default, KernelValue)]
pub struct Wave {
    pub hertz: f64,
    pub mean: f64,
    pub sine: f64,
    pub cosine: f64,
}

/// A scene that is being simulated.
pub struct Run {
    pub simulation: Simulation,
    device: Device,
    waves: Array<Wave>,
}

impl Scene {
    pub fn start(&self, device: &Device, envs: usize) -> Outcome<Run> {
        let mut simulation = Simulation::new(device, &self.description, envs)?;
        let state = &mut simulation.state;
        if let Some(start) = &self.start {
            state.position.copy_from_slice(&start.repeat(envs))?;
        }
        let mut rng = Rng::new(1, 0);
        let speed = |_| self.jolt * (2.0 * rng.uniform::<f64>() - 1.0);
        state.velocity = Array::from_fn(device, state.velocity.shape(), speed)?;
        Ok(Run { simulation, device: device.clone(), waves: upload(device, &self.waves)? })
    }
}

impl Run {
    pub fn step(&mut self) -> quadrille::Result<()> {
        follow_waves(&self.device, &self.waves, &self.simulation.state.time, &mut self.simulation.controls)?;
        self.simulation.step()
    }
}

/// Each environment swings its motors by its own share of the waves, from 60% to 100%.
#[kernel]
fn follow_waves(waves: &Array<Wave>, time: &Array<f64>, controls: &mut Array<f64, 2>) {
    for [env, motor] in ndrange(controls.shape()) {
        let wave = waves[motor];
        let share = 0.6 + 0.4 * Rng::new(2, env as u64).uniform::<f64>();
        let (sin, cos) = (TAU * wave.hertz * time[env]).sin_cos();
        controls[[env, motor]] =
            wave.mean + share * (time[env] / RAMP).min(1.0) * (wave.sine * sin + wave.cosine * cos);
    }
}
