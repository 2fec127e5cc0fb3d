//! Matrices that trouble factorisations, from a fixed seed.

use fastrand::Rng;
use nalgebra::{DMatrix, DVector};
use quadrille::{Float, Matrix};

pub type Dense = DMatrix<f64>;

pub fn uniform(rng: &mut Rng, rows: usize, cols: usize) -> Dense {
    Dense::from_fn(rows, cols, |_, _| 2.0 * rng.f64() - 1.0)
}

/// Values that repeat, nearly repeat, vanish and spread over many orders of magnitude.
fn spectrum(rng: &mut Rng, n: usize) -> Dense {
    let values = [0.0, 1.0, 1.0, -1.0, 1.0 + 1e-7, 1.0 + 1e-15, 0.5, 1e-3, 1e-6, -1e-6, 1e-12];
    Dense::from_diagonal(&DVector::from_fn(n, |_, _| values[rng.usize(..values.len())]))
}

/// A diagonal matrix of powers of ten, down to `10^-decades`.
pub fn grading(rng: &mut Rng, n: usize, decades: i32) -> Dense {
    Dense::from_diagonal(&DVector::from_fn(n, |_, _| 10_f64.powi(-rng.i32(0..=decades))))
}

/// Square matrices of each kind in turn, whose entries are at most about 1.
pub fn troublesome(n: usize, count: usize) -> impl Iterator<Item = Dense> {
    let mut rng = Rng::with_seed(n as u64);
    (0..count).map(move |k| {
        let rng = &mut rng;
        let random = uniform(rng, n, n);
        match k % 11 {
            0 => random,
            1 => random.map(f64::round),
            2 => random.qr().q() * spectrum(rng, n) * uniform(rng, n, n).qr().q(),
            3 => {
                let q = random.qr().q();
                &q * spectrum(rng, n) * q.transpose()
            }
            4 => spectrum(rng, n),
            5 => random * grading(rng, n, 30),
            6 => grading(rng, n, 30) * random,
            7 => Dense::identity(n, n) + random * 10_f64.powi(-rng.i32(1..18)),
            8 => uniform(rng, n, 1) * uniform(rng, 1, n),
            9 => random.map(|entry| entry * 10_f64.powi(-rng.i32(0..40))),
            _ => Dense::repeat(n, n, (k / 11 % 3) as f64 * random[0]),
        }
    })
}

pub fn ours<T: Float, const R: usize, const C: usize>(m: &Dense) -> Matrix<T, R, C> {
    Matrix::from_fn(|row, col| T::from_f64(m[(row, col)]))
}
