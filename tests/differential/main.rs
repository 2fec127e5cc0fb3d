//! Differential testing: generated kernels must give on every device what the interpreter gives.
//!
//! `QUADRILLE_TEST_SEEDS=FIRST..END` chooses other seeds than the quick set, and
//! `QUADRILLE_TEST_DEVICES` other devices. A kernel that fails is shrunk, unless
//! `QUADRILLE_TEST_SHRINK=off`, and printed as Rust.

mod code;
#[path = "../common/devices.rs"]
mod devices;
mod generate;
mod oracle;
mod tape;

use std::sync::Mutex;

use quadrille::__private::{Arguments, Kernel, Source, launch, options};
use quadrille::prelude::*;

use self::generate::{CELLS, INPUT, OWN};

/// The kernels of the quick set.
const QUICK: u64 = 100;

/// The kernel under test. A kernel is described by a plain function, which can reach only a static.
static CURRENT: Mutex<Option<Source>> = Mutex::new(None);
/// Held for as long as [`CURRENT`] is needed.
static TURN: Mutex<()> = Mutex::new(());

fn describe() -> Source {
    CURRENT.lock().unwrap().clone().unwrap()
}

fn input() -> Vec<usize> {
    (0..INPUT).map(|k| (tape::scramble(k as u64) >> (k % 5 * 15)) as usize).collect()
}

fn run(spec: &str, iterations: usize) -> quadrille::Result<Vec<usize>> {
    let device = Device::open(spec)?;
    let input = Array::from_slice(&device, [INPUT], &input())?;
    let (mut own, mut cells) = (Array::zeros(&device, [OWN * iterations])?, Array::zeros(&device, [CELLS])?);
    let kernel = Kernel { name: "generated", params: &[], options: options(false, false), describe, identity: None };
    let mut arguments = Arguments::new(&kernel);
    arguments.add(&input);
    arguments.add(iterations);
    arguments.add(&mut own);
    arguments.add(&mut cells);
    launch(&device, &kernel, &mut arguments)?;
    drop(arguments);
    Ok([own.to_vec()?, cells.to_vec()?].concat())
}

/// The first of `specs` that does not do what the interpreter does, and how.
fn disagreement(choices: &[u32], specs: &[String]) -> Option<(String, String)> {
    let (kernel, _turn) = (generate::kernel(choices), TURN.lock().unwrap());
    *CURRENT.lock().unwrap() =
        Some(Source { tree: kernel.function.encode().leak(), module: module_path!(), slots: kernel.slots });
    let expected = match oracle::interpret(describe, &input(), kernel.iterations) {
        Ok(expected) => expected,
        Err(problem) => return Some(("the interpreter".to_owned(), problem)),
    };
    specs.iter().find_map(|spec| {
        let problem = match run(spec, kernel.iterations) {
            Ok(found) => found
                .iter()
                .zip(&expected)
                .position(|(a, b)| a != b)
                .map(|k| format!("word {k} is {}, not {}", found[k], expected[k])),
            Err(error) => Some(error.to_string()),
        };
        Some((spec.clone(), problem?))
    })
}

#[test]
fn generated_kernels_agree_with_the_interpreter() {
    let seeds = std::env::var("QUADRILLE_TEST_SEEDS").unwrap_or(format!("0..{QUICK}"));
    let (first, end) = seeds
        .split_once("..")
        .and_then(|(first, end)| first.parse().ok().zip(end.parse::<u64>().ok()))
        .expect("FIRST..END");
    let shrinks = std::env::var("QUADRILLE_TEST_SHRINK").as_deref() != Ok("off");
    for seed in first..end {
        // With `--nocapture`, this names a kernel that crashes or hangs.
        println!("running seed {seed}");
        let Some((spec, _)) = disagreement(&tape::from_seed(seed), &devices::SPECS) else { continue };
        let only = std::slice::from_ref(&spec);
        let choices = tape::shrink(tape::from_seed(seed), |choices| {
            shrinks && disagreement(choices, only).is_some_and(|found| found.0 == spec)
        });
        let (kernel, (_, problem)) = (generate::kernel(&choices), disagreement(&choices, only).unwrap());
        panic!("seed {seed}, on {spec}, with {} iterations: {problem}\n{}", kernel.iterations, kernel.text);
    }
}

#[test]
fn the_quick_set_has_every_feature() {
    let texts: Vec<String> = (0..QUICK).map(|seed| generate::kernel(&tape::from_seed(seed)).text).collect();
    for feature in [
        "block::sync",
        "atomic::max",
        "+=",
        "parity5 ^=",
        "break",
        "loop",
        "step_by",
        "rev",
        "as f32",
        "as i8",
        "wrapping_div",
        "mul_add",
        "f16",
        "&&",
    ] {
        assert!(texts.iter().filter(|text| text.contains(feature)).count() >= 3, "{feature}");
    }
}

#[test]
fn shrinking_keeps_only_what_matters() {
    let has_barrier = |choices: &[u32]| generate::kernel(choices).text.contains("block::sync");
    let choices = (0..).map(tape::from_seed).find(|choices| has_barrier(choices) && choices.len() > 200).unwrap();
    let shrunk = tape::shrink(choices.clone(), has_barrier);
    assert!(has_barrier(&shrunk) && 2 * generate::kernel(&shrunk).text.len() < generate::kernel(&choices).text.len());
}
