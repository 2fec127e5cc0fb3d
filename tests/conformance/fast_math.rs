//! What `fast_math` reaches, and what it must leave alone.

use quadrille::prelude::*;

use crate::harness::{array, assert_each, pairs};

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

#[func]
fn operations<T: Float>(a: T, b: T) -> [T; 9] {
    let huge = T::MAX * T::from_f64(0.5);
    let root = b.sqrt();
    [a / b, b.recip(), a.sqrt(), root.recip(), a / (b + b).sqrt(), a * b, a - b, a / huge, b / T::from_f64(3.0)]
}

#[kernel(fast_math)]
fn fast_operations<T: Float>(pairs: &Array<(T, T)>, out: &mut Array<[T; 9]>) {
    for i in 0..pairs.len() {
        out[i] = operations(pairs[i].0, pairs[i].1);
    }
}

#[kernel(fast_math)]
fn fast_halves(pairs: &Array<(f16, f16)>, out: &mut Array<[f16; 3]>) {
    for i in 0..pairs.len() {
        let (a, b) = pairs[i];
        out[i] = [a / b, a * b - b, a / f16::from_f32(3.0)];
    }
}

#[func]
fn over_powers_of_a_root(a: f32, s: f32) -> [f32; 4] {
    let root = s.sqrt();
    [a / (s * root), a / (root * root * root), a / (s * s * root), a / (a * root)]
}

#[kernel(fast_math)]
fn fast_powers_of_a_root(pairs: &Array<(f32, f32)>, out: &mut Array<[f32; 4]>) {
    for i in 0..pairs.len() {
        out[i] = over_powers_of_a_root(pairs[i].0, pairs[i].1);
    }
}

/// Checks that zeros, infinities and NaNs are Rust's, and that all else is close, up to both ends of the range.
fn check_special_values<T: Float>(device: &Device) -> quadrille::Result<()> {
    let denormal = T::MIN_POSITIVE * T::from_f64(1.0 / 64.0);
    let huge = T::MAX * T::from_f64(0.375);
    let values = [T::ZERO, -T::ZERO, T::ONE, T::from_f64(-2.0), denormal, huge, T::INFINITY, -T::INFINITY, T::NAN];
    let inputs = pairs(&values, &values);
    let mut out = Array::zeros(device, [inputs.len()])?;
    run!(device, fast_operations(&array(device, &inputs), &mut out))?;
    for (&(a, b), found) in inputs.iter().zip(out.to_vec()?) {
        for (k, (found, expected)) in found.into_iter().zip(operations(a, b)).enumerate() {
            let allowed = expected.abs().max(T::MIN_POSITIVE) * T::EPSILON * T::from_f64(4.0);
            let is_close = expected.is_finite() && expected != T::ZERO && (found - expected).abs() <= allowed;
            let is_same = format!("{found:?}") == format!("{expected:?}");
            let is_free = crate::harness::may_flush(device, &(a, b, expected));
            assert!(
                is_close || is_same || is_free,
                "operation {k} of {a:?} and {b:?} gives {found:?}, not {expected:?}"
            );
        }
    }
    Ok(())
}

cases! {
    fn special_values_and_the_ends_of_the_range_still_work(device) {
        check_special_values::<f32>(device)?;
        check_special_values::<f64>(device)?;
    }

    fn a_division_by_a_power_of_a_root_is_close_and_keeps_its_special_values(device) {
        let inputs = pairs(&[1.0, -0.3, 7e4], &[0.0, -0.0, 0.01, 2.5, 3e9, -1.0, f32::INFINITY, f32::NAN]);
        let mut out = Array::zeros(device, [inputs.len()])?;
        run!(device, fast_powers_of_a_root(&array(device, &inputs), &mut out))?;
        for (&(a, s), found) in inputs.iter().zip(out.to_vec()?) {
            for (k, (found, expected)) in found.into_iter().zip(over_powers_of_a_root(a, s)).enumerate() {
                let is_close = expected.is_normal() && (found / expected - 1.0).abs() <= 12.0 * f32::EPSILON;
                let is_same = format!("{found:?}") == format!("{expected:?}");
                assert!(is_close || is_same, "quotient {k} of {a:?} and {s:?} is {found:?}, not {expected:?}");
            }
        }
    }

    fn halves_stay_exact(device) {
        let values = [0.0, -0.0, 1.0, 0.7, 6e-8, 65504.0, f32::INFINITY, f32::NAN].map(f16::from_f32);
        let inputs = pairs(&values, &values);
        let mut out = Array::zeros(device, [inputs.len()])?;
        run!(device, fast_halves(&array(device, &inputs), &mut out))?;
        assert_each(&inputs, &out.to_vec()?, |(a, b)| [a / b, a * b - b, a / f16::from_f32(3.0)]);
    }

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
