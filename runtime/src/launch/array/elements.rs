//! Converts between the values of the host and the bytes of an array.
//!
//! Slices on the host are always row-major Rust values. They are converted scalar by scalar, unless the array's bytes
//! are the same as Rust's. A GPU takes a large row-major array in parts, each of which is converted straight to or from a
//! pinned buffer.

use std::marker::PhantomData;
use std::ops::Range;

use crate::backend::Backend;
use crate::base::{Caller, Result, try_with_capacity};
use crate::memory::Allocation;
use crate::types::{KernelValue, Layout};

/// The layout and shape of some memory that holds elements of type `T`.
#[derive(Clone, Copy)]
pub(crate) struct Elements<T, const N: usize> {
    layout: Layout<N>,
    pub shape: [usize; N],
    element: PhantomData<T>,
}

/// Says which of a back end's methods an upload goes through.
#[derive(Clone, Copy)]
pub(crate) enum Upload {
    First,
    Overwrite,
}

impl<T: KernelValue, const N: usize> Elements<T, N> {
    pub fn new(layout: Layout<N>, shape: [usize; N]) -> Self {
        Self { layout, shape, element: PhantomData }
    }

    pub fn len(self) -> usize {
        super::element_count(&self.shape).unwrap_or(usize::MAX)
    }

    /// Calls `transfer` on each part of `memory`, with the positions of its elements and their arrangement in the part.
    fn each_part(
        self,
        backend: &dyn Backend,
        memory: &Allocation,
        mut transfer: impl FnMut(&Allocation, Range<usize>, Self) -> Result<()>,
    ) -> Result<()> {
        let len = self.len();
        if memory.bytes <= backend.transfer_bytes() || self.layout != Layout::row_major() || N == 0 {
            return transfer(memory, 0..len, self);
        }
        let size = memory.bytes / len;
        let step = (backend.transfer_bytes() / size).max(1);
        (0..len).step_by(step).try_for_each(|start| {
            let end = len.min(start + step);
            let shape = std::array::from_fn(|axis| if axis == 0 { end - start } else { 1 });
            transfer(&memory.part(start * size..end * size), start..end, Self { shape, ..self })
        })
    }

    /// Appends the elements that `memory` holds to `values`, in row-major order.
    pub fn decode(self, memory: &[u8], values: &mut Vec<T>) {
        match T::from_plain_bytes(memory).filter(|_| self.layout == Layout::row_major()) {
            Some(plain) => values.extend_from_slice(plain),
            None => self
                .layout
                .for_each::<T>(self.shape, |scalars| values.push(T::from_scalars(&mut || scalars.read(memory)))),
        }
    }

    /// Writes all of `memory`, with the elements that `next` gives in row-major order.
    pub fn encode(self, mut next: impl FnMut() -> T, memory: &mut [u8]) {
        let used: u64 = T::kernel_type().scalars().iter().map(|(scalar, _)| scalar.bytes()).sum();
        // Padding must not keep old data.
        if used as usize * self.len() < memory.len() {
            memory.fill(0);
        }
        self.layout.for_each::<T>(self.shape, |scalars| next().to_scalars(&mut |bits| scalars.write(memory, bits)));
    }

    /// Returns the elements in row-major order.
    ///
    /// # Safety
    /// As for [`Backend::read`].
    pub unsafe fn download(self, backend: &dyn Backend, memory: &Allocation) -> Result<Vec<T>> {
        let mut values = try_with_capacity(self.len())?;
        // SAFETY: as the caller promises.
        self.each_part(backend, memory, |part, _, own| unsafe {
            backend.read(part, &mut |bytes| own.decode(bytes, &mut values))
        })?;
        Ok(values)
    }

    /// Replaces the elements. For each part in turn, `fill` gets the positions, the arrangement and the bytes.
    ///
    /// # Safety
    /// As for [`Backend::write`].
    pub unsafe fn upload(
        self,
        (backend, kind, caller): (&dyn Backend, Upload, Caller),
        memory: &Allocation,
        mut fill: impl FnMut(Range<usize>, Self, &mut [u8]),
    ) -> Result<()> {
        self.each_part(backend, memory, |part, positions, own| {
            let fill = &mut |bytes: &mut [u8]| fill(positions.clone(), own, bytes);
            // SAFETY: as the caller promises.
            unsafe {
                match kind {
                    Upload::First => backend.write(part, fill, caller),
                    Upload::Overwrite => backend.overwrite(part, fill, caller),
                }
            }
        })
    }

    /// Replaces the elements by `values`, which are in row-major order and are as many as the shape has.
    ///
    /// # Safety
    /// As for [`Backend::write`].
    pub unsafe fn upload_slice(
        self,
        how: (&dyn Backend, Upload, Caller),
        memory: &Allocation,
        values: &[T],
    ) -> Result<()> {
        let fill = |positions: Range<usize>, own: Self, bytes: &mut [u8]| {
            let values = &values[positions];
            match T::plain_bytes(values).filter(|_| own.layout == Layout::row_major()) {
                Some(plain) => bytes.copy_from_slice(plain),
                None => {
                    let mut values = values.iter();
                    own.encode(|| values.next().copied().unwrap_or_else(T::placeholder), bytes);
                }
            }
        };
        // SAFETY: as the caller promises.
        unsafe { self.upload(how, memory, fill) }
    }
}
