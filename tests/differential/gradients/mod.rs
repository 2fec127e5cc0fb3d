//! On generated kernels, reverse mode must agree with forward mode, and forward mode with finite differences.
//!
//! Forward mode gives `J v` for a random direction `v`, and reverse mode gives `Jᵀ w` for random weights `w`. So both
//! give the number `wᵀ J v`. The test prints how many kernels were refused, and why.

mod generate;
mod helpers;

use std::collections::BTreeMap;

use quadrille::__private::{Arguments, Kernel, Source, launch, options};
use quadrille::prelude::*;
use quadrille::{Error, Result, Tangents, Tape};

use self::generate::ARRAYS;
use crate::{CURRENT, TURN, describe, devices, seeds, shrinks, tape};

/// The kernels of the quick set.
const QUICK: u64 = 18;
/// The steps of the finite differences. A kink, or the rounding of a long loop, can spoil any one of them.
const STEPS: [f64; 4] = [1e-6, 1e-8, 1e-5, 1e-10];

/// What has become of a kernel that has not failed.
#[derive(PartialEq, Eq, PartialOrd, Ord, Debug)]
enum Outcome {
    Agrees,
    /// The modes agree, but the finite differences do not even agree with each other.
    IsNotSmooth,
    IsRefused(String),
}

fn noise(seed: u64, len: usize) -> Vec<f64> {
    (0..len as u64).map(|k| (tape::scramble(seed << 32 | k) >> 11) as f64 / (1u64 << 52) as f64 - 1.0).collect()
}

/// The arguments of one run.
struct Run {
    keys: Array<usize>,
    p: f64,
    arrays: Vec<Array<f64>>,
}

impl Run {
    /// `floats` has the elements of the arrays, and then `p`.
    fn new(device: &Device, floats: &[f64]) -> Result<Self> {
        let n = floats.len() / (2 * ARRAYS.len());
        let mut keys: Vec<usize> = (0..n).collect();
        keys.sort_by_key(|&key| tape::scramble(key as u64));
        let arrays = floats.chunks_exact(2 * n).map(|own| Array::from_slice(device, [2 * n], own));
        Ok(Self {
            keys: Array::from_slice(device, [n], &keys)?,
            p: floats[floats.len() - 1],
            arrays: arrays.collect::<Result<_>>()?,
        })
    }

    fn launch(&mut self, on: &impl Launcher, fast_math: bool) -> Result<()> {
        let params = &["keys", "n", "p", "a", "b", "c"];
        let kernel = Kernel { name: "generated", params, options: options(fast_math, false), describe, identity: None };
        let mut arguments = Arguments::new(&kernel);
        arguments.add(&self.keys);
        arguments.add(self.keys.len());
        arguments.add(self.p);
        self.arrays.iter_mut().for_each(|array| arguments.add(array));
        launch(on, &kernel, &mut arguments)
    }

    /// Returns what `read` gives for each array, one after another.
    fn each(&self, read: impl Fn(&Array<f64>) -> Result<Vec<f64>>) -> Result<Vec<f64>> {
        Ok(self.arrays.iter().map(read).collect::<Result<Vec<_>>>()?.concat())
    }
}

fn is_near(found: &[f64], expected: &[f64], tolerance: f64) -> bool {
    found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance * (1.0 + b.abs()))
}

/// Returns the outcome of the current kernel, or what is wrong with it.
fn compare(device: &Device, n: usize, fast_math: bool, with_checkpoints: bool) -> Result<Result<Outcome, String>> {
    let [inputs, direction, weights] = [1, 2, 3].map(|seed| noise(seed, 2 * n * ARRAYS.len() + 1));
    let plain = |step: f64| {
        let mut run = Run::new(device, &inputs.iter().zip(&direction).map(|(x, d)| x + step * d).collect::<Vec<_>>())?;
        run.launch(device, fast_math)?;
        run.each(Array::to_vec)
    };
    let results = plain(0.0)?;

    let tangents = Tangents::new(device)?;
    let [mut forward, seeds, mut reverse, adjoints] =
        [&inputs, &direction, &inputs, &weights].map(|own| Run::new(device, own).unwrap());
    forward.arrays.iter().zip(&seeds.arrays).try_for_each(|(array, seed)| tangents.seed(array, seed))?;
    tangents.seed_parameter("p", seeds.p);
    forward.launch(&tangents, fast_math)?;
    let slopes = forward.each(|array| tangents.of(array)?.to_vec())?;

    let tape = if with_checkpoints { Tape::with_checkpoints(device) } else { Tape::new(device) }?;
    tape.watch(&reverse.arrays)?;
    tape.watch_parameter("p");
    reverse.launch(&tape, fast_math)?;
    let gradients = tape.backward_from(&reverse.arrays, &adjoints.arrays)?;
    let mut gradient = reverse.each(|array| gradients.of(array)?.to_vec())?;
    gradient.push(gradients.of_parameter("p")?);

    let difference = |step: f64| -> Result<Vec<f64>> {
        Ok(plain(step)?.iter().zip(plain(-step)?).map(|(above, below)| (above - below) / (2.0 * step)).collect())
    };
    let differences: Vec<Vec<f64>> = STEPS.into_iter().map(difference).collect::<Result<_>>()?;
    // What is not smooth can also turn a change in rounding, such as the order of a sum, into any other result.
    if !differences[1..].iter().any(|other| is_near(other, &differences[0], 1e-4)) {
        return Ok(Ok(Outcome::IsNotSmooth));
    }
    let products = |first: &[f64], second: &[f64]| first.iter().zip(second).map(|(a, b)| a * b).collect::<Vec<f64>>();
    let terms = [products(&weights, &slopes), products(&gradient, &direction)];
    let size: f64 = terms.iter().flatten().map(|term| term.abs()).sum();
    let [by_forward, by_reverse] = terms.map(|terms| terms.iter().sum::<f64>());
    let is_same = (by_forward - by_reverse).abs() <= 1e-9 * size;
    Ok(
        if !is_near(&forward.each(Array::to_vec)?, &results, 1e-9)
            || !is_near(&reverse.each(Array::to_vec)?, &results, 1e-9)
        {
            Err("differentiating has changed the results".to_owned())
        } else if !differences.iter().any(|own| is_near(&slopes, own, 1e-5)) {
            Err(format!("forward mode gives {slopes:?}, and finite differences {:?}", differences[0]))
        } else if !is_same {
            Err(format!("forward mode gives {by_forward}, and reverse mode {by_reverse}"))
        } else {
            Ok(Outcome::Agrees)
        },
    )
}

fn outcome(choices: &[u32], spec: &str, with_checkpoints: bool) -> Result<Outcome, String> {
    let kernel = generate::kernel(choices);
    let _turn = TURN.lock().unwrap();
    *CURRENT.lock().unwrap() =
        Some(Source { tree: kernel.function.encode().leak(), module: module_path!(), slots: kernel.slots });
    let device = Device::open(spec).unwrap();
    compare(&device, kernel.n, kernel.fast_math, with_checkpoints).unwrap_or_else(|error| match error {
        Error::Refused { message, .. } if message.contains("derivative") => Ok(Outcome::IsRefused(message)),
        _ => Err(error.to_string()),
    })
}

#[test]
fn generated_kernels_have_the_same_derivative_in_each_mode() {
    let mut counts = BTreeMap::<Outcome, usize>::new();
    let mut failures = Vec::new();
    for seed in seeds(QUICK) {
        println!("running seed {seed}");
        let spec = &devices::SPECS[seed as usize % devices::SPECS.len()];
        let outcome = |choices: &[u32]| outcome(choices, spec, seed % 5 == 0);
        match outcome(&tape::from_seed(seed)) {
            Ok(outcome) => *counts.entry(outcome).or_default() += 1,
            Err(first) => {
                let choices = tape::shrink(tape::from_seed(seed), |choices| shrinks() && outcome(choices).is_err());
                let kernel = generate::kernel(&choices);
                let problem = outcome(&choices).err().unwrap_or(first);
                println!("seed {seed}, on {spec}, with n = {}: {problem}\n{}", kernel.n, kernel.text);
                failures.push(seed);
            }
        }
    }
    println!("{counts:#?}");
    assert!(failures.is_empty(), "these seeds have failed: {failures:?}");
    assert!(counts[&Outcome::Agrees] * 10 >= counts.values().sum::<usize>() * 8, "{counts:?}");
}
