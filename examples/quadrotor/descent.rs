//! Gradient descent through the simulator: fly on a tape, and move the weights against the gradient of the cost.
//! Nothing comes back to the host until the end.

use quadrille::prelude::*;
use quadrille::random::Rng;
use quadrille::{Result, Tape};

use crate::craft::Craft;
use crate::learner::{FLIGHT_SEED, Learner, cost};
use crate::policy::{WEIGHTS, commands};

/// The steps of a flight in the first generation, and in the last. A craft that has not learnt to fly soon tumbles, and
/// the gradient of a tumble is of no use.
const STEPS: [usize; 2] = [20, 200];

pub struct Descent {
    flights: usize,
    loss: Array<f32>,
}

/// Adds the mean cost of a step to `loss`.
#[kernel(fast_math)]
fn fly_and_score(weights: &Array<f32>, generation: u64, flights: usize, steps: usize, loss: &mut Array<f32>) {
    for flight in 0..flights {
        let mut own = [0.0; WEIGHTS];
        own.copy_from_slice(&weights[..]);
        let mut craft = Craft::thrown(&mut Rng::at(FLIGHT_SEED, flight as u64, generation << 8));
        let mut total = 0.0;
        for _ in 0..steps {
            craft.step(commands(&own, &craft));
            total += cost(&craft);
        }
        loss[0] += total / (steps * flights) as f32;
    }
}

#[kernel]
fn descend(learner: &mut Learner, generation: u64, loss: &Array<f32>, gradient: &Array<f32>) {
    learner.curve[generation as usize] = loss[0];
    // Only the direction counts, so that one wild flight does not throw the weights far.
    let mut squares = 1e-20;
    for k in 0..gradient.len() {
        squares += gradient[k] * gradient[k];
    }
    for k in 0..gradient.len() {
        learner.nudge(k, gradient[k] / f32::sqrt(squares), generation);
    }
}

impl Descent {
    pub fn new(device: &Device, flights: usize) -> Result<Self> {
        Ok(Self { flights, loss: Array::zeros(device, [1])? })
    }

    /// Improves the weights once, and returns the steps that it has simulated.
    pub fn run_generation(&mut self, device: &Device, learner: &mut Learner, generation: usize) -> Result<usize> {
        let [first, last] = STEPS;
        let steps = last.min(first + 2 * (last - first) * generation / learner.curve.len());
        self.loss.fill(0.0)?;
        let tape = Tape::new(device)?;
        tape.watch(&learner.weights)?;
        fly_and_score(&tape, &learner.weights, generation as u64, self.flights, steps, &mut self.loss)?;
        let gradients = tape.backward(&self.loss)?;
        drop(tape);
        let gradient = gradients.of(&learner.weights)?;
        descend(device, learner, generation as u64, &self.loss, gradient)?;
        Ok(steps * self.flights)
    }
}
