//! Derivatives of whole launches, and derivatives inside kernels.

/// Returns numbers from -1 to 1 that have no pattern.
pub fn noise(seed: u64, len: usize) -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| 2.0 * random.f64() - 1.0).collect()
}

pub fn dot(first: &[f64], second: &[f64]) -> f64 {
    first.iter().zip(second).map(|(a, b)| a * b).sum()
}

#[track_caller]
pub fn assert_near(found: &[f64], expected: &[f64], tolerance: f64) {
    let size = expected.iter().fold(1.0, |most: f64, own| most.max(own.abs()));
    let is_near =
        found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance * size);
    assert!(is_near, "found {found:?}\nexpected {expected:?}");
}

/// Defines a case from launches that change the arrays `x` and `y`, of which `x` starts as `$inputs`. Both modes must give
/// the results of the plain launches, and derivatives that agree with finite differences.
macro_rules! launches_agree {
    ($name:ident, $inputs:expr, |$on:ident, $x:ident, $y:ident| $body:block) => {
        cases! {
            fn $name(device) {
                use crate::gradients::{assert_near, dot};
                use crate::harness::array;

                fn launches($on: &impl Launcher, $x: &mut Array<f64>, $y: &mut Array<f64>) -> quadrille::Result<()> $body

                let inputs: Vec<f64> = $inputs.to_vec();
                let len = inputs.len();
                let start = |values: &[f64]| (array(device, values), array(device, &noise(1, len)));
                let both = |x: &Array<f64>, y: &Array<f64>| [x.to_vec().unwrap(), y.to_vec().unwrap()].concat();
                let plain = |values: &[f64]| {
                    let (mut x, mut y) = start(values);
                    launches(device, &mut x, &mut y).unwrap();
                    both(&x, &y)
                };
                let results = plain(&inputs);
                let weights = noise(2, 2 * len);
                let direction = noise(3, len);
                let moved = |step: f64| plain(&inputs.iter().zip(&direction).map(|(x, d)| x + step * d).collect::<Vec<_>>());
                let slopes: Vec<f64> = moved(1e-6).iter().zip(moved(-1e-6)).map(|(above, below)| (above - below) / 2e-6).collect();
                assert!(slopes[len..].iter().any(|&slope| slope != 0.0));

                let tangents = quadrille::Tangents::new(device)?;
                let (mut x, mut y) = start(&inputs);
                tangents.seed(&x, &array(device, &direction))?;
                launches(&tangents, &mut x, &mut y)?;
                assert_near(&both(&x, &y), &results, 1e-12);
                assert_near(&both(&tangents.of(&x)?, &tangents.of(&y)?), &slopes, 1e-6);

                for tape in [quadrille::Tape::new(device)?, quadrille::Tape::with_checkpoints(device)?] {
                    let (mut x, mut y) = start(&inputs);
                    tape.watch(&x)?;
                    launches(&tape, &mut x, &mut y)?;
                    let adjoints = [&array(device, &weights[..len]), &array(device, &weights[len..])];
                    let gradient = tape.backward_from(&[&x, &y], &adjoints)?.of(&x)?.to_vec()?;
                    assert_near(&[dot(&gradient, &direction)], &[dot(&weights, &slopes)], 1e-6);
                    assert_near(&both(&x, &y), &results, 1e-12);
                }
            }
        }
    };
}

/// Does the same for the body of one kernel, which also gets the length of the arrays.
macro_rules! kernel_agrees {
    ($name:ident, $inputs:expr, |$x:ident, $y:ident, $n:pat_param| $body:block) => {
        launches_agree!($name, $inputs, |on, x, y| {
            #[kernel]
            fn subject($x: &mut Array<f64>, $y: &mut Array<f64>, $n: usize) $body

            let len = x.len();
            subject(on, x, y, len)
        });
    };
}

mod blocks;
mod in_kernels;
mod language;
mod library;
mod reported;
mod rules;
mod structures;
mod tapes;
