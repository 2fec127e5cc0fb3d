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
use crate::statistics::SLOTS;

/// The size of the table unless `kernels=` sets another. It is far more than any simulator needs.
pub(crate) const DEFAULT_LIMIT: usize = 4096;

pub(crate) struct Entry {
    key: Box<[u64]>,
    kernel: Arc<dyn Executable>,
    last_used: AtomicU64,
}

/// A kernel that stays loaded while a launch uses it.
pub(crate) enum Borrowed<'a> {
    /// The number of its slot, and the slot.
    Slot(usize, Locked<'a, Option<Arc<Entry>>>),
    Counted(Arc<dyn Executable>),
}

impl Borrowed<'_> {
    /// Returns the number of the slot that the launch has to itself, if it has one.
    #[inline]
    pub fn slot(&self) -> Option<usize> {
        if let Self::Slot(number, _) = *self { Some(number) } else { None }
    }
}

impl Deref for Borrowed<'_> {
    type Target = Arc<dyn Executable>;

    #[inline]
    fn deref(&self) -> &Self::Target {
        match self {
            Self::Slot(_, slot) => &slot.as_ref().expect("a borrowed slot is filled").kernel,
            Self::Counted(kernel) => kernel,
        }
    }
}

/// A table of loaded kernels that many threads can use at once.
pub(crate) struct LoadedKernels {
    limit: usize,
    /// A count that grows with each use of a kernel. Threads may lose each other's steps, which does no harm.
    clock: AtomicU64,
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
        Self {
            limit,
            clock: AtomicU64::new(0),
            loaded: RwLock::default(),
            slots,
            underway: Mutex::default(),
            ended: Condvar::new(),
        }
    }

    #[inline]
    fn slot_of(key: &[u64]) -> usize {
        let hash = key.iter().fold(0u64, |hash, &word| hash.rotate_left(7) ^ word);
        FxBuildHasher.hash_one(hash) as usize % SLOTS
    }

    #[inline]
    fn tick(&self) -> u64 {
        let now = self.clock.load(Relaxed) + 1;
        self.clock.store(now, Relaxed);
        now
    }

    /// Returns the kernel with this key, if it is loaded.
    #[inline(always)]
    pub fn get(&self, key: &[u64]) -> Option<Borrowed<'_>> {
        let number = Self::slot_of(key);
        let slot = self.slots[number].try_lock();
        // The key has just been written word by word, so `memcmp`'s wide loads would wait for those stores.
        if let Some(Some(entry)) = slot.as_deref()
            && entry.key.iter().eq(key)
        {
            entry.last_used.store(self.tick(), Relaxed);
            return slot.map(|slot| Borrowed::Slot(number, slot));
        }
        self.fill(slot, key).map(Borrowed::Counted)
    }

    /// Returns a kernel from the table, and puts it in its `slot` if that is free.
    #[cold]
    fn fill(&self, slot: Option<Locked<'_, Option<Arc<Entry>>>>, key: &[u64]) -> Option<Arc<dyn Executable>> {
        let entry = self.in_table(key)?;
        let kernel = entry.kernel.clone();
        if let Some(mut slot) = slot {
            *slot = Some(entry);
        }
        Some(kernel)
    }

    fn in_table(&self, key: &[u64]) -> Option<Arc<Entry>> {
        let loaded = self.loaded.read().unwrap_or_else(PoisonError::into_inner);
        loaded.get(key).inspect(|entry| entry.last_used.store(self.tick(), Relaxed)).cloned()
    }

    /// Returns the kernel with this key. If no thread has loaded it or is loading it, this calls `load`.
    pub fn get_or_load(
        &self,
        key: &[u64],
        load: impl FnOnce() -> Result<Arc<dyn Executable>>,
    ) -> Result<Arc<dyn Executable>> {
        let mut underway = (self.ended.wait_while(lock(&self.underway), |underway| underway.contains(key)))
            .unwrap_or_else(PoisonError::into_inner);
        if let Some(entry) = self.in_table(key) {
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
            if let Some(mut slot) = self.slots[Self::slot_of(&oldest)].try_lock() {
                slot.take_if(|entry| entry.key == oldest);
            }
        }
        let entry = Entry { key: key.into(), kernel: kernel.clone(), last_used: AtomicU64::new(self.tick()) };
        loaded.insert(key.into(), Arc::new(entry));
        Ok(kernel)
    }
}
