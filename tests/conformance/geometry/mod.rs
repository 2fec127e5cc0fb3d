//! Trees of boxes, of triangles and of points find what brute force finds.

mod boxes;
mod meshes;
mod points;

use quadrille::prelude::*;

/// Returns random points in the unit cube.
pub fn scattered<T: Float, const D: usize>(seed: u64, len: usize) -> Vec<Vector<T, D>> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| Vector::<T, D>::from_fn(|_| T::from_f64(random.f64()))).collect()
}

/// Returns sets of points that are empty, single, equal, spread, far from the origin, or have outliers and NaNs.
pub fn awkward_sets<T: Float, const D: usize>() -> Vec<Vec<Vector<T, D>>> {
    let spread = scattered::<T, D>(1, 70);
    let mut wild = spread[..20].to_vec();
    for (point, odd) in wild.iter_mut().step_by(4).zip([f64::NAN, f64::INFINITY, -1e15, 1e10, f64::NEG_INFINITY]) {
        point[D - 1] = T::from_f64(odd);
    }
    let far = spread[..20].iter().map(|&point| point + T::from_f64(1e5)).collect();
    vec![Vec::new(), spread[..1].to_vec(), vec![spread[0]; 19], spread, far, wild]
}

/// Returns a number that stands for an index in a sum. The sums of two sets differ unless the sets are equal.
#[func]
pub fn token(index: usize) -> u64 {
    let mixed = (index as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (mixed ^ mixed >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 16
}
