//! HIP's result codes.

use std::ffi::CStr;

pub use stand_in_common::status::*;

pub const OUT_OF_MEMORY: u32 = 2;
pub const INVALID_CONFIGURATION: u32 = 9;
pub const NO_DEVICE: u32 = 100;
pub const INVALID_DEVICE: u32 = 101;
pub const INVALID_IMAGE: u32 = 200;
pub const NO_BINARY_FOR_GPU: u32 = 209;
pub const NOT_FOUND: u32 = 500;
pub const ILLEGAL_ADDRESS: u32 = 700;
pub const LAUNCH_FAILURE: u32 = 719;

pub fn describe(code: u32) -> &'static CStr {
    match code {
        SUCCESS => c"no error",
        INVALID_VALUE => c"invalid argument",
        OUT_OF_MEMORY => c"out of memory",
        INVALID_CONFIGURATION => c"invalid configuration argument",
        NO_DEVICE => c"no ROCm-capable device is detected",
        INVALID_DEVICE => c"invalid device ordinal",
        INVALID_IMAGE => c"device kernel image is invalid",
        NO_BINARY_FOR_GPU => c"no kernel image is available for execution on the device",
        INVALID_HANDLE => c"invalid resource handle",
        NOT_FOUND => c"named symbol not found",
        ILLEGAL_ADDRESS => c"an illegal memory access was encountered",
        LAUNCH_FAILURE => c"unspecified launch failure",
        NOT_READY => c"device not ready",
        _ => c"unknown error",
    }
}
