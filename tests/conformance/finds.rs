//! Wrong code that generated kernels and the stand-ins have found, each cut down to its cause.

use quadrille::prelude::*;

use crate::harness::{array, pairs};

/// The last vector has one lane, whatever the width. The shift keeps a bounds check from coming
/// between the cast and the store.
#[kernel]
fn narrow_17(wide: &Array<u64>, narrow: &mut Array<u32>) {
    #[block_dim(17)]
    for t in 0..17 {
        narrow[t] = (wide[block::thread_idx()] >> narrow[t]) as u32;
    }
}

/// The arena ends one word short of the vector that can load these.
#[kernel]
fn last_three(out: &mut Array<[u32; 3]>) {
    #[block_dim(2)]
    for t in 0..2 {
        let mut words = SharedArray::<u32>::new([3]);
        if t == 0 {
            for k in 0..3 {
                words[k] = out[0][k] + 1;
            }
        }
        block::sync();
        out[t] = [words[0], words[1], words[2]];
    }
}

/// Each `min` and `max` meets a NaN, and an operand that is known not to be one. A reduction starts from a NaN.
#[kernel]
fn extremes_of_integers(x: &Array<i32>, singles: &mut Array<f32>, doubles: &mut Array<f64>, halves: &mut Array<f16>) {
    let mut most = 0.0f32;
    let mut least = 9.0f64;
    #[block_dim(4)]
    for i in 0..x.len() {
        most = most.max(x[i] as f32);
        least = least.min(x[i] as f64);
        atomic::min(&mut singles[1], x[i] as f32);
        atomic::max(&mut doubles[1 + i % 2], x[i] as f64);
        atomic::max(&mut halves[i % 2], f16::from_f32(x[i] as f32));
        let nan = f32::from_bits(0x7fc0_0000 | x[i] as u32);
        let mixed = block::max(if i % 4 == 0 { nan } else { x[i] as f32 }) + nan.min(x[i] as f32);
        atomic::max(&mut singles[2], mixed);
    }
    singles[0] = most;
    doubles[0] = least;
}

same_as_host!(a_difference_from_zero_is_no_negation, pairs(&[0.0, -0.0, 1.5], &[0.0, -0.0, -2.0]), |(x, y): (
    f32,
    f32
)|
 -> (
    f32,
    f32,
    f64
) {
    ((0.0 - x) * y, (x * -2.0 + 0.0) * y, (0.0 - x as f64) * y as f64)
});

cases! {
    fn min_and_max_ignore_a_nan_beside_a_converted_integer(device) {
        let mut singles = array(device, &[f32::NAN; 3]);
        let mut doubles = array(device, &[f64::NAN; 3]);
        let mut halves = array(device, &[f16::NAN; 2]);
        run!(device, extremes_of_integers(&array(device, &[7; 100]), &mut singles, &mut doubles, &mut halves))?;
        assert_eq!((singles.to_vec()?, doubles.to_vec()?), (vec![7.0, 7.0, 14.0], vec![7.0; 3]));
        assert_eq!(halves.to_vec()?, [f16::from_f32(7.0); 2]);
    }

    fn a_widened_load_stays_in_the_arena(device) {
        let mut out = array(device, &[[1, 2, 3], [0; 3]]);
        run!(device, last_three(&mut out))?;
        assert_eq!(out.to_vec()?, [[2, 3, 4]; 2]);
    }

    fn a_narrowed_store_in_a_tail_of_one_spares_its_neighbour(device) {
        let mut narrow = array(device, &[7; 18]);
        run!(device, narrow_17(&array(device, &[(5 << 32 | 3) << 7; 17]), &mut narrow))?;
        assert_eq!(narrow.to_vec()?, [&[3; 17][..], &[7]].concat());
    }
}
