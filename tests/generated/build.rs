//! Writes generated code twice, as a kernel and as plain Rust: the differential suite's kernels that have no blocks, and
//! the programs of `programs/`. `QUADRILLE_TEST_PROGRAMS=FIRST..END` chooses other programs than the quick set, and
//! leaves out the kernels.

#![expect(dead_code, reason = "only the source of a kernel is needed here")]

#[path = "../differential/code.rs"]
mod code;
#[path = "../differential/generate/mod.rs"]
mod generate;
mod programs;
#[path = "../differential/tape.rs"]
mod tape;

use self::generate::{CELLS, INPUT, OWN};

const KERNELS: usize = 40;

const PROGRAMS: std::ops::Range<u64> = 0..60;

fn main() {
    let chosen = std::env::var("QUADRILLE_TEST_PROGRAMS").ok().map(|seeds| {
        let (first, end) = seeds.split_once("..").expect("FIRST..END");
        first.parse().expect("FIRST..END")..end.parse().expect("FIRST..END")
    });
    let write = |name: &str, text: String| {
        std::fs::write(format!("{}/{name}.rs", std::env::var("OUT_DIR").unwrap()), text).unwrap();
    };
    write("kernels", if chosen.is_none() { kernels() } else { String::new() });
    write("programs", programs(chosen.unwrap_or(PROGRAMS)));
    println!("cargo::rerun-if-env-changed=QUADRILLE_TEST_PROGRAMS");
    println!("cargo::rerun-if-changed=../differential");
}

fn programs(seeds: std::ops::Range<u64>) -> String {
    let items = include_str!("src/items.rs");
    let mut kernels = items.to_owned();
    let mut plain = items.to_owned();
    let mut tests = String::new();
    for seed in seeds {
        let body = format!("let mut t = 0i64;\n{}\n", programs::program(seed));
        kernels += &format!(
            "#[kernel] pub fn program_{seed}(inputs: &Array<(i64, i64)>, results: &mut Array<i64>) {{
            for i in 0..inputs.len() {{ let (mut a, mut b) = inputs[i]; {body} results[i] = t; }} }}\n"
        );
        plain += &format!("pub fn program_{seed}((mut a, mut b): (i64, i64)) -> i64 {{ {body} t }}\n");
        tests += &format!(
            "#[test] fn program_{seed}() {{ crate::compare_program(kernels::program_{seed}, plain::program_{seed}) }}\n"
        );
    }
    // The derive of `KernelValue` reads the lines around it, so each item stays on lines of its own.
    let plain = plain.replace("#[func]", "");
    format!(
        "mod kernels {{ use quadrille::prelude::*;\n{kernels}}}\nmod plain {{ use quadrille::prelude::*;\n{plain}}}\n{tests}"
    )
}

fn kernels() -> String {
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
    kernels.filter(|kernel| !kernel.text.contains("block_dim")).take(KERNELS).enumerate().map(module).collect()
}
