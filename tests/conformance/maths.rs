//! The maths library gives the same bits on every device. `tests/accuracy.rs` measures them.

#[path = "../common/maths.rs"]
mod functions;

use std::sync::OnceLock;

use quadrille::Result;
use quadrille::prelude::*;

use self::functions::{Input, NAMES, apply, by_std, edges, samples, ulps};
use crate::harness::{array, assert_each};

const COUNT: usize = NAMES.len();

type Outputs<T> = [T; COUNT];

/// It has `fast_math` to show that this changes nothing. The checking device ignores it.
#[kernel(fast_math)]
fn every_function<T: Float>(inputs: &Array<Input<T>>, outputs: &mut Array<Outputs<T>>) {
    for i in 0..inputs.len() {
        #[unroll]
        for function in 0..COUNT {
            outputs[i][function] = apply(function, inputs[i]);
        }
    }
}

fn agrees_with_the_interpreter<T: Float>(device: &Device, interpreted: &OnceLock<Vec<Outputs<T>>>) -> Result<()> {
    let inputs = [edges(), samples(200)].concat();
    let outputs = |device: &Device| {
        let mut outputs = Array::zeros(device, [inputs.len()])?;
        run!(device, every_function(&array(device, &inputs), &mut outputs))?;
        outputs.to_vec()
    };
    let expected = interpreted.get_or_init(|| {
        let check = Device::open("check").unwrap();
        let mut outputs = Array::zeros(&check, [inputs.len()]).unwrap();
        every_function(&check, &array(&check, &inputs), &mut outputs).and_then(|()| outputs.to_vec()).unwrap()
    });
    for ((&input, found), expected) in inputs.iter().zip(outputs(device)?).zip(expected) {
        for (function, name) in NAMES.into_iter().enumerate() {
            let (found, expected) = (found[function], expected[function]);
            if crate::harness::may_flush(device, &(input, expected)) {
                continue;
            }
            assert_eq!(format!("{found:?}"), format!("{expected:?}"), "for {name} of {input:?}");
            // std's own error counts too.
            assert!(ulps(found, by_std(function, input)) <= 4.0, "{name} of {input:?} gives {found:?}");
        }
    }
    Ok(())
}

#[kernel]
fn forms_of_call(angle: f32, #[comptime] huge: f64, x: &Array<[f32; 2]>, found: &mut Array<([f32; 3], [f64; 4])>) {
    let (sin, cos) = angle.sin_cos();
    for i in 0..x.len() {
        let pair = x[i];
        for item in pair.iter() {
            found[i].0[0] += item.exp2();
        }
        found[i].0[1] = f32::powi(sin, 2) + cos.powi(2);
        // This compiles only if the bound is a constant. The cosine is 0.523, so it is 3.
        #[unroll]
        for _ in 0..huge.cos().acos().cos().powi(-5).ln().exp().cbrt().ceil() as usize {
            found[i].0[2] += 1.0;
        }
        found[i].1 = [huge.sin(), 1000f64.log10(), 3f64.powf(5.0), 243f64.log(3.0)];
    }
}

same_as_host!(exact_results_are_exact, (1..=10).map(|k| k as f32), |k: f32| -> [f32; 7] {
    let ten = 10u64.pow(k as u32) as f32;
    let (power, cube, sides) = ((1 << k as u32) as f32, k * k * k, (3.0 * k, 4.0 * k));
    [ten.log10(), power.log2(), cube.cbrt(), k.powf(3.0), k.powi(7), (-k).exp2(), sides.0.hypot(sides.1)]
});

fn remainders() -> impl Iterator<Item = (f64, f64)> {
    let near_multiples = (1..40).map(|k| ((f64::from(k * k * k) * 0.1).next_down(), 0.1));
    samples::<f32>(100).into_iter().map(|(x, y, _)| (x.into(), y.into())).chain(near_multiples)
}

same_as_host!(the_remainder_is_exact, remainders(), |(x, y): (f64, f64)| -> (f64, f32) {
    (x % y, x as f32 % y as f32)
});

cases! {
    fn single_precision_has_the_same_bits_everywhere(device) {
        static INTERPRETED: OnceLock<Vec<Outputs<f32>>> = OnceLock::new();
        agrees_with_the_interpreter(device, &INTERPRETED)?;
    }

    fn double_precision_has_the_same_bits_everywhere(device) {
        static INTERPRETED: OnceLock<Vec<Outputs<f64>>> = OnceLock::new();
        agrees_with_the_interpreter(device, &INTERPRETED)?;
    }

    fn functions_take_references_arguments_and_constants(device) {
        let mut found = Array::zeros(device, [1])?;
        run!(device, forms_of_call(f32::PI, 1e22, &array(device, &[[3.0, -1.0]]), &mut found))?;
        assert_each(&[()], &found.to_vec()?, |()| ([8.5, 1.0, 3.0], [-0.852_200_849_767_188_8, 3.0, 243.0, 5.0]));
    }
}

#[kernel]
fn damped_wave(x: &Array<f32>, y: &mut Array<f32>) {
    for i in 0..x.len() {
        y[i] = x[i].sin() * (-0.25 * x[i]).exp() + (1.0 + x[i] * x[i]).ln() + x[i].powf(1.5) % x[i].atan();
    }
}

#[test]
fn single_precision_is_vectorised_without_doubles() -> Result<()> {
    let (device, plan) = (Device::open("cpu")?, Plan::new("cpu")?);
    damped_wave(&plan, &Array::zeros(&device, [1])?, &mut Array::zeros(&device, [1])?)?;
    let report = &plan.loops()[0];
    assert!(report.vector_width >= 4 && !report.ir.contains("f64"), "{}\n{}", report.mapping, report.ir);
    Ok(())
}
