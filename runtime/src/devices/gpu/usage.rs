//! The record that a GPU keeps for each allocation, of the work that uses the allocation and may not have finished.
//!
//! The record answers three questions before new work is enqueued: which streams the work must wait for, which faults
//! it could be behind, and which graph batches must be launched first. It stays with the memory when an array is
//! dropped, so the next array in that memory is ordered after the old work too.

use std::sync::{Arc, Mutex, MutexGuard};

use smallvec::SmallVec;

use super::batch::Batch;
use super::driver::Handle;
use super::memory::Dropped;
use super::pending_writers::PendingWriter;
use super::streams::StreamPosition;
use crate::base::lock;
use crate::memory::Tracker;

/// The work that uses one allocation, and that may not have finished.
#[derive(Default)]
pub(super) struct Usage {
    /// The position of the last write.
    pub writer: Option<StreamPosition>,
    /// The position of the last read on each stream, since that write.
    pub readers: SmallVec<[StreamPosition; 2]>,
    /// The launch contexts that used the array while they could have had a fault.
    pub pending_writers: Vec<PendingWriter>,
    /// The stream of the last launch or copy that used this array. Earlier arrays in the same memory do not count.
    pub last_stream_id: Option<usize>,
    /// The batches that still have work on the array to enqueue, each with whether that work may write it.
    pub holders: SmallVec<[(Arc<Batch>, bool); 1]>,
    /// What is left to free, if the array was dropped while it had holders.
    pub dropped: Option<Box<Dropped>>,
    /// Whether another library has had the memory. That library's work is not recorded here.
    pub is_exported: bool,
    /// The streams of other libraries that have the memory now, and whose work is ordered with ours.
    pub partners: Vec<Handle>,
}

impl Tracker {
    /// Locks and returns the GPU's record of the allocation.
    #[inline]
    pub(super) fn usage(&self) -> MutexGuard<'_, Usage> {
        lock(self.record::<Mutex<Usage>>())
    }
}

impl Usage {
    /// Returns the stream that last wrote the memory. A read on that stream needs to wait for no other.
    pub fn stream_for_read(&self) -> usize {
        self.writer.map_or(0, |position| position.stream_id)
    }

    /// Returns the stream to overwrite the memory on, which is the last that used it.
    pub fn stream_for_write(&self) -> usize {
        self.readers.last().map_or(self.stream_for_read(), |position| position.stream_id)
    }

    /// Returns a batch other than `except` that must be flushed before the memory is read, or written if `writes`.
    pub fn holder(&self, except: Option<&Arc<Batch>>, writes: bool) -> Option<Arc<Batch>> {
        let is_other = |batch| except.is_none_or(|own| !Arc::ptr_eq(own, batch));
        self.holders.iter().find(|(batch, is_writer)| (writes || *is_writer) && is_other(batch)).map(|it| it.0.clone())
    }

    /// Records a read or a write. A write replaces all earlier reads, because it has been ordered after them.
    pub fn note(&mut self, position: StreamPosition, writes: bool) {
        self.readers.retain(|reader| !writes && reader.stream_id != position.stream_id);
        if writes { self.writer = Some(position) } else { self.readers.push(position) }
    }
}
