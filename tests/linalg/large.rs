//! Matrices of up to 64 x 64, whose methods are loops. `tests/conformance` shows that kernels give the same results.

use fastrand::Rng;
use quadrille::prelude::*;

use crate::matrices::{Dense, ours, troublesome, uniform};
use crate::{column, dense, within};

/// Calls a generic function for sizes on both sides of each change of method.
macro_rules! for_large_sizes {
    ($check:ident) => {
        $check::<f64, 7>();
        $check::<f32, 12>();
        $check::<f64, 13>();
        $check::<f32, 64>();
    };
}

#[test]
fn products_and_operators_match_nalgebra() {
    fn check<const R: usize, const K: usize, const C: usize>() {
        let rng = &mut Rng::with_seed(1);
        // Small integers, so that every order of summation is exact.
        let [a, b, c] = [(R, K), (K, C), (R, K)].map(|(rows, cols)| (uniform(rng, rows, cols) * 9.0).map(f64::round));
        let (x, y, mut z): (Matrix<f32, R, K>, Matrix<f32, K, C>, _) = (ours(&a), ours(&b), ours(&c));
        assert_eq!(dense(x * y), &a * &b);
        assert_eq!(column(x * y.col(0)), &a * b.columns(0, 1));
        assert_eq!(dense((2.0 * x - z).abs().transpose()), (2.0 * &a - &c).abs().transpose());
        assert_eq!(dense(x.col(0).outer(y.row(0))), a.columns(0, 1) * b.rows(0, 1));
        assert_eq!(f64::from(x.dot(z)), a.dot(&c));
        assert!(x.is_finite() && !x.is_nan() && (x * 0.0).recip().mul_diagonal_scale(Vector::ZERO).is_nan());
        let mut entries = vec![0.0; R * K];
        z += x;
        z /= 2.0;
        z.cast::<f64>().write_cols_to_slice(&mut entries);
        assert_eq!(entries, ((a + c) / 2.0).as_slice());
        assert_eq!(Matrix::<f64, K, R>::from_rows_slice(&entries), z.transpose().cast());
    }
    check::<64, 64, 64>();
    check::<3, 64, 2>();
    check::<40, 1, 33>();
}

/// Checks a solution of `a x = b`, and an inverse of `a`.
#[track_caller]
fn assert_solves<T: Float>(a: Dense, b: Dense, x: Dense, inverse: Dense) {
    within::<T>("the residual", (&a * &x - b).norm(), 4.0, a.norm() * x.norm(), &a);
    let identity = Dense::identity(a.nrows(), a.nrows());
    within::<T>("the inverse", (&a * &inverse - identity).norm(), 4.0, a.norm() * inverse.norm(), &a);
}

#[test]
fn elimination_is_stable_and_finds_a_dependent_row() {
    fn check<T: Float, const N: usize>() {
        let rng = &mut Rng::with_seed(2);
        let (mut m, b) = (ours::<T, N, N>(&uniform(rng, N, N)), ours::<T, N, 1>(&uniform(rng, N, 1)).col(0));
        let a = dense(m);
        let wanted = a.determinant();
        within::<T>("the determinant", (m.determinant().to_f64() - wanted).abs(), 32.0 * N as f64, wanted.abs(), &a);
        assert_solves::<T>(a, column(b), column(m.try_solve(b).unwrap()), dense(m.try_inverse().unwrap()));
        m.set_row(N / 2, m.row(0) - m.row(N - 1));
        assert_eq!(m.try_solve(b), None);
    }
    for_large_sizes!(check);
    check::<f64, 64>();
}

#[test]
fn cholesky_is_stable_and_refuses_a_lower_rank() {
    fn check<T: Float, const N: usize>() {
        let rng = &mut Rng::with_seed(2);
        let (tall, b) = (uniform(rng, N, N - 1), ours::<T, N, 1>(&uniform(rng, N, 1)).col(0));
        let singular = ours::<T, N, N>(&(&tall * tall.transpose()));
        assert!(singular.cholesky().is_none());
        let m = singular + Matrix::IDENTITY;
        let factor = m.cholesky().unwrap();
        assert_solves::<T>(dense(m), column(b), column(factor.solve(b)), dense(factor.inverse()));
    }
    for_large_sizes!(check);
    check::<f64, 64>();
}

#[track_caller]
fn assert_factors<T: Float>(a: &Dense, left: Dense, values: Dense, right: Dense) {
    let n = a.nrows();
    let product = &left * Dense::from_diagonal(&values.column(0)) * right.transpose();
    within::<T>("the product", (product - a).norm(), 4.0 * n as f64, a.norm(), a);
    for q in [left, right] {
        within::<T>("orthonormality", (q.transpose() * &q - Dense::identity(n, n)).norm(), 16.0 * n as f64, 1.0, a);
        assert!(q.determinant() > 0.0, "a reflection for {a}");
    }
}

#[test]
fn singular_values_are_ordered_and_reconstruct() {
    fn check<T: Float, const N: usize>() {
        for m in troublesome(N, 11).chain([Dense::repeat(N, N, 1.9)]) {
            let given: Matrix<T, N, N> = ours(&m);
            let (u, sigma, v) = given.svd_signed();
            assert!(sigma.abs().to_array().iter().rev().is_sorted(), "{sigma}");
            assert_factors::<T>(&dense(given), dense(u), column(sigma), dense(v));
        }
    }
    for_large_sizes!(check);
}

#[test]
fn eigenvalues_are_ordered_and_reconstruct() {
    fn check<T: Float, const N: usize>() {
        for m in troublesome(N, 11).chain([Dense::repeat(N, N, 1.9)]) {
            let given: Matrix<T, N, N> = ours(&(&m + m.transpose()));
            let (values, vectors) = given.sym_eig();
            assert!(values.to_array().is_sorted(), "{values}");
            assert_factors::<T>(&dense(given), dense(vectors), column(values), dense(vectors));
        }
    }
    for_large_sizes!(check);
}

#[test]
fn the_largest_polar_decomposition_reconstructs() {
    let a = uniform(&mut Rng::with_seed(3), 64, 64);
    let (r, s) = ours::<f64, 64, 64>(&a).polar();
    within::<f64>("the product", (dense(r * s) - &a).norm(), 256.0, a.norm(), &a);
    assert!(s == s.transpose() && (r.determinant() - 1.0).abs() < 1e-12);
}

#[kernel]
fn invert<const N: usize>(a: &Array<Matrix<f64, N, N>>, b: &mut Array<Matrix<f64, N, N>>) {
    for i in 0..a.len() {
        b[i] = (a[i] * b[i] + Matrix::IDENTITY).transpose().inverse();
    }
}

#[test]
fn the_code_is_loops_whose_temporaries_fit_a_gpu() -> quadrille::Result<()> {
    fn lines<const N: usize>(target: &str) -> quadrille::Result<usize> {
        let (device, plan) = (Device::open("cpu")?, Plan::new(target)?);
        invert::<N>(&plan, &Array::zeros(&device, [1])?, &mut Array::zeros(&device, [1])?)?;
        Ok(plan.loops()[0].assembly.lines().count())
    }
    // Code for each entry would grow four times over.
    for target in ["sm_86", "gfx942"] {
        let (half, whole) = (lines::<32>(target)?, lines::<64>(target)?);
        assert!(whole < 3 * half, "the assembly for {target} grows from {half} lines to {whole}");
    }
    Ok(())
}
