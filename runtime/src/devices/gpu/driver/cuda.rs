//! Opens an NVIDIA GPU through the CUDA driver API.
//!
//! cudarc gives the numbers of the driver's attributes and results, which are the same at every version that a
//! program can choose for it. Its loader is not used, because that prefers the toolkit's stub to the real driver.

use std::ffi::{CStr, c_int};
use std::ptr::null;
use std::sync::LazyLock;

use cudarc::driver::sys::{CUdevice_attribute as Attribute, CUresult};
use quadrille_targets::GpuTarget;

use super::api::Entry;
use super::{Api, Driver, GpuInfo, Handle, Interface, OpenError, Table, VendorDevice, checked, library};
use crate::compile::Limits;

/// The results of `cuInit` on a machine that has no NVIDIA GPU to use.
const ABSENT: [c_int; 2] = [CUresult::CUDA_ERROR_STUB_LIBRARY as c_int, CUresult::CUDA_ERROR_NO_DEVICE as c_int];

static API: LazyLock<Result<Api, OpenError>> = LazyLock::new(|| {
    let load = |names| library::load("NVIDIA's driver (libcuda)", names);
    // The driver installs the name with the number. The bare name can be the toolkit's stub, which only links.
    let library = match load(&["libcuda.so.1", "nvcuda.dll"]) {
        Err(OpenError { is_absent: true, .. }) => load(&["libcuda.so"]),
        found => found,
    }?;
    // SAFETY: the library is NVIDIA's.
    Ok(unsafe { Api::cuda(|name| library::symbol(library, name)) })
});

/// A GPU's primary context, which other CUDA libraries in the process share.
pub(super) struct Context {
    api: &'static Api,
    pub device: c_int,
    pub handle: Handle,
    /// The driver's CUDA version, in which 12.3 is written 12030.
    pub version: c_int,
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: this retained the context, and all that used it is gone.
        let _ = ask(self.api, self.api.cuda_release, |release| unsafe { release(self.device) });
    }
}

/// Describes a result code. The code is kept as a number, since cudarc's enum lacks those of later drivers.
pub(super) fn reason(api: &Api, status: c_int) -> String {
    let mut text = null();
    // SAFETY: the function takes any code, and leaves null or a static string.
    let text = api.cuda_describe.1.and_then(|describe| unsafe {
        describe(status, &raw mut text);
        text.as_ref().map(|text| CStr::from_ptr(text).to_string_lossy())
    });
    format!("{} (CUDA error {status})", text.unwrap_or("an unknown error".into()))
}

/// Calls a function that needs no context.
fn ask<F>(api: &Api, Entry(name, function): Entry<F>, call: impl FnOnce(F) -> c_int) -> Result<(), OpenError> {
    let missing = || OpenError::broken(format!("the driver has no `{name}`: update it to one for CUDA 11.4 or later"));
    match call(function.ok_or_else(missing)?) {
        0 => Ok(()),
        status => Err(OpenError { reason: reason(api, status), is_absent: ABSENT.contains(&status) }),
    }
}

/// Calls a function that needs no context, and returns the value that it writes through its pointer.
fn get<F, T: Default>(api: &Api, entry: Entry<F>, call: impl FnOnce(F, *mut T) -> c_int) -> Result<T, OpenError> {
    let mut value = T::default();
    ask(api, entry, |function| call(function, &raw mut value)).map(|()| value)
}

/// Opens a GPU, as [`Driver::open`] does.
pub(super) fn open(choose: impl FnOnce(usize) -> usize) -> Result<Driver, OpenError> {
    let api = API.as_ref().map_err(OpenError::clone)?;
    // SAFETY: each pointer is to a live value of the function's type, and the device is one that the driver gave.
    unsafe {
        ask(api, api.init, |init| init(0))?;
        let ordinal = checked(choose, get(api, api.count, |count, out| count(out))?)?;
        let device = get(api, api.cuda_device, |device, out| device(out, ordinal))?;
        let attribute = |which: Attribute| {
            get(api, api.cuda_attribute, |read, out| read(out, which as c_int, device)).map(|value| value as u32)
        };
        let version = get(api, api.cuda_version, |version, out| version(out))?;
        let sm = 10 * attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
            + attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let target = GpuTarget::for_nvidia(sm, version as u32).map_err(OpenError::broken)?;
        let info = GpuInfo {
            model: target.name.to_owned(),
            target,
            limits: Limits {
                shared_bytes: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)? as usize,
                max_block_dim: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)? as usize,
                ..Limits::of_gpu(target)
            },
            memory_bytes: get(api, api.cuda_total_memory, |total, out| total(out, device))?,
            processors: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            resident_threads: attribute(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)?,
        };
        let handle = get(api, api.cuda_retain, |retain, out| retain(out, device))?;
        let vendor = VendorDevice::Cuda(Context { api, device, handle, version });
        Ok(Driver::new(Interface::Table(Table { name: format!("cuda:{ordinal}"), api, vendor }), info))
    }
}
