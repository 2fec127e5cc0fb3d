//! Reads the data of a `.npy` file into the memory of an array, and converts its numbers on the way.

use std::io::{self, Read};

use quadrille_ir::{Scalar, Type};

use super::super::tensor::Tensor;
use super::form::Form;
use super::header::{Dtype, Header, numpy_name, scalar_of};
use super::structured::{Column, Columns, Item, has_names};
use super::walk::Walk;
use super::{BATCH, Problem, convert};

/// How a file stores scalars that an array needs as the type `wanted`.
pub(super) struct Stored {
    scalar: Scalar,
    is_big_endian: bool,
    wanted: Scalar,
    /// The start of a message that says how the two types differ.
    mismatch: String,
}

impl Stored {
    /// Fails unless `dtype` is a type of real numbers. Messages call it `what`, and say that `owner` needs `wanted`.
    pub fn new(dtype: &Dtype, wanted: Scalar, what: &str, owner: &str) -> Result<Self, Problem> {
        let Dtype::Plain(code) = dtype else {
            return Err(format!("{what} is structured, and {owner} needs `{wanted}`").into());
        };
        let mismatch = format!("{what} is `{}`, and {owner} needs `{wanted}`", code.escape_debug());
        let Some(scalar) = scalar_of(code) else {
            let name = numpy_name(wanted);
            return Err(format!("{mismatch}\nhelp: save real numbers, as `array.astype(numpy.{name})` gives").into());
        };
        Ok(Self { scalar, is_big_endian: code.starts_with('>'), wanted, mismatch })
    }

    /// Returns the bytes of a scalar in the file.
    pub fn size(&self) -> usize {
        self.scalar.bytes() as usize
    }

    /// Puts scalars from the file in the host's byte order.
    fn reorder(&self, bytes: &mut [u8]) {
        match self.size() {
            2 if self.is_big_endian => reverse_each::<2>(bytes),
            4 if self.is_big_endian => reverse_each::<4>(bytes),
            8 if self.is_big_endian => reverse_each::<8>(bytes),
            _ => {}
        }
    }

    /// Returns scalars from the file as the array needs them. They are in `bytes` itself, or else in `spare`.
    fn decode<'a>(&self, bytes: &'a mut [u8], spare: &'a mut Vec<u8>) -> Result<&'a [u8], Problem> {
        self.reorder(bytes);
        if self.scalar == self.wanted {
            return Ok(bytes);
        }
        spare.resize(bytes.len() / self.size() * self.wanted.bytes() as usize, 0);
        convert::convert(self.scalar, bytes, self.wanted, spare).map_err(|number| {
            format!(
                "{}, which would change its value {number}\n\
                 help: load it as `{}`, or convert it in NumPy with `array.astype(numpy.{})`",
                self.mismatch,
                self.scalar,
                numpy_name(self.wanted)
            )
        })?;
        Ok(spare)
    }
}

/// Reverses the byte order of each scalar.
fn reverse_each<const SIZE: usize>(bytes: &mut [u8]) {
    bytes.as_chunks_mut::<SIZE>().0.iter_mut().for_each(|scalar| scalar.reverse());
}

/// What a file has for each element.
enum Items {
    /// This tensor, whose axes follow those of the array.
    Plain(Tensor, Stored),
    /// One item of a structured type.
    Structured(Columns),
}

/// A file whose header has been read, and whose type suits an array.
pub(super) struct Source {
    pub shape: Vec<usize>,
    fortran_order: bool,
    items: Items,
}

impl Source {
    /// Reads the header of a file that is to give elements of type `ty`. Messages call their array `owner`.
    pub fn open(file: &mut impl Read, ty: &Type, owner: &str) -> Result<Self, Problem> {
        let Header { descr, fortran_order, shape } = Header::read(file)?;
        let is_by_name = has_names(ty) && matches!(descr, Dtype::Structured(_));
        let items = match Tensor::of_element(ty).filter(|_| !is_by_name) {
            Some(element) => {
                let stored = Stored::new(&descr, element.scalar, "its type", owner)?;
                Items::Plain(element, stored)
            }
            None => Items::Structured(Columns::new(&Item::of(ty), &descr)?),
        };
        Ok(Self { shape, fortran_order, items })
    }

    /// Returns the last axes that the file must have, which are the components of an element.
    pub fn components(&self) -> Vec<usize> {
        match &self.items {
            Items::Plain(element, _) => element.axes.iter().map(|axis| axis.0).collect(),
            Items::Structured(_) => Vec::new(),
        }
    }

    /// Returns how many bytes of data the header promises.
    pub fn data_bytes(&self) -> u64 {
        let item_bytes = match &self.items {
            Items::Plain(_, stored) => stored.size(),
            Items::Structured(columns) => columns.item_bytes,
        };
        self.shape.iter().fold(item_bytes as u64, |bytes, &extent| bytes.saturating_mul(extent as u64))
    }

    /// Reads all the data into the memory of an array. The caller has checked that the shapes agree.
    pub fn read(&self, file: &mut dyn Read, form: Form, memory: &mut [u8]) -> Result<(), Problem> {
        match &self.items {
            Items::Plain(element, stored) => {
                self.read_plain(file, &element.in_array(form.shape, form.layout), stored, memory)
            }
            Items::Structured(columns) if columns.item_bytes == 0 => Ok(()),
            Items::Structured(columns) => self.read_structured(file, form, columns, memory),
        }
    }

    fn read_plain(
        &self,
        file: &mut dyn Read,
        tensor: &Tensor,
        stored: &Stored,
        memory: &mut [u8],
    ) -> Result<(), Problem> {
        let size = tensor.scalar.bytes() as usize;
        let axes = tensor.axes.iter().copied();
        let mut walk = if self.fortran_order { Walk::new(axes.rev(), size) } else { Walk::new(axes, size) };
        let len = walk.len();
        if stored.scalar == tensor.scalar && walk.is_contiguous() {
            let memory = &mut memory[..len * size];
            return read_data(file, memory).map(|()| stored.reorder(memory));
        }
        let mut batch = Vec::new();
        let mut spare = Vec::new();
        for done in (0..len).step_by(BATCH) {
            batch.resize(BATCH.min(len - done) * stored.size(), 0);
            read_data(file, &mut batch)?;
            walk.scatter(stored.decode(&mut batch, &mut spare)?, memory);
        }
        Ok(())
    }

    fn read_structured(
        &self,
        file: &mut dyn Read,
        form: Form,
        columns: &Columns,
        memory: &mut [u8],
    ) -> Result<(), Problem> {
        let len = form.len();
        let places = form.places();
        let mut elements = form.elements(self.fortran_order);
        let most = BATCH.div_ceil(columns.item_bytes);
        let mut batch = Vec::new();
        let mut gathered = Vec::new();
        let mut spare = Vec::new();
        for done in (0..len).step_by(most) {
            let positions = elements.offsets(most.min(len - done));
            batch.resize(positions.len() * columns.item_bytes, 0);
            read_data(file, &mut batch)?;
            for column in &columns.list {
                gathered.clear();
                for item in batch.chunks(columns.item_bytes) {
                    gathered.extend_from_slice(&item[column.offset..][..column.stored.size()]);
                }
                let scalars = column.stored.decode(&mut gathered, &mut spare)?;
                for (scalar, position) in scalars.chunks(column.stored.wanted.bytes() as usize).zip(&positions) {
                    check_tag(column, scalar)?;
                    memory[places[column.number].at(*position)].copy_from_slice(scalar);
                }
            }
        }
        Ok(())
    }
}

/// Fails if the column is the tag of an enum, and `scalar` is the number of no variant.
fn check_tag(Column { path, variants, .. }: &Column, scalar: &[u8]) -> Result<(), Problem> {
    let Some(variants) = *variants else { return Ok(()) };
    match scalar.iter().rfold(0, |tag, &byte| tag << 8 | usize::from(byte)) {
        tag if tag < variants => Ok(()),
        tag => Err(format!("its `{path}` has the value {tag}, and the enum has only {variants} variants").into()),
    }
}

fn read_data(file: &mut dyn Read, bytes: &mut [u8]) -> Result<(), Problem> {
    file.read_exact(bytes).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => Problem::from("it is truncated: it has less data than its shape needs"),
        _ => error.into(),
    })
}
