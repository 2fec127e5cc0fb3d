//! The part of an array that does not depend on its type.

use quadrille_ir::ArrayLayout;
use quadrille_ir::limits::{SMALL_BYTES, SMALL_COUNT};

use crate::launch::Device;
use crate::memory::Allocation;

pub(crate) struct ArrayStorage {
    pub memory: Allocation,
    pub device: Device,
    pub layout: ArrayLayout,
    /// A number that tells layouts apart.
    pub code: u64,
    /// Whether it is too large for 32-bit indices.
    pub large: bool,
    /// What keeps the memory alive, if that is not the device's own.
    owner: Option<Box<dyn Send + Sync>>,
}

impl ArrayStorage {
    /// Without an `owner`, the memory is the device's, and is freed with this.
    pub fn new(
        device: &Device,
        layout: ArrayLayout,
        shape: &[usize],
        memory: Allocation,
        owner: Option<Box<dyn Send + Sync>>,
    ) -> Self {
        let code = layout.order.iter().fold(2 | u64::from(layout.planar), |code, &axis| code << 4 | u64::from(axis));
        let large = memory.bytes as u64 > SMALL_BYTES || shape.iter().any(|&extent| extent as u64 > SMALL_COUNT);
        if owner.is_none() {
            device.heap().array_made(memory.bytes);
        }
        Self { memory, device: device.clone(), layout, code, large, owner }
    }
}

impl Drop for ArrayStorage {
    fn drop(&mut self) {
        if self.owner.is_none() {
            self.device.heap().array_dropped(self.memory.bytes);
        }
        // SAFETY: the memory came from this back end, or from the owner, and is not used again.
        unsafe { self.device.backend().free(&self.memory, self.owner.take().map(|owner| owner as _)) };
    }
}
