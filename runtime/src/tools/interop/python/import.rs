//! Makes arrays over the memory of Python's tensors.

use std::ffi::c_void;
use std::ops::Deref;
use std::ptr::NonNull;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pyo3::{ffi, intern};

use super::super::DlpackAbi;
use super::super::dlpack::check_place;
use super::{DEFAULT_STREAM, PyArray, capsule_names, stream_handle, torch};
use crate::launch::{Array, Device};
use crate::types::KernelValue;

/// An array that kernels can only read. [`Array::borrow_python`] makes one, and a reference to it stands for an `&Array`.
#[derive(Debug)]
pub struct ReadOnly<T: KernelValue, const N: usize = 1>(Array<T, N>);

impl<T: KernelValue, const N: usize> Deref for ReadOnly<T, N> {
    type Target = Array<T, N>;

    fn deref(&self) -> &Array<T, N> {
        &self.0
    }
}

impl<T: KernelValue, const N: usize> Array<T, N> {
    /// Makes an array over a tensor of NumPy, PyTorch or any other library that has `__dlpack__`, with no copy and no wait. The
    /// array keeps the tensor's memory alive, so it can last for one call or for good. Needs the feature `python`.
    ///
    /// The rules of [`Array::share`] apply to that memory.
    ///
    /// # Errors
    /// A `TypeError` if the object is no tensor. A `ValueError` if its type, shape, strides or device do not suit, or it is
    /// read-only.
    #[track_caller]
    pub fn from_python(device: &Device, tensor: &Bound<'_, PyAny>) -> PyResult<Self> {
        Self::over_python(device, tensor, true)
    }

    /// Does what [`Array::from_python`] does, for a tensor that kernels only read. It also takes a read-only tensor, such as
    /// any of JAX's.
    ///
    /// # Errors
    /// As [`Array::from_python`].
    #[track_caller]
    pub fn borrow_python(device: &Device, tensor: &Bound<'_, PyAny>) -> PyResult<ReadOnly<T, N>> {
        Self::over_python(device, tensor, false).map(ReadOnly)
    }

    #[track_caller]
    fn over_python(device: &Device, tensor: &Bound<'_, PyAny>, writes: bool) -> PyResult<Self> {
        let is_torch = torch::is_tensor(tensor)?;
        let quick = if is_torch { torch::take(tensor)? } else { None };
        let (managed, abi) =
            quick.map_or_else(|| take(device, tensor, writes), |own| Ok((own, DlpackAbi::Versioned)))?;
        // SAFETY: the tensor is ours. A launch is refused if its memory overlaps another argument's.
        let mut array = unsafe { Self::import(device, managed, abi, writes) }?;
        if device.platform().present_gpu.is_none() || !array.storage.is_foreign() {
            return Ok(array);
        }
        let backend = device.backend();
        let own = tensor.cast::<PyArray>().ok().map(|own| own.get().storage());
        match own {
            // The device knows this memory already, and who else has it.
            Some(own) if own.device.is(device) => array.storage.memory.tracker = own.memory.tracker.clone(),
            _ => {
                let stream = match own {
                    Some(own) => own.device.backend().own_stream(),
                    None if is_torch => stream_handle(torch::current_stream(tensor)?),
                    None => stream_in_interface(tensor)?.map_or(DEFAULT_STREAM, stream_handle),
                };
                // The producer has made the device's own stream wait, so other streams must come after that one.
                backend.lend(&array.storage.memory, true, 0, &mut |_| {})?;
                backend.add_partner(&array.storage.memory, stream)?;
            }
        }
        Ok(array)
    }
}

/// Calls `__dlpack__`, and takes the tensor out of its capsule.
fn take(device: &Device, tensor: &Bound<'_, PyAny>, writes: bool) -> PyResult<(NonNull<c_void>, DlpackAbi)> {
    let py = tensor.py();
    let Some(method) = tensor.getattr_opt(intern!(py, "__dlpack__"))? else {
        let name = tensor.get_type().name()?;
        return Err(PyTypeError::new_err(format!("a `{name}` is no tensor, as it has no method `__dlpack__`")));
    };
    let options = PyDict::new(py);
    if device.platform().present_gpu.is_some() {
        let place: (i32, i32) = tensor.call_method0(intern!(py, "__dlpack_device__"))?.extract()?;
        check_place(place.into(), device)?;
        options.set_item(intern!(py, "stream"), device.backend().own_stream())?;
    }
    options.set_item(intern!(py, "max_version"), (1, 0))?;
    let capsule = match method.call((), Some(&options)) {
        // This is how the protocol tells that a library is from before version 1.
        Err(error) if error.is_instance_of::<PyTypeError>(py) => {
            options.del_item(intern!(py, "max_version")).and_then(|()| method.call((), Some(&options)))
        }
        outcome => outcome,
    }?;

    // SAFETY: the test takes any object.
    let has_name =
        |&abi: &DlpackAbi| unsafe { ffi::PyCapsule_IsValid(capsule.as_ptr(), capsule_names(abi)[0].as_ptr()) } != 0;
    let abi = [DlpackAbi::Versioned, DlpackAbi::Legacy].into_iter().find(has_name);
    let abi = abi.ok_or_else(|| PyTypeError::new_err("`__dlpack__` has not returned an unused DLPack capsule"))?;
    // The older struct cannot say that a tensor is read-only.
    if writes && abi == DlpackAbi::Legacy && tensor.get_type().module()?.to_cow()?.starts_with("jax") {
        return Err(PyValueError::new_err("a DLPack tensor cannot be an array: it is JAX's, and so is read-only"));
    }
    let [unused, used] = capsule_names(abi).map(|name| name.as_ptr());
    // SAFETY: a capsule of that name holds a tensor, and the new name leaves it to us.
    unsafe {
        let managed = NonNull::new_unchecked(ffi::PyCapsule_GetPointer(capsule.as_ptr(), unused));
        ffi::PyCapsule_SetName(capsule.as_ptr(), used);
        Ok((managed, abi))
    }
}

/// Returns the stream on which a library such as CuPy will go on working, if it says so.
fn stream_in_interface(tensor: &Bound<'_, PyAny>) -> PyResult<Option<usize>> {
    let interface = tensor.getattr_opt(intern!(tensor.py(), "__cuda_array_interface__"))?;
    interface.map_or(Ok(None), |interface| interface.call_method1("get", ("stream",))?.extract())
}
