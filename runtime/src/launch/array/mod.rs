//! Defines [`Array`], a typed array in a device's memory. This file makes arrays, `transfer.rs` copies them,
//! `rows.rs` reads and writes parts of them, and `reshape.rs` gives them other shapes.

mod elements;
mod reshape;
mod rows;
mod storage;
mod transfer;

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Index, IndexMut};
use std::panic::Location;

pub(crate) use self::elements::Elements;
use self::elements::Upload;
pub(crate) use self::storage::{ArrayStorage, Owner};
pub use self::transfer::PendingRead;
use crate::base::{Error, Result};
use crate::launch::Device;
use crate::memory::Allocation;
use crate::types::{InKernel, KernelValue, Layout, Placeholder, advance, host_call, slice_in_kernels};

/// An array of rank `N` in the memory of one device.
///
/// Kernels index it as `a[i]` or `a[[i, j]]`. The host cannot, so that no wait for the device hides
/// in an index: it reads with [`Array::to_vec`]. An array owns its memory, and keeps its device alive.
pub struct Array<T: KernelValue, const N: usize = 1> {
    pub(crate) storage: ArrayStorage,
    pub(crate) shape: [usize; N],
    layout: Layout<N>,
    element: PhantomData<T>,
}

/// Returns the number of elements of a shape, or `None` if that overflows.
fn element_count(shape: &[usize]) -> Option<usize> {
    if shape.contains(&0) { Some(0) } else { shape.iter().try_fold(1usize, |len, &extent| len.checked_mul(extent)) }
}

/// Fails if a slice of `len` elements does not match the shape.
fn check_len(shape: &[usize], len: usize) -> Result<()> {
    match element_count(shape) {
        Some(count) if count != len => {
            Err(Error::invalid(format!("the shape {shape:?} has {count} elements, but the slice has {len}")))
        }
        _ => Ok(()),
    }
}

impl<T: KernelValue, const N: usize> Array<T, N> {
    /// Makes an array in which every element is zero, `false`, `None` or the first variant.
    ///
    /// # Errors
    /// If its size overflows, or the device has too little memory.
    #[track_caller]
    pub fn zeros(device: &Device, shape: [usize; N]) -> Result<Self> {
        Self::zeros_with_layout(device, shape, Layout::row_major())
    }

    /// Makes an array of zeros that lies in memory as `layout` says.
    ///
    /// # Errors
    /// As [`Array::zeros`], or if the layout's axis order does not have each axis once.
    #[track_caller]
    pub fn zeros_with_layout(device: &Device, shape: [usize; N], layout: Layout<N>) -> Result<Self> {
        let caller = Location::caller();
        Self::over(device, shape, layout, Owner::Array, |bytes| device.backend().allocate(bytes, caller))
    }

    /// Makes an array over the allocation that `memory` returns, given the array's size in bytes.
    pub(crate) fn over(
        device: &Device,
        shape: [usize; N],
        layout: Layout<N>,
        owner: Owner,
        memory: impl FnOnce(usize) -> Result<Allocation>,
    ) -> Result<Self> {
        let checked = layout.checked()?;
        let room = element_count(&shape).map(|len| checked.room(len as u64) as usize);
        let bytes = room.and_then(|room| room.checked_mul(T::kernel_type().size() as usize));
        let Some(bytes) = bytes.filter(|&bytes| bytes < isize::MAX as usize / 2) else {
            let name = std::any::type_name::<T>();
            return Err(Error::invalid(format!(
                "an array of {name} with shape {shape:?} is too large: its size in bytes overflows"
            )));
        };
        let storage = ArrayStorage::new(device, checked, &shape, memory(bytes)?, owner);
        Ok(Self { storage, shape, layout, element: PhantomData })
    }

    /// Makes an array in which every element is `value`.
    ///
    /// # Errors
    /// As [`Array::zeros`].
    #[track_caller]
    pub fn full(device: &Device, shape: [usize; N], value: T) -> Result<Self> {
        Self::full_with_layout(device, shape, Layout::row_major(), value)
    }

    /// Does what [`Array::full`] does, for an array that lies in memory as `layout` says.
    ///
    /// # Errors
    /// As [`Array::zeros_with_layout`].
    #[track_caller]
    pub fn full_with_layout(device: &Device, shape: [usize; N], layout: Layout<N>, value: T) -> Result<Self> {
        Self::from_fn_with_layout(device, shape, layout, |_| value)
    }

    /// Makes an array of `values`, which are in row-major order.
    ///
    /// # Errors
    /// As [`Array::zeros`], or if the slice does not have as many elements as the shape.
    #[track_caller]
    pub fn from_slice(device: &Device, shape: [usize; N], values: &[T]) -> Result<Self> {
        Self::from_slice_with_layout(device, shape, Layout::row_major(), values)
    }

    /// Does what [`Array::from_slice`] does, for an array that lies in memory as `layout` says. The `values` are still
    /// in row-major order.
    ///
    /// # Errors
    /// As [`Array::from_slice`] and [`Array::zeros_with_layout`].
    #[track_caller]
    pub fn from_slice_with_layout(device: &Device, shape: [usize; N], layout: Layout<N>, values: &[T]) -> Result<Self> {
        check_len(&shape, values.len())?;
        let array = Self::zeros_with_layout(device, shape, layout)?;
        let how = (device.backend(), Upload::First, Location::caller());
        // SAFETY: the memory is the back end's, and has no other user yet.
        unsafe { array.elements().upload_slice(how, &array.storage.memory, values) }?;
        Ok(array)
    }

    /// Makes an array by calling `element` with each index, in row-major order.
    ///
    /// # Errors
    /// As [`Array::zeros`].
    #[track_caller]
    pub fn from_fn(device: &Device, shape: [usize; N], element: impl FnMut([usize; N]) -> T) -> Result<Self> {
        Self::from_fn_with_layout(device, shape, Layout::row_major(), element)
    }

    /// Does what [`Array::from_fn`] does, for an array that lies in memory as `layout` says. The calls are still in
    /// row-major order.
    ///
    /// # Errors
    /// As [`Array::zeros_with_layout`].
    #[track_caller]
    pub fn from_fn_with_layout(
        device: &Device,
        shape: [usize; N],
        layout: Layout<N>,
        mut element: impl FnMut([usize; N]) -> T,
    ) -> Result<Self> {
        let array = Self::zeros_with_layout(device, shape, layout)?;
        let mut index = [0; N];
        let mut next = || {
            let value = element(index);
            advance(&mut index, shape);
            value
        };
        let how = (device.backend(), Upload::First, Location::caller());
        // SAFETY: the memory is the back end's, and has no other user yet.
        unsafe { array.elements().upload(how, &array.storage.memory, |_, own, bytes| own.encode(&mut next, bytes)) }?;
        Ok(array)
    }

    /// Returns a second array that has the same memory.
    #[cfg(feature = "python")]
    pub(crate) fn alias(&mut self) -> Self {
        Self { storage: self.storage.alias(), ..*self }
    }

    /// Returns the extent of each axis.
    pub fn shape(&self) -> [usize; N] {
        self.shape
    }

    /// Returns the number of elements.
    pub fn len(&self) -> usize {
        element_count(&self.shape).unwrap_or(usize::MAX)
    }

    /// Returns whether the array has no elements.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// Returns how the array lies in memory.
    pub fn layout(&self) -> Layout<N> {
        self.layout
    }

    /// Returns the device that holds the array.
    pub fn device(&self) -> &Device {
        &self.storage.device
    }
}

/// Shows the shape, the element type, the device, and any layout other than the default. It leaves out the elements, so
/// it never waits.
impl<T: KernelValue, const N: usize> fmt::Debug for Array<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Array({:?} of {} on {}", self.shape, std::any::type_name::<T>(), self.device())?;
        if self.layout != Layout::row_major() {
            write!(f, ", {:?}", self.layout)?;
        }
        write!(f, ")")
    }
}

impl<T: KernelValue, const N: usize> Placeholder for Array<T, N> {
    fn placeholder() -> Self {
        Device::internal().and_then(|device| Self::zeros(device, [0; N])).expect("the CPU has room for an empty array")
    }
}

impl<T: KernelValue, I: InKernel<N>, const N: usize> Index<I> for Array<T, N> {
    type Output = I::Output<T>;

    fn index(&self, _: I) -> &Self::Output {
        host_call("a `#[func]` that indexes an `Array`")
    }
}

impl<T: KernelValue, I: InKernel<N>, const N: usize> IndexMut<I> for Array<T, N> {
    fn index_mut(&mut self, _: I) -> &mut Self::Output {
        host_call("a `#[func]` that indexes an `Array`")
    }
}

slice_in_kernels!(Array);
