//! A batch of XPBD humanoids under random actions, as a reinforcement learner would step them.

mod batch;
#[path = "../common/mod.rs"]
mod common;
mod model;
mod physics;

use std::process::ExitCode;
use std::time::Instant;

use anstream::println;
use clap::Parser;
use quadrille::prelude::*;

use self::batch::{Settings, Simulation, find_errors};
use self::common::film::{Ball, Colour, Film};
use self::common::{Checks, Common, Outcome, at_least, progress, worst};
use self::model::{BODIES, Model};
use self::physics::Body;

/// Steps a batch of humanoids, with 11 bodies and 17 motors each.
#[derive(Parser)]
#[command(name = "humanoid")]
struct Options {
    #[command(flatten)]
    common: Common,
    /// The sizes of batch to time. The checks take the first
    #[arg(long, value_delimiter = ',', default_value = "1024,2048,4096,10240", value_parser = at_least::<1>)]
    envs: Vec<usize>,
    /// The steps of each run, of 0.015 s in 10 substeps
    #[arg(long, default_value_t = 200, value_parser = at_least::<1>)]
    steps: usize,
}

fn main() -> ExitCode {
    let options = Options::parse();
    common::run(|checks| {
        let device = options.common.open()?;
        let model = Model::humanoid();
        println!("device    {device}");
        options.envs.iter().try_for_each(|&envs| time(&device, &model, envs, options.steps))?;
        check_constraints(&device, &model, &options, checks)?;
        check_free_flight(&device, &model, &options, checks)?;
        let film = film(&device, &model, options.steps)?;
        options.common.draw("humanoid.gif", |path| film.write(path, 5))
    })
}

fn time(device: &Device, model: &Model, envs: usize, steps: usize) -> Outcome {
    let mut simulation = Simulation::new(device, model, envs, Settings::STANDING)?;
    simulation.step().and_then(|()| device.sync())?;
    let start = Instant::now();
    let guard = quadrille::forbid_waits();
    progress("timing", steps).wrap_iter(0..steps).try_for_each(|_| simulation.step())?;
    drop(guard);
    device.sync()?;
    let rate = (envs * steps) as f64 / start.elapsed().as_secs_f64();
    let episodes: u32 = simulation.batch.episodes.to_vec()?.iter().sum();
    let reward = simulation.batch.rewards.to_vec()?.iter().sum::<f32>() / envs as f32;
    println!(
        "speed     {envs:>6} environments: {rate:>9.0} steps a second ({episodes} episodes, mean reward {reward:.2})"
    );
    Ok(())
}

/// With no resets, so that every part of the body meets the ground.
fn check_constraints(device: &Device, model: &Model, options: &Options, checks: &mut Checks) -> Outcome {
    let mut simulation =
        Simulation::new(device, model, options.envs[0], Settings { fallen: f32::MIN, ..Settings::STANDING })?;
    let mut errors = Array::zeros(device, [1])?;
    for _ in progress("checking", options.steps).wrap_iter(0..options.steps) {
        simulation.step()?;
        find_errors(device, &simulation.batch, &mut errors)?;
    }
    let errors = errors.to_vec()?[0];
    checks.at_most("the drift of a joint, in metres", errors.x, 0.02);
    checks.at_most("an angle past its limit, in radians", errors.y, 0.2);
    checks.at_most("penetration of the ground, in metres", errors.z, 0.005);
    Ok(())
}

/// One environment's linear momentum and its angular momentum about its centre of mass, each with the sum of the
/// sizes of its terms.
fn momenta(model: &Model, bodies: &[Body]) -> [(Vec3, f32); 2] {
    let weighted = || bodies.iter().zip(&model.links).map(|(body, link)| (body, link.mass));
    let centre =
        weighted().map(|(body, mass)| body.position * mass).sum::<Vec3>() / weighted().map(|it| it.1).sum::<f32>();
    let add = |(sum, size): (Vec3, f32), term: Vec3| (sum + term, size + term.length());
    let linear = weighted().map(|(body, mass)| body.velocity * mass);
    let angular = weighted().map(|(body, mass)| body.spin + (body.position - centre).cross(body.velocity * mass));
    [linear.fold((Vec3::ZERO, 0.0), add), angular.fold((Vec3::ZERO, 0.0), add)]
}

/// With no gravity, the motors can change neither momentum.
fn check_free_flight(device: &Device, model: &Model, options: &Options, checks: &mut Checks) -> Outcome {
    let envs = options.envs[0];
    let settings = Settings { gravity: 0.0, clearance: 3.0, fallen: f32::MIN };
    let mut simulation = Simulation::new(device, model, envs, settings)?;
    let measure = |simulation: &Simulation| -> Outcome<Vec<_>> {
        let bodies = simulation.batch.bodies.to_vec()?;
        Ok((0..envs).map(|env| momenta(model, &Vec::from_iter((0..BODIES).map(|k| bodies[k * envs + env])))).collect())
    };
    let before = measure(&simulation)?;
    (0..options.steps.min(67)).try_for_each(|_| simulation.step())?;
    let after = measure(&simulation)?;
    for (k, (kind, limit)) in [("linear", 1e-4), ("angular", 0.05)].into_iter().enumerate() {
        let size = after.iter().map(|after| after[k].1).sum::<f32>() / envs as f32;
        let changes =
            before.iter().zip(&after).map(|(before, after)| f64::from(before[k].0.distance(after[k].0) / size));
        checks.at_most(
            &format!("the relative change of {kind} momentum in {:.2} s of free flight", simulation.seconds()),
            worst(changes),
            limit,
        );
    }
    Ok(())
}

/// One environment, whose episodes last until it has collapsed.
fn film(device: &Device, model: &Model, steps: usize) -> Outcome<Film> {
    let mut simulation = Simulation::new(device, model, 1, Settings { fallen: 0.45, ..Settings::STANDING })?;
    let mut film = Film::new(vec3(0.0, 0.0, 0.6), 2.6, 0.0);
    for _ in 0..steps.div_ceil(3) {
        let bodies = simulation.batch.bodies.to_vec()?;
        let shapes =
            bodies.iter().zip(&model.shapes).flat_map(|(body, shapes)| shapes.iter().map(move |shape| (body, shape)));
        film.add_frame(shapes.flat_map(|(body, shape)| {
            (0..=32u8).map(|k| {
                let centre = body.position + body.rotation * shape.ends[0].lerp(shape.ends[1], f32::from(k) / 32.0);
                Ball { centre, radius: shape.radius, colour: Colour::Tan }
            })
        }));
        (0..3).try_for_each(|_| simulation.step())?;
    }
    Ok(film)
}
