//! The rounds of conjugate gradients and of BiCGSTAB.
//!
//! Each takes `vectors`, whose first is the residual, and the square of that residual's length. It stops when that square is at
//! most `goal`, and returns how it has ended and after how many rounds.

use super::Status;
use crate::prelude::*;
use crate::sparse::{Operator, Unknown};

#[kernel]
pub(super) fn map<V: Unknown, A: Operator<V> + KernelArgs>(
    a: &A,
    x: &Array<V>,
    y: &mut Array<V>,
    #[comptime] is_transposed: bool,
) {
    if is_transposed {
        a.apply_transposed(x, y);
    } else {
        a.apply(x, y);
    }
}

#[kernel]
fn inner<V: Unknown>(x: &Array<V>, y: &Array<V>) -> f64 {
    let mut sum = 0.0;
    for i in 0..x.len() {
        sum += V::inner(x[i], y[i]);
    }
    sum
}

/// Moves `x` by `length` times `direction`, whose product with the matrix is `image`. Returns the new square of the residual.
#[kernel]
fn advance<V: Unknown>(
    x: &mut Array<V>,
    residual: &mut Array<V>,
    length: f64,
    direction: &Array<V>,
    image: &Array<V>,
) -> f64 {
    let mut squares = 0.0;
    for i in 0..x.len() {
        x[i] += V::scaled(direction[i], length);
        residual[i] = residual[i] - V::scaled(image[i], length);
        squares += V::inner(residual[i], residual[i]);
    }
    squares
}

/// Returns why a step of the length `above / below` cannot be taken, if it cannot.
#[func]
fn obstacle(above: f64, below: f64) -> Option<Status> {
    if !above.is_finite() || !below.is_finite() {
        Some(Status::NotFinite)
    } else if above == 0.0 || !(above / below).is_finite() {
        Some(Status::Breakdown)
    } else {
        None
    }
}

#[func]
fn ending(obstacle: Option<Status>, squares: f64, goal: f64) -> Status {
    obstacle.unwrap_or(if squares <= goal { Status::Converged } else { Status::OutOfRounds })
}

#[kernel]
pub(super) fn conjugate_gradients<V: Unknown, A: Operator<V> + KernelArgs, P: Operator<V> + KernelArgs>(
    a: &A,
    preconditioner: &P,
    x: &mut Array<V>,
    vectors: &mut [Array<V>],
    first_squares: f64,
    goal: f64,
    max_rounds: u32,
) -> (Status, u32) {
    let [residual, direction, image] = vectors else { unreachable!() };
    let mut squares = first_squares;
    let mut last_rho = 1.0;
    let mut rounds = 0;
    let mut stop = None;
    #[repeat]
    for round in 0..max_rounds {
        if squares <= goal {
            break;
        }
        preconditioner.apply(residual, image);
        let rho = inner(residual, image);
        let beta = rho / last_rho;
        for i in 0..x.len() {
            direction[i] = if round == 0 { image[i] } else { image[i] + V::scaled(direction[i], beta) };
        }
        a.apply(direction, image);
        let curvature = inner(direction, image);
        stop = obstacle(rho, curvature);
        if stop.is_some() {
            break;
        }
        squares = advance(x, residual, rho / curvature, direction, image);
        last_rho = rho;
        rounds += 1;
    }
    (ending(stop, squares, goal), rounds)
}

#[kernel]
pub(super) fn bicgstab<V: Unknown, A: Operator<V> + KernelArgs, P: Operator<V> + KernelArgs>(
    a: &A,
    preconditioner: &P,
    x: &mut Array<V>,
    vectors: &mut [Array<V>],
    first_squares: f64,
    goal: f64,
    max_rounds: u32,
    #[comptime] is_transposed: bool,
) -> (Status, u32) {
    let [residual, shadow, direction, image, step, step_image] = vectors else { unreachable!() };
    let mut squares = first_squares;
    let mut shadow_squares = 0.0;
    let [mut last_rho, mut alpha, mut omega] = [1.0; 3];
    let mut rounds = 0;
    let mut stop = None;
    #[repeat]
    for round in 0..max_rounds {
        if squares <= goal {
            break;
        }
        // Once the residual is at a right angle to its shadow, the method starts again. That is common if `b` is mostly zeros.
        let product = inner(shadow, residual);
        let restarts = round == 0
            || product.abs() <= V::PRECISION * V::PRECISION.sqrt() * (squares.sqrt() * f64::sqrt(shadow_squares));
        let rho = if restarts { squares } else { product };
        shadow_squares = if restarts { squares } else { shadow_squares };
        let beta = (rho / last_rho) * (alpha / omega);
        for i in 0..x.len() {
            if restarts {
                (shadow[i], direction[i]) = (residual[i], residual[i]);
            } else {
                direction[i] = residual[i] + V::scaled(direction[i] - V::scaled(image[i], omega), beta);
            }
        }
        preconditioner.apply(direction, step);
        map(a, step, image, is_transposed);
        let slope = inner(shadow, image);
        stop = obstacle(rho, slope);
        if stop.is_some() {
            break;
        }
        (last_rho, alpha) = (rho, rho / slope);
        squares = advance(x, residual, alpha, step, image);
        rounds += 1;
        if squares <= goal {
            break;
        }
        preconditioner.apply(residual, step);
        map(a, step, step_image, is_transposed);
        let above = inner(step_image, residual);
        let below = inner(step_image, step_image);
        stop = obstacle(above, below);
        if stop.is_some() {
            break;
        }
        omega = above / below;
        squares = advance(x, residual, omega, step, step_image);
    }
    (ending(stop, squares, goal), rounds)
}
