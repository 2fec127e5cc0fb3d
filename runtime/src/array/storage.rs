//! The part of an array that does not depend on its type.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use quadrille_ir::ArrayLayout;
use quadrille_ir::limits::{SMALL_BYTES, SMALL_COUNT};

use crate::backend::{Backend, Memory};
use crate::waits::Caller;
use crate::{Device, Result};

pub(crate) struct Storage {
    pub memory: Memory,
    pub device: Device,
    pub layout: ArrayLayout,
    /// A number that tells layouts apart.
    pub code: u64,
    /// Whether it is too large for 32-bit indices.
    pub large: bool,
    /// Whether a graph has referred to it, so that each use must claim it. It is set under a borrow, which
    /// rules out any use at that moment that could conflict with the graph's.
    pub is_recorded: AtomicBool,
}

impl Storage {
    pub fn new(device: &Device, layout: ArrayLayout, shape: &[usize], bytes: usize, caller: Caller) -> Result<Self> {
        let code = layout.order.iter().fold(2 | u64::from(layout.planar), |code, &axis| code << 4 | u64::from(axis));
        let large = bytes as u64 > SMALL_BYTES || shape.iter().any(|&extent| extent as u64 > SMALL_COUNT);
        let memory = device.backend().allocate(bytes, caller)?;
        device.books().heap.array_made(bytes);
        Ok(Self { memory, device: device.clone(), layout, code, large, is_recorded: AtomicBool::new(false) })
    }

    /// Lends out its memory, which no replay writes meanwhile, nor reads if `writes`.
    pub fn access<T>(&self, writes: bool, work: impl FnOnce(&dyn Backend, &Memory) -> T) -> T {
        let array = (&*self.memory.tracker, writes);
        let _claim = self.is_recorded.load(Relaxed).then(|| self.device.claims().claim(&array));
        work(self.device.backend(), &self.memory)
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        self.access(true, |backend, memory| {
            memory.tracker.is_freed.store(true, Relaxed);
            // SAFETY: the memory came from this back end, and no graph uses it once it is marked.
            unsafe { backend.free(memory) };
        });
        self.device.books().heap.array_dropped(self.memory.bytes);
    }
}
