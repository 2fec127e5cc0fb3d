//! Finds the acceleration and the constraint forces, by Newton's method with a line search.
//!
//! The acceleration `a` is the minimum of this cost, whose sum has a term for each row of `constraints.rs`:
//!
//! ```text
//! ½ aᵀ M a - aᵀ (applied - bias) + Σ ½ weight * max(0, target - J a)²
//! ```
//!
//! The cost is convex, and its gradient is the force that the equation of motion leaves unbalanced. The cost is
//! quadratic as long as the same rows push. So once the solver has found those rows, one more step gives the minimum.

use quadrille::prelude::*;

use crate::constraints::Constraints;
use crate::dense::{dot, factor, local_copy, solve};
use crate::dynamics::Dynamics;
use crate::line_search::{Term, line_search};
use crate::model::Model;

const MAX_ITERATIONS: u32 = 50;
/// The solver stops when `Report::residual` is below this.
const TOLERANCE: f64 = 1e-11;

#[derive(Clone, Copy, KernelValue)]
pub struct Report {
    pub iterations: u32,
    /// The unbalanced force, as a share of the forces that act.
    pub residual: f64,
}

/// The first axis of each array is the environment.
#[derive(KernelArgs)]
pub struct Solution {
    /// The force of each row.
    pub forces: Array<f64, 2>,
    pub reports: Array<Report>,
    #[comptime]
    max_rows: usize,
}

impl Solution {
    pub fn new(device: &Device, constraints: &Constraints) -> quadrille::Result<Self> {
        let [envs, max_rows] = constraints.rows.shape();
        Ok(Self { forces: Array::zeros(device, [envs, max_rows])?, reports: Array::zeros(device, [envs])?, max_rows })
    }
}

/// Improves `acceleration`, which holds the result of the last time step, until the forces balance.
#[kernel]
pub fn solve_constraints(
    model: &Model,
    dynamics: &Dynamics,
    constraints: &Constraints,
    acceleration: &mut Array<f64, 2>,
    solution: &mut Solution,
) {
    let n = model.dof_count;
    for env in 0..solution.reports.len() {
        let mass = dynamics.mass.row(env);
        let jacobian = constraints.jacobian.row(env);
        let rows = &constraints.rows.row(env)[..constraints.counts[env]];
        let forces = solution.forces.row_mut(env);
        let a = acceleration.row_mut(env);

        let mut iterations = 0;
        solution.reports[env] = loop {
            // `unbalanced` is the negative of the gradient.
            let mut unbalanced = LocalArray::full([n], 0.0);
            let mut scale = f64::MIN_POSITIVE;
            for i in 0..n {
                let parts = [dynamics.applied[[env, i]], -dynamics.bias[[env, i]], -dot(mass.row(i), a)];
                unbalanced[i] = parts.iter().sum();
                scale += dot(&parts, &parts);
            }
            let mut shortfalls = LocalArray::full([solution.max_rows], 0.0);
            for (r, row) in rows.iter().enumerate() {
                shortfalls[r] = row.target - dot(jacobian.row(r), a);
                forces[r] = row.weight * shortfalls[r].max(0.0);
                scale += forces[r].powi(2);
                for i in 0..n {
                    unbalanced[i] += jacobian[[r, i]] * forces[r];
                }
            }
            let residual = (dot(&unbalanced, &unbalanced) / scale).sqrt();
            if residual < TOLERANCE || iterations == MAX_ITERATIONS {
                break Report { iterations, residual };
            }

            let mut hessian = local_copy(mass, n);
            for (r, row) in rows.iter().enumerate() {
                if shortfalls[r] > 0.0 {
                    add_outer_product(&mut hessian, jacobian.row(r), row.weight);
                }
            }
            factor(&mut hessian);
            let direction = solve(&hessian, &unbalanced);

            let mut terms = LocalArray::full([solution.max_rows], Term::default());
            for (r, row) in rows.iter().enumerate() {
                let rate = dot(jacobian.row(r), &direction);
                terms[r] = Term { weight: row.weight, shortfall: shortfalls[r], rate };
            }
            let slope = -dot(&unbalanced, &direction);
            let curvature = (0..n).map(|i| direction[i] * dot(mass.row(i), &direction)).sum();
            let step = line_search(slope, curvature, &terms[..rows.len()]);
            for i in 0..n {
                a[i] += step * direction[i];
            }
            iterations += 1;
        };
    }
}

/// Adds `weight * v vᵀ` to the lower triangle of `matrix`.
#[func]
fn add_outer_product(matrix: &mut LocalArray<f64, 2>, v: &[f64], weight: f64) {
    for i in 0..v.len() {
        // Most DOFs do not move a given contact.
        if v[i] != 0.0 {
            for j in 0..=i {
                matrix[[i, j]] += weight * v[i] * v[j];
            }
        }
    }
}
