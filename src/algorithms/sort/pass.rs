//! The kernels of one pass of the radix sort, which orders the keys by one digit.
//!
//! Each block counts how many of its keys have each digit. A scan of those counts says where each block's keys of each
//! digit start, and each block then moves its keys there.
//!
//! On a GPU the keys are moved by a block for each tile. Neighbouring tiles write neighbouring places, so if they run at the
//! same time, their short runs of keys meet in the cache and reach memory as whole sectors.

use super::super::groups::{GPU_THREADS, Groups, Tiling, before, each_item};
use super::SortKey;
use super::tile::{MOST_ITEMS, items, own_items, sort_tile, tile_counts};
use crate::compiler::Compiler;
use crate::prelude::*;

pub(super) const DIGIT_BITS: u32 = 8;
/// The values of a digit. On a GPU, each has a thread of the block.
pub(super) const BINS: usize = 1 << DIGIT_BITS;
/// The most bytes of a value that passes through a GPU's shared memory. For a larger value, its position does.
const STAGED_BYTES: usize = 8;
/// The most blocks that count on a GPU, which is enough to fill one. With fewer, a small test gives a block several tiles.
const MOST_BLOCKS: usize = if cfg!(test) { 2 } else { 1024 };

#[func]
pub(super) fn tiling<K: SortKey, V: KernelValue>() -> Tiling {
    let payload_bytes = if size_of::<V>() <= STAGED_BYTES { size_of::<V>() } else { size_of::<u16>() };
    Tiling { items: items::<K>(payload_bytes), most_blocks: MOST_BLOCKS }
}

/// Returns the most counts that any launcher needs for `len` keys or fewer.
pub(super) fn most_counts<K: SortKey, V: KernelValue>(len: usize) -> usize {
    let tiling = tiling::<K, V>();
    BINS * (Groups::most_blocks(len, tiling) + len.div_ceil(GPU_THREADS * tiling.items))
}

/// Returns where a GPU keeps a digit's count for the tile that starts at `first`.
#[func]
fn count_of_tile(groups: &Groups, first: usize, bin: usize) -> usize {
    (groups.blocks + first / groups.tile) * BINS + bin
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
    // Each block has its own counts, and those of its own tiles.
    #[independent]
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
            for first in (start..end).step_by(groups.tile) {
                // All the loads start before the first key is counted.
                let mut bins = [BINS; MOST_ITEMS];
                each_item(first + thread..end, items, |k| k * GPU_THREADS, |k, i| bins[k] = digit.of(keys[i]));
                counts[count_of_tile(groups, first, thread)] = own[thread];
                block::sync();
                #[unroll]
                for k in 0..items {
                    if bins[k] < BINS {
                        atomic::add(&mut own[bins[k]], 1);
                    }
                }
                block::sync();
            }
        }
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
    let tiles = groups.split();
    let movers = if groups.threads == 1 { groups } else { &tiles };
    // The counts give each item a place of its own.
    #[independent]
    #[block_dim(groups.threads)]
    for [block, thread] in ndrange([movers.blocks, groups.threads]) {
        let (start, end) = movers.own(keys.len().min(values.len()));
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
        } else if start < end {
            let first_place = || {
                let of_blocks = counts[thread * groups.blocks + block / groups.tiles_each.max(1)];
                of_blocks + counts[count_of_tile(groups, start, thread)] + block::exclusive_scan(totals[thread])
            };
            let tile = Tile { len: groups.tile, start, end, room: sorted_keys.len().min(sorted_values.len()) };
            if size_of::<V>() <= STAGED_BYTES {
                let put = |place: usize, key, value| (sorted_keys[place], sorted_values[place]) = (key, value);
                scatter_tile(tile, digit, first_place, |i| keys[i], |i| values[i], put);
            } else {
                let put = |place: usize, key, at: u16| {
                    (sorted_keys[place], sorted_values[place]) = (key, values[start + at as usize]);
                };
                scatter_tile(tile, digit, first_place, |i| keys[i], |i| (i - start) as u16, put);
            }
        }
    }
}

/// The keys that a GPU's block moves.
#[derive(Clone, Copy, KernelValue)]
struct Tile {
    /// The keys of a whole tile, which is a constant.
    len: usize,
    start: usize,
    end: usize,
    /// The length of the arrays that they go to.
    room: usize,
}

/// Moves the keys of a tile. They are first sorted in shared memory, so that neighbouring threads write neighbouring places.
///
/// `first_place` gives where the keys go whose digit is this thread's number. `key` and `payload` take a position. `put` takes a
/// key's new place, the key and its payload.
#[func]
#[__kernel_only]
fn scatter_tile<K: SortKey, P: KernelValue>(
    Tile { len, start, end, room }: Tile,
    digit: Digit,
    first_place: impl Fn() -> u32,
    key: impl Fn(usize) -> K,
    payload: impl Fn(usize) -> P,
    mut put: impl FnMut(usize, K, P),
) {
    let thread = block::thread_idx();
    let mut places = SharedArray::<u32>::new([BINS]);
    let mut tile = SharedArray::<K>::new([len]);
    let mut payloads = SharedArray::<P>::new([len]);
    let rounds = len / GPU_THREADS;
    // Every load starts before the first of them is needed, so the block waits for memory only once.
    let own = (own_items(len, start..end, rounds, key), own_items(len, start..end, rounds, payload));
    let first = first_place();
    let below = sort_tile(digit, start..end, rounds, own, (&mut tile, &mut payloads), &mut tile_counts());
    places[thread] = first.wrapping_sub(below);
    block::sync();
    each_item(
        start + thread..end,
        rounds,
        |round| round * GPU_THREADS,
        |round, _| {
            let rank = round * GPU_THREADS + thread;
            let key = tile[rank];
            // The limit changes no place, and unlike a check it lets the stores overlap. The arrays have room for every key.
            let place = (places[digit.of(key)].wrapping_add(rank as u32) as usize).min(room - 1);
            Compiler::assume(place < room);
            put(place, key, payloads[rank]);
        },
    );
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
