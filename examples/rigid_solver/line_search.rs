//! Finds the minimum of the cost of `newton.rs` along the line `a + step * direction`.
//!
//! This is Newton's method again, in one dimension. The cost's slope has a kink wherever a row starts or stops pushing,
//! which could make the method go round in circles. So the search keeps an interval around the answer, and halves that
//! interval whenever a guess falls outside it.

use quadrille::prelude::*;

const MAX_GUESSES: u32 = 30;
/// The search stops when the cost's slope has shrunk by this factor.
const TOLERANCE: f64 = 1e-6;

/// A row's term of the cost, which is `½ weight * max(0, shortfall - step * rate)²`.
#[derive(Clone, Copy, Default, KernelValue)]
pub struct Term {
    pub weight: f64,
    pub shortfall: f64,
    pub rate: f64,
}

/// Returns the best step. `first_slope` is the cost's slope at a step of zero, and `mass_curvature` is the part of the
/// cost's second derivative that comes from the mass matrix.
#[func]
pub fn line_search(first_slope: f64, mass_curvature: f64, terms: &[Term]) -> f64 {
    let mut low = 0.0;
    let mut high = f64::INFINITY;
    let mut step = 1.0;
    for _ in 0..MAX_GUESSES {
        let mut slope = first_slope + step * mass_curvature;
        let mut curvature = mass_curvature;
        for &Term { weight, shortfall, rate } in terms {
            let left = shortfall - step * rate;
            slope += weight * rate * (shortfall.max(0.0) - left.max(0.0));
            if left > 0.0 {
                curvature += weight * rate * rate;
            }
        }
        if slope.abs() <= TOLERANCE * first_slope.abs() {
            break;
        }
        if slope < 0.0 {
            low = step
        } else {
            high = step
        }
        let guess = step - slope / curvature;
        step = if (low..high).contains(&guess) { guess } else { low.midpoint(high) };
    }
    step
}
