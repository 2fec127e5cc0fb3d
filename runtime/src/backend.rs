//! What each kind of device provides.

use std::any::Any;
use std::sync::Arc;

use crate::Result;
use crate::books::Books;
use crate::build::{Built, Request};
use crate::limits::Platform;
use crate::profiler::KernelFacts;
use crate::sharing::{Arrays, Tracker};
use crate::waits::Caller;

/// An allocation. Even an empty one has an address, and a few bytes behind it.
pub(crate) struct Memory {
    pub address: u64,
    pub bytes: usize,
    /// What the system gave for it.
    pub capacity: usize,
    pub tracker: Arc<Tracker>,
}

/// What a back end knows of a stream.
pub(crate) struct Queue {
    pub lane: usize,
    /// Lives as long as the stream does.
    pub token: Arc<()>,
}

/// The circumstances of a launch.
pub(crate) struct Call<'a> {
    /// Absent for the device's own.
    pub queue: Option<&'a Queue>,
    pub arrays: &'a dyn Arrays,
    pub caller: Caller,
}

pub(crate) struct Opened {
    pub platform: Platform,
    pub books: Arc<Books>,
    pub backend: Box<dyn Backend>,
}

/// A device. The defaults suit one whose work is done when each call returns.
///
/// Methods that take a [`Memory`] are unsafe: it must be live and from this back end, and nothing that
/// conflicts may use it meanwhile. Only those that say so wait.
pub(crate) trait Backend: Any + Send + Sync {
    /// Memory that is filled with zeros.
    fn allocate(&self, bytes: usize, caller: Caller) -> Result<Memory>;
    /// Frees the memory, or else drops the `owner` that it belongs to, once the work so far has ended.
    unsafe fn free(&self, memory: &Memory, owner: Option<Box<dyn Send>>);
    /// Waits, and gives back what is kept for reuse.
    fn release_memory(&self) -> Result<()>;
    /// Gives new memory its first contents, which `fill` writes.
    unsafe fn write(&self, memory: &Memory, fill: &mut dyn FnMut(&mut [u8])) -> Result<()>;
    /// Replaces the contents with what `fill` writes, unless that is behind a fault.
    unsafe fn overwrite(&self, memory: &Memory, fill: &mut dyn FnMut(&mut [u8]), caller: Caller) -> Result<()>;
    /// Waits, and shows the contents to `take` unless a fault is pending.
    unsafe fn read(&self, memory: &Memory, take: &mut dyn FnMut(&[u8])) -> Result<()>;
    unsafe fn start_read(&self, memory: &Memory) -> Result<Box<dyn Reading>>;
    /// Copies as many bytes from `source`, unless that is behind a fault. It gives `None` if it would have to wait.
    unsafe fn copy(&self, to: &Memory, source: &dyn Backend, from: &Memory, caller: Caller) -> Option<Result<()>>;
    fn load(&self, request: &Request, platform: &Platform, built: Built) -> Result<Arc<dyn Executable>>;
    /// Waits for a stream, or for everything.
    fn sync(&self, queue: Option<&Queue>) -> Result<()>;
    /// Makes what runs the work of one graph.
    fn runner(&self) -> Box<dyn Runner>;

    fn open_lane(&self) -> Result<usize> {
        Ok(0)
    }

    fn close_lane(&self, _: usize) {}

    /// The end of a stream's work so far, or of the device's own, unless that is done.
    fn mark(&self, _: Option<&Queue>) -> Result<Option<Box<dyn Marker>>> {
        Ok(None)
    }

    /// Notes that another library has the memory, and may still have work enqueued on it when it is freed.
    #[cfg(feature = "dlpack")]
    fn export(&self, _: &Memory) {}

    /// Lets `work` enqueue on the driver's stream of a lane, in order with the other uses of the memory.
    #[cfg(feature = "raw")]
    fn lend(&self, _: &Memory, _writes: bool, _lane: usize, work: &mut dyn FnMut(usize)) -> Result<()> {
        work(0);
        Ok(())
    }

    /// Waits until the timeline has all the work so far.
    fn settle_profile(&self) -> Result<()> {
        Ok(())
    }
}

/// A read that has been started.
pub(crate) trait Reading: Send + Sync {
    fn is_ready(&mut self) -> Result<bool>;
    /// Waits unless it is ready, and shows the contents to `take` unless a fault was pending.
    fn finish(self: Box<Self>, take: &mut dyn FnMut(&[u8])) -> Result<()>;
}

/// A place in a lane.
pub(crate) trait Marker: Send + Sync {
    fn is_done(&self) -> Result<bool>;
    fn wait(&self) -> Result<()>;
    /// Orders the later work of a stream of the same device after it.
    fn precede(&self, queue: &Queue, caller: Caller) -> Result<()>;
}

/// A kernel that is compiled for one device.
pub(crate) trait Executable: Any + Send + Sync {
    fn facts(&self) -> &Arc<KernelFacts>;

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
pub(crate) trait Runner: Send + Sync {
    fn begin(&self, queue: Option<&Queue>, caller: Caller) -> Result<()>;

    /// Runs a kernel by the end of the run, and before any later work that could tell the difference.
    ///
    /// # Safety
    /// As [`Executable::run`].
    unsafe fn launch(&self, kernel: Arc<dyn Executable>, registers: &mut [u64], call: &Call) -> Result<()>;

    fn end(&self) -> Result<()>;
}
