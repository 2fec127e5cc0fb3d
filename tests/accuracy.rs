//! Measures the maths library against more precise references, by running it on the CPU. The
//! conformance suite shows that the other devices give the same bits.
//!
//! `QUADRILLE_TEST_SAMPLES` sets the random inputs for each `f64` function. `f32` gets 100 times
//! as many. With `--nocapture` the worst errors are printed, and `--include-ignored` tries every `f32`.

#[path = "common/maths.rs"]
mod maths;

use dashu_float::FBig;
use dashu_float::round::mode::HalfEven;
use quadrille::Result;
use quadrille::prelude::*;

use self::maths::{Input, NAMES, apply, by_std, edges, last_place, samples, ulps};

type Big = FBig<HalfEven>;

const PROMISED_ULPS: f64 = 2.0;
const REFERENCE_BITS: usize = 96;

#[kernel]
fn evaluate<T: Float>(inputs: &Array<Input<T>>, outputs: &mut Array<T>, #[comptime] function: usize) {
    for i in 0..inputs.len() {
        outputs[i] = apply(function, inputs[i]);
    }
}

fn sample_count() -> usize {
    std::env::var("QUADRILLE_TEST_SAMPLES").map_or(500, |count| count.parse().expect("a number of samples"))
}

fn measure<T: Float>(inputs: &[Input<T>], error: impl Fn(usize, Input<T>, T) -> f64) -> Result<()> {
    let device = Device::open("cpu")?;
    let (given, mut found) =
        (Array::from_slice(&device, [inputs.len()], inputs)?, Array::zeros(&device, [inputs.len()])?);
    let mut failed = Vec::new();
    for (function, name) in NAMES.into_iter().enumerate() {
        evaluate(&device, &given, &mut found, function)?;
        let errors =
            inputs.iter().zip(found.to_vec()?).map(|(&input, found)| (error(function, input, found), input, found));
        let (worst, input, found) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).expect("there are inputs");
        println!("{} {name:6} {worst:.2} ULP, where {input:?} gives {found:?}", std::any::type_name::<T>());
        if !(0.0..=PROMISED_ULPS).contains(&worst) {
            failed.push(name);
        }
    }
    assert!(failed.is_empty(), "{failed:?} are out by more than {PROMISED_ULPS} ULP");
    Ok(())
}

fn big(value: f64) -> Big {
    Big::try_from(value).expect("it is finite").with_precision(REFERENCE_BITS).value()
}

fn precisely(function: usize, (x, y, n): Input<f64>) -> Big {
    let x = big(x);
    match NAMES[function] {
        "sin" => x.sin(),
        "cos" => x.cos(),
        "tan" => x.tan(),
        "asin" => x.asin(),
        "acos" => x.acos(),
        "atan" => x.atan(),
        "sinh" => x.sinh(),
        "cosh" => x.cosh(),
        "tanh" => x.min(big(100.0)).max(big(-100.0)).tanh(),
        "asinh" => x.asinh(),
        "acosh" => x.acosh(),
        "atanh" => x.atanh(),
        "exp" => x.exp(),
        "exp2" => (x * big(2.0).ln()).exp(),
        "exp_m1" => x.max(big(-100.0)).exp_m1(),
        "ln" => x.ln(),
        "ln_1p" => x.ln_1p(),
        "log2" => x.log2(),
        "log10" => x.log10(),
        "cbrt" => x.nth_root(3),
        "atan2" => x.atan2(&big(y)),
        "hypot" => x.hypot(&big(y)),
        "log" => x.ln() / big(y).ln(),
        "powf" => x.powf(&big(y)),
        _ => x.powi(n.into()),
    }
}

#[test]
fn single_precision_is_within_two_ulps() -> Result<()> {
    // The float that is nearest to a multiple of π/2.
    let hardest = (16_367_173.0 * 2f32.powi(72), 1.0, 1);
    let inputs = [edges(), vec![hardest], samples(100 * sample_count())].concat();
    measure(&inputs, |function, input, found| ulps(found, by_std(function, input)))
}

#[test]
fn double_precision_is_within_two_ulps() -> Result<()> {
    let hardest = (6_381_956_970_095_103.0 * 2f64.powi(797), 1.0, 1);
    let inputs = [edges(), vec![hardest], samples(sample_count())].concat();
    measure(&inputs, |function, input @ (x, y, _), found| {
        // Special values have no digits to get wrong, so std is a good reference for them.
        let rough = by_std(function, input);
        let y = if ["atan2", "hypot", "log", "powf"].contains(&NAMES[function]) { y } else { 1.0 };
        match [x, y, rough, found].iter().all(|value| value.is_finite() && *value != 0.0) {
            true => ((precisely(function, input) - big(found)) / big(last_place::<f64>(rough))).to_f64().value().abs(),
            false => ulps(found, rough),
        }
    })
}

#[kernel]
fn worst_of_all(worst: &mut Array<f64>, #[comptime] function: usize) {
    let mut most = 0.0f64;
    for bits in 0..=u32::MAX {
        let x = f32::from_bits(bits);
        most = most.max(ulps(apply(function, (x, 1.0, 1)), apply(function, (x as f64, 1.0, 1))));
    }
    worst[0] = most;
}

/// The reference is the library in `f64`, which the test above measures.
#[test]
#[ignore = "it takes minutes"]
fn every_single_precision_argument_is_within_two_ulps() -> Result<()> {
    let device = Device::open("cpu")?;
    let mut worst = Array::zeros(&device, [1])?;
    for (function, name) in NAMES.into_iter().take_while(|&name| name != "atan2").enumerate() {
        worst_of_all(&device, &mut worst, function)?;
        let worst = worst.to_vec()?[0];
        println!("f32 {name:6} {worst:.2} ULP, over all arguments");
        assert!(worst <= PROMISED_ULPS, "{name} is out by {worst} ULP");
    }
    Ok(())
}
