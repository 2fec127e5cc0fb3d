//! Shares arrays with Python, from an extension module that is written with PyO3. Needs the feature `python`.
//!
//! `export.rs` hands arrays to Python, `import.rs` takes Python's tensors, and `exceptions.rs` converts errors.

mod exceptions;
mod export;
mod import;
mod torch;

use std::ffi::CStr;

use pyo3::prelude::*;

pub use self::exceptions::{KernelFault, KernelRefused, QuadrilleError};
pub use self::export::PyArray;
pub use self::import::ReadOnly;
use super::DlpackAbi;

/// The handle of a GPU's default stream. Every blocking stream is ordered with it, so it stands for those too.
const DEFAULT_STREAM: usize = 0;

/// Returns the name of a capsule before a consumer has taken its tensor, and afterwards.
fn capsule_names(abi: DlpackAbi) -> [&'static CStr; 2] {
    match abi {
        DlpackAbi::Versioned => [c"dltensor_versioned", c"used_dltensor_versioned"],
        DlpackAbi::Legacy => [c"dltensor", c"used_dltensor"],
    }
}

/// Returns the handle of the stream that has this number in DLPack's protocol. There, 1 and 2 are CUDA's default streams.
fn stream_handle(number: usize) -> usize {
    if number <= 2 { DEFAULT_STREAM } else { number }
}

/// Adds the classes `Array`, `QuadrilleError`, `KernelFault` and `KernelRefused` to a module, so that Python can name them.
///
/// # Errors
/// If Python fails.
pub fn add_classes(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = module.py();
    module.add_class::<PyArray>()?;
    for class in [py.get_type::<QuadrilleError>(), py.get_type::<KernelFault>(), py.get_type::<KernelRefused>()] {
        // Pickle finds a class by its module, as when an exception goes to another process.
        class.setattr("__module__", module.name()?)?;
        module.add(class.name()?, &class)?;
    }
    Ok(())
}
