//! Times the gradients of simulations that update their arrays in place. `peers/GRADIENTS.md` describes them, and
//! `scripts/bench --part gradients` compares them with their peers.

mod cloth;
#[path = "../hash/mod.rs"]
mod hash;
mod mpm2d;
mod rollout;

use std::collections::BTreeMap;
use std::time::Instant;

use clap::Parser;
use clap::builder::PossibleValuesParser;
use quadrille::prelude::*;
use quadrille::{Gradients, Profiler, Result, Tape};

use self::hash::{signed, unit};

const GRAVITY: f32 = 9.81;

type Checksums = BTreeMap<&'static str, f64>;

trait Simulation {
    /// Goes back to the first state.
    fn reset(&mut self) -> Result<()>;
    fn watch(&self, tape: &Tape) -> Result<()>;
    /// Launches all the steps, and adds their cost to `loss`.
    fn run(&mut self, on: &impl Launcher, loss: &mut Array<f32>) -> Result<()>;
    fn checksums(&self, gradients: &Gradients) -> Result<Checksums>;
}

type Run = fn(&Options, &Device, &str) -> Result<()>;

const SIMULATIONS: [(&str, Run); 3] = [
    ("rollout", |options, on, name| options.run(on, name, rollout::CartPoles::new(on)?)),
    ("cloth", |options, on, name| options.run(on, name, cloth::Cloth::new(on)?)),
    ("mpm2d", |options, on, name| options.run(on, name, mpm2d::Solid::new(on)?)),
];

/// Prints a line of JSON for each simulation: the median seconds of a forward and a backward pass, the seconds that
/// compiling took, the most bytes that were in use, and the checksums.
#[derive(Parser)]
struct Options {
    #[arg(value_parser = PossibleValuesParser::new(SIMULATIONS.map(|simulation| simulation.0)))]
    simulations: Vec<String>,
    #[arg(long, default_value = "cpu")]
    device: String,
    /// Time the forward pass alone, with no tape
    #[arg(long)]
    forward: bool,
    /// Use a tape that takes checkpoints
    #[arg(long)]
    checkpoints: bool,
    /// How long to take samples for
    #[arg(long, default_value_t = 0.5)]
    seconds: f64,
    /// Take samples again for each line of input
    #[arg(long)]
    turns: bool,
    /// Print the time of each kernel too
    #[arg(long)]
    profile: bool,
    /// What `cargo bench` passes
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    fn run(&self, device: &Device, name: &str, mut simulation: impl Simulation) -> Result<()> {
        let mut loss = Array::zeros(device, [1])?;
        let (first, gradients) = self.sample(device, &mut simulation, &mut loss)?;
        let mut checksums = gradients.map_or(Ok(Checksums::new()), |gradients| simulation.checksums(&gradients))?;
        checksums.insert("loss", loss.to_vec()?[0].into());
        loop {
            let profiler = self.profile.then(|| Profiler::start(device)).transpose()?;
            let mut samples = Vec::new();
            while samples.len() < 5 || samples.iter().sum::<f64>() < self.seconds {
                samples.push(self.sample(device, &mut simulation, &mut loss)?.0);
            }
            if let Some(profiler) = profiler {
                println!("{}", profiler.finish()?);
            }
            samples.sort_by(f64::total_cmp);
            let median = samples[samples.len() / 2];
            let report = serde_json::json!({
                "simulation": name,
                "median_s": median,
                "cold_compile_s": first - median,
                "bytes": device.counters().peak_bytes_in_use,
                "checksum": checksums,
            });
            println!("{report}");
            if !self.turns || std::io::stdin().read_line(&mut String::new()).is_ok_and(|read| read == 0) {
                return Ok(());
            }
        }
    }

    /// Returns the seconds from the inputs to the results, and the gradients among those.
    fn sample(
        &self,
        device: &Device,
        simulation: &mut impl Simulation,
        loss: &mut Array<f32>,
    ) -> Result<(f64, Option<Gradients>)> {
        let start = Instant::now();
        simulation.reset()?;
        loss.fill(0.0)?;
        let gradients = if self.forward {
            simulation.run(device, loss)?;
            None
        } else {
            let tape = if self.checkpoints { Tape::with_checkpoints(device) } else { Tape::new(device) }?;
            simulation.watch(&tape)?;
            simulation.run(&tape, loss)?;
            Some(tape.backward(loss)?)
        };
        device.sync()?;
        Ok((start.elapsed().as_secs_f64(), gradients))
    }
}

fn checksum(values: impl IntoIterator<Item = f32>) -> f64 {
    values.into_iter().enumerate().map(|(i, value)| signed(0, i) * f64::from(value)).sum()
}

fn main() -> Result<()> {
    // SAFETY: there is no other thread yet.
    unsafe { std::env::set_var("QUADRILLE_CACHE", "off") };
    let options = Options::parse();
    let is_wanted =
        |name: &str| options.simulations.is_empty() || options.simulations.iter().any(|wanted| wanted == name);
    // Each gets a device of its own, so that the most bytes in use are its own.
    let run = |(name, run): (&str, Run)| run(&options, &Device::open(&options.device)?, name);
    SIMULATIONS.into_iter().filter(|(name, _)| is_wanted(name)).try_for_each(run)
}
