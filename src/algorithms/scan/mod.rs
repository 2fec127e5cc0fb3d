//! Computes prefix sums: for `[3, 1, 4]`, the inclusive sums are `[3, 4, 8]` and the exclusive sums are `[0, 3, 4]`.
//!
//! Floats round, so two orders of adding the same values give two results. If one stretch of the array ended on the
//! greater and the next began on the lesser, the sums would fall there. So the array is cut into nested parts, such as a
//! thread's elements, a tile and a block's stretch. At each level,
//!
//! - an element's sum is `base + inner`, where `inner` is its sum within its part, and
//! - the next part's `base` is that same expression for the part's last element.
//!
//! A rounded sum never falls as an operand grows, so no level makes the sums fall. A value of zero repeats the sum
//! before it, and the exclusive sums are the inclusive sums moved by one place.

mod cpu;
mod gpu;
mod look_back;

use quadrille_runtime::is_gpu;

use self::cpu::{TILING, scan_floats, scan_integers};
use self::gpu::scan_on_gpu;
use super::groups::{Groups, MAX_CPU_BLOCKS};
use super::same_shape;
use crate::Result;
use crate::compiler::Compiler;
use crate::prelude::*;

/// Prefix sums of arrays of any length. It holds their scratch, which is 256 numbers on the CPU and up to 531 KiB on a GPU.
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
    /// The total of each block on the CPU, if `T` is an integer.
    integers: Option<Array<T>>,
    /// The same if `T` is a float. An `f64` holds a total of any type of float exactly.
    floats: Option<Array<f64>>,
    /// Where the blocks of a GPU post their totals.
    board: Array<u32>,
}

impl<T: Number> Scan<T> {
    /// Allocates the scratch.
    ///
    /// # Errors
    /// If the device has too little memory.
    pub fn new(device: &Device) -> Result<Self> {
        Self::with_capacity(device, usize::MAX)
    }

    /// Allocates the scratch for up to `capacity` elements.
    pub(crate) fn with_capacity(device: &Device, capacity: usize) -> Result<Self> {
        let totals = if is_gpu(device) && !is_float::<T>() { 0 } else { MAX_CPU_BLOCKS };
        let words = if is_gpu(device) { gpu::most_words::<T>(capacity) } else { 0 };
        Ok(Self {
            integers: (!is_float::<T>()).then(|| Array::zeros(device, [totals])).transpose()?,
            floats: is_float::<T>().then(|| Array::zeros(device, [totals])).transpose()?,
            board: Array::zeros(device, [words])?,
        })
    }

    /// Sets each `sums[i]` to the sum of `values[..=i]`.
    ///
    /// # Errors
    /// If the arrays differ in length, or one is on another device.
    pub fn inclusive(&mut self, on: &impl Launcher, values: &Array<T>, sums: &mut Array<T>) -> Result<()> {
        same_shape("Scan::inclusive", ("values", values.shape()), ("sums", sums.shape()))?;
        self.run(on, values.len(), Some(values), sums, true)
    }

    /// Sets each `sums[i]` to the sum of `values[..i]`.
    ///
    /// # Errors
    /// It fails as [`Scan::inclusive`] does.
    pub fn exclusive(&mut self, on: &impl Launcher, values: &Array<T>, sums: &mut Array<T>) -> Result<()> {
        same_shape("Scan::exclusive", ("values", values.shape()), ("sums", sums.shape()))?;
        self.run(on, values.len(), Some(values), sums, false)
    }

    /// Replaces each `values[i]` by the sum of `values[..=i]`.
    ///
    /// # Errors
    /// If the array is on another device.
    pub fn inclusive_in_place(&mut self, on: &impl Launcher, values: &mut Array<T>) -> Result<()> {
        self.run(on, values.len(), None, values, true)
    }

    /// Replaces each `values[i]` by the sum of `values[..i]`.
    ///
    /// # Errors
    /// It fails as [`Scan::inclusive_in_place`] does.
    pub fn exclusive_in_place(&mut self, on: &impl Launcher, values: &mut Array<T>) -> Result<()> {
        self.run(on, values.len(), None, values, false)
    }

    /// Scans the first `len` of `values` into `sums`. With no `values`, it scans `sums` in place.
    pub(crate) fn run(
        &mut self,
        on: &impl Launcher,
        len: usize,
        values: Option<&Array<T>>,
        sums: &mut Array<T>,
        inclusive: bool,
    ) -> Result<()> {
        scan(on, self, len, values, sums, inclusive)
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
        self.run(values.len(), Some(values), sums, true);
    }

    #[kernel]
    #[track_caller]
    pub fn exclusive(&mut self, values: &Array<T>, sums: &mut Array<T>) {
        let len = values.len();
        assert!(len == sums.len(), "`Scan::exclusive` was given {len} `values`, but {} `sums`", sums.len());
        self.run(values.len(), Some(values), sums, false);
    }

    #[kernel]
    pub fn inclusive_in_place(&mut self, values: &mut Array<T>) {
        self.run(values.len(), None, values, true);
    }

    #[kernel]
    pub fn exclusive_in_place(&mut self, values: &mut Array<T>) {
        self.run(values.len(), None, values, false);
    }

    #[kernel]
    pub(crate) fn run(
        &mut self,
        len: usize,
        values: Option<&Array<T>>,
        sums: &mut Array<T>,
        #[comptime] inclusive: bool,
    ) {
        scan(self, len, values, sums, inclusive);
    }
}

/// Picks the kernel for the device, and the type to add in. That is `f32` for narrower floats.
#[kernel]
fn scan<T: Number>(
    scratch: &mut Scan<T>,
    len: usize,
    values: Option<&Array<T>>,
    sums: &mut Array<T>,
    #[comptime] inclusive: bool,
) {
    let Scan { integers, floats, board } = scratch;
    // A GPU's blocks pass their totals on as bits, which have no derivative.
    if Compiler::is_gpu() && !(is_float::<T>() && Compiler::is_differentiating()) {
        if is_float::<T>() && size_of::<T>() < 4 {
            scan_on_gpu::<T, f32>(values, sums, len, board, inclusive);
        } else {
            scan_on_gpu::<T, T>(values, sums, len, board, inclusive);
        }
    } else if let Some(totals) = integers {
        scan_integers(&Groups::new(len, TILING), values, sums, totals, inclusive);
    } else if let Some(totals) = floats {
        let groups = &Groups::for_device(false, len, TILING);
        if size_of::<T>() == 8 {
            scan_floats::<T, f64>(groups, values, sums, totals, inclusive);
        } else {
            scan_floats::<T, f32>(groups, values, sums, totals, inclusive);
        }
    }
}

#[func]
fn is_float<T: Number>() -> bool {
    T::from_f64(0.5) != T::ZERO
}

/// Converts between two types of float, or two types of integer.
#[func]
fn converted<T: Number, U: Number>(value: T) -> U {
    if is_float::<T>() { U::from_f64(value.to_f64()) } else { U::from_i64(value.to_i64()) }
}
