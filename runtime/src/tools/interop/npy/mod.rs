//! Loads and saves NumPy's `.npy` files. The data streams between the file and the array's memory, so the host never
//! holds a second copy.

mod convert;
mod header;
mod replace;
mod walk;

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::panic::Location;
use std::path::Path;

use quadrille_ir::Scalar;

use self::header::{Header, numpy_name};
use self::walk::Walk;
use super::tensor::Tensor;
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
/// an `Array<Mat3>` has the shape `(n, 3, 3)`, by row and then by column.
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
        let path = path.as_ref();
        let failed = |problem: Problem| problem.of_file(path);
        let wanted = Tensor::new::<T, N>([0; N], Layout::row_major())?.scalar;
        let mut source = NpyFile::open(path, wanted, Tensor::array_name::<T, N>()).map_err(failed)?;
        let shape =
            Tensor::own_shape::<T, N>(&source.header.shape).map_err(|error| failed(error.to_string().into()))?;
        let tensor = Tensor::new::<T, N>(shape, Layout::row_major())?;
        let mut array = Self::zeros(device, shape)?;
        let mut outcome = Ok(());
        array.write(&mut |memory| outcome = source.read_into(&tensor, memory))?;
        outcome.map(|()| array).map_err(failed)
    }

    /// Waits as [`Array::to_vec`] does, and saves the array in C order.
    ///
    /// The file is replaced whole, or else not touched, even if the process is killed. A symbolic link is followed,
    /// and the old file's permissions are kept.
    ///
    /// # Errors
    /// If `T` mixes types, a fault is pending, the file is read-only, or no new file can be written in its folder.
    #[track_caller]
    pub fn save_npy(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let tensor = Tensor::new::<T, N>(self.shape(), self.layout())?;
        let mut written = Ok(());
        let mut take = |memory: &[u8]| written = save(path, &tensor, memory);
        // SAFETY: the memory is the back end's, and is borrowed.
        let read = || unsafe { self.device().backend().read(&self.storage.memory, &mut take) };
        self.device().statistics().wait("`save_npy`", Location::caller(), read)?;
        written.map_err(|error| Error::system(format!("writing `{}`", path.display()), error))
    }
}

/// An open file whose header has been read.
struct NpyFile {
    file: File,
    header: Header,
    scalar: Scalar,
    /// The start of a message that says how the file's type differs from the array's.
    mismatch: String,
}

impl NpyFile {
    /// Opens a file to load as `array`, whose scalars have the type `wanted`.
    fn open(path: &Path, wanted: Scalar, array: String) -> Result<Self, Problem> {
        let mut file = File::open(path)?;
        let header = Header::read(&mut file)?;
        let mismatch = format!("its type is `{}`, and {array} needs `{wanted}`", header.descr.escape_debug());
        let Some(scalar) = header.scalar() else {
            let name = numpy_name(wanted);
            return Err(format!("{mismatch}\nhelp: save real numbers, as `array.astype(numpy.{name})` gives").into());
        };
        // A damaged shape must not cost an allocation. A pipe has no length, and is found short when it is read.
        let found = file.metadata()?;
        if found.is_file() {
            let present = found.len().saturating_sub(file.stream_position()?);
            let needed = header.shape.iter().product::<usize>() as u64 * scalar.bytes();
            if present < needed {
                return Err(
                    format!("it is truncated: it has {present} bytes of data, and its shape needs {needed}").into()
                );
            }
        }
        Ok(Self { file, header, scalar, mismatch })
    }

    /// Fills `bytes` with the next scalars of the file, in the host's byte order.
    fn read(&mut self, bytes: &mut [u8]) -> Result<(), Problem> {
        self.file.read_exact(bytes).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => Problem::from("it is truncated: it has less data than its shape needs"),
            _ => error.into(),
        })?;
        match self.scalar.bytes() {
            2 if self.header.is_big_endian() => reverse_each::<2>(bytes),
            4 if self.header.is_big_endian() => reverse_each::<4>(bytes),
            8 if self.header.is_big_endian() => reverse_each::<8>(bytes),
            _ => {}
        }
        Ok(())
    }

    /// Reads all the data into the memory of an array, whose scalars lie as `tensor` says.
    fn read_into(&mut self, tensor: &Tensor, memory: &mut [u8]) -> Result<(), Problem> {
        let stored_size = self.scalar.bytes() as usize;
        let size = tensor.scalar.bytes() as usize;
        let axes = tensor.axes.iter().copied();
        let mut walk = if self.header.fortran_order { Walk::new(axes.rev(), size) } else { Walk::new(axes, size) };
        let len = walk.len();
        if self.scalar == tensor.scalar && walk.is_contiguous() {
            return self.read(&mut memory[..len * size]);
        }
        let mut stored = vec![0; BATCH.min(len) * stored_size];
        let mut converted = vec![0; BATCH.min(len) * size];
        for first in (0..len).step_by(BATCH) {
            let count = BATCH.min(len - first);
            let stored = &mut stored[..count * stored_size];
            self.read(stored)?;
            if self.scalar == tensor.scalar {
                walk.scatter(stored, memory);
            } else {
                convert::convert(self.scalar, stored, tensor.scalar, &mut converted)
                    .map_err(|number| self.would_change(number, tensor.scalar))?;
                walk.scatter(&converted[..count * size], memory);
            }
        }
        Ok(())
    }

    /// Returns the message for a value that the array's type cannot hold exactly.
    fn would_change(&self, number: convert::Number, wanted: Scalar) -> String {
        format!(
            "{}, which would change its value {number}\n\
             help: load it as `{}`, or convert it in NumPy with `array.astype(numpy.{})`",
            self.mismatch,
            self.scalar,
            numpy_name(wanted)
        )
    }
}

/// Reverses the byte order of each scalar.
fn reverse_each<const SIZE: usize>(bytes: &mut [u8]) {
    bytes.as_chunks_mut::<SIZE>().0.iter_mut().for_each(|scalar| scalar.reverse());
}

/// Saves the memory of an array, whose scalars lie as `tensor` says.
fn save(path: &Path, tensor: &Tensor, memory: &[u8]) -> io::Result<()> {
    let size = tensor.scalar.bytes() as usize;
    let header = header::encode(tensor.scalar, tensor.axes.iter().map(|axis| axis.0));
    let mut walk = Walk::new(tensor.axes.iter().copied(), size);
    let len = walk.len();
    replace::replace(path, (header.len() + len * size) as u64, |file| {
        file.write_all(&header)?;
        if walk.is_contiguous() {
            return file.write_all(&memory[..len * size]);
        }
        let mut batch = vec![0; BATCH.min(len) * size];
        (0..len).step_by(BATCH).try_for_each(|first| {
            let batch = &mut batch[..BATCH.min(len - first) * size];
            walk.gather(memory, batch);
            file.write_all(batch)
        })
    })
}
