//! Kernels that call kernels.

use quadrille::prelude::*;

use crate::harness::array;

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

cases! {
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
