//! The table of HIP's functions. It is filled by loading the library at run time, or with the
//! feature `hip-sys` by linking. Results are plain integers, as ROCm keeps adding codes.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::sync::OnceLock;

type Pointer = *mut c_void;
type GetProperties = unsafe extern "C" fn(*mut RawProperties, c_int) -> c_int;

/// What is needed of a device's properties.
pub(super) struct Properties {
    /// Such as `gfx942:sramecc+:xnack-`.
    pub architecture: String,
    pub shared_bytes: usize,
    pub max_threads: c_int,
    pub wave: c_int,
}

fn text(letters: &[c_char]) -> String {
    letters.iter().take_while(|&&letter| letter != 0).map(|&letter| char::from(letter as u8)).collect()
}

macro_rules! table {
    ($($name:ident($($param:ty),*) -> $result:ty;)*) => {
        #[expect(non_snake_case, reason = "HIP's names")]
        pub(super) struct Api {
            $(pub $name: unsafe extern "C" fn($($param),*) -> $result,)*
            get_properties: GetProperties,
        }

        #[cfg(not(feature = "hip-sys"))]
        fn fill() -> Result<Api, String> {
            let names = ["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so", "/opt/rocm/lib/libamdhip64.so"];
            // SAFETY: loading HIP runs only its own initialisers.
            let library = names.into_iter().find_map(|name| unsafe { libloading::Library::new(name) }.ok());
            let library = library.ok_or("ROCm's HIP runtime (libamdhip64) is not installed")?;
            let library: &libloading::Library = Box::leak(Box::new(library));
            let missing = |name: &str| format!("the HIP runtime has no `{name}`: ROCm 6 or later is needed");
            let properties = "hipGetDevicePropertiesR0600";
            // SAFETY: these are the signatures in HIP's header, and the library is never unloaded.
            unsafe {
                Ok(Api {
                    $($name: *library.get(stringify!($name)).map_err(|_| missing(stringify!($name)))?,)*
                    get_properties: *library.get(properties).map_err(|_| missing(properties))?,
                })
            }
        }

        #[cfg(feature = "hip-sys")]
        fn fill() -> Result<Api, String> {
            // SAFETY: the signatures differ only in naming `c_int` and pointers by other types.
            unsafe {
                Ok(Api {
                    $($name: std::mem::transmute::<*const (), unsafe extern "C" fn($($param),*) -> $result>(
                        hip_sys::hiprt::$name as *const (),
                    ),)*
                    get_properties: std::mem::transmute::<*const (), GetProperties>(
                        hip_sys::hiprt::hipGetDeviceProperties as *const (),
                    ),
                })
            }
        }
    };
}

table! {
    hipInit(c_uint) -> c_int;
    hipGetErrorString(c_int) -> *const c_char;
    hipGetDeviceCount(*mut c_int) -> c_int;
    hipSetDevice(c_int) -> c_int;
    hipDeviceSynchronize() -> c_int;
    hipMalloc(*mut Pointer, usize) -> c_int;
    hipFree(Pointer) -> c_int;
    hipMemsetD8(Pointer, u8, usize) -> c_int;
    hipMemcpyHtoD(Pointer, *const c_void, usize) -> c_int;
    hipMemcpyDtoH(Pointer, Pointer, usize) -> c_int;
    hipModuleLoadData(*mut Pointer, *const c_void) -> c_int;
    hipModuleUnload(Pointer) -> c_int;
    hipModuleGetFunction(*mut Pointer, Pointer, *const c_char) -> c_int;
    hipModuleLaunchKernel(
        Pointer, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Pointer, *mut Pointer, *mut Pointer
    ) -> c_int;
}

/// `hipDeviceProp_tR0600`, with only the fields that are read.
#[cfg(not(feature = "hip-sys"))]
#[repr(C)]
#[expect(non_snake_case, reason = "HIP's names")]
struct RawProperties {
    _before_shared: [u64; 37],
    sharedMemPerBlock: usize,
    _registers: c_int,
    warpSize: c_int,
    _pitch: usize,
    maxThreadsPerBlock: c_int,
    _before_name: [u8; 836],
    gcnArchName: [c_char; 256],
    _rest: [u8; 56],
}

#[cfg(not(feature = "hip-sys"))]
const _: () = assert!(size_of::<RawProperties>() == 1472 && std::mem::offset_of!(RawProperties, gcnArchName) == 1160);

/// The layout before ROCm 6, which later versions keep for the function of the old name.
#[cfg(feature = "hip-sys")]
type RawProperties = hip_sys::hiprt::hipDeviceProp_t;

impl Api {
    pub fn get() -> Result<&'static Self, String> {
        static API: OnceLock<Result<Api, String>> = OnceLock::new();
        API.get_or_init(fill).as_ref().map_err(String::clone)
    }

    pub fn properties(&self, device: c_int) -> Result<Properties, c_int> {
        // SAFETY: the struct is plain numbers, so zeros are valid, and it is the one that HIP fills.
        let (raw, status) = unsafe {
            let mut raw: RawProperties = std::mem::zeroed();
            let status = (self.get_properties)(&raw mut raw, device);
            (raw, status)
        };
        let architecture = text(&raw.gcnArchName);
        let properties = Properties {
            architecture,
            shared_bytes: raw.sharedMemPerBlock,
            max_threads: raw.maxThreadsPerBlock,
            wave: raw.warpSize,
        };
        if status == 0 { Ok(properties) } else { Err(status) }
    }
}
