//! Matrices that are too large for registers, and whose methods are loops. `tests/linalg` shows that the host's results
//! are right.

use quadrille::prelude::*;

use crate::harness::array;
use crate::matrices::{ours, troublesome};

type Square<const N: usize> = Matrix<f32, N, N>;

fn inputs<const N: usize>(count: usize) -> impl Iterator<Item = Square<N>> {
    troublesome(N, count).map(|m| ours(&m))
}

same_as_host!(the_largest_give_the_hosts_bits, inputs(1), |m: Square<64>| -> (Matrix<f32, 2, 64>, Vector<f32, 64>) {
    let strip = Matrix::<f32, 64, 2>::from_fn(|row, col| m[[row, col]]);
    (strip.transpose() * m, (m * 0.5 - Matrix::IDENTITY).solve(Vector::ONE))
});

same_as_host!(
    systems_give_the_hosts_bits,
    inputs(5),
    |m: Square<13>| -> (Option<Square<13>>, Option<f32>, [bool; 2]) {
        let factor = (m * m.transpose()).cholesky();
        (m.try_inverse(), factor.map(|factor| factor.determinant()), [m == m.transpose(), m != Matrix::ZERO])
    }
);

same_as_host!(spectra_give_the_hosts_bits, inputs(2), |m: Square<13>| -> (Vector<f32, 13>, Square<13>) {
    (m.sym_eig().0, m.svd().0)
});

#[kernel]
fn accumulate(v: &Array<Vector<f32, 14>>, scale: Square<14>, sums: &mut Array<Square<14>>) {
    let mut total = Square::<14>::ZERO;
    for i in 0..v.len() {
        let term = v[i].outer(scale * v[i]);
        total += term;
        sums[i % 2] -= term;
    }
    sums[2] = total;
}

cases! {
    fn they_are_arguments_atomics_and_reductions(device) {
        // Small integers, whose sums are exact in any order.
        let vectors: Vec<_> = (0..9).map(|k| Vector::from_fn(|i| ((i * k) % 5) as f32)).collect();
        let scale = Square::from_fn(|row, col| ((row + 2 * col) % 3) as f32);
        let mut sums = Array::zeros(device, [3])?;
        run!(device, accumulate(&array(device, &vectors), scale, &mut sums))?;
        let sum = |first| vectors.iter().skip(first).step_by(2).map(|&v| v.outer(scale * v)).sum::<Square<14>>();
        assert_eq!(sums.to_vec()?, [-sum(0), -sum(1), sum(0) + sum(1)]);
    }
}
