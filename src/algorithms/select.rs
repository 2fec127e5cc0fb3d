//! Packs the flagged elements of an array together, keeping their order. This is also called stream compaction.
//!
//! A first loop counts the flags in each block's stretch, and a second copies the elements to their places.

use super::groups::{Groups, ITEMS, MAX_BLOCKS, before, preceding, total};
use super::{one_element, require, same_shape};
use crate::Result;
use crate::prelude::*;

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
        Ok(Self { totals: Array::zeros(device, [MAX_BLOCKS])? })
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
        select(on, &Groups::new(on, len, ITEMS), values, flags, selected, count, &mut self.totals)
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
        select(&Groups::new(len, ITEMS), values, flags, selected, count, &mut self.totals);
    }
}

/// Returns the flags that a thread takes from a tile. A CPU mispredicts about one branch for each tile.
#[func]
fn items(threads: usize) -> usize {
    if threads == 1 { 16 } else { ITEMS }
}

/// Returns a bit for each of this thread's items of a tile.
#[func]
fn own_flags(flags: &Array<bool>, first: usize, end: usize) -> u32 {
    let mut bits = 0;
    #[unroll]
    for k in 0..items(block::dim()) {
        if first + k < end {
            bits |= (flags[first + k] as u32) << k;
        }
    }
    bits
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
    let (items, tile) = (items(groups.threads), groups.threads * items(groups.threads));
    #[block_dim(groups.threads)]
    for [block, thread] in ndrange([groups.blocks - 1, groups.threads]) {
        let (start, end) = groups.own();
        let mut own = 0;
        for first in (start + thread * items..end).step_by(tile) {
            own += own_flags(flags, first, end).count_ones() as usize;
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
        let (start, end) = groups.own();
        let mut carry = preceding(totals);
        for tile_start in (start..end).step_by(tile) {
            let first = tile_start + thread * items;
            let mut bits = own_flags(flags, first, end);
            let own = bits.count_ones();
            let base = carry + before(0, own) as usize;
            for place in base..base + own as usize {
                selected[place] = values[first + bits.trailing_zeros() as usize];
                bits &= bits - 1;
            }
            carry += total(own) as usize;
        }
        if block + 1 == groups.blocks && thread == 0 {
            count[0] = carry;
        }
    }
}
