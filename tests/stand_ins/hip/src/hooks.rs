//! Exported functions that only tests call. A function's name may be given with or without its `R0600`.

use std::ffi::{CStr, c_char};

use crate::runtime::lock;

/// How often a function has been called, whether or not it failed.
///
/// # Safety
/// `name` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stand_in_calls(name: *const c_char) -> u64 {
    // SAFETY: as the caller promises.
    lock().record(&unsafe { CStr::from_ptr(name) }.to_string_lossy()).calls
}

/// Makes the next call of a function, on any thread, do nothing and return `code`.
///
/// # Safety
/// `name` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stand_in_fail_next(name: *const c_char, code: u32) {
    // SAFETY: as the caller promises.
    lock().record(&unsafe { CStr::from_ptr(name) }.to_string_lossy()).fail_next = Some(code);
}

/// The bytes that `hipMalloc` gave and `hipFree` has not taken back.
#[unsafe(no_mangle)]
pub extern "C" fn stand_in_live_bytes() -> u64 {
    lock().device.as_ref().map_or(0, |device| device.memory.live_bytes() as u64)
}

/// The modules that were loaded and not unloaded.
#[unsafe(no_mangle)]
pub extern "C" fn stand_in_live_modules() -> u64 {
    lock().device.as_ref().map_or(0, |device| device.live_modules() as u64)
}
