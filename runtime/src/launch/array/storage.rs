//! The part of an array that does not depend on its element type or its rank. A launch refers to its arrays through
//! this part, so that the code of a launch is not generic.

use quadrille_ir::ArrayLayout;
use quadrille_ir::limits::{SMALL_BYTES, SMALL_COUNT, WIDE_BYTES};

use crate::launch::Device;
use crate::memory::Allocation;

/// Owns an array's memory, and frees it when it is dropped.
pub(crate) struct ArrayStorage {
    pub memory: Allocation,
    pub device: Device,
    pub layout: ArrayLayout,
    /// A number that identifies the layout in a kernel's key.
    pub layout_id: u64,
    /// Whether the array is too large for 32-bit indices.
    pub large: bool,
    /// Whether its address allows a GPU's wide accesses. Only another library's array can be without that.
    pub is_aligned: bool,
    /// The value that keeps the memory alive, if the memory is not the device's own.
    owner: Option<Box<dyn Send + Sync>>,
}

impl ArrayStorage {
    /// Takes over an allocation. Without an `owner` the memory is the device's own, and counts in its statistics.
    pub fn new(
        device: &Device,
        layout: ArrayLayout,
        shape: &[usize],
        memory: Allocation,
        owner: Option<Box<dyn Send + Sync>>,
    ) -> Self {
        if owner.is_none() {
            device.heap().array_made(memory.bytes);
        }
        let large = is_large(&memory, shape);
        let is_aligned = memory.bytes == 0 || memory.address.is_multiple_of(WIDE_BYTES);
        Self { memory, device: device.clone(), layout_id: id_of(&layout), layout, large, is_aligned, owner }
    }

    /// Gives the memory to an array of another layout and shape, which needs as many bytes.
    pub fn set_form(&mut self, layout: ArrayLayout, shape: &[usize]) {
        self.large = is_large(&self.memory, shape);
        self.layout_id = id_of(&layout);
        self.layout = layout;
    }
}

fn id_of(layout: &ArrayLayout) -> u64 {
    layout.order.iter().fold(2 | u64::from(layout.planar), |id, &axis| id << 4 | u64::from(axis))
}

fn is_large(memory: &Allocation, shape: &[usize]) -> bool {
    memory.bytes as u64 > SMALL_BYTES || shape.iter().any(|&extent| extent as u64 > SMALL_COUNT)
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
