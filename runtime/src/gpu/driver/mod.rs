//! The little that is needed of NVIDIA's driver or of AMD's. Every method may be called from any thread.
//!
//! The unsafe ones need addresses that are live until the work has run, with as many bytes behind them as are
//! touched, and functions with the parameters that are given.

/// Calls a function of the table, with the device current. It is unsafe.
macro_rules! call {
    ($driver:expr, $function:ident($($argument:expr),*)) => {
        call!($driver, $function($($argument),*), or 0).map(drop)
    };
    // It gives `false`, and no error, for this one result.
    ($driver:expr, $function:ident($($argument:expr),*), or $tolerated:expr) => {
        $driver.call($driver.api.$function, $tolerated, |function| function($($argument),*))
    };
}

mod api;
mod code;
mod cuda;
mod graphs;
mod hip;
mod memory;
mod streams;

use std::ffi::c_int;
use std::sync::Arc;

use quadrille_codegen::GpuTarget;

use self::api::{Api, Entry};
pub(super) use self::code::{Grid, Module};
pub(super) use self::graphs::{Chain, DriverGraph};
pub(super) use self::memory::Pinned;
pub(super) use self::streams::{DriverEvent, DriverStream};
use crate::{Error, Limits, Result};

/// Something in a driver.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Handle(pub usize);

enum Vendor {
    Cuda(cuda::Context),
    /// The number of the device.
    Hip(c_int),
}

/// One open GPU.
pub(super) struct Driver {
    api: &'static Api,
    vendor: Vendor,
    pub facts: Facts,
}

/// What a GPU says of itself.
pub(super) struct Facts {
    pub target: GpuTarget,
    pub limits: Limits,
    pub memory_bytes: usize,
    /// Its multiprocessors, or compute units.
    pub processors: u32,
    /// The threads that one of those can hold.
    pub resident_threads: u32,
}

impl Driver {
    /// Opens a GPU of the kind `cuda` or `hip`, or says why it cannot be used.
    pub fn open(kind: &str, ordinal: usize) -> Result<Self, String> {
        if kind == "cuda" { cuda::open(ordinal) } else { hip::open(ordinal) }
    }

    /// Whether the other can share events and copy memory with it.
    pub fn is_peer(&self, other: &Self) -> bool {
        std::ptr::eq(self.api, other.api)
    }

    /// For code that calls the driver itself.
    #[cfg(feature = "raw")]
    pub fn make_current(&self) -> Result<()> {
        self.call(Entry("making the device current", Some(())), 0, |()| 0).map(drop)
    }

    fn call<F>(
        &self,
        Entry(name, function): Entry<F>,
        tolerated: c_int,
        call: impl FnOnce(F) -> c_int,
    ) -> Result<bool> {
        let name = name.trim_end_matches("_v2");
        let function = function.ok_or_else(|| Error::system(name, "the driver has no such function: update it"))?;
        let bound = match &self.vendor {
            Vendor::Cuda(context) => context.bind(),
            &Vendor::Hip(device) => hip::bind(self.api, device),
        };
        match (if bound == 0 { call(function) } else { bound }, &self.vendor) {
            (0, _) => Ok(true),
            (status, _) if status == tolerated => Ok(false),
            (status, Vendor::Cuda(_)) => Err(Error::system(name, cuda::reason(status))),
            (status, Vendor::Hip(_)) => Err(Error::system(name, hip::reason(status))),
        }
    }
}

/// The ordinal, unless it is past the GPUs that there are.
fn checked(ordinal: usize, count: c_int) -> Result<c_int, String> {
    c_int::try_from(ordinal).ok().filter(|&ordinal| ordinal < count).ok_or_else(|| match count {
        ..=0 => "the driver found no GPU".to_owned(),
        1 => "the driver found one GPU, number 0".to_owned(),
        _ => format!("the driver found {count} GPUs, numbered from 0"),
    })
}

/// A handle that is destroyed when this is dropped.
struct Owned {
    driver: Arc<Driver>,
    handle: Handle,
    destroy: Entry<unsafe extern "C" fn(Handle) -> c_int>,
}

impl Owned {
    /// `create` must leave a handle that `destroy` takes.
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
