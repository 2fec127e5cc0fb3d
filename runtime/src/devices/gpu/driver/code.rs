//! Loads compiled code into the driver as a module, finds its functions, and launches them.

use std::ffi::{c_int, c_void};
use std::sync::Arc;

use quadrille_ir::schedule::GpuCapacity;

use super::table::written;
use super::{Driver, Handle, Object, Owned};
use crate::base::Result;

const LOCAL_SIZE_BYTES: c_int = 3;
const NUM_REGS: c_int = 4;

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
    /// The code must be what the compiler makes for this GPU: PTX that ends in a NUL, a whole ELF file, or shaders.
    pub unsafe fn load(driver: &Arc<Driver>, code: Vec<u8>) -> Result<Self> {
        // SAFETY: as the caller promises.
        let loaded = Owned::new(driver, Object::Module, unsafe { driver.calls().load(&code) }?);
        Ok(Self { loaded, _code: code })
    }

    /// Finds a function, and opts in to its shared memory if that is necessary. The result is set to launch one group.
    pub fn function(&self, name: &str, threads: u32, shared_bytes: u32) -> Result<LaunchConfig> {
        // SAFETY: the module is live.
        unsafe { self.loaded.driver.calls().function(self.loaded.handle, name, threads, shared_bytes) }
    }

    fn attribute(&self, config: LaunchConfig, which: c_int) -> Result<c_int> {
        let table = self.loaded.driver.table_for("asking what a function uses")?;
        // SAFETY: the function lives as long as the module, and the pointer is to a live integer.
        written(|out| unsafe { call!(table, attribute(out, which, config.function)) })
    }

    /// Returns the bytes of device memory that each thread of a function needs for its locals.
    pub fn local_bytes(&self, config: LaunchConfig) -> Result<usize> {
        Ok(self.attribute(config, LOCAL_SIZE_BYTES)? as usize)
    }

    /// Returns how many blocks of a function the GPU can run at once.
    pub fn capacity(&self, config: LaunchConfig) -> Result<GpuCapacity> {
        let driver = &self.loaded.driver;
        // SAFETY: the function lives as long as the module.
        let resident_blocks = unsafe { driver.calls().resident_blocks(config) }?;
        Ok(GpuCapacity { processors: driver.info.processors, resident_blocks })
    }

    /// Returns the registers that each thread of a function uses, and the function's occupancy from 0 to 1.
    pub fn resources(&self, config: LaunchConfig) -> Result<(u32, f64)> {
        let driver = &self.loaded.driver;
        let registers = self.attribute(config, NUM_REGS)?;
        let threads =
            self.capacity(config)?.resident_blocks * config.threads.next_multiple_of(driver.info.target.subgroup);
        Ok((registers as u32, (f64::from(threads) / f64::from(driver.info.resident_threads.max(1))).min(1.0)))
    }
}

impl Driver {
    /// Enqueues a launch. `params` point at the function's parameters, which the driver copies before this returns.
    pub unsafe fn launch(&self, config: LaunchConfig, params: &mut [*mut c_void], stream: Handle) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.calls().launch(config, params, stream) }
    }
}
