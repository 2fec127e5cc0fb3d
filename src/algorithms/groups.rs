//! Shares an array out among blocks, for the algorithms that keep the order of its elements, such as scans and sorts.
//!
//! Each block takes one stretch of the array, and works through it a tile at a time. On a GPU a block is many threads.
//! On the CPU a block is one thread, so the same kernel is a plain loop for each core.
//!
//! A first loop leaves a total for each block, and in a second loop each block starts from the totals before its own.
//! No block waits for another, because no device promises to allow that.

use quadrille_runtime::is_gpu;

use super::compiler::Compiler;
use crate::prelude::*;

/// The most blocks: enough to fill a large GPU. With fewer, a small test gives a block several tiles.
pub(super) const MAX_BLOCKS: usize = if cfg!(test) { 2 } else { 1024 };
/// The threads of a block on a GPU.
pub(super) const GPU_THREADS: usize = 256;
/// The neighbouring elements that a thread takes from a tile of a scan.
pub(super) const ITEMS: usize = 4;

const MAX_CPU_BLOCKS: usize = MAX_BLOCKS.div_ceil(4);
/// The fewest elements that are worth a block on the CPU.
const CPU_STRETCH: usize = 8192;

#[derive(KernelArgs)]
pub(super) struct Groups {
    #[comptime]
    pub threads: usize,
    /// The number of blocks, which is at least 1 even for an empty array.
    pub blocks: usize,
    stretch: usize,
    len: usize,
}

impl Groups {
    /// Shares out `len` elements, in whole tiles of `items` for each thread.
    pub fn new(on: &impl Launcher, len: usize, items: usize) -> Self {
        Self::for_device(is_gpu(on), len, items)
    }

    /// Returns the most blocks that any launcher gives `len` elements or fewer.
    pub fn most_blocks(len: usize, items: usize) -> usize {
        len.div_ceil(CPU_STRETCH.min(GPU_THREADS * items)).clamp(1, MAX_BLOCKS)
    }
}

/// The same function as a kernel calls it, with no launcher.
#[func(__shadows_only)]
impl Groups {
    pub fn new(len: usize, items: usize) -> Self {
        Self::for_device(Compiler::is_gpu(), len, items)
    }
}

#[func]
impl Groups {
    fn for_device(is_gpu: bool, len: usize, items: usize) -> Self {
        let (threads, least, most) =
            if is_gpu { (GPU_THREADS, 1, MAX_BLOCKS) } else { (1, CPU_STRETCH, MAX_CPU_BLOCKS) };
        let stretch = len.div_ceil(most).max(least).next_multiple_of(threads * items);
        Self { threads, blocks: len.div_ceil(stretch).max(1), stretch, len }
    }

    /// Returns where this block's stretch starts and ends.
    pub fn own(&self) -> (usize, usize) {
        let start = block::idx() * self.stretch;
        (start, self.len.min(start + self.stretch))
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
        const LEN: usize = 4_500;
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

        Scan::new(on)?.inclusive(on, &values, &mut out)?;
        assert_eq!(out.to_vec()?, (0..LEN).map(|i| (i * (i + 1) / 2) as u16).collect::<Vec<_>>());

        RadixSort::new(on, LEN)?.sort_by_key(on, &mut keys, &mut values)?;
        pairs.sort_by_key(|pair| pair.0);
        assert_eq!((keys.to_vec()?, values.to_vec()?), pairs.into_iter().unzip());
        Ok(())
    }
}
