//! What a device keeps count of.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use crate::Result;
use crate::heap::Heap;
use crate::profiler::{Activity, Timeline, Track};
use crate::spec::Spec;
use crate::waits::{self, Caller};

/// What a device has done since it was opened, and the memory that it holds.
///
/// Down to `peak_bytes_in_use`, a program gives the same counts on every device, but for the waits that
/// [`forbid_waits`](crate::forbid_waits) lists as particular to GPUs, and what the disk cache saves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Calls of kernels, on the device, on its streams, and in its graphs.
    pub launches: u64,
    /// Calls that wait for the device, whether or not it had anything left to do.
    pub syncs: u64,
    /// Kernels that LLVM has compiled.
    pub compiles: u64,
    /// Kernels that were loaded from the disk cache instead.
    pub cache_hits: u64,
    /// Arrays that have been made.
    pub allocations: u64,
    /// The bytes of the arrays that there now are.
    pub bytes_in_use: u64,
    /// The most that `bytes_in_use` has been.
    pub peak_bytes_in_use: u64,
    /// How often the driver, or the system, has been asked for memory.
    pub reservations: u64,
    /// What it has given, and `memory=` limits: arrays, freed memory that is kept for reuse, and workspace.
    pub bytes_reserved: u64,
    /// The most that `bytes_reserved` has been.
    pub peak_bytes_reserved: u64,
}

pub(crate) struct Books {
    /// What messages call the device.
    pub name: String,
    pub launches: AtomicU64,
    syncs: AtomicU64,
    pub compiles: AtomicU64,
    pub cache_hits: AtomicU64,
    pub heap: Heap,
    pub timeline: Timeline,
}

impl Books {
    /// `total_bytes` gives what a `memory=` in percent is a share of.
    pub fn new(name: &str, spec: &Spec, total_bytes: impl FnOnce() -> Option<usize>) -> Result<Arc<Self>> {
        let cap = spec.memory.map(|cap| cap.bytes(name, total_bytes)).transpose()?;
        let [launches, syncs, compiles, cache_hits] = Default::default();
        let heap = Heap::new(name, cap);
        let timeline = Timeline::default();
        Ok(Arc::new(Self { name: name.to_owned(), launches, syncs, compiles, cache_hits, heap, timeline }))
    }

    pub fn counters(&self) -> Counters {
        let [launches, syncs, compiles, cache_hits] =
            [&self.launches, &self.syncs, &self.compiles, &self.cache_hits].map(|count| count.load(Relaxed));
        Counters { launches, syncs, compiles, cache_hits, ..self.heap.counters() }
    }

    /// A count that grows with each launch and each kernel that is loaded.
    #[inline]
    pub fn clock(&self) -> u64 {
        self.launches.load(Relaxed) + self.compiles.load(Relaxed) + self.cache_hits.load(Relaxed)
    }

    /// Every wait for a device goes through here, to be counted, timed, or refused.
    pub fn wait<T>(&self, what: &'static str, caller: Caller, wait: impl FnOnce() -> Result<T>) -> Result<T> {
        waits::allowed(what, caller)?;
        self.syncs.fetch_add(1, Relaxed);
        tracing::trace!(device = self.name, "{what} waits at {caller}");
        self.timed(|| Activity::Wait(what, caller), wait)
    }

    /// Runs work on this thread, and times it if a profiler is on.
    #[inline]
    pub fn timed<T>(&self, activity: impl FnOnce() -> Activity, work: impl FnOnce() -> T) -> T {
        let start = self.timeline.is_on().then(Instant::now);
        let outcome = work();
        if let Some(start) = start {
            let duration = start.elapsed();
            self.timeline.add(activity(), Track::this_thread(), start, duration);
        }
        outcome
    }
}
