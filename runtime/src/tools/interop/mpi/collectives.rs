//! The exchanges in which every rank takes part alike: reductions, broadcasts and gathers.

use std::any::type_name;
use std::ops::Range;
use std::panic::Location;

use mpi::collective::SystemOperation;
use mpi::datatype::DatatypeRef;
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Equivalence, Root, Source};
use quadrille_ir::Scalar;

use super::World;
use super::transfer::{Region, Transfer, parts};
use crate::base::{Error, Result};
use crate::launch::{Array, Device, OwnedMemory, Write};
use crate::memory::{Allocation, Runs};
use crate::types::{KernelValue, Layout};

/// The tag of the messages of a gather.
const TAG: i32 = 1;

/// How the numbers of the ranks are combined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// Their sum.
    Sum,
    /// The least. If one is NaN, the result depends on the MPI library.
    Min,
    /// The greatest, likewise.
    Max,
}

/// Returns MPI's type for the numbers in a `T`, and their size.
fn numbers_of<T: KernelValue>() -> Result<(DatatypeRef<'static>, usize)> {
    fn of<T: Equivalence<Out = DatatypeRef<'static>>>() -> Result<(DatatypeRef<'static>, usize)> {
        Ok((T::equivalent_datatype(), size_of::<T>()))
    }
    let ty = T::kernel_type();
    let scalars: Vec<Scalar> = ty.scalars().into_iter().map(|(scalar, _)| scalar).collect();
    match scalars.first().filter(|&first| !ty.has_enum() && scalars.iter().all(|own| own == first)) {
        Some(Scalar::F32) => of::<f32>(),
        Some(Scalar::F64) => of::<f64>(),
        Some(Scalar::I32) => of::<i32>(),
        Some(Scalar::I64) => of::<i64>(),
        Some(Scalar::U32) => of::<u32>(),
        Some(Scalar::U64) => of::<u64>(),
        _ => Err(Error::invalid(format!(
            "a {} cannot be reduced: its numbers must all have one type, of 32 or 64 bits",
            type_name::<T>()
        ))),
    }
}

/// Describes what must be the same on every rank. The first `free` axes can differ.
pub(super) fn describe<T: KernelValue, const N: usize>(array: &Array<T, N>, free: usize) -> String {
    let extents = array
        .shape()
        .into_iter()
        .enumerate()
        .map(|(axis, len)| if axis < free { "_".to_owned() } else { len.to_string() });
    let shape = if N == 0 { "one".to_owned() } else { format!("[{}] of", extents.collect::<Vec<_>>().join(", ")) };
    let layout = array.layout();
    let unusual = if layout == Layout::row_major() { String::new() } else { format!(" with {layout:?}") };
    format!("{shape} {}{unusual}", type_name::<T>())
}

/// Makes one call of MPI.
///
/// # Safety
/// As for [`Transfer::start`].
unsafe fn transfer(
    device: &Device,
    from: &Allocation,
    to: &Allocation,
    call: impl FnOnce(Region, Region),
) -> Result<()> {
    // SAFETY: as the caller promises.
    unsafe { Transfer::start(device, from, to) }?.finish(|from, to| {
        call(from, to);
        Ok(())
    })
}

impl World {
    /// Checks that every rank makes the call that has this `name` and these `details`, and then calls `exchange`.
    #[track_caller]
    fn collective<R>(
        &self,
        device: &Device,
        name: &'static str,
        details: String,
        exchange: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let caller = Location::caller();
        self.guarded(|| {
            device.statistics().wait(name, caller, || {
                self.agree(format_args!("{name} {details}"), Some(caller), |agreement| agreement.wait());
                exchange()
            })
        })
    }

    fn checked_rank(&self, rank: usize) -> Result<i32> {
        if rank < self.size() {
            return Ok(rank as i32);
        }
        Err(Error::invalid(format!("there is no rank {rank}, as the run has {} ranks", self.size())))
    }

    /// Combines each number of `array` with those in the same place on the other ranks. Every rank gets the result.
    ///
    /// # Errors
    /// If `T` has numbers of several types or of fewer than 32 bits, or a kernel has faulted.
    #[track_caller]
    pub fn all_reduce<T: KernelValue, const N: usize>(
        &self,
        array: &mut Array<T, N>,
        reduction: Reduction,
    ) -> Result<()> {
        let caller = Location::caller();
        let (datatype, size) = numbers_of::<T>()?;
        let operation = match reduction {
            Reduction::Sum => SystemOperation::sum(),
            Reduction::Min => SystemOperation::min(),
            Reduction::Max => SystemOperation::max(),
        };
        let device = array.device();
        self.collective(device, "`all_reduce`", format!("to the {reduction:?} of {}", describe(array, 0)), || {
            array.storage.before_write(Write::Unknown("`all_reduce`", None), caller)?;
            parts(&array.storage.memory).try_for_each(|part| {
                let own = OwnedMemory::new(device, part.bytes, false, caller)?;
                // SAFETY: both are the device's and have the same size, and the array is borrowed exclusively.
                unsafe {
                    device.backend().copy_runs(&own, &part, Runs::one(part.bytes), caller)?;
                    transfer(device, &own, &part, |from, mut to| {
                        self.ranks.all_reduce_into(
                            &from.items(datatype, size),
                            &mut to.items_mut(datatype, size),
                            operation,
                        );
                    })
                }
            })
        })
    }

    /// Does what [`all_reduce`](Self::all_reduce) does, for a number or a vector on the host.
    ///
    /// # Errors
    /// As [`all_reduce`](Self::all_reduce).
    #[track_caller]
    pub fn all_reduce_value<T: KernelValue>(&self, value: T, reduction: Reduction) -> Result<T> {
        let mut array = Array::full(Device::internal()?, [], value)?;
        self.all_reduce(&mut array, reduction)?;
        Ok(array.to_vec()?[0])
    }

    /// Overwrites `array` with that of the rank `root`.
    ///
    /// # Errors
    /// If there is no such rank, or a kernel has faulted.
    #[track_caller]
    pub fn broadcast<T: KernelValue, const N: usize>(&self, array: &mut Array<T, N>, root: usize) -> Result<()> {
        let caller = Location::caller();
        let source = self.ranks.process_at_rank(self.checked_rank(root)?);
        let device = array.device();
        self.collective(device, "`broadcast`", format!("from rank {root} of {}", describe(array, 0)), || {
            array.storage.before_write(Write::Unknown("`broadcast`", None), caller)?;
            parts(&array.storage.memory).try_for_each(|part| {
                let nothing = part.part(0..0);
                // SAFETY: the array is borrowed exclusively, and the root's is only read.
                unsafe {
                    if self.rank() == root {
                        transfer(device, &part, &nothing, |mut from, _| source.broadcast_into(&mut from.bytes_mut()))
                    } else {
                        transfer(device, &nothing, &part, |_, mut to| source.broadcast_into(&mut to.bytes_mut()))
                    }
                }
            })
        })
    }

    /// Joins the arrays of all the ranks along their first axis, in the order of the ranks. Only that axis can differ between
    /// them. The rank `root` gets the result, and the others get `None`.
    ///
    /// # Errors
    /// If there is no such rank, the array has no axes, or a kernel has faulted.
    #[track_caller]
    pub fn gather<T: KernelValue, const N: usize>(
        &self,
        array: &Array<T, N>,
        root: usize,
    ) -> Result<Option<Array<T, N>>> {
        self.gather_rows(array, array.checked_rows(..)?, root)
    }

    /// Does what [`gather`](Self::gather) does, but every rank gets the result.
    ///
    /// # Errors
    /// As [`gather`](Self::gather).
    #[track_caller]
    pub fn all_gather<T: KernelValue, const N: usize>(&self, array: &Array<T, N>) -> Result<Array<T, N>> {
        let rows = self.all_reduce_value(array.checked_rows(..)?.len(), Reduction::Sum)?;
        let mut whole = self.gather(array, 0)?.map_or_else(|| self.guarded(|| array.zeros_with_rows(rows)), Ok)?;
        self.broadcast(&mut whole, 0)?;
        whole.storage.before_write(Write::Unknown("`all_gather`", Some(&array.storage)), Location::caller())?;
        Ok(whole)
    }

    /// Gathers these `rows` of each rank's array.
    #[track_caller]
    pub(super) fn gather_rows<T: KernelValue, const N: usize>(
        &self,
        array: &Array<T, N>,
        rows: Range<usize>,
        root: usize,
    ) -> Result<Option<Array<T, N>>> {
        let caller = Location::caller();
        let target = self.ranks.process_at_rank(self.checked_rank(root)?);
        let device = array.device();
        self.collective(device, "`gather`", format!("to rank {root} of {}", describe(array, 1)), || {
            if self.rank() != root {
                target.gather_into(&rows.len());
                let own = array.copy_of_rows(rows)?;
                for part in parts(&own.storage.memory) {
                    // SAFETY: nothing else has the copy.
                    unsafe {
                        transfer(device, &part, &part.part(0..0), |from, _| target.send_with_tag(&from.bytes(), TAG))
                    }?;
                }
                return Ok(None);
            }
            let mut lens = vec![0; self.size()];
            target.gather_into_root(&rows.len(), &mut lens[..]);
            let mut whole = array.zeros_with_rows(lens.iter().sum())?;
            let mut start = 0;
            for (rank, len) in lens.into_iter().enumerate() {
                let piece = if rank == root { array.copy_of_rows(rows.clone()) } else { array.zeros_with_rows(len) }?;
                let source = self.ranks.process_at_rank(rank as i32);
                let receive = |_, mut to: Region| _ = source.receive_into_with_tag(&mut to.bytes_mut(), TAG);
                for part in parts(&piece.storage.memory).filter(|_| rank != root) {
                    // SAFETY: nothing else has the piece.
                    unsafe { transfer(device, &part.part(0..0), &part, receive) }?;
                }
                whole.copy_rows(start, &piece, 0..len)?;
                start += len;
            }
            whole.storage.before_write(Write::Unknown("`gather`", Some(&array.storage)), caller)?;
            Ok(Some(whole))
        })
    }
}

impl<T: KernelValue, const N: usize> Array<T, N> {
    /// Returns an array of zeros that differs from this one only in its number of rows.
    pub(super) fn zeros_with_rows(&self, rows: usize) -> Result<Self> {
        Self::zeros_with_layout(self.device(), self.shape_of(&(0..rows)), self.layout())
    }

    pub(super) fn copy_of_rows(&self, rows: Range<usize>) -> Result<Self> {
        let mut copy = self.zeros_with_rows(rows.len())?;
        copy.copy_rows(0, self, rows).map(|()| copy)
    }
}
