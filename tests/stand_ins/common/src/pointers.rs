//! The pointers that callers pass, any of which may be null.

use std::ffi::{CStr, c_char};
use std::mem::MaybeUninit;
use std::ptr;

use crate::status::{Failure, INVALID_VALUE, Result};

/// A pointer to a result.
pub type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;

/// The failure for a null pointer.
pub fn null() -> Failure {
    Failure::new(INVALID_VALUE, "a pointer is null")
}

/// Makes the value only if it has somewhere to go.
pub fn put<T>(out: Out<T>, value: impl FnOnce() -> Result<T>) -> Result<()> {
    out.ok_or_else(null)?.write(value()?);
    Ok(())
}

/// The text behind a pointer.
///
/// # Safety
/// The pointer is null or a C string that outlives the result.
pub unsafe fn string<'a>(pointer: *const c_char) -> Result<&'a CStr> {
    // SAFETY: as the caller promises.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }).ok_or_else(null)
}

/// The items behind a pointer.
///
/// # Safety
/// The pointer is null, or to `len` items that outlive the result.
pub unsafe fn items<'a, T>(pointer: *const T, len: usize) -> Result<&'a [T]> {
    match len {
        0 => Ok(&[]),
        _ if pointer.is_null() => Err(null()),
        // SAFETY: as the caller promises.
        _ => Ok(unsafe { std::slice::from_raw_parts(pointer, len) }),
    }
}

/// Copies bytes.
///
/// # Safety
/// Each pointer is null or valid for `size` bytes, and they do not overlap.
pub unsafe fn copy(from: *const u8, to: *mut u8, size: usize) -> Result<()> {
    if size > 0 {
        if from.is_null() || to.is_null() {
            return Err(null());
        }
        // SAFETY: as the caller promises.
        unsafe { ptr::copy_nonoverlapping(from, to, size) };
    }
    Ok(())
}
