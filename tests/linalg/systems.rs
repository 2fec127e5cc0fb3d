//! Products, determinants, inverses and linear systems.

use fastrand::Rng;
use quadrille::prelude::*;

use crate::matrices::{Dense, grading, ours, troublesome, uniform};
use crate::{column, count, dense, for_sizes, scales, within};

#[test]
fn products_of_any_shape_match_nalgebra() {
    fn check<const R: usize, const K: usize, const C: usize>() {
        let rng = &mut Rng::with_seed(1);
        // Small integers, so that every order of summation is exact.
        let [a, b] = [(R, K), (K, C)].map(|(rows, cols)| (uniform(rng, rows, cols) * 9.0).map(f64::round));
        let (x, y): (Matrix<f32, R, K>, Matrix<f32, K, C>) = (ours(&a), ours(&b));
        assert_eq!(dense(x * y), &a * &b);
        assert_eq!(column(x * y.col(C - 1)), &a * b.columns(C - 1, 1));
        assert_eq!(dense(x.transpose()), a.transpose());
        assert_eq!(dense(x.col(0).outer(y.row(0))), a.columns(0, 1) * b.rows(0, 1));
        assert_eq!(f64::from((x * x.transpose()).trace()), a.norm_squared());
        assert_eq!((f64::from(x.dot(x)), x.norm()), (a.norm_squared(), a.norm() as f32));
        assert_eq!(Matrix::from_rows(x.to_rows()), x);
    }
    check::<2, 3, 4>();
    check::<6, 1, 5>();
    check::<12, 7, 9>();
}

#[test]
fn solutions_and_inverses_are_backward_stable() {
    fn check<T: Float, const N: usize>() {
        let (rng, allowed) = (&mut Rng::with_seed(2), 4.0 * N as f64);
        for (k, m) in troublesome(N, count()).enumerate() {
            let scale = scales::<T>()[k % 3];
            let (given, wanted) =
                (ours::<T, N, N>(&(m * scale)), ours::<T, N, 1>(&(uniform(rng, N, 1) * scale)).col(0));
            let (a, b) = (dense(given) / scale, column(wanted) / scale);
            let sigma = a.singular_values();
            let regular = sigma[N - 1] > 1e3 * T::EPSILON.to_f64() * sigma[0].max(1.0);
            // Denormal entries have lost the digits that the bounds count on.
            let normal = given.to_rows().as_flattened().iter().all(|entry| !entry.is_subnormal()) && scale >= 1.0;
            match given.try_solve(wanted) {
                Some(x) if regular || normal => {
                    assert_eq!(x, given.solve(wanted));
                    let x = column(x);
                    within::<T>("the residual", (&a * &x - &b).amax(), allowed, a.norm() * x.abs().sum(), &a);
                }
                found => assert!(found.is_some() || !regular, "no solution for {a}"),
            }
            if regular && sigma[N - 1] > 1e-6 {
                let (inverse, expected) =
                    (given.try_inverse().unwrap(), a.clone().full_piv_lu().try_inverse().unwrap());
                assert_eq!(inverse, given.inverse());
                let error = (dense(inverse) * scale - &expected).norm();
                within::<T>("the inverse", error, allowed, expected.norm() * sigma[0] / sigma[N - 1], &a);
            }
        }
    }
    for_sizes!(check: 1 2 3 4 6 9 12);
}

#[test]
fn determinants_match_nalgebra() {
    fn check<T: Float, const N: usize>() {
        for m in troublesome(N, count()) {
            let given: Matrix<T, N, N> = ours(&m);
            let (a, found) = (dense(given), given.determinant().to_f64());
            let size = a.column_iter().map(|col| col.norm()).product::<f64>() + T::MIN_POSITIVE.to_f64();
            within::<T>("the determinant", (found - a.clone().lu().determinant()).abs(), 4.0 * N as f64, size, &a);
        }
    }
    for_sizes!(check: 1 2 3 4 6 12);
}

#[test]
fn small_determinants_lose_nothing_to_cancellation() {
    let stiff = Mat3::from_rows([[25282.5, 23850.0, 477.0], [23850.0, 22501.5, 450.0], [477.0, 450.0, 9.0]]);
    assert_eq!(stiff.determinant(), 20.25);
    assert_eq!(Mat2::from_rows([[4097.0, 4096.0], [4098.0, 4097.0]]).determinant(), 1.0);
    assert_eq!(DMat2::from_rows([[1e15 + 1.0, 1e15], [1e15 + 2.0, 1e15 + 1.0]]).determinant(), 1.0);
    assert_eq!(Mat3::from_diagonal(vec3(1e20, 1e10, 1e20)).determinant(), f32::INFINITY);
    // The determinant of `I + a bᵀ` is `1 + a · b`, and these entries are exact.
    let rng = &mut Rng::with_seed(5);
    for _ in 0..count() {
        let [a, b] = [(); 2].map(|()| Vec3::from_array([(); 3].map(|()| rng.i32(-300..300) as f32)));
        let m = Mat3::IDENTITY + a.outer(b);
        let wanted = 1.0 + a.dot(b);
        assert!((m.determinant() - wanted).abs() <= 1e-4 * a.length() * b.length(), "{} for {m}", m.determinant());
    }
}

#[test]
fn a_tiny_or_zero_leading_entry_is_pivoted_away() {
    assert_eq!(Mat2::from_rows([[1e-20, 1.0], [1.0, 1.0]]).solve(vec2(1.0, 2.0)), Vec2::ONE);
    let cycle = Matrix::<f32, 12, 12>::from_fn(|row, col| f32::from((row + 1) % 12 == col));
    assert_eq!((cycle.inverse(), cycle.determinant()), (cycle.transpose(), -1.0));
    let spread = Mat3::from_diagonal(vec3(2_f32.powi(100), 1.0, 2_f32.powi(-100)));
    assert_eq!(spread.try_inverse(), Some(Mat3::from_diagonal(spread.diagonal().recip())));
}

#[test]
fn singular_matrices_are_reported() {
    fn check<T: Float, const N: usize>() {
        let (mut repeated, zero) = (ours::<T, N, N>(&uniform(&mut Rng::with_seed(3), N, N)), Matrix::<T, N, N>::ZERO);
        repeated.set_row(N - 1, repeated.row(0));
        for m in [repeated, zero, Matrix::NAN, Matrix::from_diagonal(Vector::INFINITY)] {
            assert_eq!((m.try_inverse(), m.try_solve(Vector::ONE), m.inverse_or_zero()), (None, None, zero), "{m}");
        }
        assert!(!repeated.inverse().is_finite() && !repeated.solve(Vector::X).is_finite());
        assert_eq!(zero.determinant(), T::ZERO);
        assert!(Matrix::<T, N, N>::NAN.determinant().is_nan());
    }
    for_sizes!(check: 2 3 4 12);
    // Rounding leaves this one a last pivot that is not quite zero.
    let m = DMat3::from_rows([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0], [7.0, 8.0, 9.0]]);
    assert_eq!((m.try_inverse(), m.as_mat3().try_inverse(), m.determinant()), (None, None, 0.0));
}

#[test]
fn cholesky_matches_nalgebra_however_the_unknowns_are_scaled() {
    fn check<T: Float, const N: usize>() {
        let (rng, allowed) = (&mut Rng::with_seed(4), 32.0 * N as f64);
        for m in troublesome(N, count()) {
            let (units, gram) = (grading(rng, N, 12), &m * m.transpose());
            let tame = &gram / gram.norm().max(1.0) + Dense::identity(N, N) * 0.1;
            let mut given: Matrix<T, N, N> = ours(&(&units * tame * &units));
            let (a, plain) = (dense(given), units.clone().try_inverse().unwrap());
            (1..N).for_each(|col| given[[0, col]] = T::NAN);
            let (factor, expected) = (given.cholesky().unwrap(), a.clone().cholesky().unwrap());
            within::<T>("the factor", (&plain * (dense(factor.l()) - expected.l())).norm(), allowed, 1.0, &a);
            let b = ours::<T, N, 1>(&(&units * uniform(rng, N, 1))).col(0);
            let (x, inverse) = (expected.solve(&column(b)), expected.inverse());
            within::<T>("x", (&units * (column(factor.solve(b)) - &x)).norm(), allowed, (&units * x).norm(), &a);
            let error = (&units * (dense(factor.inverse()) - inverse) * &units).norm();
            within::<T>("the inverse", error, allowed, 10.0, &a);
            let (found, wanted) = (factor.determinant().to_f64(), expected.determinant());
            within::<T>("the determinant", (found - wanted).abs(), allowed, wanted + T::MIN_POSITIVE.to_f64(), &a);
        }
    }
    for_sizes!(check: 1 2 3 6 12);
}

#[test]
fn cholesky_refuses_what_is_not_positive_definite() {
    let (nan, inf) = (f64::NAN, f64::INFINITY);
    let lower = [[1.0, 2.0, 1.0], [2.0, 2.0, 2.0], [0.0, 0.0, 1.0], [1.0, 0.0, -1.0], [-1.0, 0.0, -1.0]];
    for [a, b, c] in lower.into_iter().chain([[1.0, nan, 1.0], [inf, 0.0, 1.0], [1.0, inf, 1.0], [1.0, 0.0, inf]]) {
        let m = DMat2::from_rows([[a, b], [b, c]]);
        assert_eq!((m.cholesky(), m.as_mat2().cholesky()), (None, None), "{m}");
    }
}

/// Large matrices take other paths than small ones, and compile too slowly to run on every device. In lanes,
/// this kernel also has a stack frame so large that it is probed in a loop.
#[test]
fn large_matrices_in_arrays_give_the_hosts_bits() -> quadrille::Result<()> {
    type Large = Matrix<f32, 12, 12>;

    #[func]
    fn invert(m: Large) -> (Option<Large>, Option<Large>, f32) {
        (m.try_inverse(), (m * m.transpose()).cholesky().map(|factor| factor.inverse()), m.determinant())
    }

    #[kernel]
    fn invert_each(m: &Array<Large>, out: &mut Array<(Option<Large>, Option<Large>, f32)>) {
        for i in 0..m.len() {
            out[i] = invert(m[i]);
        }
    }

    let (device, inputs) = (Device::from_env()?, Vec::from_iter(troublesome(12, 33).map(|m| ours(&m))));
    let mut out = Array::zeros(&device, [inputs.len()])?;
    invert_each(&device, &Array::from_slice(&device, [inputs.len()], &inputs)?, &mut out)?;
    assert_eq!(out.to_vec()?, Vec::from_iter(inputs.into_iter().map(invert)));
    Ok(())
}
