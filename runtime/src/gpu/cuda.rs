//! NVIDIA's driver, through cudarc. Its plain wrappers are used: the safe layer above them tracks
//! events, at ten more driver calls a launch.

use std::ffi::{CStr, c_void};

use cudarc::driver::result::{self, DriverError};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute, CUresult};
use quadrille_codegen::GpuTarget;

use super::driver::{Driver, Handle, no_such_gpu};
use crate::limits::DEFAULT_SHARED;
use crate::{Error, Limits, Result};

/// Every function that is called. cudarc would panic on one that the driver lacks.
#[rustfmt::skip]
const SYMBOLS: [&str; 20] = [
    "cuInit", "cuDriverGetVersion", "cuGetErrorString", "cuDeviceGetCount", "cuDeviceGet", "cuDeviceGetAttribute",
    "cuDevicePrimaryCtxRetain", "cuDevicePrimaryCtxRelease_v2", "cuCtxSetCurrent", "cuCtxSynchronize", "cuMemAlloc_v2",
    "cuMemFree_v2", "cuMemsetD8_v2", "cuMemcpyHtoD_v2", "cuMemcpyDtoH_v2", "cuModuleLoadData", "cuModuleUnload",
    "cuModuleGetFunction", "cuFuncSetAttribute", "cuLaunchKernel",
];

/// A GPU's primary context, which other CUDA libraries in the process share.
pub(crate) struct Cuda {
    device: sys::CUdevice,
    context: Handle,
}

fn reason(error: DriverError) -> String {
    let text = error.error_string().map_or("an unknown error".into(), CStr::to_string_lossy);
    format!("{text} (CUDA error {})", error.0 as u32)
}

impl Cuda {
    /// Makes the context current on this thread, and runs `call`.
    fn call<T>(&self, name: &str, call: impl FnOnce() -> Result<T, DriverError>) -> Result<T> {
        // SAFETY: the context is retained for as long as this lives.
        let bound = unsafe { result::ctx::set_current(self.context.0.cast()) };
        bound.and_then(|()| call()).map_err(|error| Error::system(name, reason(error)))
    }
}

/// LLVM widens an aligned load, as of three floats, up to 16 bytes. Every GPU's limit is a multiple of that.
fn arena_bytes(shared_bytes: u32) -> u32 {
    shared_bytes.next_multiple_of(16)
}

impl Driver for Cuda {
    fn open(ordinal: usize) -> Result<(Self, GpuTarget, Limits), String> {
        // SAFETY: loading NVIDIA's driver runs only its own initialisers.
        let library = unsafe { sys::is_culib_present().then(|| sys::culib()) }
            .ok_or("NVIDIA's driver (libcuda) is not installed")?;
        // SAFETY: the symbol is looked up, and not used.
        if let Some(missing) = SYMBOLS.iter().find(|name| unsafe { library.get::<*const ()>(name.as_bytes()) }.is_err())
        {
            return Err(format!("the driver has no `{missing}`: update it to one for CUDA 11 or later"));
        }
        result::init().map_err(reason)?;
        let count = result::device::get_count().map_err(reason)?;
        let device = result::device::get(
            i32::try_from(ordinal).ok().filter(|&ordinal| ordinal < count).ok_or_else(|| no_such_gpu(count))?,
        )
        .map_err(reason)?;
        let ask = |attribute| {
            // SAFETY: the device is one that the driver gave.
            unsafe { result::device::get_attribute(device, attribute) }.map(|value| value as usize).map_err(reason)
        };
        let mut version = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { sys::cuDriverGetVersion(&raw mut version) }.result().map_err(reason)?;
        let sm = 10 * ask(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
            + ask(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let target = GpuTarget::for_nvidia(sm as u32, version as u32)?;
        let limits = Limits {
            shared_bytes: ask(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
            max_block_dim: ask(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            subgroup_size: target.subgroup as usize,
        };
        // SAFETY: the device is one that the driver gave.
        let context = unsafe { result::primary_ctx::retain(device) }.map_err(reason)?;
        Ok((Self { device, context: Handle(context.cast()) }, target, limits))
    }

    fn allocate(&self, bytes: usize) -> Result<Option<u64>> {
        // SAFETY: the caller clears the memory before anything reads it.
        self.call("cuMemAlloc", || match unsafe { result::malloc_sync(bytes) } {
            Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => Ok(None),
            outcome => outcome.map(Some),
        })
    }

    unsafe fn free(&self, address: u64) {
        // SAFETY: as the caller promises. `cuMemFree` waits for the work that is enqueued.
        let _ = self.call("cuMemFree", || unsafe { result::free_sync(address) });
    }

    unsafe fn clear(&self, address: u64, bytes: usize) -> Result<()> {
        // SAFETY: as the caller promises.
        self.call("cuMemsetD8", || unsafe { result::memset_d8_sync(address, 0, bytes) })
    }

    unsafe fn upload(&self, address: u64, bytes: &[u8]) -> Result<()> {
        // SAFETY: as the caller promises.
        self.call("cuMemcpyHtoD", || unsafe { result::memcpy_htod_sync(address, bytes) })
    }

    unsafe fn download(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: as the caller promises.
        self.call("cuMemcpyDtoH", || unsafe { result::memcpy_dtoh_sync(bytes, address) })
    }

    fn synchronize(&self) -> Result<()> {
        self.call("cuCtxSynchronize", result::ctx::synchronize)
    }

    unsafe fn load(&self, code: &[u8]) -> Result<Handle> {
        // SAFETY: the code is PTX that ends in a NUL.
        self.call("cuModuleLoadData", || unsafe { result::module::load_data(code.as_ptr().cast()) })
            .map(|module| Handle(module.cast()))
    }

    unsafe fn unload(&self, module: Handle) {
        // SAFETY: as the caller promises.
        let _ = self.call("cuModuleUnload", || unsafe { result::module::unload(module.0.cast()) });
    }

    unsafe fn function(&self, module: Handle, name: &CStr, shared_bytes: u32) -> Result<Handle> {
        // SAFETY: as the caller promises.
        let function = self.call("cuModuleGetFunction", || unsafe {
            result::module::get_function(module.0.cast(), name.to_owned())
        })?;
        if shared_bytes as usize > DEFAULT_SHARED {
            let opt_in = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            // SAFETY: the function was just found.
            self.call("cuFuncSetAttribute", || unsafe {
                result::function::set_function_attribute(function, opt_in, arena_bytes(shared_bytes) as i32)
            })?;
        }
        Ok(Handle(function.cast()))
    }

    unsafe fn launch(
        &self,
        function: Handle,
        groups: u32,
        threads: u32,
        shared_bytes: u32,
        params: &mut [*mut c_void],
    ) -> Result<()> {
        let (grid, block, stream) = ((groups, 1, 1), (threads, 1, 1), result::stream::null());
        // SAFETY: as the caller promises.
        self.call("cuLaunchKernel", || unsafe {
            result::launch_kernel(function.0.cast(), grid, block, arena_bytes(shared_bytes), stream, params)
        })
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        // SAFETY: this retained the context, and all that used it is gone.
        let _ = unsafe { result::primary_ctx::release(self.device) };
    }
}
