//! A `SparseMatrix` holds what adding up its triplets in order gives.

use std::collections::BTreeMap;

use quadrille::prelude::*;
use quadrille::sparse::SparseMatrix;

use crate::harness::{array, assert_says};

type Block = Matrix<f32, 2, 3>;

cases! {
    fn blocks_are_assembled_refilled_transposed_and_multiplied(device) {
        const SHAPE: [usize; 2] = [7, 300];
        let mut random = fastrand::Rng::with_seed(1);
        let mut matrix = SparseMatrix::<Block>::new(device, SHAPE, 60)?;
        let mut transposed = SparseMatrix::new(device, [SHAPE[1], SHAPE[0]], 60)?;
        for len in [60, 0, 1] {
            let rows: Vec<u32> = (0..len).map(|_| 2 * random.u32(0..3) + 1).collect();
            let columns: Vec<u32> = (0..len).map(|_| 299 - 37 * random.u32(0..9)).collect();
            let values: Vec<Block> = (0..len).map(|_| Block::from_fn(|_, _| random.f32() - 0.5)).collect();
            matrix.assemble(device, &array(device, &rows), &array(device, &columns), &Array::zeros(device, [len])?)?;
            matrix.refill(device, &array(device, &values))?;
            let mut sums = BTreeMap::<(u32, u32), Block>::new();
            (0..len).for_each(|k| *sums.entry((rows[k], columns[k])).or_insert(Block::ZERO) += values[k]);
            let mut expected: Vec<_> = sums.into_iter().map(|((row, column), value)| (row, column, value)).collect();
            assert_eq!(matrix.to_triplets()?, expected);

            let x: Vec<Vec3> = (0..SHAPE[1]).map(|_| Vec3::from_fn(|_| random.f32())).collect();
            let mut y = Array::full(device, [SHAPE[0]], Vec2::NAN)?;
            matrix.multiply(device, &array(device, &x), &mut y)?;
            let row = |row| expected.iter().filter(|own| own.0 == row).fold(Vec2::ZERO, |sum, own| sum + own.2 * x[own.1 as usize]);
            assert_eq!(y.to_vec()?, (0..SHAPE[0] as u32).map(row).collect::<Vec<_>>());

            matrix.transpose_into(device, &mut transposed)?;
            expected.sort_by_key(|own| own.1);
            assert_eq!(transposed.to_triplets()?, expected.iter().map(|own| (own.1, own.0, own.2.transpose())).collect::<Vec<_>>());
            let [mut first, mut second] = [array(device, &x), array(device, &x)];
            transposed.multiply(device, &y, &mut first)?;
            matrix.multiply_transposed(device, &y, &mut second)?;
            assert!(first.to_vec()?.iter().zip(second.to_vec()?).all(|(a, b)| a.abs_diff_eq(b, 1e-5)));
        }

        let one = Array::zeros(device, [1])?;
        let faults = |outcome: quadrille::Result<()>| outcome.and_then(|()| device.sync());
        assert_says(faults(matrix.refill(device, &Array::zeros(device, [2])?)), &["of 1 triplets was given 2 `values`"]);
        assert_says(faults(matrix.multiply(device, &Array::zeros(device, [7])?, &mut Array::zeros(device, [7])?)), &["of the shape [7, 300]"]);
        let outside = matrix.assemble(device, &array(device, &[7]), &array(device, &[0]), &one);
        assert_says(faults(outside), &["triplet 0 is at [7, 0], but the `SparseMatrix` has the shape [7, 300]"]);
    }
}
