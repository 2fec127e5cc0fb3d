//! Times 100 kernels as they compile and as they load from a warm cache, each in a process of its own. It fails if
//! loading is not 10 times as fast.

use std::process::{Command, ExitCode};
use std::time::Instant;

use quadrille::prelude::*;
use quadrille::{Precompiler, Result};

#[kernel]
fn scale(x: &mut Array<f32>, #[comptime] k: u32) {
    for i in 0..x.len() {
        x[i] = x[i] * k as f32 + 1.0;
    }
}

#[kernel]
fn smooth(grid: &Array<f32, 2>, next: &mut Array<f32, 2>, #[comptime] k: u32) {
    let [rows, columns] = grid.shape();
    for [i, j] in ndrange([rows - 2, columns - 2]) {
        next[[i + 1, j + 1]] =
            (grid[[i, j + 1]] + grid[[i + 2, j + 1]] + grid[[i + 1, j]] + grid[[i + 1, j + 2]]) / k as f32;
    }
}

#[kernel]
fn energy(velocity: &Array<Vec3>, total: &mut Array<f32>, #[comptime] k: u32) {
    for i in 0..velocity.len() {
        total[0] += k as f32 * velocity[i].length_squared();
    }
}

#[kernel]
fn turn(rotation: &mut Array<Quat<f32>>, spin: &Array<Vec3>, #[comptime] k: u32) {
    for i in 0..rotation.len() {
        rotation[i] = (Quat::from_scaled_axis(spin[i] / k as f32) * rotation[i]).normalize();
    }
}

/// The milliseconds from the first call until all have run, and how many were compiled.
fn measure(ahead: bool) -> Result<(f64, u64)> {
    let device = &Device::open("cpu")?;
    let grid = Array::zeros(device, [4, 4])?;
    let vectors = Array::zeros(device, [4])?;
    let mut x = Array::zeros(device, [4])?;
    let mut next = Array::zeros(device, [4, 4])?;
    let mut rotation = Array::zeros(device, [4])?;
    macro_rules! all {
        ($on:expr) => {
            (2..27).try_for_each(|k| {
                scale($on, &mut x, k).and(smooth($on, &grid, &mut next, k))?;
                energy($on, &vectors, &mut x, k).and(turn($on, &mut rotation, &vectors, k))
            })
        };
    }
    let start = Instant::now();
    if ahead {
        let precompiler = Precompiler::new(device);
        all!(&precompiler).and_then(|()| precompiler.compile(|_| {}))?;
    }
    all!(device).map(|()| (start.elapsed().as_secs_f64() * 1e3, device.counters().compiles))
}

fn main() -> std::result::Result<ExitCode, Box<dyn std::error::Error>> {
    if let Ok(way) = std::env::var("CACHE_BENCH_WAY") {
        let (milliseconds, compiles) = measure(way == "ahead")?;
        print!("{milliseconds} {compiles}");
        return Ok(ExitCode::SUCCESS);
    }
    let mut least = [f64::INFINITY; 3];
    for _ in 0..5 {
        let one = tempfile::tempdir()?;
        let other = tempfile::tempdir()?;
        for (least, (way, cache, compiles)) in
            least.iter_mut().zip([("plain", &one, "100"), ("plain", &one, "0"), ("ahead", &other, "100")])
        {
            let output = Command::new(std::env::current_exe()?)
                .env("CACHE_BENCH_WAY", way)
                .env("QUADRILLE_CACHE", cache.path().join("private"))
                .output()?;
            let text = String::from_utf8([output.stdout, output.stderr].concat())?;
            let (time, _) = text.split_once(' ').filter(|parts| parts.1 == compiles).ok_or(text.as_str())?;
            *least = least.min(time.parse()?);
        }
    }
    let [cold, warm, ahead] = least;
    println!("100 kernels compile in {cold:.0} ms, and in {ahead:.0} ms on every core ({:.1}x)", cold / ahead);
    println!("they load from a warm cache in {warm:.0} ms ({:.1}x, target 10x)", cold / warm);
    Ok(if cold >= 10.0 * warm { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
