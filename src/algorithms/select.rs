//! Packs the flagged elements of an array together, keeping their order. This is also called stream compaction.
//!
//! A first loop counts the flags in each block's stretch, and a second copies the elements to their places.

use super::groups::{GPU_THREADS, Groups, Tiling, each_item, load_items, preceding, total};
use super::{one_element, require, same_shape};
use crate::Result;
use crate::compiler::Compiler;
use crate::prelude::*;

/// The flags that a thread takes from a tile. A GPU counts them in one wide load, and a CPU mispredicts about one branch
/// for each tile.
const ITEMS: usize = 16;
/// With fewer blocks, a small test gives a block several tiles.
const TILING: Tiling = Tiling { items: ITEMS, most_blocks: if cfg!(test) { 2 } else { 1024 } };
/// The most bytes of an element that a GPU loads before it knows whether the element is selected.
const LOADED_AHEAD: usize = 8;

/// Packs the flagged elements of an array of any length together, in order. It holds the scratch,
/// which is 8 KiB.
///
/// ```
/// use quadrille::algorithms::Select;
/// use quadrille::prelude::*;
///
/// let device = Device::from_env()?;
/// let values = Array::from_slice(&device, [3], &[1.5, 2.5, 3.5])?;
/// let flags = Array::from_slice(&device, [3], &[false, true, true])?;
/// let (mut selected, mut count) = (Array::zeros(&device, [3])?, Array::zeros(&device, [1])?);
/// Select::new(&device)?.flagged(&device, &values, &flags, &mut selected, &mut count)?;
/// assert_eq!((selected.to_vec()?, count.to_vec()?), (vec![2.5, 3.5, 0.0], vec![2]));
/// # Ok::<(), quadrille::Error>(())
/// ```
#[derive(Debug, KernelArgs)]
pub struct Select {
    totals: Array<usize>,
}

impl Select {
    /// Allocates the scratch.
    ///
    /// # Errors
    /// If the device has too little memory.
    pub fn new(device: &Device) -> Result<Self> {
        Ok(Self { totals: Array::zeros(device, [Groups::most_blocks(usize::MAX, TILING)])? })
    }

    /// Copies each of `values` whose flag is set to the front of `selected`, and leaves their number
    /// in the only element of `count`. The rest of `selected` stays as it is.
    ///
    /// A later kernel can loop over `0..count[0]` with no wait.
    ///
    /// # Errors
    /// If `values` and `flags` differ in length, `selected` is shorter, `count` does not have one
    /// element, or an array is on another device.
    pub fn flagged<T: KernelValue>(
        &mut self,
        on: &impl Launcher,
        values: &Array<T>,
        flags: &Array<bool>,
        selected: &mut Array<T>,
        count: &mut Array<usize>,
    ) -> Result<()> {
        let name = "Select::flagged";
        let len = values.len();
        let room = selected.len();
        same_shape(name, ("values", values.shape()), ("flags", flags.shape()))?;
        require(len <= room, || format!("`{name}` may select all {len} `values`, but `selected` has room for {room}"))?;
        one_element(name, "count", count.len())?;
        select(on, &Groups::new(on, len, TILING), values, flags, selected, count, &mut self.totals)
    }
}

/// The same method as a kernel calls it.
#[func(__shadows_only)]
impl Select {
    #[kernel]
    #[track_caller]
    pub fn flagged<T: KernelValue>(
        &mut self,
        values: &Array<T>,
        flags: &Array<bool>,
        selected: &mut Array<T>,
        count: &mut Array<usize>,
    ) {
        let len = values.len();
        let room = selected.len();
        assert!(len == flags.len(), "`Select::flagged` was given {len} `values`, but {} `flags`", flags.len());
        assert!(len <= room, "`Select::flagged` may select all {len} `values`, but `selected` has room for {room}");
        assert!(count.len() == 1, "`Select::flagged` needs `count` to have 1 element, but it has {}", count.len());
        select(&Groups::new(len, TILING), values, flags, selected, count, &mut self.totals);
    }
}

/// Returns a bit for each of [`ITEMS`] flags from `first` on, which are `step` apart. Those from `end` on count as unset.
#[func]
fn own_flags(flags: &Array<bool>, first: usize, step: usize, end: usize) -> u32 {
    let mut bits = 0;
    each_item(first..end, ITEMS, |k| k * step, |k, i| bits |= (flags[i] as u32) << k);
    bits
}

/// Copies the flagged `values` of a GPU's tile to `selected`, from `place` on, and returns their number.
///
/// Neighbouring lanes take neighbouring elements, so they also write neighbouring places. The whole block calls this.
#[func]
fn select_tile<T: KernelValue>(
    values: &Array<T>,
    flags: &Array<bool>,
    (start, end): (usize, usize),
    selected: &mut Array<T>,
    place: usize,
    counts: &mut SharedArray<u32>,
) -> usize {
    let width = subgroup::size();
    let own = block::thread_idx() / width;
    let first = start + own * width * ITEMS + subgroup::lane();
    let loads_ahead = size_of::<T>() <= LOADED_AHEAD;
    let ahead: [T; ITEMS] = load_items(first..end, if loads_ahead { ITEMS } else { 1 }, |k| k * width, |i| values[i]);
    let bits = own_flags(flags, first, width, end);
    let count = subgroup::sum(bits.count_ones());
    if subgroup::lane() == 0 {
        counts[own] = count;
    }
    block::sync();
    let mut whole = 0;
    let mut within = 0;
    #[unroll]
    for subgroup in 0..GPU_THREADS / width {
        within = if subgroup == own { whole } else { within };
        whole += counts[subgroup];
    }
    #[unroll]
    for k in 0..ITEMS {
        let is_flagged = bits >> k & 1 == 1;
        let votes = subgroup::ballot(is_flagged);
        if is_flagged {
            let earlier = (votes & ((1 << subgroup::lane()) - 1)).count_ones();
            let place = place + (within + earlier) as usize;
            // No more are selected than there are values, and the callers have checked that all those fit.
            Compiler::assume(place < selected.len());
            selected[place] = if loads_ahead { ahead[k] } else { values[first + k * width] };
        }
        within += votes.count_ones();
    }
    block::sync();
    whole as usize
}

#[kernel]
fn select<T: KernelValue>(
    groups: &Groups,
    values: &Array<T>,
    flags: &Array<bool>,
    selected: &mut Array<T>,
    count: &mut Array<usize>,
    totals: &mut Array<usize>,
) {
    #[block_dim(groups.threads)]
    for [block, thread] in ndrange([groups.blocks - 1, groups.threads]) {
        let (start, end) = groups.own(flags.len().min(values.len()));
        let mut own = 0;
        for first in (start + thread * ITEMS..end).step_by(groups.tile) {
            own += own_flags(flags, first, 1, end).count_ones() as usize;
        }
        let whole = total(own);
        if thread == 0 {
            totals[block] = whole;
        }
    }
    // The counts give each item a place of its own.
    #[independent]
    #[block_dim(groups.threads)]
    for [block, thread] in ndrange([groups.blocks, groups.threads]) {
        let (start, end) = groups.own(flags.len().min(values.len()));
        let mut carry = preceding(totals);
        if groups.threads == 1 {
            for first in (start..end).step_by(ITEMS) {
                let mut bits = own_flags(flags, first, 1, end);
                let own = bits.count_ones() as usize;
                for place in carry..carry + own {
                    selected[place] = values[first + bits.trailing_zeros() as usize];
                    bits &= bits - 1;
                }
                carry += own;
            }
        } else {
            let mut counts = SharedArray::<u32>::new([GPU_THREADS / subgroup::size()]);
            for first in (start..end).step_by(groups.tile) {
                carry += select_tile(values, flags, (first, end), selected, carry, &mut counts);
            }
        }
        if block + 1 == groups.blocks && thread == 0 {
            count[0] = carry;
        }
    }
}
