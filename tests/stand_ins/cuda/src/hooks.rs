//! Exported functions that only tests call. A function's name may be given with or without its `_v2`.

use std::ffi::{CStr, c_char};

use crate::driver::lock;

/// How often a driver function has been called, whether or not it failed.
///
/// # Safety
/// `name` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stand_in_calls(name: *const c_char) -> u64 {
    // SAFETY: as the caller promises.
    lock().record(&unsafe { CStr::from_ptr(name) }.to_string_lossy()).calls
}

/// Makes the next call of a driver function, on any thread, do nothing and return `code`.
///
/// # Safety
/// `name` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stand_in_fail_next(name: *const c_char, code: u32) {
    // SAFETY: as the caller promises.
    lock().record(&unsafe { CStr::from_ptr(name) }.to_string_lossy()).fail_next = Some(code);
}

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
