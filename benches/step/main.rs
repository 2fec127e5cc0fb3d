//! Times the compilation of a simulator's step of about 500 lines, which is one loop over environments in default layouts.
//!
//! `scripts/bench --part step` also builds it with the first release. So it uses only what that release has, and no other crate.

mod robot;
mod simulation;
mod spatial;

use std::time::Instant;

use quadrille::prelude::*;

use self::simulation::{Sim, advance};

fn main() -> quadrille::Result<()> {
    let device = Device::from_env()?;
    let mut sim = Sim::new(&device, 1024)?;
    let start = Instant::now();
    advance(&device, &mut sim)?;
    let seconds = start.elapsed().as_secs_f64();
    let checksum: f64 = sim.qd.to_vec()?.into_iter().map(|rate| f64::from(rate.abs())).sum();
    println!(r#"{{"cold_compile_s": {seconds}, "checksum": {checksum}}}"#);
    Ok(())
}
