//! Which library is loaded as the driver, and what the default device is when that fails.

use std::path::Path;
use std::process::Command;

use quadrille::Device;

use crate::child;
use crate::stand_in::StandIn;

const NO_NVIDIA: (&str, &str) = ("STAND_IN_CUDA_INIT", "100");
const NO_AMD: (&str, &str) = ("STAND_IN_HIP_INIT", "100");

/// Checks what the current test prints as a child, with `first` at the start of its library path.
#[track_caller]
fn check(first: &Path, variables: &[(&str, &str)], expected: &str) {
    let path = format!("{}:{}", first.display(), std::env::var("LD_LIBRARY_PATH").unwrap());
    let mut command = child::command("open");
    command.env("LD_LIBRARY_PATH", path).env_remove("QUADRILLE_DEVICE").envs(variables.iter().copied());
    let text = child::text(command.output());
    assert!(text.contains(expected), "`{expected}` is not in:\n{text}");
}

/// Builds a shared library from C.
fn build(library: &Path, source: &str) {
    let file = library.with_file_name("source.c");
    std::fs::write(&file, source).unwrap();
    assert!(Command::new("cc").args(["-shared", "-fPIC", "-o"]).args([library, &file]).status().unwrap().success());
}

#[test]
#[ignore = "needs the stand-in drivers"]
fn only_a_machine_with_no_gpu_falls_back_to_the_cpu() {
    if child::part().is_some() {
        return println!("{:?}", Device::from_env());
    }
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let mismatch = ("STAND_IN_CUDA_INIT", "803");
    check(folder, &[NO_NVIDIA, NO_AMD], "Ok(Device(cpu))");
    check(folder, &[("STAND_IN_CUDA_INIT", "34"), NO_AMD], "Ok(Device(cpu))");
    check(folder, &[mismatch, NO_AMD], "cuda driver combination (CUDA error 803)\nhelp: set `QUADRILLE_DEVICE=cpu`");
    check(folder, &[mismatch], "Ok(Device(hip:0");
    check(folder, &[NO_NVIDIA, ("STAND_IN_HIP_INIT", "999")], "Err(device `hip:0` is not available: unknown error");

    // The toolkit's stub does not hide the driver.
    build(&folder.join("libcuda.so"), "int cuInit(unsigned flags) { return 34; }");
    check(folder, &[], "Ok(Device(cuda:0");

    // A runtime that is too old is an error only if it has a GPU.
    for (count, expected) in [(0, "Ok(Device(cpu))"), (1, "ROCm 6 or later is needed")] {
        let old_runtime = format!(
            "int hipInit(unsigned flags) {{ return 0; }} char *hipGetErrorString(int code) {{ return 0; }}
            int hipGetDeviceCount(int *count) {{ *count = {count}; return 0; }}"
        );
        build(&folder.join("libamdhip64.so.7"), &old_runtime);
        check(folder, &[NO_NVIDIA], expected);
    }

    let needs_more = "extern int newer_library; int hipInit(unsigned flags) { return newer_library; }";
    for name in ["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so"] {
        build(&folder.join(name), needs_more);
    }
    // A runtime that is really installed there would be the next to be tried.
    if !Path::new("/opt/rocm").exists() {
        check(folder, &[NO_NVIDIA], "libamdhip64.so.7: undefined symbol: newer_library");
    }
    std::fs::write(folder.join("libcuda.so.1"), "damaged").unwrap();
    check(folder, &[NO_AMD], "NVIDIA's driver (libcuda) is installed, but does not load: ");
}

#[test]
#[ignore = "needs the stand-in drivers"]
fn a_hip_that_is_already_loaded_is_used() {
    if child::part().is_some() {
        let older = StandIn::load("libamdhip64.so.6");
        return println!("{:?} after {} calls", Device::open("hip").map(drop), older.calls(c"hipInit"));
    }
    let folder = tempfile::tempdir().unwrap();
    let built = Path::new(env!("CARGO_BIN_EXE_quadrille")).with_file_name("libstand_in_hip.so");
    std::fs::copy(built, folder.path().join("libamdhip64.so.6")).unwrap();
    check(folder.path(), &[], "Ok(()) after 1 calls");
}
