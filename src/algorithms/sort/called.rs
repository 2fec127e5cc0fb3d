//! The radix sort as another kernel calls it.
//!
//! The host swaps two pairs of arrays after each pass, which a kernel cannot do. So a kernel repeats rounds of two
//! passes, of which the first sorts into the scratch and the second sorts back.

use super::super::groups::Groups;
use super::pass::{DIGIT_BITS, Digit, copy_back, count_digits, scan_counts, scatter, tiling};
use super::tile::{small_len, sort_small};
use super::{RadixSort, Scratch, SortKey};
use crate::compiler::Compiler;
use crate::prelude::*;

#[func(__shadows_only)]
impl<K: SortKey, V: KernelValue> RadixSort<K, V> {
    #[kernel]
    #[track_caller]
    pub fn sort_by_key(&mut self, keys: &mut Array<K>, values: &mut Array<V>) {
        self.sort_pairs(keys, values, 8 * size_of::<K>() as u32);
    }

    #[kernel]
    #[track_caller]
    pub fn sort_by_low_bits(&mut self, keys: &mut Array<K>, values: &mut Array<V>, bits: u32)
    where
        K: Int,
    {
        let most = 8 * size_of::<K>() as u32;
        assert!(bits <= most, "`RadixSort::sort_by_low_bits` was given {bits} `bits`, but a key has {most}");
        self.sort_pairs(keys, values, bits);
    }

    #[kernel]
    #[track_caller]
    fn sort_pairs(&mut self, keys: &mut Array<K>, values: &mut Array<V>, bits: u32) {
        let len = keys.len();
        assert!(len == values.len(), "a `RadixSort` was given {len} `keys`, but {} `values`", values.len());
        self.admit(len);
        self.scratch.sort(keys, values, len, bits);
    }

    #[track_caller]
    fn admit(&self, len: usize) {
        let capacity = self.scratch.keys.len();
        assert!(len <= capacity, "a `RadixSort` was given {len} `keys`, but has a capacity of {capacity}");
    }
}

#[func(__shadows_only)]
impl<K: SortKey> RadixSort<K> {
    #[kernel]
    #[track_caller]
    pub fn sort(&mut self, keys: &mut Array<K>) {
        let len = keys.len();
        self.admit(len);
        self.scratch.sort(keys, &mut self.units, len, 8 * size_of::<K>() as u32);
    }
}

#[func(__shadows_only)]
impl<K: SortKey, V: KernelValue> Scratch<K, V> {
    /// Sorts the first `len` pairs by the low `bits` of their keys.
    #[kernel]
    pub fn sort(&mut self, keys: &mut Array<K>, values: &mut Array<V>, len: usize, bits: u32) {
        let as_gpu = Compiler::is_gpu() && !(self.has_floats && Compiler::is_differentiating());
        let groups = &Groups::for_device(as_gpu, len, tiling::<K, V>());
        let Self { keys: spare_keys, values: spare_values, counts, totals, .. } = self;
        let is_small = as_gpu && len <= small_len::<K>();
        if is_small {
            sort_small(keys, values, len, bits, spare_values);
        }
        // The count does not depend on `bits`, so that the host always knows it, and never has to wait.
        #[repeat]
        for round in 0..(8 * size_of::<K>() as u32).div_ceil(2 * DIGIT_BITS) {
            let first = round * 2 * DIGIT_BITS;
            let second = first + DIGIT_BITS;
            if !is_small && first < bits {
                pass(groups, Digit::at(first, bits), keys, values, spare_keys, spare_values, counts, totals);
                if size_of::<K>() > 1 && second < bits {
                    pass(groups, Digit::at(second, bits), spare_keys, spare_values, keys, values, counts, totals);
                } else {
                    copy_back(len, spare_keys, spare_values, keys, values);
                }
            }
        }
    }
}

/// Sorts the pairs by one digit. `counts` and `totals` are scratch.
#[kernel]
fn pass<K: SortKey, V: KernelValue>(
    groups: &Groups,
    digit: Digit,
    keys: &Array<K>,
    values: &Array<V>,
    sorted_keys: &mut Array<K>,
    sorted_values: &mut Array<V>,
    counts: &mut Array<u32>,
    totals: &mut Array<u32>,
) {
    count_digits(groups, digit, keys, counts);
    scan_counts(groups, counts, totals);
    scatter(groups, digit, counts, totals, keys, values, sorted_keys, sorted_values);
}
