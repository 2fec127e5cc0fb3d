//! Checks each solution against a plain Cholesky solve on the host, in f64.

use quadrille::hessian::Status;
use quadrille::prelude::*;

use super::problem::Problem;

/// The greatest residual, in units of the precision's `EPSILON`.
const MOST_RESIDUAL: f64 = 100.0;
/// The greatest error. A stiff system can lose many digits to any solver, but its solution must keep some.
const MOST_ERROR: f64 = 3.5e-3;

/// How good a solution is.
#[derive(Clone, Copy, Debug, Default)]
pub struct Accuracy {
    /// `|H x - b| / (|H| |x| + |b|)`, which a stable solver keeps near the rounding error.
    pub residual: f64,
    /// `|x - x*| / |x*|`, where `x*` is the host's solution.
    pub error: f64,
}

/// What the check finds for one environment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Solved,
    /// The solver has raised pivots, as it was asked to, and so has solved another system.
    Floored,
    NotFinite,
    NotPositiveDefinite,
    /// The host can factor `H`, but the solver finds it singular in its own precision.
    Singular,
    Inaccurate,
}

/// What the check finds for a batch.
#[derive(Debug)]
pub struct Report {
    pub verdicts: Vec<Verdict>,
    /// That of the worst environment among those that are solved.
    pub accuracy: Accuracy,
}

fn doubles<T: Float, const N: usize>(array: &Array<T, N>) -> quadrille::Result<Vec<f64>> {
    Ok(array.to_vec()?.into_iter().map(T::to_f64).collect())
}

/// Reads the arrays back, and solves every system again.
pub fn check<T: Float>(problem: &Problem<T>) -> quadrille::Result<Report> {
    let [_, constraints, n] = problem.jacobian.shape();
    let mass = doubles(&problem.mass)?;
    let jacobian = doubles(&problem.jacobian)?;
    let weights = doubles(&problem.weights)?;
    let b = doubles(&problem.b)?;
    let x = doubles(&problem.x)?;
    let mut worst = Accuracy::default();
    let mut judge = |env: usize, status: Status| {
        let mut hessian = part(&mass, env, n * n).to_vec();
        for (row, weight) in part(&jacobian, env, constraints * n).chunks(n).zip(part(&weights, env, constraints)) {
            for (sums, entry) in hessian.chunks_mut(n).zip(row) {
                add_scaled(sums, row, weight * entry);
            }
        }
        let b = part(&b, env, n);
        if status == Status::NotFinite || !hessian.iter().chain(b).all(|entry| entry.is_finite()) {
            return Verdict::NotFinite;
        }
        if status == Status::Floored {
            return Verdict::Floored;
        }
        let Some(exact) = solve(hessian.clone(), b) else { return Verdict::NotPositiveDefinite };
        if status == Status::NotPositiveDefinite {
            return Verdict::Singular;
        }
        let Accuracy { residual, error } = accuracy(&hessian, b, part(&x, env, n), &exact);
        if residual <= MOST_RESIDUAL * T::EPSILON.to_f64() && error <= MOST_ERROR {
            worst = Accuracy { residual: worst.residual.max(residual), error: worst.error.max(error) };
            return Verdict::Solved;
        }
        Verdict::Inaccurate
    };
    let verdicts = problem.status.to_vec()?.into_iter().enumerate().map(|(env, status)| judge(env, status)).collect();
    Ok(Report { verdicts, accuracy: worst })
}

fn part(all: &[f64], env: usize, len: usize) -> &[f64] {
    &all[env * len..][..len]
}

fn add_scaled(sums: &mut [f64], terms: &[f64], factor: f64) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Returns the length of a vector, whose squares need not be in range.
fn norm(vector: &[f64]) -> f64 {
    let largest = vector.iter().fold(f64::MIN_POSITIVE, |largest, entry| largest.max(entry.abs()));
    largest * vector.iter().map(|entry| (entry / largest) * (entry / largest)).sum::<f64>().sqrt()
}

/// Solves by `H = Uᵀ U`, unless a pivot is negative or is lost in the rounding of its entry of `H`.
fn solve(mut h: Vec<f64>, b: &[f64]) -> Option<Vec<f64>> {
    let n = b.len();
    let noise: Vec<f64> = h.iter().step_by(n + 1).map(|entry| 4.0 * f64::EPSILON * entry.abs()).collect();
    let mut x = b.to_vec();
    for k in 0..n {
        let (done, below) = h.split_at_mut((k + 1) * n);
        let row = &mut done[k * n..];
        let root = (row[k] > noise[k]).then(|| row[k].sqrt())?;
        row[k..].iter_mut().for_each(|entry| *entry /= root);
        x[k] /= root;
        for (i, other) in (k + 1..).zip(below.chunks_mut(n)) {
            add_scaled(&mut other[i..], &row[i..], -row[i]);
            x[i] -= row[i] * x[k];
        }
    }
    for (k, row) in h.chunks(n).enumerate().rev() {
        x[k] = (x[k] - dot(&row[k + 1..], &x[k + 1..])) / row[k];
    }
    Some(x)
}

fn accuracy(hessian: &[f64], b: &[f64], x: &[f64], exact: &[f64]) -> Accuracy {
    // Where `b` is zero, so is the right solution, and there is nothing to divide by.
    let relative = |miss: &[f64], size: f64| if norm(miss) == 0.0 { 0.0 } else { norm(miss) / size };
    let residuals: Vec<f64> = hessian.chunks(b.len()).zip(b).map(|(row, b)| dot(row, x) - b).collect();
    let errors: Vec<f64> = x.iter().zip(exact).map(|(x, exact)| x - exact).collect();
    Accuracy {
        residual: relative(&residuals, norm(hessian) * norm(x) + norm(b)),
        error: relative(&errors, norm(exact)),
    }
}
