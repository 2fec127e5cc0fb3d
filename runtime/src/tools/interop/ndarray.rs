//! Copies arrays to and from those of the crate `ndarray`.

use ndarray::{ArrayRef, Dim, Dimension};

use crate::base::{Error, Result};
use crate::launch::{Array, Device};
use crate::types::{KernelValue, Layout, Placeholder};

/// These need the feature `ndarray`, whose fixed ranks go up to 6.
impl<T: KernelValue, const N: usize> Array<T, N>
where
    Dim<[usize; N]>: Dimension,
{
    /// Makes a row-major copy of an `ndarray` array or view, whatever its strides are.
    ///
    /// # Errors
    /// As [`Array::zeros`].
    #[track_caller]
    pub fn from_ndarray(device: &Device, values: &ArrayRef<T, Dim<[usize; N]>>) -> Result<Self> {
        Self::from_ndarray_with_layout(device, Layout::row_major(), values)
    }

    /// Does what [`Array::from_ndarray`] does, for an array that lies in memory as `layout` says.
    ///
    /// # Errors
    /// As [`Array::zeros_with_layout`].
    #[track_caller]
    pub fn from_ndarray_with_layout(
        device: &Device,
        layout: Layout<N>,
        values: &ArrayRef<T, Dim<[usize; N]>>,
    ) -> Result<Self> {
        let shape = std::array::from_fn(|axis| values.shape()[axis]);
        let mut each = values.iter();
        match values.as_slice() {
            Some(values) => Self::from_slice_with_layout(device, shape, layout, values),
            None => Self::from_fn_with_layout(device, shape, layout, |_| {
                each.next().copied().unwrap_or_else(Placeholder::placeholder)
            }),
        }
    }

    /// Waits as [`Array::to_vec`] does, and copies the array to an `ndarray` array.
    ///
    /// # Errors
    /// As [`Array::to_vec`].
    #[track_caller]
    pub fn to_ndarray(&self) -> Result<ndarray::Array<T, Dim<[usize; N]>>> {
        let mut shape = Dim::<[usize; N]>::default();
        (0..N).for_each(|axis| shape[axis] = self.shape[axis]);
        ndarray::Array::from_shape_vec(shape, self.to_vec()?)
            .map_err(|error| Error::invalid(format!("the shape {:?}: {error}", self.shape)))
    }
}
