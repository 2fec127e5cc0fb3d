//! Checks a solution against nalgebra, in f64.

use nalgebra::{DMatrix, DVector};
use quadrille::prelude::*;

use super::problem::Problem;

/// The worst of any environment.
#[derive(Clone, Copy, Debug, Default)]
pub struct Accuracy {
    /// `|H x - b| / (|H| |x| + |b|)`, which a stable solver keeps near the rounding error.
    pub residual: f64,
    /// `|x - x*| / |x*|`, where `x*` is nalgebra's solution.
    pub error: f64,
}

impl Accuracy {
    /// Whether both are as small as the precision of `T` leads one to expect. NaN is not.
    pub fn is_good<T: Float>(self) -> bool {
        self.residual <= 100.0 * T::EPSILON.to_f64() && self.error <= T::EPSILON.to_f64().sqrt() * 10.0
    }
}

fn doubles<T: Float, const N: usize>(array: &Array<T, N>) -> quadrille::Result<Vec<f64>> {
    Ok(array.to_vec()?.into_iter().map(T::to_f64).collect())
}

/// Reads the arrays back, and solves every system again. One that is reported as not positive
/// definite counts as solved if nalgebra cannot factor it either.
pub fn accuracy<T: Float>(problem: &Problem<T>) -> quadrille::Result<Accuracy> {
    let [envs, constraints, n] = problem.jacobian.shape();
    let (mass, jacobian, weights) = (doubles(&problem.mass)?, doubles(&problem.jacobian)?, doubles(&problem.weights)?);
    let (b, x, definite) = (doubles(&problem.b)?, doubles(&problem.x)?, problem.definite.to_vec()?);
    let worse = |so_far: f64, new: f64| if new > so_far || new.is_nan() { new } else { so_far };
    Ok((0..envs).fold(Accuracy::default(), |worst, env| {
        let matrix = |all: &[f64], rows| DMatrix::from_row_slice(rows, n, &all[env * rows * n..][..rows * n]);
        let vector = |all: &[f64]| DVector::from_column_slice(&all[env * n..][..n]);
        let (jacobian, b, x) = (matrix(&jacobian, constraints), vector(&b), vector(&x));
        let weighted = jacobian.map_with_location(|c, _, entry| entry * weights[env * constraints + c]);
        let hessian = matrix(&mass, n) + jacobian.transpose() * weighted;
        let residual = (&hessian * &x - &b).norm() / (hessian.norm() * x.norm() + b.norm());
        let factors = hessian.cholesky();
        if factors.is_none() && !definite[env] {
            return worst;
        }
        let error = factors.filter(|_| definite[env]).map_or(f64::NAN, |factors| {
            let exact = factors.solve(&b);
            (&x - &exact).norm() / exact.norm()
        });
        Accuracy { residual: worse(worst.residual, residual), error: worse(worst.error, error) }
    }))
}
