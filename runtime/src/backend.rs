//! What each kind of device provides.

use std::any::Any;
use std::sync::Arc;

use crate::base::{Caller, Result};
use crate::compile::{Built, KernelInfo, Platform, Request};
use crate::memory::{Allocation, ArrayUses, Heap};
use crate::statistics::Statistics;

/// What a back end knows of a stream.
pub(crate) struct StreamKey {
    pub id: usize,
    /// Lives as long as the stream does.
    pub token: Arc<()>,
}

/// The circumstances of a launch.
pub(crate) struct Call<'a> {
    /// Absent for the device's own.
    pub stream_key: Option<&'a StreamKey>,
    pub arrays: &'a dyn ArrayUses,
    pub caller: Caller,
}

pub(crate) struct Opened {
    pub platform: Platform,
    pub heap: Arc<Heap>,
    pub statistics: Arc<Statistics>,
    pub backend: Box<dyn Backend>,
}

/// A device. The defaults suit one whose work is done when each call returns.
///
/// Methods that take a [`Allocation`] are unsafe: it must be live and from this back end, and nothing that
/// conflicts may use it meanwhile. Only those that say so wait.
pub(crate) trait Backend: Any + Send + Sync {
    /// Memory that is filled with zeros.
    fn allocate(&self, bytes: usize, caller: Caller) -> Result<Allocation>;
    /// Frees the memory, or else drops the `owner` that it belongs to, once the work so far has ended.
    unsafe fn free(&self, memory: &Allocation, owner: Option<Box<dyn Send>>);
    /// Waits, and gives back what is kept for reuse.
    fn release_memory(&self) -> Result<()>;
    /// Gives new memory its first contents, which `fill` writes.
    unsafe fn write(&self, memory: &Allocation, fill: &mut dyn FnMut(&mut [u8])) -> Result<()>;
    /// Replaces the contents with what `fill` writes, unless that is behind a fault.
    unsafe fn overwrite(&self, memory: &Allocation, fill: &mut dyn FnMut(&mut [u8]), caller: Caller) -> Result<()>;
    /// Waits, and shows the contents to `take` unless a fault is pending.
    unsafe fn read(&self, memory: &Allocation, take: &mut dyn FnMut(&[u8])) -> Result<()>;
    unsafe fn start_read(&self, memory: &Allocation) -> Result<Box<dyn Readback>>;
    /// Copies as many bytes from `source`, unless that is behind a fault. It gives `None` if it would have to wait.
    unsafe fn copy(
        &self,
        to: &Allocation,
        source: &dyn Backend,
        from: &Allocation,
        caller: Caller,
    ) -> Option<Result<()>>;
    fn load(&self, request: &Request, platform: &Platform, built: Built) -> Result<Arc<dyn Executable>>;
    /// Waits for a stream, or for everything.
    fn sync(&self, stream_key: Option<&StreamKey>) -> Result<()>;
    /// Makes what runs the work of one graph.
    fn graph_runner(&self) -> Box<dyn GraphRunner>;

    fn open_stream(&self) -> Result<usize> {
        Ok(0)
    }

    fn close_stream(&self, _: usize) {}

    /// The end of a stream's work so far, or of the device's own, unless that is done.
    fn record_event(&self, _: Option<&StreamKey>) -> Result<Option<Box<dyn BackendEvent>>> {
        Ok(None)
    }

    /// Notes that another library has the memory, and may still have work enqueued on it when it is freed.
    #[cfg(feature = "dlpack")]
    fn export(&self, _: &Allocation) {}

    /// Lets `work` enqueue on the driver's stream of a lane, in order with the other uses of the memory.
    #[cfg(feature = "raw")]
    fn lend(&self, _: &Allocation, _writes: bool, _stream_id: usize, work: &mut dyn FnMut(usize)) -> Result<()> {
        work(0);
        Ok(())
    }

    /// Waits until the timeline has all the work so far.
    fn settle_profile(&self) -> Result<()> {
        Ok(())
    }
}

/// A read that has been started.
pub(crate) trait Readback: Send + Sync {
    fn is_ready(&mut self) -> Result<bool>;
    /// Waits unless it is ready, and shows the contents to `take` unless a fault was pending.
    fn finish(self: Box<Self>, take: &mut dyn FnMut(&[u8])) -> Result<()>;
}

/// A place in a lane.
pub(crate) trait BackendEvent: Send + Sync {
    fn is_done(&self) -> Result<bool>;
    fn wait(&self) -> Result<()>;
    /// Orders the later work of a stream of the same device after it.
    fn order_before(&self, stream_key: &StreamKey, caller: Caller) -> Result<()>;
}

/// A kernel that is compiled for one device.
pub(crate) trait Executable: Any + Send + Sync {
    fn info(&self) -> &Arc<KernelInfo>;

    /// Does the host's part of a launch on the registers, which hold its arguments. Returns whether the
    /// kernel's indices are wide enough for its loops.
    fn prepare(&self, registers: &mut Vec<u64>) -> Result<bool>;

    /// Runs the kernel, or starts it.
    ///
    /// # Safety
    /// The registers were prepared, with success, from arguments such as it was compiled for. Their arrays are
    /// live, are those of the call, and nothing that conflicts uses them meanwhile.
    unsafe fn run(&self, registers: &mut [u64], call: &Call) -> Result<()>;
}

/// Takes the launches of a graph's closure. One thread calls `begin`, then `launch` for each, and then `end`.
pub(crate) trait GraphRunner: Send + Sync {
    fn begin(&self, stream_key: Option<&StreamKey>, caller: Caller) -> Result<()>;

    /// Runs a kernel by the end of the run, and before any later work that could tell the difference.
    ///
    /// # Safety
    /// As [`Executable::run`].
    unsafe fn launch(&self, kernel: Arc<dyn Executable>, registers: &mut [u64], call: &Call) -> Result<()>;

    fn end(&self) -> Result<()>;
}
