//! NumPy's `.npy` files.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::panic::Location;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, WriteOptions, WriterBuilder};

use super::tensor::{Kind, Tensor};
use crate::{Array, Device, Error, KernelValue, Layout, Result};

const KINDS: [(Kind, TypeChar); 4] = [
    (Kind::Signed, TypeChar::Int),
    (Kind::Unsigned, TypeChar::Uint),
    (Kind::Float, TypeChar::Float),
    (Kind::Bool, TypeChar::Bool),
];
/// What NumPy itself allows by default.
const MAX_HEADER: usize = 10_000;

/// The byte offset of each scalar, with the last of `axes` the fastest.
fn offsets(axes: Vec<(usize, usize)>, size: usize) -> impl Iterator<Item = usize> {
    let count = axes.iter().fold(1, |count: usize, axis| count.saturating_mul(axis.0));
    let (mut index, mut offset) = (vec![0; axes.len()], 0);
    (0..count).map(move |_| {
        let current = offset * size;
        for (at, &(extent, stride)) in index.iter_mut().zip(&axes).rev() {
            (*at, offset) = if *at + 1 == extent { (0, offset - *at * stride) } else { (*at + 1, offset + stride) };
            if *at > 0 {
                break;
            }
        }
        current
    })
}

/// Refuses a header that the parser would overflow its stack on, or its arithmetic.
fn screen(file: &[u8]) -> Result<(), String> {
    let (len, text) = match file.strip_prefix(b"\x93NUMPY").ok_or("it does not begin as a .npy file does")? {
        [1, _, a, b, text @ ..] => (u16::from_le_bytes([*a, *b]).into(), text),
        [2 | 3, _, a, b, c, d, text @ ..] => (u32::from_le_bytes([*a, *b, *c, *d]) as usize, text),
        [major @ (0 | 4..), ..] => return Err(format!("its format has version {major}, and only 1 to 3 are known")),
        _ => (1, &[][..]),
    };
    let text = String::from_utf8_lossy(text.get(..len).ok_or("it is truncated, inside its header")?);
    if len > MAX_HEADER || text.matches(['(', '[', '{']).count() > 2 {
        return Err("its type is structured, or its header is damaged".to_owned());
    }
    let numbers = text.split_once('(').unwrap_or_default().1.split([',', ')']);
    let mut extents = numbers.filter_map(|number| number.trim().parse::<u64>().ok());
    extents
        .try_fold(16u64, |bytes, extent| bytes.checked_mul(extent.max(1)))
        .map(drop)
        .ok_or_else(|| "its shape is too large".to_owned())
}

/// These need the feature `npy`. The components of a vector, a matrix or the like are further axes in the file, so
/// an `Array<Mat3>` has the shape `(n, 3, 3)`, by row and then by column.
impl<T: KernelValue, const N: usize> Array<T, N> {
    /// Loads a file of any format version, order and byte order, as a row-major array.
    ///
    /// # Errors
    /// If it cannot be read, is damaged or truncated, or has another type or rank. No type is converted.
    #[track_caller]
    pub fn load_npy(device: &Device, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let refuse = |problem: &dyn std::fmt::Display| {
            Error::invalid(format!("`{}` cannot be loaded: {problem}", path.display()))
        };
        let file = fs::read(path).map_err(|error| Error::system(format!("reading `{}`", path.display()), error))?;
        screen(&file).map_err(|problem| refuse(&problem))?;
        let mut data = &file[..];
        let header =
            NpyHeader::from_reader(&mut data).map_err(|error| refuse(&format!("its header is damaged: {error}")))?;
        let DType::Plain(ty) = header.dtype() else { return Err(refuse(&"its type is structured")) };
        let (kind, extents) =
            (KINDS.into_iter().find(|kind| kind.1 == ty.type_char()), header.shape().iter().map(|&it| it as usize));
        let shape = Tensor::array_shape::<T, N>(
            kind.map(|kind| kind.0),
            ty.size_field(),
            &format!("`{ty}`"),
            &Vec::from_iter(extents),
        );
        let (shape, size) = (shape.map_err(|error| refuse(&error))?, ty.size_field() as usize);
        if (data.len() / size) < header.len() as usize {
            let needed = header.len() as usize * size;
            return Err(refuse(&format!(
                "it is truncated: it has {} bytes of data, and its shape needs {needed}",
                data.len()
            )));
        }
        let (mut array, mut axes) =
            (Self::zeros(device, shape)?, Tensor::new::<T, N>(shape, Layout::row_major())?.axes);
        if header.order() == Order::Fortran {
            axes.reverse();
        }
        array.write(&mut |memory| {
            for (offset, scalar) in offsets(axes.clone(), size).zip(data.chunks_exact(size)) {
                memory[offset..][..size].copy_from_slice(scalar);
                if ty.endianness() == Endianness::Big {
                    memory[offset..][..size].reverse();
                }
            }
        })?;
        Ok(array)
    }

    /// Waits as [`Array::to_vec`] does, and saves it in C order. The file is replaced whole, or else not touched.
    ///
    /// # Errors
    /// If `T` mixes types, a fault is pending, or the file cannot be written.
    #[track_caller]
    pub fn save_npy(&self, path: impl AsRef<Path>) -> Result<()> {
        let (path, tensor, mut written) = (path.as_ref(), Tensor::new::<T, N>(self.shape(), self.layout())?, Ok(()));
        let mut save = |memory: &[u8]| written = replace(path, |out| write(&tensor, memory, out));
        // SAFETY: the memory is the back end's, and is borrowed.
        let read = || self.storage.access(false, |backend, memory| unsafe { backend.read(memory, &mut save) });
        self.device().books().wait("`save_npy`", Location::caller(), read)?;
        written.map_err(|error| Error::system(format!("writing `{}`", path.display()), error))
    }
}

fn write(tensor: &Tensor, memory: &[u8], out: &mut BufWriter<File>) -> io::Result<()> {
    let (size, shape): (_, Vec<u64>) =
        (tensor.scalar.bytes() as usize, tensor.axes.iter().map(|axis| axis.0 as u64).collect());
    let letter = KINDS.into_iter().find(|kind| kind.0 == tensor.kind()).map_or("", |kind| kind.1.to_str());
    let ty = format!("{}{letter}{size}", if size == 1 { '|' } else { '<' }).parse().map_err(io::Error::other)?;
    WriteOptions::new_header_only().dtype(DType::Plain(ty)).shape(&shape).writer(&mut *out).write_header_only()?;
    offsets(tensor.axes.clone(), size).try_for_each(|offset| out.write_all(&memory[offset..][..size]))
}

/// Writes beside a file, and renames that over it once it is on the disk. A link is followed, and permissions are kept.
fn replace(path: &Path, write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) -> io::Result<()> {
    static SAVES: AtomicU64 = AtomicU64::new(0);
    let (path, old) = (fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()), fs::metadata(path).ok());
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return Err(io::Error::other("it is not a plain file"));
    }
    let temporary =
        path.with_file_name(format!(".quadrille-{}-{}.part", std::process::id(), SAVES.fetch_add(1, Relaxed)));
    let mut out = BufWriter::new(File::create(&temporary)?);
    let written =
        old.map_or(Ok(()), |old| out.get_ref().set_permissions(old.permissions())).and_then(|()| write(&mut out));
    let saved = written.and_then(|()| out.into_inner()?.sync_all()).and_then(|()| fs::rename(&temporary, &path));
    saved.inspect_err(|_| _ = fs::remove_file(&temporary))
}
