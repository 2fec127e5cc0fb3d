//! Puts the items of a tree in order, by cutting each *stretch* of slots in half along its longest axis.
//!
//! The items are first sorted along each axis, which gives each a *rank* on each axis. There is then a list for each axis,
//! and each round deals every stretch of every list out to its two halves, keeping the order. Only ranks are compared, so
//! the result is as good for clustered points, equal points and outliers as for any others.

use super::{WIDTH, WIDTH_BITS, slot_bits};
use crate::Result;
use crate::algorithms::{Scan, SortScratch};
use crate::compiler::Compiler;
use crate::prelude::*;

/// The most entries of a list that one thread deals out, on the CPU and on a GPU.
const CPU_CHUNK: usize = 1 << 13;
const GPU_CHUNK: usize = 32;

#[derive(Debug, KernelArgs)]
pub(in crate::geometry) struct Sorter<T: Float, const D: usize> {
    /// The input: where each item is.
    pub centres: Array<Vector<T, D>>,
    /// The result: the item in each slot.
    pub items: Array<u32>,
    /// With groups, this ends up as the group of each slot.
    pub keys: Array<u32>,
    /// The items, and their coordinates, by axis and rank.
    sorted: Array<u32, 2>,
    coordinates: Array<T, 2>,
    /// The ranks of the items, by copy, axis and position. The rounds go to and fro between the two copies.
    lists: Array<[u32; D], 3>,
    /// A number for each chunk of each list, or for each slot, and one more.
    pub counts: Array<u32>,
    sort: SortScratch<u32, u32>,
    pub scan: Scan<u32>,
}

/// Returns 32 bits of a number that is in the same order as `x`. An `f64` has two such words, and word 0 is the lower.
#[func]
fn key_word<T: Float>(x: T, word: usize) -> u32 {
    let bits = if size_of::<T>() == 4 { u64::from((x.to_f64() as f32).to_bits()) << 32 } else { x.to_f64().to_bits() };
    let ordered = if bits >> 63 == 0 { bits | 1 << 63 } else { !bits };
    (if size_of::<T>() == 4 || word == 1 { ordered >> 32 } else { ordered }) as u32
}

impl<T: Float, const D: usize> Sorter<T, D> {
    pub fn new(device: &Device, capacity: usize) -> Result<Self> {
        let counts = (D * capacity.div_ceil(GPU_CHUNK)).max(capacity) + 1;
        Ok(Self {
            lists: Array::zeros(device, [2, D, capacity])?,
            centres: Array::zeros(device, [capacity])?,
            items: Array::zeros(device, [capacity])?,
            keys: Array::zeros(device, [capacity])?,
            sorted: Array::zeros(device, [D, capacity])?,
            coordinates: Array::zeros(device, [D, capacity])?,
            counts: Array::zeros(device, [counts])?,
            sort: SortScratch::new("Bvh", device, capacity)?,
            scan: Scan::with_capacity(device, counts)?,
        })
    }
}

#[func]
impl<T: Float, const D: usize> Sorter<T, D> {
    /// Orders the first `len` items. With `groups`, it orders them by group first.
    #[kernel]
    pub fn run(&mut self, len: usize, groups: Option<&Array<u32>>) {
        self.rank(len, groups);
        let rounds = slot_bits(len).saturating_sub(WIDTH_BITS + 1);
        #[repeat]
        for round in 0..rounds {
            self.halve(len, round as usize % 2, slot_bits(len) - round);
        }
        // The last cut needs no dealing, as the list of its own axis is in the right order.
        let copy = rounds as usize % 2;
        #[independent]
        for own in 0..len.div_ceil(2 * WIDTH) {
            let (along, _) = self.cut(copy, own * 2 * WIDTH, 2 * WIDTH, len);
            for slot in own * 2 * WIDTH..len.min((own + 1) * 2 * WIDTH) {
                self.items[slot] = self.sorted[[along, self.lists[[copy, along, slot]][along] as usize]];
            }
        }
    }

    /// Fills copy 0 of the lists.
    #[kernel]
    fn rank(&mut self, len: usize, groups: Option<&Array<u32>>) {
        let words = size_of::<T>() / 4;
        let passes = words + usize::from(groups.is_some());
        #[repeat]
        for step in 0..D * passes {
            let axis = step / passes;
            let word = step % passes;
            for k in 0..len {
                let item = if word == 0 { k } else { self.items[k] as usize };
                self.items[k] = item as u32;
                self.keys[k] = match groups {
                    Some(groups) if word == words => groups[item],
                    _ => key_word(self.centres[item][axis], word),
                };
            }
            self.sort.sort(&mut self.keys, &mut self.items, len, u32::BITS);
            // Each item has one rank. Copy 1 has room for the ranks by item.
            #[independent]
            for rank in 0..if word + 1 == passes { len } else { 0 } {
                self.sorted[[axis, rank]] = self.items[rank];
                self.coordinates[[axis, rank]] = self.centres[self.items[rank] as usize][axis];
                self.lists[[1, 0, self.items[rank] as usize]][axis] = rank as u32;
            }
        }
        #[independent]
        for [axis, rank] in ndrange([D, len]) {
            self.lists[[0, axis, rank]] = self.lists[[1, 0, self.sorted[[axis, rank]] as usize]];
        }
    }

    /// Returns the axis along which to cut the stretch of `size` slots from `start`, and the least rank of its upper half.
    fn cut(&self, copy: usize, start: usize, size: usize, len: usize) -> (usize, u32) {
        let coordinate = |axis: usize, at: usize| self.coordinates[[axis, self.lists[[copy, axis, at]][axis] as usize]];
        let last = len.min(start + size) - 1;
        let mut longest = 0;
        let mut most = T::ZERO;
        for axis in 0..D {
            let extent = (coordinate(axis, last) - coordinate(axis, start)).abs();
            if extent > most {
                (longest, most) = (axis, extent);
            }
        }
        let middle = start + size / 2;
        (longest, if middle < len { self.lists[[copy, longest, middle]][longest] } else { u32::MAX })
    }

    /// Deals each stretch of `1 << bits` slots out to its halves, from one copy of the lists to the other.
    #[kernel]
    fn halve(&mut self, len: usize, from: usize, bits: u32) {
        let size = 1usize << bits;
        let chunk = size.min(if Compiler::is_gpu() { GPU_CHUNK } else { CPU_CHUNK });
        let chunks = len.div_ceil(chunk);
        let is_shared = chunk < size;
        // Blocks of one thread keep a CPU from putting several chunks in its lanes, which would gather every entry.
        let threads = if Compiler::is_gpu() { 128 } else { 1 };
        if is_shared {
            #[independent]
            #[block_dim(threads)]
            for own in 0..chunks {
                let first = own * chunk;
                let (along, pivot) = self.cut(from, first >> bits << bits, size, len);
                for axis in 0..D {
                    let list = &self.lists.row(from).row(axis)[first..len.min(first + chunk)];
                    self.counts[axis * chunks + own] = list.iter().map(|ranks| u32::from(ranks[along] < pivot)).sum();
                }
            }
            self.scan.run(D * chunks, None, &mut self.counts, false);
        }
        // The counts give each entry a place of its own.
        #[independent]
        #[block_dim(threads)]
        for own in 0..chunks {
            let first = own * chunk;
            let start = first >> bits << bits;
            let (along, pivot) = self.cut(from, start, size, len);
            for axis in 0..D {
                if axis == along {
                    (first..len.min(first + chunk))
                        .for_each(|at| self.lists[[1 - from, axis, at]] = self.lists[[from, axis, at]]);
                    continue;
                }
                let lower_than = |own: usize| self.counts[axis * chunks + own] as usize;
                let mut lows = if is_shared { lower_than(own) - lower_than(start / chunk) } else { 0 };
                for at in first..len.min(first + chunk) {
                    let is_low = usize::from(self.lists[[from, axis, at]][along] < pivot);
                    // A branch here would be mispredicted half of the time.
                    let place = (start + lows) * is_low + (at + size / 2 - lows) * (1 - is_low);
                    self.lists[[1 - from, axis, place]] = self.lists[[from, axis, at]];
                    lows += is_low;
                }
            }
        }
    }
}
