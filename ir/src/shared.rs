//! The shared memory of a loop: one arena, packed by descending alignment.

use std::cmp::Reverse;

use crate::{Buffer, Location, Module, Storage, Type};

/// One array in a [`SharedArena`].
#[derive(Clone, Debug)]
pub struct SharedItem {
    /// The user's name for it, or what the compiler needs it for.
    pub name: String,
    /// Its shape.
    pub shape: Vec<u64>,
    /// The type of its elements.
    pub element: Type,
    /// That type as Rust names it.
    pub element_name: &'static str,
    /// Where it is declared.
    pub location: Location,
    /// One buffer for each channel of the element type.
    pub buffers: Vec<Buffer>,
}

impl SharedItem {
    /// Its size, or `u64::MAX` if that overflows.
    pub fn bytes(&self) -> u64 {
        self.shape.iter().fold(self.element.size(), |bytes, &dim| bytes.saturating_mul(dim))
    }
}

/// The shared arrays of one loop.
#[derive(Clone, Debug, Default)]
pub struct SharedArena {
    /// The arrays, in the order of declaration.
    pub items: Vec<SharedItem>,
}

impl SharedArena {
    /// Gives every buffer its offset. Descending alignment leaves no gaps.
    pub(crate) fn pack(module: &mut Module, items: Vec<SharedItem>) -> Self {
        let mut buffers: Vec<Buffer> = items.iter().flat_map(|item| item.buffers.clone()).collect();
        buffers.sort_by_key(|&buffer| Reverse(module.buffer(buffer).ty.bytes()));
        let mut offset = 0u64;
        for buffer in buffers {
            module.buffer_mut(buffer).storage = Storage::Shared(offset);
            offset = offset.saturating_add(module.buffer(buffer).bytes());
        }
        Self { items }
    }

    /// The sum of the arrays, or `u64::MAX` if that overflows.
    pub fn bytes(&self) -> u64 {
        self.items.iter().fold(0, |bytes, item| bytes.saturating_add(item.bytes()))
    }
}
