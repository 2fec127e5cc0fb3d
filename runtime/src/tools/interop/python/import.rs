//! Makes arrays over the memory of Python's tensors.

use std::ops::Deref;
use std::ptr::NonNull;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyDict;
use pyo3::{ffi, intern};

use super::super::DlpackAbi;
use super::super::dlpack::check_place;
use super::{DEFAULT_STREAM, PyArray, capsule_names, stream_handle};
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
        let py = tensor.py();
        let Some(method) = tensor.getattr_opt(intern!(py, "__dlpack__"))? else {
            let name = tensor.get_type().name()?;
            return Err(PyTypeError::new_err(format!("a `{name}` is no tensor, as it has no method `__dlpack__`")));
        };
        // PyTorch hands over such a view without its sign.
        if is_torch(tensor)? && tensor.call_method0(intern!(py, "is_neg"))?.is_truthy()? {
            return Err(PyValueError::new_err(
                "a DLPack tensor cannot be an array: it is a negated view\nhelp: call `resolve_neg()`",
            ));
        }
        let is_on_gpu = device.platform().present_gpu.is_some();
        let options = PyDict::new(py);
        if is_on_gpu {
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
        // SAFETY: a capsule of that name holds such a tensor, and the new name leaves it to us. A launch is refused if the
        // memory overlaps another argument's.
        let array = unsafe {
            let managed = NonNull::new_unchecked(ffi::PyCapsule_GetPointer(capsule.as_ptr(), unused));
            ffi::PyCapsule_SetName(capsule.as_ptr(), used);
            Self::import(device, managed, abi, writes)
        }?;
        if is_on_gpu && array.storage.is_foreign() {
            let backend = device.backend();
            // The producer has made the device's own stream wait, so other streams must come after that one.
            backend.lend(&array.storage.memory, true, 0, &mut |_| {})?;
            backend.add_partner(&array.storage.memory, stream_of(tensor)?)?;
        }
        Ok(array)
    }
}

fn is_torch(tensor: &Bound<'_, PyAny>) -> PyResult<bool> {
    static MODULES: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
    let py = tensor.py();
    let torch = MODULES.import(py, "sys", "modules")?.get_item(intern!(py, "torch"))?;
    let class = torch.map(|torch| torch.getattr_opt(intern!(py, "Tensor"))).transpose()?.flatten();
    class.map_or(Ok(false), |class| tensor.get_type().is_subclass(&class))
}

/// Returns the stream on which a tensor's library will go on working. DLPack has no call for this, so each library has its own.
fn stream_of(tensor: &Bound<'_, PyAny>) -> PyResult<usize> {
    let py = tensor.py();
    if let Ok(own) = tensor.cast::<PyArray>() {
        return Ok(own.get().stream());
    }
    let number = if is_torch(tensor)? {
        let stream = py.import("torch.cuda")?.call_method1("current_stream", (tensor.getattr("device")?,))?;
        stream.getattr("cuda_stream")?.extract()?
    } else {
        match tensor.getattr_opt(intern!(py, "__cuda_array_interface__"))? {
            Some(interface) => interface.call_method1("get", ("stream",))?.extract()?,
            None => None,
        }
    };
    Ok(Option::map_or(number, DEFAULT_STREAM, stream_handle))
}
