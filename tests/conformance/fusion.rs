//! Consecutive loops, which may run as one, and sums along an axis, which may run as nested loops.

use quadrille::Result;
use quadrille::prelude::*;

use crate::harness::{array, assert_says, is_check};

/// This is enough for many chunks on the CPU.
const LEN: usize = 40_001;

#[kernel]
fn add(from: &Array<u32>, to: &mut Array<u32>) {
    for i in 0..to.len() {
        to[i] += from[i]; // add
    }
}

/// Only the second loop can be fused with the one before it.
#[kernel]
fn pass_on(a: &mut Array<u32>, b: &mut Array<u32>, c: &mut Array<u32>) {
    add(a, b);
    add(b, c);
    for i in 0..a.len() {
        a[i] = c[c.len() - 1 - i % c.len()];
    }
    for i in 0..c.len() {
        c[i] = 1;
    }
}

#[kernel]
fn transpose_twice(x: &mut Array<u32, 2>, y: &mut Array<u32, 2>) {
    for [i, j] in ndrange(x.shape()) {
        y[[j, i]] = x[[i, j]] + 1;
    }
    for [i, j] in ndrange(x.shape()) {
        x[[i, j]] += y[[j, i]];
    }
    for [i, j] in ndrange(x.shape()) {
        y[[i, j]] *= x[[j, i]];
    }
}

#[kernel]
fn look_up_twice(keys: &Array<usize>, x: &mut Array<usize>) {
    for i in 0..x.len() {
        x[i] = keys[keys[i]]; // earlier
    }
    for i in 0..x.len() {
        x[i] = keys[x[i] + 2]; // later
    }
}

#[kernel]
fn sum_rows(a: &Array<f32, 2>, sums: &mut Array<f32>) {
    for [i, j] in ndrange(a.shape()) {
        sums[i] += a[[i, j]];
    }
}

#[kernel]
fn sum_middle(a: &Array<i32, 3>, runs: bool, sums: &mut Array<i32, 2>, greatest: &mut Array<i32>) {
    if runs {
        for [i, j, k] in ndrange(a.shape()) {
            if a[[i, j, k]] == 3 {
                continue;
            }
            sums[[k, i + 1]] -= a[[i, j, k]];
            greatest[j] = greatest[j].max(a[[i, j, k]]);
        }
    }
}

cases! {
    fn loops_see_what_the_loops_before_them_wrote(device) {
        for [first, second, third] in [[LEN; 3], [LEN, LEN - 1, 9]] {
            let [mut a, mut b, mut c] = [first, second, third].map(|len| array(device, &Vec::from_iter(0..len as u32)));
            pass_on(device, &mut a, &mut b, &mut c)?;
            assert!(a.to_vec()?.into_iter().eq((0..first).map(|i| 3 * (third - 1 - i % third) as u32)));
            assert!(b.to_vec()?.into_iter().eq((0..second as u32).map(|i| 2 * i)));
            assert_eq!(c.to_vec()?, vec![1; third]);
        }
    }

    fn an_array_that_is_too_short_stops_the_later_loops(device) {
        let [mut a, mut b, mut c] = [8, 9, 9].map(|len| array(device, &vec![5; len]));
        assert_says(run!(device, pass_on(&mut a, &mut b, &mut c)), &["index [8]", "`a`", "@add"]);
    }

    fn loops_with_two_axes_see_what_the_loops_before_them_wrote(device) {
        let value = |[i, j]: [usize; 2]| (i * 3 + j) as u32;
        let mut x = Array::from_fn(device, [150; 2], value)?;
        let mut y = Array::zeros(device, [150; 2])?;
        transpose_twice(device, &mut x, &mut y)?;
        let product = |[i, j]: [usize; 2]| (value([j, i]) + 1) * (2 * value([j, i]) + 1);
        assert!(y.to_vec()?.into_iter().eq(ndrange([150; 2]).map(product)));
    }

    fn the_fault_of_the_earlier_loop_is_reported(device) {
        // The later loop faults at its first iteration, and the earlier one at its last.
        let mut keys = vec![0; LEN];
        keys[..2].copy_from_slice(&[1, LEN - 1]);
        let mut x = Array::zeros(device, [LEN])?;
        assert_says(run!(device, look_up_twice(&array(device, &keys), &mut x)), &["@later"]);
        keys[LEN - 2] = LEN;
        assert_says(run!(device, look_up_twice(&array(device, &keys), &mut x)), &["@earlier"]);
    }

    fn a_sum_along_an_axis_adds_its_terms_in_order(device) {
        let term = |[i, j]: [usize; 2]| 1.0 / (1 + i + 7 * j) as f32;
        let mut sums = Array::full(device, [45], 0.5)?;
        sum_rows(device, &Array::from_fn(device, [45, 130], term)?, &mut sums)?;
        // The device `check` shuffles the iterations.
        let allowed = if is_check(device) { 1e-5 } else { 0.0 };
        for (i, found) in sums.to_vec()?.into_iter().enumerate() {
            assert!((found - (0..130).fold(0.5, |sum, j| sum + term([i, j]))).abs() <= allowed, "for row {i}");
        }
    }

    fn a_few_long_sums_are_right(device) {
        let mut sums = Array::zeros(device, [2])?;
        sum_rows(device, &Array::from_fn(device, [2, 3_000], |[i, j]| (i + j % 2) as f32)?, &mut sums)?;
        assert_eq!(sums.to_vec()?, [1_500.0, 4_500.0]);
    }

    fn sums_along_different_axes_are_right(device) {
        let value = |[i, j, k]: [usize; 3]| ((i + 2 * j + 5 * k) % 7) as i32;
        let counted = |index| Some(value(index)).filter(|&value| value != 3).unwrap_or(0);
        let a = Array::from_fn(device, [5, 4, 11], value)?;
        let mut sums = Array::zeros(device, [11, 6])?;
        let mut greatest = Array::zeros(device, [4])?;
        [false, true].into_iter().try_for_each(|runs| sum_middle(device, &a, runs, &mut sums, &mut greatest))?;
        let sum = |[k, i]: [usize; 2]| if i == 0 { 0 } else { -(0..4).map(|j| counted([i - 1, j, k])).sum::<i32>() };
        assert!(sums.to_vec()?.into_iter().eq(ndrange([11, 6]).map(sum)));
        assert_eq!(greatest.to_vec()?, [6; 4]);
    }
}

#[test]
fn a_plan_says_which_loops_are_fused() -> Result<()> {
    let device = Device::open("cpu")?;
    let fused = |target: &str, lens: [usize; 3]| {
        let plan = Plan::new(target)?;
        let [mut a, mut b, mut c] = lens.map(|len| array(&device, &vec![0; len]));
        pass_on(&plan, &mut a, &mut b, &mut c)?;
        Result::Ok(Vec::from_iter(plan.loops().iter().map(|report| report.mapping.contains("fused"))))
    };
    for target in ["cpu", "sm_90"] {
        assert_eq!(fused(target, [9, 9, 9])?, [false, true, false, false], "on {target}");
        assert_eq!(fused(target, [9, 9, 8])?, [false; 4], "on {target}");
    }
    Ok(())
}

#[test]
fn a_sum_along_an_axis_has_atomics_only_if_there_are_few_long_sums() -> Result<()> {
    let device = Device::open("cpu")?;
    for target in ["cpu", "sm_90", "gfx942"] {
        let atomics = |[n, m]: [usize; 2]| {
            let plan = Plan::new(target)?;
            sum_rows(&plan, &Array::zeros(&device, [n, m])?, &mut Array::zeros(&device, [n])?)?;
            Result::Ok(plan.loops()[0].atomics)
        };
        assert_eq!([atomics([2_048, 2_048])?, atomics([2, 100_000])?], [0, 1], "on {target}");
    }
    Ok(())
}
