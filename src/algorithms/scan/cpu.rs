//! Prefix sums on the CPU, in the two loops that `groups.rs` describes. A block is one thread.
//!
//! The nested parts of a scan of floats are a tile, a block's stretch, and a cluster of blocks. Two levels can have many
//! parts. They keep their base in a [`Base`], which carries its own rounding error along.

use super::super::groups::{Groups, Tiling, plus, preceding};
use super::converted;
use crate::prelude::*;

/// The blocks whose totals are added without care for their rounding errors.
const CLUSTER: usize = 16;
/// The elements of a tile. They too are added without care for their rounding errors.
const TILE: usize = 16;
pub(super) const TILING: Tiling = Tiling { items: TILE, most_blocks: 0 };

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

/// Scans this block's stretch of `values`, or else of `sums`, and returns its total. `put` takes `sums`, and the index
/// of each element with its sum within the stretch.
#[func]
fn scan_stretch<T: Number, F: Float>(
    groups: &Groups,
    values: Option<&Array<T>>,
    sums: &mut Array<T>,
    inclusive: bool,
    put: impl Fn(&mut Array<T>, usize, F),
) -> F {
    let (start, end) = groups.own(sums.len());
    let mut base = Base::<F>::zero();
    for first in (start..end).step_by(TILE) {
        let len = TILE.min(end - first);
        let mut own = [F::ZERO; TILE];
        let mut total = F::ZERO;
        for k in 0..len {
            let before = total;
            total += converted(values.unwrap_or(sums)[first + k]);
            own[k] = if inclusive { total } else { before };
        }
        // On its own, this loop runs as vectors.
        for k in 0..len {
            put(sums, first + k, base.plus(own[k]));
        }
        base = base.after(total);
    }
    base.high
}

/// Returns the sum of the totals of the blocks from `first` to below `end`.
#[func]
fn sum_of_blocks<F: Float>(totals: &Array<f64>, first: usize, end: usize) -> F {
    (first..end).fold(F::ZERO, |sum, block| sum + F::from_f64(totals[block]))
}

/// Returns the base of this block's cluster.
#[func]
fn cluster_base<F: Float>(totals: &Array<f64>) -> Base<F> {
    let total = |cluster: usize| sum_of_blocks(totals, cluster * CLUSTER, (cluster + 1) * CLUSTER);
    (0..block::idx() / CLUSTER).fold(Base::zero(), |base, cluster| base.after(total(cluster)))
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
    #[block_dim(1)]
    for block in 0..groups.blocks - 1 {
        let total: F = scan_stretch(groups, values, sums, inclusive, |_, _, _| {});
        totals[block] = total.to_f64();
    }
    // Each block has a stretch of its own. The compiler cannot prove that if a kernel has computed `groups`.
    #[independent]
    #[block_dim(1)]
    for block in 0..groups.blocks {
        let in_array = cluster_base::<F>(totals);
        let in_cluster = sum_of_blocks::<F>(totals, block - block % CLUSTER, block);
        scan_stretch(groups, values, sums, inclusive, |sums, i, sum: F| {
            sums[i] = T::from_f64(in_array.plus(in_cluster + sum).to_f64());
        });
    }
}

/// Scans integers, whose sums are the same in any order. With no `values`, it scans `sums` in place.
#[kernel]
pub(super) fn scan_integers<T: Number>(
    groups: &Groups,
    values: Option<&Array<T>>,
    sums: &mut Array<T>,
    totals: &mut Array<T>,
    #[comptime] inclusive: bool,
) {
    #[block_dim(1)]
    for block in 0..groups.blocks - 1 {
        let (start, end) = groups.own(sums.len());
        totals[block] = (start..end).fold(T::ZERO, |sum, i| plus(sum, values.unwrap_or(sums)[i]));
    }
    // As above.
    #[independent]
    #[block_dim(1)]
    for _ in 0..groups.blocks {
        let (start, end) = groups.own(sums.len());
        let mut sum = preceding(totals);
        for i in start..end {
            let before = sum;
            sum = plus(sum, values.unwrap_or(sums)[i]);
            sums[i] = if inclusive { sum } else { before };
        }
    }
}
