//! What the physics examples share: two flags, a progress bar, their checks, and pictures.
#![allow(dead_code, reason = "each example uses a part")]

pub mod film;
pub mod plot;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anstream::{eprintln, println};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use quadrille::Device;

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

#[derive(clap::Args)]
pub struct Common {
    /// Such as `cpu`, `cuda:0` or `check` [default: QUADRILLE_DEVICE, else the first GPU, else the CPU]
    #[arg(long)]
    device: Option<String>,
    /// The folder for the picture
    #[arg(long, default_value = "target")]
    out: PathBuf,
}

impl Common {
    pub fn open(&self) -> quadrille::Result<Device> {
        self.device.as_deref().map_or_else(Device::from_env, Device::open)
    }

    /// Lets `write` make a picture of that name, and says where it is.
    pub fn draw(&self, name: &str, write: impl FnOnce(&Path) -> Outcome) -> Outcome {
        let path = self.out.join(name);
        let written = std::fs::create_dir_all(&self.out).map_err(Into::into).and_then(|()| write(&path));
        written.map_err(|error| format!("writing `{}` failed: {error}", path.display()))?;
        println!("picture   {}", path.display());
        Ok(())
    }
}

/// A flag that must be a whole number from `LEAST` up.
pub fn at_least<const LEAST: u32>(text: &str) -> Result<usize, String> {
    let count = text.parse::<u32>().ok().filter(|&count| count >= LEAST);
    count.map(|count| count as usize).ok_or(format!("it needs a whole number from {LEAST} to {}", u32::MAX))
}

/// It shows only on a terminal.
pub fn progress(label: &'static str, len: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix:9} {bar:40} {pos}/{len} {msg}").expect("the template is valid");
    ProgressBar::new(len as u64).with_style(style).with_prefix(label).with_finish(ProgressFinish::AndClear)
}

/// The greatest of some errors, or NaN if one is.
pub fn worst(errors: impl IntoIterator<Item = f64>) -> f64 {
    errors.into_iter().fold(0.0, |worst, error| if error > worst || error.is_nan() { error } else { worst })
}

/// What a simulation finds out about itself.
#[derive(Default)]
pub struct Checks {
    failed: Vec<String>,
}

impl Checks {
    /// NaN fails.
    pub fn at_most(&mut self, what: &str, found: impl Into<f64>, limit: f64) {
        let found = found.into();
        let passes = found <= limit;
        println!("{:<10}{what}: {found:.2e}, where {limit:.2e} is allowed", if passes { "ok" } else { "FAILED" });
        self.failed.extend((!passes).then(|| what.to_owned()));
    }
}

/// Runs an example, which fails on an error or a failed check.
pub fn run(example: impl FnOnce(&mut Checks) -> Outcome) -> ExitCode {
    let mut checks = Checks::default();
    match example(&mut checks) {
        Ok(()) if checks.failed.is_empty() => return ExitCode::SUCCESS,
        Ok(()) => eprintln!("error: failed checks: {}", checks.failed.join("; ")),
        Err(error) => eprintln!("error: {error}"),
    }
    ExitCode::FAILURE
}
