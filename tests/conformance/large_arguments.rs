//! Arguments past the 4 KiB of parameters that a GPU driver takes.

use quadrille::prelude::*;

use crate::harness::{array, assert_says};

/// With `[f32; N]` this is more than a stage's parameters and one launch of the carrier hold.
const N: usize = 1_400;

#[kernel]
fn look_up(small: (u8, f64, i16), table: [f32; N], out: &mut Array<f64, 2>, row: usize) {
    for i in 0..out.shape()[1] {
        out[[row, i]] = table[i * 7 % N] as f64 + small.0 as f64 + small.1 + small.2 as f64;
    }
}

fn table(seed: usize) -> [f32; N] {
    std::array::from_fn(|k| (seed * N + k) as f32)
}

#[derive(KernelArgs)]
struct Many {
    arrays: [Array<u32>; ARRAYS],
    step: u32,
}

/// Each takes an address and a length.
const ARRAYS: usize = 270;

#[kernel]
fn advance(many: &mut Many, len: usize) {
    for i in 0..len {
        #[unroll]
        for k in 0..ARRAYS {
            many.arrays[k][i] += many.step;
        }
    }
}

cases! {
    fn a_loop_can_use_hundreds_of_arrays(device) {
        let arrays = std::array::from_fn(|k| array(device, &vec![k as u32; if k == ARRAYS - 1 { 2 } else { 3 }]));
        let mut many = Many { arrays, step: 1_000 };
        advance(device, &mut many, 2)?;
        many.step = 5_000;
        advance(device, &mut many, 1)?;
        for (k, found) in (0..).zip(&many.arrays) {
            assert_eq!(found.to_vec()?[..2], [k + 6_000, k + 1_000]);
        }
        assert_says(advance(device, &mut many, 3).and_then(|()| device.sync()), &["`many.arrays[269]`", "shape is [2]"]);
    }

    fn launches_back_to_back_and_from_several_threads_keep_their_own_values(device) {
        let work = |first: usize| {
            let mut out = Array::zeros(device, [3, N / 7])?;
            (0..3).try_for_each(|row| look_up(device, (200, 0.5, -3), table(first + row), &mut out, row))?;
            let expected = (first..first + 3).flat_map(|seed| table(seed).into_iter().step_by(7));
            assert_eq!(out.to_vec()?, expected.map(|value| f64::from(value) + 197.5).collect::<Vec<_>>());
            Ok::<_, quadrille::Error>(())
        };
        work(0)?;
        std::thread::scope(|scope| {
            [10, 20, 30].map(|first| scope.spawn(move || work(first))).into_iter().try_for_each(|thread| thread.join().unwrap())
        })?;
    }
}
