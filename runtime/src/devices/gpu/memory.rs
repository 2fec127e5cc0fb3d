//! Allocates and frees a GPU's memory.
//!
//! Giving memory back to the driver waits for the whole device. So freed memory is kept for reuse, and is given back
//! only in calls that wait anyway, or when memory runs out.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::GpuBackend;
use super::streams::StreamPosition;
use crate::base::{Caller, Error, Result, lock};
use crate::memory::{Allocation, Heap, KEPT_BYTES};

/// An allocation that goes back to the heap when it is dropped.
pub(super) struct OwnedAllocation {
    memory: Allocation,
    heap: Arc<Heap>,
}

impl Deref for OwnedAllocation {
    type Target = Allocation;

    fn deref(&self) -> &Allocation {
        &self.memory
    }
}

impl Drop for OwnedAllocation {
    fn drop(&mut self) {
        self.heap.keep(&self.memory);
    }
}

/// The memory of an array that was dropped while a batch held it. It is freed when the batch is flushed.
pub(super) struct Dropped {
    pub memory: Allocation,
    pub owner: Option<Box<dyn Send>>,
}

impl GpuBackend {
    /// Allocates the memory of a new array, which holds zeros if it `is_cleared`.
    pub fn allocate(&self, bytes: usize, is_cleared: bool, caller: Caller) -> Result<Allocation> {
        // A graph's batch still holds the arrays that its closure has dropped. A flush lets their memory be reused.
        let dropped_bytes = self.current_batch().map_or(0, |batch| batch.dropped_bytes.load(Relaxed));
        if dropped_bytes > if self.cap.is_some() { 0 } else { KEPT_BYTES } {
            self.flush_before(&())?;
        }
        let allocate = || if is_cleared { self.zeroed(bytes, None, caller) } else { self.take(bytes, caller) };
        match allocate() {
            Err(Error::OutOfMemory { .. }) if dropped_bytes > 0 => self.flush_before(&()).and_then(|()| allocate()),
            outcome => outcome,
        }
    }

    /// Keeps an array's memory for reuse, or else drops its owner, as soon as the work on it allows.
    pub fn free(&self, memory: &Allocation, owner: Option<Box<dyn Send>>) {
        let share = || Allocation { tracker: memory.tracker.clone(), ..*memory };
        let mut usage = memory.tracker.usage();
        if !usage.holders.is_empty() {
            usage.holders.iter().for_each(|holder| _ = holder.0.dropped_bytes.fetch_add(memory.capacity, Relaxed));
            usage.dropped = Some(Box::new(Dropped { memory: share(), owner }));
            return;
        }
        let is_exported = std::mem::take(&mut usage.is_exported);
        let has_partners = !usage.partners.is_empty();
        drop(usage);
        match owner {
            Some(owner) if is_exported => lock(&self.exported).push(owner),
            None if is_exported => {
                lock(&self.exported).push(Box::new(OwnedAllocation { memory: share(), heap: self.heap.clone() }))
            }
            Some(owner) if has_partners => self.give_back(memory, owner),
            Some(owner) => self.retire(owner),
            None => self.heap.keep(memory),
        }
    }

    /// Drops `owner` once the work so far has ended.
    pub fn retire(&self, owner: Box<dyn Send>) {
        lock(&self.retired).push(owner);
    }

    /// Returns whether giving back what is kept might make room for `bytes`.
    fn could_make_room(&self, bytes: usize) -> bool {
        self.heap.could_make_room(bytes) || !lock(&self.exported).is_empty()
    }

    /// Waits, and gives back all the memory that is kept.
    pub fn give_back_kept(&self, caller: Caller) -> Result<()> {
        self.statistics.wait("an allocation that must first give back kept memory", caller, || self.trim(0))
    }

    /// Makes a call in which the driver allocates. If the driver is out of memory, this gives back what is kept and
    /// tries once more.
    pub fn retry_with_room<T>(&self, caller: Caller, mut call: impl FnMut() -> Result<T>) -> Result<T> {
        match call() {
            Err(Error::OutOfMemory { .. }) if self.could_make_room(0) || !lock(&self.retired).is_empty() => {
                self.give_back_kept(caller).and_then(|()| call())
            }
            outcome => outcome,
        }
    }

    /// Allocates memory that may hold anything.
    fn take(&self, bytes: usize, caller: Caller) -> Result<Allocation> {
        let relieve = || {
            self.release_lent();
            if self.could_make_room(bytes) { self.give_back_kept(caller) } else { Ok(()) }
        };
        let (memory, _) = self.heap.take(bytes, |bytes| self.driver.allocate(bytes), relieve)?;
        let mut usage = memory.tracker.usage();
        usage.pending_writers.clear();
        usage.last_stream_id = None;
        drop(usage);
        Ok(memory)
    }

    /// Allocates zeros. They are written on the given stream, or else on a stream that used the memory before.
    pub fn zeroed(&self, bytes: usize, stream_id: Option<usize>, caller: Caller) -> Result<Allocation> {
        let memory = self.take(bytes, caller)?;
        let stream_id = stream_id.unwrap_or_else(|| memory.tracker.usage().stream_for_write());
        // SAFETY: the heap pads memory to whole words, so that a narrow atomic stays inside it.
        let clear = |stream| unsafe { self.driver.clear(memory.address, bytes.max(1).next_multiple_of(8), stream) };
        self.enqueue(stream_id, &(&memory.tracker, true), clear).inspect_err(|_| self.heap.keep(&memory))?;
        Ok(memory)
    }

    /// Allocates zeros for the runtime's own use on one stream.
    pub fn allocate_owned(&self, bytes: usize, stream_id: usize, caller: Caller) -> Result<OwnedAllocation> {
        let memory = self.zeroed(bytes, Some(stream_id), caller)?;
        // Its uses are not recorded, so the next owner of the memory must wait for the whole stream.
        memory.tracker.usage().note(StreamPosition { stream_id, count: u64::MAX }, true);
        Ok(OwnedAllocation { memory, heap: self.heap.clone() })
    }

    /// Gives back kept memory beyond the usual limit, which is the peak size of the arrays or [`KEPT_BYTES`] if that is
    /// more.
    pub fn trim_excess(&self) -> Result<()> {
        self.trim(self.heap.kept_limit().max(self.heap.counters().peak_bytes_in_use as usize))
    }

    /// Drops what is retired, and gives back all but `limit` bytes of kept memory. It waits if there is anything to
    /// free.
    pub fn trim(&self, limit: usize) -> Result<()> {
        let exported = std::mem::take(&mut *lock(&self.exported));
        // DLPack's deleter carries no event, so only a wait for the whole GPU tells that the consumer's work has ended.
        let consumed = if exported.is_empty() { Ok(()) } else { self.driver.synchronize_all() };
        drop(exported);
        let addresses = self.heap.take_excess(limit);
        let pinned = self.staging.take_excess(limit.min(KEPT_BYTES));
        let mut retired = std::mem::take(&mut *lock(&self.retired));
        retired.extend(lock(&self.borrowed).drain(..).map(|(_, owner)| owner));
        if addresses.is_empty() && pinned.is_empty() && retired.is_empty() {
            return consumed;
        }
        let drained = consumed.and(self.drain());
        // SAFETY: the memory was freed before the wait, so nothing uses it. A device that fails to wait runs no more.
        addresses.into_iter().for_each(|(address, _)| unsafe { self.driver.free(address) });
        self.sequence_numbers
            .forget_dropped(|| lock(&self.contexts).iter().any(|context| lock(&context.fault_state).is_pending()));
        drained
    }
}
