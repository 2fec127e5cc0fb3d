//! What PyTorch's tensors need besides `__dlpack__`.

use std::ffi::{c_int, c_void};
use std::ptr::{NonNull, null_mut};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyDict;
use pyo3::{ffi, intern};

/// The start of DLPack's `DLPackExchangeAPI`.
#[repr(C)]
struct ExchangeApi {
    version: [u32; 2],
    older: *const c_void,
    allocate: *const c_void,
    take: unsafe extern "C" fn(*mut ffi::PyObject, *mut *mut c_void) -> c_int,
}

/// Returns `torch.Tensor`, if PyTorch has been imported.
fn tensor_class(py: Python<'_>) -> PyResult<Option<Bound<'_, PyAny>>> {
    static MODULES: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
    let torch = MODULES.import(py, "sys", "modules")?.get_item(intern!(py, "torch"))?;
    torch.map_or(Ok(None), |torch| torch.getattr_opt(intern!(py, "Tensor")))
}

pub(super) fn is_tensor(object: &Bound<'_, PyAny>) -> PyResult<bool> {
    tensor_class(object.py())?.map_or(Ok(false), |class| object.get_type().is_subclass(&class))
}

/// Returns a versioned DLPack tensor through DLPack's table of C functions, which takes a fraction of the time of PyTorch's
/// `__dlpack__`. It returns `None` for any unusual tensor, which that method then handles or explains.
pub(super) fn take(tensor: &Bound<'_, PyAny>) -> PyResult<Option<NonNull<c_void>>> {
    let py = tensor.py();
    // PyTorch would hand over such a view without its sign.
    if tensor.call_method0(intern!(py, "is_neg"))?.is_truthy()? {
        let problem = "a DLPack tensor cannot be an array: it is a negated view\nhelp: call `resolve_neg()`";
        return Err(PyValueError::new_err(problem));
    }
    let class = tensor.get_type();
    let is_plain = tensor_class(py)?.is_some_and(|own| own.is(&class))
        && !tensor.getattr(intern!(py, "requires_grad"))?.is_truthy()?;
    let Some(table) = class.getattr_opt(intern!(py, "__dlpack_c_exchange_api__"))?.filter(|_| is_plain) else {
        return Ok(None);
    };
    let mut managed = null_mut();
    // SAFETY: a capsule of that name holds the table for as long as the process lives, and version 1 starts as ours does.
    let has_failed = unsafe {
        match ffi::PyCapsule_GetPointer(table.as_ptr(), c"dlpack_exchange_api".as_ptr()).cast::<ExchangeApi>().as_ref()
        {
            Some(api) if api.version[0] == 1 => (api.take)(tensor.as_ptr(), &raw mut managed) != 0,
            _ => true,
        }
    };
    if has_failed {
        drop(PyErr::take(py));
        return Ok(None);
    }
    Ok(NonNull::new(managed))
}

/// Returns the stream on which PyTorch will go on working with a GPU's tensor.
pub(super) fn current_stream(tensor: &Bound<'_, PyAny>) -> PyResult<usize> {
    let stream = tensor.py().import("torch.cuda")?.call_method1("current_stream", (tensor.getattr("device")?,))?;
    stream.getattr("cuda_stream")?.extract()
}
