//! The driver's result codes.

use std::ffi::CStr;

pub use stand_in_common::status::*;

pub const NOT_INITIALIZED: u32 = 3;
pub const INVALID_CONTEXT: u32 = 201;
pub const INVALID_PTX: u32 = 218;
pub const UNSUPPORTED_PTX_VERSION: u32 = 222;
pub const LAUNCH_OUT_OF_RESOURCES: u32 = 701;
pub const CONTEXT_IS_DESTROYED: u32 = 709;
pub const ILLEGAL_INSTRUCTION: u32 = 715;
pub const MISALIGNED_ADDRESS: u32 = 716;
pub const INVALID_ADDRESS_SPACE: u32 = 717;
pub const NOT_SUPPORTED: u32 = 801;
pub const DRIVER_MISMATCH: u32 = 803;

pub fn describe(code: u32) -> Option<&'static CStr> {
    Some(match code {
        NOT_INITIALIZED => c"initialization error",
        NO_DEVICE => c"no CUDA-capable device is detected",
        INVALID_CONTEXT => c"invalid device context",
        INVALID_PTX => c"a PTX JIT compilation failed",
        UNSUPPORTED_PTX_VERSION => c"unsupported PTX version",
        LAUNCH_OUT_OF_RESOURCES => c"too many resources requested for launch",
        CONTEXT_IS_DESTROYED => c"context is destroyed",
        ILLEGAL_INSTRUCTION => c"an illegal instruction was encountered",
        MISALIGNED_ADDRESS => c"misaligned address",
        INVALID_ADDRESS_SPACE => c"operation not supported on this address space",
        NOT_SUPPORTED => c"operation not supported",
        DRIVER_MISMATCH => c"system has unsupported display driver / cuda driver combination",
        _ => return describe_shared(code),
    })
}
