//! The hooks of the stand-in drivers.

use std::ffi::{CStr, c_char};
use std::sync::LazyLock;

use libloading::Library;

pub struct StandIn(Library);

pub static CUDA: LazyLock<StandIn> = LazyLock::new(|| StandIn::load("libcuda.so.1"));
pub static HIP: LazyLock<StandIn> = LazyLock::new(|| StandIn::load("libamdhip64.so.7"));

impl StandIn {
    pub fn load(name: &str) -> Self {
        // SAFETY: loading a driver runs only its own initialisers.
        Self(unsafe { Library::new(name) }.expect("the stand-in is on the path"))
    }

    pub fn calls(&self, function: &CStr) -> u64 {
        // SAFETY: that is the hook's signature.
        unsafe { self.0.get::<extern "C" fn(*const c_char) -> u64>("stand_in_calls").unwrap()(function.as_ptr()) }
    }

    pub fn fail_next(&self, function: &CStr, code: u32) {
        // SAFETY: that is the hook's signature.
        unsafe {
            self.0.get::<extern "C" fn(*const c_char, u32)>("stand_in_fail_next").unwrap()(function.as_ptr(), code)
        }
    }

    /// Returns one of the driver's own functions.
    ///
    /// # Safety
    /// `F` is its type.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> F {
        // SAFETY: as the caller promises.
        *unsafe { self.0.get(name) }.unwrap()
    }

    /// What the hook `stand_in_NAME` counts.
    pub fn count(&self, name: &str) -> u64 {
        // SAFETY: that is the hooks' signature.
        unsafe { self.0.get::<extern "C" fn() -> u64>(format!("stand_in_{name}")).unwrap()() }
    }

    /// The bytes, the modules and the other handles that it holds.
    pub fn held(&self) -> [u64; 3] {
        ["live_bytes", "live_modules", "live_handles"].map(|name| self.count(name))
    }
}

/// A kind of device, its stand-in, and what that calls each function.
pub fn both<const N: usize>(
    names: [[&'static CStr; 2]; N],
) -> [(&'static str, &'static StandIn, [&'static CStr; N]); 2] {
    [("cuda", &CUDA, names.map(|name| name[0])), ("hip", &HIP, names.map(|name| name[1]))]
}
