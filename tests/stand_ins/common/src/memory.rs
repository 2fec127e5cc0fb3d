//! A device's global memory, as a list of regions with gaps between them, so that an access out of bounds is found.

use crate::machine::new_addresses;
use crate::status::{Failure, INVALID_VALUE, OUT_OF_MEMORY, Result};

/// The word that fresh memory and registers hold. It is a NaN as an `f32` or, twice, as an `f64`, and a wild index.
pub const GARBAGE: u32 = 0xFFF7_A5C3;

/// Fills `bytes` with [`GARBAGE`].
// Inlining puts this in the stand-ins, which are optimised even in a debug build.
#[inline]
pub fn fill_with_garbage(bytes: &mut [u8]) {
    let (words, rest) = bytes.as_chunks_mut();
    words.fill(GARBAGE.to_le_bytes());
    rest.fill(GARBAGE as u8);
}

/// Consecutive bytes at a device address.
pub struct Region<T> {
    /// The address of the first byte.
    pub address: u64,
    /// The contents.
    pub bytes: Vec<u8>,
    /// Whether the program allocated the region. The others belong to modules and launches, and cannot be freed.
    pub is_allocated: bool,
    /// What else the stand-in keeps for the region.
    pub tag: T,
}

/// All the regions of one device.
pub struct Regions<T> {
    /// The regions in order of address.
    sorted: Vec<Region<T>>,
    capacity: usize,
    /// The bytes that the driver has taken for itself, without an address.
    pub reserved: usize,
}

impl<T> Regions<T> {
    /// Makes an empty memory with room for `capacity` bytes of allocations.
    pub fn new(capacity: usize) -> Self {
        Self { sorted: Vec::new(), capacity, reserved: 0 }
    }

    /// Returns the bytes that are allocated or reserved.
    pub fn live_bytes(&self) -> usize {
        self.reserved + self.sorted.iter().filter(|it| it.is_allocated).map(|it| it.bytes.len()).sum::<usize>()
    }

    /// Returns the bytes that can still be allocated.
    pub fn free_bytes(&self) -> usize {
        self.capacity - self.live_bytes()
    }

    /// Allocates garbage at addresses that were never used before, and returns the first.
    pub fn allocate(&mut self, size: usize, tag: T) -> Result<u64> {
        let mut bytes = Vec::new();
        let free = self.free_bytes();
        if size > free || bytes.try_reserve_exact(size).is_err() {
            return Err(Failure::new(OUT_OF_MEMORY, format!("{size} bytes are wanted, and {free} are free")));
        }
        bytes.resize(size, 0);
        fill_with_garbage(&mut bytes);
        let address = new_addresses(size as u64);
        self.map(Region { address, bytes, is_allocated: true, tag });
        Ok(address)
    }

    /// Frees the allocation that starts at `address`.
    pub fn free(&mut self, address: u64) -> Result<()> {
        if !self.below(address).is_some_and(|it| it.address == address && it.is_allocated) {
            return Err(Failure::new(INVALID_VALUE, format!("no allocation starts at {address:#x}")));
        }
        self.unmap(address);
        Ok(())
    }

    /// Adds a region.
    pub fn map(&mut self, region: Region<T>) {
        let index = self.sorted.partition_point(|it| it.address < region.address);
        self.sorted.insert(index, region);
    }

    /// Removes the region that starts at `address`.
    pub fn unmap(&mut self, address: u64) {
        self.sorted.retain(|it| it.address != address);
    }

    /// Returns the only region that could hold `address`. The caller checks that the region reaches that far.
    #[inline]
    pub fn below(&mut self, address: u64) -> Option<&mut Region<T>> {
        let index = self.sorted.partition_point(|it| it.address <= address).checked_sub(1)?;
        Some(&mut self.sorted[index])
    }

    /// Returns the tag of each region.
    pub fn tags(&mut self) -> impl Iterator<Item = &mut T> {
        self.sorted.iter_mut().map(|region| &mut region.tag)
    }
}
