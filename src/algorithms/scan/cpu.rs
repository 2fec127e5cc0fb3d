//! Prefix sums of floats, which are accurate at any length and never fall where no value is negative.
//!
//! Floats round, so two orders of adding the same values give two results. If one stretch of the array ended on the
//! greater and the next began on the lesser, the sums would fall there. So the array is cut into nested parts: a
//! thread's items, the lanes of a subgroup, a tile, a block's stretch, and a cluster of blocks. At each level,
//!
//! - an element's sum is `base + inner`, where `inner` is its sum within its part, and
//! - the next part's `base` is that same expression for the part's last element.
//!
//! A rounded sum never falls as an operand grows, so no level makes the sums fall. A value of zero repeats the sum
//! before it, and the exclusive sums are the inclusive sums moved by one place.
//!
//! Two levels can have many parts. They keep their base in a [`Base`], which carries its own rounding error along.

use super::super::groups::{GPU_THREADS, Groups, ITEMS, MAX_BLOCKS};
use crate::prelude::*;

/// The blocks whose totals are added without care for their rounding errors.
const CLUSTER: usize = 16;
/// The elements of a tile on the CPU, where a block is one thread. They too are added without care for their rounding
/// errors.
const CPU_TILE: usize = 16;

/// The sum of the parts so far, as `high + low`, where `low` is too small to change `high`.
#[derive(Clone, Copy, KernelValue)]
struct Base<F: Float> {
    high: F,
    low: F,
}

#[func]
impl<F: Float> Base<F> {
    fn zero() -> Self {
        Self { high: F::ZERO, low: F::ZERO }
    }

    fn plus(self, inner: F) -> F {
        self.high + (self.low + inner)
    }

    /// Returns the base that follows a part with this `total`. It is Knuth's two-sum, which loses nothing.
    fn after(self, total: F) -> Self {
        let addend = self.low + total;
        let high = self.high + addend;
        let taken = high - self.high;
        let low = (self.high - (high - taken)) + (addend - taken);
        // An infinite sum would make its error NaN.
        Self { high, low: if low.is_finite() { low } else { F::ZERO } }
    }
}

#[func]
fn read<T: Number, F: Float>(values: &Array<T>, i: usize) -> F {
    F::from_f64(values[i].to_f64())
}

/// Returns the sums within a GPU's tile of this thread's items, and the tile's total. The whole block calls it, with
/// the place of the thread's `first` item and the `end` of the block's stretch.
#[func]
fn scan_tile<T: Number, F: Float>(
    values: &Array<T>,
    first: usize,
    end: usize,
    inclusive: bool,
    subgroup_totals: &mut SharedArray<F>,
) -> ([F; ITEMS], F) {
    let mut sums = [F::ZERO; ITEMS];
    let mut total = F::ZERO;
    #[unroll]
    for k in 0..ITEMS {
        let before = total;
        if first + k < end {
            total += read(values, first + k);
        }
        sums[k] = if inclusive { total } else { before };
    }
    // Pairs of lanes join, then pairs of pairs, and so on. Both halves get the same total, as addition commutes.
    #[unroll]
    for level in 0..subgroup::size().trailing_zeros() {
        let other = subgroup::shuffle_xor(total, 1 << level);
        let base = if subgroup::lane() >> level & 1 == 1 { other } else { F::ZERO };
        sums = sums.map(|sum| base + sum);
        total += other;
    }
    let own_subgroup = block::thread_idx() / subgroup::size();
    if subgroup::lane() == 0 {
        subgroup_totals[own_subgroup] = total;
    }
    block::sync();
    let mut base = F::ZERO;
    let mut whole = F::ZERO;
    #[unroll]
    for subgroup in 0..GPU_THREADS / subgroup::size() {
        base = if subgroup == own_subgroup { whole } else { base };
        whole += subgroup_totals[subgroup];
    }
    block::sync();
    (sums.map(|sum| base + sum), whole)
}

/// Scans this block's stretch of `values`, or else of `sums`, and returns its total. `put` takes `sums`, and the index
/// of each element with its sum within the stretch. The whole block calls it.
#[func]
fn scan_stretch<T: Number, F: Float>(
    groups: &Groups,
    values: Option<&Array<T>>,
    sums: &mut Array<T>,
    inclusive: bool,
    put: impl Fn(&mut Array<T>, usize, F),
) -> F {
    let (start, end) = groups.own();
    let mut base = Base::<F>::zero();
    if groups.threads == 1 {
        for first in (start..end).step_by(CPU_TILE) {
            let len = CPU_TILE.min(end - first);
            let mut own = [F::ZERO; CPU_TILE];
            let mut total = F::ZERO;
            for k in 0..len {
                let before = total;
                total += read(values.unwrap_or(sums), first + k);
                own[k] = if inclusive { total } else { before };
            }
            // On its own, this loop runs as vectors.
            for k in 0..len {
                put(sums, first + k, base.plus(own[k]));
            }
            base = base.after(total);
        }
    } else {
        let mut scratch = SharedArray::<F>::new([GPU_THREADS / subgroup::size()]);
        for tile_start in (start..end).step_by(GPU_THREADS * ITEMS) {
            let first = tile_start + block::thread_idx() * ITEMS;
            let (own, total) = scan_tile(values.unwrap_or(sums), first, end, inclusive, &mut scratch);
            #[unroll]
            for k in 0..ITEMS {
                if first + k < end {
                    put(sums, first + k, base.plus(own[k]));
                }
            }
            base = base.after(total);
        }
    }
    base.high
}

/// Returns the sum of the totals of the blocks from `first` to below `end`.
#[func]
fn sum_of_blocks<F: Float>(totals: &Array<f64>, first: usize, end: usize) -> F {
    (first..end).fold(F::ZERO, |sum, block| sum + F::from_f64(totals[block]))
}

/// Returns the base of this block's cluster. The whole block calls it.
#[func]
fn cluster_base<F: Float>(totals: &Array<f64>) -> Base<F> {
    let earlier = block::idx() / CLUSTER;
    let mut cluster_totals = SharedArray::<F>::new([MAX_BLOCKS.div_ceil(CLUSTER)]);
    for cluster in (block::thread_idx()..earlier).step_by(block::dim()) {
        cluster_totals[cluster] = sum_of_blocks(totals, cluster * CLUSTER, (cluster + 1) * CLUSTER);
    }
    block::sync();
    (0..earlier).fold(Base::zero(), |base, cluster| base.after(cluster_totals[cluster]))
}

/// Scans floats of type `T`, and adds them as `F`. With no `values`, it scans `sums` in place.
#[kernel]
pub(super) fn scan_floats<T: Number, F: Float>(
    groups: &Groups,
    values: Option<&Array<T>>,
    sums: &mut Array<T>,
    totals: &mut Array<f64>,
    #[comptime] inclusive: bool,
) {
    #[block_dim(groups.threads)]
    for [block, thread] in ndrange([groups.blocks - 1, groups.threads]) {
        let total: F = scan_stretch(groups, values, sums, inclusive, |_, _, _| {});
        if thread == 0 {
            totals[block] = total.to_f64();
        }
    }
    // Each block has a stretch of its own. The compiler cannot prove that if a kernel has computed `groups`.
    #[independent]
    #[block_dim(groups.threads)]
    for [block, _] in ndrange([groups.blocks, groups.threads]) {
        let in_array = cluster_base::<F>(totals);
        let in_cluster = sum_of_blocks::<F>(totals, block - block % CLUSTER, block);
        scan_stretch(groups, values, sums, inclusive, |sums, i, sum: F| {
            sums[i] = T::from_f64(in_array.plus(in_cluster + sum).to_f64());
        });
    }
}
