//! Computes prefix sums: for `[3, 1, 4]`, the inclusive sums are `[3, 4, 8]` and the exclusive sums are `[0, 3, 4]`.
//!
//! Integers are scanned here, in the two loops that `groups.rs` describes. Floats need more care, and are in
//! `floats.rs`.

mod floats;

use self::floats::scan_floats;
use super::groups::{Groups, ITEMS, MAX_BLOCKS, before, plus, preceding, total};
use super::same_shape;
use crate::Result;
use crate::prelude::*;

/// Prefix sums of arrays of any length. It holds their scratch, which is 1,024 numbers.
///
/// Integers wrap. Floats are added in an order that is fixed for a device and a length, and the error of a sum does
/// not grow with the length. If no value is negative the sums never fall, and a zero repeats the sum before it, so they
/// can be searched as a distribution.
///
/// ```
/// use quadrille::algorithms::Scan;
/// use quadrille::prelude::*;
///
/// let device = Device::from_env()?;
/// let mut counts = Array::from_slice(&device, [4], &[2, 0, 3, 1])?;
/// Scan::new(&device)?.exclusive_in_place(&device, &mut counts)?;
/// assert_eq!(counts.to_vec()?, [0, 2, 2, 5]);
/// # Ok::<(), quadrille::Error>(())
/// ```
#[derive(Debug, KernelArgs)]
pub struct Scan<T: Number> {
    /// The total of each block, if `T` is an integer.
    integers: Option<Array<T>>,
    /// The total of each block, if `T` is a float. An `f64` holds a total of any type of float exactly.
    floats: Option<Array<f64>>,
}

impl<T: Number> Scan<T> {
    /// Allocates the scratch.
    ///
    /// # Errors
    /// If the device has too little memory.
    pub fn new(device: &Device) -> Result<Self> {
        let is_float = T::from_f64(0.5) != T::ZERO;
        Ok(Self {
            integers: (!is_float).then(|| Array::zeros(device, [MAX_BLOCKS])).transpose()?,
            floats: is_float.then(|| Array::zeros(device, [MAX_BLOCKS])).transpose()?,
        })
    }

    /// Sets each `sums[i]` to the sum of `values[..=i]`.
    ///
    /// # Errors
    /// If the arrays differ in length, or one is on another device.
    pub fn inclusive(&mut self, on: &impl Launcher, values: &Array<T>, sums: &mut Array<T>) -> Result<()> {
        same_shape("Scan::inclusive", ("values", values.shape()), ("sums", sums.shape()))?;
        self.run(on, Some(values), sums, true)
    }

    /// Sets each `sums[i]` to the sum of `values[..i]`.
    ///
    /// # Errors
    /// It fails as [`Scan::inclusive`] does.
    pub fn exclusive(&mut self, on: &impl Launcher, values: &Array<T>, sums: &mut Array<T>) -> Result<()> {
        same_shape("Scan::exclusive", ("values", values.shape()), ("sums", sums.shape()))?;
        self.run(on, Some(values), sums, false)
    }

    /// Replaces each `values[i]` by the sum of `values[..=i]`.
    ///
    /// # Errors
    /// If the array is on another device.
    pub fn inclusive_in_place(&mut self, on: &impl Launcher, values: &mut Array<T>) -> Result<()> {
        self.run(on, None, values, true)
    }

    /// Replaces each `values[i]` by the sum of `values[..i]`.
    ///
    /// # Errors
    /// It fails as [`Scan::inclusive_in_place`] does.
    pub fn exclusive_in_place(&mut self, on: &impl Launcher, values: &mut Array<T>) -> Result<()> {
        self.run(on, None, values, false)
    }

    /// Scans `values` into `sums`. With no `values`, it scans `sums` in place.
    fn run(
        &mut self,
        on: &impl Launcher,
        values: Option<&Array<T>>,
        sums: &mut Array<T>,
        inclusive: bool,
    ) -> Result<()> {
        let groups = &Groups::new(on, sums.len(), ITEMS);
        match (&mut self.integers, &mut self.floats) {
            (Some(totals), _) => scan(on, groups, values, sums, totals, inclusive),
            (_, Some(totals)) if size_of::<T>() == 8 => {
                scan_floats::<T, f64>(on, groups, values, sums, totals, inclusive)
            }
            (_, Some(totals)) => scan_floats::<T, f32>(on, groups, values, sums, totals, inclusive),
            (None, None) => unreachable!("`new` makes one of the two"),
        }
    }
}

/// The same methods as a kernel calls them.
#[func(__shadows_only)]
impl<T: Number> Scan<T> {
    #[kernel]
    #[track_caller]
    pub fn inclusive(&mut self, values: &Array<T>, sums: &mut Array<T>) {
        let len = values.len();
        assert!(len == sums.len(), "`Scan::inclusive` was given {len} `values`, but {} `sums`", sums.len());
        self.run(Some(values), sums, true);
    }

    #[kernel]
    #[track_caller]
    pub fn exclusive(&mut self, values: &Array<T>, sums: &mut Array<T>) {
        let len = values.len();
        assert!(len == sums.len(), "`Scan::exclusive` was given {len} `values`, but {} `sums`", sums.len());
        self.run(Some(values), sums, false);
    }

    #[kernel]
    pub fn inclusive_in_place(&mut self, values: &mut Array<T>) {
        self.run(None, values, true);
    }

    #[kernel]
    pub fn exclusive_in_place(&mut self, values: &mut Array<T>) {
        self.run(None, values, false);
    }

    #[kernel]
    fn run(&mut self, values: Option<&Array<T>>, sums: &mut Array<T>, #[comptime] inclusive: bool) {
        let groups = &Groups::new(sums.len(), ITEMS);
        if let Some(totals) = &mut self.integers {
            scan(groups, values, sums, totals, inclusive);
        } else if let Some(totals) = &mut self.floats {
            if size_of::<T>() == 8 {
                scan_floats::<T, f64>(groups, values, sums, totals, inclusive);
            } else {
                scan_floats::<T, f32>(groups, values, sums, totals, inclusive);
            }
        }
    }
}

/// Replaces the first `len` of `counts` by their exclusive sums. `totals` is scratch of [`MAX_BLOCKS`] elements.
pub(super) fn offsets<T: Int>(
    on: &impl Launcher,
    counts: &mut Array<T>,
    len: usize,
    totals: &mut Array<T>,
) -> Result<()> {
    in_kernels!(called_offsets(counts, len, totals));
    scan(on, &Groups::new(on, len, ITEMS), None, counts, totals, false)
}

#[kernel]
fn called_offsets<T: Int>(counts: &mut Array<T>, len: usize, totals: &mut Array<T>) {
    scan(&Groups::new(len, ITEMS), None, counts, totals, false);
}

/// Returns the inclusive sums of this thread's items of a tile.
#[func]
fn own_sums<T: Number>(values: &Array<T>, first: usize, end: usize) -> [T; ITEMS] {
    let mut sums = [T::ZERO; ITEMS];
    #[unroll]
    for k in 0..ITEMS {
        let value = if first + k < end { values[first + k] } else { T::ZERO };
        sums[k] = if k == 0 { value } else { plus(sums[k - 1], value) };
    }
    sums
}

/// Scans integers, whose sums are the same in any order. With no `values`, it scans `sums` in place.
#[kernel]
fn scan<T: Number>(
    groups: &Groups,
    values: Option<&Array<T>>,
    sums: &mut Array<T>,
    totals: &mut Array<T>,
    #[comptime] inclusive: bool,
) {
    let tile = groups.threads * ITEMS;
    #[block_dim(groups.threads)]
    for [block, thread] in ndrange([groups.blocks - 1, groups.threads]) {
        let (start, end) = groups.own();
        let mut own = T::ZERO;
        for first in (start + thread * ITEMS..end).step_by(tile) {
            own = plus(own, own_sums(values.unwrap_or(sums), first, end)[ITEMS - 1]);
        }
        let whole = total(own);
        if thread == 0 {
            totals[block] = whole;
        }
    }
    // Each block has a stretch of its own. The compiler cannot prove that if a kernel has computed `groups`.
    #[independent]
    #[block_dim(groups.threads)]
    for [_, thread] in ndrange([groups.blocks, groups.threads]) {
        let (start, end) = groups.own();
        let mut carry = preceding(totals);
        for tile_start in (start..end).step_by(tile) {
            let first = tile_start + thread * ITEMS;
            let own = own_sums(values.unwrap_or(sums), first, end);
            let base = before(carry, own[ITEMS - 1]);
            #[unroll]
            for k in 0..ITEMS {
                if first + k < end {
                    let taken = k + inclusive as usize;
                    sums[first + k] = if taken == 0 { base } else { plus(base, own[taken - 1]) };
                }
            }
            carry = plus(carry, total(own[ITEMS - 1]));
        }
    }
}
