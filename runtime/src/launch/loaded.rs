//! The kernels that a device has loaded, indexed by the key of their arguments.
//!
//! Every launch looks its kernel up here. When the table is full, the least recently used kernel is dropped.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError, RwLock};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::backend::Executable;
use crate::base::{Result, lock};

/// The size of the table unless `kernels=` sets another. It is far more than any simulator needs.
pub(crate) const DEFAULT_LIMIT: usize = 4096;

struct Entry {
    kernel: Arc<dyn Executable>,
    last_used: AtomicU64,
}

/// A table of loaded kernels that many threads can use at once.
pub(crate) struct LoadedKernels {
    limit: usize,
    loaded: RwLock<FxHashMap<Box<[u64]>, Entry>>,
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
        Self { limit, loaded: RwLock::default(), underway: Mutex::default(), ended: Condvar::new() }
    }

    /// Returns the kernel with this key, if it is loaded. `now` is any count that grows with time.
    #[inline]
    pub fn get(&self, key: &[u64], now: u64) -> Option<Arc<dyn Executable>> {
        let loaded = self.loaded.read().unwrap_or_else(PoisonError::into_inner);
        let entry = loaded.get(key)?;
        entry.last_used.store(now, Relaxed);
        Some(entry.kernel.clone())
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
        if let Some(kernel) = self.get(key, now) {
            return Ok(kernel);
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
        }
        loaded.insert(key.into(), Entry { kernel: kernel.clone(), last_used: AtomicU64::new(now) });
        Ok(kernel)
    }
}
