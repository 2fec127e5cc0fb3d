//! Evolution strategies: try pairs of opposite changes to the weights, and move towards those that rank better.
//! A generation is one run of a graph, and nothing comes back to the host until the end.

use quadrille::Result;
use quadrille::prelude::*;
use quadrille::random::Rng;

use crate::craft::Craft;
use crate::learner::{FLIGHT_SEED, Learner, NOISE_SEED, cost};
use crate::policy::{WEIGHTS, commands};

/// The size of the changes that are tried.
const SIGMA: f32 = 0.05;
/// The flights of each candidate. All get the same starts, which are new in each generation.
const FLIGHTS: usize = 4;
const FLIGHT_STEPS: usize = 300;

#[derive(KernelArgs)]
pub struct Evolution {
    /// By pair and weight.
    noise: Array<f32, 2>,
    /// By flight and candidate. The first half of the candidates add their pair's noise, and the others subtract it.
    costs: Array<f32, 2>,
    /// From -0.5 for the best candidate to 0.5.
    ranks: Array<f32>,
}

#[kernel(fast_math)]
fn try_candidates(evolution: &mut Evolution, weights: &Array<f32>, generation: u64) {
    let Evolution { noise, costs, .. } = evolution;
    let pairs = noise.shape()[0];
    for [pair, k] in ndrange(noise.shape()) {
        noise[[pair, k]] = Rng::at(NOISE_SEED, (pair * WEIGHTS + k) as u64, generation << 8).normal::<f32>();
    }
    for [flight, candidate] in ndrange(costs.shape()) {
        let (pair, size) = if candidate < pairs { (candidate, SIGMA) } else { (candidate - pairs, -SIGMA) };
        let mut own = [0.0; WEIGHTS];
        for k in 0..WEIGHTS {
            own[k] = weights[k] + size * noise[[pair, k]];
        }
        let mut craft = Craft::thrown(&mut Rng::at(FLIGHT_SEED, flight as u64, generation << 8));
        let mut total = 0.0;
        for _ in 0..FLIGHT_STEPS {
            craft.step(commands(&own, &craft));
            total += cost(&craft);
        }
        costs[[flight, candidate]] = total / FLIGHT_STEPS as f32;
    }
}

#[kernel]
fn learn(evolution: &mut Evolution, learner: &mut Learner, generation: u64) {
    let Evolution { noise, costs, ranks } = evolution;
    let count = ranks.len();
    let mut sum = 0.0;
    let total = |candidate: usize| (0..FLIGHTS).map(|flight| costs[[flight, candidate]]).sum::<f32>();
    for candidate in 0..count {
        let own = total(candidate);
        let better: u32 = (0..count).map(|other| u32::from(total(other) < own)).sum();
        ranks[candidate] = better as f32 / (count - 1) as f32 - 0.5;
        sum += own;
    }
    learner.curve[generation as usize] = sum / (count * FLIGHTS) as f32;
    for k in 0..WEIGHTS {
        let slope: f32 = (0..count / 2).map(|pair| (ranks[pair] - ranks[pair + count / 2]) * noise[[pair, k]]).sum();
        learner.nudge(k, slope, generation);
    }
}

impl Evolution {
    pub fn new(device: &Device, pairs: usize) -> Result<Self> {
        Ok(Self {
            noise: Array::zeros(device, [pairs, WEIGHTS])?,
            costs: Array::zeros(device, [FLIGHTS, 2 * pairs])?,
            ranks: Array::zeros(device, [2 * pairs])?,
        })
    }

    /// Returns the steps that a generation simulates.
    pub fn steps(&self) -> usize {
        self.costs.len() * FLIGHT_STEPS
    }

    pub fn run_generation(&mut self, on: &impl Launcher, learner: &mut Learner, generation: usize) -> Result<()> {
        try_candidates(on, self, &learner.weights, generation as u64)?;
        learn(on, self, learner, generation as u64)
    }
}
