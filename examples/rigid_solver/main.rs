//! A batched engine for articulated bodies, in the manner of Genesis and MuJoCo. `simulation.rs` shows its step.

mod collision;
#[path = "../common/mod.rs"]
mod common;
mod constraints;
mod dense;
mod description;
mod dynamics;
mod experiments;
mod kinematics;
mod line_search;
mod mjcf;
mod model;
mod newton;
mod picture;
mod quadruped;
mod scene;
mod simulation;
mod spatial;
mod state;
mod toys;
mod trace;
mod watch;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anstream::println;
use clap::{Parser, ValueEnum};
use quadrille::prelude::*;

use self::common::{Checks, Common, Outcome, at_least, progress};
use self::picture::{Camera, View};
use self::scene::{Run, Scene};
use self::simulation::Simulation;
use self::watch::{Summary, check_constraints, check_trot, watch};

/// A shorter run skips the slow checks, and gives a quadruped too little time to get going.
const LONG_RUN: usize = 500;

/// Simulates a batch of quadrupeds, with contacts, friction, joint limits and motors.
#[derive(Parser)]
#[command(name = "rigid_solver")]
struct Options {
    #[command(flatten)]
    common: Common,
    /// What to simulate
    #[arg(long, value_enum, default_value_t = SceneName::Trot)]
    scene: SceneName,
    /// The number of environments
    #[arg(long, default_value_t = 1024, value_parser = at_least::<1>)]
    envs: usize,
    /// The number of time steps. A quadruped's step is 0.004 s
    #[arg(long, default_value_t = 750, value_parser = at_least::<1>)]
    steps: usize,
    /// Starts from a state that --save wrote, with the same --scene and --envs
    #[arg(long, value_name = "FILE")]
    resume: Option<PathBuf>,
    /// Saves the last state, as a .npz file
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Records the model and every step as JSON, in place of the timing, the checks and the picture
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum SceneName {
    /// Quadrupeds that trot
    Trot,
    /// Quadrupeds that stand still
    Stand,
    /// A cart with a pole, a ram, and a heap of logs and balls
    Toys,
}

impl SceneName {
    fn scene(self) -> Scene {
        match self {
            Self::Trot => quadruped::trot(),
            Self::Stand => quadruped::stand(),
            Self::Toys => toys::toys(),
        }
    }

    fn view(self) -> View {
        match self {
            Self::Trot => View { centre: vec3(0.8, 0.0, 0.15), metres: 2.6, envs: 3 },
            Self::Stand => View { centre: vec3(0.0, 0.0, 0.15), metres: 2.0, envs: 3 },
            Self::Toys => View { centre: vec3(0.0, -0.5, 0.1), metres: 1.8, envs: 1 },
        }
    }
}

fn main() -> ExitCode {
    let options = Options::parse();
    common::run(|checks| {
        let device = options.common.open()?;
        println!("device    {device}");
        let scene = options.scene.scene();
        let mut run = scene.start(&device, options.envs)?;
        if let Some(path) = &options.resume {
            run.simulation.state.load(&run.simulation.model, path)?;
        }
        match &options.trace {
            Some(path) => trace::record(&scene.description, &mut run, options.steps, path)?,
            None => simulate(&device, &mut run, &options, checks)?,
        }
        if let Some(path) = &options.save {
            run.simulation.state.save_npz(path)?;
            println!("saved     {}", path.display());
        }
        Ok(())
    })
}

/// Times the run, checks the physics, and draws the picture.
fn simulate(device: &Device, run: &mut Run, options: &Options, checks: &mut Checks) -> Outcome {
    let &Options { envs, steps, scene, .. } = options;
    let (summaries, camera) = time_and_film(device, run, options)?;

    check_constraints(&summaries, checks);
    experiments::check_free_flight(device, envs, steps, checks)?;
    if steps >= LONG_RUN {
        if scene == SceneName::Trot {
            let seconds = steps as f64 * run.simulation.model.settings.time_step;
            check_trot(&summaries, seconds, checks);
        }
        experiments::check_standing(device, envs, checks)?;
        experiments::check_rolling(device, checks)?;
    } else {
        println!("skipped   the checks of trotting, standing and rolling, which need --steps {LONG_RUN} or more");
    }
    options.common.draw("rigid_solver.gif", |path| camera.write(path))
}

/// Takes the steps and prints their speed. Returns each environment's summary, and a film of the first environments.
fn time_and_film(device: &Device, run: &mut Run, options: &Options) -> Outcome<(Vec<Summary>, Camera)> {
    let &Options { envs, steps, scene, .. } = options;
    let mut summaries = Array::zeros(device, [envs])?;
    let mut advance = |run: &mut Run, steps: usize| -> quadrille::Result<Duration> {
        let start = Instant::now();
        for _ in 0..steps {
            run.step()?;
            let Simulation { model, state, kinematics, contacts, solution, .. } = &run.simulation;
            watch(device, model, state, kinematics, contacts, solution, &mut summaries)?;
        }
        device.sync()?;
        Ok(start.elapsed())
    };

    // The first step compiles the kernels, so its time counts only if there is no other step.
    let first = advance(run, 1)?;
    let mut camera = Camera::new(scene.view(), &run.simulation)?;
    let per_frame = Camera::steps_per_frame(&run.simulation);
    let mut elapsed = Duration::ZERO;
    let bar = progress("stepping", steps);
    for done in (1..steps).step_by(per_frame) {
        elapsed += advance(run, per_frame.min(steps - done))?;
        camera.add_frame(&run.simulation)?;
        bar.set_position(done as u64);
    }
    drop(bar);

    let each = if steps == 1 { first.as_secs_f64() } else { elapsed.as_secs_f64() / (steps - 1) as f64 };
    let summaries: Vec<Summary> = summaries.to_vec()?;
    let iterations = summaries.iter().map(|it| it.iterations).sum::<u64>() as f64 / (envs * steps) as f64;
    let rate = envs as f64 / each;
    println!("speed     {envs} environments: {rate:.0} steps a second ({iterations:.2} Newton iterations in a step)");
    Ok((summaries, camera))
}
