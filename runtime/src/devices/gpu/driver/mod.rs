//! A thin wrapper over the part of NVIDIA's and AMD's drivers that Quadrille needs. It hides the differences between
//! the two from the rest of the back end. Every method may be called from any thread.
//!
//! The unsafe methods share their conditions. Each address must stay live until the work has run, and have as many
//! bytes behind it as the work touches. Each function must be given the parameters that it declares.

/// Calls a function of the driver's table with the GPU current, and converts its result. It needs an `unsafe` block.
macro_rules! call {
    ($driver:expr, $function:ident($($argument:expr),*)) => {
        call!($driver, $function($($argument),*), or 0).map(drop)
    };
    // In this form, the result `$tolerated` gives `Ok(false)` instead of an error, and success gives `Ok(true)`.
    ($driver:expr, $function:ident($($argument:expr),*), or $tolerated:expr) => {
        $driver.call($driver.api.$function, $tolerated, |function| function($($argument),*))
    };
}

mod api;
mod code;
mod cuda;
mod current;
mod graphs;
mod hip;
mod library;
mod memory;
mod streams;

use std::ffi::c_int;
use std::sync::{Arc, Mutex, Weak};

use quadrille_targets::GpuTarget;

use self::api::{Api, Entry};
pub(super) use self::code::{LaunchConfig, Module};
pub(super) use self::graphs::{Chain, DriverGraph};
pub(super) use self::memory::Pinned;
pub(super) use self::streams::{DriverEvent, DriverStream};
use crate::base::{Error, Result};
use crate::compile::Limits;

/// The result code with which both drivers report that the device has too little memory.
const OUT_OF_MEMORY: c_int = 2;

/// The driver's handle of a stream, an event, a module, a function, a graph or a context.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Handle(pub usize);

/// How the vendor's driver identifies a GPU.
enum VendorDevice {
    Cuda(cuda::Context),
    /// HIP identifies a device by its number.
    Hip(c_int),
}

/// The driver's side of one open GPU.
pub(super) struct Driver {
    /// The name that messages use, such as `cuda:0`.
    name: String,
    api: &'static Api,
    vendor: VendorDevice,
    pub info: GpuInfo,
    /// The GPUs whose memory this one has been asked to reach directly.
    peers: Mutex<Vec<Weak<Self>>>,
}

/// Why a GPU cannot be opened.
#[derive(Clone)]
pub(super) struct OpenError {
    pub reason: String,
    /// Whether there is no such driver or GPU. Otherwise there is one, which cannot be used.
    pub is_absent: bool,
}

impl OpenError {
    fn absent(reason: String) -> Self {
        Self { reason, is_absent: true }
    }

    pub fn broken(reason: String) -> Self {
        Self { reason, is_absent: false }
    }
}

/// The properties that the driver reports for a GPU.
pub(super) struct GpuInfo {
    pub target: GpuTarget,
    pub limits: Limits,
    pub memory_bytes: usize,
    /// The number of multiprocessors, which AMD calls compute units.
    pub processors: u32,
    /// The most threads that one multiprocessor can hold.
    pub resident_threads: u32,
}

impl Driver {
    fn new(name: String, api: &'static Api, vendor: VendorDevice, info: GpuInfo) -> Self {
        Self { name, api, vendor, info, peers: Mutex::default() }
    }

    /// Opens a GPU of the kind `cuda` or `hip`, or says why it cannot be used.
    /// `choose` takes the number of GPUs, and returns the number of the one to open.
    pub fn open(kind: &str, choose: impl FnOnce(usize) -> usize) -> Result<Self, OpenError> {
        if kind == "cuda" { cuda::open(choose) } else { hip::open(choose) }
    }

    /// Returns whether the other GPU has the same driver, so that the two can share events and copy memory.
    pub fn is_peer(&self, other: &Self) -> bool {
        std::ptr::eq(self.api, other.api)
    }

    /// Implements `call!`. Returns `false` if the function's result is `tolerated`.
    fn call<F>(
        &self,
        Entry(name, function): Entry<F>,
        tolerated: c_int,
        call: impl FnOnce(F) -> c_int,
    ) -> Result<bool> {
        let name = || name.trim_end_matches("_v2");
        let function = function.ok_or_else(|| Error::system(name(), "the driver has no such function: update it"))?;
        let _current = self.make_current()?;
        match call(function) {
            0 => Ok(true),
            status => {
                hip::forget_error(self.api, status);
                if status == tolerated { Ok(false) } else { Err(self.failure(name(), status)) }
            }
        }
    }

    /// Converts a result code to an error.
    fn failure(&self, action: &str, status: c_int) -> Error {
        match self.vendor {
            _ if status == OUT_OF_MEMORY => Error::out_of_memory(&self.name, 0),
            VendorDevice::Cuda(_) => Error::system(action, cuda::reason(self.api, status)),
            VendorDevice::Hip(_) => Error::system(action, hip::reason(status)),
        }
    }
}

/// Returns the number of the GPU that is chosen among `count`, in the driver's type. It fails if there is no such GPU.
fn checked(choose: impl FnOnce(usize) -> usize, count: c_int) -> Result<c_int, OpenError> {
    c_int::try_from(choose(count.max(1) as usize)).ok().filter(|&ordinal| ordinal < count).ok_or_else(|| {
        OpenError::absent(match count {
            ..=0 => "the driver found no GPU".to_owned(),
            1 => "the driver found one GPU, number 0".to_owned(),
            _ => format!("the driver found {count} GPUs, numbered from 0"),
        })
    })
}

/// A driver's handle that is destroyed when this value is dropped.
struct Owned {
    driver: Arc<Driver>,
    handle: Handle,
    destroy: Entry<unsafe extern "C" fn(Handle) -> c_int>,
}

impl Owned {
    /// Creates a handle. `create` must write a handle that `destroy` accepts.
    unsafe fn new(
        driver: &Arc<Driver>,
        destroy: Entry<unsafe extern "C" fn(Handle) -> c_int>,
        create: impl FnOnce(*mut Handle) -> Result<()>,
    ) -> Result<Self> {
        let mut handle = Handle::default();
        create(&raw mut handle).map(|()| Self { driver: driver.clone(), handle, destroy })
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the handle is this value's own.
        let _ = self.driver.call(self.destroy, 0, |destroy| unsafe { destroy(self.handle) });
    }
}
