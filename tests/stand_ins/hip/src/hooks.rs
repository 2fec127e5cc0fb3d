//! Exported functions that only tests call.

pub use stand_in_common::calls::{stand_in_calls, stand_in_fail_next, stand_in_waits};

use crate::runtime::lock;

/// The bytes that `hipMalloc` gave and `hipFree` has not taken back.
#[unsafe(no_mangle)]
pub extern "C" fn stand_in_live_bytes() -> u64 {
    lock().gpus.values().map(|device| device.memory.live_bytes() as u64).sum()
}

/// The modules that were loaded and not unloaded.
#[unsafe(no_mangle)]
pub extern "C" fn stand_in_live_modules() -> u64 {
    lock().gpus.values().map(|device| device.live_modules() as u64).sum()
}

/// The streams, events, graphs and pinned allocations that have not been destroyed.
#[unsafe(no_mangle)]
pub extern "C" fn stand_in_live_handles() -> u64 {
    lock().live_handles() as u64
}

/// The launches and replays that are enqueued, and that nothing has needed yet.
#[unsafe(no_mangle)]
pub extern "C" fn stand_in_queued() -> u64 {
    lock().queued() as u64
}

/// The copies between two devices that went through the host, because peer access was not enabled.
#[unsafe(no_mangle)]
pub extern "C" fn stand_in_copies_through_host() -> u64 {
    lock().copies_through_host()
}
