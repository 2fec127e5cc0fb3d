//! The kernels that a device has loaded, indexed by the key of their arguments.
//!
//! Every launch looks its kernel up here. When the table is full, the least recently used kernel is dropped.
//!
//! Locking the table and counting a reference to a kernel would be half of a small launch's time. So the kernels that were
//! used last also stand in *slots*, and a launch borrows its kernel's slot with a single atomic instruction.

use std::hash::BuildHasher;
use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError, RwLock};

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use try_lock::{Locked, TryLock};

use crate::backend::Executable;
use crate::base::{Result, lock};

/// The size of the table unless `kernels=` sets another. It is far more than any simulator needs.
pub(crate) const DEFAULT_LIMIT: usize = 4096;
const SLOTS: usize = 64;

pub(crate) struct Entry {
    key: Box<[u64]>,
    kernel: Arc<dyn Executable>,
    last_used: AtomicU64,
}

/// A kernel that stays loaded while a launch uses it.
pub(crate) enum Borrowed<'a> {
    Slot(Locked<'a, Option<Arc<Entry>>>),
    Counted(Arc<dyn Executable>),
}

impl Deref for Borrowed<'_> {
    type Target = Arc<dyn Executable>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        match self {
            Self::Slot(slot) => &slot.as_ref().expect("a borrowed slot is filled").kernel,
            Self::Counted(kernel) => kernel,
        }
    }
}

/// A table of loaded kernels that many threads can use at once.
pub(crate) struct LoadedKernels {
    limit: usize,
    loaded: RwLock<FxHashMap<Box<[u64]>, Arc<Entry>>>,
    /// Each kernel has one possible slot. A thread that finds it in use goes to the table.
    slots: [TryLock<Option<Arc<Entry>>>; SLOTS],
    /// The keys that some thread is compiling. Other threads that need such a kernel wait, instead of compiling it too.
    underway: Mutex<FxHashSet<Box<[u64]>>>,
    /// Wakes those threads when a compilation ends.
    ended: Condvar,
}

/// A guard that marks a compilation as ended, even if it panics.
struct Underway<'a>(&'a LoadedKernels, &'a [u64]);

impl Drop for Underway<'_> {
    fn drop(&mut self) {
        lock(&self.0.underway).remove(self.1);
        self.0.ended.notify_all();
    }
}

impl LoadedKernels {
    pub fn new(limit: usize) -> Self {
        let slots = std::array::from_fn(|_| TryLock::new(None));
        Self { limit, loaded: RwLock::default(), slots, underway: Mutex::default(), ended: Condvar::new() }
    }

    #[inline]
    fn slot(&self, key: &[u64]) -> Option<Locked<'_, Option<Arc<Entry>>>> {
        let hash = key.iter().fold(0u64, |hash, &word| hash.rotate_left(7) ^ word);
        self.slots[FxBuildHasher.hash_one(hash) as usize % SLOTS].try_lock()
    }

    /// Returns the kernel with this key, if it is loaded. `now` is any count that grows with time.
    #[inline]
    pub fn get(&self, key: &[u64], now: u64) -> Option<Borrowed<'_>> {
        let slot = self.slot(key);
        // The key has just been written word by word, so `memcmp`'s wide loads would wait for those stores.
        if let Some(Some(entry)) = slot.as_deref()
            && entry.key.iter().eq(key)
        {
            entry.last_used.store(now, Relaxed);
            return slot.map(Borrowed::Slot);
        }
        let entry = self.in_table(key, now)?;
        let kernel = entry.kernel.clone();
        if let Some(mut slot) = slot {
            *slot = Some(entry);
        }
        Some(Borrowed::Counted(kernel))
    }

    fn in_table(&self, key: &[u64], now: u64) -> Option<Arc<Entry>> {
        let loaded = self.loaded.read().unwrap_or_else(PoisonError::into_inner);
        loaded.get(key).inspect(|entry| entry.last_used.store(now, Relaxed)).cloned()
    }

    /// Returns the kernel with this key. If no thread has loaded it or is loading it, this calls `load`.
    pub fn get_or_load(
        &self,
        key: &[u64],
        now: u64,
        load: impl FnOnce() -> Result<Arc<dyn Executable>>,
    ) -> Result<Arc<dyn Executable>> {
        let mut underway = (self.ended.wait_while(lock(&self.underway), |underway| underway.contains(key)))
            .unwrap_or_else(PoisonError::into_inner);
        if let Some(entry) = self.in_table(key, now) {
            return Ok(entry.kernel.clone());
        }
        underway.insert(key.into());
        drop(underway);
        let _underway = Underway(self, key);
        let kernel = load()?;
        let mut loaded = self.loaded.write().unwrap_or_else(PoisonError::into_inner);
        if loaded.len() >= self.limit
            && let Some(oldest) =
                loaded.iter().min_by_key(|(_, entry)| entry.last_used.load(Relaxed)).map(|it| it.0.clone())
        {
            loaded.remove(&oldest);
            // A slot that is in use keeps its kernel until the next one takes its place.
            if let Some(mut slot) = self.slot(&oldest) {
                slot.take_if(|entry| entry.key == oldest);
            }
        }
        let entry = Entry { key: key.into(), kernel: kernel.clone(), last_used: AtomicU64::new(now) };
        loaded.insert(key.into(), Arc::new(entry));
        Ok(kernel)
    }
}
