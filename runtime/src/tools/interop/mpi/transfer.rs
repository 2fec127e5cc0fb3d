//! Gives MPI addresses at which it can read and write a device's memory.
//!
//! The CPU's memory needs nothing. A GPU's goes through pinned buffers, unless the MPI library says that it takes that GPU's
//! addresses.

use std::ffi::{c_int, c_void};
use std::panic::Location;
use std::sync::LazyLock;

use mpi::datatype::{DatatypeRef, DynBuffer, DynBufferMut};
use mpi::traits::Equivalence;
use quadrille_targets::Vendor;

use crate::backend::Readback;
use crate::base::{Error, Result};
use crate::launch::Device;
use crate::memory::Allocation;

/// The most bytes of one message. It keeps a GPU's pinned buffers small, and counts within MPI's 32 bits.
const PART_BYTES: usize = 4 << 20;

/// Returns the parts in which some memory is sent.
pub(super) fn parts(memory: &Allocation) -> impl Iterator<Item = Allocation> {
    (0..memory.bytes).step_by(PART_BYTES).map(|start| memory.part(start..memory.bytes.min(start + PART_BYTES)))
}

/// Returns whether one of these functions of Open MPI and MPICH says yes.
fn is_supported(queries: &[&str]) -> bool {
    let process = libloading::os::unix::Library::this();
    // SAFETY: they take nothing, and return an integer.
    let ask =
        |name: &&str| unsafe { process.get::<unsafe extern "C" fn() -> c_int>(*name).is_ok_and(|query| query() == 1) };
    queries.iter().any(ask)
}

fn takes_addresses_of(vendor: Vendor) -> bool {
    static NVIDIA: LazyLock<bool> = LazyLock::new(|| is_supported(&["MPIX_Query_cuda_support"]));
    static AMD: LazyLock<bool> = LazyLock::new(|| is_supported(&["MPIX_Query_rocm_support", "MPIX_Query_hip_support"]));
    match vendor {
        Vendor::Nvidia(_) => *NVIDIA,
        Vendor::Amd => *AMD,
        Vendor::Vulkan(_) => false,
    }
}

/// Bytes that MPI may use during one call of a closure.
#[derive(Clone, Copy)]
pub(super) struct Region {
    start: *mut c_void,
    bytes: usize,
}

impl Region {
    fn of(memory: &Allocation) -> Self {
        Self { start: std::ptr::with_exposed_provenance_mut(memory.address as usize), bytes: memory.bytes }
    }

    /// Returns it as items of `size` bytes, to send.
    pub fn items<'a>(&'a self, datatype: DatatypeRef<'a>, size: usize) -> DynBuffer<'a> {
        // SAFETY: it has that many bytes, and `Transfer::start` has checked that their count fits.
        unsafe { DynBuffer::from_raw(self.start, (self.bytes / size) as i32, datatype) }
    }

    /// Returns it as such items, to receive.
    pub fn items_mut<'a>(&'a mut self, datatype: DatatypeRef<'a>, size: usize) -> DynBufferMut<'a> {
        // SAFETY: as above.
        unsafe { DynBufferMut::from_raw(self.start, (self.bytes / size) as i32, datatype) }
    }

    pub fn bytes(&self) -> DynBuffer<'_> {
        self.items(u8::equivalent_datatype(), 1)
    }

    pub fn bytes_mut(&mut self) -> DynBufferMut<'_> {
        self.items_mut(u8::equivalent_datatype(), 1)
    }
}

enum Route {
    Host,
    /// The copy of the source is on its way to a pinned buffer.
    Pinned(Box<dyn Readback>),
    /// Empty reads, which tell when the GPU has finished with the source and the destination.
    Direct([Box<dyn Readback>; 2]),
}

/// One call of MPI, which reads some memory and overwrites some other.
pub(super) struct Transfer<'a> {
    device: &'a Device,
    from: &'a Allocation,
    to: &'a Allocation,
    route: Route,
}

impl<'a> Transfer<'a> {
    /// Marks the end of the launches that the transfer has to wait for. Later launches can run during the transfer.
    ///
    /// # Safety
    /// Both allocations are live, and belong to the device. Until the transfer has finished, nothing else uses `to` or writes
    /// `from`.
    pub unsafe fn start(device: &'a Device, from: &'a Allocation, to: &'a Allocation) -> Result<Self> {
        let bytes = from.bytes.max(to.bytes);
        if i32::try_from(bytes).is_err() {
            return Err(Error::invalid(format!("a message of {bytes} bytes is past MPI's limit of {}", i32::MAX)));
        }
        let backend = device.backend();
        // SAFETY: as the caller promises.
        let read = |memory: &Allocation| unsafe { backend.start_read(memory) };
        let route = match device.platform().present_gpu {
            None => backend.sync(None).map(|()| Route::Host)?,
            Some((vendor, _)) if takes_addresses_of(vendor) => {
                backend.lend(to, to.bytes > 0, 0, &mut |_| {})?;
                Route::Direct([read(&from.part(0..0))?, read(&to.part(0..0))?])
            }
            Some(_) => Route::Pinned(read(from)?),
        };
        Ok(Self { device, from, to, route })
    }

    /// Waits for those launches, and calls `call` with the source and the destination. If one has faulted, it returns the fault
    /// instead, so that no other rank gets bad data.
    #[track_caller]
    pub fn finish(self, call: impl FnOnce(Region, Region) -> Result<()>) -> Result<()> {
        let Self { device, from, to, route } = self;
        let caller = Location::caller();
        let mut call = Some(call);
        let mut outcome = Ok(());
        let mut call = |from: Region, to: Region| outcome = call.take().map_or(Ok(()), |call| call(from, to));
        match route {
            Route::Host => call(Region::of(from), Region::of(to)),
            Route::Direct(reads) => {
                reads.into_iter().try_for_each(|read| read.finish(&mut |_| {}))?;
                // MPI needs the GPU to be current, which it is while memory is lent.
                device.backend().lend(to, to.bytes > 0, 0, &mut |_| call(Region::of(from), Region::of(to)))?;
            }
            Route::Pinned(read) => {
                let mut written = Ok(());
                read.finish(&mut |source| {
                    let source = Region { start: source.as_ptr().cast_mut().cast(), bytes: source.len() };
                    let mut fill = |bytes: &mut [u8]| {
                        call(source, Region { start: bytes.as_mut_ptr().cast(), bytes: bytes.len() })
                    };
                    match to.bytes {
                        0 => fill(&mut []),
                        // SAFETY: as the caller of `start` has promised.
                        _ => written = unsafe { device.backend().overwrite(to, &mut fill, caller) },
                    }
                })?;
                written?;
            }
        }
        outcome
    }
}
