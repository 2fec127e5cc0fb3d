//! Factorisations of small matrices. `tests/linalg` shows that the host's results are right.

use quadrille::prelude::*;

use crate::harness::{array, may_flush};
use crate::matrices::{ours, troublesome};

type Square<const N: usize> = Matrix<f32, N, N>;
type Svd<T, const N: usize> = (Matrix<T, N, N>, Vector<T, N>, Matrix<T, N, N>);

/// Troublesome matrices at scales of 1, 1e-30 and 1e30, and some that are not finite.
fn inputs<T: Float, const N: usize>(count: usize) -> impl Iterator<Item = Matrix<T, N, N>> {
    let scaled = troublesome(N, count).enumerate().map(|(k, m)| ours(&(m * [1.0, 1e-30, 1e30][k % 3])));
    scaled.chain([Matrix::NAN, Matrix::from_diagonal(Vector::INFINITY)])
}

fn degenerate() -> impl Iterator<Item = Mat3> {
    let quarter_turn = Mat3::from_mat2(Mat2::from_rows([[0.0, -3.0], [3.0, 0.0]]));
    let (rank_one, rod) = (vec3(1.0, 2.0, 3.0).outer(vec3(4.0, -5.0, 6.0)), Mat3::from_diagonal(5.0 * Vec3::Z));
    [quarter_turn, -Mat3::IDENTITY, Mat3::ZERO, rank_one, rod, Mat3::IDENTITY].into_iter()
}

same_as_host!(two_by_two_gives_the_hosts_bits, inputs(66), |m: DMat2| -> (Svd<f64, 2>, (DMat2, DMat2), DVec2) {
    (m.svd_signed(), m.polar(), m.sym_eig().0)
});

same_as_host!(svd_gives_the_hosts_bits, degenerate().chain(inputs(66)), |m: Mat3| -> (Svd<f32, 3>, Vec3) {
    (m.svd(), m.polar().0 * Vec3::ONE)
});

/// A large matrix from a small one. Loading and storing large ones would take most of the time to compile.
#[func]
fn spread<const N: usize>(m: Mat3) -> Square<N> {
    Matrix::from_fn(|row, col| m[[row % 3, col % 3]] * ((row * row * 5 + col * (row + col * col)) % 13) as f32)
}

same_as_host!(eigenvalues_give_the_hosts_bits, inputs(22), |m: Mat3| -> (Vector<f32, 6>, f32) {
    let (values, vectors) = spread::<6>(m).sym_eig();
    (values, (vectors * values).element_sum())
});

same_as_host!(large_systems_give_the_hosts_bits, inputs(22), |m: Mat3| -> Option<Vector<f32, 12>> {
    spread::<12>(m).try_solve(Vector::ONE)
});

same_as_host!(small_systems_give_the_hosts_bits, inputs(44), |m: Mat3| -> (Option<Vec3>, Option<Vec3>, f32) {
    let by_cholesky = (m * m.transpose()).cholesky().map(|factor| factor.solve(Vec3::ONE));
    (by_cholesky, m.try_inverse().map(|inverse| inverse.diagonal()), spread::<4>(m).determinant())
});

#[kernel(fast_math)]
fn decompose(m: &Array<Mat3>, flat: &mut Array<Svd<f32, 2>>, svd: &mut Array<Svd<f32, 3>>, axes: &mut Array<Mat3>) {
    for i in 0..m.len() {
        flat[i] = Mat2::from_mat3(m[i]).svd();
        svd[i] = m[i].svd();
        axes[i] = m[i].sym_eig().1;
    }
}

fn is_orthonormal<const N: usize>(q: Square<N>) -> bool {
    (q.transpose() * q).abs_diff_eq(Matrix::IDENTITY, 1e-5)
}

fn assert_reconstructs<const N: usize>(m: Square<N>, (u, sigma, v): Svd<f32, N>) {
    let product = u.mul_diagonal_scale(sigma) * v.transpose();
    assert!(
        is_orthonormal(u) && is_orthonormal(v) && product.abs_diff_eq(m, 1e-5 * sigma[0]),
        "{u} {sigma} {v} for {m}"
    );
}

/// Finds a determinant, and which of the three tests find the matrix regular.
#[kernel(fast_math)]
fn examine(m: &Array<Mat3>, found: &mut Array<(f32, [bool; 3])>) {
    for i in 0..m.len() {
        let m = m[i];
        found[i] =
            (m.determinant(), [m.try_inverse().is_some(), m.try_solve(Vec3::ONE).is_some(), m.cholesky().is_some()]);
    }
}

cases! {
    fn singular_and_stiff_matrices_are_told_apart_even_with_fast_math(device) {
        let singular = Mat3::from_rows([[3.0, -2.0, 0.0], [1.0, -1.0, 2.0], [10.0, -7.0, 2.0]]);
        let stiff = Mat3::from_rows([[25282.5, 23850.0, 477.0], [23850.0, 22501.5, 450.0], [477.0, 450.0, 9.0]]);
        let all = [singular, singular.transpose() * singular, singular * singular.transpose(), stiff];
        let mut found = Array::zeros(device, [4])?;
        run!(device, examine(&array(device, &all), &mut found))?;
        assert_eq!(found.to_vec()?, [(0.0, [false; 3]), (0.0, [false; 3]), (0.0, [false; 3]), (20.25, [true; 3])]);
    }

    fn degenerate_and_badly_scaled_matrices_decompose_even_with_fast_math(device) {
        let all: Vec<Mat3> = degenerate().chain(inputs(33).take(33)).filter(|m| !may_flush(device, m)).collect();
        let (given, len) = (array(device, &all), [all.len()]);
        let (mut flat, mut svd) = (Array::zeros(device, len)?, Array::zeros(device, len)?);
        let mut axes = Array::zeros(device, len)?;
        run!(device, decompose(&given, &mut flat, &mut svd, &mut axes))?;
        let (flat, svd, axes) = (flat.to_vec()?, svd.to_vec()?, axes.to_vec()?);
        assert!(flat[0].1.abs_diff_eq(Vec2::splat(3.0), 1e-6), "{:?}", flat[0]);
        for (k, &m) in all.iter().enumerate() {
            assert_reconstructs(Mat2::from_mat3(m), flat[k]);
            assert_reconstructs(m, svd[k]);
            assert!(is_orthonormal(axes[k]), "{} for {m}", axes[k]);
        }
    }
}
