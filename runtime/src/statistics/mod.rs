//! Counts and times what a device does.
//!
//! Each device has one [`Statistics`]. Its counts are always on, and [`Counters`] is a snapshot of them. Times are
//! taken only while a profiler is on: the back end reports each [`Activity`] to the timeline, a recording sums the
//! activities, and the result is a [`Profile`].

mod activity;
mod counters;
mod profile;
mod recording;
mod table;
mod timeline;
mod trace;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

pub(crate) use self::activity::{Activity, Track};
pub use self::counters::Counters;
pub use self::profile::{KernelProfile, LoopProfile, Profile, TransferKind, TransferProfile, WaitProfile};
use self::recording::Recording;
use self::timeline::Timeline;
use crate::base::{Caller, Result, waits};
use crate::memory::{Heap, HeapCounters};

/// The number of slots in a device's table of loaded kernels.
pub(crate) const SLOTS: usize = 64;

/// The counts and the timeline of one device.
pub(crate) struct Statistics {
    /// The name that messages use for the device.
    pub name: String,
    launches: AtomicU64,
    /// The further launches that each slot of the loaded kernels has counted.
    launches_in_slots: [AtomicU64; SLOTS],
    syncs: AtomicU64,
    pub compiles: AtomicU64,
    pub cache_hits: AtomicU64,
    /// The device's heap, which keeps the counts of memory itself.
    heap: Arc<Heap>,
    pub timeline: Timeline,
}

impl Statistics {
    pub fn new(name: &str, heap: &Arc<Heap>) -> Arc<Self> {
        Arc::new(Self {
            name: name.to_owned(),
            launches: AtomicU64::new(0),
            launches_in_slots: [const { AtomicU64::new(0) }; SLOTS],
            syncs: AtomicU64::new(0),
            compiles: AtomicU64::new(0),
            cache_hits: AtomicU64::new(0),
            heap: heap.clone(),
            timeline: Timeline::default(),
        })
    }

    /// Returns the counts so far.
    pub fn counters(&self) -> Counters {
        let HeapCounters {
            allocations,
            bytes_in_use,
            peak_bytes_in_use,
            reservations,
            bytes_reserved,
            peak_bytes_reserved,
        } = self.heap.counters();
        Counters {
            launches: self.launches_in_slots.iter().chain([&self.launches]).map(|count| count.load(Relaxed)).sum(),
            syncs: self.syncs.load(Relaxed),
            compiles: self.compiles.load(Relaxed),
            cache_hits: self.cache_hits.load(Relaxed),
            allocations,
            bytes_in_use,
            peak_bytes_in_use,
            reservations,
            bytes_reserved,
            peak_bytes_reserved,
        }
    }

    /// Counts a launch. If it has borrowed a `slot`, no other thread changes that slot's count, which saves an atomic
    /// instruction.
    #[inline]
    pub fn count_launch(&self, slot: Option<usize>) {
        match slot.map(|slot| &self.launches_in_slots[slot]) {
            Some(own) => own.store(own.load(Relaxed) + 1, Relaxed),
            None => _ = self.launches.fetch_add(1, Relaxed),
        }
    }

    /// Runs `wait`, which waits for the device. Every wait must go through this method, which counts it, times it, and
    /// refuses it under `forbid_waits`. `what` names the call in messages.
    pub fn wait<T>(&self, what: &'static str, caller: Caller, wait: impl FnOnce() -> Result<T>) -> Result<T> {
        waits::allowed(what, caller)?;
        self.syncs.fetch_add(1, Relaxed);
        tracing::trace!(device = self.name, "{what} waits at {caller}");
        self.timed(|| Activity::Wait(what, caller), wait)
    }

    /// Runs `work` on this thread, and reports its time as `activity` if a profiler is on.
    #[inline]
    pub fn timed<T>(&self, activity: impl FnOnce() -> Activity, work: impl FnOnce() -> T) -> T {
        if self.timeline.is_on() { self.recorded(activity, work) } else { work() }
    }

    #[cold]
    fn recorded<T>(&self, activity: impl FnOnce() -> Activity, work: impl FnOnce() -> T) -> T {
        let start = Instant::now();
        let outcome = work();
        let duration = start.elapsed();
        self.timeline.add(activity(), Track::this_thread(), start, duration);
        outcome
    }
}

/// A recording of a device's timeline that is under way. Dropping the subscription discards the recording.
///
/// A GPU reports its work late, so call `Backend::settle_profile` before both `new` and `finish`.
pub(crate) struct Subscription {
    number: usize,
    statistics: Arc<Statistics>,
}

impl Subscription {
    /// Starts to record.
    pub fn new(statistics: &Arc<Statistics>) -> Self {
        Self { number: statistics.timeline.start_recording(), statistics: statistics.clone() }
    }

    /// Stops recording, and returns the profile.
    pub fn finish(self) -> Profile {
        let recording = self.statistics.timeline.stop_recording(self.number).unwrap_or_else(Recording::new);
        recording.into_profile(&self.statistics.name, self.statistics.counters())
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.statistics.timeline.stop_recording(self.number);
    }
}
