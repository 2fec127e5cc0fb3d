//! The calls that every kind of driver answers, on plain handles and addresses. The other files wrap them in types that own those.

use std::ffi::c_void;

use super::{Handle, LaunchConfig};
use crate::base::Result;

/// A kind of thing that has a handle.
#[derive(Clone, Copy)]
pub(super) enum Object {
    Stream,
    Event,
    Module,
    Graph,
    ExecutableGraph,
}

/// One open GPU, as its driver runs it. Besides the conditions that the module lists, each handle that is passed must be live, and
/// must have come from the same driver.
pub(super) trait Calls {
    /// Allocates device memory and returns its address, or `None` if the device is out of memory.
    fn allocate(&self, bytes: usize) -> Result<Option<u64>>;
    unsafe fn free(&self, address: u64) -> Result<()>;
    /// Allocates host memory that the GPU can copy to and from, or returns `None` if there is too little.
    fn allocate_pinned(&self, bytes: usize) -> Result<Option<*mut u8>>;
    unsafe fn free_pinned(&self, start: *mut u8) -> Result<()>;
    /// Enqueues the zeroing of whole words.
    unsafe fn clear(&self, address: u64, bytes: usize, stream: Handle) -> Result<()>;
    /// Enqueues a copy from pinned memory.
    unsafe fn upload(&self, to: u64, from: *const u8, bytes: usize, stream: Handle) -> Result<()>;
    /// Enqueues a copy to pinned memory.
    unsafe fn download(&self, to: *mut u8, from: u64, bytes: usize, stream: Handle) -> Result<()>;
    /// Copies to host memory that need not be pinned, and waits for the stream.
    unsafe fn read(&self, to: &mut [u8], from: u64, stream: Handle) -> Result<()>;
    /// Enqueues a copy within the GPU.
    unsafe fn copy(&self, to: u64, from: u64, bytes: usize, stream: Handle) -> Result<()>;

    fn create_stream(&self) -> Result<Handle>;
    fn synchronize(&self, stream: Handle) -> Result<()>;
    /// Waits for every stream of the GPU in this process, those of other libraries too.
    fn synchronize_all(&self) -> Result<()>;
    fn create_event(&self, timed: bool) -> Result<Handle>;
    unsafe fn record(&self, event: Handle, stream: Handle) -> Result<()>;
    unsafe fn follow(&self, stream: Handle, event: Handle) -> Result<()>;
    unsafe fn is_done(&self, event: Handle) -> Result<bool>;
    unsafe fn wait(&self, event: Handle) -> Result<()>;
    /// Returns the seconds between two timed events that are done.
    unsafe fn elapsed(&self, earlier: Handle, later: Handle) -> Result<f64>;

    /// Loads what the compiler has made for this GPU. The code must outlive the module.
    unsafe fn load(&self, code: &[u8]) -> Result<Handle>;
    /// Finds a function, and prepares it for so many threads and bytes of shared memory. It lasts as long as its module.
    unsafe fn function(&self, module: Handle, name: &str, threads: u32, shared_bytes: u32) -> Result<LaunchConfig>;
    /// Returns how many blocks of a function one multiprocessor can hold.
    unsafe fn resident_blocks(&self, config: LaunchConfig) -> Result<u32>;
    /// Enqueues a launch. `params` point at words that hold the function's parameters.
    unsafe fn launch(&self, config: LaunchConfig, params: &mut [*mut c_void], stream: Handle) -> Result<()>;

    unsafe fn destroy(&self, kind: Object, handle: Handle) -> Result<()>;
}
