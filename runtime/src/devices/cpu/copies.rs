//! Gives each worker thread a private copy of an array to accumulate into, which is faster than atomics.
//!
//! After the loop, a merge stage adds each copy to the array and resets the copy to the identity. A copy can therefore
//! be reused by the next launch without being cleared.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use quadrille_ir::Const;
use quadrille_ir::schedule::Scatter;

use crate::base::lock;
use crate::devices::host::memory::{self, Reserved};
use crate::memory::Heap;

/// The number of scalars that can be merged in the time of one atomic operation.
const MERGED_PER_UPDATE: u64 = 8;
/// The limit on the total size of the copies of one array, and also on the copies that a device keeps.
const MAX_BYTES: usize = 256 << 20;

/// One worker's copy of an array. Every scalar in it is the identity, except between a loop and its merge.
pub(super) struct PrivateCopy {
    memory: Reserved,
    identity: Const,
    /// Whether a worker has been given the copy since it was last merged.
    used: AtomicBool,
}

impl PrivateCopy {
    fn new(heap: &Arc<Heap>, identity: Const, bytes: usize) -> Option<Self> {
        let memory = Reserved::new(heap, bytes)?;
        let size = identity.ty().bytes() as usize;
        // SAFETY: the memory is fresh, initialised, and that long.
        let all = unsafe { std::slice::from_raw_parts_mut(memory::pointer(memory.address()), bytes) };
        if identity.bits() != 0 && bytes > 0 {
            all[..size].copy_from_slice(&identity.bits().to_le_bytes()[..size]);
            // Doubling is quick in a debug build too.
            for done in std::iter::successors(Some(size), |done| Some(2 * done)).take_while(|&done| done < bytes) {
                all.copy_within(..done.min(bytes - done), done);
            }
        }
        Some(Self { memory, identity, used: AtomicBool::new(false) })
    }

    /// Returns the copy's address for a worker to accumulate into, and marks the copy as needing a merge.
    pub fn lend(&self) -> u64 {
        self.used.store(true, Relaxed);
        self.memory.address()
    }

    /// Returns the copy's address if it has been lent. The caller must then merge it.
    pub fn take_back(&self) -> Option<u64> {
        self.used.swap(false, Relaxed).then_some(self.memory.address())
    }
}

/// The copies that a device keeps from one launch to the next.
pub(super) struct Copies {
    kept: Mutex<Vec<PrivateCopy>>,
    heap: Arc<Heap>,
}

impl Copies {
    pub fn new(heap: Arc<Heap>) -> Self {
        Self { kept: Mutex::default(), heap }
    }

    /// Frees the copies that are kept.
    pub fn clear(&self) {
        lock(&self.kept).clear();
    }

    /// Adds one copy for each of the `workers` to `taken`, and returns whether it has. It adds none if memory is short,
    /// or if the copies cost more than they save for so few iterations.
    pub fn take(
        &self,
        scatter: &Scatter,
        launch_params: &[u64],
        iterations: u64,
        workers: usize,
        taken: &mut Vec<PrivateCopy>,
    ) -> bool {
        let scalars = scatter.scalars(launch_params);
        let start = taken.len();
        let bytes = (scalars * scatter.identity.ty().bytes()) as usize;
        let saved = iterations.saturating_mul(scatter.updates).saturating_mul(MERGED_PER_UPDATE);
        if bytes.saturating_mul(workers) > MAX_BYTES || scalars * workers as u64 > saved {
            return false;
        }
        let mut kept = lock(&self.kept);
        taken.extend((0..workers).map_while(|_| {
            let suits = |copy: &PrivateCopy| copy.identity == scatter.identity && copy.memory.bytes() >= bytes;
            kept.iter()
                .position(suits)
                .map(|k| kept.remove(k))
                .or_else(|| PrivateCopy::new(&self.heap, scatter.identity, bytes))
        }));
        if taken.len() < start + workers {
            taken.truncate(start);
        }
        taken.len() > start
    }

    /// Empties `copies`, and keeps those that hold only the identity. The least recently used are freed to make room.
    pub fn keep(&self, copies: &mut Vec<PrivateCopy>) {
        let mut kept = lock(&self.kept);
        kept.extend(copies.drain(..).filter(|copy| copy.take_back().is_none()));
        while kept.iter().map(|copy| copy.memory.bytes()).sum::<usize>() > MAX_BYTES {
            kept.remove(0);
        }
    }
}
