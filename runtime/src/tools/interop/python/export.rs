//! Defines [`PyArray`], the Python object through which other libraries reach an array's memory.

use std::ffi::c_void;
use std::panic::Location;
use std::ptr::NonNull;
use std::sync::Arc;

use pyo3::exceptions::{PyBufferError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::super::DlpackAbi;
use super::super::dlpack::{Imported, check_shares, export_tensor, place, scalar_name};
use super::super::tensor::Tensor;
use super::{DEFAULT_STREAM, capsule_names, stream_handle};
use crate::base::Result;
use crate::launch::{Array, ArrayStorage, Write};
use crate::types::KernelValue;

/// The number by which a consumer asks for no ordering at all.
const NO_STREAM: isize = -1;

/// An array of any type.
trait Erased: Send + Sync {
    fn storage(&self) -> &ArrayStorage;
    fn copy(&self) -> Result<Arc<dyn Erased>>;
}

impl<T: KernelValue, const N: usize> Erased for Array<T, N> {
    fn storage(&self) -> &ArrayStorage {
        &self.storage
    }

    fn copy(&self) -> Result<Arc<dyn Erased>> {
        Ok(Arc::new(self.try_clone()?))
    }
}

/// An array as Python sees it. NumPy, PyTorch and JAX take it through their `from_dlpack`, with no copy.
///
/// It keeps the memory and the device alive, and so does each tensor that is made from it. [`Array::share`] makes one, and so
/// does returning an [`Array`] to Python.
#[pyclass(frozen, name = "Array", module = "quadrille")]
pub struct PyArray {
    array: Arc<dyn Erased>,
    tensor: Tensor,
}

/// What a consumer's tensor holds: the array, and the consumer's stream.
struct Lease(Arc<dyn Erased>, Option<usize>);

impl Drop for Lease {
    fn drop(&mut self) {
        let ArrayStorage { device, memory, .. } = self.0.storage();
        self.1.into_iter().for_each(|stream| device.backend().remove_partner(memory, stream));
    }
}

impl<T: KernelValue, const N: usize> Array<T, N> {
    /// Returns a Python object that has the same memory as this array, for as long as either lives. Each side sees what the
    /// other writes. It does not wait. Needs the feature `python`.
    ///
    /// Python must not use the memory on one thread while a kernel writes it on another, nor write it while a kernel reads it.
    ///
    /// # Errors
    /// If `T` mixes types.
    #[track_caller]
    pub fn share(&mut self) -> Result<PyArray> {
        let tensor = Tensor::new::<T, N>(self.shape(), self.layout())?;
        self.storage.before_write(Write::Unknown("Python, through `share`,", None), Location::caller())?;
        Ok(PyArray { array: Arc::new(self.alias()), tensor })
    }
}

/// Gives the array to Python, with no copy.
impl<'py, T: KernelValue, const N: usize> IntoPyObject<'py> for Array<T, N> {
    type Target = PyArray;
    type Output = Bound<'py, PyArray>;
    type Error = PyErr;

    fn into_pyobject(mut self, py: Python<'py>) -> PyResult<Self::Output> {
        Bound::new(py, self.share()?)
    }
}

/// Frees the tensor of a capsule that no consumer has taken.
unsafe extern "C" fn drop_capsule(capsule: *mut ffi::PyObject) {
    for abi in [DlpackAbi::Versioned, DlpackAbi::Legacy] {
        let name = capsule_names(abi)[0].as_ptr();
        // SAFETY: Python passes a live capsule. While that has its first name, it owns a tensor of that kind.
        unsafe {
            if ffi::PyCapsule_IsValid(capsule, name) != 0 {
                drop(Imported::new(NonNull::<c_void>::new_unchecked(ffi::PyCapsule_GetPointer(capsule, name)), abi));
            }
        }
    }
}

impl PyArray {
    pub(super) fn storage(&self) -> &ArrayStorage {
        self.array.storage()
    }
}

#[pymethods]
impl PyArray {
    /// Returns a DLPack capsule. The consumer's `stream` is ordered with the array's kernels until it drops the tensor.
    #[pyo3(signature = (*, stream = None, max_version = None, dl_device = None, copy = None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<isize>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(i32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let device = &self.array.storage().device;
        check_shares(device).map_err(|error| PyBufferError::new_err(error.to_string()))?;
        if let Some(wanted) = dl_device.filter(|&wanted| wanted != self.__dlpack_device__()) {
            return Err(PyBufferError::new_err(format!(
                "the array is on {device}, and not on DLPack's device {wanted:?}"
            )));
        }
        let partner = match stream {
            None => Some(DEFAULT_STREAM),
            Some(NO_STREAM) => None,
            Some(number @ 0..) if device.platform().present_gpu.is_some() => Some(stream_handle(number as usize)),
            Some(number) => return Err(PyValueError::new_err(format!("{number} is not a stream of {device}"))),
        };
        let is_copy = copy == Some(true);
        let array = if is_copy { self.array.copy()? } else { self.array.clone() };
        let storage = array.storage();
        match partner {
            Some(stream) => device.backend().add_partner(&storage.memory, stream)?,
            None => device.backend().export(&storage.memory),
        }
        let abi =
            if max_version.is_some_and(|(major, _)| major >= 1) { DlpackAbi::Versioned } else { DlpackAbi::Legacy };
        let managed = export_tensor(Lease(array.clone(), partner), storage, &self.tensor, abi, is_copy);
        // SAFETY: the name is static. The capsule takes the tensor over, and if there is none the tensor is still ours.
        unsafe {
            let capsule = ffi::PyCapsule_New(managed.as_ptr(), capsule_names(abi)[0].as_ptr(), Some(drop_capsule));
            Bound::from_owned_ptr_or_err(py, capsule).inspect_err(|_| drop(Imported::new(managed, abi)))
        }
    }

    /// Returns DLPack's type of device, and the device's number.
    fn __dlpack_device__(&self) -> (i32, i32) {
        place(&self.array.storage().device).into()
    }

    /// Lets `numpy.asarray` take an array that is on the CPU.
    #[pyo3(signature = (*arguments, **options))]
    fn __array__<'py>(
        this: &Bound<'py, Self>,
        arguments: &Bound<'py, PyTuple>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        this.py().import("numpy")?.call_method1("from_dlpack", (this,))?.call_method("__array__", arguments, options)
    }

    /// The extents of its axes, and then those of an element's components.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.tensor.axes.iter().map(|axis| axis.0))
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("Array({} of {} on {})", self.shape(py)?, scalar_name(&self.tensor), self.array.storage().device))
    }
}
