//! Differential testing: generated kernels must give on every device what the interpreter gives.
//!
//! `QUADRILLE_TEST_SEEDS=FIRST..END` chooses other seeds than the quick set, and
//! `QUADRILLE_TEST_DEVICES` other devices. With `QUADRILLE_TEST_IN_TURN=on`, each seed runs on just one of
//! the devices, which take turns. That suits long runs. A kernel that fails is shrunk, unless
//! `QUADRILLE_TEST_SHRINK=off`, and printed as Rust.

mod code;
#[path = "../common/devices.rs"]
mod devices;
mod generate;
mod gradients;
mod oracle;
mod races;
mod tape;

use std::sync::{LazyLock, Mutex};

use quadrille::__private::{Arguments, Kernel, Source, launch, options};
use quadrille::prelude::*;
use quadrille_ir::schedule::{CpuOptions, Schedule};
use quadrille_ir::text::parse;
use quadrille_ir::{KernelIr, Outlook, Program};
use quadrille_targets::{CpuTarget, GpuTarget, Target};

use self::generate::{CELLS, FLOAT_CELLS, INPUT, OWN, TALLY};

/// The kernels of the quick set.
const QUICK: u64 = 100;
/// How many of them run on every device. For the rest, the devices take turns.
const ON_EVERY_DEVICE: u64 = 40;

/// The kernel under test. A kernel is described by a plain function, which can reach only a static.
static CURRENT: Mutex<Option<Source>> = Mutex::new(None);
/// Held for as long as [`CURRENT`] is needed.
static TURN: Mutex<()> = Mutex::new(());

/// Each kernel opens its own devices. These stay open, so that a GPU's driver does not start again each time.
static KEPT: LazyLock<Vec<Device>> =
    LazyLock::new(|| devices::SPECS.iter().map(|spec| Device::open(spec).unwrap()).collect());
/// Whether all the devices keep denormals.
static KEEP_DENORMALS: LazyLock<bool> = LazyLock::new(|| KEPT.iter().all(|device| device.limits().keeps_denormals));

fn describe() -> Source {
    CURRENT.lock().unwrap().clone().unwrap()
}

fn input() -> Vec<usize> {
    (0..INPUT).map(|k| (tape::scramble(k as u64) >> (k % 5 * 15)) as usize).collect()
}

/// The arrays that a kernel changes.
struct Outputs {
    /// `own`, `cells` and `tally`.
    words: [Vec<usize>; 3],
    singles: Vec<f32>,
    doubles: Vec<f64>,
}

impl Outputs {
    /// What they hold before the launch. One element each for `min` and for `max` is a NaN.
    fn new(iterations: usize) -> Self {
        let singles: [f32; FLOAT_CELLS] = [f32::NAN, 9.0, 9.0, f32::NAN, 0.0, 9.0];
        let words = [OWN * iterations, CELLS, TALLY].map(|len| vec![0; len]);
        Self { words, singles: singles.into(), doubles: singles.map(f64::from).into() }
    }

    /// Names the first element that differs from the one `expected`. Debug forms tell all floats apart but for NaNs.
    fn difference(&self, expected: &Self) -> Option<String> {
        fn first<T: std::fmt::Debug>(name: &str, found: &[T], expected: &[T]) -> Option<String> {
            let texts = found.iter().zip(expected).map(|(found, expected)| [found, expected].map(|x| format!("{x:?}")));
            let (k, [found, expected]) = texts.enumerate().find(|(_, [found, expected])| found != expected)?;
            Some(format!("{name}[{k}] is {found}, not {expected}"))
        }
        let mut words = ["own", "cells", "tally"].into_iter().zip(self.words.iter().zip(&expected.words));
        words
            .find_map(|(name, (found, expected))| first(name, found, expected))
            .or_else(|| first("singles", &self.singles, &expected.singles))
            .or_else(|| first("doubles", &self.doubles, &expected.doubles))
    }
}

fn run(spec: &str, iterations: usize, fast_math: bool, start: &Outputs) -> quadrille::Result<Outputs> {
    let device = Device::open(spec)?;
    let input = Array::from_slice(&device, [INPUT], &input())?;
    let [own, cells, tally] = start.words.each_ref().map(|words| Array::from_slice(&device, [words.len()], words));
    let mut words = [own?, cells?, tally?];
    let mut singles = Array::from_slice(&device, [FLOAT_CELLS], &start.singles)?;
    let mut doubles = Array::from_slice(&device, [FLOAT_CELLS], &start.doubles)?;
    let kernel =
        Kernel { name: "generated", params: &[], options: options(fast_math, false), describe, identity: None };
    let mut arguments = Arguments::new(&kernel);
    arguments.add(&input);
    arguments.add(iterations);
    for array in &mut words {
        arguments.add(array);
    }
    arguments.add(&mut singles);
    arguments.add(&mut doubles);
    launch(&device, &kernel, &mut arguments)?;
    drop(arguments);
    let [own, cells, tally] = words.each_ref().map(Array::to_vec);
    Ok(Outputs { words: [own?, cells?, tally?], singles: singles.to_vec()?, doubles: doubles.to_vec()? })
}

/// The first of `specs` that does not do what the interpreter does, and how.
fn disagreement(choices: &[u32], specs: &[String]) -> Option<(String, String)> {
    let kernel = generate::device_kernel(choices, *KEEP_DENORMALS);
    let _turn = TURN.lock().unwrap();
    *CURRENT.lock().unwrap() =
        Some(Source { tree: kernel.function.encode().leak(), module: module_path!(), slots: kernel.slots });
    let start = Outputs::new(kernel.iterations);
    let expected = oracle::interpret(describe, &input(), kernel.iterations, &start);
    match &expected {
        Err(fault) if fault.contains("out of bounds for `input") => println!("it faults"),
        Err(problem) => return Some(("the interpreter".to_owned(), problem.clone())),
        Ok(_) => {}
    }
    specs.iter().find_map(|spec| {
        let problem = match (run(spec, kernel.iterations, kernel.fast_math, &start), &expected) {
            (Ok(found), Ok(expected)) => found.difference(expected),
            (Ok(_), Err(fault)) => Some(format!("it misses the fault: {fault}")),
            (Err(error), Err(fault)) if error.to_string().contains(fault) => None,
            (Err(error), _) => Some(error.to_string()),
        };
        Some((spec.clone(), problem?))
    })
}

/// Returns the seeds that the environment asks for, or else the first `quick`.
fn seeds(quick: u64) -> std::ops::Range<u64> {
    let seeds = std::env::var("QUADRILLE_TEST_SEEDS").unwrap_or(format!("0..{quick}"));
    let ends = seeds.split_once("..").and_then(|(first, end)| first.parse().ok().zip(end.parse().ok()));
    ends.map(|(first, end)| first..end).expect("FIRST..END")
}

/// Returns the devices that a seed runs on.
fn specs_for(seed: u64) -> &'static [String] {
    let turn = seed as usize % devices::SPECS.len();
    let in_turn = std::env::var("QUADRILLE_TEST_IN_TURN").as_deref() == Ok("on");
    let is_late = seed >= ON_EVERY_DEVICE && std::env::var_os("QUADRILLE_TEST_SEEDS").is_none();
    if in_turn || is_late { &devices::SPECS[turn..=turn] } else { &devices::SPECS[..] }
}

fn shrinks() -> bool {
    std::env::var("QUADRILLE_TEST_SHRINK").as_deref() != Ok("off")
}

#[test]
fn generated_kernels_agree_with_the_interpreter() {
    for seed in seeds(QUICK) {
        // With `--nocapture`, this names a kernel that crashes or hangs.
        println!("running seed {seed}");
        let specs = specs_for(seed);
        let Some((spec, _)) = disagreement(&tape::from_seed(seed), specs) else { continue };
        let only = std::slice::from_ref(&spec);
        let choices = tape::shrink(tape::from_seed(seed), |choices| {
            shrinks() && disagreement(choices, only).is_some_and(|found| found.0 == spec)
        });
        let kernel = generate::device_kernel(&choices, *KEEP_DENORMALS);
        let (_, problem) = disagreement(&choices, only).unwrap();
        panic!("seed {seed}, on {spec}, with {} iterations: {problem}\n{}", kernel.iterations, kernel.text);
    }
}

/// Compiles a kernel for a GPU, and returns its text after each step, and then its code.
fn trace(kernel: KernelIr) -> Vec<String> {
    let compiler = quadrille_codegen::compiler(Target::Gpu(GpuTarget::named("sm_86").unwrap()));
    let mut texts = Vec::new();
    let observer = &mut |_, kernel: &KernelIr| texts.push(kernel.text());
    let program = Program::new(kernel, observer).unwrap();
    let cpu = Target::Cpu(CpuTarget::host()).capabilities();
    Schedule::new(program.clone(), cpu, CpuOptions::default(), &Default::default(), observer).unwrap();
    let schedule =
        Schedule::new(program, compiler.capabilities(), CpuOptions::default(), &Default::default(), observer).unwrap();
    texts.push(String::from_utf8(compiler.compile(&schedule, false).unwrap().code).unwrap());
    texts
}

#[test]
fn the_text_of_a_generated_kernel_loses_nothing() {
    for seed in 0..QUICK / 5 {
        let generated = generate::device_kernel(&tape::from_seed(seed), true);
        let _turn = TURN.lock().unwrap();
        *CURRENT.lock().unwrap() =
            Some(Source { tree: generated.function.encode().leak(), module: module_path!(), slots: generated.slots });
        let lowered = oracle::lowered(describe, options(generated.fast_math, false)).unwrap();
        let kernel = KernelIr::new(lowered, Outlook { is_small: true, is_aligned: true, ..Outlook::default() });
        let mut texts = trace(kernel.clone());
        let again = trace(parse(&kernel.text()).unwrap());
        assert_eq!(again.len(), texts.len(), "seed {seed}");
        for (step, (again, text)) in again.iter().zip(&texts).enumerate() {
            let difference = again.lines().zip(text.lines()).find(|(again, line)| again != line);
            assert!(again == text, "seed {seed} compiles differently from its text, at step {step}: {difference:?}");
        }
        texts.pop();
        for text in texts {
            assert_eq!(parse(&text).unwrap().text(), text, "seed {seed}");
        }
    }
}

#[test]
fn the_quick_set_has_every_feature() {
    let texts: Vec<String> =
        (0..QUICK).map(|seed| generate::device_kernel(&tape::from_seed(seed), true).text).collect();
    for feature in [
        "block::sync",
        "atomic::max",
        "+=",
        "parity8 ^=",
        "atomic::min(&mut singles",
        "atomic::add(&mut doubles",
        "tally5[",
        "(fast_math)",
        "let result",
        "let mut fresh",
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
        "1099511627776usize } else",
    ] {
        assert!(texts.iter().filter(|text| text.contains(feature)).count() >= 3, "{feature}");
    }
}

#[test]
fn shrinking_keeps_only_what_matters() {
    let has_barrier = |choices: &[u32]| generate::device_kernel(choices, true).text.contains("block::sync");
    let choices = (0..).map(tape::from_seed).find(|choices| has_barrier(choices) && choices.len() > 200).unwrap();
    let shrunk = tape::shrink(choices.clone(), has_barrier);
    assert!(
        has_barrier(&shrunk)
            && 2 * generate::device_kernel(&shrunk, true).text.len()
                < generate::device_kernel(&choices, true).text.len()
    );
}
