//! Times programs that are written as a user would write them: in default layouts, and with no tuning.
//! `peers/PROGRAMS.md` describes them, and `scripts/bench --part programs` compares them with their twins.

/// Defines the types and the functions of a program twice. Kernels get them with Quadrille's vectors. The twin gets them
/// in a module `plain`, with glam's vectors, which are faster on the host.
macro_rules! twice {
    (types { $($ty:item)* } helpers { $($helper:item)* } host { $($host:item)* }) => {
        $(#[derive(KernelValue)] $ty)*
        $(#[func] $helper)*
        $($host)*

        mod plain {
            #[allow(unused_imports, reason = "each program needs only some")]
            pub use glam::{Mat3, Quat, Vec2, Vec3, vec2, vec3};

            use super::*;

            $($ty)*
            $($helper)*
            $($host)*
        }
    };
}

mod articulated;
mod dual;
mod fem;
mod fluids;
#[path = "../hash/mod.rs"]
mod hash;
mod lbm;
mod loops;
mod newton;
mod rays;
mod sph;

use std::time::Instant;

use clap::Parser;
use clap::builder::PossibleValuesParser;
use quadrille::Result;
use quadrille::prelude::*;

/// A program that holds its state twice: on a device, and on the host for its twin in plain Rust.
trait Program {
    /// Launches one step.
    fn step(&mut self, on: &impl Launcher) -> Result<()>;
    /// Returns the numbers that the steps have given.
    fn output(&self) -> Result<Vec<f32>>;
    /// Takes the same step in plain Rust, on rayon's threads.
    fn twin_step(&mut self);
    fn twin_output(&self) -> Vec<f32>;
}

type Run = fn(&Options, &Device, &str) -> Result<()>;

const PROGRAMS: [(&str, Run); 14] = [
    ("fluids", |options, on, name| options.run(on, name, fluids::Fluids::new(on)?)),
    ("fem", |options, on, name| options.run(on, name, fem::Fem::new(on)?)),
    ("sph", |options, on, name| options.run(on, name, sph::Sph::new(on)?)),
    ("lbm", |options, on, name| options.run(on, name, lbm::Lbm::new(on)?)),
    ("rays", |options, on, name| options.run(on, name, rays::Rays::new(on)?)),
    ("newton", |options, on, name| options.run(on, name, newton::Newton::new(on, options.envs, false)?)),
    ("newton_mixed", |options, on, name| options.run(on, name, newton::Newton::new(on, options.envs, true)?)),
    ("dual", |options, on, name| options.run(on, name, dual::Dual::new(on, options.envs)?)),
    ("articulated", |options, on, name| options.run(on, name, articulated::Robots::new(on, options.envs)?)),
    ("jacobi", |options, on, name| options.run(on, name, loops::Jacobi::new(on, false)?)),
    ("jacobi_written_out", |options, on, name| options.run(on, name, loops::Jacobi::new(on, true)?)),
    ("matvec", |options, on, name| options.run(on, name, loops::MatVec::new(on)?)),
    ("flat_index", |options, on, name| options.run(on, name, loops::FlatIndex::new(on, options.envs)?)),
    ("many_loops", |options, on, name| options.run(on, name, loops::ManyLoops::new(on)?)),
];

/// Prints a line of JSON for each program: the median seconds of a step, the seconds that compiling took, and the
/// checksum and the norm of its output after one step.
#[derive(Parser)]
struct Options {
    #[arg(value_parser = PossibleValuesParser::new(PROGRAMS.map(|program| program.0)))]
    programs: Vec<String>,
    #[arg(long, default_value = "cpu")]
    device: String,
    /// Time the twins in plain Rust instead, on this many threads
    #[arg(long, value_name = "THREADS")]
    twins: Option<usize>,
    /// The environments of the programs that have a batch
    #[arg(long, default_value_t = 1024)]
    envs: usize,
    /// How long to take samples for
    #[arg(long, default_value_t = 0.5)]
    seconds: f64,
    /// Take samples again for each line of input
    #[arg(long)]
    turns: bool,
    /// Time nothing, and print the plan for this target
    #[arg(long)]
    plan: Option<String>,
    /// What `cargo bench` passes
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    fn run(&self, device: &Device, name: &str, mut program: impl Program) -> Result<()> {
        if let Some(plan) = self.plan.as_deref().map(Plan::new).transpose()? {
            return program.step(&plan).map(|()| println!("{name}: {plan}"));
        }
        let first = self.sample(device, &mut program)?;
        let output = if self.twins.is_some() { program.twin_output() } else { program.output()? };
        let checksum: f64 = output.iter().enumerate().map(|(i, &x)| f64::from(signed(0, i) * x)).sum();
        let norm = output.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>().sqrt();
        loop {
            let mut samples = Vec::new();
            let start = Instant::now();
            while samples.len() < 3 || start.elapsed().as_secs_f64() < self.seconds {
                samples.push(self.sample(device, &mut program)?);
            }
            samples.sort_by(f64::total_cmp);
            let median = samples[samples.len() / 2];
            let report = serde_json::json!({
                "program": name,
                "median_s": median,
                "least_s": samples[0],
                "cold_compile_s": first - median,
                "checksum": checksum,
                "norm": norm,
            });
            println!("{report}");
            if !self.turns || std::io::stdin().read_line(&mut String::new()).is_ok_and(|read| read == 0) {
                return Ok(());
            }
        }
    }

    /// Returns the seconds of one step.
    fn sample(&self, device: &Device, program: &mut impl Program) -> Result<f64> {
        let start = Instant::now();
        if self.twins.is_some() {
            program.twin_step();
        } else {
            program.step(device).and_then(|()| device.sync())?;
        }
        Ok(start.elapsed().as_secs_f64())
    }
}

/// Returns number `i` of a random series from -1 to 1.
fn signed(seed: u32, i: usize) -> f32 {
    hash::signed(seed, i) as f32
}

/// Returns numbers `3 i` to `3 i + 2` of that series.
fn signed_triple(seed: u32, i: usize) -> [f32; 3] {
    std::array::from_fn(|k| signed(seed, 3 * i + k))
}

fn components<const N: usize>(vectors: &[impl Copy + Into<[f32; N]>]) -> Vec<f32> {
    vectors.iter().flat_map(|&vector| vector.into()).collect()
}

fn main() -> Result<()> {
    // SAFETY: there is no other thread yet.
    unsafe { std::env::set_var("QUADRILLE_CACHE", "off") };
    let options = Options::parse();
    let device = Device::open(&options.device)?;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(options.twins.unwrap_or(1)).use_current_thread();
    pool.build_global().expect("nothing has used rayon yet");
    let is_wanted = |name: &str| options.programs.is_empty() || options.programs.iter().any(|wanted| wanted == name);
    PROGRAMS.into_iter().filter(|(name, _)| is_wanted(name)).try_for_each(|(name, run)| run(&options, &device, name))
}
