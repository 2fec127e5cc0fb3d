//! Times workloads of `peers/WORKLOADS.md`. `scripts/bench`
//! runs it beside the peers, and checks its checksums.

#[path = "../examples/tiled_hessian/kernels.rs"]
mod kernels;
#[expect(dead_code, reason = "only definite problems are timed")]
#[path = "../examples/tiled_hessian/problem.rs"]
mod problem;

use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};
use quadrille::Result;
use quadrille::prelude::*;

use self::problem::{Method, Problem, signed};

/// Prints a line of JSON for each workload: the median seconds of an iteration, and the checksum of each output.
#[derive(Parser)]
struct Options {
    #[arg(value_enum)]
    workloads: Vec<Workload>,
    #[arg(long, default_value = "cpu")]
    device: String,
    /// How long to take samples for
    #[arg(long, default_value_t = 0.7)]
    seconds: f64,
    /// Time the Hessians with the teaching kernels, instead of the `tile` library
    #[arg(long)]
    teaching: bool,
    /// What `cargo bench` passes
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Workload {
    #[value(name = "hessian_cholesky_32")]
    Hessian32,
    #[value(name = "hessian_cholesky_111")]
    Hessian111,
    Mandelbrot,
    Transcendental,
}

#[kernel(fast_math)]
fn mandelbrot(counts: &mut Array<i32, 2>) {
    for [i, j] in ndrange(counts.shape()) {
        let cx = (j as f32 + 0.5) * (3.0 / 1024.0) - 2.0;
        let cy = (i as f32 + 0.5) * (3.0 / 1024.0) - 1.5;
        let (mut x, mut y, mut count) = (0.0, 0.0, 0);
        while count < 256 && x * x + y * y <= 4.0 {
            (x, y) = (x * x - y * y + cx, 2.0 * x * y + cy);
            count += 1;
        }
        counts[[i, j]] = count;
    }
}

#[kernel(fast_math)]
fn transcendental(x: &Array<f32>, y: &mut Array<f32>) {
    for i in 0..x.len() {
        y[i] = x[i].sin() * (-0.25 * x[i]).exp() + (1.0 + x[i] * x[i]).ln();
    }
}

fn checksum<T: Into<f64>>(values: Vec<T>) -> f64 {
    values.into_iter().enumerate().map(|(i, value)| signed(0, i) * value.into()).sum()
}

/// The median of at least five samples, after the one that compiles and one of warm-up.
fn median(device: &Device, seconds: f64, mut iteration: impl FnMut() -> Result<()>) -> Result<f64> {
    let mut sample = || {
        let start = Instant::now();
        iteration().and_then(|()| device.sync()).map(|()| start.elapsed())
    };
    sample().and_then(|_| sample())?;
    let mut times = Vec::new();
    while times.len() < 5 || times.iter().sum::<Duration>().as_secs_f64() < seconds {
        times.push(sample()?);
    }
    times.sort();
    Ok(times[times.len() / 2].as_secs_f64())
}

fn main() -> Result<()> {
    let options = Options::parse();
    let device = Device::open(&options.device)?;
    let method = if options.teaching { Method::Tiled } else { Method::Library };
    let hessian = |envs, dofs, constraints| -> Result<_> {
        let mut problem = Problem::<f32>::new(&device, envs, dofs, constraints)?;
        let time = median(&device, options.seconds, || problem.solve(&device, method))?;
        Ok((time, format!(r#""x": {}"#, checksum(problem.x.to_vec()?))))
    };
    for workload in if options.workloads.is_empty() { Workload::value_variants() } else { &options.workloads } {
        let (time, checksums) = match workload {
            Workload::Hessian32 => hessian(1024, 32, 64)?,
            Workload::Hessian111 => hessian(128, 111, 128)?,
            Workload::Mandelbrot => {
                let mut counts = Array::zeros(&device, [1024, 1024])?;
                let time = median(&device, options.seconds, || mandelbrot(&device, &mut counts))?;
                let counts = counts.to_vec()?;
                (time, format!(r#""total": {}, "counts": {}"#, counts.iter().sum::<i32>(), checksum(counts.clone())))
            }
            Workload::Transcendental => {
                let x = Array::from_fn(&device, [1 << 22], |[i]| 8.0 * signed(1, i) as f32)?;
                let mut y = Array::zeros(&device, x.shape())?;
                let time = median(&device, options.seconds, || transcendental(&device, &x, &mut y))?;
                (time, format!(r#""y": {}"#, checksum(y.to_vec()?)))
            }
        };
        let name = workload.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default();
        println!(r#"{{"workload": "{name}", "median_s": {time}, "checksum": {{{checksums}}}}}"#);
    }
    Ok(())
}
