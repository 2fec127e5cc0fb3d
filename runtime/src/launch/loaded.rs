//! The kernels that a device has loaded, by the key of their arguments. Past a limit, the longest unused go.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError, RwLock};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::backend::Executable;
use crate::base::{Result, lock};

/// Far more than any simulator has.
pub(crate) const DEFAULT_LIMIT: usize = 4096;

struct Entry {
    kernel: Arc<dyn Executable>,
    last_used: AtomicU64,
}

pub(crate) struct LoadedKernels {
    limit: usize,
    loaded: RwLock<FxHashMap<Box<[u64]>, Entry>>,
    /// What some thread is compiling. Others that need it wait, rather than compile it too.
    underway: Mutex<FxHashSet<Box<[u64]>>>,
    ended: Condvar,
}

/// Ends a compilation, even one that panics.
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

    /// `now` is any count that grows with time.
    #[inline]
    pub fn get(&self, key: &[u64], now: u64) -> Option<Arc<dyn Executable>> {
        let loaded = self.loaded.read().unwrap_or_else(PoisonError::into_inner);
        let entry = loaded.get(key)?;
        entry.last_used.store(now, Relaxed);
        Some(entry.kernel.clone())
    }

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
