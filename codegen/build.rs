//! Links LLVM 22's shared library. `llvm-sys` could, but where LLVM is missing it does not say what to install.

use std::path::PathBuf;
use std::process::Command;

const PREFIX: &str = "LLVM_SYS_221_PREFIX";

const ADVICE: &str = "Install LLVM 22 with its headers and its shared library, in one of these ways:
  Debian or Ubuntu: the package llvm-22-dev, from https://apt.llvm.org if need be
  conda-forge:      conda install -c conda-forge llvmdev=22
  Homebrew:         brew install llvm@22
If its llvm-config is not on PATH, set LLVM_SYS_221_PREFIX to the folder that holds its bin/.
If you install it after a failed build, run `cargo clean -p llvm-sys` once.";

fn ask(config: &PathBuf, flags: &[&str]) -> Option<String> {
    let output = Command::new(config).args(flags).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// It looks where `llvm-sys` does, which needs the headers.
fn link() -> Result<(), String> {
    let folder = std::env::var_os(PREFIX).map_or_else(PathBuf::new, |prefix| PathBuf::from(prefix).join("bin"));
    let configs = ["llvm-config", "llvm-config-22", "llvm22-config"].map(|name| folder.join(name));
    let found: Vec<_> = configs.iter().filter_map(|config| Some((config, ask(config, &["--version"])?))).collect();
    let Some((config, _)) = found.iter().find(|(_, version)| version.starts_with("22.")) else {
        let place =
            if folder.as_os_str().is_empty() { "on PATH".to_owned() } else { format!("in {}", folder.display()) };
        let other = found.first().map_or(String::new(), |(_, version)| format!(", only of LLVM {version}"));
        return Err(format!("Quadrille needs LLVM 22, and there is no llvm-config of it {place}{other}."));
    };
    let flags = ask(config, &["--link-shared", "--libs"]).zip(ask(config, &["--libdir"]));
    let (libraries, folder) = flags.ok_or(format!("The LLVM of {} has no shared library.", config.display()))?;
    println!("cargo::rustc-link-search=native={folder}");
    libraries
        .split_whitespace()
        .filter_map(|flag| flag.strip_prefix("-l"))
        .for_each(|name| println!("cargo::rustc-link-lib=dylib={name}"));
    Ok(())
}

fn main() {
    println!("cargo::rerun-if-env-changed={PREFIX}");
    // Documentation needs no library.
    if let Err(problem) = link()
        && std::env::var_os("DOCS_RS").is_none()
    {
        problem.lines().chain(ADVICE.lines()).for_each(|line| println!("cargo::error={line}"));
    }
}
