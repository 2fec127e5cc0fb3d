//! The command `quadrille doctor`, which lists this machine's devices and checks that a kernel runs on each.

use std::io::{self, Write};
use std::process::ExitCode;

use quadrille::prelude::*;
use quadrille::{Error, Graph};

const USAGE: &str = "usage: quadrille doctor [DEVICE]...

Shows LLVM's version, the disk cache and each device with its limits, and runs a test on each.
With no DEVICE, such as `cuda:1` or `cpu,threads=1`, it tries all. It fails if a test does.";
const THREADS: usize = 64;

/// Mirrors each block through the far end of a tile, and adds up the result.
#[kernel]
fn mirror(x: &mut Array<u32>, total: &mut Array<u32>, #[comptime] words: usize) {
    #[block_dim(THREADS)]
    for i in 0..x.len() {
        let mut tile = SharedArray::<u32>::new([words]);
        tile[words - 1 - i % THREADS] = x[i];
        block::sync();
        x[i] = tile[words - THREADS + i % THREADS];
        total[0] += x[i];
    }
}

#[kernel]
fn sines(at: &Array<usize>, x: &mut Array<f32>) {
    for i in 0..at.len() {
        x[at[i]] = (i as f32).sin();
    }
}

fn self_test(device: &Device) -> Result<(), Box<dyn std::error::Error>> {
    let ensure = |holds: bool, problem: &str| if holds { Ok(()) } else { Err(problem.to_owned()) };
    let words = device.limits().shared_bytes.min(1 << 20) / 4;
    let mut x = Array::from_fn(device, [2 * THREADS], |[i]| i as u32)?;
    let mut total = Array::zeros(device, [1])?;
    Graph::new(device)?.run(|on| mirror(on, &mut x, &mut total, words.max(THREADS)))?;
    ensure(
        x.to_vec()?.into_iter().eq((0..128).map(|i| i ^ 63)),
        "a block that uses all of its shared memory went wrong",
    )?;
    ensure(total.to_vec()? == [127 * 64], "a sum went wrong")?;

    let mut y = Array::zeros(device, [2])?;
    let zero = Array::zeros(device, [1])?;
    let faulted = sines(device, &Array::from_slice(device, [2], &[0, 2])?, &mut y)
        .and_then(|()| total.copy_from(&zero))
        .and_then(|()| device.sync());
    ensure(matches!(faulted, Err(Error::Fault { .. })), "an index out of bounds was not reported")?;
    ensure(total.to_vec()? == [127 * 64], "a copy that was behind a fault has run")?;
    sines(device, &Array::from_slice(device, [2], &[1, 0])?, &mut y)?;
    Ok(ensure(y.to_vec()? == [0.841_470_96, 0.0], "a sine has other bits than it has on other devices")?)
}

/// Reports on one device, and returns whether it passes. If it is `optional`, a device that is not there passes.
fn examine(out: &mut impl Write, spec: &str, device: quadrille::Result<Device>, optional: bool) -> io::Result<bool> {
    let device = match device {
        Ok(device) => device,
        Err(Error::Unavailable { reason, .. }) => {
            return writeln!(out, "{spec:<7} not available: {reason}").map(|()| optional);
        }
        Err(error) => return writeln!(out, "{spec:<7} FAILED: {error}").map(|()| false),
    };
    let limits = device.limits();
    write!(out, "{spec:<7} {device}: {} shared bytes, ", limits.shared_bytes)?;
    write!(out, "blocks of {}, subgroups of {}", limits.max_block_dim, limits.subgroup_size)?;
    for (has, feature) in
        [(limits.has_f64, "f64"), (limits.has_wide_atomics, "64-bit atomics"), (limits.keeps_denormals, "denormals")]
    {
        if !has {
            write!(out, ", no {feature}")?;
        }
    }
    writeln!(out)?;
    match self_test(&device) {
        Ok(()) => writeln!(out, "        self-test passed").map(|()| true),
        Err(error) => writeln!(out, "        self-test FAILED: {error}").map(|()| false),
    }
}

fn doctor(out: &mut impl Write, specs: &[String]) -> io::Result<bool> {
    writeln!(out, "quadrille {}, with LLVM {}", env!("CARGO_PKG_VERSION"), quadrille_runtime::llvm_version())?;
    writeln!(out, "cache   {}", quadrille_runtime::describe_cache().unwrap_or_else(|error| error.to_string()))?;
    let mut passes = true;
    for spec in specs {
        passes &= examine(out, spec, Device::open(spec), false)?;
    }
    if !specs.is_empty() {
        return Ok(passes);
    }
    for spec in ["cpu", "check"] {
        passes &= examine(out, spec, Device::open(spec), false)?;
    }
    for kind in ["cuda", "hip", "vulkan"] {
        for number in 0..64 {
            let spec = format!("{kind}:{number}");
            let device = Device::open(&spec);
            // One GPU that cannot be used says nothing of the next. A missing driver, or the end of its list, does.
            let is_last = device.as_ref().is_err_and(|error| {
                !["its architecture", "cannot be used, because"].iter().any(|own| error.to_string().contains(own))
            });
            if number == 0 || !is_last {
                passes &= examine(out, &spec, device, true)?;
            }
            if is_last {
                break;
            }
        }
    }
    let chosen = Device::from_env();
    writeln!(out, "default {}", chosen.as_ref().map_or_else(|error| format!("FAILED: {error}"), Device::to_string))?;
    Ok(passes && chosen.is_ok())
}

fn main() -> ExitCode {
    let words: Vec<String> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let out = &mut io::stdout();
    let passes = match words.split_first() {
        _ if words.iter().any(|word| ["-h", "--help", "help"].contains(&word.as_str())) => {
            writeln!(out, "{USAGE}").map(|()| true)
        }
        Some((flag, [])) if flag == "--version" => {
            writeln!(out, "quadrille {}", env!("CARGO_PKG_VERSION")).map(|()| true)
        }
        Some((command, specs)) if command == "doctor" => doctor(out, specs),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    if matches!(passes, Ok(true)) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
