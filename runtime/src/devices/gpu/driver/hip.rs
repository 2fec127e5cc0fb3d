//! Opens an AMD GPU through HIP. HIP is loaded at run time, or linked at build time with the feature `hip-sys`.

use std::ffi::{CStr, c_char, c_int};
use std::sync::LazyLock;

use quadrille_targets::GpuTarget;

use super::{Api, Driver, GpuInfo, Interface, OpenError, Table, VendorDevice, checked};
use crate::compile::Limits;

const NOT_SUPPORTED: c_int = 801;
const NO_DEVICE: c_int = 100;
const INVALID_DEVICE: c_int = 101;

type Describe = unsafe extern "C" fn(c_int) -> *const c_char;
type GetProperties = unsafe extern "C" fn(*mut Properties, c_int) -> c_int;

/// HIP's functions: the shared table, and the two whose signatures differ from CUDA's.
struct Library {
    api: Api,
    describe: Describe,
    /// A HIP runtime that is too old lacks this function. That is an error only if the machine has a GPU.
    properties: Result<GetProperties, OpenError>,
}

static LIBRARY: LazyLock<Result<Library, OpenError>> = LazyLock::new(load);

#[cfg(not(feature = "hip-sys"))]
fn load() -> Result<Library, OpenError> {
    let names = ["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so", "/opt/rocm/lib/libamdhip64.so"];
    let library = super::library::load("ROCm's HIP runtime (libamdhip64)", &names)?;
    let missing = |name: &str| OpenError::broken(format!("the HIP runtime has no `{name}`: ROCm 6 or later is needed"));
    let describe = "hipGetErrorString";
    let properties = "hipGetDevicePropertiesR0600";
    // SAFETY: these are the signatures in HIP's header, and the library is never unloaded.
    unsafe {
        Ok(Library {
            api: Api::hip(|name| super::library::symbol(library, name)),
            describe: *library.get(describe).map_err(|_| missing(describe))?,
            properties: library.get(properties).map(|function| *function).map_err(|_| missing(properties)),
        })
    }
}

#[cfg(feature = "hip-sys")]
fn load() -> Result<Library, OpenError> {
    use hip_sys::hiprt::{hipGetDeviceProperties, hipGetErrorString};
    // SAFETY: the signatures differ only in naming `c_int` by other types.
    unsafe {
        Ok(Library {
            api: Api::hip(super::api::linked),
            describe: std::mem::transmute::<*const (), Describe>(hipGetErrorString as *const ()),
            properties: Ok(std::mem::transmute::<*const (), GetProperties>(hipGetDeviceProperties as *const ())),
        })
    }
}

/// `hipDeviceProp_tR0600`, with only the fields that are read.
#[cfg(not(feature = "hip-sys"))]
#[repr(C)]
#[expect(non_snake_case, reason = "HIP's names")]
struct Properties {
    _before_memory: [u64; 36],
    totalGlobalMem: usize,
    sharedMemPerBlock: usize,
    _launch_params: c_int,
    warpSize: c_int,
    _pitch: usize,
    maxThreadsPerBlock: c_int,
    _before_processors: [u8; 64],
    multiProcessorCount: c_int,
    _before_threads: [u8; 232],
    maxThreadsPerMultiProcessor: c_int,
    _before_name: [u8; 532],
    gcnArchName: [c_char; 256],
    _rest: [u8; 56],
}

#[cfg(not(feature = "hip-sys"))]
const _: () = assert!(size_of::<Properties>() == 1472 && std::mem::offset_of!(Properties, gcnArchName) == 1160);

/// The layout before ROCm 6, which later versions keep for the function of the old name.
#[cfg(feature = "hip-sys")]
type Properties = hip_sys::hiprt::hipDeviceProp_t;

/// Describes a result code.
pub(super) fn reason(status: c_int) -> String {
    // SAFETY: HIP takes any code, and gives null or a static string.
    let text = LIBRARY.as_ref().ok().and_then(|library| unsafe {
        (library.describe)(status).as_ref().map(|text| CStr::from_ptr(text).to_string_lossy())
    });
    format!("{} (HIP error {status})", text.unwrap_or("an unknown error".into()))
}

/// Clears the error of a call that has just failed from `hipGetLastError`, where another library would find it and take
/// it for its own. It does nothing on CUDA, whose driver keeps no last error.
pub(super) fn forget_error(api: &Api, status: c_int) {
    if let Some((peek, take)) = api.hip_peek_error.1.zip(api.hip_take_error.1) {
        // SAFETY: the functions take nothing.
        unsafe {
            if peek() == status {
                take();
            }
        }
    }
}

/// Opens a GPU, as [`Driver::open`] does.
pub(super) fn open(choose: impl FnOnce(usize) -> usize) -> Result<Driver, OpenError> {
    let Library { api, properties, .. } = LIBRARY.as_ref().map_err(OpenError::clone)?;
    let check = |status, tolerated: &[c_int]| {
        if status == 0 {
            return Ok(());
        }
        forget_error(api, status);
        if tolerated.contains(&status) { Ok(()) } else { Err(OpenError::broken(reason(status))) }
    };
    let mut count = 0;
    // SAFETY: the pointer is to a live integer. The count stays 0 if there is no GPU.
    unsafe {
        check(api.init.1.map_or(NOT_SUPPORTED, |init| init(0)), &[NO_DEVICE, INVALID_DEVICE])?;
        check(api.count.1.map_or(NOT_SUPPORTED, |get_count| get_count(&raw mut count)), &[NO_DEVICE])?;
    }
    let device = checked(choose, count)?;
    let properties = properties.clone()?;
    // SAFETY: the struct is plain numbers, so zeros are valid.
    let mut found: Properties = unsafe { std::mem::zeroed() };
    // SAFETY: it is the struct that HIP fills.
    check(unsafe { properties(&raw mut found, device) }, &[])?;
    let table = Table { name: format!("hip:{device}"), api, vendor: VendorDevice::Hip(device) };
    Ok(Driver::new(Interface::Table(table), info(&found).map_err(OpenError::broken)?))
}

/// Converts HIP's description of a GPU. It fails if Quadrille cannot compile for the architecture.
fn info(found: &Properties) -> Result<GpuInfo, String> {
    // The name has the form `gfx942:sramecc+:xnack-`.
    let letters = found.gcnArchName.iter().map(|&letter| char::from(letter as u8));
    let name: String = letters.take_while(|letter| !"\0:".contains(*letter)).collect();
    let wave = found.warpSize;
    let target = GpuTarget::named(&name)
        .filter(|target| target.vendor == quadrille_targets::Vendor::Amd && target.subgroup == wave as u32)
        .ok_or_else(|| format!("its architecture, {name} with waves of {wave}, is not one that Quadrille knows"))?;
    Ok(GpuInfo {
        model: name,
        target,
        limits: Limits {
            // LLVM enforces the table's size, whatever the device has.
            shared_bytes: found.sharedMemPerBlock.min(target.shared_bytes),
            max_block_dim: found.maxThreadsPerBlock as usize,
            ..Limits::of_gpu(target)
        },
        memory_bytes: found.totalGlobalMem,
        processors: found.multiProcessorCount as u32,
        resident_threads: found.maxThreadsPerMultiProcessor as u32,
    })
}
