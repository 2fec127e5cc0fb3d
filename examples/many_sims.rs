//! Four drum skins, each with its own tension and damping, in one process: one after another, each on its own stream,
//! and as one batch.

#[path = "common/mod.rs"]
mod common;

use std::f32::consts::{PI, SQRT_2};
use std::process::ExitCode;
use std::time::Instant;

use anstream::println;
use clap::Parser;
use quadrille::prelude::*;
use quadrille::{Result, Stream};

use self::common::plot::{self, Chart};
use self::common::{Common, at_least, progress, worst};

#[derive(Clone, Copy, KernelValue)]
struct Skin {
    /// That of its waves. The skin is a unit square.
    speed: f32,
    /// The rate at which they die down.
    damping: f32,
}

const SKINS: [Skin; 4] = [
    Skin { speed: 0.5, damping: 0.0 },
    Skin { speed: 1.0, damping: 0.2 },
    Skin { speed: 1.5, damping: 0.5 },
    Skin { speed: 2.0, damping: 1.0 },
];

/// Runs four independent simulations in three ways, and compares their time, memory and results.
#[derive(Parser)]
#[command(name = "many_sims")]
struct Options {
    #[command(flatten)]
    common: Common,
    /// The cells along each side of a skin
    #[arg(long, default_value_t = 128, value_parser = at_least::<2>)]
    cells: usize,
    /// How many steps to take. There are eight times as many in a second as there are cells along a side
    #[arg(long, default_value_t = 4096, value_parser = at_least::<1>)]
    steps: usize,
}

impl Options {
    fn dt(&self) -> f32 {
        0.125 / self.cells as f32
    }
}

/// Any number of skins. The skin is the first axis.
#[derive(KernelArgs)]
struct Drums {
    skins: Array<Skin>,
    heights: Array<f32, 3>,
    speeds: Array<f32, 3>,
    /// The height of the middle after each step.
    middles: Array<f32, 2>,
}

#[kernel]
fn advance(drums: &mut Drums, step: usize, dt: f32) {
    let Drums { skins, heights, speeds, middles } = drums;
    let cells = heights.shape()[1] - 1;
    for [k, i, j] in ndrange([skins.len(), cells - 1, cells - 1]) {
        let skin = skins[k];
        let at = [k, i + 1, j + 1];
        let around =
            heights[[k, i, j + 1]] + heights[[k, i + 2, j + 1]] + heights[[k, i + 1, j]] + heights[[k, i + 1, j + 2]];
        let pull = (around - 4.0 * heights[at]) * (skin.speed * cells as f32).powi(2);
        speeds[at] += (pull - 2.0 * skin.damping * speeds[at]) * dt;
    }
    for at in ndrange(heights.shape()) {
        heights[at] += speeds[at] * dt;
    }
    for k in 0..skins.len() {
        middles[[k, step]] = heights[[k, cells / 2, cells / 2]];
    }
}

/// The shape of the lowest note.
fn mode(cells: usize, i: usize) -> f32 {
    if i == cells { 0.0 } else { (PI * i as f32 / cells as f32).sin() }
}

/// For each skin, its middle at each step and then all its heights at the end.
type Results = Vec<Vec<f32>>;
type Way = fn(&Device, &Options, usize) -> Result<Results>;

fn simulate(on: &impl Launcher, device: &Device, skins: &[Skin], options: &Options, steps: usize) -> Result<Results> {
    let cells = options.cells;
    let shape = [skins.len(), options.cells + 1, options.cells + 1];
    let mut drums = Drums {
        skins: Array::from_slice(device, [skins.len()], skins)?,
        heights: Array::from_fn(device, shape, |[_, i, j]| mode(cells, i) * mode(cells, j))?,
        speeds: Array::zeros(device, shape)?,
        middles: Array::zeros(device, [skins.len(), steps])?,
    };
    (0..steps).try_for_each(|step| advance(on, &mut drums, step, options.dt()))?;
    let middles = drums.middles.to_vec()?;
    let heights = drums.heights.to_vec()?;
    Ok(middles
        .chunks(steps)
        .zip(heights.chunks(shape[1] * shape[2]))
        .map(|parts| [parts.0, parts.1].concat())
        .collect())
}

fn one_after_another(device: &Device, options: &Options, steps: usize) -> Result<Results> {
    Ok(SKINS
        .iter()
        .map(|&skin| simulate(device, device, &[skin], options, steps))
        .collect::<Result<Vec<_>>>()?
        .concat())
}

/// A GPU would overlap the streams of one host thread too. The CPU needs a thread for each.
fn on_streams(device: &Device, options: &Options, steps: usize) -> Result<Results> {
    std::thread::scope(|scope| {
        let threads =
            SKINS.map(|skin| scope.spawn(move || simulate(&Stream::new(device)?, device, &[skin], options, steps)));
        Ok(threads
            .into_iter()
            .map(|thread| thread.join().expect("a simulation does not panic"))
            .collect::<Result<Vec<_>>>()?
            .concat())
    })
}

fn as_one_batch(device: &Device, options: &Options, steps: usize) -> Result<Results> {
    simulate(device, device, &SKINS, options, steps)
}

/// The height of the middle by the damped wave equation on this grid, and the angular frequency.
fn exact(skin: Skin, cells: usize, time: f32) -> (f32, f32) {
    let undamped = skin.speed * 2.0 * SQRT_2 * cells as f32 * (0.5 * PI / cells as f32).sin();
    let frequency = (undamped.powi(2) - skin.damping.powi(2)).sqrt();
    let wave = (frequency * time).cos() + skin.damping / frequency * (frequency * time).sin();
    (mode(cells, cells / 2).powi(2) * (-skin.damping * time).exp() * wave, frequency)
}

fn main() -> ExitCode {
    let options = Options::parse();
    common::run(|checks| {
        let ways: [(&str, Way); 3] =
            [("one after another", one_after_another), ("on four streams", on_streams), ("as one batch", as_one_batch)];
        let Options { cells, steps, .. } = &options;
        let dt = options.dt();
        let mut results = Vec::new();
        let bar = progress("ways", ways.len());
        for (name, way) in bar.wrap_iter(ways.into_iter()) {
            // A device for each, so that its peak is its own. A first step compiles the kernel.
            let device = options.common.open()?;
            way(&device, &options, 1)?;
            let start = Instant::now();
            results.push(way(&device, &options, *steps)?);
            let seconds = start.elapsed().as_secs_f64();
            let kib = device.counters().peak_bytes_reserved / 1024;
            let rate = (SKINS.len() * cells * cells) as f64 * *steps as f64 / 1e6 / seconds;
            bar.suspend(|| println!("{name:<19}{seconds:7.3} s, {rate:7.1} million cell steps a second, {kib:6} KiB at the peak on {device}"));
        }
        let differences = results[1..].iter().flat_map(|other| other.iter().flatten().zip(results[0].iter().flatten()));
        checks.at_most(
            "the difference between the three ways",
            worst(differences.map(|(a, b)| f64::from(a - b).abs())),
            0.0,
        );

        let history = |k: usize| {
            results[0][k][..*steps].iter().enumerate().map(|(step, &height)| ((step + 1) as f32 * dt, height))
        };
        let errors = (0..SKINS.len()).flat_map(|k| {
            history(k).map(move |(time, height)| f64::from(height - exact(SKINS[k], *cells, time).0).abs())
        });
        // The integrator is half a step out of phase.
        checks.at_most(
            "the distance from the exact solution",
            worst(errors),
            f64::from(exact(SKINS[3], *cells, 0.0).1 * dt),
        );

        let line = |k: usize| {
            (
                format!("speed {}, damping {}", SKINS[k].speed, SKINS[k].damping),
                history(k).step_by(steps.div_ceil(300)).collect(),
            )
        };
        let chart = Chart {
            title: "The middle of each skin",
            axes: ["seconds", "height"],
            lines: (0..SKINS.len()).map(line).collect(),
        };
        options.common.draw("many_sims.svg", |path| plot::write(path, &[chart]))
    })
}
