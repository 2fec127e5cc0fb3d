//! Exported functions that only tests call.

pub use stand_in_common::calls::{stand_in_calls, stand_in_fail_next};

use crate::runtime::lock;

/// The bytes that `hipMalloc` gave and `hipFree` has not taken back.
#[unsafe(no_mangle)]
pub extern "C" fn stand_in_live_bytes() -> u64 {
    lock().as_ref().map_or(0, |device| device.memory.live_bytes() as u64)
}

/// The modules that were loaded and not unloaded.
#[unsafe(no_mangle)]
pub extern "C" fn stand_in_live_modules() -> u64 {
    lock().as_ref().map_or(0, |device| device.live_modules() as u64)
}
