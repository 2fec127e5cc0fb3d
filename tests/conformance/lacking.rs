//! What a device may lack: `f64`, 64-bit atomics, and room for deep nests. `vulkan,features=basic` lacks the first two.

use quadrille::prelude::*;
use quadrille::{Error, Result};

use crate::harness::{array, assert_says};

#[kernel]
fn thirds(x: &mut Array<f32>) {
    for i in 0..x.len() {
        x[i] = (f64::from(x[i]) / 3.0 + 1.0) as f32; // thirds
    }
}

#[kernel]
fn lengths(x: &Array<DVec2>, out: &mut Array<DVec2>) {
    for i in 0..x.len() {
        out[i] = x[i].normalize(); // lengths
    }
}

#[kernel]
fn copy(x: &Array<f64>, out: &mut Array<f64>) {
    for i in 0..x.len() {
        out[i] = x[x.len() - 1 - i];
    }
}

#[kernel]
fn tally(keys: &Array<u32>, counts: &mut Array<u64>) {
    for i in 0..keys.len() {
        counts[keys[i] as usize] += 1; // tally
    }
}

/// Has sums of 64-bit integers and of `f32`s, which need no wide atomic and no `f64`.
#[kernel]
fn totals(x: &Array<f32>) -> (usize, f32) {
    let (mut count, mut sum) = (0, 0.0);
    for i in 0..x.len() {
        count += (i << 20) + (i as u32).isqrt() as usize;
        sum += x[i];
    }
    (count, sum)
}

/// Nests `levels` branches, none of which the compiler can turn into a select.
#[func]
fn descend(x: &mut Array<u32, 2>, i: usize, levels: usize) {
    if levels > 0 && x[[i, levels % 4]] != levels as u32 {
        descend(x, i, levels - 1);
        x[[i, 4]] += levels as u32;
    }
}

#[kernel]
fn nest(x: &mut Array<u32, 2>, #[comptime] levels: usize) {
    for i in 0..x.shape()[0] {
        descend(x, i, levels);
    }
}

/// Checks that a call succeeds if the device has what it needs, and is refused with these words otherwise.
#[track_caller]
fn runs_if(has_it: bool, outcome: Result<()>, parts: &[&str]) -> Result<bool> {
    if has_it {
        return outcome.map(|()| true);
    }
    assert!(matches!(assert_says(outcome, parts), Error::Refused { .. }));
    Ok(false)
}

cases! {
    fn doubles_are_computed_or_refused_at_the_users_line(device) {
        let has_f64 = device.limits().has_f64;
        let mut x = array(device, &[3.0, 6.0]);
        let ran = runs_if(has_f64, thirds(device, &mut x), &["`f64`, which the device lacks", "@thirds"])?;
        assert_eq!(x.to_vec()?, if ran { [2.0, 3.0] } else { [3.0, 6.0] });
        let mut out = Array::zeros(device, [1])?;
        let ran = runs_if(has_f64, lengths(device, &array(device, &[dvec2(0.0, 2.0)]), &mut out), &["@lengths"])?;
        assert_eq!(out.to_vec()?, [if ran { DVec2::Y } else { DVec2::ZERO }]);
    }

    fn doubles_are_copied_everywhere(device) {
        let mut out = Array::zeros(device, [2])?;
        copy(device, &array(device, &[0.1, 1e300]), &mut out)?;
        assert_eq!(out.to_vec()?, [1e300, 0.1]);
    }

    fn wide_atomics_run_or_are_refused(device) {
        let mut counts = Array::zeros(device, [2])?;
        let outcome = tally(device, &array(device, &[1, 0, 1]), &mut counts);
        let ran = runs_if(device.limits().has_wide_atomics, outcome, &["64-bit atomic on `counts`", "@tally"])?;
        assert_eq!(counts.to_vec()?, if ran { [1, 2] } else { [0, 0] });
    }

    fn reductions_need_neither(device) {
        let count = (0..100_000usize).map(|i| (i << 20) + i.isqrt()).sum();
        assert_eq!(totals(device, &Array::full(device, [100_000], 0.5)?)?, (count, 50_000.0));
    }

    fn a_deep_nest_is_right_or_refused(device) {
        for levels in [30, 100] {
            let stops = [0, 3, 22, 29, 97];
            let mut x = Array::from_fn(device, [stops.len(), 5], |[i, k]| if k < 4 { stops[i] } else { 0 })?;
            let outcome = nest(device, &mut x, levels);
            if levels > 72 && device.to_string().contains("llvmpipe") {
                assert_says(outcome, &["lavapipe gives wrong results beyond 72"]);
                continue;
            }
            outcome?;
            let sum = |stop: u32| (1..=levels as u32).rev().take_while(|&level| level != stop).sum::<u32>();
            assert!(x.to_vec()?.into_iter().skip(4).step_by(5).eq(stops.map(sum)));
        }
    }
}
