//! Loads and saves NumPy's `.npy` files, and in `archive.rs` its `.npz` files. The data of a `.npy` file streams
//! between the file and the array's memory, so the host never holds a second copy.

mod archive;
mod convert;
mod form;
mod header;
mod replace;
mod source;
mod structured;
mod walk;

use std::fs::File;
use std::io::{self, Seek};
use std::panic::Location;
use std::path::Path;

use quadrille_ir::Type;

pub use self::archive::Npz;
use self::form::{Form, Saving};
use self::replace::replace;
use self::source::Source;
use super::tensor::{Tensor, array_name, own_shape};
use crate::base::{Error, Result};
use crate::launch::{Array, Device};
use crate::types::{KernelValue, Layout};

/// The number of scalars that are read or written at a time, if they must be converted or reordered.
const BATCH: usize = 256 << 10;

/// Why a file cannot be loaded.
enum Problem {
    System(io::Error),
    /// Something is wrong with the contents. The text is a sentence that calls the file "it".
    Contents(String),
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        Self::System(error)
    }
}

impl From<String> for Problem {
    fn from(problem: String) -> Self {
        Self::Contents(problem)
    }
}

impl From<&str> for Problem {
    fn from(problem: &str) -> Self {
        problem.to_owned().into()
    }
}

impl Problem {
    fn of_file(self, path: &Path) -> Error {
        let path = path.display();
        match self {
            Self::System(error) => Error::system(format!("reading `{path}`"), error),
            Self::Contents(problem) => Error::invalid(format!("`{path}` cannot be loaded: {problem}")),
        }
    }
}

/// These need the feature `npy`. The components of a vector, a matrix or the like are further axes in the file, so
/// an `Array<Mat3>` has the shape `(n, 3, 3)`, by row and then by column. An element whose parts differ in type is one
/// item of a structured type.
impl<T: KernelValue, const N: usize> Array<T, N> {
    /// Loads a file of any format version, order and byte order, as a row-major array.
    ///
    /// The file may hold another type of number than the array, as long as no value changes. So `float32` always
    /// loads as `f64`, and `int64` loads as `usize` unless a value is negative.
    ///
    /// # Errors
    /// If the file cannot be read, is damaged or truncated, has another rank, or has a value that `T` does not hold.
    #[track_caller]
    pub fn load_npy(device: &Device, path: impl AsRef<Path>) -> Result<Self> {
        Self::load_npy_with_layout(device, Layout::row_major(), path)
    }

    /// Does what [`Array::load_npy`] does, for an array that lies in memory as `layout` says.
    ///
    /// # Errors
    /// As [`Array::load_npy`] and [`Array::zeros_with_layout`].
    #[track_caller]
    pub fn load_npy_with_layout(device: &Device, layout: Layout<N>, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let failed = |problem: Problem| problem.of_file(path);
        let ty = &T::kernel_type();
        let name = array_name::<T, N>();
        let (mut file, source) = open(path, ty, &name).map_err(failed)?;
        let shape = own_shape(&source.shape, &source.components(), &name).map_err(|problem| failed(problem.into()))?;
        let array = Self::zeros_with_layout(device, shape, layout)?;
        let form = Form { ty, shape: &shape, layout: &layout.checked()? };
        let mut outcome = Ok(());
        let fill = &mut |memory: &mut [u8]| {
            // The file has no bytes for padding.
            memory.fill(0);
            outcome = source.read(&mut file, form, memory);
        };
        // SAFETY: the memory is the back end's, and has no other user yet.
        unsafe { device.backend().write(&array.storage.memory, fill, Location::caller()) }?;
        outcome.map(|()| array).map_err(failed)
    }

    /// Waits as [`Array::to_vec`] does, and saves the array in C order.
    ///
    /// The file is replaced whole, or else not touched, even if the process is killed. A symbolic link is followed,
    /// and the old file's permissions are kept.
    ///
    /// # Errors
    /// If a fault is pending, the file is read-only, or no new file can be written in its folder.
    #[track_caller]
    pub fn save_npy(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let ty = &T::kernel_type();
        let saving = Saving::new(Form { ty, shape: &self.shape, layout: &self.storage.layout }, Tensor::of_element(ty));
        let mut written = Ok(());
        let mut take = |memory: &[u8]| written = replace(path, saving.bytes(), |file| saving.write(memory, file));
        // SAFETY: the memory is the back end's, and is borrowed.
        let read = || unsafe { self.device().backend().read(&self.storage.memory, &mut take) };
        self.device().statistics().wait("`save_npy`", Location::caller(), read)?;
        written.map_err(|error| not_written(path, error))
    }
}

/// Opens a file to load as `array`, whose elements have the type `ty`, and reads its header.
fn open(path: &Path, ty: &Type, array: &str) -> Result<(File, Source), Problem> {
    let mut file = File::open(path)?;
    let source = Source::open(&mut file, ty, array)?;
    // A damaged shape must not cost an allocation. A pipe has no length, and is found short when it is read.
    let found = file.metadata()?;
    if found.is_file() {
        let present = found.len().saturating_sub(file.stream_position()?);
        let needed = source.data_bytes();
        if present < needed {
            return Err(format!("it is truncated: it has {present} bytes of data, and its shape needs {needed}").into());
        }
    }
    Ok((file, source))
}

fn not_written(path: &Path, error: io::Error) -> Error {
    Error::system(format!("writing `{}`", path.display()), error)
}
