//! The properties that both stand-ins give their devices, and the reading of settings from the environment.

use std::str::FromStr;

use crate::status::{Failure, INVALID_DEVICE, INVALID_VALUE, Result};

/// The number of devices.
pub const DEVICES: i32 = 2;
/// The most threads in a block.
pub const MAX_THREADS: u32 = 1024;
/// The number of a device's multiprocessors, which AMD calls compute units.
pub const MULTIPROCESSORS: u32 = 16;
/// The most threads that one multiprocessor can hold.
pub const RESIDENT_THREADS: u32 = 2048;
/// The bytes of a device's memory, unless a variable sets another size.
pub const DEFAULT_MEMORY: usize = 4 << 30;

/// Returns `ordinal`, if there is a device with that number.
pub fn check_device(ordinal: i32) -> Result<i32> {
    let found = Some(ordinal).filter(|ordinal| (0..DEVICES).contains(ordinal));
    found.ok_or_else(|| Failure::new(INVALID_DEVICE, format!("there is no device {ordinal}")))
}

/// Returns the number in an environment variable, or `default` if the variable is unset.
pub fn variable<T: FromStr>(name: &str, default: T) -> Result<T> {
    let Some(text) = std::env::var_os(name) else { return Ok(default) };
    let value = text.to_str().and_then(|text| text.parse().ok());
    value.ok_or_else(|| Failure::new(INVALID_VALUE, format!("{name} is {text:?}, which is not a number")))
}
