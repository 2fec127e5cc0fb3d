//! Evolution strategies: try pairs of opposite changes to the weights, and move towards those that rank better.
//! A generation is one run of a graph, and nothing comes back to the host until the end.

use quadrille::prelude::*;
use quadrille::random::Rng;
use quadrille::{Precompiler, Result};

use crate::craft::Craft;
use crate::policy::{WEIGHTS, commands};

/// The size of the changes that are tried.
const SIGMA: f32 = 0.05;
/// The flights of each candidate. All get the same starts, which are new in each generation.
pub const FLIGHTS: usize = 4;
pub const FLIGHT_STEPS: usize = 300;
/// Each use of random numbers has a seed of its own, so no test flight has been trained on.
const SEEDS: [u64; 3] = [1, 2, 3];
pub const TEST_SEED: u64 = 4;

#[derive(KernelArgs)]
pub struct Trainer {
    pub weights: Array<f32>,
    /// Adam's running means of the gradient and of its square.
    moments: Array<Vec2>,
    /// By pair and weight.
    noise: Array<f32, 2>,
    /// By flight and candidate. The first half of the candidates add their pair's noise, and the others subtract it.
    costs: Array<f32, 2>,
    /// From -0.5 for the best candidate to 0.5.
    ranks: Array<f32>,
    /// The mean cost in each generation.
    pub curve: Array<f32>,
}

/// What a step is charged. It is bounded, so that a crash does not drown the rest.
#[func]
fn cost(craft: &Craft) -> f32 {
    let tilt = 1.0 - (craft.rotation * Vec3::Z).z;
    craft.position.length().min(2.0) + 0.02 * craft.angular_velocity.length().min(30.0) + 0.2 * tilt.min(2.0)
}

#[kernel]
fn initialise(weights: &mut Array<f32>) {
    for k in 0..weights.len() {
        weights[k] = 0.1 * Rng::new(SEEDS[0], k as u64).normal::<f32>();
    }
}

#[kernel(fast_math)]
fn try_candidates(trainer: &mut Trainer, generation: u64) {
    let Trainer { weights, noise, costs, .. } = trainer;
    let pairs = noise.shape()[0];
    for [pair, k] in ndrange(noise.shape()) {
        noise[[pair, k]] = Rng::at(SEEDS[1], (pair * WEIGHTS + k) as u64, generation << 8).normal::<f32>();
    }
    for [flight, candidate] in ndrange(costs.shape()) {
        let (pair, size) = if candidate < pairs { (candidate, SIGMA) } else { (candidate - pairs, -SIGMA) };
        let mut own = [0.0; WEIGHTS];
        for k in 0..WEIGHTS {
            own[k] = weights[k] + size * noise[[pair, k]];
        }
        let mut craft = Craft::thrown(&mut Rng::at(SEEDS[2], flight as u64, generation << 8));
        let mut total = 0.0;
        for _ in 0..FLIGHT_STEPS {
            craft.step(commands(&own, &craft));
            total += cost(&craft);
        }
        costs[[flight, candidate]] = total / FLIGHT_STEPS as f32;
    }
}

#[kernel]
fn learn(trainer: &mut Trainer, generation: u64) {
    let Trainer { weights, moments, noise, costs, ranks, curve } = trainer;
    let count = ranks.len();
    let mut sum = 0.0;
    let total = |candidate: usize| (0..FLIGHTS).map(|flight| costs[[flight, candidate]]).sum::<f32>();
    for candidate in 0..count {
        let own = total(candidate);
        let better: u32 = (0..count).map(|other| u32::from(total(other) < own)).sum();
        ranks[candidate] = better as f32 / (count - 1) as f32 - 0.5;
        sum += own;
    }
    curve[generation as usize] = sum / (count * FLIGHTS) as f32;
    let rounds = generation as f32 + 1.0;
    let left = 1.0 - generation as f32 / curve.len() as f32;
    let decay = vec2(0.9, 0.99);
    let rate = 0.02 * left;
    let seen = vec2(1.0 - decay.x.powf(rounds), 1.0 - decay.y.powf(rounds));
    for k in 0..weights.len() {
        let slope: f32 = (0..count / 2).map(|pair| (ranks[pair] - ranks[pair + count / 2]) * noise[[pair, k]]).sum();
        moments[k] = moments[k] * decay + vec2(slope, slope * slope) * (1.0 - decay);
        let means = moments[k] / seen;
        weights[k] -= rate * means.x / (means.y.sqrt() + 1e-8);
    }
}

impl Trainer {
    /// Makes one that is ready to train, with its kernels compiled.
    pub fn new(device: &Device, pairs: usize, generations: usize) -> Result<Self> {
        let mut trainer = Self {
            weights: Array::zeros(device, [WEIGHTS])?,
            moments: Array::zeros(device, [WEIGHTS])?,
            noise: Array::zeros(device, [pairs, WEIGHTS])?,
            costs: Array::zeros(device, [FLIGHTS, 2 * pairs])?,
            ranks: Array::zeros(device, [2 * pairs])?,
            curve: Array::zeros(device, [generations])?,
        };
        initialise(device, &mut trainer.weights)?;
        let ahead = Precompiler::new(device);
        trainer.run_generation(&ahead, 0)?;
        ahead.compile(|_| {})?;
        Ok(trainer)
    }

    pub fn run_generation(&mut self, on: &impl Launcher, generation: usize) -> Result<()> {
        try_candidates(on, self, generation as u64)?;
        learn(on, self, generation as u64)
    }
}
