//! A small quadrotor learns to fly, wholly in kernels.

#[path = "../common/mod.rs"]
mod common;
mod craft;
mod policy;
mod training;

use std::process::ExitCode;
use std::time::Instant;

use anstream::println;
use clap::Parser;
use quadrille::prelude::*;
use quadrille::random::Rng;

use self::common::plot::{self, Chart};
use self::common::{Checks, Common, Outcome, at_least, progress};
use self::craft::{Craft, DT, GRAVITY, HOVER, LAG};
use self::policy::{WEIGHTS, commands};
use self::training::{FLIGHT_STEPS, FLIGHTS, TEST_SEED, Trainer};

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
    /// How long to train
    #[arg(long, default_value_t = 600, value_parser = at_least::<1>)]
    generations: usize,
    /// The pairs of opposite candidates in a generation
    #[arg(long, default_value_t = 128, value_parser = at_least::<1>)]
    pairs: usize,
    /// The test flights
    #[arg(long, default_value_t = 4096, value_parser = at_least::<1>)]
    flights: usize,
    /// The percentage of them that must hold
    #[arg(long, default_value_t = 95, value_parser = clap::value_parser!(u8).range(..=100))]
    required: u8,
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
        let trainer = train(&device, &options)?;

        let mut paths = Array::zeros(&device, [TEST_STEPS, options.flights])?;
        let flights = options.flights;
        fly(&device, &trainer.weights, &mut paths)?;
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
        let curve = trainer.curve.to_vec()?.into_iter().enumerate().map(|(generation, cost)| (generation as f32, cost));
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

fn train(device: &Device, &Options { generations, pairs, .. }: &Options) -> Outcome<Trainer> {
    let start = Instant::now();
    let mut trainer = Trainer::new(device, pairs, generations)?;
    let mut graph = quadrille::Graph::new(device)?;
    let compiling = start.elapsed().as_secs_f64();
    progress("training", generations)
        .wrap_iter(0..generations)
        .try_for_each(|generation| graph.run(|on| trainer.run_generation(on, generation)))?;
    device.sync()?;
    let seconds = start.elapsed().as_secs_f64();
    let steps = (generations * 2 * pairs * FLIGHTS * FLIGHT_STEPS) as f64;
    let rate = steps / 1e6 / (seconds - compiling);
    println!("training  {seconds:.1} s, of which {compiling:.1} s compiling; {rate:.1} million steps a second");
    Ok(trainer)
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
