//! Linear algebra on the host: its numerics against nalgebra, and its names against glam.

#[macro_use]
mod same_as_glam;

mod conversions;
mod integers;
mod interpolations;
mod large;
#[path = "../common/matrices.rs"]
mod matrices;
mod names;
mod numbers;
mod operators;
mod plans;
mod rotations;
mod singular;
mod spectra;
mod swizzles;
mod systems;
mod transforms;

use quadrille::{Float, Matrix, Vector};

use self::matrices::Dense;

/// How many inputs each property is tried on. `QUADRILLE_TEST_MATRICES` asks for more.
fn count() -> usize {
    std::env::var("QUADRILLE_TEST_MATRICES").map_or(220, |count| count.parse().expect("a number"))
}

fn dense<T: Float, const R: usize, const C: usize>(m: Matrix<T, R, C>) -> Dense {
    Dense::from_fn(R, C, |row, col| m[[row, col]].to_f64())
}

fn column<T: Float, const N: usize>(v: Vector<T, N>) -> Dense {
    Dense::from_fn(N, 1, |row, _| v[row].to_f64())
}

/// Powers of two: 1, and about 1e-30 and 1e30 for `f32`, or 1e-289 and 1e289 for `f64`.
fn scales<T: Float>() -> [f64; 3] {
    let exponent = if size_of::<T>() == 4 { 100 } else { 960 };
    [0, -exponent, exponent].map(|exponent| 2_f64.powi(exponent))
}

/// Checks that an error is at most `allowed` roundings of `size`. NaN fails.
#[track_caller]
fn within<T: Float>(what: &str, error: f64, allowed: f64, size: f64, input: &Dense) {
    let unit = T::EPSILON.to_f64() * size;
    assert!(error <= allowed * unit, "{what} is off by {} epsilons, for {:?}", error / unit, input.as_slice());
}

/// Calls a function that is generic over the float and the size, for both floats and each size.
macro_rules! for_sizes {
    ($check:ident: $($n:literal)*) => {$(
        $check::<f32, $n>();
        $check::<f64, $n>();
    )*};
}
use for_sizes;
