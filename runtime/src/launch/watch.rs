//! Tells the tapes of a device about what happens to their arrays behind their backs.
//!
//! A tape keeps no borrow of an array, and copies one only when it is about to change. So every write goes through
//! [`Watchers`] first, if a tape has ever met the array. For any other array that costs one test.

use std::ops::Deref;
use std::sync::{Arc, Mutex, Weak};

use smallvec::SmallVec;

use crate::base::{Caller, Result, lock};
use crate::compile::Kernel;
use crate::launch::{Arguments, ArrayStorage, Device};
use crate::memory::Allocation;

/// Some bytes of an array, as runs of equal length at regular distances.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub start: usize,
    pub count: usize,
    /// The length of each run.
    pub bytes: usize,
    /// The distance from the start of one run to the start of the next.
    pub stride: usize,
}

impl Span {
    pub fn one(start: usize, bytes: usize) -> Self {
        Self { start, count: 1, bytes, stride: bytes }
    }
}

/// A write that is no launch.
#[derive(Clone, Copy)]
pub(crate) enum Write<'a> {
    /// All the bytes become zeros.
    Zeros,
    /// These bytes, or else all, get values from the host.
    Constants(Option<&'a [Span]>),
    /// The array becomes a copy of this one.
    Copy(&'a ArrayStorage),
    /// This call may do anything to the array. It may use another array for that.
    Unknown(&'static str, Option<&'a ArrayStorage>),
}

impl Write<'_> {
    /// Returns the array that the new values come from, if there is one.
    pub fn source(&self) -> Option<&ArrayStorage> {
        match *self {
            Self::Copy(source) | Self::Unknown(_, Some(source)) => Some(source),
            _ => None,
        }
    }
}

/// Something that has to hear of writes.
pub(crate) trait Watcher: Send + Sync {
    /// Hears of a launch on another launcher.
    fn before_launch(&self, kernel: &Kernel, arguments: &mut Arguments<'_>) -> Result<()>;
    fn before_write(&self, array: &ArrayStorage, write: &Write, caller: Caller) -> Result<()>;
    /// Hears that an array is being dropped. The watcher can keep its `memory`, if that is given.
    fn dropped(&self, array: &ArrayStorage, memory: Option<&Arc<OwnedMemory>>);
}

/// The watchers of one device.
#[derive(Default)]
pub(crate) struct Watchers(Mutex<Vec<Weak<dyn Watcher>>>);

impl Watchers {
    pub fn add(&self, watcher: Weak<dyn Watcher>) {
        let mut all = lock(&self.0);
        all.retain(|own| own.strong_count() > 0);
        all.push(watcher);
    }

    fn alive(&self) -> SmallVec<[Arc<dyn Watcher>; 2]> {
        lock(&self.0).iter().filter_map(Weak::upgrade).collect()
    }

    /// Tells each watcher but the `launcher` of a launch. It does so once for each call.
    #[cold]
    pub fn before_launch(
        &self,
        launcher: Option<&dyn Watcher>,
        kernel: &Kernel,
        arguments: &mut Arguments<'_>,
    ) -> Result<()> {
        arguments.is_watched = false;
        let is_other = |own: &Arc<dyn Watcher>| launcher.is_none_or(|launcher| !std::ptr::addr_eq(&**own, launcher));
        self.alive().into_iter().filter(is_other).try_for_each(|watcher| watcher.before_launch(kernel, arguments))
    }

    pub fn before_write(&self, array: &ArrayStorage, write: &Write, caller: Caller) -> Result<()> {
        self.alive().iter().try_for_each(|watcher| watcher.before_write(array, write, caller))
    }

    pub fn dropped(&self, array: &ArrayStorage, memory: Option<&Arc<OwnedMemory>>) {
        self.alive().iter().for_each(|watcher| watcher.dropped(array, memory));
    }
}

/// A device's memory that belongs to no array, and is freed when this is dropped.
pub(crate) struct OwnedMemory {
    device: Device,
    memory: Allocation,
}

impl OwnedMemory {
    /// Allocates `bytes`, which are zeros if the memory `is_cleared`.
    pub fn new(device: &Device, bytes: usize, is_cleared: bool, caller: Caller) -> Result<Self> {
        let backend = device.backend();
        let memory =
            if is_cleared { backend.allocate(bytes, caller) } else { backend.allocate_unspecified(bytes, caller) }?;
        device.heap().now_in_use(bytes);
        Ok(Self { device: device.clone(), memory })
    }

    /// # Safety
    /// The memory came from the device's back end and counts as in use. Nothing else frees it.
    pub unsafe fn adopt(device: &Device, memory: Allocation) -> Self {
        Self { device: device.clone(), memory }
    }
}

impl Deref for OwnedMemory {
    type Target = Allocation;

    fn deref(&self) -> &Allocation {
        &self.memory
    }
}

impl Drop for OwnedMemory {
    fn drop(&mut self) {
        self.device.heap().no_longer_in_use(self.memory.bytes);
        // SAFETY: the memory came from this back end, and is not used again.
        unsafe { self.device.backend().free(&self.memory, None) };
    }
}
