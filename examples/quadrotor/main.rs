//! A small quadrotor learns to fly, wholly in kernels.

#[path = "../common/mod.rs"]
mod common;
mod craft;
mod descent;
mod evolution;
mod learner;
mod policy;

use std::process::ExitCode;
use std::time::Instant;

use anstream::println;
use clap::Parser;
use quadrille::prelude::*;
use quadrille::random::Rng;
use quadrille::{Graph, Precompiler};

use self::common::plot::{self, Chart};
use self::common::{Checks, Common, Outcome, at_least, progress};
use self::craft::{Craft, DT, GRAVITY, HOVER, LAG};
use self::descent::Descent;
use self::evolution::Evolution;
use self::learner::{Learner, TEST_SEED};
use self::policy::{WEIGHTS, commands};

/// A test flight must be within `NEAR` of the target from 5 s to its end at 6 s.
const SETTLED: usize = 500;
const TEST_STEPS: usize = 600;
const NEAR: f32 = 0.1;

/// Trains a neural policy to bring a quadrotor to its target, and tests it from new starts.
#[derive(Parser)]
#[command(name = "quadrotor")]
struct Options {
    #[command(flatten)]
    common: Common,
    /// How to train
    #[arg(long, value_enum, default_value_t = Method::Evolution)]
    method: Method,
    /// How long to train
    #[arg(long, default_value_t = 600, value_parser = at_least::<1>)]
    generations: usize,
    /// The pairs of opposite candidates in a generation, or with gradients the flights
    #[arg(long, default_value_t = 128, value_parser = at_least::<1>)]
    pairs: usize,
    /// The test flights
    #[arg(long, default_value_t = 4096, value_parser = at_least::<1>)]
    flights: usize,
    /// The percentage of them that must hold
    #[arg(long, default_value_t = 95, value_parser = clap::value_parser!(u8).range(..=100))]
    required: u8,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Method {
    /// Evolution strategies, which need no gradient
    Evolution,
    /// Gradient descent through the simulator
    Gradients,
}

/// Leaves each flight's position after each step.
#[kernel]
fn fly(weights: &Array<f32>, paths: &mut Array<Vec3, 2>) {
    let [steps, flights] = paths.shape();
    for flight in 0..flights {
        let mut own = [0.0; WEIGHTS];
        let mut craft = Craft::thrown(&mut Rng::new(TEST_SEED, flight as u64));
        own.copy_from_slice(&weights[..]);
        for step in 0..steps {
            craft.step(commands(&own, &craft));
            paths[[step, flight]] = craft.position;
        }
    }
}

/// Holds each craft's command for some steps.
#[kernel]
fn hold(crafts: &mut Array<Craft>, commands: &Array<f32>, steps: usize) {
    for k in 0..crafts.len() {
        for _ in 0..steps {
            crafts[k].step(Vec4::splat(commands[k]));
        }
    }
}

fn main() -> ExitCode {
    let options = Options::parse();
    common::run(|checks| {
        let device = options.common.open()?;
        println!("device    {device}");
        check_physics(&device, checks)?;
        let learner = train(&device, &options)?;

        let mut paths = Array::zeros(&device, [TEST_STEPS, options.flights])?;
        let flights = options.flights;
        fly(&device, &learner.weights, &mut paths)?;
        let paths = paths.to_vec()?;
        let path = |flight: usize| paths[flight..].iter().step_by(flights);
        let held = (0..flights).filter(|&flight| path(flight).skip(SETTLED - 1).all(|at| at.length() <= NEAR)).count();
        let mut ends: Vec<f32> = paths[paths.len() - flights..].iter().map(|at| at.length()).collect();
        let median = *ends.select_nth_unstable_by(flights / 2, f32::total_cmp).1;
        println!(
            "flights   {held} of {flights} hold within 10 cm after 5 s, and the median ends {:.1} mm away",
            1000.0 * median
        );
        checks.at_most(
            "the share of flights that do not hold",
            (flights - held) as f64 / flights as f64,
            f64::from(100 - options.required) / 100.0,
        );

        let lines = |point: fn(f32, &Vec3) -> (f32, f32)| {
            let line = |flight| {
                path(flight).zip(1u16..).step_by(4).map(|(at, step)| point(f32::from(step) * DT, at)).collect()
            };
            (0..flights.min(12)).map(|flight| (String::new(), line(flight))).collect()
        };
        let curve = learner.curve.to_vec()?.into_iter().enumerate().map(|(generation, cost)| (generation as f32, cost));
        let charts = [
            Chart {
                title: "Learning",
                axes: ["generation", "mean cost"],
                lines: vec![(String::new(), curve.collect())],
            },
            Chart {
                title: "Test flights",
                axes: ["seconds", "metres from the target"],
                lines: lines(|time, at| (time, at.length())),
            },
            Chart { title: "The same, from above", axes: ["x", "y"], lines: lines(|_, at| (at.x, at.y)) },
        ];
        options.common.draw("quadrotor.svg", |path| plot::write(path, &charts))
    })
}

fn train(device: &Device, &Options { method, generations, pairs, .. }: &Options) -> Outcome<Learner> {
    let start = Instant::now();
    let mut learner = Learner::new(device, generations)?;
    let mut rest = progress("training", generations).wrap_iter(0..generations);
    let mut steps = 0;
    match method {
        Method::Evolution => {
            let mut evolution = Evolution::new(device, pairs)?;
            let ahead = Precompiler::new(device);
            evolution.run_generation(&ahead, &mut learner, 0)?;
            ahead.compile(|_| {})?;
            let mut graph = Graph::new(device)?;
            rest.try_for_each(|generation| graph.run(|on| evolution.run_generation(on, &mut learner, generation)))?;
            steps = generations * evolution.steps();
        }
        Method::Gradients => {
            let mut descent = Descent::new(device, pairs)?;
            rest.try_for_each(|generation| {
                descent.run_generation(device, &mut learner, generation).map(|own| steps += own)
            })?;
        }
    }
    device.sync()?;
    let seconds = start.elapsed().as_secs_f64();
    let millions = steps as f64 / 1e6;
    println!(
        "training  {seconds:.1} s with compiling, for {millions:.1} million steps: {:.1} million a second",
        millions / seconds
    );
    Ok(learner)
}

/// Against what can be worked out by hand: hovering, the lag of a rotor, and the fall once the motors are cut.
fn check_physics(device: &Device, checks: &mut Checks) -> Outcome {
    let mut crafts = Array::full(device, [2], Craft::hovering())?;
    let steps = 20;
    hold(device, &mut crafts, &Array::from_slice(device, [2], &[HOVER, 0.0])?, steps)?;
    let crafts = crafts.to_vec()?;
    let time = steps as f32 * DT;
    checks.at_most("the drift in a hover, in metres", crafts[0].position.length(), 1e-5);
    checks.at_most("the error of a rotor's lag", (crafts[1].rotors.x - HOVER * (-time / LAG).exp()).abs(), 1e-3);
    let speed = GRAVITY * (time - 0.5 * LAG * (1.0 - (-2.0 * time / LAG).exp()));
    checks.at_most(
        "the error of a fall's speed, in metres a second",
        (crafts[1].velocity.z + speed).abs(),
        f64::from(GRAVITY * DT),
    );
    Ok(())
}
