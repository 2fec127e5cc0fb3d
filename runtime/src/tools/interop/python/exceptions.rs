//! Converts an [`Error`] to a Python exception.

use pyo3::create_exception;
use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::base::Error;

create_exception!(
    quadrille,
    QuadrilleError,
    PyRuntimeError,
    "An error of Quadrille's. Its `kernel`, `file` and `line` are `None` unless it has such a place."
);
create_exception!(quadrille, KernelFault, QuadrilleError, "A kernel did something that panics in Rust.");
create_exception!(
    quadrille,
    KernelRefused,
    QuadrilleError,
    "A kernel cannot run on this device. Nothing was launched."
);

/// Wrong input becomes a `ValueError`, and a lack of memory a `MemoryError`. Any other error is a [`QuadrilleError`].
impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        let (exception, kernel, place) = match error {
            Error::InvalidInput { .. } => return PyValueError::new_err(message),
            Error::OutOfMemory { .. } => return PyMemoryError::new_err(message),
            Error::Fault { kernel, file, line, .. } => {
                (KernelFault::new_err(message), Some(kernel), Some((file, line)))
            }
            Error::Refused { kernel, file, line, .. } => {
                (KernelRefused::new_err(message), Some(kernel), Some((file, line)))
            }
            Error::NotInPack { kernel, .. } => (KernelRefused::new_err(message), Some(kernel), None),
            Error::SharedMemoryExceeded { .. } => (KernelRefused::new_err(message), None, None),
            Error::WrongGradient { kernel, file, line, .. } => {
                (QuadrilleError::new_err(message), Some(kernel), Some((file, line)))
            }
            Error::ForbiddenWait { file, line, .. } => (QuadrilleError::new_err(message), None, Some((file, line))),
            _ => (QuadrilleError::new_err(message), None, None),
        };
        let (file, line) = place.unzip();
        let described = Python::attach(|py| {
            let value = exception.value(py);
            value.setattr("kernel", kernel).and(value.setattr("file", file)).and(value.setattr("line", line))
        });
        described.err().unwrap_or(exception)
    }
}
