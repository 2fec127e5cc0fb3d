//! Singular values, polar decompositions and eigenvalues.

use fastrand::Rng;
use quadrille::prelude::*;

use crate::matrices::{Dense, grading, ours, troublesome, uniform};
use crate::{column, count, dense, for_sizes, scales, within};

/// Each troublesome matrix at each scale: as it is given, exactly that brought back to scale 1, and the scale.
fn inputs<T: Float, const N: usize>() -> impl Iterator<Item = (Matrix<T, N, N>, Dense, f64)> {
    troublesome(N, count()).flat_map(|m| {
        // A result that is denormal has few digits, so the largest entry decides the scale.
        let m = if m.amax() > 0.0 { &m / m.amax() } else { m };
        scales::<T>().map(|scale| {
            let given = ours(&(&m * scale));
            (given, dense(given) / scale, scale)
        })
    })
}

#[track_caller]
fn assert_rotation<T: Float>(q: &Dense, input: &Dense) {
    let n = q.nrows();
    within::<T>("orthonormality", (q.transpose() * q - Dense::identity(n, n)).norm(), 8.0 * n as f64, 1.0, input);
    assert!(q.determinant() > 0.0, "a reflection for {input}");
}

fn diagonal(values: &Dense) -> Dense {
    Dense::from_diagonal(&values.column(0))
}

#[test]
fn singular_values_match_nalgebra_and_reconstruct() {
    fn check<T: Float, const N: usize>() {
        for (given, a, scale) in inputs::<T, N>() {
            let (u, signed, v) = given.svd_signed();
            let (u, signed, v) = (dense(u), column(signed) / scale, dense(v));
            assert_rotation::<T>(&u, &a);
            assert_rotation::<T>(&v, &a);
            within::<T>("the product", (&u * diagonal(&signed) * v.transpose() - &a).norm(), 12.0, a.norm(), &a);

            let (u, sigma, v) = given.svd();
            let (u, sigma, v) = (dense(u), column(sigma) / scale, dense(v));
            within::<T>("the product", (&u * diagonal(&sigma) * v.transpose() - &a).norm(), 12.0, a.norm(), &a);
            assert!(sigma.iter().rev().is_sorted() && sigma[N - 1].is_sign_positive(), "{sigma} for {a}");
            assert!(signed.abs() == sigma && signed.rows(0, N - 1) == sigma.rows(0, N - 1), "{signed} for {a}");
            within::<T>("sigma", (sigma.column(0) - a.singular_values()).norm(), 32.0, a.norm(), &a);
        }
    }
    for_sizes!(check: 1 2 3 4);
}

/// The entries of a matrix with graded columns fix its small singular values to many digits. Their reciprocals are
/// the large ones of its inverse, which nalgebra gets right.
#[test]
fn small_singular_values_keep_their_digits() {
    fn check<T: Float, const N: usize>() {
        let rng = &mut Rng::with_seed(1);
        for _ in 0..count() {
            let tame = uniform(rng, N, N).qr().q() + uniform(rng, N, N) * 0.1;
            let given: Matrix<T, N, N> = ours(&(tame * grading(rng, N, 15)));
            let (a, sigma) = (dense(given), column(given.svd().1));
            let (least, product) = (a.clone().try_inverse().unwrap().singular_values()[0].recip(), a.determinant());
            within::<T>("the least value", (sigma[N - 1] - least).abs(), 32.0, least, &a);
            within::<T>("the product", (sigma.product() - product.abs()).abs(), 32.0, product.abs(), &a);
        }
    }
    for_sizes!(check: 2 3);
}

#[test]
fn the_polar_rotation_is_the_nearest() {
    fn check<T: Float, const N: usize>() {
        for (given, a, scale) in inputs::<T, N>() {
            let (r, s) = given.polar();
            let (r, s) = (dense(r), dense(s) / scale);
            assert_rotation::<T>(&r, &a);
            assert_eq!(s, s.transpose());
            within::<T>("the product", (&r * &s - &a).norm(), 24.0, a.norm(), &a);
            // The nearest rotation is the one that makes this trace greatest.
            let sigma = a.singular_values();
            let greatest = sigma.sum() + (a.clone().full_piv_lu().determinant().signum() - 1.0) * sigma[N - 1];
            within::<T>("the trace", (s.trace() - greatest).abs(), 48.0, a.norm(), &a);
        }
    }
    for_sizes!(check: 2 3);
}

#[test]
fn eigenvalues_match_nalgebra_and_reconstruct() {
    fn check<T: Float, const N: usize>() {
        for (mut given, mut a, scale) in inputs::<T, N>() {
            a.fill_upper_triangle_with_lower_triangle();
            (1..N).for_each(|col| given[[0, col]] = T::NAN);
            let (values, vectors) = given.sym_eig();
            let (values, vectors) = (column(values) / scale, dense(vectors));
            // The lower triangle alone can be so small that its eigenvalues are denormal.
            let size = a.norm() + T::MIN_POSITIVE.to_f64() / scale;
            assert_rotation::<T>(&vectors, &a);
            assert!(values.iter().is_sorted(), "{values} for {a}");
            within::<T>(
                "the product",
                (&vectors * diagonal(&values) * vectors.transpose() - &a).norm(),
                24.0,
                size,
                &a,
            );
            let mut expected = a.symmetric_eigenvalues();
            expected.as_mut_slice().sort_by(f64::total_cmp);
            within::<T>("a value", (values.column(0) - expected).norm(), 32.0, size, &a);
        }
    }
    for_sizes!(check: 1 2 3 4 5 6);
}

#[test]
fn the_ends_of_the_range_neither_overflow_nor_vanish() {
    for size in [f32::MAX, f32::MIN_POSITIVE, f32::from_bits(1)] {
        let m = Mat3::from_rows([[0.0, size, 0.0], [size, 0.0, 0.0], [0.0, 0.0, -size]]);
        assert_eq!(m.svd().1, Vec3::splat(size));
        assert_eq!(m.sym_eig().0, vec3(-size, -size, size));
        let (r, s) = Mat2::from_rows([[0.0, -size], [size, 0.0]]).polar();
        assert_eq!((r.to_rows(), s), ([[0.0, -1.0], [1.0, 0.0]], Mat2::IDENTITY * size));
    }
}

#[test]
fn what_is_not_finite_gives_nan_throughout() {
    for bad in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
        let m = Mat3::from_rows([[1.0, 2.0, 0.0], [bad, 1.0, 0.0], [0.0, 0.0, 1.0]]);
        let ((u, sigma, v), (values, vectors), (r, s)) = (m.svd(), m.sym_eig(), Mat2::from_mat3(m).polar());
        assert!(sigma.is_nan_mask().all() && values.is_nan_mask().all());
        assert!([u, v, vectors, m.polar().0].iter().flat_map(|m| m.to_cols_array()).all(f32::is_nan));
        assert!([r, s].iter().flat_map(|m| m.to_cols_array()).all(f32::is_nan));
    }
}
