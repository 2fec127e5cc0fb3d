//! Prefix sums on a GPU, which read each element once.
//!
//! A block scans a tile in its registers, learns the sum of the earlier tiles as `look_back.rs` describes, and adds that.
//! An array with more tiles than there can be blocks gives each block several, which it then has to read twice.

use super::super::groups::{GPU_THREADS, each_item, plus};
use super::look_back::{MAX_BLOCKS, board_words, look_back};
use super::{converted, is_float};
use crate::prelude::*;

/// The neighbouring elements that a thread takes in one wide load.
const RUN: usize = 4;
/// The runs that a thread takes from a tile. With fewer, a small test has many tiles.
const RUNS: usize = if cfg!(test) { 1 } else { 4 };
const TILE: usize = GPU_THREADS * RUNS * RUN;

/// A thread's elements of a tile.
type Own<A> = [[A; RUN]; RUNS];

/// Returns the most words of the board that a scan of up to `len` elements needs.
pub(super) fn most_words<T: Number>(len: usize) -> usize {
    board_words::<T>(len.div_ceil(TILE).min(MAX_BLOCKS))
}

/// Returns where this thread's first element of a tile is. A subgroup has a stretch of the tile, in which neighbouring lanes
/// have neighbouring runs.
#[func]
fn first_of(tile: usize, len: usize) -> usize {
    let width = subgroup::size();
    tile.min(len / TILE) * TILE + (block::thread_idx() / width * width * RUNS + subgroup::lane()) * RUN
}

/// Returns how far a thread's element is from its first.
#[func]
fn offset_of(item: usize) -> usize {
    item / RUN * subgroup::size() * RUN + item % RUN
}

/// Returns `sums` with each of `bases` added in turn. Integers give the same result with one addition for each sum.
#[func]
fn raised<A: Number, const N: usize, const M: usize>(mut sums: [A; N], bases: [A; M]) -> [A; N] {
    let mut together = A::ZERO;
    #[unroll]
    for k in 0..M {
        together = if is_float::<A>() { bases[k] } else { plus(together, bases[k]) };
        if is_float::<A>() || k + 1 == M {
            sums = sums.map(|sum| plus(together, sum));
        }
    }
    sums
}

/// Returns this thread's sums within a tile, and the tile's total. The whole block calls it.
#[func]
fn scan_tile<T: Number, A: Number>(
    values: &Array<T>,
    tile: usize,
    len: usize,
    inclusive: bool,
    subgroup_totals: &mut SharedArray<A>,
) -> (Own<A>, A) {
    let mut own = [[A::ZERO; RUN]; RUNS];
    each_item(first_of(tile, len)..len, RUNS * RUN, offset_of, |k, i| own[k / RUN][k % RUN] = converted(values[i]));
    let mut of_subgroup = A::ZERO;
    #[unroll]
    for run in 0..RUNS {
        let mut total = A::ZERO;
        #[unroll]
        for k in 0..RUN {
            let before = total;
            total = plus(total, own[run][k]);
            own[run][k] = if inclusive { total } else { before };
        }
        // Pairs of lanes join, then pairs of pairs, and so on. Both halves get the same total, as addition commutes.
        let mut bases = [A::ZERO; 7];
        #[unroll]
        for level in 0..subgroup::size().trailing_zeros() as usize {
            let other = subgroup::shuffle_xor(total, 1 << level);
            bases[level] = if subgroup::lane() >> level & 1 == 1 { other } else { A::ZERO };
            total = plus(total, other);
        }
        bases[6] = of_subgroup;
        own[run] = raised(own[run], bases);
        of_subgroup = plus(of_subgroup, total);
    }
    let own_subgroup = block::thread_idx() / subgroup::size();
    block::sync();
    if subgroup::lane() == 0 {
        subgroup_totals[own_subgroup] = of_subgroup;
    }
    block::sync();
    let mut base = A::ZERO;
    let mut whole = A::ZERO;
    #[unroll]
    for subgroup in 0..GPU_THREADS / subgroup::size() {
        base = if subgroup == own_subgroup { whole } else { base };
        whole = plus(whole, subgroup_totals[subgroup]);
    }
    (own.map(|sums| raised(sums, [base])), whole)
}

/// Scans the first `len` of `values`, or else of `sums`, and adds them as `A`.
#[kernel]
pub(super) fn scan_on_gpu<T: Number, A: Number>(
    values: Option<&Array<T>>,
    sums: &mut Array<T>,
    len: usize,
    board: &mut Array<u32>,
    #[comptime] inclusive: bool,
) {
    // Neither array is shorter, and saying so spares the bounds checks.
    let len = len.min(sums.len()).min(values.unwrap_or(sums).len());
    let tiles = len.div_ceil(TILE);
    let share = tiles.div_ceil(MAX_BLOCKS).max(1);
    let blocks = tiles.div_ceil(share);
    for word in 0..board_words::<A>(blocks) {
        board[word] = 0;
    }
    // Each block writes only its own tiles. `look_back.rs` says why it may read those of another.
    #[independent]
    #[block_dim(GPU_THREADS)]
    for [block, _] in ndrange([blocks, GPU_THREADS]) {
        let mut scratch = SharedArray::<A>::new([GPU_THREADS / subgroup::size()]);
        let mut own = [[A::ZERO; RUN]; RUNS];
        let tiles_of = |block: usize| block * share..tiles.min((block + 1) * share);
        let bases = look_back(board, blocks, |block| {
            let mut whole = A::ZERO;
            for tile in tiles_of(block) {
                let (within, total) = scan_tile(values.unwrap_or(sums), tile, len, inclusive, &mut scratch);
                own = within;
                whole = plus(whole, total);
            }
            whole
        });
        let mut earlier = A::ZERO;
        for tile in tiles_of(block) {
            if share > 1 {
                let (within, total) = scan_tile(values.unwrap_or(sums), tile, len, inclusive, &mut scratch);
                own = within.map(|sums| raised(sums, [earlier]));
                earlier = plus(earlier, total);
            }
            let finished = own.map(|sums| raised(sums, bases));
            each_item(first_of(tile, len)..len, RUNS * RUN, offset_of, |k, i| {
                sums[i] = converted(finished[k / RUN][k % RUN])
            });
        }
    }
}
