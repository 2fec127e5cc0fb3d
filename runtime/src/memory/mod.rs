//! Device memory, in the terms that all devices share: allocations, the heap that reuses them, and the record of which
//! work uses them. Nothing here calls a driver. Each back end passes in its own functions to get memory.

mod heap;
mod tracker;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use self::heap::{Heap, HeapCounters, KEPT_BYTES, size_class};
pub(crate) use self::tracker::{ArrayUses, Tracker};

/// A block of a device's memory. Even an empty allocation has an address, and a few bytes behind it. A clone is the same
/// memory, which only one of the two may free.
#[derive(Clone)]
pub(crate) struct Allocation {
    pub address: u64,
    /// The size that was asked for.
    pub bytes: usize,
    /// The size that the driver or the system gave, which can be larger.
    pub capacity: usize,
    pub tracker: Arc<Tracker>,
}

impl Allocation {
    /// Returns a range of the bytes, to copy to or from. Work on the part is ordered as work on the whole is. The part
    /// must not be freed.
    pub fn part(&self, bytes: Range<usize>) -> Self {
        assert!(bytes.start <= bytes.end && bytes.end <= self.bytes, "a part lies inside its allocation");
        let address = self.address + bytes.start as u64;
        Self { address, bytes: bytes.len(), capacity: bytes.len(), tracker: self.tracker.clone() }
    }
}

/// The bytes that a copy moves, as runs of equal length at regular distances.
#[derive(Clone, Copy)]
pub(crate) struct Runs {
    pub count: usize,
    /// The length of each run.
    pub bytes: usize,
    /// The distance from the start of one run to the start of the next, in the destination.
    pub to_stride: usize,
    /// That distance in the source.
    pub from_stride: usize,
}

impl Runs {
    /// Returns a single run.
    pub fn one(bytes: usize) -> Self {
        Self { count: 1, bytes, to_stride: bytes, from_stride: bytes }
    }

    /// Returns the bytes of all the runs together.
    pub fn total(self) -> usize {
        self.count * self.bytes
    }
}
