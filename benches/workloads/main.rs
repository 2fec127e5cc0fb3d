//! Times the workloads of `peers/WORKLOADS.md`. `scripts/bench` runs it beside the peers.

#[macro_use]
mod case;
mod chain;
#[path = "../counts/mod.rs"]
mod counts;
mod delay;
mod hessian;
mod launch;
mod maps;
mod mpm;
mod nbody;
mod quadrotor;
mod streams;
mod twins;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::builder::PossibleValuesParser;
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use quadrille::Result;
use quadrille::prelude::*;

use self::case::{Case, Mode, On, Setup, Sums};
use self::counts::Counts;
use self::hessian::problem::Method;
use self::twins::Twins;

type Make = fn(&Setup) -> Result<Box<dyn Case>>;

/// The name of each, the iterations in a sample, and how it is set up. The last five have no target.
const WORKLOADS: [(&str, usize, Make); 19] = [
    ("launch_1", 1000, launch::one),
    ("launch_16", 1000, launch::sixteen),
    ("saxpy", 4, streams::saxpy),
    ("reduce", 2, streams::reduce),
    ("stencil", 4, streams::stencil),
    ("nbody", 1, nbody::new),
    ("hessian_cholesky_32", 1, |setup| hessian::new(setup, 32, Method::Auto)),
    ("hessian_cholesky_111", 1, |setup| hessian::new(setup, 111, Method::Auto)),
    ("delay_buffer", 32, delay::new),
    ("xpbd_chain", 4, chain::new),
    ("quadrotor", 10, |setup| quadrotor::new(setup, 8192, 10)),
    ("mpm", 5, mpm::new),
    ("mandelbrot", 1, maps::mandelbrot),
    ("transcendental", 1, maps::transcendental),
    ("quadrotor_64", 1, |setup| quadrotor::new(setup, 64, 10_000)),
    ("hessian_cholesky_32/library", 1, |setup| hessian::new(setup, 32, Method::Library)),
    ("hessian_cholesky_111/library", 1, |setup| hessian::new(setup, 111, Method::Library)),
    ("hessian_cholesky_111/tiled", 1, |setup| hessian::new(setup, 111, Method::Tiled)),
    ("bandwidth", 4, streams::bandwidth),
];

/// Prints a line of JSON for each workload: the median seconds of an iteration, the seconds that
/// compiling took, the calls of the allocator in an iteration, and the checksum of each output. It
/// fails if a checksum is wrong.
#[derive(Parser)]
struct Options {
    #[arg(value_parser = PossibleValuesParser::new(WORKLOADS.map(|workload| workload.0)))]
    workloads: Vec<String>,
    #[arg(long, default_value = "cpu")]
    device: String,
    #[arg(long, value_enum, default_value = "fast")]
    mode: Mode,
    /// Leave every array in the default layout
    #[arg(long)]
    default_layouts: bool,
    /// Multiplies the elements or the environments
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    scale: u8,
    /// How long to take samples for. With 0 there is one
    #[arg(long, default_value_t = 0.7)]
    seconds: f64,
    /// The fewest iterations in a sample. On a GPU, the wait at its end then counts for little
    #[arg(long, default_value_t = 1)]
    iterations: usize,
    /// Also time the CUDA twins in this file, which `gpu_code.py` builds
    #[arg(long, conflicts_with_all = ["turns", "plan"])]
    twins: Option<PathBuf>,
    /// Time nothing, and print what the stand-in for CUDA executes in an iteration
    #[arg(long, conflicts_with_all = ["turns", "plan"])]
    count: bool,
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

/// The seconds of an iteration, and its allocations.
fn sample(setup: &Setup, mode: Mode, case: &mut dyn Case, iterations: usize) -> Result<(f64, u64)> {
    // A GPU would otherwise still be copying when the clock starts.
    case.reset().and_then(|()| case.finish(&setup.device))?;
    let on = On::Device(&setup.device, mode);
    let start = Instant::now();
    let mut outcome = Ok(());
    let allocations = allocation_counter::measure(|| {
        outcome = (0..iterations).try_for_each(|t| case.step(on, t)).and_then(|()| case.finish(&setup.device));
    });
    outcome.map(|()| {
        (start.elapsed().as_secs_f64() / iterations as f64, allocations.count_total.div_ceil(iterations as u64))
    })
}

/// Whether the checksums are those of `expected.json`, if it has any for a workload. That file is for a scale of 1. At
/// another scale, a twin's checksums must be near Quadrille's `own`.
fn is_right(name: &str, checksums: &[(&str, f64)], scale: usize, own: Option<&[(&str, f64)]>) -> bool {
    let expected: serde_json::Value = serde_json::from_str(include_str!("../peers/expected.json")).unwrap();
    let outputs = expected[name.split('/').next().unwrap_or(name)].as_object();
    outputs.into_iter().flatten().all(|(output, wanted)| {
        let [value, tolerance] = ["value", "tolerance"].map(|key| wanted[key].as_f64().unwrap());
        let of = |sums: &[(&str, f64)]| sums.iter().find(|sum| sum.0 == output).map_or(f64::NAN, |sum| sum.1);
        let wanted = if scale == 1 { Some(value) } else { own.map(of) };
        wanted.is_none_or(|wanted| (of(checksums) - wanted).abs() <= tolerance * scale as f64)
    })
}

/// The median seconds of an iteration and the checksums, unless one is wrong. A twin is given Quadrille's `own`.
fn measure(
    options: &Options,
    setup: &Setup,
    name: &str,
    iterations: usize,
    case: &mut dyn Case,
    own: Option<&[(&str, f64)]>,
) -> Result<Option<(f64, Sums)>> {
    let mut first = 0.0;
    if options.count {
        case.reset().and_then(|()| setup.device.sync())?;
        let on = On::Device(&setup.device, options.mode);
        let work = || (0..iterations).try_for_each(|t| case.step(on, t)).and_then(|()| case.finish(&setup.device));
        println!("{}", Counts::of(work)?.report(name, iterations));
    } else {
        (first, _) = sample(setup, options.mode, case, 1)?;
        sample(setup, options.mode, case, iterations)?;
    }
    let checksums = case.checksums()?;
    let least = if options.turns {
        3
    } else if options.seconds > 0.0 {
        5
    } else {
        1
    };
    if !is_right(name, &checksums, setup.scale, own) {
        eprintln!("{name}: the checksums are wrong: {checksums:?}");
        return Ok(None);
    }
    if options.count {
        return Ok(Some((f64::NAN, checksums)));
    }
    let named: serde_json::Map<_, _> = checksums.iter().map(|&(output, sum)| (output.to_owned(), sum.into())).collect();
    loop {
        let mut samples = Vec::new();
        let start = Instant::now();
        while samples.len() < least || start.elapsed().as_secs_f64() < options.seconds {
            samples.push(sample(setup, options.mode, case, iterations.max(options.iterations))?);
        }
        samples.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (median, allocations) = samples[samples.len() / 2];
        let report = serde_json::json!({
            "workload": name,
            "median_s": median,
            "cold_compile_s": first - median,
            "allocations": allocations,
            "checksum": named,
        });
        println!("{report}");
        if !options.turns || std::io::stdin().read_line(&mut String::new()).is_ok_and(|read| read == 0) {
            return Ok(Some((median, checksums)));
        }
    }
}

fn main() -> Result<ExitCode> {
    // SAFETY: there is no other thread yet.
    unsafe { std::env::set_var("QUADRILLE_CACHE", "off") };
    let options = Options::parse();
    let device = Device::open(&options.device)?;
    let scale = options.scale.into();
    let setup = Setup { device, scale, default_layouts: options.default_layouts };
    if options.twins.is_some() && !setup.device.to_string().starts_with("cuda") {
        Options::command().error(ErrorKind::ArgumentConflict, "`--twins` needs a `cuda` device").exit();
    }
    setup.device.sync()?;
    let twins = options.twins.as_deref().map(|file| Twins::load(file, &setup.device));
    let mut code = ExitCode::SUCCESS;
    for (name, iterations, make) in WORKLOADS {
        if !options.workloads.is_empty() && !options.workloads.iter().any(|wanted| wanted == name) {
            continue;
        }
        let mut case = make(&setup)?;
        if let Some(plan) = options.plan.as_deref().map(Plan::new).transpose()? {
            case.step(On::Plan(&plan, options.mode), 0)?;
            println!("{name}: {plan}");
            continue;
        }
        let Some((own, sums)) = measure(&options, &setup, name, iterations, &mut *case, None)? else {
            code = ExitCode::FAILURE;
            continue;
        };
        let Some(twin) = twins.and_then(|twins| twins::find(twins, &setup, name)) else { continue };
        match measure(&options, &setup, &format!("{name}/twin"), iterations, &mut *twin?, Some(&sums))? {
            Some(_) if options.count => {}
            Some((twin, _)) => eprintln!("{name}: {:.2}x as fast as its twin", twin / own),
            None => code = ExitCode::FAILURE,
        }
    }
    Ok(code)
}
