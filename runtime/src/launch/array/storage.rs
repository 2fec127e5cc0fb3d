//! The part of an array that does not depend on its element type or its rank. A launch refers to its arrays through
//! this part, so that the code of a launch is not generic.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use quadrille_ir::ArrayLayout;
use quadrille_ir::limits::{SMALL_BYTES, SMALL_COUNT, WIDE_BYTES};

use crate::base::{Caller, Result};
use crate::compile::unique_number;
use crate::launch::{Device, OwnedMemory, Write};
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
    owner: Owner,
    /// The number by which tapes know the memory, or 0 if none has met it.
    identity: AtomicU64,
}

/// What frees an array's memory.
pub(crate) enum Owner {
    /// The array does, as the memory is the device's own.
    Array,
    /// Dropping this value does, which belongs to another library.
    #[cfg_attr(not(feature = "raw"), expect(dead_code, reason = "only raw memory can be another library's"))]
    Foreign(Box<dyn Send + Sync>),
    /// Several arrays have the memory, and the last to drop this value does.
    #[cfg(feature = "python")]
    Shared(std::sync::Arc<ArrayStorage>),
    /// The gradients that hold the array do.
    Gradients,
}

impl ArrayStorage {
    /// Takes over an allocation. If the array is its owner, the memory counts in the device's statistics.
    pub fn new(device: &Device, layout: ArrayLayout, shape: &[usize], memory: Allocation, owner: Owner) -> Self {
        if let Owner::Array = owner {
            device.heap().array_made(memory.bytes);
        }
        let large = is_large(&memory, shape);
        let is_aligned = memory.bytes == 0 || memory.address.is_multiple_of(WIDE_BYTES);
        Self {
            memory,
            device: device.clone(),
            layout_id: id_of(&layout),
            layout,
            large,
            is_aligned,
            owner,
            identity: AtomicU64::new(0),
        }
    }

    /// Returns whether another library can write the memory, with no notice.
    #[inline]
    pub fn is_foreign(&self) -> bool {
        !matches!(self.owner, Owner::Array | Owner::Gradients)
    }

    /// Returns whether the two have a byte in common.
    pub fn overlaps(&self, other: &Self) -> bool {
        let [own, other] = [self, other].map(|it| it.memory.address..it.memory.address + it.memory.bytes as u64);
        own.start.max(other.start) < own.end.min(other.end)
    }

    /// Returns a second storage that has the same memory. That memory is freed when both have been dropped.
    #[cfg(feature = "python")]
    pub fn alias(&mut self) -> Self {
        let like = |this: &Self, owner| Self {
            memory: this.memory.clone(),
            device: this.device.clone(),
            layout: this.layout.clone(),
            owner,
            identity: AtomicU64::new(0),
            ..*this
        };
        let shared = match std::mem::replace(&mut self.owner, Owner::Gradients) {
            Owner::Shared(shared) => shared,
            owner => like(self, owner).into(),
        };
        self.owner = Owner::Shared(shared.clone());
        like(self, Owner::Shared(shared))
    }

    /// Returns whether any tape has met the memory.
    #[inline]
    pub fn is_watched(&self) -> bool {
        self.known_identity() != 0
    }

    /// Returns the number by which tapes know the memory, or 0 if none has met it.
    #[inline]
    pub fn known_identity(&self) -> u64 {
        self.identity.load(Relaxed)
    }

    /// Returns the number by which tapes know the memory. They hear of its writes from then on.
    pub fn identity(&self) -> u64 {
        if !self.is_watched() {
            let _ = self.identity.compare_exchange(0, unique_number(), Relaxed, Relaxed);
        }
        self.known_identity()
    }

    /// Tells the tapes of a write that is no launch.
    pub fn before_write(&self, write: Write, caller: Caller) -> Result<()> {
        if self.is_watched() || write.source().is_some_and(Self::is_watched) {
            self.device.watchers().before_write(self, &write, caller)?;
        }
        Ok(())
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
        match std::mem::replace(&mut self.owner, Owner::Gradients) {
            // SAFETY: the memory came from the owner, and is not used again.
            Owner::Foreign(owner) => unsafe { self.device.backend().free(&self.memory, Some(owner)) },
            Owner::Array => {
                // SAFETY: the memory came from this back end and counts as in use. The array does not use it again.
                let memory = unsafe { OwnedMemory::adopt(&self.device, self.memory.clone()) };
                if self.is_watched() {
                    self.device.watchers().dropped(self, Some(&memory.into()));
                }
            }
            _kept if self.is_watched() => self.device.watchers().dropped(self, None),
            _ => {}
        }
    }
}
