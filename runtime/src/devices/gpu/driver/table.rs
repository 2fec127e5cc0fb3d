//! Answers the [`Calls`] through the table of CUDA's or HIP's functions.

use std::ffi::{CString, c_int, c_uint, c_void};
use std::ptr::null_mut;

use super::api::{Api, Entry};
use super::calls::{Calls, Object};
use super::{Handle, LaunchConfig, cuda, hip};
use crate::base::{Error, Result};

/// The result codes, flags and attributes that both drivers number alike.
const OUT_OF_MEMORY: c_int = 2;
const NOT_READY: c_int = 600;
/// The flag for a stream that does not synchronise with the null stream, which other libraries use.
const NON_BLOCKING: c_uint = 1;
const DISABLE_TIMING: c_uint = 2;
const MAX_DYNAMIC_SHARED_SIZE_BYTES: c_int = 8;

/// How the vendor's driver identifies a GPU.
pub(super) enum VendorDevice {
    Cuda(cuda::Context),
    /// HIP identifies a device by its number.
    Hip(c_int),
}

/// A GPU of NVIDIA's or AMD's, with the functions of its driver.
pub(super) struct Table {
    /// The name that messages use, such as `cuda:0`.
    pub name: String,
    pub api: &'static Api,
    pub vendor: VendorDevice,
}

impl Table {
    /// Implements `call!`. Returns `false` if the function's result is `tolerated`.
    pub fn call<F>(
        &self,
        Entry(name, function): Entry<F>,
        tolerated: c_int,
        call: impl FnOnce(F) -> c_int,
    ) -> Result<bool> {
        let name = || name.trim_end_matches("_v2");
        let function = function.ok_or_else(|| Error::system(name(), "the driver has no such function: update it"))?;
        let _current = self.make_current()?;
        match call(function) {
            0 => Ok(true),
            status => {
                hip::forget_error(self.api, status);
                if status == tolerated { Ok(false) } else { Err(self.failure(name(), status)) }
            }
        }
    }

    /// Converts a result code to an error.
    pub fn failure(&self, action: &str, status: c_int) -> Error {
        match self.vendor {
            _ if status == OUT_OF_MEMORY => Error::out_of_memory(&self.name, 0),
            VendorDevice::Cuda(_) => Error::system(action, cuda::reason(self.api, status)),
            VendorDevice::Hip(_) => Error::system(action, hip::reason(status)),
        }
    }
}

/// Returns the value that a call writes through its pointer.
pub(super) fn written<T: Default>(call: impl FnOnce(*mut T) -> Result<()>) -> Result<T> {
    let mut value = T::default();
    call(&raw mut value).map(|()| value)
}

#[expect(
    clippy::undocumented_unsafe_blocks,
    reason = "each passes on its caller's promise, and pointers to live values"
)]
impl Calls for Table {
    fn allocate(&self, bytes: usize) -> Result<Option<u64>> {
        let mut address = 0;
        Ok(unsafe { call!(self, allocate(&raw mut address, bytes), or OUT_OF_MEMORY) }?.then_some(address))
    }

    unsafe fn free(&self, address: u64) -> Result<()> {
        unsafe { call!(self, free(address)) }
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Option<*mut u8>> {
        let mut start = null_mut();
        Ok(unsafe { call!(self, allocate_pinned(&raw mut start, bytes, 0), or OUT_OF_MEMORY) }?.then_some(start))
    }

    unsafe fn free_pinned(&self, start: *mut u8) -> Result<()> {
        unsafe { call!(self, free_pinned(start)) }
    }

    unsafe fn clear(&self, address: u64, bytes: usize, stream: Handle) -> Result<()> {
        unsafe { call!(self, fill(address, 0, bytes, stream)) }
    }

    unsafe fn upload(&self, to: u64, from: *const u8, bytes: usize, stream: Handle) -> Result<()> {
        unsafe { call!(self, upload(to, from, bytes, stream)) }
    }

    unsafe fn download(&self, to: *mut u8, from: u64, bytes: usize, stream: Handle) -> Result<()> {
        unsafe { call!(self, download(to, from, bytes, stream)) }
    }

    unsafe fn read(&self, to: &mut [u8], from: u64, stream: Handle) -> Result<()> {
        if !to.is_empty() {
            unsafe { self.download(to.as_mut_ptr(), from, to.len(), stream) }?;
        }
        self.synchronize(stream)
    }

    unsafe fn copy(&self, to: u64, from: u64, bytes: usize, stream: Handle) -> Result<()> {
        unsafe { call!(self, copy(to, from, bytes, stream)) }
    }

    fn create_stream(&self) -> Result<Handle> {
        written(|out| unsafe { call!(self, create_stream(out, NON_BLOCKING)) })
    }

    fn synchronize(&self, stream: Handle) -> Result<()> {
        unsafe { call!(self, sync_stream(stream)) }
    }

    fn synchronize_all(&self) -> Result<()> {
        unsafe { call!(self, sync_all()) }
    }

    fn create_event(&self, timed: bool) -> Result<Handle> {
        written(|out| unsafe { call!(self, create_event(out, if timed { 0 } else { DISABLE_TIMING })) })
    }

    unsafe fn record(&self, event: Handle, stream: Handle) -> Result<()> {
        unsafe { call!(self, record(event, stream)) }
    }

    unsafe fn follow(&self, stream: Handle, event: Handle) -> Result<()> {
        unsafe { call!(self, follow(stream, event, 0)) }
    }

    unsafe fn is_done(&self, event: Handle) -> Result<bool> {
        unsafe { call!(self, query(event), or NOT_READY) }
    }

    unsafe fn wait(&self, event: Handle) -> Result<()> {
        unsafe { call!(self, sync_event(event)) }
    }

    unsafe fn elapsed(&self, earlier: Handle, later: Handle) -> Result<f64> {
        let milliseconds = written(|out| unsafe { call!(self, elapsed(out, earlier, later)) })?;
        Ok(f64::from(milliseconds) / 1e3)
    }

    unsafe fn load(&self, code: &[u8]) -> Result<Handle> {
        written(|out| unsafe { call!(self, load(out, code.as_ptr())) })
    }

    unsafe fn function(&self, module: Handle, name: &str, threads: u32, shared_bytes: u32) -> Result<LaunchConfig> {
        let name = CString::new(name).map_err(|error| Error::Internal { message: error.to_string() })?;
        let function = written(|out| unsafe { call!(self, function(out, module, name.as_ptr())) })?;
        let shared_bytes = match self.vendor {
            // LLVM widens an aligned load, as of three floats, up to 16 bytes. Every GPU's limit is a multiple of that.
            VendorDevice::Cuda(_) => shared_bytes.next_multiple_of(16),
            // The arena is part of the code object.
            VendorDevice::Hip(_) => 0,
        };
        if u64::from(shared_bytes) > quadrille_targets::NVIDIA_DEFAULT_SHARED {
            unsafe { call!(self, cuda_set_attribute(function, MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes as c_int)) }?;
        }
        Ok(LaunchConfig { function, groups: 1, threads, shared_bytes })
    }

    unsafe fn resident_blocks(&self, config: LaunchConfig) -> Result<u32> {
        let LaunchConfig { function, threads, shared_bytes, .. } = config;
        let blocks = written(|out| unsafe {
            call!(self, resident_blocks(out, function, threads as c_int, shared_bytes as usize))
        })?;
        Ok(blocks as u32)
    }

    unsafe fn launch(&self, config: LaunchConfig, params: &mut [*mut c_void], stream: Handle) -> Result<()> {
        let LaunchConfig { function, groups, threads, shared_bytes } = config;
        unsafe {
            call!(
                self,
                launch(function, groups, 1, 1, threads, 1, 1, shared_bytes, stream, params.as_mut_ptr(), null_mut())
            )
        }
    }

    unsafe fn destroy(&self, kind: Object, handle: Handle) -> Result<()> {
        let entry = match kind {
            Object::Stream => self.api.destroy_stream,
            Object::Event => self.api.destroy_event,
            Object::Module => self.api.unload,
            Object::Graph => self.api.destroy_graph,
            Object::ExecutableGraph => self.api.destroy_executable,
        };
        self.call(entry, 0, |destroy| unsafe { destroy(handle) }).map(drop)
    }
}
