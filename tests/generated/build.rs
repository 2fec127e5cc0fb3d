//! Writes each generated kernel that has no blocks twice: as a kernel, and as plain Rust on slices.

#![expect(dead_code, reason = "only the source of a kernel is needed here")]

#[path = "../differential/code.rs"]
mod code;
#[path = "../differential/generate/mod.rs"]
mod generate;
#[path = "../differential/tape.rs"]
mod tape;

use self::generate::{CELLS, INPUT, OWN};

const KERNELS: usize = 40;

fn main() {
    let kernels = (1 << 32..).map(|seed| generate::kernel(&tape::from_seed(seed)));
    let module = |(number, kernel): (usize, generate::Kernel)| {
        let plain = kernel.text.replace("#[kernel]\nfn generated", "fn plain").replace("Array<usize>", "[usize]");
        let (text, n) = (&kernel.text, kernel.iterations);
        let sizes = [n, INPUT, OWN * n, CELLS];
        format!(
            "mod kernel_{number} {{ use quadrille::prelude::*; {text} {plain}
            #[test] fn matches_rust() {{ crate::compare({sizes:?}, generated, plain).unwrap() }} }}\n"
        )
    };
    let modules: String =
        kernels.filter(|kernel| !kernel.text.contains("block_dim")).take(KERNELS).enumerate().map(module).collect();
    std::fs::write(format!("{}/kernels.rs", std::env::var("OUT_DIR").unwrap()), modules).unwrap();
    println!("cargo::rerun-if-changed=../differential");
}
