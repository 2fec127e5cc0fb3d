//! What both ways to train have in common: the cost of a step, and the weights with their optimiser, which is Adam.

use quadrille::Result;
use quadrille::prelude::*;
use quadrille::random::Rng;

use crate::craft::Craft;
use crate::policy::WEIGHTS;

/// Each use of random numbers has a seed of its own, so no test flight has been trained on.
const WEIGHT_SEED: u64 = 1;
pub const NOISE_SEED: u64 = 2;
pub const FLIGHT_SEED: u64 = 3;
pub const TEST_SEED: u64 = 4;

#[derive(KernelArgs)]
pub struct Learner {
    pub weights: Array<f32>,
    /// Adam's running means of the gradient and of its square.
    moments: Array<Vec2>,
    /// The mean cost in each generation.
    pub curve: Array<f32>,
}

/// What a step is charged. It is bounded, so that a crash does not drown the rest.
#[func]
pub fn cost(craft: &Craft) -> f32 {
    let tilt = 1.0 - (craft.rotation * Vec3::Z).z;
    craft.position.length().min(2.0) + 0.02 * craft.angular_velocity.length().min(30.0) + 0.2 * tilt.min(2.0)
}

#[kernel]
fn initialise(weights: &mut Array<f32>) {
    for k in 0..weights.len() {
        weights[k] = 0.1 * Rng::new(WEIGHT_SEED, k as u64).normal::<f32>();
    }
}

impl Learner {
    pub fn new(device: &Device, generations: usize) -> Result<Self> {
        let mut weights = Array::zeros(device, [WEIGHTS])?;
        initialise(device, &mut weights)?;
        Ok(Self { weights, moments: Array::zeros(device, [WEIGHTS])?, curve: Array::zeros(device, [generations])? })
    }
}

#[func]
impl Learner {
    /// Moves weight `k` against its `slope`, by a step that shrinks to nothing by the last generation.
    pub fn nudge(&mut self, k: usize, slope: f32, generation: u64) {
        let rounds = generation as f32 + 1.0;
        let left = 1.0 - generation as f32 / self.curve.len() as f32;
        let decay = vec2(0.9, 0.99);
        let seen = vec2(1.0 - decay.x.powf(rounds), 1.0 - decay.y.powf(rounds));
        self.moments[k] = self.moments[k] * decay + vec2(slope, slope * slope) * (1.0 - decay);
        let means = self.moments[k] / seen;
        self.weights[k] -= 0.02 * left * means.x / (means.y.sqrt() + 1e-8);
    }
}
