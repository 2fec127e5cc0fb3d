//! A stable radix sort.
//!
//! It makes one pass for each 8-bit digit of the keys, starting from the least significant. `pass.rs` has the kernels
//! of a pass, `tile.rs` has what a GPU does in shared memory, and `called.rs` has the sort as another kernel calls it.

mod called;
mod key;
mod pass;
mod tile;

use quadrille_runtime::{is_differentiating, is_gpu};

pub use self::key::SortKey;
use self::pass::{BINS, DIGIT_BITS, Digit, copy_back, count_digits, most_counts, scan_counts, scatter, tiling};
use self::tile::{small_len, sort_small};
use super::groups::Groups;
use super::{require, same_shape};
use crate::Result;
use crate::prelude::*;

/// A stable sort of keys of type `K` into ascending order, each with a value of type `V` or alone.
///
/// It holds the scratch: a second copy of the keys and the values, and counts that take up to a byte for each key and 1 MiB more.
///
/// ```
/// use quadrille::algorithms::RadixSort;
/// use quadrille::prelude::*;
///
/// let device = Device::from_env()?;
/// let mut depths = Array::from_slice(&device, [4], &[0.5, -2.0, 0.5, 0.25])?;
/// let mut bodies = Array::from_fn(&device, [4], |[i]| i as u32)?;
/// let mut sort = RadixSort::new(&device, 4)?;
/// sort.sort_by_key(&device, &mut depths, &mut bodies)?;
/// assert_eq!(bodies.to_vec()?, [1, 3, 0, 2]);
/// # Ok::<(), quadrille::Error>(())
/// ```
#[derive(Debug, KernelArgs)]
pub struct RadixSort<K: SortKey, V: KernelValue = ()> {
    scratch: Scratch<K, V>,
    /// The values of keys that have none. They take no memory.
    units: Array<()>,
}

impl<K: SortKey, V: KernelValue> RadixSort<K, V> {
    /// Allocates the scratch for up to `capacity` keys.
    ///
    /// # Errors
    /// If `capacity` is 2<sup>32</sup> or more, or the device has too little memory.
    pub fn new(device: &Device, capacity: usize) -> Result<Self> {
        Ok(Self { scratch: Scratch::new("RadixSort", device, capacity)?, units: Array::zeros(device, [capacity])? })
    }

    /// Returns the most keys that it can sort.
    pub fn capacity(&self) -> usize {
        self.scratch.keys.len()
    }

    /// Sorts `keys`, and moves each of `values` with its key.
    ///
    /// # Errors
    /// If the arrays differ in length, are longer than the capacity, or one is on another device.
    pub fn sort_by_key(&mut self, on: &impl Launcher, keys: &mut Array<K>, values: &mut Array<V>) -> Result<()> {
        self.sort_pairs("RadixSort::sort_by_key", on, keys, values, 8 * size_of::<K>() as u32)
    }

    /// Sorts by the low `bits` of each key alone, which takes a pass for each 8 of them. That is the
    /// whole order of keys that are known to be from 0 to below 2<sup>`bits`</sup>.
    ///
    /// # Errors
    /// It fails as [`RadixSort::sort_by_key`] does, and if the type of the keys has fewer than `bits` bits.
    pub fn sort_by_low_bits(
        &mut self,
        on: &impl Launcher,
        keys: &mut Array<K>,
        values: &mut Array<V>,
        bits: u32,
    ) -> Result<()>
    where
        K: Int,
    {
        let name = "RadixSort::sort_by_low_bits";
        require(bits <= K::BITS, || format!("`{name}` was given {bits} `bits`, but a key has {}", K::BITS))?;
        self.sort_pairs(name, on, keys, values, bits)
    }

    fn sort_pairs(
        &mut self,
        name: &str,
        on: &impl Launcher,
        keys: &mut Array<K>,
        values: &mut Array<V>,
        bits: u32,
    ) -> Result<()> {
        let len = keys.len();
        same_shape(name, ("keys", [len]), ("values", values.shape()))?;
        self.scratch.admit(name, "keys", len)?;
        self.scratch.sort(on, keys, values, len, bits)
    }
}

impl<K: SortKey> RadixSort<K> {
    /// Sorts keys that have no values.
    ///
    /// # Errors
    /// If the array is longer than the capacity, or is on another device.
    pub fn sort(&mut self, on: &impl Launcher, keys: &mut Array<K>) -> Result<()> {
        let len = keys.len();
        self.scratch.admit("RadixSort::sort", "keys", len)?;
        self.scratch.sort(on, keys, &mut self.units, len, 8 * size_of::<K>() as u32)
    }
}

/// The arrays that a sort works in. The library's other structures that sort have them too.
#[derive(Debug, KernelArgs)]
pub(crate) struct Scratch<K: SortKey, V: KernelValue> {
    keys: Array<K>,
    values: Array<V>,
    /// For each digit and then each block, how many keys it has, and later where they go. On a GPU there follows, for each
    /// tile and then each digit, how many keys have it in the earlier tiles of the same block.
    counts: Array<u32>,
    /// For each digit, how many keys have it.
    totals: Array<u32>,
    /// Whether a key or a value holds floats. A GPU's way to rank keys has no derivative, so on a launcher that
    /// differentiates, such pairs are sorted in the CPU's way.
    #[comptime]
    has_floats: bool,
}

impl<K: SortKey, V: KernelValue> Scratch<K, V> {
    pub fn new(owner: &str, device: &Device, capacity: usize) -> Result<Self> {
        let most = u32::MAX as usize;
        require(capacity <= most, || format!("a `{owner}` has a capacity of at most {most}, not {capacity}"))?;
        Ok(Self {
            keys: Array::zeros(device, [capacity])?,
            values: Array::zeros(device, [capacity])?,
            counts: Array::zeros(device, [most_counts::<K, V>(capacity)])?,
            totals: Array::zeros(device, [BINS])?,
            has_floats: <(K, V)>::kernel_type().has_floats(),
        })
    }

    pub fn admit(&self, function: &str, name: &str, len: usize) -> Result<()> {
        let capacity = self.keys.len();
        require(len <= capacity, || {
            format!("`{function}` was given {len} `{name}`, but has a capacity of {capacity}: pass more to `new`")
        })
    }

    /// Sorts the first `len` pairs by the low `bits` of their keys.
    pub fn sort(
        &mut self,
        on: &impl Launcher,
        keys: &mut Array<K>,
        values: &mut Array<V>,
        len: usize,
        bits: u32,
    ) -> Result<()> {
        let as_gpu = is_gpu(on) && !(self.has_floats && is_differentiating(on));
        if as_gpu && len <= small_len::<K>() {
            return sort_small(on, keys, values, len, bits, &mut self.values);
        }
        let groups = Groups::for_device(as_gpu, len, tiling::<K, V>());
        let mut from = (keys, values);
        let mut to = (&mut self.keys, &mut self.values);
        for shift in (0..bits).step_by(DIGIT_BITS as usize) {
            let digit = Digit::at(shift, bits);
            count_digits(on, &groups, digit, &*from.0, &mut self.counts)?;
            scan_counts(on, &groups, &mut self.counts, &mut self.totals)?;
            scatter(on, &groups, digit, &self.counts, &self.totals, &*from.0, &*from.1, &mut *to.0, &mut *to.1)?;
            std::mem::swap(&mut from, &mut to);
        }
        if bits.div_ceil(DIGIT_BITS) % 2 == 1 { copy_back(on, len, from.0, from.1, to.0, to.1) } else { Ok(()) }
    }
}
