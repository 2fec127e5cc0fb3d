//! Gives an array another shape, and keeps its elements in row-major order.

use std::marker::PhantomData;
use std::panic::Location;

use super::{Array, element_count};
use crate::base::{Error, Result};
use crate::launch::Write;
use crate::types::{KernelValue, Layout};

impl<T: KernelValue, const N: usize> Array<T, N> {
    /// Returns a copy that has another shape, and the same elements in row-major order. The copy's axes are row-major,
    /// and it is planar if this array is. [`Array::into_shape`] does the same without a copy.
    ///
    /// It waits only if this array's axes are not row-major, because the host then has to reorder the elements.
    ///
    /// # Errors
    /// If the shape has another number of elements, or as [`Array::zeros`].
    #[track_caller]
    pub fn reshape<const M: usize>(&self, shape: [usize; M]) -> Result<Array<T, M>> {
        let caller = Location::caller();
        let layout = self.layout_for(shape)?;
        let device = self.device();
        let backend = device.backend();
        let memory = &self.storage.memory;
        if !self.is_in_row_major_order() {
            // SAFETY: the memory is the back end's, and is borrowed.
            let read = || unsafe { self.elements().download(backend, memory) };
            let values = device.statistics().wait("reshaping an array that is not row-major", caller, read)?;
            let copy = Array::from_slice_with_layout(device, shape, layout, &values)?;
            let write = Write::Unknown("`reshape` of an array that is not row-major", Some(&self.storage));
            return copy.storage.before_write(write, caller).map(|()| copy);
        }
        let copy = Array::zeros_with_layout(device, shape, layout)?;
        copy.storage.before_write(Write::Copy(&self.storage), caller)?;
        // SAFETY: both belong to the back end, are borrowed, and have the same size.
        unsafe { backend.copy(&copy.storage.memory, backend, memory, caller) }.transpose()?;
        Ok(copy)
    }

    /// Does what [`Array::reshape`] does, but reuses the array's memory if its axes are row-major.
    ///
    /// # Errors
    /// As [`Array::reshape`]. The array is dropped all the same.
    #[track_caller]
    pub fn into_shape<const M: usize>(self, shape: [usize; M]) -> Result<Array<T, M>> {
        if !self.is_in_row_major_order() {
            return self.reshape(shape);
        }
        let layout = self.layout_for(shape)?;
        let mut storage = self.storage;
        storage.set_form(layout.checked()?, &shape);
        Ok(Array { storage, shape, layout, element: PhantomData })
    }

    /// Returns the layout that the array has in another shape, or fails if that shape does not fit.
    fn layout_for<const M: usize>(&self, shape: [usize; M]) -> Result<Layout<M>> {
        if element_count(&shape) != Some(self.len()) {
            return Err(Error::invalid(format!(
                "an array of shape {:?} has {} elements, so it cannot take the shape {shape:?}",
                self.shape,
                self.len()
            )));
        }
        Ok(if self.layout.is_planar() { Layout::row_major().planar() } else { Layout::row_major() })
    }

    /// Returns whether memory has the elements in row-major order. An axis of length 1 can stand anywhere.
    fn is_in_row_major_order(&self) -> bool {
        self.is_empty() || self.layout.axes().iter().filter(|&&axis| self.shape[axis] > 1).is_sorted()
    }
}
