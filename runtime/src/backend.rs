//! The interface that every kind of device implements.
//!
//! A [`Backend`] provides memory, copies, streams and the loading of kernels. An [`Executable`] is a kernel that it has
//! loaded. The layers above use a device only through these traits, and `devices` implements them.

use std::any::Any;
use std::sync::Arc;

use quadrille_ir::Fit;

use crate::base::{Caller, Result};
use crate::compile::{Built, KernelInfo, Platform, Request};
use crate::memory::{Allocation, ArrayUses, Heap, Runs};
use crate::statistics::Statistics;

/// Identifies one of a user's streams to the back end.
pub(crate) struct StreamKey {
    /// The number that [`Backend::open_stream`] returned. A later stream can reuse it. The device's own stream is 0.
    pub id: usize,
    /// A token that lives exactly as long as the stream, and so tells it from later streams with the same number.
    pub token: Arc<()>,
}

/// Where a launch goes, which arrays it uses, and which line of the user's program made it.
pub(crate) struct Call<'a> {
    /// The stream to launch on, or `None` for the device's own stream.
    pub stream_key: Option<&'a StreamKey>,
    pub arrays: &'a dyn ArrayUses,
    pub caller: Caller,
}

/// The parts of a device that has just been opened.
pub(crate) struct Opened {
    pub platform: Platform,
    pub heap: Arc<Heap>,
    pub statistics: Arc<Statistics>,
    pub backend: Box<dyn Backend>,
}

/// The operations of a device. The default methods suit a device that finishes its work before each call returns.
///
/// The methods that take an [`Allocation`] are unsafe. The allocation must be live and from this back end, and no
/// conflicting access may happen meanwhile. A method waits for the device only if its comment says so.
///
/// Work is *behind a fault* if it comes after a kernel that has faulted, and the fault has not been reported yet. Such
/// work must not run.
pub(crate) trait Backend: Any + Send + Sync {
    /// Allocates memory that is filled with zeros.
    fn allocate(&self, bytes: usize, caller: Caller) -> Result<Allocation>;
    /// Frees the memory once the work so far has ended. If the memory has an `owner`, this drops the owner instead.
    unsafe fn free(&self, memory: &Allocation, owner: Option<Box<dyn Send>>);
    /// Waits, and frees the memory that is kept for reuse.
    fn release_memory(&self) -> Result<()>;
    /// Gives a new allocation its first contents. `fill` must write every byte, since it may be handed old data.
    unsafe fn write(&self, memory: &Allocation, fill: &mut dyn FnMut(&mut [u8]), caller: Caller) -> Result<()>;
    /// Replaces the contents in the same way, unless the write is behind a fault.
    unsafe fn overwrite(&self, memory: &Allocation, fill: &mut dyn FnMut(&mut [u8]), caller: Caller) -> Result<()>;
    /// Waits, and passes the contents to `take`. If a fault is pending, it returns the fault instead.
    unsafe fn read(&self, memory: &Allocation, take: &mut dyn FnMut(&[u8])) -> Result<()>;
    /// Starts to copy the contents to the host.
    unsafe fn start_read(&self, memory: &Allocation) -> Result<Box<dyn Readback>>;
    /// Copies `from`, which belongs to `source`, over `to`, unless the copy is behind a fault. Both have the same size.
    /// Returns `None` if this back end cannot copy directly from `source`, so that the caller must go through the host.
    unsafe fn copy(
        &self,
        to: &Allocation,
        source: &dyn Backend,
        from: &Allocation,
        caller: Caller,
    ) -> Option<Result<()>>;
    /// Copies runs of bytes within the device, unless the copy is behind a fault. The first run is at the start of each
    /// allocation. Both have room for all the runs, which are not empty, and the two do not overlap.
    unsafe fn copy_runs(&self, to: &Allocation, from: &Allocation, runs: Runs, caller: Caller) -> Result<()>;
    /// Loads a compiled kernel on the device.
    fn load(&self, request: &Request, platform: &Platform, built: Built) -> Result<Arc<dyn Executable>>;
    /// Waits for one stream, or for all of them if `stream_key` is `None`. Returns any fault that is pending there.
    fn sync(&self, stream_key: Option<&StreamKey>) -> Result<()>;
    /// Makes the runner for one graph.
    fn graph_runner(&self) -> Box<dyn GraphRunner>;

    /// Allocates memory that may hold anything.
    fn allocate_unspecified(&self, bytes: usize, caller: Caller) -> Result<Allocation> {
        self.allocate(bytes, caller)
    }

    /// Returns the most bytes that `write`, `overwrite` and `read` move with no copy besides the caller's own.
    fn transfer_bytes(&self) -> usize {
        usize::MAX
    }

    /// Opens a stream, and returns its number.
    fn open_stream(&self) -> Result<usize> {
        Ok(0)
    }

    /// Closes a stream. Its enqueued work still runs.
    fn close_stream(&self, _: usize) {}

    /// Records an event at the end of a stream's work so far. Returns `None` if that work is known to be done.
    fn record_event(&self, _: Option<&StreamKey>) -> Result<Option<Box<dyn BackendEvent>>> {
        Ok(None)
    }

    /// Notes that another library has the memory, and may still have work enqueued on it when it is freed.
    #[cfg(feature = "dlpack")]
    fn export(&self, _: &Allocation) {}

    /// Returns the driver's handle of the device's own stream.
    #[cfg(feature = "python")]
    fn own_stream(&self) -> usize {
        0
    }

    /// Orders every use of the memory, from now on, with the work of another library's stream. The stream must live until
    /// `remove_partner`, or until the memory is freed.
    #[cfg(feature = "python")]
    fn add_partner(&self, _: &Allocation, _stream: usize) -> Result<()> {
        Ok(())
    }

    /// Undoes one call of `add_partner`.
    #[cfg(feature = "python")]
    fn remove_partner(&self, _: &Allocation, _stream: usize) {}

    /// Calls `work` with the driver's handle of a stream. What `work` enqueues there is ordered with the other uses of
    /// the memory.
    #[cfg(feature = "raw")]
    fn lend(&self, _: &Allocation, _writes: bool, _stream_id: usize, work: &mut dyn FnMut(usize)) -> Result<()> {
        work(0);
        Ok(())
    }

    /// Waits until all the work so far has been reported to the timeline.
    fn settle_profile(&self) -> Result<()> {
        Ok(())
    }
}

/// A copy to the host that has been started, and may not have ended.
pub(crate) trait Readback: Send + Sync {
    /// Returns whether the copy has ended. It never waits.
    fn is_ready(&mut self) -> Result<bool>;
    /// Waits for the copy, and passes the contents to `take`. If a fault was pending, it returns the fault instead.
    fn finish(self: Box<Self>, take: &mut dyn FnMut(&[u8])) -> Result<()>;
}

/// An event, which marks a position in a stream.
pub(crate) trait BackendEvent: Send + Sync {
    /// Returns whether the work before the event has ended. It never waits.
    fn is_done(&self) -> Result<bool>;
    /// Waits for the work before the event.
    fn wait(&self) -> Result<()>;
    /// Orders the event before the later work of a stream of the same device.
    fn order_before(&self, stream_key: &StreamKey, caller: Caller) -> Result<()>;
}

/// A kernel that is loaded on one device.
pub(crate) trait Executable: Any + Send + Sync {
    /// Returns what a profile reports about the kernel.
    fn info(&self) -> &Arc<KernelInfo>;

    /// Runs the host's part of a launch on `launch_params`, which so far hold the arguments. Returns
    /// whether the launch is as the kernel expects.
    fn prepare(&self, launch_params: &mut Vec<u64>) -> Result<Fit>;

    /// Runs the kernel, or enqueues it.
    ///
    /// # Safety
    /// `prepare` has succeeded on `launch_params`, with arguments of the types that the kernel was compiled for. Their
    /// arrays are live, they are the arrays of `call`, and no conflicting access happens meanwhile.
    unsafe fn run(&self, launch_params: &mut [u64], call: &Call) -> Result<()>;
}

/// Receives the launches of a graph's closure. One thread calls `begin`, then `launch` for each kernel, and then `end`.
pub(crate) trait GraphRunner: Send + Sync {
    /// Starts a run on a stream, or on the device's own stream.
    fn begin(&self, stream_key: Option<&StreamKey>, caller: Caller) -> Result<()>;

    /// Runs a kernel, now or later. It runs before the end of the run, and before any work that could see the
    /// difference.
    ///
    /// # Safety
    /// The conditions are those of [`Executable::run`].
    unsafe fn launch(&self, kernel: &Arc<dyn Executable>, launch_params: &mut [u64], call: &Call) -> Result<()>;

    /// Ends the run, and launches any work that was put off.
    fn end(&self) -> Result<()>;
}
