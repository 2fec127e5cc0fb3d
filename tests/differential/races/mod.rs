//! Generated kernels, of which about half race, must give what the serial loop gives or else an error.
//!
//! A kernel that races must be refused or must fault. One that does not must never fault. It may be refused only if it
//! races on other arguments, and the test counts how often that happens.

mod generate;
mod kernel;
mod program;

use quadrille::__private::{Arguments, Kernel, Source, launch, options};
use quadrille::prelude::*;
use quadrille::{Error, Result};

use self::program::{Inputs, Name, Program, Run, initial};
use crate::{CURRENT, TURN, describe, seeds, specs_for, tape};

/// What has happened in a run of the test.
#[derive(Debug, Default)]
struct Tally {
    kernels: usize,
    kernels_that_race: usize,
    /// Kernels that were refused, and that race on some input that was tried.
    refused: usize,
    /// Kernels that were refused, although they race on none of the three inputs that they were made with.
    refused_for_other_inputs: usize,
    /// Kernels that were refused, and whose accesses stand in a loop that is empty for those inputs.
    refused_with_empty_loops: usize,
    launches: usize,
    faults: usize,
}

/// Launches the current kernel, and returns the array in row-major order and then `out`.
fn launch_on<const RANK: usize>(
    device: &Device,
    inputs: &Inputs,
    run: &Run,
    shape: [usize; 2],
) -> Result<[Vec<usize>; 2]> {
    let start: Vec<usize> = (0..shape[0] * shape[1]).map(|k| initial([k / shape[1], k % shape[1]])).collect();
    let keys = Array::from_slice(device, [inputs.keys.len()], &inputs.keys)?;
    let mut array = Array::<usize, RANK>::from_slice(device, std::array::from_fn(|axis| shape[axis]), &start)?;
    let mut out = Array::<usize>::zeros(device, [run.out.len()])?;
    let kernel = Kernel { name: "generated", params: &[], options: options(false, false), describe, identity: None };
    let mut arguments = Arguments::new(&kernel);
    arguments.add(&keys);
    inputs.values[Name::N as usize..].iter().for_each(|&value| arguments.add(value));
    arguments.add(&mut array);
    arguments.add(&mut out);
    launch(device, &kernel, &mut arguments)?;
    drop(arguments);
    device.sync()?;
    Ok([array.to_vec()?, out.to_vec()?])
}

/// Judges one launch, and returns whether the kernel was refused.
fn judge(device: &Device, program: &Program, inputs: &Inputs, run: &Run, tally: &mut Tally) -> Result<bool, String> {
    let shape = [0, 1].map(|axis| 1 + run.elements.keys().map(|at| at[axis]).max().unwrap_or(0));
    let launch = if program.rank == 1 { launch_on::<1> } else { launch_on::<2> };
    // Only the checking device must find a race within a block.
    let watched = program.block_dim.filter(|_| !device.to_string().starts_with("check")).unwrap_or(1);
    tally.launches += 1;
    match launch(device, inputs, run, shape) {
        Err(Error::Refused { message, .. }) if message.starts_with("data race") => return Ok(true),
        Err(Error::Fault { message, .. }) if message.starts_with("data race") && run.races(watched) => {
            tally.faults += 1
        }
        Err(error) => return Err(error.to_string()),
        Ok(_) if run.races(watched) => return Err("the race went unnoticed".to_owned()),
        Ok(_) if run.races(1) => {}
        Ok([_, out]) if out != run.out => return Err(format!("`out` is {out:?}, not {:?}", run.out)),
        Ok([array, _]) => {
            let mut elements = array.iter().enumerate().map(|(k, &value)| ([k / shape[1], k % shape[1]], value));
            if let Some((at, value)) = elements.find(|&(at, value)| !run.may_leave(at, value)) {
                return Err(format!("`a` has {value} at {at:?}"));
            }
        }
    }
    Ok(false)
}

/// Returns whether a program races once its loops are long enough, for some stride and colour.
fn can_race(program: &Program, inputs: &Inputs) -> bool {
    let races = |k: usize| {
        let mut inputs = inputs.clone();
        inputs.values[Name::N as usize..=Name::C as usize].copy_from_slice(&[
            6 + k % 2 * 6,
            4 + k / 2 % 2 * 2,
            k / 4 % 8,
            k / 32,
        ]);
        // If it panics instead, it has no result to lose.
        program.run(&inputs).is_none_or(|run| run.races(1))
    };
    (0..64).any(races)
}

fn try_kernel(choices: &[u32], specs: &[String], tally: &mut Tally) -> Result<(), String> {
    let (program, inputs) = generate::program(choices);
    let runs: Vec<(&Inputs, Run)> = inputs.iter().filter_map(|inputs| Some((inputs, program.run(inputs)?))).collect();
    if runs.is_empty() {
        return Ok(());
    }
    let (function, slots, text) = kernel::kernel(&program);
    let _turn = TURN.lock().unwrap();
    *CURRENT.lock().unwrap() = Some(Source { tree: function.encode().leak(), module: module_path!(), slots });
    let mut refusals = Vec::new();
    for spec in specs {
        let device = Device::open(spec).unwrap();
        for (inputs, run) in &runs {
            let context =
                |problem| format!("on {spec}: {problem}\n{text}\nn, m, s, c, big = {:?}", &inputs.values[3..]);
            refusals.push(judge(&device, &program, inputs, run, tally).map_err(context)?);
        }
    }
    let races = runs.iter().any(|(_, run)| run.races(1));
    tally.kernels += 1;
    tally.kernels_that_race += usize::from(races);
    match (refusals.contains(&true), races) {
        (false, _) => {}
        (true, true) => tally.refused += 1,
        (true, false) if can_race(&program, runs[0].0) => tally.refused_for_other_inputs += 1,
        (true, false) if runs.iter().all(|(_, run)| run.elements.is_empty()) => tally.refused_with_empty_loops += 1,
        (true, false) => return Err(format!("a right kernel is refused\n{text}")),
    }
    Ok(())
}

#[test]
fn generated_kernels_race_loudly_or_not_at_all() {
    let mut tally = Tally::default();
    for seed in seeds(crate::QUICK) {
        println!("running seed {seed}");
        let mut specs = specs_for(seed).to_vec();
        specs.extend((!specs.iter().any(|spec| spec == "check")).then(|| "check".to_owned()));
        if let Err(problem) = try_kernel(&tape::from_seed(seed), &specs, &mut tally) {
            let fails = |choices: &[u32]| try_kernel(choices, &specs, &mut Tally::default()).err();
            let choices = tape::shrink(tape::from_seed(seed), |choices| crate::shrinks() && fails(choices).is_some());
            panic!("seed {seed}, {}", fails(&choices).unwrap_or(problem));
        }
    }
    println!("{tally:?}");
    assert!(tally.faults > 0 && tally.kernels_that_race < tally.kernels, "{tally:?}");
}
