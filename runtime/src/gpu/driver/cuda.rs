//! Opens NVIDIA's GPUs, through cudarc. Its safe layer is not used, as that tracks events, at ten more
//! driver calls a launch.

use std::ffi::{CStr, c_int};
use std::ptr::{null, with_exposed_provenance_mut};
use std::sync::OnceLock;

use cudarc::driver::result::{self, DriverError};
use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};
use quadrille_codegen::GpuTarget;

use super::{Api, Driver, Facts, Handle, Vendor, checked};
use crate::Limits;

/// What is called through cudarc, which would panic on a function that the driver lacks.
#[rustfmt::skip]
const SYMBOLS: [&str; 10] = [
    "cuInit", "cuDriverGetVersion", "cuGetErrorString", "cuDeviceGetCount", "cuDeviceGet", "cuDeviceGetAttribute",
    "cuDeviceTotalMem_v2", "cuDevicePrimaryCtxRetain", "cuDevicePrimaryCtxRelease_v2", "cuCtxSetCurrent",
];

/// A GPU's primary context, which other CUDA libraries in the process share.
pub(super) struct Context {
    device: sys::CUdevice,
    pub handle: Handle,
    /// The driver's CUDA version: 12.3 is 12030.
    pub version: c_int,
}

impl Context {
    /// Makes it current on this thread.
    pub fn bind(&self) -> c_int {
        // SAFETY: the context is retained for as long as this lives.
        unsafe { sys::cuCtxSetCurrent(with_exposed_provenance_mut(self.handle.0)) as c_int }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: this retained the context, and all that used it is gone.
        let _ = unsafe { result::primary_ctx::release(self.device) };
    }
}

fn find(name: &str) -> Option<*const ()> {
    // SAFETY: the library was found, and is never unloaded.
    unsafe { sys::culib().get::<*const ()>(name.as_bytes()) }.ok().map(|symbol| *symbol)
}

/// A code is kept as a number, since cudarc's enum lacks those of later drivers.
pub(super) fn reason(status: c_int) -> String {
    type Describe = unsafe extern "C" fn(c_int, *mut *const std::ffi::c_char) -> c_int;
    let mut text = null();
    // SAFETY: that is the function's signature. It takes any code, and leaves null or a static string.
    let text = find("cuGetErrorString").and_then(|describe| unsafe {
        std::mem::transmute::<*const (), Describe>(describe)(status, &raw mut text);
        text.as_ref().map(|text| CStr::from_ptr(text).to_string_lossy())
    });
    format!("{} (CUDA error {status})", text.unwrap_or("an unknown error".into()))
}

pub(super) fn open(ordinal: usize) -> Result<Driver, String> {
    static API: OnceLock<Api> = OnceLock::new();
    // SAFETY: loading NVIDIA's driver runs only its own initialisers.
    if !unsafe { sys::is_culib_present() } {
        return Err("NVIDIA's driver (libcuda) is not installed".to_owned());
    }
    if let Some(missing) = SYMBOLS.iter().find(|name| find(name).is_none()) {
        return Err(format!("the driver has no `{missing}`: update it to one for CUDA 11.4 or later"));
    }
    let reason = |error: DriverError| reason(error.0 as c_int);
    result::init().map_err(reason)?;
    let device =
        result::device::get(checked(ordinal, result::device::get_count().map_err(reason)?)?).map_err(reason)?;
    let ask = |attribute| {
        // SAFETY: the device is one that the driver gave.
        unsafe { result::device::get_attribute(device, attribute) }.map(|value| value as u32).map_err(reason)
    };
    let mut version = 0;
    // SAFETY: the pointer is to a live integer.
    unsafe { sys::cuDriverGetVersion(&raw mut version) }.result().map_err(reason)?;
    let sm = 10 * ask(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
        + ask(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
    let target = GpuTarget::for_nvidia(sm, version as u32)?;
    let facts = Facts {
        target,
        limits: Limits {
            shared_bytes: ask(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)? as usize,
            max_block_dim: ask(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)? as usize,
            subgroup_size: target.subgroup as usize,
        },
        // SAFETY: the device is one that the driver gave.
        memory_bytes: unsafe { result::device::total_mem(device) }.map_err(reason)?,
        processors: ask(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        resident_threads: ask(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?,
    };
    // SAFETY: as above.
    let handle = Handle(unsafe { result::primary_ctx::retain(device) }.map_err(reason)?.expose_provenance());
    // SAFETY: the library is NVIDIA's.
    let api = API.get_or_init(|| unsafe { Api::cuda(find) });
    Ok(Driver { api, vendor: Vendor::Cuda(Context { device, handle, version }), facts })
}
