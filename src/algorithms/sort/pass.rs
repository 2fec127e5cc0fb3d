//! The kernels of one pass of the radix sort, which orders the keys by one digit.
//!
//! Each block counts how many of its keys have each digit. A scan of those counts says where each block's keys of each
//! digit start, and each block then moves its keys there.

use super::super::groups::{GPU_THREADS, Groups};
use super::SortKey;
use crate::prelude::*;

pub(super) const DIGIT_BITS: u32 = 8;
/// The values of a digit. On a GPU, each has a thread of the block.
pub(super) const BINS: usize = 1 << DIGIT_BITS;
/// The keys of a tile for each thread. A digit's keys in a tile then fill a sector of memory, on average.
pub(super) const ITEMS: usize = 8;
const TILE: usize = GPU_THREADS * ITEMS;
const _: () = assert!(GPU_THREADS == BINS && TILE <= 1 << u16::BITS);

/// Which bits of a key a pass looks at.
#[derive(Clone, Copy, KernelValue)]
pub(super) struct Digit {
    shift: u32,
    mask: u32,
}

#[func]
impl Digit {
    /// Returns the digit that starts at bit `shift`, in a sort by the low `bits` of the keys.
    pub fn at(shift: u32, bits: u32) -> Self {
        Self { shift, mask: (1 << DIGIT_BITS.min(bits - shift)) - 1 }
    }

    fn of<K: SortKey>(self, key: K) -> usize {
        // The remainder changes nothing, but spares the indices their checks.
        (key.bits_from(self.shift) & self.mask) as usize % BINS
    }
}

#[kernel]
pub(super) fn count_digits<K: SortKey>(groups: &Groups, digit: Digit, keys: &Array<K>, counts: &mut Array<u32>) {
    #[block_dim(groups.threads)]
    for [block, thread] in ndrange([groups.blocks, groups.threads]) {
        let (start, end) = groups.own();
        let mut own = SharedArray::<u32>::new([BINS]);
        for bin in (thread..BINS).step_by(groups.threads) {
            own[bin] = 0;
        }
        block::sync();
        for i in (start + thread..end).step_by(groups.threads) {
            own[digit.of(keys[i])] += 1;
        }
        block::sync();
        for bin in (thread..BINS).step_by(groups.threads) {
            counts[bin * groups.blocks + block] = own[bin];
        }
    }
}

/// Moves each pair to its place. `offsets` says where each block's keys of each digit start.
#[kernel]
pub(super) fn scatter<K: SortKey, V: KernelValue>(
    groups: &Groups,
    digit: Digit,
    offsets: &Array<u32>,
    keys: &Array<K>,
    values: &Array<V>,
    sorted_keys: &mut Array<K>,
    sorted_values: &mut Array<V>,
) {
    // The counts give each item a place of its own.
    #[independent]
    #[block_dim(groups.threads)]
    for [block, thread] in ndrange([groups.blocks, groups.threads]) {
        let (start, end) = groups.own();
        let mut places = SharedArray::<u32>::new([BINS]);
        if groups.threads == 1 {
            for bin in 0..BINS {
                places[bin] = offsets[bin * groups.blocks + block];
            }
            for i in start..end {
                let key = keys[i];
                let place = places[digit.of(key)];
                places[digit.of(key)] = place + 1;
                (sorted_keys[place as usize], sorted_values[place as usize]) = (key, values[i]);
            }
        } else {
            // A tile is sorted where it lies, so that neighbouring threads write neighbouring places.
            let mut next = offsets[thread * groups.blocks + block];
            let mut order = SharedArray::<u16>::new([TILE]);
            for first in (start..end).step_by(TILE) {
                let len = TILE.min(end - first);
                let (below, count) = sort_tile(digit, keys, first, len, &mut order);
                places[thread] = next.wrapping_sub(below);
                next += count;
                block::sync();
                for rank in (thread..len).step_by(GPU_THREADS) {
                    let i = first + order[rank] as usize;
                    let key = keys[i];
                    let place = places[digit.of(key)].wrapping_add(rank as u32) as usize;
                    (sorted_keys[place], sorted_values[place]) = (key, values[i]);
                }
            }
        }
    }
}

/// Lists the positions of a tile's keys in `order`, by digit and then by position. It gives how many
/// keys have a digit below this thread's number, and how many have that digit.
///
/// It writes `order` only after a barrier, and a barrier must follow before that is read.
#[func]
fn sort_tile<K: SortKey>(
    digit: Digit,
    keys: &Array<K>,
    first: usize,
    len: usize,
    order: &mut SharedArray<u16>,
) -> (u32, u32) {
    let thread = block::thread_idx();
    let width = subgroup::size();
    let subgroups = GPU_THREADS / width;
    let own = thread / width;
    let rounds = len.div_ceil(GPU_THREADS);
    let mut counts = SharedArray::<u32, 2>::new([subgroups, BINS]);
    // Each key's digit, and how many keys of that digit its subgroup met before it.
    let mut ranked = SharedArray::<[u16; 2]>::new([TILE]);
    for subgroup in 0..subgroups {
        counts[[subgroup, thread]] = 0;
    }
    block::sync();
    // A subgroup takes a run of the tile, so its keys all come before those of the next.
    let start = own * rounds * width + subgroup::lane();
    for round in 0..rounds {
        let at = start + round * width;
        let bin = if at < len { digit.of(keys[first + at]) } else { 0 };
        let peers = lanes_with(bin) & subgroup::ballot(at < len);
        let earlier = (peers & ((1 << subgroup::lane()) - 1)).count_ones();
        let leads = at < len && earlier == 0;
        let met = if leads { atomic::add(&mut counts[[own, bin]], peers.count_ones()) } else { 0 };
        ranked[at] = [bin as u16, (subgroup::shuffle(met, peers.trailing_zeros() as usize % width) + earlier) as u16];
    }
    block::sync();
    let mut count = 0;
    for subgroup in 0..subgroups {
        count += counts[[subgroup, thread]];
    }
    let below = block::exclusive_scan(count);
    let mut offset = below;
    for subgroup in 0..subgroups {
        let met = counts[[subgroup, thread]];
        counts[[subgroup, thread]] = offset;
        offset += met;
    }
    block::sync();
    for at in (start..len.min(start + rounds * width)).step_by(width) {
        let [bin, rank] = ranked[at];
        order[counts[[own, bin as usize]] as usize + rank as usize] = at as u16;
    }
    (below, count)
}

/// Returns the lanes of the subgroup that have the same digit as this one.
#[func]
fn lanes_with(bin: usize) -> u64 {
    let mut lanes = u64::MAX;
    #[unroll]
    for bit in 0..DIGIT_BITS {
        let is_set = bin >> bit & 1 == 1;
        let set = subgroup::ballot(is_set);
        lanes &= if is_set { set } else { !set };
    }
    lanes
}

#[kernel]
pub(super) fn copy_back<K: KernelValue, V: KernelValue>(
    len: usize,
    keys: &Array<K>,
    values: &Array<V>,
    to_keys: &mut Array<K>,
    to_values: &mut Array<V>,
) {
    for i in 0..len {
        (to_keys[i], to_values[i]) = (keys[i], values[i]);
    }
}
