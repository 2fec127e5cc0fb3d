//! AMD's HIP runtime.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::{null_mut, without_provenance_mut};

use quadrille_codegen::{GpuTarget, Vendor};

use super::driver::{Driver, Handle, no_such_gpu};
use super::hip_api::Api;
use crate::{Error, Limits, Result};

const OUT_OF_MEMORY: c_int = 2;
const NO_DEVICE: c_int = 100;

pub(crate) struct Hip {
    api: &'static Api,
    device: c_int,
}

fn reason(api: &Api, status: c_int) -> String {
    // SAFETY: HIP takes any code, and gives null or a static string.
    let text = unsafe { (api.hipGetErrorString)(status).as_ref().map(|text| CStr::from_ptr(text).to_string_lossy()) };
    format!("{} (HIP error {status})", text.unwrap_or("an unknown error".into()))
}

fn pointer(address: u64) -> *mut c_void {
    without_provenance_mut(address as usize)
}

impl Hip {
    /// Makes the device current on this thread, and runs `call`.
    fn call(&self, name: &str, call: impl FnOnce(&Api) -> c_int) -> Result<()> {
        // SAFETY: HIP checks the number.
        let bound = unsafe { (self.api.hipSetDevice)(self.device) };
        match if bound == 0 { call(self.api) } else { bound } {
            0 => Ok(()),
            status => Err(Error::system(name, reason(self.api, status))),
        }
    }
}

impl Driver for Hip {
    fn open(ordinal: usize) -> Result<(Self, GpuTarget, Limits), String> {
        let (api, mut count) = (Api::get()?, 0);
        // SAFETY: the pointer is to a live integer. The count's own status says why HIP cannot start.
        let status = unsafe {
            (api.hipInit)(0);
            (api.hipGetDeviceCount)(&raw mut count)
        };
        if ![0, NO_DEVICE].contains(&status) {
            return Err(reason(api, status));
        }
        let device =
            c_int::try_from(ordinal).ok().filter(|&device| device < count).ok_or_else(|| no_such_gpu(count))?;
        let properties = api.properties(device).map_err(|status| reason(api, status))?;
        let name = properties.architecture.split(':').next().unwrap_or_default();
        let target = GpuTarget::named(name)
            .filter(|target| target.vendor == Vendor::Amd && target.subgroup == properties.wave as u32);
        let target = target.ok_or_else(|| {
            format!("its architecture, {name} with waves of {}, is not one that Quadrille knows", properties.wave)
        })?;
        // LLVM enforces the table's size, whatever the device has.
        let shared_bytes = properties.shared_bytes.min(target.shared_bytes);
        Ok((
            Self { api, device },
            target,
            Limits {
                shared_bytes,
                max_block_dim: properties.max_threads as usize,
                subgroup_size: target.subgroup as usize,
            },
        ))
    }

    fn allocate(&self, bytes: usize) -> Result<Option<u64>> {
        let (mut address, mut status) = (null_mut(), 0);
        let outcome = self.call("hipMalloc", |api| {
            // SAFETY: the pointer is to a live pointer.
            status = unsafe { (api.hipMalloc)(&raw mut address, bytes) };
            status
        });
        if status == OUT_OF_MEMORY { Ok(None) } else { outcome.map(|()| Some(address.addr() as u64)) }
    }

    unsafe fn free(&self, address: u64) {
        // SAFETY: as the caller promises. `hipFree` waits for the work that is enqueued.
        let _ = self.call("hipFree", |api| unsafe { (api.hipFree)(pointer(address)) });
    }

    unsafe fn clear(&self, address: u64, bytes: usize) -> Result<()> {
        // SAFETY: as the caller promises.
        self.call("hipMemsetD8", |api| unsafe { (api.hipMemsetD8)(pointer(address), 0, bytes) })
    }

    unsafe fn upload(&self, address: u64, bytes: &[u8]) -> Result<()> {
        // SAFETY: as the caller promises.
        self.call("hipMemcpyHtoD", |api| unsafe {
            (api.hipMemcpyHtoD)(pointer(address), bytes.as_ptr().cast(), bytes.len())
        })
    }

    unsafe fn download(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: as the caller promises.
        self.call("hipMemcpyDtoH", |api| unsafe {
            (api.hipMemcpyDtoH)(bytes.as_mut_ptr().cast(), pointer(address), bytes.len())
        })
    }

    fn synchronize(&self) -> Result<()> {
        // SAFETY: it takes no arguments.
        self.call("hipDeviceSynchronize", |api| unsafe { (api.hipDeviceSynchronize)() })
    }

    unsafe fn load(&self, code: &[u8]) -> Result<Handle> {
        let mut module = null_mut();
        // SAFETY: the code is a whole ELF file, which the caller keeps while it is loaded.
        self.call("hipModuleLoadData", |api| unsafe {
            (api.hipModuleLoadData)(&raw mut module, code.as_ptr().cast())
        })?;
        Ok(Handle(module))
    }

    unsafe fn unload(&self, module: Handle) {
        // SAFETY: as the caller promises.
        let _ = self.call("hipModuleUnload", |api| unsafe { (api.hipModuleUnload)(module.0) });
    }

    unsafe fn function(&self, module: Handle, name: &CStr, _: u32) -> Result<Handle> {
        let mut function = null_mut();
        // SAFETY: as the caller promises.
        self.call("hipModuleGetFunction", |api| unsafe {
            (api.hipModuleGetFunction)(&raw mut function, module.0, name.as_ptr())
        })?;
        Ok(Handle(function))
    }

    /// The arena is part of the code object, so the launch adds no shared memory.
    unsafe fn launch(
        &self,
        function: Handle,
        groups: u32,
        threads: u32,
        _: u32,
        params: &mut [*mut c_void],
    ) -> Result<()> {
        // SAFETY: as the caller promises.
        self.call("hipModuleLaunchKernel", |api| unsafe {
            (api.hipModuleLaunchKernel)(
                function.0,
                groups,
                1,
                1,
                threads,
                1,
                1,
                0,
                null_mut(),
                params.as_mut_ptr(),
                null_mut(),
            )
        })
    }
}
