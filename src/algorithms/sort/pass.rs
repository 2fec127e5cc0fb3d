//! The kernels of one pass of the radix sort, which orders the keys by one digit.
//!
//! Each block counts how many of its keys have each digit. A scan of those counts says where each block's keys of each
//! digit start, and each block then moves its keys there.

use super::super::groups::{GPU_THREADS, Groups, Tiling, before, each_item};
use super::SortKey;
use super::tile::{MOST_ITEMS, items, sort_tile, tile_counts};
use crate::prelude::*;

pub(super) const DIGIT_BITS: u32 = 8;
/// The values of a digit. On a GPU, each has a thread of the block.
pub(super) const BINS: usize = 1 << DIGIT_BITS;
/// The most bytes of a value that passes through a GPU's shared memory. For a larger value, its position does.
const STAGED_BYTES: usize = 8;
/// The most blocks on a GPU: enough that the last to run leave little of it idle. With fewer, a small test gives a block
/// several tiles.
const MOST_BLOCKS: usize = if cfg!(test) { 2 } else { 4096 };

#[func]
pub(super) fn tiling<K: SortKey, V: KernelValue>() -> Tiling {
    let payload_bytes = if size_of::<V>() <= STAGED_BYTES { size_of::<V>() } else { size_of::<u16>() };
    Tiling { items: items::<K>(payload_bytes), most_blocks: MOST_BLOCKS }
}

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

    pub fn of<K: SortKey>(self, key: K) -> usize {
        // The remainder changes nothing, but spares the indices their checks.
        (key.bits_from(self.shift) & self.mask) as usize % BINS
    }
}

#[kernel]
pub(super) fn count_digits<K: SortKey>(groups: &Groups, digit: Digit, keys: &Array<K>, counts: &mut Array<u32>) {
    #[block_dim(groups.threads)]
    for [block, thread] in ndrange([groups.blocks, groups.threads]) {
        let (start, end) = groups.own(keys.len());
        let mut own = SharedArray::<u32>::new([BINS]);
        for bin in (thread..BINS).step_by(groups.threads) {
            own[bin] = 0;
        }
        block::sync();
        if groups.threads == 1 {
            for i in start..end {
                own[digit.of(keys[i])] += 1;
            }
        } else {
            let items = groups.tile / GPU_THREADS;
            for first in (start + thread..end).step_by(groups.tile) {
                // All the loads start before the first key is counted.
                let mut bins = [BINS; MOST_ITEMS];
                each_item(first..end, items, |k| k * GPU_THREADS, |k, i| bins[k] = digit.of(keys[i]));
                #[unroll]
                for k in 0..items {
                    if bins[k] < BINS {
                        own[bins[k]] += 1;
                    }
                }
            }
        }
        block::sync();
        for bin in (thread..BINS).step_by(groups.threads) {
            counts[bin * groups.blocks + block] = own[bin];
        }
    }
}

/// Replaces the counts of each digit by their exclusive sums, and leaves the digit's total in `totals`.
#[kernel]
pub(super) fn scan_counts(groups: &Groups, counts: &mut Array<u32>, totals: &mut Array<u32>) {
    let share = groups.blocks.div_ceil(groups.threads);
    // Each thread has a stretch of its own. The compiler cannot prove that if a kernel has computed `groups`.
    #[independent]
    #[block_dim(groups.threads)]
    for [bin, thread] in ndrange([BINS, groups.threads]) {
        let start = bin * groups.blocks + thread * share;
        let end = (start + share).min((bin + 1) * groups.blocks);
        let own: u32 = (start..end).map(|i| counts[i]).sum();
        let mut sum = before(0, own);
        for i in start..end {
            sum += std::mem::replace(&mut counts[i], sum);
        }
        if thread + 1 == groups.threads {
            totals[bin] = sum;
        }
    }
}

/// Moves each pair to its place. `counts` and `totals` are as [`scan_counts`] leaves them.
#[kernel]
pub(super) fn scatter<K: SortKey, V: KernelValue>(
    groups: &Groups,
    digit: Digit,
    counts: &Array<u32>,
    totals: &Array<u32>,
    keys: &Array<K>,
    values: &Array<V>,
    sorted_keys: &mut Array<K>,
    sorted_values: &mut Array<V>,
) {
    // The counts give each item a place of its own.
    #[independent]
    #[block_dim(groups.threads)]
    for [block, thread] in ndrange([groups.blocks, groups.threads]) {
        let (start, end) = groups.own(keys.len().min(values.len()));
        if groups.threads == 1 {
            let mut places = SharedArray::<u32>::new([BINS]);
            let mut below = 0;
            for bin in 0..BINS {
                places[bin] = below + counts[bin * groups.blocks + block];
                below += totals[bin];
            }
            for i in start..end {
                let key = keys[i];
                let place = places[digit.of(key)];
                places[digit.of(key)] = place + 1;
                (sorted_keys[place as usize], sorted_values[place as usize]) = (key, values[i]);
            }
        } else {
            let place = counts[thread * groups.blocks + block] + block::exclusive_scan(totals[thread]);
            if size_of::<V>() <= STAGED_BYTES {
                let put = |place: usize, _, value| sorted_values[place] = value;
                scatter_tiles(groups, (start, end), digit, place, (keys, sorted_keys), |_, i| values[i], put);
            } else {
                let put = |place: usize, first: usize, at: u16| sorted_values[place] = values[first + at as usize];
                scatter_tiles(
                    groups,
                    (start, end),
                    digit,
                    place,
                    (keys, sorted_keys),
                    |first, i| (i - first) as u16,
                    put,
                );
            }
        }
    }
}

/// Moves the keys of a GPU block's stretch. Each tile is first sorted in shared memory, so that neighbouring threads write
/// neighbouring places. `next` is where the keys go whose digit is this thread's number.
///
/// `payload` takes the start of a tile and an index. `put` takes a key's new place, the start of its tile, and its
/// payload.
#[func]
#[__kernel_only]
fn scatter_tiles<K: SortKey, P: KernelValue>(
    groups: &Groups,
    (start, end): (usize, usize),
    digit: Digit,
    mut next: u32,
    (keys, sorted_keys): (&Array<K>, &mut Array<K>),
    payload: impl Fn(usize, usize) -> P,
    mut put: impl FnMut(usize, usize, P),
) {
    let thread = block::thread_idx();
    let mut places = SharedArray::<u32>::new([BINS]);
    let mut tile = SharedArray::<K>::new([groups.tile]);
    let mut payloads = SharedArray::<P>::new([groups.tile]);
    let mut counts = tile_counts();
    let rounds = groups.tile / GPU_THREADS;
    for first in (start..end).step_by(groups.tile) {
        let last = (first + groups.tile).min(end);
        let shared = (&mut tile, &mut payloads);
        let (below, count) =
            sort_tile(digit, first..last, rounds, |_, i| keys[i], |_, i| payload(first, i), shared, &mut counts);
        places[thread] = next.wrapping_sub(below);
        next += count;
        block::sync();
        each_item(
            first + thread..last,
            rounds,
            |round| round * GPU_THREADS,
            |round, _| {
                let rank = round * GPU_THREADS + thread;
                let key = tile[rank];
                let place = places[digit.of(key)].wrapping_add(rank as u32) as usize;
                sorted_keys[place] = key;
                put(place, first, payloads[rank]);
            },
        );
    }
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
