//! For a batch of environments, forms `H = M + Jᵀ diag(D) J`, factors it and solves `H x = b`.
//!
//! At 111 degrees of freedom the tile is just over 48 KiB of shared memory. It runs where the
//! device allows that, and is refused before launch where it does not.

mod files;
mod kernels;
mod problem;
mod reference;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anstream::{eprintln, println};
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, ValueEnum, value_parser};
use quadrille::prelude::*;
use quadrille::{Error, LoopReport};

use self::problem::{Method, Problem};

type Outcome = Result<ExitCode, Box<dyn std::error::Error>>;

const PLANNED: [&str; 14] = [
    "sm_70", "sm_75", "sm_80", "sm_86", "sm_87", "sm_89", "sm_90", "sm_100", "sm_120", "gfx90a", "gfx942", "gfx950",
    "gfx1100", "gfx1201",
];

/// Solves a batch of Hessian systems by a tiled Cholesky factorisation.
#[derive(Parser)]
#[command(name = "tiled_hessian")]
struct Options {
    /// Such as `cpu`, `cuda:0` or `cpu,shared=48K` [default: QUADRILLE_DEVICE, else the first GPU, else the CPU]
    #[arg(long)]
    device: Option<String>,
    /// Degrees of freedom: the rows of H
    #[arg(long, default_value_t = 111, value_parser = value_parser!(u32).range(1..))]
    dofs: u32,
    /// Environments in the batch
    #[arg(long, default_value_t = 128, value_parser = value_parser!(u32).range(1..))]
    envs: u32,
    /// Constraints: the rows of J
    #[arg(long, default_value_t = 128)]
    constraints: u32,
    /// The type of the numbers
    #[arg(long, value_enum, default_value_t = Precision::F32)]
    precision: Precision,
    /// How to factor H
    #[arg(long, value_enum, default_value_t = Choice::Auto)]
    method: Choice,
    /// Spoil these environments, such as `3,7`, so that H is not positive definite. The library method reports them
    #[arg(long, value_delimiter = ',', value_name = "ENVS")]
    indefinite: Vec<usize>,
    /// Read M, J, D and b from this folder's mass.npy, jacobian.npy, weights.npy and b.npy, with the environment first
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["dofs", "envs", "constraints", "indefinite", "plan"])]
    input: Option<PathBuf>,
    /// Write the solutions to this .npy file, if they pass the check
    #[arg(long, value_name = "FILE", conflicts_with = "plan")]
    output: Option<PathBuf>,
    /// Run nothing, and show for each GPU target whether the method fits
    #[arg(long)]
    plan: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Precision {
    F32,
    F64,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Choice {
    /// Tiled where it fits, and otherwise blocked
    Auto,
    /// All of H in one shared tile
    Tiled,
    /// H in global memory, through a shared tile of fixed size
    Blocked,
    /// The fastest: H formed and factored in one shared tile, by `quadrille::tile`
    Library,
}

impl Choice {
    fn first_try(self) -> Method {
        match self {
            Self::Auto | Self::Tiled => Method::Tiled,
            Self::Blocked => Method::Blocked,
            Self::Library => Method::Library,
        }
    }
}

fn name(method: Method) -> String {
    format!("{method:?}").to_lowercase()
}

fn main() -> ExitCode {
    let options = Options::parse();
    if let Some(env) = options.indefinite.iter().find(|&&env| env >= options.envs as usize) {
        let message = format!("--indefinite names environment {env}, but the last is {}", options.envs - 1);
        Options::command().error(ErrorKind::InvalidValue, message).exit();
    }
    let outcome = match (options.precision, options.plan) {
        (Precision::F32, false) => run::<f32>(&options),
        (Precision::F64, false) => run::<f64>(&options),
        (Precision::F32, true) => plan::<f32>(&options),
        (Precision::F64, true) => plan::<f64>(&options),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}

/// The loop of a method that needs the most shared memory. Only its size is needed, so no arrays are.
fn largest_loop<T: Float>(plan: &Plan, dofs: usize, method: Method) -> quadrille::Result<LoopReport> {
    let earlier = plan.loops().len();
    Problem::<T>::new(&Device::open("cpu")?, 0, dofs, 0)?.solve(plan, method)?;
    Ok(plan.loops().into_iter().skip(earlier).max_by_key(|report| report.shared_bytes).expect("the kernels have loops"))
}

fn run<T: Float>(options: &Options) -> Outcome {
    let device = options.device.as_deref().map_or_else(Device::from_env, Device::open)?;
    let &Options { dofs, envs, constraints, method: choice, .. } = options;
    let mut problem: Problem<T> = match &options.input {
        Some(folder) => files::load(&device, folder)?,
        None => Problem::new(&device, envs as usize, dofs as usize, constraints as usize)?,
    };
    let [envs, constraints, dofs] = problem.jacobian.shape();
    problem.make_indefinite(&device, &options.indefinite)?;
    let (start, mut method, mut reason) = (Instant::now(), choice.first_try(), String::new());
    match problem.solve(&device, method) {
        Err(Error::SharedMemoryExceeded { requested, .. }) if choice == Choice::Auto => {
            (method, reason) = (Method::Blocked, format!(", as tiled needs {requested} bytes"));
            problem.solve(&device, method)?;
        }
        outcome => outcome?,
    }
    device.sync()?;
    let (first, mut times) = (start.elapsed(), Vec::new());
    while times.len() < 25 && times.iter().sum::<Duration>() < Duration::from_millis(500) {
        let start = Instant::now();
        problem.solve(&device, method)?;
        device.sync()?;
        times.push(start.elapsed());
    }
    times.sort();

    // Shared bytes are the same on every target.
    let limit = device.limits().shared_bytes;
    let shared = largest_loop::<T>(&Plan::new(&format!("cpu,simd=off,shared={limit}"))?, dofs, method)?.shared_bytes;
    let accuracy = reference::accuracy(&problem)?;
    println!("device    {device}");
    println!("problem   {envs} environments, {dofs} DOFs, {constraints} constraints, {}", std::any::type_name::<T>());
    println!("method    {}{reason}", name(method));
    println!("shared    {shared} of {limit} bytes per block");
    println!(
        "time      {:.3?} (median of {}; the first, with compilation, took {first:.0?})",
        times[times.len() / 2],
        times.len()
    );
    println!(
        "residual  {:.2e}, and {:.2e} from nalgebra's f64 solution (relative, worst environment)",
        accuracy.residual, accuracy.error
    );
    let definite = problem.definite.to_vec()?;
    let failed: Vec<usize> = (0..definite.len()).filter(|&env| !definite[env]).collect();
    if !failed.is_empty() {
        println!("unsolved  H is not positive definite in environments {failed:?}");
    }
    if accuracy.is_good::<T>() {
        options.output.iter().try_for_each(|path| problem.x.save_npy(path))?;
        return Ok(ExitCode::SUCCESS);
    }
    eprintln!("error: the residual is too large");
    Ok(ExitCode::FAILURE)
}

fn plan<T: Float>(options: &Options) -> Outcome {
    let method = options.method.first_try();
    println!("{} method, {} DOFs, {}", name(method), options.dofs, std::any::type_name::<T>());
    println!("{:<9}{:>8}{:>9}  result", "target", "needs", "limit");
    for target in PLANNED {
        let plan = Plan::new(target)?;
        let (needs, result) = match largest_loop::<T>(&plan, options.dofs as usize, method) {
            Ok(report) if report.needs_opt_in => (report.shared_bytes, "fits, with opt-in"),
            Ok(report) => (report.shared_bytes, "fits, no opt-in needed"),
            Err(Error::SharedMemoryExceeded { requested, .. }) => (requested, "does not fit"),
            Err(error) => return Err(error.into()),
        };
        println!("{target:<9}{needs:>8}{:>9}  {result}", plan.limits().shared_bytes);
    }
    Ok(ExitCode::SUCCESS)
}
