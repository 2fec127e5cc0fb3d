//! Which matrices count as singular: all that are, and none that are only stiff or badly scaled.

use fastrand::Rng;
use quadrille::prelude::*;

use crate::matrices::{Dense, grading, ours, uniform};
use crate::{count, for_sizes};

/// A matrix of small integers or of 20-bit fractions, by turns. The product of two is exact in `f64`.
fn random(rng: &mut Rng, turn: usize, rows: usize, cols: usize) -> Dense {
    let [range, unit] = [[4.0, 1.0], [1_048_576.0; 2]][turn % 2];
    (uniform(rng, rows, cols) * range).map(f64::round) / unit
}

#[test]
fn a_matrix_of_lower_rank_has_no_inverse_and_no_factor() {
    fn check<T: Float, const N: usize>() {
        let rng = &mut Rng::with_seed(6);
        for turn in 0..count() / 2 {
            let rank = if turn % 5 == 0 { rng.usize(1..N) } else { N - 1 };
            let [rows, cols] = [(); 2].map(|()| grading(rng, N, if turn % 3 == 0 { 8 } else { 0 }));
            let left = random(rng, turn, N, rank);
            let general: Matrix<T, N, N> = ours(&(&rows * (&left * random(rng, turn, rank, N)) * cols));
            let gram = ours::<T, N, N>(&(&rows * (&left * left.transpose()) * &rows));
            for m in [general, gram] {
                assert_eq!((m.try_inverse(), m.try_solve(Vector::ONE)), (None, None), "{m}");
            }
            assert_eq!(gram.cholesky(), None, "{gram}");
        }
    }
    for_sizes!(check: 2 3 4 6 7 12);
    let m = Mat3::from_rows([[3.0, -2.0, 0.0], [1.0, -1.0, 2.0], [10.0, -7.0, 2.0]]);
    assert_eq!((m.try_inverse(), m.try_solve(Vec3::ONE), (m.transpose() * m).cholesky()), (None, None, None));
}

#[test]
fn scaling_rows_and_columns_does_not_make_a_matrix_singular() {
    fn check<T: Float, const N: usize>() {
        let rng = &mut Rng::with_seed(7);
        for turn in 0..count() / 2 {
            let m = random(rng, turn, N, N);
            if m.singular_values()[N - 1] < 0.05 {
                continue;
            }
            let [rows, cols] = [[12, 0], [0, 24], [12, 12]][turn % 3].map(|decades| grading(rng, N, decades));
            let given: Matrix<T, N, N> = ours(&(&rows * &m * &cols));
            let inverse = given.try_inverse().unwrap_or_else(|| panic!("no inverse of {given}"));
            let error = (&cols * crate::dense(inverse) * &rows * &m - Dense::identity(N, N)).amax();
            assert!(error < 1e5 * T::EPSILON.to_f64(), "the inverse is off by {error} for {given}");
            assert!(given.try_solve(given.col(0)).is_some(), "no solution for {given}");
        }
    }
    for_sizes!(check: 2 3 4 7 12);
}

#[test]
fn a_stiff_matrix_is_regular_until_its_soft_part_is_lost_in_rounding() {
    fn check<T: Float, const N: usize>() {
        let rng = &mut Rng::with_seed(8);
        for _ in 0..count() / 10 {
            let normal = uniform(rng, N, 1).normalize();
            let stiff = |k: f64| ours::<T, N, N>(&(Dense::identity(N, N) + &normal * normal.transpose() * k));
            let m = stiff(0.03 / T::EPSILON.to_f64());
            assert!(m.cholesky().is_some() && m.try_inverse().is_some(), "{m}");
        }
    }
    for_sizes!(check: 2 3 6 12);
    let spring = |k: f32| Mat2::from_rows([[k + 1.0, -k], [-k, k + 1.0]]);
    assert!(spring(1e6).cholesky().is_some() && spring(1e6).try_inverse().is_some());
    assert!(spring(1e7).cholesky().is_none() && spring(1e7).try_inverse().is_none());
}
