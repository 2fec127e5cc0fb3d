//! A thin wrapper over the part of CUDA, HIP and Vulkan that Quadrille needs. It hides the differences between
//! them from the rest of the back end. Every method may be called from any thread.
//!
//! The unsafe methods share their conditions. Each address must stay live until the work has run, and have as many
//! bytes behind it as the work touches. Each function must be given the parameters that it declares.

/// Calls a function of a [`Table`] with the GPU current, and converts its result. It needs an `unsafe` block.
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
mod calls;
mod code;
mod cuda;
mod current;
mod graphs;
mod hip;
mod library;
mod memory;
mod streams;
mod table;
mod vulkan;

use std::ffi::c_int;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use quadrille_targets::GpuTarget;

use self::api::Api;
use self::calls::{Calls, Object};
pub(super) use self::code::{LaunchConfig, Module};
pub(super) use self::graphs::{Chain, DriverGraph};
pub(super) use self::memory::Pinned;
pub(super) use self::streams::{DriverEvent, DriverStream};
use self::table::{Table, VendorDevice};
use crate::base::{Error, Result, Spec};
use crate::compile::Limits;

/// The driver's handle of a stream, an event, a module, a function, a graph or a context.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Handle(pub usize);

/// The interface through which a GPU is run.
enum Interface {
    /// CUDA or HIP, whose functions are alike.
    Table(Table),
    Vulkan(Box<vulkan::Gpu>),
}

/// The driver's side of one open GPU.
pub(super) struct Driver {
    interface: Interface,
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
    /// What its name shows in brackets: its architecture, or the name that Vulkan gives it.
    pub model: String,
    pub target: GpuTarget,
    pub limits: Limits,
    pub memory_bytes: usize,
    /// The number of multiprocessors, which AMD calls compute units.
    pub processors: u32,
    /// The most threads that one multiprocessor can hold.
    pub resident_threads: u32,
}

impl Driver {
    fn new(interface: Interface, info: GpuInfo) -> Self {
        Self { interface, info, peers: Mutex::default() }
    }

    /// Opens a GPU of the kind `cuda`, `hip` or `vulkan`, or says why it cannot be used.
    /// `choose` takes the number of GPUs, and returns the number of the one to open.
    pub fn open(spec: &Spec, choose: impl FnOnce(usize) -> usize) -> Result<Self, OpenError> {
        match spec.name.as_str() {
            "cuda" => cuda::open(choose),
            "hip" => hip::open(choose),
            _ => vulkan::open(spec, choose),
        }
    }

    #[inline]
    fn calls(&self) -> &dyn Calls {
        match &self.interface {
            Interface::Table(table) => table,
            Interface::Vulkan(gpu) => &**gpu,
        }
    }

    /// Returns the table of functions, for what only CUDA and HIP can do.
    #[inline]
    fn table(&self) -> Option<&Table> {
        if let Interface::Table(table) = &self.interface { Some(table) } else { None }
    }

    /// Does what [`Driver::table`] does, and names the `action` in an error.
    fn table_for(&self, action: &str) -> Result<&Table> {
        self.table().ok_or_else(|| Error::system(action, "Vulkan cannot do that"))
    }

    /// Returns whether the other GPU is this one or has the same table, so that the two can share events and copy memory.
    pub fn is_peer(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
            || self.table().zip(other.table()).is_some_and(|(own, other)| std::ptr::eq(own.api, other.api))
    }

    /// Returns where a Vulkan device keeps whether it fuses `Fma`, once that is known.
    pub fn fuses(&self) -> Option<&OnceLock<bool>> {
        if let Interface::Vulkan(gpu) = &self.interface { Some(gpu.fuses()) } else { None }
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
    kind: Object,
}

impl Owned {
    /// Takes over a handle that the driver has just made.
    fn new(driver: &Arc<Driver>, kind: Object, handle: Handle) -> Self {
        Self { driver: driver.clone(), handle, kind }
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the handle is this value's own.
        let _ = unsafe { self.driver.calls().destroy(self.kind, self.handle) };
    }
}
