//! Splits a batch of environments over MPI ranks, which average their gradients. It learns to hold pendulums upright.

use std::process::ExitCode;

use clap::Parser;
use quadrille::Tape;
use quadrille::mpi::{self, Reduction};
use quadrille::prelude::*;
use quadrille::random::Rng;

const STEPS: usize = 100;
const DT: f64 = 0.02;
const GRAVITY_OVER_LENGTH: f64 = 9.81;
/// How far a round moves the gains.
const STRIDE: f64 = 0.5;

/// Trains a controller by gradient descent through the simulator.
#[derive(Parser)]
#[command(name = "mpi_training")]
struct Options {
    /// The environments of all the ranks together
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..))]
    envs: u32,
    #[arg(long, default_value_t = 50)]
    rounds: u64,
}

/// Returns the sum of the losses of the environments `first..end`. Each has its own random stream, whichever rank runs it.
#[kernel]
fn rollout(gains: &Array<DVec2>, round: u64, first: usize, end: usize) -> f64 {
    let mut loss = 0.0;
    for env in first..end {
        let mut rng = Rng::new(round, env as u64);
        // The angle from upright, and its speed.
        let mut state = dvec2(rng.uniform::<f64>() - 0.5, rng.uniform::<f64>() - 0.5);
        for _ in 0..STEPS {
            state.y += DT * (GRAVITY_OVER_LENGTH * state.x.sin() - gains[0].dot(state));
            state.x += DT * state.y;
            loss += (state.x * state.x).ln_1p() / STEPS as f64;
        }
    }
    loss
}

#[kernel]
fn descend(gains: &mut Array<DVec2>, sum: &Array<DVec2>, envs: f64) {
    let mean = sum[0] / envs;
    gains[0] -= STRIDE * mean / (mean.length() + 1e-3);
}

fn main() -> ExitCode {
    let Options { envs, rounds } = Options::parse();
    mpi::run(|world| {
        let device = world.device()?;
        let own = world.share_of(envs as usize);
        // Every rank starts from rank 0's guess.
        let mut gains = Array::full(&device, [1], DVec2::splat(1.0 + world.rank() as f64))?;
        world.broadcast(&mut gains, 0)?;

        let mut losses = Vec::new();
        for round in 0..rounds {
            let tape = Tape::new(&device)?;
            tape.watch(&gains)?;
            let loss = rollout(&tape, &gains, round, own.start, own.end)?;
            let mut sum = tape.backward_from_result()?.of(&gains)?.try_clone()?;
            drop(tape);
            world.all_reduce(&mut sum, Reduction::Sum)?;
            descend(&device, &mut gains, &sum, f64::from(envs))?;
            losses.push(world.all_reduce_value(loss, Reduction::Sum)? / f64::from(envs));
        }

        let Some(all) = world.gather(&gains, 0)? else { return Ok(()) };
        let all = all.to_vec()?;
        if all.iter().any(|&own| own != all[0]) {
            return Err(format!("the ranks have ended with different gains: {all:?}").into());
        }
        println!("gains     {:.6} and {:.6}, on every rank", all[0].x, all[0].y);
        if let [first, .., last] = losses[..] {
            println!("loss      from {first:.4} to {last:.4}");
            if rounds >= 50 && last.total_cmp(&0.05).is_gt() {
                return Err("the pendulums have not learnt to stand".into());
            }
        }
        Ok(())
    })
}
