//! Sorts a tile of keys by one digit in a GPU's shared memory, and sorts a whole array that is no longer than a tile.

use std::ops::Range;

use super::super::groups::{GPU_THREADS, load_items};
use super::SortKey;
use super::pass::{BINS, DIGIT_BITS, Digit};
use crate::compiler::Compiler;
use crate::prelude::*;

/// The most keys of a tile for each thread.
pub(super) const MOST_ITEMS: usize = 16;
/// The most bytes of a tile for each thread. A block then needs under 32 KiB of shared memory.
const MOST_BYTES: usize = 88;
const _: () = assert!(GPU_THREADS == BINS && GPU_THREADS * MOST_ITEMS <= 1 << u16::BITS);

/// Returns the keys of a tile for each thread, if each key comes with a payload of so many bytes.
#[func]
pub(super) fn items<K: SortKey>(payload_bytes: usize) -> usize {
    (MOST_BYTES / (size_of::<K>() + payload_bytes)).min(MOST_ITEMS)
}

/// Returns the most keys that [`sort_small`] takes.
#[func]
pub(super) fn small_len<K: SortKey>() -> usize {
    GPU_THREADS * items::<K>(size_of::<u16>())
}

/// Returns the threads of a *team*, which share a count for each digit. That is one subgroup, or several if those are narrow.
#[func]
fn team_size() -> usize {
    subgroup::size().max(32)
}

/// Declares the counts that [`sort_tile`] works in, which are one for each team and digit.
#[func]
pub(super) fn tile_counts() -> SharedArray<u32, 2> {
    SharedArray::new([GPU_THREADS / team_size(), BINS])
}

/// Returns where this thread's first item lies, among positions from `first` on of which each thread has `rounds`. A team takes
/// a run of them, so its keys all come before those of the next.
#[func]
fn own_start(first: usize, rounds: usize) -> usize {
    let thread = block::thread_idx();
    first + thread / team_size() * rounds * team_size() + thread % team_size()
}

/// Returns what `load` gives for each of this thread's positions in a tile of `len`, as [`sort_tile`] takes them.
#[func]
#[__kernel_only]
pub(super) fn own_items<T: KernelValue>(
    len: usize,
    Range { start, end }: Range<usize>,
    rounds: usize,
    load: impl Fn(usize) -> T,
) -> [T; MOST_ITEMS] {
    load_items(own_start(start, rounds)..end, len / GPU_THREADS, |round| round * team_size(), load)
}

/// Sorts the pairs of a key and a payload at some positions by one digit, and then by position, and leaves them in
/// `tile`. It returns how many keys have a digit below this thread's number.
///
/// There are at most `rounds` pairs for each thread. The whole block calls this. It writes `tile` only after a barrier, and a
/// barrier must follow before that is read.
#[func]
#[__kernel_only]
pub(super) fn sort_tile<K: SortKey, P: KernelValue>(
    digit: Digit,
    Range { start: first, end }: Range<usize>,
    rounds: usize,
    (keys, payloads): ([K; MOST_ITEMS], [P; MOST_ITEMS]),
    tile: (&mut SharedArray<K>, &mut SharedArray<P>),
    counts: &mut SharedArray<u32, 2>,
) -> u32 {
    let thread = block::thread_idx();
    let width = team_size();
    let teams = GPU_THREADS / width;
    let own = thread / width;
    let items = tile.0.len() / GPU_THREADS;
    let start = own_start(first, rounds);
    let exists = |round: usize| (round < rounds) & (start + round * width < end);
    #[unroll]
    for team in 0..teams {
        counts[[team, thread]] = 0;
    }
    block::sync();
    // For each key, how many keys of its digit the team has met before it.
    let mut ranks = [0; MOST_ITEMS];
    #[unroll]
    for round in 0..items {
        if round < rounds {
            let bin = digit.of(keys[round]);
            let Peers { earlier, count, last } = Peers::of(bin, exists(round));
            let leads = exists(round) & (last == subgroup::lane() as u32);
            let turns = width / subgroup::size();
            let mut met = 0;
            // The subgroups of a team take turns, in the order of their keys.
            #[unroll]
            for turn in 0..turns {
                if leads & (thread / subgroup::size() % turns == turn) {
                    met = atomic::add(&mut counts[[own, bin]], count);
                }
                if turns > 1 {
                    block::sync();
                }
            }
            ranks[round] = subgroup::shuffle(met, last as usize % subgroup::size()) + earlier;
        }
    }
    block::sync();
    let mut count = 0;
    #[unroll]
    for team in 0..teams {
        count += counts[[team, thread]];
    }
    let below = block::exclusive_scan(count);
    let mut offset = below;
    #[unroll]
    for team in 0..teams {
        let met = counts[[team, thread]];
        counts[[team, thread]] = offset;
        offset += met;
    }
    block::sync();
    #[unroll]
    for round in 0..items {
        if exists(round) {
            let rank = (counts[[own, digit.of(keys[round])]] + ranks[round]) as usize;
            Compiler::assume(rank < tile.0.len());
            tile.0[rank] = keys[round];
            tile.1[rank] = payloads[round];
        }
    }
    below
}

/// The lanes of a subgroup whose keys have the same digit as this lane's.
#[derive(Clone, Copy, KernelValue)]
struct Peers {
    /// How many come before this lane.
    earlier: u32,
    count: u32,
    /// The last of those lanes.
    last: u32,
}

#[func]
impl Peers {
    /// Finds them with a vote for each bit of the digit. The whole block calls this.
    fn of(bin: usize, has_key: bool) -> Self {
        // A GPU computes on 32 bits at a time, and most have no more lanes than that.
        let halves = |votes: u64| [votes as u32, (votes >> 32) as u32];
        let mut lanes = halves(subgroup::ballot(has_key));
        #[unroll]
        for bit in 0..DIGIT_BITS {
            let is_set = bin & 1 << bit != 0;
            let votes = halves(subgroup::ballot(is_set));
            lanes = std::array::from_fn(|half| lanes[half] & if is_set { votes[half] } else { !votes[half] });
        }
        let below = halves((1 << subgroup::lane()) - 1);
        let mut peers = Self { earlier: 0, count: 0, last: 0 };
        #[unroll]
        for half in 0..subgroup::size().div_ceil(32) {
            peers.earlier += (lanes[half] & below[half]).count_ones();
            peers.count += lanes[half].count_ones();
            if half == 0 || lanes[half] != 0 {
                peers.last = (32 * half as u32 + 31).wrapping_sub(lanes[half].leading_zeros());
            }
        }
        peers
    }
}

/// Sorts the first `len` pairs by the low `bits` of their keys, with one block. `spare` is scratch.
#[kernel]
pub(super) fn sort_small<K: SortKey, V: KernelValue>(
    keys: &mut Array<K>,
    values: &mut Array<V>,
    len: usize,
    bits: u32,
    spare: &mut Array<V>,
) {
    // There is one block, and its threads have different elements between any two barriers.
    #[independent]
    #[block_dim(GPU_THREADS)]
    for [_, thread] in ndrange([len.min(1), GPU_THREADS]) {
        let mut tile = SharedArray::<K>::new([small_len::<K>()]);
        // The values stay where they are until the end, so they can have any size.
        let mut origins = SharedArray::<u16>::new([small_len::<K>()]);
        let mut counts = tile_counts();
        for i in (thread..len).step_by(GPU_THREADS) {
            tile[i] = keys[i];
            origins[i] = i as u16;
            spare[i] = values[i];
        }
        block::sync();
        for shift in (0..bits).step_by(DIGIT_BITS as usize) {
            let digit = Digit::at(shift, bits);
            let end = len.min(tile.len());
            let rounds = end.div_ceil(GPU_THREADS);
            let keys = own_items(tile.len(), 0..end, rounds, |at| tile[at]);
            let payloads = own_items(tile.len(), 0..end, rounds, |at| origins[at]);
            sort_tile(digit, 0..end, rounds, (keys, payloads), (&mut tile, &mut origins), &mut counts);
            block::sync();
        }
        for i in (thread..len).step_by(GPU_THREADS) {
            keys[i] = tile[i];
            values[i] = spare[origins[i] as usize];
        }
    }
}
