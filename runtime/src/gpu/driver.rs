//! The little that is needed of a GPU driver, and resources that free themselves.

use std::ffi::{CStr, c_void};
use std::sync::Arc;

use quadrille_codegen::GpuTarget;

use crate::{Limits, Result};

/// A module or a function in a driver.
#[derive(Clone, Copy)]
pub(crate) struct Handle(pub *mut c_void);

// SAFETY: both drivers let any thread use a handle.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

/// One open GPU. Every method may be called from any thread, and all work goes on one stream.
///
/// The unsafe methods need addresses and handles that are live and from this driver, with as many
/// bytes behind an address as are touched.
pub(crate) trait Driver: Send + Sync + Sized + 'static {
    /// Opens a GPU and asks for its limits, or says why it cannot be used.
    fn open(ordinal: usize) -> Result<(Self, GpuTarget, Limits), String>;
    /// `None` if the device is out of memory.
    fn allocate(&self, bytes: usize) -> Result<Option<u64>>;
    unsafe fn free(&self, address: u64);
    unsafe fn clear(&self, address: u64, bytes: usize) -> Result<()>;
    unsafe fn upload(&self, address: u64, bytes: &[u8]) -> Result<()>;
    unsafe fn download(&self, address: u64, bytes: &mut [u8]) -> Result<()>;
    fn synchronize(&self) -> Result<()>;
    /// Loads what the compiler made for this GPU.
    unsafe fn load(&self, code: &[u8]) -> Result<Handle>;
    unsafe fn unload(&self, module: Handle);
    /// Finds a function, and prepares it to be launched with `shared_bytes`.
    unsafe fn function(&self, module: Handle, name: &CStr, shared_bytes: u32) -> Result<Handle>;
    /// `params` point at the function's parameters.
    unsafe fn launch(
        &self,
        function: Handle,
        groups: u32,
        threads: u32,
        shared_bytes: u32,
        params: &mut [*mut c_void],
    ) -> Result<()>;
}

/// The reason for an ordinal that is past the GPUs that there are.
pub(super) fn no_such_gpu(count: i32) -> String {
    match count {
        ..=0 => "the driver found no GPU".to_owned(),
        1 => "the driver found one GPU, number 0".to_owned(),
        _ => format!("the driver found {count} GPUs, numbered from 0"),
    }
}

/// Device memory that the runtime uses for itself.
pub(super) struct Owned<D: Driver> {
    pub driver: Arc<D>,
    pub address: u64,
    pub bytes: usize,
}

impl<D: Driver> Owned<D> {
    /// Hands over the address, for the caller to free.
    pub fn release(mut self) -> u64 {
        std::mem::take(&mut self.address)
    }
}

impl<D: Driver> Drop for Owned<D> {
    fn drop(&mut self) {
        if self.address != 0 {
            // SAFETY: the address is this value's own, and freeing waits for the launches that use it.
            unsafe { self.driver.free(self.address) };
        }
    }
}

pub(super) struct Module<D: Driver> {
    pub driver: Arc<D>,
    pub handle: Handle,
}

impl<D: Driver> Drop for Module<D> {
    fn drop(&mut self) {
        let _ = self.driver.synchronize();
        // SAFETY: the handle is this value's own, and none of its kernels is running.
        unsafe { self.driver.unload(self.handle) };
    }
}
