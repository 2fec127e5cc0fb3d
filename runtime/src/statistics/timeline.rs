//! Passes a device's activities to the profilers that are on. While none is on, the cost is one relaxed load.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::recording::Recording;
use super::{Activity, Track};
use crate::base::lock;
use crate::compile::KernelInfo;

/// The recordings that are under way on one device.
#[derive(Default)]
pub(crate) struct Timeline {
    is_on: AtomicBool,
    /// Each recording, after its number.
    recordings: Mutex<Vec<(usize, Recording)>>,
}

impl Timeline {
    /// Returns whether any profiler is on.
    #[inline]
    pub fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    /// Counts a launch in every recording.
    #[cold]
    pub fn count_call(&self, kernel: &Arc<KernelInfo>) {
        lock(&self.recordings).iter_mut().for_each(|(_, recording)| recording.count_call(kernel));
    }

    /// Adds an activity to every recording.
    #[cold]
    pub fn add(&self, activity: Activity, track: Track, start: Instant, duration: Duration) {
        lock(&self.recordings).iter_mut().for_each(|(_, recording)| recording.add(&activity, track, start, duration));
    }

    /// Starts a recording, and returns its number.
    pub(super) fn start_recording(&self) -> usize {
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        let number = STARTED.fetch_add(1, Relaxed);
        let mut recordings = lock(&self.recordings);
        recordings.push((number, Recording::new()));
        self.is_on.store(true, Relaxed);
        number
    }

    /// Stops a recording and returns it, unless it was stopped before.
    pub(super) fn stop_recording(&self, number: usize) -> Option<Recording> {
        let mut recordings = lock(&self.recordings);
        let stopped = recordings.extract_if(.., |recording| recording.0 == number).next();
        self.is_on.store(!recordings.is_empty(), Relaxed);
        stopped.map(|stopped| stopped.1)
    }
}
