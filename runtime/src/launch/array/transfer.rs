//! Copies data to an array, from an array, and between two arrays.

use std::fmt;
use std::panic::Location;

use super::elements::{Elements, Upload};
use super::{Array, check_len};
use crate::backend::Readback;
use crate::base::{Error, Result, try_with_capacity, without_gil};
use crate::launch::{Device, Write};
use crate::types::KernelValue;

impl<T: KernelValue, const N: usize> Array<T, N> {
    /// Overwrites the array with `values`, which are in row-major order. On a GPU they are set aside, and copied
    /// after the launches so far that use the array. It waits only if many uploads are already set
    /// aside, and never under [`forbid_waits`](crate::forbid_waits).
    ///
    /// # Errors
    /// If the slice does not have as many elements as the array.
    #[track_caller]
    pub fn copy_from_slice(&mut self, values: &[T]) -> Result<()> {
        check_len(&self.shape, values.len())?;
        self.storage.before_write(Write::Constants(None), Location::caller())?;
        let how = (self.device().backend(), Upload::Overwrite, Location::caller());
        // SAFETY: the memory is the back end's, and is borrowed exclusively.
        unsafe { self.elements().upload_slice(how, &self.storage.memory, values) }
    }

    pub(super) fn elements(&self) -> Elements<T, N> {
        Elements::new(self.layout, self.shape)
    }

    /// Waits for the launches that write the array, and copies its elements to the host in row-major order.
    ///
    /// # Errors
    /// A fault in an earlier launch, if one is pending, or if the host has too little memory.
    #[track_caller]
    pub fn to_vec(&self) -> Result<Vec<T>> {
        // SAFETY: the memory is the back end's, and is borrowed.
        let read = || unsafe { self.elements().download(self.device().backend(), &self.storage.memory) };
        let caller = Location::caller();
        without_gil(|| self.device().statistics().wait("`to_vec`", caller, read))
    }

    /// Starts to copy the elements to the host, and does not wait. The copy holds the result of the launches so far,
    /// whatever happens to the array later.
    ///
    /// # Errors
    /// If the host has too little memory.
    pub fn start_read(&self) -> Result<PendingRead<T, N>> {
        // SAFETY: the memory is the back end's, and is borrowed.
        let readback = unsafe { self.device().backend().start_read(&self.storage.memory) }?;
        Ok(PendingRead { readback: Some(readback), elements: self.elements(), device: self.device().clone() })
    }

    /// Overwrites the array with another, of any device. Only a copy from a GPU to another kind of device waits.
    ///
    /// # Errors
    /// If their shapes or layouts differ. If it waits, a fault that is pending on the source.
    #[track_caller]
    pub fn copy_from(&mut self, source: &Self) -> Result<()> {
        let caller = Location::caller();
        if self.shape != source.shape {
            return Err(Error::invalid(format!(
                "an array of shape {:?} cannot be copied to one of {:?}",
                source.shape, self.shape
            )));
        }
        if self.layout != source.layout {
            return Err(Error::invalid(format!(
                "an array with {:?} cannot be copied to one with {:?}\nhelp: a kernel can copy between layouts",
                source.layout, self.layout
            )));
        }
        if self.device().is(source.device()) && self.storage.overlaps(&source.storage) {
            let is_same = self.storage.memory.address == source.storage.memory.address;
            return if is_same {
                Ok(())
            } else {
                Err(Error::invalid("an array cannot be copied to one that overlaps it"))
            };
        }
        self.storage.before_write(Write::Copy(&source.storage), caller)?;
        let backend = self.device().backend();
        let source_backend = source.device().backend();
        let to = &self.storage.memory;
        let from = &source.storage.memory;
        // SAFETY: each memory is its back end's, they are borrowed, and they have the same size.
        unsafe {
            backend.copy(to, source_backend, from, caller).unwrap_or_else(|| {
                let mut written = Ok(());
                let mut read = || {
                    source_backend.read(from, &mut |bytes| {
                        written = backend.overwrite(to, &mut |to| to.copy_from_slice(bytes), caller)
                    })
                };
                if source.device().platform().present_gpu.is_none() {
                    read()
                } else {
                    source.device().statistics().wait("a copy to another kind of device", caller, read)
                }?;
                written
            })
        }
    }

    /// Returns a copy of the array on any device, with the same layout.
    ///
    /// # Errors
    /// As [`Array::zeros`] and [`Array::copy_from`].
    #[track_caller]
    pub fn to_device(&self, device: &Device) -> Result<Self> {
        let mut copy = Self::zeros_with_layout(device, self.shape, self.layout)?;
        copy.copy_from(self)?;
        Ok(copy)
    }

    /// Returns a copy of the array, with the same device and layout. It does not wait.
    ///
    /// # Errors
    /// If the device has too little memory.
    #[track_caller]
    pub fn try_clone(&self) -> Result<Self> {
        self.to_device(self.device())
    }
}

/// Copies the elements on the device, and does not wait. It panics where [`Array::try_clone`] returns an error.
impl<T: KernelValue, const N: usize> Clone for Array<T, N> {
    #[track_caller]
    fn clone(&self) -> Self {
        or_panic(self.try_clone())
    }

    /// Reuses the memory, if the arrays have the same shape, layout and device.
    #[track_caller]
    fn clone_from(&mut self, source: &Self) {
        if (self.shape, self.layout) == (source.shape, source.layout) && self.device().is(source.device()) {
            or_panic(self.copy_from(source));
        } else {
            *self = source.clone();
        }
    }
}

#[track_caller]
fn or_panic<T>(cloned: Result<T>) -> T {
    match cloned {
        Ok(value) => value,
        Err(error) => panic!("an array cannot be cloned: {error}\nhelp: `try_clone` returns this error instead"),
    }
}

/// The elements of an array, on their way to the host. [`Array::start_read`] makes one.
#[must_use = "a read gives its elements through `try_take` or `wait`"]
pub struct PendingRead<T: KernelValue, const N: usize = 1> {
    readback: Option<Box<dyn Readback>>,
    elements: Elements<T, N>,
    device: Device,
}

impl<T: KernelValue, const N: usize> PendingRead<T, N> {
    /// Returns the elements in row-major order, if they have arrived. It never waits.
    ///
    /// # Errors
    /// A fault that was pending when the read started, or if the elements have been taken already.
    pub fn try_take(&mut self) -> Result<Option<Vec<T>>> {
        let is_ready = self.readback.as_mut().map_or(Ok(true), |readback| readback.is_ready())?;
        is_ready.then(|| self.take()).transpose()
    }

    /// Waits for the elements, and for nothing that was launched later.
    ///
    /// # Errors
    /// As [`PendingRead::try_take`].
    #[track_caller]
    pub fn wait(mut self) -> Result<Vec<T>> {
        let caller = Location::caller();
        without_gil(|| self.device.clone().statistics().wait("`PendingRead::wait`", caller, || self.take()))
    }

    fn take(&mut self) -> Result<Vec<T>> {
        let readback =
            self.readback.take().ok_or_else(|| Error::invalid("this read has ended already: start another"))?;
        let mut values = try_with_capacity(self.elements.len())?;
        readback.finish(&mut |bytes| self.elements.decode(bytes, &mut values))?;
        Ok(values)
    }
}

impl<T: KernelValue, const N: usize> fmt::Debug for PendingRead<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PendingRead({:?} of {} from {})", self.elements.shape, std::any::type_name::<T>(), self.device)
    }
}
