//! Device memory, in the terms that all devices share: allocations, the heap that reuses them, and the record of which
//! work uses them. Nothing here calls a driver. Each back end passes in its own functions to get memory.

mod heap;
mod tracker;

use std::sync::Arc;

pub(crate) use self::heap::{Heap, HeapCounters, KEPT_BYTES, size_class};
pub(crate) use self::tracker::{ArrayUses, Tracker};

/// A block of a device's memory. Even an empty allocation has an address, and a few bytes behind it.
pub(crate) struct Allocation {
    pub address: u64,
    /// The size that was asked for.
    pub bytes: usize,
    /// The size that the driver or the system gave, which can be larger.
    pub capacity: usize,
    pub tracker: Arc<Tracker>,
}
