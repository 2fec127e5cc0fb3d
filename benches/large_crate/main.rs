//! Times a debug build of a crate of 150 kernels and 300 helpers, and the JIT on all its kernels, beside a
//! crate of twice the size. It fails if the build takes 30 s, or if either time grows much faster than the size.

mod source;

use std::error::Error;
use std::fs;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Instant;

const KERNELS: usize = 150;
const BUILD_SECONDS: f64 = 30.0;
/// What counts as about double on a machine that is shared.
const GROWTH: f64 = 2.4;
const ROUNDS: usize = 2;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn output(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    if !output.status.success() {
        return Err(format!("{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}

/// The seconds of a build from nothing but the dependencies, and of the JIT.
fn measure(folder: &Path, kernels: usize) -> Result<[f64; 2]> {
    let cargo = |args: &[&str]| {
        output(
            Command::new(env!("CARGO")).args(args).current_dir(folder).env("CARGO_TARGET_DIR", folder.join("target")),
        )
    };
    fs::write(folder.join("main.rs"), source::program(kernels, 2 * kernels))?;
    cargo(&["clean", "--package", "large"])?;
    let start = Instant::now();
    cargo(&["build"])?;
    let build = start.elapsed().as_secs_f64();
    let jit = output(Command::new(folder.join("target/debug/large")).env("QUADRILLE_CACHE", "off"))?;
    Ok([build, jit.trim().parse()?])
}

fn main() -> Result<ExitCode> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("large_crate");
    fs::create_dir_all(&folder)?;
    fs::copy(root.join("Cargo.lock"), folder.join("Cargo.lock"))?;
    let manifest =
        "[package]\nname = \"large\"\nedition = \"2024\"\n[[bin]]\nname = \"large\"\npath = \"main.rs\"\n[workspace]";
    fs::write(folder.join("Cargo.toml"), format!("{manifest}\n[dependencies]\nquadrille = {{ path = {root:?} }}\n"))?;
    eprintln!("building the dependencies in {}", folder.display());
    measure(&folder, 4)?;

    let mut least = [[f64::INFINITY; 2]; 2];
    for round in 1..=ROUNDS {
        eprintln!("round {round} of {ROUNDS}");
        for (least, kernels) in least.iter_mut().zip([KERNELS, 2 * KERNELS]) {
            let times = measure(&folder, kernels)?;
            *least = [least[0].min(times[0]), least[1].min(times[1])];
        }
    }
    let [build, jit] = least[0];
    let growth = [0, 1].map(|k| least[1][k] / least[0][k]);
    println!("{KERNELS} kernels and {} helpers, in a debug build", 2 * KERNELS);
    println!("rustc {build:6.1} s, and {:.2}x that at twice the size", growth[0]);
    println!("JIT   {jit:6.1} s, and {:.2}x that at twice the size", growth[1]);
    let met = build < BUILD_SECONDS && growth.iter().all(|&growth| growth < GROWTH);
    Ok(if met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
