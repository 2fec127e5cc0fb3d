//! Accounts for a device's memory, and keeps freed memory for reuse.
//!
//! Asking a driver for memory is slow, and giving memory back can wait for the whole GPU. So the heap keeps the memory
//! of dropped arrays, and hands it to later arrays of a similar size. It also enforces the cap that `memory=` sets.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::{Allocation, Tracker};
use crate::base::{Error, Result, Spec, lock};

/// The amount of freed memory that a device may always keep for reuse.
pub(crate) const KEPT_BYTES: usize = 256 << 20;

/// Rounds a size up to whole words and by at most an eighth, so that arrays of similar sizes can reuse each other's
/// memory.
pub(crate) fn size_class(bytes: usize) -> usize {
    let step = (1 << bytes.max(1).ilog2() >> 3).clamp(8, 2 << 20);
    bytes.max(1).next_multiple_of(step)
}

/// The part of a device's [`Counters`](crate::Counters) that is about memory. The fields have the same meanings.
#[derive(Clone, Copy, Default)]
pub(crate) struct HeapCounters {
    pub allocations: u64,
    pub bytes_in_use: u64,
    pub peak_bytes_in_use: u64,
    pub reservations: u64,
    pub bytes_reserved: u64,
    pub peak_bytes_reserved: u64,
}

/// The memory of one device.
pub(crate) struct Heap {
    device: String,
    /// The most bytes that the device may reserve, if `memory=` sets a limit.
    cap: Option<usize>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The freed memory, by capacity and address. Each block keeps its tracker, as enqueued work may still be using it.
    kept: BTreeMap<(usize, u64), Arc<Tracker>>,
    kept_bytes: usize,
    /// The most memory that one tape has held.
    tape_bytes: usize,
    counters: HeapCounters,
}

impl Heap {
    /// Makes an empty heap with the cap of `spec`. If that is a percentage, `total_bytes` gives the device's size.
    pub fn new(device: &str, spec: &Spec, total_bytes: impl FnOnce() -> Option<usize>) -> Result<Arc<Self>> {
        let cap = spec.memory.map(|cap| cap.bytes(device, total_bytes)).transpose()?;
        Ok(Arc::new(Self { device: device.to_owned(), cap, state: Mutex::default() }))
    }

    /// Returns the counts of memory so far.
    pub fn counters(&self) -> HeapCounters {
        lock(&self.state).counters
    }

    /// Returns an allocation of `bytes`, and whether its memory is reused.
    ///
    /// If no kept block fits, `system` is asked for new memory, and returns `None` if it has too little. As a last
    /// resort, `relieve` is called to free what is kept, and `system` is asked again.
    pub fn take(
        &self,
        bytes: usize,
        system: impl Fn(usize) -> Result<Option<u64>>,
        relieve: impl FnOnce() -> Result<()>,
    ) -> Result<(Allocation, bool)> {
        // Under a cap nothing is rounded, so that arrays fit if their sizes add up to it.
        let least = bytes.max(1).next_multiple_of(8);
        let most = if self.cap.is_some() { least } else { size_class(bytes) };
        let mut state = lock(&self.state);
        if let Some(((capacity, address), tracker)) =
            state.kept.extract_if((least, 0)..=(most, u64::MAX), |_, _| true).next()
        {
            state.kept_bytes -= capacity;
            return Ok((Allocation { address, bytes, capacity, tracker }, true));
        }
        drop(state);
        let mut found = self.reserve(most, &system)?;
        if found.is_none() {
            relieve()?;
            found = self.reserve(least, &system)?;
        }
        found.map(|memory| (Allocation { bytes, ..memory }, false)).ok_or_else(|| self.exhausted(bytes))
    }

    /// Returns new memory from `system`, or `None` if the cap or the system does not allow it.
    pub fn reserve(
        &self,
        capacity: usize,
        system: impl Fn(usize) -> Result<Option<u64>>,
    ) -> Result<Option<Allocation>> {
        let mut state = lock(&self.state);
        let reserved = state.counters.bytes_reserved + capacity as u64;
        if self.cap.is_some_and(|cap| reserved > cap as u64) {
            return Ok(None);
        }
        let Some(address) = system(capacity)? else { return Ok(None) };
        let counters = &mut state.counters;
        counters.bytes_reserved = reserved;
        counters.peak_bytes_reserved = reserved.max(counters.peak_bytes_reserved);
        counters.reservations += 1;
        drop(state);
        tracing::debug!(device = self.device, bytes = capacity, total = reserved, "reserved memory");
        Ok(Some(Allocation { address, bytes: capacity, capacity, tracker: Arc::default() }))
    }

    /// Notes that memory has been given back to the system.
    pub fn released(&self, capacity: usize) {
        lock(&self.state).counters.bytes_reserved -= capacity as u64;
    }

    /// Keeps an allocation's memory for reuse. Work that is already enqueued may still use it.
    pub fn keep(&self, memory: &Allocation) {
        let mut state = lock(&self.state);
        state.kept.insert((memory.capacity, memory.address), memory.tracker.clone());
        state.kept_bytes += memory.capacity;
    }

    /// Returns whether freeing the kept memory might make room for `bytes`.
    pub fn could_make_room(&self, bytes: usize) -> bool {
        let State { kept_bytes, counters, .. } = *lock(&self.state);
        kept_bytes > 0 && self.cap.is_none_or(|cap| counters.bytes_reserved as usize - kept_bytes + bytes <= cap)
    }

    /// Removes the largest kept blocks until at most `limit` bytes are kept. Returns the address and the capacity of
    /// each, which the caller must free.
    pub fn take_excess(&self, limit: usize) -> Vec<(u64, usize)> {
        let mut state = lock(&self.state);
        let mut excess = Vec::new();
        while state.kept_bytes > limit
            && let Some(((capacity, address), _)) = state.kept.pop_last()
        {
            state.kept_bytes -= capacity;
            state.counters.bytes_reserved -= capacity as u64;
            excess.push((address, capacity));
        }
        excess
    }

    /// Returns how much freed memory may be kept. That covers the largest tape, so the next one can reuse its memory.
    pub fn kept_limit(&self) -> usize {
        KEPT_BYTES + lock(&self.state).tape_bytes
    }

    /// Notes that a tape holds so many bytes, to which the rounding of sizes adds an eighth at most.
    pub fn tape_grew(&self, bytes: usize) {
        let most = &mut lock(&self.state).tape_bytes;
        *most = (bytes + bytes / 8).max(*most);
    }

    /// Counts a new array.
    pub fn array_made(&self, bytes: usize) {
        lock(&self.state).counters.allocations += 1;
        self.now_in_use(bytes);
    }

    /// Counts the bytes of a new array, or of memory that a tape holds.
    pub fn now_in_use(&self, bytes: usize) {
        let counters = &mut lock(&self.state).counters;
        counters.bytes_in_use += bytes as u64;
        counters.peak_bytes_in_use = counters.peak_bytes_in_use.max(counters.bytes_in_use);
    }

    /// Counts such bytes as free again.
    pub fn no_longer_in_use(&self, bytes: usize) {
        lock(&self.state).counters.bytes_in_use -= bytes as u64;
    }

    /// Returns the error for `requested` bytes that do not fit.
    pub fn exhausted(&self, requested: usize) -> Error {
        let State { kept_bytes, counters, .. } = *lock(&self.state);
        let in_use = counters.bytes_reserved as usize - kept_bytes;
        let device = self.device.clone();
        let limit = self.cap.filter(|&cap| in_use + requested.next_multiple_of(8).max(8) > cap);
        Error::OutOfMemory { device, requested, in_use, limit, is_for_race_check: false }
    }
}
