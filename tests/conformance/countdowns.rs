//! Loops whose counts differ between environments. On the CPU, lanes that count down wait for each other at the start.

use quadrille::prelude::*;
use quadrille::{Layout, Result};

use crate::harness::{array, assert_says};

const ROW: usize = 12;

/// Makes `x[i]` depend on all that came before it, so that any other order gives another result.
#[func]
fn stir(x: &mut [u32], i: usize, carried: &mut u32) {
    *carried = carried.wrapping_mul(31).wrapping_add(x[i]);
    x[i] = *carried;
}

#[func]
fn count_down(n: i32, x: &mut [u32]) {
    let len = n.max(0) as usize;
    let mut carried = 1;
    for i in (0..len).rev() {
        for j in (i + 1..len).rev() {
            stir(x, j, &mut carried);
        }
        if x[i].is_multiple_of(3) {
            continue;
        }
        stir(x, i, &mut carried);
    }
    for i in (2..=n).rev() {
        stir(x, (i - 2) as usize, &mut carried);
    }
    for i in (1..=len as u32 as usize).rev() {
        stir(x, i - 1, &mut carried);
    }
    for k in 0..n {
        stir(x, (n - k - 1) as usize, &mut carried);
    }
    for k in 0..len / 2 {
        stir(x, 2 * (len / 2 - k) - 1, &mut carried);
    }
    for i in ROW.saturating_sub(len)..ROW {
        for j in ROW.saturating_sub(len)..i {
            stir(x, j, &mut carried);
        }
        stir(x, i, &mut carried);
    }
    // These have an index that counts up too, and a break.
    for (k, i) in (0..len).rev().enumerate() {
        x[k] ^= x[i] >> 1;
    }
    for i in (0..len).rev() {
        stir(x, i, &mut carried);
        if carried.is_multiple_of(4) {
            break;
        }
    }
    x[0] ^= carried;
}

#[kernel]
fn count_all_down(counts: &Array<i32>, x: &mut Array<u32, 2>) {
    for env in 0..counts.len() {
        if env % 5 != 3 {
            count_down(counts[env], x.row_mut(env));
        }
    }
}

#[kernel]
fn substitute_back(rows: &Array<u32>, matrices: &Array<f32, 3>, x: &mut Array<f32, 2>) {
    for env in 0..rows.len() {
        let n = rows[env] as usize;
        for _ in 0..8 {
            for i in (0..n).rev() {
                let known: f32 = (i + 1..n).map(|j| matrices[[env, i, j]] * x[[env, j]]).sum();
                x[[env, i]] = (x[[env, i]] - known) / matrices[[env, i, i]];
            }
        }
    }
}

#[kernel(fast_math)]
fn sweep_until_settled(rows: &Array<u32>, matrices: &Array<f32, 3>, x: &mut Array<f32, 2>) {
    for env in 0..rows.len() {
        let n = rows[env] as usize;
        let mut change = 1.0f32;
        while change > 1e-5 {
            change = 0.0;
            for i in 0..n {
                let residual = 1.0 - (0..n).map(|j| matrices[[env, i, j]] * x[[env, j]]).sum::<f32>();
                x[[env, i]] += residual / matrices[[env, i, i]];
                change = change.max(residual.abs());
            }
        }
    }
}

cases! {
    fn each_environment_keeps_its_order(device) {
        let mut counts = Vec::from_iter((0..43).map(|env| env * 7 % 15 - 2));
        // An environment that skips the loops must not make the others wait for its count.
        counts[8] = i32::MAX;
        for layout in [Layout::row_major(), Layout::column_major()] {
            let mut x = Array::from_fn_with_layout(device, [counts.len(), ROW], layout, |[env, i]| (env * ROW + i) as u32)?;
            let mut expected = x.to_vec()?;
            count_all_down(device, &array(device, &counts), &mut x)?;
            for (env, row) in expected.chunks_mut(ROW).enumerate().filter(|(env, _)| env % 5 != 3) {
                count_down(counts[env], row);
            }
            assert_eq!(x.to_vec()?, expected);
        }
    }

    fn a_start_past_the_end_is_a_fault(device) {
        let counts = Vec::from_iter((0..43).map(|env| if env == 20 { 1_000_000_007 } else { env % 9 }));
        let mut x = Array::zeros(device, [counts.len(), ROW])?;
        assert_says(run!(device, count_all_down(&array(device, &counts), &mut x)), &["1000000006"]);
    }
}

#[test]
fn solvers_whose_sizes_differ_run_in_lanes() -> Result<()> {
    let device = Device::open("cpu")?;
    let (rows, matrices) = (Array::zeros(&device, [64])?, Array::zeros(&device, [64, 32, 32])?);
    let mut x = Array::zeros(&device, [64, 32])?;
    // With four lanes, scalar code is estimated to be as fast.
    for spec in ["cpu,threads=2,lanes=8", "cpu,threads=2,lanes=16"] {
        let plan = Plan::new(spec)?;
        substitute_back(&plan, &rows, &matrices, &mut x)?;
        sweep_until_settled(&plan, &rows, &matrices, &mut x)?;
        let mappings = Vec::from_iter(plan.loops().iter().map(|own| own.mapping.clone()));
        let copies = |mapping: &String| {
            mapping.starts_with("lanes along axis 0, in transposed copies of the rows of `matrices`, `x`")
        };
        assert!(mappings.len() == 2 && mappings.iter().all(copies), "on {spec}: {mappings:?}");
    }
    Ok(())
}
