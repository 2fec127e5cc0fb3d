//! Tells each block of a scan the totals of the blocks before it, within one launch. This is *decoupled look-back*.
//!
//! Each block posts its total on a *board* in global memory. The last of every 32 blocks also posts their joint total, and
//! so on for three levels. Block 1,091 = 1,024 + 2 · 32 + 3 therefore reads one total of 1,024 blocks, two of 32 blocks,
//! and three of single blocks. What it adds up does not depend on timing, so the bits of a float sum repeat.
//!
//! No device promises that an earlier block runs while a later one waits. So a block waits only for a limited time. Then
//! it *helps*: it computes and posts the missing totals itself, from the other blocks' elements.
//!
//! In a scan in place, the owner may overwrite those elements while the helper reads them. But the owner writes nothing
//! until its total is on the board, and the first total to be posted stays. So a total of overwritten elements is never used.

use super::super::groups::{GPU_THREADS, plus};
use super::is_float;
use crate::prelude::*;

/// The bits of a block's number that one level of the board stands for. With fewer, a small test reaches every level.
const BITS: usize = if cfg!(test) { 1 } else { 5 };
const LEVELS: usize = 3;
/// The totals of one level that make up a total of the next.
const RADIX: usize = 1 << BITS;
pub(super) const MAX_BLOCKS: usize = 1 << (BITS * LEVELS);
/// How often a block looks for a total before it helps. That takes a GPU about a millisecond.
const PATIENCE: usize = 2048;
/// The bit that marks a word of the board as posted. The low half of the word holds 16 bits of a total. A wider word would
/// need 64-bit atomics, which Apple's GPUs lack.
const POSTED: u32 = 1 << 16;
/// The thread that posts. It is not among those that wait, so the two overlap.
const POSTER: usize = GPU_THREADS - 1;

#[func]
fn words_of<A: Number>() -> usize {
    size_of::<A>().div_ceil(2)
}

/// Returns how many totals lie on the levels below `level`.
#[func]
fn totals_below(level: usize, blocks: usize) -> usize {
    let mut count = 0;
    #[unroll]
    for lower in 0..LEVELS {
        count += if lower < level { blocks >> (BITS * lower) } else { 0 };
    }
    count
}

/// Returns the words of the board that must be zero before a launch of so many blocks. One block needs no board.
#[func]
pub(super) fn board_words<A: Number>(blocks: usize) -> usize {
    if blocks > 1 { totals_below(LEVELS, blocks) * words_of::<A>() } else { 0 }
}

#[func]
fn to_bits<A: Number>(total: A) -> u64 {
    match (is_float::<A>(), size_of::<A>()) {
        (true, 4) => (total.to_f64() as f32).to_bits() as u64,
        (true, _) => total.to_f64().to_bits(),
        (false, _) => total.to_i64() as u64,
    }
}

/// Returns the total that the low halves of `words` hold.
#[func]
fn from_words<A: Number>(words: [u32; 4]) -> A {
    let [a, b, c, d] = words.map(|word| word as u16 as u64);
    let bits = a | b << 16 | c << 32 | d << 48;
    match (is_float::<A>(), size_of::<A>()) {
        (true, 4) => A::from_f64(f32::from_bits(bits as u32) as f64),
        (true, _) => A::from_f64(f64::from_bits(bits)),
        (false, _) => A::from_i64(bits as i64),
    }
}

/// Posts `total` in a place of the board, unless one is there already. Returns the total that stands.
#[func]
fn post<A: Number>(board: &mut Array<u32>, place: usize, total: A) -> A {
    let mut words = [0; 4];
    #[unroll]
    for k in 0..words_of::<A>() {
        let word = POSTED | (to_bits(total) >> (16 * k)) as u16 as u32;
        let earlier = atomic::compare_exchange(&mut board[place * words_of::<A>() + k], 0, word);
        words[k] = if earlier == 0 { word } else { earlier };
    }
    from_words(words)
}

/// Returns the total in a place of the board, unless it does not come in time.
#[func]
fn wait_for<A: Number>(board: &Array<u32>, place: usize) -> Option<A> {
    for _ in 0..PATIENCE {
        let mut words = [POSTED; 4];
        #[unroll]
        for k in 0..words_of::<A>() {
            words[k] = atomic::load(&board[place * words_of::<A>() + k]);
        }
        if words[0] & words[1] & words[2] & words[3] & POSTED != 0 {
            return Some(from_words(words));
        }
    }
    None
}

/// Returns the sum of `count` totals from `first` on, added in pairs, then in pairs of pairs, and so on.
#[func]
fn pairwise_sum<A: Number>(totals: &SharedArray<A>, first: usize, count: usize) -> A {
    let mut sums = [A::ZERO; RADIX / 2];
    #[unroll]
    for k in 0..RADIX / 2 {
        let total = totals[first.min(LEVELS * RADIX) + k];
        sums[k] = if k < count { total } else { A::ZERO };
    }
    #[unroll]
    for level in 1..BITS {
        #[unroll]
        for k in 0..RADIX >> (level + 1) {
            sums[k] = plus(sums[2 * k], sums[2 * k + 1]);
        }
    }
    sums[0]
}

/// Returns a *base* for each bit of this block's number. If bit `k` is set, its base is the total of the 2<sup>`k`</sup>
/// blocks that the bit stands for, and otherwise it is zero. To add the bases in turn is to go on with a pairwise sum.
///
/// The whole block calls this. `total_of` computes the total of any block, and its last call is for this block.
#[func]
#[__kernel_only]
pub(super) fn look_back<A: Number>(
    board: &mut Array<u32>,
    blocks: usize,
    mut total_of: impl FnMut(usize) -> A,
) -> [A; BITS * LEVELS] {
    let thread = block::thread_idx();
    let own = block::idx();
    // A sum reads past the totals that it counts.
    let mut totals = SharedArray::<A>::new([LEVELS * RADIX + RADIX / 2]);
    let mut bases = SharedArray::<A>::new([BITS * LEVELS]);
    // For each attempt, how far back the first block is whose total has not come.
    let mut behind = SharedArray::<u32>::new([2]);
    let mut first = own;
    for attempt in 0..2 {
        for block in first..own + 1 {
            let mut total = total_of(block);
            let is_awaited = block + 1 < blocks;
            if thread == POSTER && is_awaited {
                let stands = post(board, block, total);
                // This check also makes the block's writes wait until its total is on the board.
                assert!(block != own || to_bits(stands) == to_bits(total), "an array has changed during its scan");
                total = stands;
            }
            // A joint total is posted as soon as the levels below it are known, so that no chain of waits builds up.
            for levels in 1..LEVELS + 1 {
                let completes = is_awaited && (block + 1).trailing_zeros() as usize >= BITS * levels;
                if levels < LEVELS && !completes {
                    continue;
                }
                if thread < levels * RADIX {
                    let shift = BITS * (thread / RADIX);
                    let number = (block >> shift) / RADIX * RADIX + thread % RADIX;
                    let place = totals_below(thread / RADIX, blocks) + number;
                    let found = if number < block >> shift { wait_for(board, place) } else { Some(A::ZERO) };
                    if found.is_none() {
                        atomic::max(&mut behind[attempt], (own - (number << shift)) as u32);
                    }
                    totals[thread] = found.unwrap_or(A::ZERO);
                }
                block::sync();
                if thread < levels * BITS {
                    let level = thread / BITS;
                    let count = (block >> (BITS * level)) & (1 << (thread % BITS));
                    let start = (block >> (BITS * level)) % RADIX & !((2 << (thread % BITS)) - 1);
                    bases[thread] = pairwise_sum(&totals, level * RADIX + start, count);
                }
                block::sync();
                if thread == POSTER && levels < LEVELS && atomic::load(&behind[attempt]) == 0 {
                    let joint = (0..levels * BITS).fold(total, |sum, bit| plus(bases[bit], sum));
                    post(board, totals_below(levels, blocks) + (block >> (BITS * levels)), joint);
                }
            }
        }
        if behind[attempt] == 0 {
            break;
        }
        assert!(attempt == 0, "a scan has lost a total that it posted");
        first = own - behind[attempt] as usize;
    }
    std::array::from_fn(|bit| bases[bit])
}
