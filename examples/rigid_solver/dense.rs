//! Dense linear algebra for one environment, with a size that depends on the model.

use quadrille::prelude::*;

#[func]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Returns a copy of an `n` by `n` matrix.
#[func]
pub fn local_copy(matrix: &Array<f64, 2>, n: usize) -> LocalArray<f64, 2> {
    let mut copy = LocalArray::full([n, n], 0.0);
    for i in 0..n {
        copy.row_mut(i).copy_from_slice(matrix.row(i));
    }
    copy
}

/// Replaces the lower triangle of a positive definite matrix with its Cholesky factor. It reads only that triangle.
#[func]
pub fn factor(matrix: &mut LocalArray<f64, 2>) {
    let [n, _] = matrix.shape();
    for i in 0..n {
        for j in 0..=i {
            let rest = matrix[[i, j]] - dot(&matrix.row(i)[..j], &matrix.row(j)[..j]);
            matrix[[i, j]] = if i == j { rest.sqrt() } else { rest / matrix[[j, j]] };
        }
    }
}

/// Returns `A⁻¹ b`, given the Cholesky factor of `A`.
#[func]
pub fn solve(factor: &LocalArray<f64, 2>, b: &[f64]) -> LocalArray<f64> {
    let [n, _] = factor.shape();
    let mut x = LocalArray::full([n], 0.0);
    for i in 0..n {
        x[i] = (b[i] - dot(&factor.row(i)[..i], &x[..i])) / factor[[i, i]];
    }
    for i in (0..n).rev() {
        x[i] /= factor[[i, i]];
        for j in 0..i {
            x[j] -= factor[[i, j]] * x[i];
        }
    }
    x
}
