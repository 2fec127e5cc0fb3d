//! The part of an array that does not depend on its type.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use quadrille_ir::ArrayLayout;
use quadrille_ir::limits::{SMALL_BYTES, SMALL_COUNT};

use crate::Device;
use crate::backend::{Backend, Memory};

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
    /// What keeps the memory alive, if that is not the device's own.
    owner: Option<Box<dyn Send + Sync>>,
}

impl Storage {
    /// Without an `owner`, the memory is the device's, and is freed with this.
    pub fn new(
        device: &Device,
        layout: ArrayLayout,
        shape: &[usize],
        memory: Memory,
        owner: Option<Box<dyn Send + Sync>>,
    ) -> Self {
        let code = layout.order.iter().fold(2 | u64::from(layout.planar), |code, &axis| code << 4 | u64::from(axis));
        let large = memory.bytes as u64 > SMALL_BYTES || shape.iter().any(|&extent| extent as u64 > SMALL_COUNT);
        if owner.is_none() {
            device.books().heap.array_made(memory.bytes);
        }
        Self { memory, device: device.clone(), layout, code, large, is_recorded: AtomicBool::new(false), owner }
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
        self.access(true, |_, memory| memory.tracker.is_freed.store(true, Relaxed));
        if let Some(owner) = self.owner.take() {
            return self.device.backend().retire(owner);
        }
        // SAFETY: the memory came from this back end, and no graph uses it once it is marked.
        unsafe { self.device.backend().free(&self.memory) };
        self.device.books().heap.array_dropped(self.memory.bytes);
    }
}
