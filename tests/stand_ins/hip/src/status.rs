//! HIP's result codes.

use std::ffi::CStr;

pub use stand_in_common::status::*;

pub const INVALID_CONFIGURATION: u32 = 9;
pub const INVALID_IMAGE: u32 = 200;
pub const NO_BINARY_FOR_GPU: u32 = 209;

pub fn describe(code: u32) -> &'static CStr {
    match code {
        INVALID_CONFIGURATION => c"invalid configuration argument",
        NO_DEVICE => c"no ROCm-capable device is detected",
        INVALID_IMAGE => c"device kernel image is invalid",
        NO_BINARY_FOR_GPU => c"no kernel image is available for execution on the device",
        _ => describe_shared(code).unwrap_or(c"unknown error"),
    }
}
