//! The copies of an array that helpers accumulate into, instead of using atomics.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use quadrille_ir::Const;
use quadrille_ir::schedule::Scatter;

use crate::base::lock;
use crate::devices::host::memory::{self, Reserved};
use crate::memory::Heap;

/// The scalars that can be merged in the time that one atomic would cost.
const MERGED_PER_UPDATE: u64 = 8;
/// The most bytes of all the copies of one array, and of those that a device keeps.
const MAX_BYTES: usize = 256 << 20;

/// Memory in which every scalar is the identity, except between a loop and its merge.
pub(super) struct PrivateCopy {
    memory: Reserved,
    identity: Const,
    /// Whether a helper has been given it since it was last merged.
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

    /// Its address, for a helper to accumulate at.
    pub fn lend(&self) -> u64 {
        self.used.store(true, Relaxed);
        self.memory.address()
    }

    /// Its address if it has been lent, for the merge that must follow.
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

    pub fn clear(&self) {
        lock(&self.kept).clear();
    }

    /// Adds a copy for each of `helpers` to `taken`, unless atomics are cheaper for so many iterations
    /// or memory is short.
    pub fn take(
        &self,
        scatter: &Scatter,
        registers: &[u64],
        iterations: u64,
        workers: usize,
        taken: &mut Vec<PrivateCopy>,
    ) {
        let scalars = scatter.scalars(registers);
        let start = taken.len();
        let bytes = (scalars * scatter.identity.ty().bytes()) as usize;
        let saved = iterations.saturating_mul(scatter.updates).saturating_mul(MERGED_PER_UPDATE);
        if bytes.saturating_mul(workers) > MAX_BYTES || scalars * workers as u64 > saved {
            return;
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
    }

    /// Keeps those of `copies` that are clean. The longest unused make room.
    pub fn keep(&self, copies: &mut Vec<PrivateCopy>) {
        let mut kept = lock(&self.kept);
        kept.extend(copies.drain(..).filter(|copy| copy.take_back().is_none()));
        while kept.iter().map(|copy| copy.memory.bytes()).sum::<usize>() > MAX_BYTES {
            kept.remove(0);
        }
    }
}
