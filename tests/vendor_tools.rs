//! The vendors' own tools read what is emitted for GPUs. `scripts/test` installs them, and runs
//! these with `PTXAS`, `LLVM_BIN` and `SUITE_DUMPS` set.

mod common;

use std::path::{Path, PathBuf};
use std::process::Command;

fn setting(name: &str) -> PathBuf {
    std::env::var_os(name).unwrap_or_else(|| panic!("{name} is not set")).into()
}

/// What a tool prints for a file, which it must take without complaint.
fn run(tool: &Path, flags: &[&str], file: &Path) -> String {
    let output = Command::new(tool).args(flags).arg(file).output().unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{}: {}",
        file.display(),
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

fn dumped(folder: &Path, target: &str, extension: &str) -> Vec<PathBuf> {
    let files = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let is_wanted = |path: &PathBuf| {
        path.to_string_lossy().contains(&format!("-{target}-")) && path.extension().is_some_and(|own| own == extension)
    };
    files.filter(is_wanted).collect()
}

fn assemble(folder: &Path, target: &str, level: &str) -> usize {
    let files = dumped(folder, target, "ptx");
    let threads = std::thread::available_parallelism().unwrap().get();
    std::thread::scope(|scope| {
        for own in (0..threads).map(|first| files.iter().skip(first).step_by(threads)) {
            scope.spawn(|| {
                own.for_each(|file| _ = run(&setting("PTXAS"), &["-arch", target, level, "-o", "/dev/null"], file))
            });
        }
    });
    files.len()
}

#[test]
#[ignore = "needs the vendors' tools"]
fn the_examples_kernels_assemble_and_disassemble() {
    let folder = tempfile::tempdir().unwrap();
    for flags in ["--plan", "--plan --method blocked --precision f64"] {
        let (code, text) = common::tiled_hessian(flags, &[("QUADRILLE_DUMP", folder.path().to_str().unwrap())]);
        assert_eq!(code, Some(0), "{text}");
    }
    for target in ["sm_75", "sm_86", "sm_90", "sm_120"] {
        assert_eq!(assemble(folder.path(), target, "-O3"), 4);
    }
    for (target, wave) in [("gfx942", 64), ("gfx1100", 32)] {
        let objects = dumped(folder.path(), target, "hsaco");
        assert_eq!(objects.len(), 4);
        for object in objects {
            let headers = run(&setting("LLVM_BIN").join("llvm-readelf"), &["--all"], &object);
            let mut parts = vec![
                "DYN (Shared object file)".to_owned(),
                format!("amdhsa--{target}"),
                format!(".wavefront_size: {wave}"),
                "no relocations".to_owned(),
            ];
            // The tile takes 49,728 bytes. A flag of 4 bytes follows it, which tells a block of a fault.
            parts.extend(headers.contains("kernel_factor_0.kd").then(|| ".group_segment_fixed_size: 49732".to_owned()));
            parts.iter().for_each(|part| assert!(headers.contains(part), "`{part}` is not in:\n{headers}"));
            let code = run(&setting("LLVM_BIN").join("llvm-objdump"), &["--disassemble"], &object);
            assert!(code.contains("ds_") && code.contains("s_endpgm"));
            assert_entry_points_at_code(&object);
            assert_same_as_lld(&object, target);
        }
    }
}

/// The dumped assembly, linked by the `ld.lld` that comes with Rust, has the same symbols, metadata
/// and instructions.
fn assert_same_as_lld(object: &Path, target: &str) {
    let (llvm, relocatable, linked) = (setting("LLVM_BIN"), object.with_extension("o"), object.with_extension("so"));
    let flags = ["-triple=amdgcn-amd-amdhsa", "-filetype=obj", "-mcpu", target, "-o", relocatable.to_str().unwrap()];
    run(&llvm.join("llvm-mc"), &flags, &object.with_extension("s"));
    let libraries = run(Path::new("rustc"), &["--print"], Path::new("target-libdir"));
    let lld = Path::new(libraries.trim()).with_file_name("bin").join("rust-lld");
    run(&lld, &["-flavor", "gnu", "-shared", "-o", linked.to_str().unwrap()], &relocatable);
    let views: [(&str, &[&str]); 3] = [
        ("llvm-nm", &["--dynamic", "--just-symbol-name"]),
        ("llvm-readelf", &["--notes"]),
        ("llvm-objdump", &["--disassemble", "--no-leading-addr"]),
    ];
    for (tool, flags) in views {
        let [ours, theirs] = [object, &linked].map(|file| {
            let text = run(&llvm.join(tool), flags, file);
            let lines = text.lines().filter(|line| !line.contains("file format"));
            lines.map(|line| line.split("//").next().unwrap().to_owned()).collect::<Vec<_>>()
        });
        assert!(ours.len() > 1 && ours == theirs, "{tool} differs for {}", object.display());
    }
}

/// The linker has resolved the offset from a kernel's descriptor to its code.
fn assert_entry_points_at_code(object: &Path) {
    let symbols = run(&setting("LLVM_BIN").join("llvm-nm"), &[], object);
    let address = |kind| {
        symbols
            .lines()
            .find(|line| line.contains(kind))
            .map(|line| usize::from_str_radix(&line[..16], 16).unwrap())
            .unwrap()
    };
    let (descriptor, code, bytes) = (address(" R "), address(" T "), std::fs::read(object).unwrap());
    assert_eq!(bytes[descriptor + 16..][..8], (code - descriptor).to_le_bytes());
}

#[test]
#[ignore = "needs the vendors' tools"]
fn the_suites_kernels_assemble() {
    // Invalid PTX is refused at any level, and optimising thousands of kernels takes minutes.
    let level = if std::env::var_os("QUADRILLE_TEST_EVERY_MODE").is_some() { "-O3" } else { "-O0" };
    for target in ["sm_75", "sm_90"] {
        assert!(assemble(&setting("SUITE_DUMPS"), target, level) > 100);
    }
}

#[test]
#[ignore = "needs the vendors' tools"]
fn the_kernel_that_sets_a_graphs_condition_assembles() {
    for target in ["sm_75", "sm_120"] {
        let file = Path::new("runtime/src/devices/gpu/driver/set_condition.ptx");
        run(&setting("PTXAS"), &["-arch", target, "-o", "/dev/null"], file);
    }
}
