//! Reads, writes and fills a range of an array's first axis, and moves none of the other elements.
//!
//! In a row-major array, such a range is one run of bytes, which is copied directly. In other layouts it is many short
//! runs. The range then goes through a small array of its own, which the device gathers or scatters.

use std::ops::{Bound, Range, RangeBounds};
use std::panic::Location;

use super::elements::{Elements, Upload};
use super::{Array, check_len};
use crate::base::{Error, Result};
use crate::launch::{Span, Write};
use crate::memory::{Allocation, Runs};
use crate::types::{KernelValue, Layout};

/// A fill sends about this many bytes from the host, and the device copies them onward.
const SEED_BYTES: usize = 64 << 10;

/// The part of an array's memory that holds one scalar of every element, or all of each element if the array is not
/// planar.
struct Plane {
    /// The byte at which the plane starts.
    start: usize,
    /// The bytes of an element that the plane holds.
    of_element: Range<usize>,
}

/// A *row* is all the elements that have one index on the first axis. If the array has one axis, a row is one element.
/// The host's values are in row-major order, whatever the layout.
impl<T: KernelValue, const N: usize> Array<T, N> {
    /// Sets every element to `value`. It does not wait.
    ///
    /// # Errors
    /// If the driver fails.
    #[track_caller]
    pub fn fill(&mut self, value: T) -> Result<()> {
        self.fill_positions(0..self.len(), value)
    }

    /// Sets every element of a row to `value`. It does not wait.
    ///
    /// # Errors
    /// If the row is out of bounds.
    #[track_caller]
    pub fn fill_row(&mut self, row: usize, value: T) -> Result<()> {
        self.fill_range(self.one_row(row)?, value)
    }

    /// Sets every element of a range of rows to `value`. It does not wait.
    ///
    /// # Errors
    /// If the range is out of bounds.
    #[track_caller]
    pub fn fill_range(&mut self, rows: impl RangeBounds<usize>, value: T) -> Result<()> {
        let rows = self.checked_rows(rows)?;
        if let Some(positions) = self.positions_of(&rows) {
            return self.fill_positions(positions, value);
        }
        let mut packed = Self::zeros_with_layout(self.device(), self.shape_of(&rows), self.layout)?;
        packed.fill(value)?;
        self.copy_rows(rows.start, &packed, 0..rows.len())
    }

    /// Overwrites a row with `values`, as [`Array::copy_from_slice`] does.
    ///
    /// # Errors
    /// If the row is out of bounds, or the slice does not have as many elements as the row.
    #[track_caller]
    pub fn write_row(&mut self, row: usize, values: &[T]) -> Result<()> {
        self.write_range(self.one_row(row)?, values)
    }

    /// Overwrites a range of rows with `values`, as [`Array::copy_from_slice`] does.
    ///
    /// # Errors
    /// If the range is out of bounds, or the slice does not have as many elements as the range.
    #[track_caller]
    pub fn write_range(&mut self, rows: impl RangeBounds<usize>, values: &[T]) -> Result<()> {
        let rows = self.checked_rows(rows)?;
        let shape = self.shape_of(&rows);
        check_len(&shape, values.len())?;
        if let Some(part) = self.memory_of(&rows) {
            let span = Span::one((part.address - self.storage.memory.address) as usize, part.bytes);
            self.storage.before_write(Write::Constants(Some(&[span])), Location::caller())?;
            let how = (self.device().backend(), Upload::Overwrite, Location::caller());
            // SAFETY: the memory is the back end's, and is borrowed exclusively.
            return unsafe { Elements::new(self.layout, shape).upload_slice(how, &part, values) };
        }
        let packed = Self::from_slice_with_layout(self.device(), shape, self.layout, values)?;
        self.copy_rows(rows.start, &packed, 0..rows.len())
    }

    /// Waits as [`Array::to_vec`] does, and copies one row to the host.
    ///
    /// # Errors
    /// If the row is out of bounds, or as [`Array::to_vec`].
    #[track_caller]
    pub fn read_row(&self, row: usize) -> Result<Vec<T>> {
        self.read_rows("`read_row`", self.one_row(row)?)
    }

    /// Waits as [`Array::to_vec`] does, and copies a range of rows to the host.
    ///
    /// # Errors
    /// If the range is out of bounds, or as [`Array::to_vec`].
    #[track_caller]
    pub fn read_range(&self, rows: impl RangeBounds<usize>) -> Result<Vec<T>> {
        self.read_rows("`read_range`", self.checked_rows(rows)?)
    }

    /// Reads rows that are in bounds. Messages about the wait name it `call`.
    #[track_caller]
    fn read_rows(&self, call: &'static str, rows: Range<usize>) -> Result<Vec<T>> {
        let caller = Location::caller();
        let shape = self.shape_of(&rows);
        let device = self.device();
        let read = |memory: &Allocation| {
            // SAFETY: the memory is the back end's, and is borrowed.
            unsafe { Elements::new(self.layout, shape).download(device.backend(), memory) }
        };
        device.statistics().wait(call, caller, || match self.memory_of(&rows) {
            Some(part) => read(&part),
            None => {
                let mut packed = Self::zeros_with_layout(device, shape, self.layout)?;
                packed.copy_rows(0, self, rows)?;
                read(&packed.storage.memory)
            }
        })
    }

    fn one_row(&self, row: usize) -> Result<Range<usize>> {
        match self.shape.first() {
            Some(&rows) if row < rows => Ok(row..row + 1),
            _ => Err(Error::invalid(format!("row {row} is out of bounds for an array of shape {:?}", self.shape))),
        }
    }

    pub(crate) fn checked_rows(&self, rows: impl RangeBounds<usize>) -> Result<Range<usize>> {
        let &len = self.shape.first().ok_or_else(|| Error::invalid("an array with no axes has no rows"))?;
        let start = match rows.start_bound() {
            Bound::Included(&start) => start as u128,
            Bound::Excluded(&before) => before as u128 + 1,
            Bound::Unbounded => 0,
        };
        let end = match rows.end_bound() {
            Bound::Included(&last) => last as u128 + 1,
            Bound::Excluded(&end) => end as u128,
            Bound::Unbounded => len as u128,
        };
        let problem = if start.max(end) > len as u128 {
            format!("is out of bounds for an array of shape {:?}", self.shape)
        } else if start > end {
            "ends before it starts".to_owned()
        } else {
            return Ok(start as usize..end as usize);
        };
        Err(Error::invalid(format!("the range {start}..{end} {problem}")))
    }

    /// Returns the shape of an array that holds only `rows`.
    pub(crate) fn shape_of(&self, rows: &Range<usize>) -> [usize; N] {
        std::array::from_fn(|axis| if axis == 0 { rows.len() } else { self.shape[axis] })
    }

    /// Returns how many runs a row has in memory, and how many elements each of them has.
    fn runs_of_row(&self) -> (usize, usize) {
        if self.is_empty() {
            return (0, 0);
        }
        let slower = self.layout.axes().into_iter().take_while(|&axis| axis != 0);
        let runs: usize = slower.map(|axis| self.shape[axis]).product();
        (runs, self.len() / self.shape[0] / runs)
    }

    /// Returns the positions in memory of the elements of `rows`, if they follow each other.
    fn positions_of(&self, rows: &Range<usize>) -> Option<Range<usize>> {
        match self.runs_of_row() {
            _ if rows.is_empty() => Some(0..0),
            _ if rows.len() == self.shape[0] => Some(0..self.len()),
            (0 | 1, run) => Some(rows.start * run..rows.end * run),
            _ => None,
        }
    }

    /// Returns the memory of `rows`, if it is one run of bytes.
    fn memory_of(&self, rows: &Range<usize>) -> Option<Allocation> {
        let positions = self.positions_of(rows).filter(|_| !self.layout.is_planar())?;
        let size = T::kernel_type().size() as usize;
        Some(self.storage.memory.part(positions.start * size..positions.end * size))
    }

    /// Returns the planes that hold any bytes.
    fn planes(&self) -> Vec<Plane> {
        let ty = T::kernel_type();
        if !self.layout.is_planar() {
            return Vec::from_iter((ty.size() > 0).then(|| Plane { start: 0, of_element: 0..ty.size() as usize }));
        }
        let room = self.storage.layout.room(self.len() as u64);
        let planes = ty.scalars().into_iter().map(|(scalar, offset)| Plane {
            start: (offset * room) as usize,
            of_element: offset as usize..(offset + scalar.bytes()) as usize,
        });
        planes.collect()
    }

    /// Copies `rows` of `source` over as many rows from `first` on. The arrays differ only in their number of rows.
    #[track_caller]
    pub(crate) fn copy_rows(&mut self, first: usize, source: &Self, rows: Range<usize>) -> Result<()> {
        if self.is_empty() || rows.is_empty() {
            return Ok(());
        }
        let (count, run) = self.runs_of_row();
        let rest = |array: &Self, start: usize| array.storage.memory.part(start..array.storage.memory.bytes);
        for (own, other) in self.planes().into_iter().zip(source.planes()) {
            let step = run * own.of_element.len();
            let to = rest(self, own.start + first * step);
            let from = rest(source, other.start + rows.start * step);
            let bytes = rows.len() * step;
            let runs = Runs { count, bytes, to_stride: self.shape[0] * step, from_stride: source.shape[0] * step };
            let span = Span { start: own.start + first * step, count, bytes, stride: runs.to_stride };
            self.storage.before_write(Write::Constants(Some(&[span])), Location::caller())?;
            // SAFETY: the runs lie inside two arrays of this back end, which are borrowed.
            unsafe { self.device().backend().copy_runs(&to, &from, runs, Location::caller()) }?;
        }
        Ok(())
    }

    /// Stores `value` in the elements at these positions in memory.
    #[track_caller]
    fn fill_positions(&mut self, positions: Range<usize>, value: T) -> Result<()> {
        if positions.is_empty() {
            return Ok(());
        }
        let caller = Location::caller();
        let backend = self.device().backend();
        let mut element = vec![0; T::kernel_type().size() as usize];
        Elements::new(Layout::row_major(), []).encode(|| value, &mut element);
        let is_whole = positions.len() == self.len();
        if is_whole {
            let is_zero = element.iter().all(|&byte| byte == 0);
            self.storage.before_write(if is_zero { Write::Zeros } else { Write::Constants(None) }, caller)?;
        }
        for Plane { start, of_element } in self.planes() {
            let pattern = &element[of_element];
            let size = pattern.len();
            let memory = self.storage.memory.part(start + positions.start * size..start + positions.end * size);
            if !is_whole {
                let span = Span::one(start + positions.start * size, memory.bytes);
                self.storage.before_write(Write::Constants(Some(&[span])), caller)?;
            }
            // A GPU copies fastest at multiples of 16 bytes.
            let mut done = memory.bytes.min(SEED_BYTES.next_multiple_of(16 * size));
            let seed = &mut |bytes: &mut [u8]| bytes.chunks_mut(size).for_each(|item| item.copy_from_slice(pattern));
            // SAFETY: the memory is the back end's, and is borrowed exclusively.
            unsafe { backend.overwrite(&memory.part(0..done), seed, caller) }?;
            // Each copy doubles the part that is filled.
            while done < memory.bytes {
                let more = done.min(memory.bytes - done);
                // SAFETY: as above, and the two parts do not overlap.
                unsafe {
                    backend.copy_runs(&memory.part(done..done + more), &memory.part(0..more), Runs::one(more), caller)
                }?;
                done += more;
            }
        }
        Ok(())
    }
}
