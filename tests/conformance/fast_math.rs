//! What `fast_math` reaches, and what it must leave alone.

use quadrille::prelude::*;

use crate::harness::{array, assert_each};

#[func]
fn square_less_one(x: f32) -> f32 {
    x * x - 1.0
}

/// Fusing changes the first result, and reassociating the others.
#[func(__exact)]
fn delicate(x: f32) -> (f32, f32, f32) {
    (square_less_one(x), x * 0.1 * 0.7, x * 0.3)
}

#[kernel(fast_math)]
fn call_delicate(x: &Array<f32>, y: &mut Array<[f32; 4]>) {
    for i in 0..x.len() {
        let (a, b, c) = delicate(x[i] * 1.1);
        y[i] = [a, b, c * 0.9, delicate(x[i]).2 - 0.3];
    }
}

#[kernel(fast_math)]
fn call_uniformly(x: &Array<f64>, y: &mut Array<f64>) {
    let shared = x[0].exp2() * 3.0;
    for i in 0..y.len() {
        y[i] = if (x[1] as f32).powi(2) > 3.0 { shared * x[1].powi(3) } else { 0.0 };
    }
}

cases! {
    fn an_exact_function_takes_uniform_values(device) {
        let mut outputs = Array::zeros(device, [70])?;
        run!(device, call_uniformly(&array(device, &[4.0, 2.0]), &mut outputs))?;
        assert_eq!(outputs.to_vec()?, [384.0; 70]);
    }

    fn an_exact_function_is_neither_changed_nor_merged_with_its_caller(device) {
        let inputs: Vec<f32> = (0..100).map(|k| 1.0 + k as f32 / 997.0).collect();
        let mut outputs = Array::zeros(device, [inputs.len()])?;
        run!(device, call_delicate(&array(device, &inputs), &mut outputs))?;
        assert_each(&inputs, &outputs.to_vec()?, |x| {
            let (a, b, c) = delicate(x * 1.1);
            [a, b, c * 0.9, delicate(x).2 - 0.3]
        });
    }
}

#[kernel(fast_math)]
fn fusable(x: &Array<f32>, y: &mut Array<[f32; 3]>) {
    for i in 0..x.len() {
        y[i][0] = square_less_one(x[i]);
        y[i][1] += x[i] * 3.0;
        y[i][2] -= x[i] * 5.0;
    }
}

#[test]
fn operators_helpers_and_updates_are_fused() -> quadrille::Result<()> {
    let (device, plan) = (Device::open("cpu")?, Plan::new("sm_86")?);
    fusable(&plan, &Array::zeros(&device, [1])?, &mut Array::zeros(&device, [1])?)?;
    let assembly = &plan.loops()[0].assembly;
    assert!(assembly.contains("fma.rn.f32") && !assembly.contains("mul.f32"), "{assembly}");
    Ok(())
}
