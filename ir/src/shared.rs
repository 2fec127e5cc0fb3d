//! The shared arrays of one parallel loop, as the check of a device's limit and its error message need them.

use crate::{Buffer, Location};

/// One array in a [`SharedArena`].
#[derive(Clone, Debug)]
pub struct SharedItem {
    /// The user's name for it, or what the compiler needs it for.
    pub name: String,
    /// Its shape.
    pub shape: Vec<u64>,
    /// The size of an element, in bytes.
    pub element_bytes: u64,
    /// The type of an element, as Rust names it.
    pub element_name: &'static str,
    /// Where it is declared.
    pub location: Location,
    /// One buffer for each channel of the element type.
    pub buffers: Vec<Buffer>,
}

impl SharedItem {
    /// Returns the array's size in bytes, or `u64::MAX` if that overflows.
    pub fn bytes(&self) -> u64 {
        self.shape.iter().fold(self.element_bytes, |bytes, &dim| bytes.saturating_mul(dim))
    }
}

/// The shared arrays of one loop.
#[derive(Clone, Debug, Default)]
pub struct SharedArena {
    /// The arrays, in the order of declaration.
    pub items: Vec<SharedItem>,
}

impl SharedArena {
    /// Returns the total size of the arrays in bytes, or `u64::MAX` if that overflows.
    pub fn bytes(&self) -> u64 {
        self.items.iter().fold(0, |bytes, item| bytes.saturating_add(item.bytes()))
    }
}
