//! Times the host's part of a warm `Graph::run`, for each launch, beside the same launches made on the device. It fails
//! if the graph takes 0.3 µs or more. `QUADRILLE_DEVICE` chooses the device. On the CPU the times include the kernels,
//! which have one iteration each.

use std::process::ExitCode;
use std::time::Instant;

use quadrille::prelude::*;
use quadrille::{Graph, Result};

const LAUNCHES: usize = 101;
/// Few enough that no GPU's queue fills, which would make the host wait.
const RUNS: usize = 8;
const TURNS: usize = 51;
const TARGET_MICROSECONDS: f64 = 0.3;

#[kernel]
fn step(now: &Array<f32>, next: &mut Array<f32>, dt: f32) {
    for i in 0..now.len() {
        next[i] = now[i] + dt;
    }
}

/// Steps a double buffer. The number of swaps is odd, so each call has the arrays the other way round.
fn substeps(on: &impl Launcher, [now, next]: &mut [Array<f32>; 2]) -> Result<()> {
    for _ in 0..LAUNCHES {
        step(on, now, next, 1.0)?;
        std::mem::swap(now, next);
    }
    Ok(())
}

/// Returns the median of the microseconds for each launch. The waits between the turns are not timed.
fn measure(device: &Device, mut run: impl FnMut() -> Result<()>) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..TURNS {
        let start = Instant::now();
        (0..RUNS).try_for_each(|_| run())?;
        times.push(start.elapsed().as_secs_f64() * 1e6 / (RUNS * LAUNCHES) as f64);
        device.sync()?;
    }
    times.sort_by(f64::total_cmp);
    Ok(times[TURNS / 2])
}

fn main() -> Result<ExitCode> {
    let device = Device::from_env()?;
    let mut buffers = [Array::zeros(&device, [1])?, Array::zeros(&device, [1])?];
    let mut graph = Graph::new(&device)?;
    let in_graph = measure(&device, || graph.run(|on| substeps(on, &mut buffers)))?;
    let direct = measure(&device, || substeps(&device, &mut buffers))?;
    assert_eq!(buffers[0].to_vec()?, [(2 * TURNS * RUNS * LAUNCHES) as f32]);
    println!("{device}: {in_graph:.3} µs of host time for each launch in a graph, and {direct:.3} µs outside");
    Ok(if in_graph < TARGET_MICROSECONDS { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
