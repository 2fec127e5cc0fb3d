//! PD control whose commands arrive late, by a random lag in each environment, with no wait in the loop.

#[path = "../common/mod.rs"]
mod common;
mod host;
mod joint;

use std::process::ExitCode;
use std::time::Instant;

use anstream::println;
use clap::Parser;
use quadrille::prelude::*;
use quadrille::{DelayBuffer, Precompiler, Profiler, Result};

use self::common::plot::{self, Chart};
use self::common::{Common, at_least, progress, worst};
use self::joint::{DT, HISTORY, command, drive, reset};

/// Drives a batch of joints through three delay buffers, for angle, speed and torque.
#[derive(Parser)]
#[command(name = "delayed_actuator")]
struct Options {
    #[command(flatten)]
    common: Common,
    /// Environments in the batch
    #[arg(long, default_value_t = 4096, value_parser = at_least::<1>)]
    envs: usize,
    /// Joints in each
    #[arg(long, default_value_t = 100, value_parser = at_least::<1>)]
    joints: usize,
    /// Steps of 5 ms
    #[arg(long, default_value_t = 400, value_parser = at_least::<1>)]
    steps: usize,
}

#[derive(KernelArgs)]
struct Joints {
    /// Each one's angle and speed, by environment and joint.
    states: Array<Vec2, 2>,
    lags: Array<u32>,
    resets: Array<bool>,
    commands: [Array<f32, 2>; 3],
    delayed: [Array<f32, 2>; 3],
    /// At each step, the first joint's commanded angle, the one that reached it, and its own.
    watched: Array<Vec3>,
    /// The furthest that any joint has been from the angle that reached it.
    worst_error: Array<f32>,
}

#[kernel]
fn send(joints: &mut Joints, step: u32) {
    for env in 0..joints.lags.len() {
        let lag = reset(env, step);
        joints.resets[env] = lag.is_some();
        joints.lags[env] = lag.unwrap_or(joints.lags[env]);
    }
    for [env, joint] in ndrange(joints.states.shape()) {
        let parts = command(joint, step);
        #[unroll]
        for k in 0..3 {
            joints.commands[k][[env, joint]] = parts[k];
        }
    }
}

#[kernel]
fn actuate(joints: &mut Joints, step: u32) {
    let Joints { states, resets, commands, delayed, watched, worst_error, .. } = joints;
    let mut error = worst_error[0];
    for at in ndrange(states.shape()) {
        let arrived = [delayed[0][at], delayed[1][at], delayed[2][at]];
        let state = if resets[at[0]] { vec2(arrived[0], arrived[1]) } else { states[at] };
        error = error.max((state.x - arrived[0]).abs());
        states[at] = drive(state, arrived);
    }
    worst_error[0] = error;
    watched[step as usize] = vec3(commands[0][[0, 0]], delayed[0][[0, 0]], states[[0, 0]].x);
}

struct Actuators {
    joints: Joints,
    buffers: [DelayBuffer<f32>; 3],
}

impl Actuators {
    fn new(device: &Device, &Options { envs, joints, steps, .. }: &Options) -> Result<Self> {
        let shape = [envs, joints];
        let three = || -> Result<_> {
            Ok([Array::zeros(device, shape)?, Array::zeros(device, shape)?, Array::zeros(device, shape)?])
        };
        let joints = Joints {
            states: Array::zeros(device, shape)?,
            lags: Array::zeros(device, [envs])?,
            resets: Array::zeros(device, [envs])?,
            commands: three()?,
            delayed: three()?,
            watched: Array::zeros(device, [steps])?,
            worst_error: Array::zeros(device, [1])?,
        };
        let buffer = || DelayBuffer::new(device, HISTORY, shape);
        Ok(Self { joints, buffers: [buffer()?, buffer()?, buffer()?] })
    }

    fn step(&mut self, on: &impl Launcher, step: u32) -> Result<()> {
        send(on, &mut self.joints, step)?;
        let Joints { lags, resets, commands, delayed, .. } = &mut self.joints;
        for ((buffer, input), output) in self.buffers.iter_mut().zip(commands).zip(delayed) {
            buffer.step(on, input, lags, resets, output)?;
        }
        actuate(on, &mut self.joints, step)
    }
}

fn main() -> ExitCode {
    let options = Options::parse();
    common::run(|checks| {
        let device = options.common.open()?;
        let &Options { envs, joints, steps, .. } = &options;
        let mut actuators = Actuators::new(&device, &options)?;
        let ahead = Precompiler::new(&device);
        actuators.step(&ahead, 0).and_then(|()| ahead.compile(|_| {}))?;

        let profiler = Profiler::start(&device)?;
        let bar = progress("device", steps);
        let start = Instant::now();
        let guard = quadrille::forbid_waits();
        let mut error = actuators.joints.worst_error.start_read()?;
        for step in bar.wrap_iter(0..steps as u32) {
            actuators.step(&device, step)?;
            if let Some(so_far) = error.try_take()? {
                bar.set_message(format!("worst error {:.3} rad", so_far[0]));
                error = actuators.joints.worst_error.start_read()?;
            }
        }
        drop(guard);
        device.sync()?;
        let on_device = start.elapsed().as_secs_f64();
        println!("{}\n", profiler.finish()?);

        let start = Instant::now();
        let mut plain = vec![host::Environment::default(); envs];
        for step in progress("host", steps).wrap_iter(0..steps as u32) {
            plain.iter_mut().enumerate().for_each(|(env, environment)| environment.step(env, joints, step));
        }
        let on_host = start.elapsed().as_secs_f64();
        let millions = (envs * joints * steps) as f64 / 1e6;
        println!(
            "speed     {:.1} million joint steps a second on {device}, and {:.1} in plain Rust on one thread",
            millions / on_device,
            millions / on_host
        );
        let states = actuators.joints.states.to_vec()?;
        let differences =
            states.iter().zip(plain.iter().flat_map(|it| &it.states)).map(|(a, b)| f64::from(a.distance(*b)));
        checks.at_most("the difference from plain Rust", worst(differences), 0.0);
        // After a reset the first command stands for a while, and its speed and torque pull a joint 0.24 past its angle.
        checks.at_most(
            "a joint's distance from the angle that reached it, in radians",
            actuators.joints.worst_error.to_vec()?[0],
            0.4,
        );

        let watched = actuators.joints.watched.to_vec()?;
        let line = |(k, name): (usize, &str)| {
            (name.to_owned(), (0..steps).map(|step| (step as f32 * DT, watched[step][k])).collect())
        };
        let lines = ["commanded", "delayed", "joint"].into_iter().enumerate().map(line).collect();
        options.common.draw("delayed_actuator.svg", |path| {
            plot::write(path, &[Chart { title: "One joint", axes: ["seconds", "radians"], lines }])
        })
    })
}
