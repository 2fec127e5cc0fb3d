//! What each kind of device provides.

use crate::Result;
use crate::build::Request;
use crate::gpu::Writer;
use crate::limits::Profile;

/// An allocation. Even an empty one has an address, and a few bytes behind it.
pub(crate) struct Memory {
    pub address: u64,
    pub bytes: usize,
    /// The launches that could write it and may not have finished, on a device that has such.
    pub writers: Vec<Writer>,
}

/// A device. Methods that take a [`Memory`] are unsafe: it must be live, and from this back end.
pub(crate) trait Backend: Send + Sync {
    /// Memory that is filled with zeros.
    fn allocate(&self, bytes: usize) -> Result<Memory>;
    unsafe fn free(&self, memory: &Memory);
    /// Replaces the contents with what `fill` writes.
    unsafe fn write(&self, memory: &mut Memory, fill: &mut dyn FnMut(&mut [u8])) -> Result<()>;
    /// Waits, and shows the contents to `take` unless a fault is pending.
    unsafe fn read(&self, memory: &Memory, take: &mut dyn FnMut(&[u8])) -> Result<()>;
    fn sync(&self) -> Result<()>;
    fn compile(&self, request: &Request, profile: &Profile) -> Result<Box<dyn Executable>>;
}

/// What became of a launch that did not fail.
#[derive(PartialEq, Eq)]
pub(crate) enum Launched {
    Yes,
    /// A loop is too long for the kernel's 32-bit indices, and nothing has run.
    TooLarge,
}

/// A kernel that is compiled for one device.
pub(crate) trait Executable: Send + Sync {
    /// How many registers a launch needs.
    fn registers(&self) -> usize;

    /// Runs the kernel, or starts it. `written` are the arrays that it may change.
    ///
    /// # Safety
    /// The registers hold arguments such as it was compiled for, with live arrays of its device.
    unsafe fn launch(&self, registers: &mut [u64], written: &mut [&mut Memory]) -> Result<Launched>;
}
