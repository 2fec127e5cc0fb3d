//! Kernels that call kernels.

use quadrille::prelude::*;

use crate::harness::{array, assert_says};

#[kernel]
fn scale<T: Number>(x: &mut Array<T>, factor: T) {
    if factor == T::ZERO {
        return;
    }
    for i in 0..x.len() {
        x[i] *= factor;
    }
}

#[kernel]
fn add_sum(x: &Array<f32>, total: &mut Array<f32>, #[comptime] threads: usize) {
    let mut sum = 0.0;
    #[block_dim(threads)]
    for i in 0..x.len() {
        let mut tile = SharedArray::<f32>::new([threads]);
        tile[block::thread_idx()] = x[i];
        block::sync();
        sum += tile[0];
    }
    total[0] += sum;
}

#[kernel]
fn substep(x: &mut Array<f32>, total: &mut Array<f32>, factor: f32) {
    scale(x, factor);
    add_sum(x, total, 2)
}

#[kernel]
fn substeps(x: &mut Array<f32>, total: &mut Array<f32>) {
    #[unroll]
    for k in 0..3 {
        substep(x, total, k as f32);
    }
    if total[0] > 0.0 {
        scale::<f32>(x, total[0]);
    }
    #[serial]
    for _ in 0..2 {
        scale(total, 0.5);
    }
}

/// Smooths `from` into `to`, and adds the sum of its results to `total`. It has a local array that lies in scratch memory.
#[kernel]
fn smooth(to: &mut Array<u32>, from: &Array<u32>, weight: u32, total: &mut Array<u32>) {
    let mut sum = 0;
    for i in 1..to.len() - 1 {
        let mut recent = [0; 300];
        recent[i % 300] = weight * from[i];
        to[i] = (from[i - 1] + from[i + 1] + recent[from[i] as usize % 300] + recent[i % 300]) % 1000;
        sum += to[i];
    }
    total[0] += sum;
}

#[kernel]
fn smooth_around([a, b, c]: &mut [Array<u32>; 3], weights: [u32; 3], total: &mut Array<u32>) {
    smooth(b, a, weights[0], total);
    smooth(c, b, weights[1], total);
    smooth(a, c, weights[2], total);
}

cases! {
    fn each_call_of_a_kernel_has_its_own_arguments(device) {
        let start: Vec<u32> = (0..500).map(|k| k * k % 307).collect();
        let mut together = [(); 3].map(|()| array(device, &start));
        let [mut a, mut b, mut c] = [(); 3].map(|()| array(device, &start));
        let mut totals = [(); 2].map(|()| array(device, &[0]));
        run!(device, smooth_around(&mut together, [2, 3, 5], &mut totals[0]))?;
        smooth(device, &mut b, &a, 2, &mut totals[1])?;
        smooth(device, &mut c, &b, 3, &mut totals[1])?;
        smooth(device, &mut a, &c, 5, &mut totals[1])?;
        for (found, expected) in together.iter().chain(&totals[..1]).zip([&a, &b, &c, &totals[1]]) {
            assert_eq!(found.to_vec()?, expected.to_vec()?);
        }
    }

    fn a_fault_in_a_later_call_names_that_calls_array(device) {
        #[kernel]
        fn smooth_twice(first: &mut Array<u32>, second: &mut Array<u32>, third: &mut Array<u32>, total: &mut Array<u32>) {
            smooth(second, first, 1, total);
            smooth(third, second, 1, total);
        }

        let [mut first, mut second, mut third] = [40, 40, 41].map(|len| array(device, &vec![1; len]));
        let outcome = run!(device, smooth_twice(&mut first, &mut second, &mut third, &mut array(device, &[0])));
        assert_says(outcome, &["index [40] is out of bounds for `second`"]);
    }

    fn kernels_are_called_in_order(device) {
        let (mut x, mut total) = (array(device, &[1.0, 2.0, 3.0]), array(device, &[0.0]));
        run!(device, substeps(&mut x, &mut total))?;
        assert_eq!((x.to_vec()?, total.to_vec()?), (vec![40.0, 80.0, 120.0], vec![5.0]));
    }
}

#[test]
fn each_loop_of_a_called_kernel_has_its_own_shared_memory() -> quadrille::Result<()> {
    let (cpu, plan) = (Device::open("cpu")?, Plan::new("sm_86")?);
    substeps(&plan, &mut array(&cpu, &[0.0]), &mut array(&cpu, &[0.0]))?;
    assert_eq!(plan.loops().iter().map(|each| each.shared_bytes).collect::<Vec<_>>(), [8, 0, 8, 0, 8, 0]);
    Ok(())
}
