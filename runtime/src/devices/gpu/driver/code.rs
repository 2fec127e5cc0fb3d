//! Loads compiled code into the driver as a module, finds its functions, and launches them.

use std::ffi::{CString, c_int, c_void};
use std::ptr::null_mut;
use std::sync::Arc;

use quadrille_ir::schedule::GpuCapacity;

use super::{Driver, Handle, Owned, VendorDevice};
use crate::base::{Error, Result};

const LOCAL_SIZE_BYTES: c_int = 3;
const NUM_REGS: c_int = 4;
const MAX_DYNAMIC_SHARED_SIZE_BYTES: c_int = 8;

/// A function, with the numbers of groups and threads to launch it with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::devices::gpu) struct LaunchConfig {
    pub function: Handle,
    pub groups: u32,
    pub threads: u32,
    /// The dynamic shared memory, which the launch adds to the function's own.
    pub shared_bytes: u32,
}

/// Code that is loaded into the driver. It must not be dropped while a launch of one of its functions is pending.
pub(in crate::devices::gpu) struct Module {
    loaded: Owned,
    /// HIP goes on reading the code after it is loaded, so the module keeps it.
    _code: Vec<u8>,
}

impl Module {
    /// Loads code.
    ///
    /// # Safety
    /// The code must be what the compiler makes for this GPU: PTX that ends in a NUL, or a whole ELF file.
    pub unsafe fn load(driver: &Arc<Driver>, code: Vec<u8>) -> Result<Self> {
        // SAFETY: as the caller promises.
        let loaded = unsafe { Owned::new(driver, driver.api.unload, |out| call!(driver, load(out, code.as_ptr()))) }?;
        Ok(Self { loaded, _code: code })
    }

    /// Finds a function, and opts in to its shared memory if that is necessary. The result is set to launch one group.
    pub fn function(&self, name: &str, threads: u32, shared_bytes: u32) -> Result<LaunchConfig> {
        let name = CString::new(name).map_err(|error| Error::Internal { message: error.to_string() })?;
        let driver = &self.loaded.driver;
        let mut function = Handle::default();
        // SAFETY: the module is live, and so is what the pointers point at.
        unsafe { call!(driver, function(&raw mut function, self.loaded.handle, name.as_ptr())) }?;
        let shared_bytes = match driver.vendor {
            // LLVM widens an aligned load, as of three floats, up to 16 bytes. Every GPU's limit is a multiple of that.
            VendorDevice::Cuda(_) => shared_bytes.next_multiple_of(16),
            // The arena is part of the code object.
            VendorDevice::Hip(_) => 0,
        };
        if u64::from(shared_bytes) > quadrille_targets::NVIDIA_DEFAULT_SHARED {
            // SAFETY: the function was just found.
            unsafe {
                call!(driver, cuda_set_attribute(function, MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes as c_int))
            }?;
        }
        Ok(LaunchConfig { function, groups: 1, threads, shared_bytes })
    }

    /// Returns the bytes of device memory that each thread of a function needs for its locals.
    pub fn local_bytes(&self, config: LaunchConfig) -> Result<usize> {
        let mut bytes = 0;
        // SAFETY: the function lives as long as the module, and the pointer is to a live integer.
        unsafe { call!(self.loaded.driver, attribute(&raw mut bytes, LOCAL_SIZE_BYTES, config.function)) }?;
        Ok(bytes as usize)
    }

    /// Returns how many blocks of a function the GPU can run at once.
    pub fn capacity(&self, config: LaunchConfig) -> Result<GpuCapacity> {
        let driver = &self.loaded.driver;
        let LaunchConfig { function, threads, shared_bytes, .. } = config;
        let mut blocks = 0;
        // SAFETY: the function lives as long as the module, and the pointer is to a live integer.
        unsafe { call!(driver, resident_blocks(&raw mut blocks, function, threads as c_int, shared_bytes as usize)) }?;
        Ok(GpuCapacity { processors: driver.info.processors, resident_blocks: blocks as u32 })
    }

    /// Returns the registers that each thread of a function uses, and the function's occupancy from 0 to 1.
    pub fn resources(&self, config: LaunchConfig) -> Result<(u32, f64)> {
        let driver = &self.loaded.driver;
        let mut registers = 0;
        // SAFETY: the function lives as long as the module, and the pointer is to a live integer.
        unsafe { call!(driver, attribute(&raw mut registers, NUM_REGS, config.function)) }?;
        let threads =
            self.capacity(config)?.resident_blocks * config.threads.next_multiple_of(driver.info.target.subgroup);
        Ok((registers as u32, (f64::from(threads) / f64::from(driver.info.resident_threads.max(1))).min(1.0)))
    }
}

impl Driver {
    /// Enqueues a launch. `params` point at the function's parameters, which the driver copies before this returns.
    pub unsafe fn launch(&self, config: LaunchConfig, params: &mut [*mut c_void], stream: Handle) -> Result<()> {
        let LaunchConfig { function, groups, threads, shared_bytes } = config;
        // SAFETY: as the caller promises.
        unsafe {
            call!(
                self,
                launch(function, groups, 1, 1, threads, 1, 1, shared_bytes, stream, params.as_mut_ptr(), null_mut())
            )
        }
    }
}
