//! Exported functions that only tests call.

pub use stand_in_common::calls::{stand_in_calls, stand_in_fail_next};

use crate::driver::lock;

/// The bytes that `cuMemAlloc` gave and `cuMemFree` has not taken back, even if their context is gone.
#[unsafe(no_mangle)]
pub extern "C" fn stand_in_live_bytes() -> u64 {
    lock().live_bytes() as u64
}

/// The modules that were loaded and not unloaded, even if their context is gone.
#[unsafe(no_mangle)]
pub extern "C" fn stand_in_live_modules() -> u64 {
    lock().live_modules() as u64
}
