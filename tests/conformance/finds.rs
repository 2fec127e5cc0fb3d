//! What generated kernels have found, each cut down to its cause.

use quadrille::prelude::*;

use crate::harness::array;

/// The last vector has one lane, whatever the width. The shift keeps a bounds check from coming
/// between the cast and the store.
#[kernel]
fn narrow_17(wide: &Array<u64>, narrow: &mut Array<u32>) {
    #[block_dim(17)]
    for t in 0..17 {
        narrow[t] = (wide[block::thread_idx()] >> narrow[t]) as u32;
    }
}

cases! {
    fn a_narrowed_store_in_a_tail_of_one_spares_its_neighbour(device) {
        let mut narrow = array(device, &[7; 18]);
        run!(device, narrow_17(&array(device, &[(5 << 32 | 3) << 7; 17]), &mut narrow))?;
        assert_eq!(narrow.to_vec()?, [&[3; 17][..], &[7]].concat());
    }
}
