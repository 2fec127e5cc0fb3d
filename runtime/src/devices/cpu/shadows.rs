//! Lends each launch that checks for races its *shadow*, the memory in which its iterations note their claims.
//!
//! A shadow starts as zeros, and the kernels keep it valid from then on. So any kernel can reuse it as it is.

use std::sync::{Arc, Mutex};

use crate::base::{Result, lock};
use crate::devices::host::memory::{self, Reserved};
use crate::memory::Heap;

/// The idle shadows of one device. There are no more of them than launches have run at once.
pub(super) struct Shadows {
    kept: Mutex<Vec<Reserved>>,
    heap: Arc<Heap>,
}

/// A shadow that goes back to its device when it is dropped.
pub(super) struct Shadow<'a> {
    memory: Option<Reserved>,
    lender: &'a Shadows,
}

impl Shadow<'_> {
    pub fn address(&self) -> u64 {
        self.memory.as_ref().map_or(0, Reserved::address)
    }
}

impl Drop for Shadow<'_> {
    fn drop(&mut self) {
        lock(&self.lender.kept).extend(self.memory.take());
    }
}

impl Shadows {
    pub fn new(heap: Arc<Heap>) -> Self {
        Self { kept: Mutex::default(), heap }
    }

    /// Frees the shadows that are idle.
    pub fn clear(&self) {
        lock(&self.kept).clear();
    }

    /// Lends a shadow of at least `bytes`. If memory is short, it calls `relieve` to free what the device keeps.
    pub fn borrow(&self, bytes: usize, relieve: impl FnOnce()) -> Result<Shadow<'_>> {
        let kept = lock(&self.kept).pop().filter(|kept| kept.bytes() >= bytes);
        let memory = kept.or_else(|| Reserved::new(&self.heap, bytes)).or_else(|| {
            relieve();
            memory::trim(&self.heap, 0);
            Reserved::new(&self.heap, bytes)
        });
        let memory = memory.ok_or_else(|| self.heap.exhausted(bytes).for_race_check())?;
        Ok(Shadow { memory: Some(memory), lender: self })
    }
}
