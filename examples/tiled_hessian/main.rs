//! For a batch of environments, forms `H = M + Jᵀ diag(D) J`, factors it and solves `H x = b`.
//!
//! By default it calls the library's solver, `quadrille::hessian`. The other methods are the block kernels of
//! `kernels.rs`, which are there to learn from. At 111 degrees of freedom the tile of `--method tiled` is just over
//! 48 KiB of shared memory. It runs where the device allows that, and is refused before launch where it does not.

mod files;
mod kernels;
mod problem;
mod reference;

use std::fmt::Debug;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anstream::{eprintln, println};
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, ValueEnum, value_parser};
use quadrille::prelude::*;
use quadrille::{Error, LoopReport};

use self::problem::{Method, Problem, Solver};
use self::reference::Verdict;

type Outcome = Result<(), Box<dyn std::error::Error>>;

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
    /// The type of the numbers [default: f32, but f64 for an --input that is not all float32]
    #[arg(long, value_enum)]
    precision: Option<Precision>,
    /// How to factor H [default: auto, but tiled for --plan]
    #[arg(long, value_enum)]
    method: Option<Choice>,
    /// Raise pivots that are under this, as stiff contacts need, instead of failing. Only the auto method can
    #[arg(long, value_name = "FLOOR", conflicts_with = "plan")]
    pivot_floor: Option<f64>,
    /// Spoil these environments, such as `3,7`, so that H is not positive definite and the run fails
    #[arg(long, value_delimiter = ',', value_name = "ENVS")]
    indefinite: Vec<usize>,
    /// Read M, J, D and b from this folder's mass.npy, jacobian.npy, weights.npy and b.npy, with the environment first
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["dofs", "envs", "constraints", "indefinite", "plan"])]
    input: Option<PathBuf>,
    /// Write the solutions to this .npy file, if every environment is solved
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

#[derive(Clone, Copy, ValueEnum)]
enum Choice {
    /// The fastest kernel for the device, at any size, from `quadrille::hessian`
    Auto,
    /// All of H in one shared tile
    Tiled,
    /// H in global memory, through a shared tile of fixed size
    Blocked,
    /// H formed and factored in one shared tile, by `quadrille::tile`
    Library,
}

impl Options {
    fn method(&self) -> Method {
        match self.method {
            None if self.plan => Method::Tiled,
            None | Some(Choice::Auto) => Method::Auto,
            Some(Choice::Tiled) => Method::Tiled,
            Some(Choice::Blocked) => Method::Blocked,
            Some(Choice::Library) => Method::Library,
        }
    }

    fn precision(&self) -> Precision {
        let has_doubles = || self.input.as_deref().is_some_and(|folder| !files::are_f32(folder));
        self.precision.unwrap_or_else(|| if has_doubles() { Precision::F64 } else { Precision::F32 })
    }
}

fn name(method: impl Debug) -> String {
    format!("{method:?}").to_lowercase()
}

fn main() -> ExitCode {
    let options = Options::parse();
    if let Some(env) = options.indefinite.iter().find(|&&env| env >= options.envs as usize) {
        let message = format!("--indefinite names environment {env}, but the last is {}", options.envs - 1);
        Options::command().error(ErrorKind::InvalidValue, message).exit();
    }
    if options.pivot_floor.is_some() && options.method() != Method::Auto {
        Options::command().error(ErrorKind::ArgumentConflict, "--pivot-floor needs --method auto").exit();
    }
    let outcome = match (options.precision(), options.plan) {
        (Precision::F32, false) => run::<f32>(&options),
        (Precision::F64, false) => run::<f64>(&options),
        (Precision::F32, true) => plan::<f32>(&options),
        (Precision::F64, true) => plan::<f64>(&options),
    };
    if let Err(error) = outcome {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

/// The loop of a method that needs the most shared memory. Only its size is needed, so no arrays are.
fn largest_loop<T: Float>(plan: &Plan, dofs: usize, method: Method) -> quadrille::Result<LoopReport> {
    let mut problem = Problem::<T>::new(&Device::open("cpu")?, 0, dofs, 0)?;
    problem.solve(plan, &mut problem.solver(method)?)?;
    Ok(plan.loops().into_iter().max_by_key(|report| report.shared_bytes).expect("the kernels have loops"))
}

fn run<T: Float>(options: &Options) -> Outcome {
    let device = options.device.as_deref().map_or_else(Device::from_env, Device::open)?;
    let mut problem: Problem<T> = match &options.input {
        Some(folder) => files::load(&device, folder)?,
        None => Problem::new(&device, options.envs as usize, options.dofs as usize, options.constraints as usize)?,
    };
    if !options.indefinite.is_empty() {
        problem.make_indefinite(&device, &options.indefinite)?;
    }
    let method = options.method();
    let mut solver = match (problem.solver(method)?, options.pivot_floor) {
        (Solver::Auto(solver), Some(floor)) => Solver::Auto(solver.with_pivot_floor(T::from_f64(floor))?),
        (solver, _) => solver,
    };

    let mut time_one = || {
        let start = Instant::now();
        problem.solve(&device, &mut solver).and_then(|()| device.sync()).map(|()| start.elapsed())
    };
    let first = time_one()?;
    let mut times = Vec::new();
    while times.len() < 25 && times.iter().sum::<Duration>() < Duration::from_millis(500) {
        times.push(time_one()?);
    }
    times.sort();

    let [envs, constraints, dofs] = problem.jacobian.shape();
    let limit = device.limits().shared_bytes;
    let (kernel, shared) = match &solver {
        Solver::Auto(solver) => (format!(", which picks {}", name(solver.method())), solver.shared_bytes()),
        _ => {
            // The shared bytes of these methods are the same on every target.
            let plan = Plan::new(&format!("cpu,simd=off,shared={limit}"))?;
            (String::new(), largest_loop::<T>(&plan, dofs, method)?.shared_bytes)
        }
    };
    println!("device    {device}");
    println!("problem   {envs} environments, {dofs} DOFs, {constraints} constraints, {}", std::any::type_name::<T>());
    println!("method    {}{kernel}", name(method));
    println!("shared    {shared} of {limit} bytes per block");
    println!(
        "time      {:.3} ms (median of {}; the first, with compilation, took {first:.0?})",
        times[times.len() / 2].as_secs_f64() * 1e3,
        times.len()
    );
    check_and_save(&problem, options)
}

/// Names the environments that are not solved, and saves the solutions only if there are none.
fn check_and_save<T: Float>(problem: &Problem<T>, options: &Options) -> Outcome {
    let report = reference::check(problem)?;
    if report.verdicts.contains(&Verdict::Solved) {
        println!(
            "residual  {:.2e}, and {:.2e} from the host's f64 solution (relative, worst solved environment)",
            report.accuracy.residual, report.accuracy.error
        );
    }
    let having = |verdict| Vec::from_iter((0..report.verdicts.len()).filter(|&env| report.verdicts[env] == verdict));
    let floored = having(Verdict::Floored);
    if !floored.is_empty() {
        println!("floored   pivots were raised in environments {floored:?}");
    }
    let remedy = if size_of::<T>() == 4 { "; if they are stiff, try --precision f64" } else { "" };
    let mut failed = 0;
    for (verdict, cause, remedy) in [
        (Verdict::NotFinite, "there is a NaN or an infinity", ""),
        (Verdict::NotPositiveDefinite, "H is not positive definite", ""),
        (Verdict::Singular, "H is singular to working precision", remedy),
        (Verdict::Inaccurate, "the residual or the error is too large", remedy),
    ] {
        let envs = having(verdict);
        if !envs.is_empty() {
            println!("unsolved  {cause} in environments {envs:?}{remedy}");
        }
        failed += envs.len();
    }
    if failed > 0 {
        let unsaved = if options.output.is_some() { ", so nothing is saved" } else { "" };
        return Err(format!("the solve failed in {failed} of {} environments{unsaved}", report.verdicts.len()).into());
    }
    Ok(options.output.iter().try_for_each(|path| problem.x.save_npy(path))?)
}

fn plan<T: Float>(options: &Options) -> Outcome {
    let method = options.method();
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
    Ok(())
}
