//! Failures, and the result codes on which the drivers agree.

use std::ffi::CStr;

/// The call did what was asked.
pub const SUCCESS: u32 = 0;
/// An argument is out of range.
pub const INVALID_VALUE: u32 = 1;
/// The device has too little memory.
pub const OUT_OF_MEMORY: u32 = 2;
/// The machine has no GPU.
pub const NO_DEVICE: u32 = 100;
/// No device has that number.
pub const INVALID_DEVICE: u32 = 101;
/// A handle is not live, or belongs to another device.
pub const INVALID_HANDLE: u32 = 400;
/// A module has no function of that name.
pub const NOT_FOUND: u32 = 500;
/// The work has not finished. It is no failure, and is not reported.
pub const NOT_READY: u32 = 600;
/// A kernel accessed memory that it may not.
pub const ILLEGAL_ADDRESS: u32 = 700;
/// A launch failed for another reason.
pub const LAUNCH_FAILED: u32 = 719;
/// The stand-in panicked.
pub const UNKNOWN: u32 = 999;

/// Returns the text of a result code, if both drivers describe it in the same words.
pub fn describe_shared(code: u32) -> Option<&'static CStr> {
    Some(match code {
        SUCCESS => c"no error",
        INVALID_VALUE => c"invalid argument",
        OUT_OF_MEMORY => c"out of memory",
        INVALID_DEVICE => c"invalid device ordinal",
        INVALID_HANDLE => c"invalid resource handle",
        NOT_FOUND => c"named symbol not found",
        NOT_READY => c"device not ready",
        ILLEGAL_ADDRESS => c"an illegal memory access was encountered",
        LAUNCH_FAILED => c"unspecified launch failure",
        UNKNOWN => c"unknown error",
        _ => return None,
    })
}

/// Why a call failed.
#[derive(Clone, Debug)]
pub struct Failure {
    /// For the caller.
    pub code: u32,
    /// For whoever reads stderr.
    pub reason: String,
}

/// What the body of a call gives.
pub type Result<T, E = Failure> = std::result::Result<T, E>;

impl Failure {
    /// A failure with that code and reason.
    #[cold]
    pub fn new(code: u32, reason: impl Into<String>) -> Self {
        Self { code, reason: reason.into() }
    }
}

/// Fails with the code in an environment variable, if that is set. It stands for a driver that cannot start.
pub fn fail_if_set(variable: &str) -> Result<()> {
    let code = std::env::var(variable).ok().and_then(|code| code.parse().ok());
    code.map_or(Ok(()), |code| Err(Failure::new(code, format!("{variable} is set"))))
}
