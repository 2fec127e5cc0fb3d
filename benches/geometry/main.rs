//! Times meshes, neighbour search and sparse systems. `peers/GEOMETRY.md` describes the work, and
//! `scripts/bench --part geometry` compares it with Warp, Embree and SciPy.

mod embree;
#[path = "../hash/mod.rs"]
mod hash;
mod meshes;
mod systems;

use std::time::Instant;

use clap::{Parser, ValueEnum};
use quadrille::Result;
use quadrille::geometry::Neighbours;
use quadrille::prelude::*;

use self::hash::unit;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Work {
    Build,
    Closest,
    Rays,
    Neighbours,
    Product,
    Solve,
}

/// Prints a line of JSON: the median seconds of the work, the seconds that compiling took, the most bytes that were in use, and
/// a checksum of the results.
#[derive(Parser)]
struct Options {
    work: Vec<Work>,
    #[arg(long, default_value = "cpu")]
    device: String,
    /// Cast the rays with Embree instead, on this many threads
    #[arg(long, value_name = "THREADS")]
    embree: Option<usize>,
    /// How many times the usual size
    #[arg(long, default_value_t = 1)]
    scale: usize,
    /// How long to take samples for
    #[arg(long, default_value_t = 0.5)]
    seconds: f64,
    /// Take samples again for each line of input
    #[arg(long)]
    turns: bool,
    /// What `cargo bench` passes
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    /// Times `run`, which works on `state`.
    fn time<S>(
        &self,
        device: &Device,
        mut state: S,
        run: impl Fn(&mut S) -> Result<()>,
        checksum: impl Fn(&mut S) -> Result<f64>,
    ) -> Result<()> {
        let sample = |state: &mut S| {
            let start = Instant::now();
            run(state).and_then(|()| device.sync()).map(|()| start.elapsed().as_secs_f64())
        };
        let first = sample(&mut state)?;
        let bytes = device.counters().peak_bytes_in_use;
        let checksum = checksum(&mut state)?;
        loop {
            let mut samples = vec![sample(&mut state)?];
            while samples.iter().sum::<f64>() < self.seconds {
                samples.push(sample(&mut state)?);
            }
            samples.sort_by(f64::total_cmp);
            let median = samples[samples.len() / 2];
            println!(
                "{}",
                serde_json::json!({ "median_s": median, "cold_compile_s": first - median, "bytes": bytes, "checksum": checksum })
            );
            if !self.turns || std::io::stdin().read_line(&mut String::new()).is_ok_and(|read| read == 0) {
                return Ok(());
            }
        }
    }
}

fn point(seed: u32, i: usize) -> DVec3 {
    DVec3::from_fn(|axis| unit(seed, 3 * i + axis))
}

#[kernel]
fn count_neighbours(neighbours: &mut Neighbours, points: &Array<Vec3>, radius: f32, counts: &mut Array<u32>) {
    neighbours.build(points);
    #[independent]
    for k in 0..points.len() {
        let i = neighbours.sorted_index(k);
        let mut count = 0;
        neighbours.for_each_within(points[i], radius, |_, _| count += 1);
        counts[i] = count;
    }
}

fn time_neighbours(options: &Options, device: &Device) -> Result<()> {
    let len = 1_000_000 * options.scale;
    let points = Array::from_fn(device, [len], |[i]| point(4, i).cast())?;
    let radius = 2.0 / (len as f32).cbrt();
    options.time(
        device,
        (Neighbours::new(device, len)?, Array::zeros(device, [len])?),
        |(neighbours, counts)| count_neighbours(device, neighbours, &points, radius, counts),
        |(_, counts)| Ok(checksum(counts.to_vec()?)),
    )
}

/// Returns a sum in which each value has a weight from 0 to 1.
fn checksum(values: impl IntoIterator<Item: Into<f64>>) -> f64 {
    values.into_iter().enumerate().map(|(i, value)| unit(0, i) * value.into()).sum()
}

fn main() -> Result<()> {
    // SAFETY: there is no other thread yet.
    unsafe { std::env::set_var("QUADRILLE_CACHE", "off") };
    let options = Options::parse();
    for &work in if options.work.is_empty() { Work::value_variants() } else { &options.work } {
        // Each gets a device of its own, so that the most bytes in use are its own.
        let device = &Device::open(&options.device)?;
        match work {
            Work::Build | Work::Closest | Work::Rays => meshes::time(&options, device, work)?,
            Work::Neighbours => time_neighbours(&options, device)?,
            Work::Product | Work::Solve => systems::time(&options, device, work)?,
        }
    }
    Ok(())
}
