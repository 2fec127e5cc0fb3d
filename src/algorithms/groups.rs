//! Shares an array out among blocks, for the algorithms that keep the order of its elements, such as selections and sorts.
//!
//! Each block takes one stretch of the array, and works through it a tile at a time. On a GPU a block is many threads.
//! On the CPU a block is one thread, so the same kernel is a plain loop for each core.
//!
//! A first loop leaves a total for each block, and in a second loop each block starts from the totals before its own.
//! No block waits for another, because no device promises to allow that.

use std::ops::Range;

use quadrille_runtime::is_gpu;

use crate::compiler::Compiler;
use crate::prelude::*;

/// The threads of a block on a GPU.
pub(super) const GPU_THREADS: usize = 256;
/// The most blocks on the CPU.
pub(super) const MAX_CPU_BLOCKS: usize = 256;
/// The fewest elements that are worth a block on the CPU.
const CPU_STRETCH: usize = 8192;

/// How an algorithm would have an array shared out on a GPU.
#[derive(Clone, Copy, KernelValue)]
pub(super) struct Tiling {
    /// The elements of a tile for each thread.
    pub items: usize,
    pub most_blocks: usize,
}

#[derive(KernelArgs)]
pub(super) struct Groups {
    #[comptime]
    pub threads: usize,
    /// The elements of a tile. A stretch is a whole number of tiles.
    #[comptime]
    pub tile: usize,
    /// The number of blocks, which is at least 1 even for an empty array.
    pub blocks: usize,
    pub tiles_each: usize,
    len: usize,
}

impl Groups {
    /// Shares out `len` elements.
    pub fn new(on: &impl Launcher, len: usize, tiling: Tiling) -> Self {
        Self::for_device(is_gpu(on), len, tiling)
    }

    /// Returns the most blocks that any launcher gives `len` elements or fewer.
    pub fn most_blocks(len: usize, Tiling { items, most_blocks }: Tiling) -> usize {
        len.div_ceil(CPU_STRETCH.min(GPU_THREADS * items)).clamp(1, most_blocks.max(MAX_CPU_BLOCKS))
    }
}

/// The same function as a kernel calls it, with no launcher.
#[func(__shadows_only)]
impl Groups {
    pub fn new(len: usize, tiling: Tiling) -> Self {
        Self::for_device(Compiler::is_gpu(), len, tiling)
    }
}

#[func]
impl Groups {
    pub fn for_device(is_gpu: bool, len: usize, Tiling { items, most_blocks }: Tiling) -> Self {
        let (threads, least, most) =
            if is_gpu { (GPU_THREADS, 1, most_blocks) } else { (1, CPU_STRETCH, MAX_CPU_BLOCKS) };
        let tile = threads * items;
        let tiles_each = len.div_ceil(most).max(least).div_ceil(tile);
        Self { threads, tile, blocks: len.div_ceil(tiles_each * tile).max(1), tiles_each, len }
    }

    /// Returns the same tiles, with a block for each.
    pub fn split(&self) -> Self {
        let Self { threads, tile, len, .. } = *self;
        Self { threads, tile, blocks: len.div_ceil(tile).max(1), tiles_each: 1, len }
    }

    /// Returns where this block's stretch starts and ends. `room` is the length of an array that it lies in, which tells
    /// the compiler how small the indices are, and that they are in bounds.
    pub fn own(&self, room: usize) -> (usize, usize) {
        // With the constant as the last factor, the compiler also sees that the start suits wide loads.
        let start = (block::idx() * self.tiles_each).min(room / self.tile) * self.tile;
        (start, self.len.min(start + self.tiles_each * self.tile).min(room))
    }
}

/// Calls `visit` with the number and the index of each of a thread's `count` items that lie in `within`.
///
/// `offset` takes an item's number, and gives its distance from the start, which must grow with the number. If all the
/// items exist they need no test, so their accesses overlap and can be wide. An array that is known to reach the end of
/// `within` needs no bounds checks either.
#[func]
#[__kernel_only]
pub(super) fn each_item(
    within: Range<usize>,
    count: usize,
    offset: impl Fn(usize) -> usize,
    mut visit: impl FnMut(usize, usize),
) {
    if within.start < within.end.saturating_sub(offset(count - 1)) {
        #[unroll]
        for item in 0..count {
            Compiler::assume(within.start + offset(item) < within.end);
            visit(item, within.start + offset(item));
        }
    } else {
        #[unroll]
        for item in 0..count {
            if within.start + offset(item) < within.end {
                visit(item, within.start + offset(item));
            }
        }
    }
}

/// Returns what `load` gives for the index of each of a thread's `count` items, which lie as they do for [`each_item`].
///
/// An item past the end of `within` takes the last index instead, so there must be one. Loading a default first would make a
/// GPU wait for memory twice.
#[func]
#[__kernel_only]
pub(super) fn load_items<T: KernelValue, const N: usize>(
    within: Range<usize>,
    count: usize,
    offset: impl Fn(usize) -> usize,
    load: impl Fn(usize) -> T,
) -> [T; N] {
    let index = |item: usize| within.start + offset(item.min(count - 1));
    if within.start < within.end.saturating_sub(offset(count - 1)) {
        std::array::from_fn(|item| {
            Compiler::assume(index(item) < within.end);
            load(index(item))
        })
    } else {
        std::array::from_fn(|item| {
            let at = index(item).min(within.end - 1);
            Compiler::assume(at < within.end);
            load(at)
        })
    }
}

/// Returns `a + b`, which wraps even on the checking device. A sum that is taken in another order than the user's may
/// overflow on the way.
#[func]
pub(super) fn plus<T: Number>(mut a: T, b: T) -> T {
    atomic::add(&mut a, b);
    a
}

/// Returns the sum of `value` over the block.
#[func]
pub(super) fn total<T: Number>(value: T) -> T {
    if block::dim() == 1 { value } else { block::sum(value) }
}

/// Returns `carry` plus the `value` of each thread before this one.
#[func]
pub(super) fn before<T: Number>(carry: T, value: T) -> T {
    if block::dim() == 1 { carry } else { plus(carry, block::exclusive_scan(value)) }
}

/// Returns the sum of the totals of the blocks before this one.
#[func]
pub(super) fn preceding<T: Number>(totals: &Array<T>) -> T {
    let mut own = T::ZERO;
    for k in (block::thread_idx()..block::idx()).step_by(block::dim()) {
        own = plus(own, totals[k]);
    }
    total(own)
}

#[cfg(test)]
mod tests {
    use crate::algorithms::{RadixSort, Scan, Select};
    use crate::prelude::*;
    use crate::random::Rng;

    #[test]
    fn a_gpu_block_carries_its_place_from_tile_to_tile() -> crate::Result<()> {
        const LEN: usize = 9_500;
        let on = &Device::open("check:gfx942")?;
        let mut rng = Rng::new(0, 0);
        let mut pairs: Vec<(u8, u16)> = (0..LEN as u16).map(|i| (rng.next_u32() as u8, i)).collect();
        let mut keys = Array::from_fn(on, [LEN], |[i]| pairs[i].0)?;
        let mut values = Array::from_fn(on, [LEN], |[i]| pairs[i].1)?;

        let mut out = Array::zeros(on, [LEN])?;
        let mut count = Array::zeros(on, [1])?;
        Select::new(on)?.flagged(
            on,
            &values,
            &Array::from_fn(on, [LEN], |[i]| pairs[i].0 < 99)?,
            &mut out,
            &mut count,
        )?;
        let selected: Vec<u16> = pairs.iter().filter(|pair| pair.0 < 99).map(|pair| pair.1).collect();
        assert_eq!(out.to_vec()?[..count.to_vec()?[0]], selected);

        // The first length has a block for each tile, and the second has too many tiles for that.
        for len in [8_000, LEN] {
            let mut sums = Array::from_fn(on, [len], |[i]| i as u16)?;
            Scan::new(on)?.inclusive_in_place(on, &mut sums)?;
            assert_eq!(sums.to_vec()?, (0..len).map(|i| (i * (i + 1) / 2) as u16).collect::<Vec<_>>());
        }

        RadixSort::new(on, LEN)?.sort_by_key(on, &mut keys, &mut values)?;
        pairs.sort_by_key(|pair| pair.0);
        assert_eq!((keys.to_vec()?, values.to_vec()?), pairs.into_iter().unzip());
        Ok(())
    }
}
