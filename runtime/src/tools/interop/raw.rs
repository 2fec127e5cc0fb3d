//! Exchanges raw addresses and stream handles with code that calls a GPU driver itself.

use std::ffi::c_void;

use crate::base::{Error, Result};
use crate::launch::{Array, Device, Owner, Stream, Write};
use crate::memory::Allocation;
use crate::types::{KernelValue, Layout};

/// An array's memory, and a stream on which it can be used.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct RawArray {
    /// A `CUdeviceptr`, a HIP device pointer, or on the CPU the exposed address of host memory. The elements lie there
    /// as the array's [`Layout`] says, with the fields of each in order of descending alignment.
    pub address: u64,
    /// The size of the memory in bytes.
    pub bytes: usize,
    /// A `CUstream` of the GPU's primary context, or a `hipStream_t`. It is null on the CPU.
    pub stream: *mut c_void,
}

impl<T: KernelValue, const N: usize> Array<T, N> {
    /// Makes an array over device memory that something else owns. Needs the feature `raw`.
    ///
    /// `owner` is dropped once the array has been dropped and its launches have ended. On a GPU that is at the next
    /// sync or read.
    ///
    /// # Errors
    /// If the address is null or not aligned for `T`, or as [`Array::zeros_with_layout`]. The owner is then dropped.
    ///
    /// # Safety
    /// The memory holds such an array, and lasts as long as `owner`. Nothing else may write it while Quadrille uses it,
    /// nor read it while Quadrille writes it. On a GPU that covers work that is enqueued.
    ///
    /// On an AMD GPU, memory that a kernel updates atomically must be the device's own and coarse-grained, as
    /// `hipMalloc` gives it. That covers `+=` from several iterations. The hardware can lose such an update to host
    /// memory, to managed or fine-grained memory, and to the memory of another GPU.
    #[track_caller]
    pub unsafe fn from_raw(
        device: &Device,
        address: u64,
        shape: [usize; N],
        layout: Layout<N>,
        owner: impl Send + Sync + 'static,
    ) -> Result<Self> {
        // A kernel may touch a few bytes behind an empty array, which another's need not have.
        if shape.contains(&0) || T::kernel_type().size() == 0 {
            return Self::zeros_with_layout(device, shape, layout);
        }
        check_address::<T>(address)?;
        Self::over(device, shape, layout, Owner::Foreign(Box::new(owner)), |bytes| {
            Ok(Allocation { address, bytes, capacity: 0, tracker: Default::default() })
        })
    }

    /// Lends out the memory for reading. Needs the feature `raw`.
    ///
    /// What `work` enqueues on the raw stream is ordered with Quadrille's own uses of the array, as a launch would be.
    /// The GPU is current on this thread until `work` returns.
    ///
    /// # Errors
    /// If the stream is of another device.
    pub fn with_raw<R>(&self, stream: &Stream, work: impl FnOnce(RawArray) -> R) -> Result<R> {
        self.lend_raw(stream, false, work)
    }

    /// Lends out the memory for writing, as [`Array::with_raw`] does for reading.
    ///
    /// # Errors
    /// As [`Array::with_raw`].
    #[track_caller]
    pub fn with_raw_mut<R>(&mut self, stream: &Stream, work: impl FnOnce(RawArray) -> R) -> Result<R> {
        self.storage.before_write(Write::Unknown("`with_raw_mut`", None), std::panic::Location::caller())?;
        self.lend_raw(stream, true, work)
    }

    fn lend_raw<R>(&self, stream: &Stream, writes: bool, work: impl FnOnce(RawArray) -> R) -> Result<R> {
        if !stream.device().is(self.device()) {
            return Err(Error::invalid(format!(
                "an array of {} cannot be used on a stream of another device, {}",
                self.device(),
                stream.device()
            )));
        }
        let mut work = Some(work);
        let mut result = None;
        let memory = &self.storage.memory;
        self.device().backend().lend(memory, writes, stream.stream_key().id, &mut |stream| {
            let stream = std::ptr::with_exposed_provenance_mut(stream);
            result = work.take().map(|work| work(RawArray { address: memory.address, bytes: memory.bytes, stream }));
        })?;
        Ok(result.expect("memory that is lent is worked on"))
    }
}

/// Fails if `address` is null, or is not aligned for `T`.
pub(super) fn check_address<T: KernelValue>(address: u64) -> Result<()> {
    match T::kernel_type().align() {
        align if address != 0 && address.is_multiple_of(align) => Ok(()),
        align => Err(Error::invalid(format!("the address {address:#x} is null, or not aligned to {align} bytes"))),
    }
}
