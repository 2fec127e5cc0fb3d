//! A GPU's memory. Giving any back to the driver waits for the whole device, so what is freed is kept for
//! reuse, and only trimmed where the caller waits anyway.

use std::ops::Deref;
use std::sync::Arc;

use super::Gpu;
use super::lanes::Mark;
use crate::backend::Memory;
use crate::books::Books;
use crate::heap::KEPT_BYTES;
use crate::waits::Caller;
use crate::{Result, lock};

/// Memory that the runtime uses for itself, on one lane only.
pub(super) struct Lease {
    memory: Memory,
    books: Arc<Books>,
}

impl Deref for Lease {
    type Target = Memory;

    fn deref(&self) -> &Memory {
        &self.memory
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.books.heap.keep(&self.memory);
    }
}

impl Gpu {
    /// Zeros. They are written on `lane`, or else on one that used the memory before.
    pub fn zeroed(&self, bytes: usize, lane: Option<usize>, caller: Caller) -> Result<Memory> {
        let relieve = || match self.books.heap.could_make_room(bytes) {
            true => self.books.wait("an allocation that must first give back kept memory", caller, || self.trim(0)),
            false => Ok(()),
        };
        let (memory, _) = self.books.heap.take(bytes, |bytes| self.driver.allocate(bytes), relieve)?;
        let mut usage = lock(&memory.tracker.usage);
        usage.suspects.clear();
        let lane = lane.unwrap_or(usage.home());
        drop(usage);
        // SAFETY: the heap pads memory to whole words, so that a narrow atomic stays inside it.
        let clear = |stream| unsafe { self.driver.clear(memory.address, bytes.max(1).next_multiple_of(8), stream) };
        self.enqueue(lane, &(&*memory.tracker, true), clear).inspect_err(|_| self.books.heap.keep(&memory))?;
        Ok(memory)
    }

    pub fn lease(&self, bytes: usize, lane: usize, caller: Caller) -> Result<Lease> {
        let memory = self.zeroed(bytes, Some(lane), caller)?;
        // Its uses are not noted, so whoever has it next must wait for all of the lane.
        lock(&memory.tracker.usage).note(Mark { lane, position: u64::MAX }, true);
        Ok(Lease { memory, books: self.books.clone() })
    }

    /// Gives back what is kept past the usual limit.
    pub fn tidy(&self) -> Result<()> {
        self.trim(KEPT_BYTES.max(self.books.counters().peak_bytes_in_use as usize))
    }

    /// Gives back what is retired, and all but `limit` bytes of kept memory. If there is any, it waits.
    pub fn trim(&self, limit: usize) -> Result<()> {
        let (addresses, pinned) = (self.books.heap.take_excess(limit), self.staging.take_excess(limit.min(KEPT_BYTES)));
        let retired = std::mem::take(&mut *lock(&self.retired));
        if addresses.is_empty() && pinned.is_empty() && retired.is_empty() {
            return Ok(());
        }
        let drained = self.drain();
        // SAFETY: the memory was freed before the wait, so nothing uses it. A device that fails to wait runs no more.
        addresses.into_iter().for_each(|(address, _)| unsafe { self.driver.free(address) });
        self.faults.forget_dropped(|| lock(&self.channels).iter().any(|channel| lock(&channel.watch).is_pending()));
        drained
    }
}
