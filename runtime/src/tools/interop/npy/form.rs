//! Describes where the scalars of an array lie, both in its memory and in a file, and writes the file.

use std::io::{self, Write};

use quadrille_ir::{ArrayLayout, Type};

use super::super::tensor::{Tensor, strides};
use super::BATCH;
use super::header::{Dtype, encode};
use super::structured::Item;
use super::walk::Walk;
use crate::types::ScalarPlace;

/// An array, without its Rust type and its memory.
#[derive(Clone, Copy)]
pub(super) struct Form<'a> {
    /// The type of an element.
    pub ty: &'a Type,
    pub shape: &'a [usize],
    pub layout: &'a ArrayLayout,
}

impl Form<'_> {
    /// Returns the number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().fold(1, |len, &extent| len.saturating_mul(extent))
    }

    /// Returns a walk whose offsets are the positions of the elements in memory, in the order of a file.
    pub fn elements(&self, fortran_order: bool) -> Walk {
        let axes = strides(self.shape, self.layout, 1).into_iter();
        if fortran_order { Walk::new(axes.rev(), 1) } else { Walk::new(axes, 1) }
    }

    /// Returns where each scalar of an element lies, in the order of declaration.
    pub fn places(&self) -> Vec<ScalarPlace> {
        ScalarPlace::all(self.ty, self.layout, self.len())
    }
}

/// An array that is about to be saved.
pub(super) struct Saving<'a> {
    form: Form<'a>,
    items: Items,
    header: Vec<u8>,
}

/// The items of a file that is being saved.
enum Items {
    /// The scalars of this tensor.
    Plain(Tensor),
    /// For each element, the scalars that have these numbers.
    Structured(Vec<usize>),
}

impl<'a> Saving<'a> {
    /// Prepares a plain file if an `element` is a tensor, and otherwise a structured file.
    pub fn new(form: Form<'a>, element: Option<Tensor>) -> Self {
        let Some(element) = element else {
            let item = Item::of(form.ty);
            return Self { form, items: Items::Structured(item.numbers()), header: encode(&item.dtype(), form.shape) };
        };
        let tensor = element.in_array(form.shape, form.layout);
        let shape: Vec<usize> = tensor.axes.iter().map(|axis| axis.0).collect();
        Self { form, header: encode(&Dtype::of(tensor.scalar), &shape), items: Items::Plain(tensor) }
    }

    /// Returns the size of the file.
    pub fn bytes(&self) -> u64 {
        let element: u64 = self.form.ty.scalars().iter().map(|scalar| scalar.0.bytes()).sum();
        self.header.len() as u64 + self.form.len() as u64 * element
    }

    /// Writes the file, given the array's memory.
    pub fn write(&self, memory: &[u8], file: &mut dyn Write) -> io::Result<()> {
        file.write_all(&self.header)?;
        match &self.items {
            Items::Plain(tensor) => write_plain(tensor, memory, file),
            Items::Structured(numbers) if numbers.is_empty() => Ok(()),
            Items::Structured(numbers) => self.write_structured(numbers, memory, file),
        }
    }

    fn write_structured(&self, numbers: &[usize], memory: &[u8], file: &mut dyn Write) -> io::Result<()> {
        let len = self.form.len();
        let places = self.form.places();
        let mut elements = self.form.elements(false);
        let most = BATCH.div_ceil(numbers.len());
        let mut batch = Vec::new();
        (0..len).step_by(most).try_for_each(|done| {
            batch.clear();
            for position in elements.offsets(most.min(len - done)) {
                numbers.iter().for_each(|&number| batch.extend_from_slice(&memory[places[number].at(position)]));
            }
            file.write_all(&batch)
        })
    }
}

/// Writes the memory of an array, whose scalars lie as `tensor` says.
fn write_plain(tensor: &Tensor, memory: &[u8], file: &mut dyn Write) -> io::Result<()> {
    let size = tensor.scalar.bytes() as usize;
    let mut walk = Walk::new(tensor.axes.iter().copied(), size);
    let len = walk.len();
    if walk.is_contiguous() {
        return file.write_all(&memory[..len * size]);
    }
    let mut batch = vec![0; BATCH.min(len) * size];
    (0..len).step_by(BATCH).try_for_each(|first| {
        let batch = &mut batch[..BATCH.min(len - first) * size];
        walk.gather(memory, batch);
        file.write_all(batch)
    })
}
