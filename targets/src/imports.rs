//! The functions that CPU code can call. LLVM calls one where the target has no instruction for an operation.
//!
//! They are listed here, and not looked up in the process, because a program need not have loaded the maths library. Each of
//! them has one exact result, so the library's version does not matter.

use std::ffi::{c_int, c_void};

unsafe extern "C" {
    fn memcpy(to: *mut c_void, from: *const c_void, bytes: usize) -> *mut c_void;
    fn memmove(to: *mut c_void, from: *const c_void, bytes: usize) -> *mut c_void;
    fn memset(to: *mut c_void, byte: c_int, bytes: usize) -> *mut c_void;
}

/// Returns the address of the C library's function that has this name, or of one that does the same.
pub fn import_address(name: &str) -> Option<usize> {
    macro_rules! maths {
        ($($function:ident($($x:ident),*) = $result:expr;)*) => {$({
            extern "C" fn double($($x: f64),*) -> f64 { $result }
            extern "C" fn single($($x: f32),*) -> f32 { $result }
            match name.strip_prefix(stringify!($function)) {
                Some("") => return Some(double as *const () as usize),
                Some("f") => return Some(single as *const () as usize),
                _ => {}
            }
        })*};
    }
    maths! {
        ceil(x) = x.ceil();
        floor(x) = x.floor();
        fma(x, y, z) = x.mul_add(y, z);
        fmax(x, y) = x.max(y);
        fmin(x, y) = x.min(y);
        fmod(x, y) = x % y;
        nearbyint(x) = x.round_ties_even();
        rint(x) = x.round_ties_even();
        round(x) = x.round();
        roundeven(x) = x.round_ties_even();
        sqrt(x) = x.sqrt();
        trunc(x) = x.trunc();
    }
    let function = match name {
        "memcpy" => memcpy as *const (),
        "memmove" => memmove as *const (),
        "memset" => memset as *const (),
        _ => return None,
    };
    Some(function as usize)
}
