//! Saves and loads a whole struct as one of NumPy's `.npz` files, which is a zip archive of `.npy` files.
//!
//! Each array and each value is an entry, whose name is its path in the struct. A load first reads and checks every
//! entry, into the host's memory. Only then does it change the struct, so a bad file changes nothing.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, ErrorKind, Read, Write};
use std::panic::Location;
use std::path::Path;

use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::super::tensor::Tensor;
use super::form::{Form, Saving};
use super::replace::replace;
use super::source::Source;
use super::structured::has_names;
use super::{Problem, not_written};
use crate::base::{Caller, Error, Result, try_filled};
use crate::launch::{ArrayStorage, Contents, Field, Fields, KernelArgs};

/// The most bytes that the archive adds for an entry besides its name, and also the most that it adds at its end.
const ENTRY_BYTES: u64 = 160;

type Archive = ZipArchive<BufReader<File>>;

/// Saves and loads a whole [`KernelArgs`] struct, as a `.npz` file that `numpy.load` opens. It needs the feature `npy`.
///
/// The file has an entry for each array and each value, under a path such as `heat` or `levels[0].heat`. It leaves out
/// a field that has `#[kernel_args(skip)]`, and an optional array that is `None`. An element that is a struct or an
/// enum has a structured type, with the names that it has in Rust.
pub trait Npz: KernelArgs {
    /// Waits for the arrays, and saves them and the values.
    ///
    /// The file is replaced whole, or else not touched, as by [`Array::save_npy`](crate::Array::save_npy).
    ///
    /// # Errors
    /// If a fault is pending, the file is read-only, or no new file can be written in its folder.
    #[track_caller]
    fn save_npz(&self, path: impl AsRef<Path>) -> Result<()> {
        let mut fields = Fields::default();
        self.list_fields(&mut fields);
        save(path.as_ref(), &with_data(fields), Location::caller())
    }

    /// Waits for the device, and replaces the elements of the arrays, and the values, by those of a file. The arrays
    /// keep their devices, shapes and layouts. Numbers are converted as by [`Array::load_npy`](crate::Array::load_npy).
    ///
    /// # Errors
    /// If the file cannot be read or is damaged, or a fault is pending. If the file lacks a field, has one too many, or
    /// has one of the wrong shape or type, the error names that field. The struct is then left as it was.
    #[track_caller]
    fn load_npz(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let mut fields = Fields::default();
        self.list_fields_mut(&mut fields);
        load(path.as_ref(), with_data(fields), Location::caller())
    }
}

impl<A: KernelArgs> Npz for A {}

/// Returns the fields whose type holds any scalars. An array that is in no struct gets the name that NumPy gives it.
fn with_data(fields: Fields) -> Vec<Field> {
    let mut list = fields.list;
    list.retain(|field| field.ty.scalar_count() > 0);
    list.iter_mut().filter(|field| field.path.is_empty()).for_each(|field| field.path = "arr_0".to_owned());
    list
}

fn form<'a>(field: &'a Field) -> Form<'a> {
    Form { ty: &field.ty, shape: &field.shape, layout: &field.layout }
}

fn entry_name(field: &Field) -> String {
    format!("{}.npy", field.path)
}

/// Passes the bytes of a field to `take`. For an array it waits, and messages call that wait `call`.
fn read_field(field: &Field, call: &'static str, caller: Caller, take: &mut dyn FnMut(&[u8])) -> Result<()> {
    match &field.contents {
        Contents::Array(ArrayStorage { device, memory, .. }, _) => {
            // SAFETY: the memory is the back end's, and is borrowed.
            device.statistics().wait(call, caller, || unsafe { device.backend().read(memory, take) })
        }
        Contents::Value(bytes, _) => {
            take(bytes);
            Ok(())
        }
    }
}

fn save(path: &Path, fields: &[Field], caller: Caller) -> Result<()> {
    let element = |field: &Field| Tensor::of_element(&field.ty).filter(|_| !has_names(&field.ty));
    let entries: Vec<_> = fields.iter().map(|field| (field, Saving::new(form(field), element(field)))).collect();
    let sizes = entries.iter().map(|(field, saving)| saving.bytes() + 2 * entry_name(field).len() as u64 + ENTRY_BYTES);
    let mut unread = None;
    let written = replace(path, sizes.sum::<u64>() + ENTRY_BYTES, |file| {
        let mut archive = ZipWriter::new(BufWriter::new(file));
        for (field, saving) in &entries {
            let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
            archive.start_file(entry_name(field), options.large_file(saving.bytes() >= u32::MAX.into()))?;
            let mut written = Ok(());
            unread =
                read_field(field, "`save_npz`", caller, &mut |bytes| written = saving.write(bytes, &mut archive)).err();
            if unread.is_some() {
                return Err(ErrorKind::Other.into());
            }
            written?;
        }
        archive.finish()?.flush()
    });
    unread.map_or_else(|| written.map_err(|error| not_written(path, error)), Err)
}

fn load(path: &Path, fields: Vec<Field>, caller: Caller) -> Result<()> {
    let mut archive = open(path, &fields).map_err(|problem| problem.of_file(path))?;
    let mut loaded = Vec::new();
    for field in &fields {
        let failed = |problem| match problem {
            Problem::Contents(problem) => Error::invalid(format!(
                "the field `{}` cannot be loaded from `{}`: {problem}",
                field.path,
                path.display()
            )),
            problem => problem.of_file(path),
        };
        let (size, is_exclusive) = match &field.contents {
            Contents::Array(storage, is_exclusive) => (storage.memory.bytes, *is_exclusive),
            Contents::Value(bytes, place) => (bytes.len(), place.is_some()),
        };
        let mut bytes = try_filled(0, size)?;
        read_entry(&mut archive, field, &mut bytes).map_err(|problem| failed(as_damage(problem)))?;
        let mut differs = false;
        if !is_exclusive {
            read_field(field, "`load_npz`", caller, &mut |own| differs = own != bytes)?;
        }
        if differs {
            return Err(failed("it differs from the field, which is behind a `&` and so cannot change".into()));
        }
        loaded.push(bytes);
    }
    settle(&fields, caller)?;
    // The values come last, because only a device can still fail.
    for (field, bytes) in fields.iter().zip(&loaded) {
        if let Contents::Array(storage @ ArrayStorage { device, memory, .. }, true) = field.contents {
            storage.before_write(crate::launch::Write::Constants(None), caller)?;
            // SAFETY: the memory is the back end's, and is borrowed exclusively.
            unsafe { device.backend().overwrite(memory, &mut |own| own.copy_from_slice(bytes), caller) }?;
        }
    }
    for (field, bytes) in fields.into_iter().zip(&loaded) {
        if let Contents::Value(_, Some(place)) = field.contents {
            place.assign(bytes);
        }
    }
    Ok(())
}

/// Waits for the devices of the arrays, and returns any fault that would make them skip a write.
fn settle(fields: &[Field], caller: Caller) -> Result<()> {
    let mut arrays: Vec<&ArrayStorage> = Vec::new();
    arrays.extend(
        fields.iter().filter_map(|it| if let Contents::Array(array, _) = it.contents { Some(array) } else { None }),
    );
    arrays.chunk_by(|a, b| a.device.is(&b.device)).try_for_each(|arrays| {
        let device = &arrays[0].device;
        device.statistics().wait("`load_npz`", caller, || {
            device.backend().sync(None)?;
            // Only a read finds the fault of another thread.
            // SAFETY: the memory is the back end's, and is borrowed.
            arrays.iter().try_for_each(|array| unsafe { device.backend().read(&array.memory.part(0..0), &mut |_| {}) })
        })
    })
}

/// Opens an archive, and checks that it has an entry for each field and no other.
fn open(path: &Path, fields: &[Field]) -> Result<Archive, Problem> {
    let mut file = BufReader::new(File::open(path)?);
    match file.fill_buf()? {
        [] => return Err("it is empty".into()),
        [b'P', b'K', ..] => {}
        [0x93, b'N', b'U', ..] => return Err("it is a .npy file\nhelp: load it with `Array::load_npy`".into()),
        _ => return Err("it does not begin as a .npz file does\nhelp: `numpy.savez` writes such files".into()),
    }
    let archive = ZipArchive::new(file).map_err(|error| as_damage(error.into()))?;
    let found: BTreeSet<String> = archive.file_names().map(|name| name.map(String::from)).collect::<Result<_, _>>()?;
    let wanted: BTreeSet<String> = fields.iter().map(entry_name).collect();
    match (listed(wanted.difference(&found)), listed(found.difference(&wanted))) {
        (None, None) => Ok(archive),
        (Some(missing), None) => Err(format!("it lacks {missing}").into()),
        (None, Some(extra)) => Err(format!("it has {extra}, which the struct lacks").into()),
        (Some(missing), Some(extra)) => {
            Err(format!("it lacks {missing}, and has {extra}, which the struct lacks").into())
        }
    }
}

/// Returns the first few of these entries as a message lists fields, or `None` if there are none.
fn listed<'a>(mut entries: impl Iterator<Item = &'a String>) -> Option<String> {
    let quoted = |entry: &String| format!("`{}`", entry.strip_suffix(".npy").unwrap_or(entry).escape_debug());
    let names: Vec<String> = entries.by_ref().take(8).map(quoted).collect();
    match (&names[..], entries.count()) {
        ([], _) => None,
        ([only], _) => Some(format!("the field {only}")),
        (_, 0) => Some(format!("the fields {}", names.join(", "))),
        (_, more) => Some(format!("the fields {} and {more} more", names.join(", "))),
    }
}

/// Reads the entry of a field into `memory`, which has the field's size and layout.
fn read_entry(archive: &mut Archive, field: &Field, memory: &mut [u8]) -> Result<(), Problem> {
    let mut entry = archive.by_name(&entry_name(field))?;
    let source = Source::open(&mut entry, &field.ty, &format!("`{}`", field.type_name))?;
    let needed = [&field.shape[..], &source.components()].concat();
    if source.shape != needed {
        return Err(format!("its shape is {:?} in the file, and {needed:?} in the struct", source.shape).into());
    }
    source.read(&mut entry, form(field), memory)?;
    // The checksum is tested at the end of the entry.
    match entry.read(&mut [0])? {
        0 => Ok(()),
        _ => Err("it is damaged: it has more data than its shape needs".into()),
    }
}

/// Blames the file for an error that did not come from the operating system.
fn as_damage(problem: Problem) -> Problem {
    match problem {
        Problem::System(error) if error.raw_os_error().is_none() || error.kind() == ErrorKind::InvalidInput => {
            damaged(error)
        }
        problem => problem,
    }
}

fn damaged(reason: impl std::fmt::Display) -> Problem {
    format!("it is damaged or truncated ({reason})").into()
}

impl From<ZipError> for Problem {
    fn from(error: ZipError) -> Self {
        match error {
            ZipError::Io(error) => Self::from(error),
            ZipError::InvalidArchive(_) => damaged(error),
            _ => format!("it uses a feature of zip that `numpy.savez` does not ({error})").into(),
        }
    }
}
