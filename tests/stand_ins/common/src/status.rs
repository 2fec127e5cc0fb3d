//! Failures, and the result codes on which the drivers agree.

/// The call did what was asked.
pub const SUCCESS: u32 = 0;
/// An argument is out of range.
pub const INVALID_VALUE: u32 = 1;
/// A handle is not live, or belongs to another device.
pub const INVALID_HANDLE: u32 = 400;
/// The work has not finished. It is no failure, and is not reported.
pub const NOT_READY: u32 = 600;
/// The stand-in panicked.
pub const UNKNOWN: u32 = 999;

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
