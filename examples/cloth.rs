//! Finds a cloth's stiffnesses from its motion, by gradient descent through the simulator.

mod common;

use std::process::ExitCode;
use std::time::Instant;

use anstream::println;
use clap::Parser;
use quadrille::autodiff::gradient;
use quadrille::prelude::*;
use quadrille::{Result, Tape};

use self::common::film::{Ball, Colour, Film};
use self::common::plot::{self, Chart};
use self::common::{Common, Outcome, at_least, progress, worst};

const DT: f32 = 1e-3;
/// The steps between two frames of the recording.
const SUBSTEPS: usize = 20;
const GRAVITY: Vec3 = vec3(0.0, 0.0, -9.81);
const DRAG: f32 = 1.0;
/// The springs of a point, each as the rows and the columns to its other end, and its kind.
const SPRINGS: [([i32; 2], usize); 6] = [([0, 1], 0), ([1, 0], 0), ([1, 1], 1), ([1, -1], 1), ([0, 2], 2), ([2, 0], 2)];
const KINDS: [&str; 3] = ["stretch", "shear", "bend"];
/// The stiffnesses that the recording is made with, and the first guess at them, for a point of unit mass.
const TRUE: Vec3 = vec3(9000.0, 2000.0, 600.0);
const GUESS: Vec3 = vec3(2500.0, 5000.0, 2500.0);

/// Records a cloth that swings from two corners, and finds its three stiffnesses again from that recording.
#[derive(Parser)]
#[command(name = "cloth")]
struct Options {
    #[command(flatten)]
    common: Common,
    /// The points along a side
    #[arg(long, default_value_t = 20, value_parser = at_least::<3>)]
    side: usize,
    /// The frames of the recording
    #[arg(long, default_value_t = 30, value_parser = at_least::<1>)]
    frames: usize,
    /// The steps of gradient descent
    #[arg(long, default_value_t = 200, value_parser = at_least::<1>)]
    rounds: usize,
    /// The error that each stiffness may be left with, in per cent
    #[arg(long, default_value_t = 1.0)]
    allowed: f64,
}

#[derive(KernelArgs)]
struct Cloth {
    x: Array<Vec3, 2>,
    v: Array<Vec3, 2>,
}

/// Lays the cloth out flat and at rest. It is a metre wide.
#[kernel]
fn lay_out(cloth: &mut Cloth) {
    let [side, _] = cloth.x.shape();
    for [row, column] in ndrange([side, side]) {
        cloth.x[[row, column]] = vec3(row as f32, column as f32, 0.0) / (side - 1) as f32;
        cloth.v[[row, column]] = Vec3::ZERO;
    }
}

/// Takes one step, in place. A spring's force is the gradient of its energy.
#[kernel]
fn step(cloth: &mut Cloth, stiffness: Vec3) {
    let Cloth { x, v } = cloth;
    let [side, _] = x.shape();
    for [row, column] in ndrange([side, side]) {
        let own = x[[row, column]];
        let mut force = GRAVITY - DRAG * v[[row, column]];
        for ([down, right], kind) in SPRINGS {
            let rest = vec2(down as f32, right as f32).length() / (side - 1) as f32;
            for sign in [1, -1] {
                let other = [row as i32 + sign * down, column as i32 + sign * right];
                if other.iter().all(|at| (0..side as i32).contains(at)) {
                    let end = x[other.map(|at| at as usize)];
                    force -= gradient(|own: Vec3| 0.5 * stiffness[kind] * (own.distance(end) - rest).powi(2), own);
                }
            }
        }
        let is_pinned = row == 0 && (column == 0 || column == side - 1);
        v[[row, column]] += if is_pinned { Vec3::ZERO } else { DT * force };
    }
    for at in ndrange([side, side]) {
        x[at] += DT * v[at];
    }
}

/// Adds the mean square distance between the points and those of one frame to `loss`.
#[kernel]
fn compare(x: &Array<Vec3, 2>, frame: &Array<Vec3, 2>, loss: &mut Array<f32>) {
    for at in ndrange(x.shape()) {
        loss[0] += x[at].distance_squared(frame[at]) / x.len() as f32;
    }
}

/// Swings the cloth, and calls `visit` with the number and the points of each frame.
fn swing(
    on: &impl Launcher,
    cloth: &mut Cloth,
    stiffness: Vec3,
    frames: usize,
    mut visit: impl FnMut(usize, &Array<Vec3, 2>) -> Result<()>,
) -> Result<()> {
    lay_out(on, cloth)?;
    (0..frames).try_for_each(|frame| {
        (0..SUBSTEPS).try_for_each(|_| step(on, cloth, stiffness))?;
        visit(frame, &cloth.x)
    })
}

/// Returns the distance from the recording, in metres, and the stiffnesses, before each round and after the last.
fn identify(
    device: &Device,
    cloth: &mut Cloth,
    recording: &[Array<Vec3, 2>],
    rounds: usize,
) -> Outcome<Vec<(f32, Vec3)>> {
    let start = Instant::now();
    let mut loss = Array::zeros(device, [1])?;
    let mut stiffness = GUESS;
    let mut history = Vec::new();
    let [mut mean, mut square] = [Vec3::ZERO; 2];
    let mut bytes = 0;
    for round in progress("fitting", rounds + 1).wrap_iter(0..rounds + 1) {
        loss.fill(0.0)?;
        let tape = Tape::with_checkpoints(device)?;
        tape.watch_parameter("stiffness");
        swing(&tape, cloth, stiffness, recording.len(), |frame, x| compare(&tape, x, &recording[frame], &mut loss))?;
        let slope: Vec3 = tape.backward(&loss)?.of_parameter("stiffness")?;
        bytes = tape.memory().peak_bytes;
        let total = loss.to_vec()?[0];
        history.push(((total / recording.len() as f32).sqrt(), stiffness));

        // This is Adam, on the logarithms of the stiffnesses and of the loss.
        let slope = slope * stiffness / total.max(f32::MIN_POSITIVE);
        mean = mean.lerp(slope, 0.1);
        square = square.lerp(slope * slope, 0.05);
        let rate = 0.2 * 0.005f32.powf(round as f32 / rounds as f32);
        stiffness *= (-rate * mean / (square.map(f32::sqrt) + 1e-12)).map(f32::exp);
    }
    let seconds = start.elapsed().as_secs_f64();
    let steps = ((rounds + 1) * recording.len() * SUBSTEPS) as f64;
    println!("fitting   {seconds:.1} s, with {:.0} steps a second there and back", steps / seconds);
    println!("tape      {} KiB for {} steps", bytes >> 10, recording.len() * SUBSTEPS);
    Ok(history)
}

fn main() -> ExitCode {
    let Options { common, side, frames, rounds, allowed } = Options::parse();
    common::run(|checks| {
        let device = common.open()?;
        println!("device    {device}");
        let mut cloth = Cloth { x: Array::zeros(&device, [side; 2])?, v: Array::zeros(&device, [side; 2])? };
        let mut recording = Vec::new();
        swing(&device, &mut cloth, TRUE, frames, |_, x| x.try_clone().map(|frame| recording.push(frame)))?;

        let history = identify(&device, &mut cloth, &recording, rounds)?;
        let found = history[rounds].1;
        for (kind, name) in KINDS.into_iter().enumerate() {
            println!("{name:10}{:.0}, from a guess of {:.0}; it is {:.0}", found[kind], GUESS[kind], TRUE[kind]);
        }
        let errors = (found / TRUE - 1.0).abs().to_array().map(f64::from);
        checks.at_most("the relative error of a stiffness", worst(errors), allowed / 100.0);

        let mut film = Film::new(vec3(0.4, 0.5, -0.45), 1.9, -1.3);
        for frame in &recording {
            let colours = [Colour::Blue, Colour::White].into_iter().cycle();
            let ball = |(centre, colour)| Ball { centre, radius: 0.7 / side as f32, colour };
            film.add_frame(frame.to_vec()?.into_iter().zip(colours).map(ball));
        }
        common.draw("cloth.gif", |path| film.write(path, 4))?;
        let line =
            |value: &dyn Fn(&(f32, Vec3)) -> f32| (0u16..).map(f32::from).zip(history.iter().map(value)).collect();
        let ratio = |(kind, name): (usize, &str)| (name.to_owned(), line(&|own| own.1[kind] / TRUE[kind]));
        let charts = [
            Chart { title: "Misfit", axes: ["round", "metres"], lines: vec![(String::new(), line(&|own| own.0))] },
            Chart {
                title: "Stiffnesses",
                axes: ["round", "estimate over true value"],
                lines: KINDS.into_iter().enumerate().map(ratio).collect(),
            },
        ];
        common.draw("cloth.svg", |path| plot::write(path, &charts))
    })
}
