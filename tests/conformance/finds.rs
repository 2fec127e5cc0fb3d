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
