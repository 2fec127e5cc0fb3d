//! Global memory.

pub use stand_in_common::memory::GARBAGE;
use stand_in_common::memory::{Region, Regions, fill_with_garbage};

use crate::status::{Failure, INVALID_VALUE, Result};

/// Where the LDS and a lane's scratch memory lie among flat addresses. Each has 32 bits of them.
pub const LDS_APERTURE: u64 = 1 << 60;
pub const SCRATCH_APERTURE: u64 = 2 << 60;

pub fn garbage(size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    fill_with_garbage(&mut bytes);
    bytes
}

pub struct Memory {
    /// The regions that `hipMalloc` did not make are read-only segments and arguments.
    pub regions: Regions<()>,
}

impl Memory {
    pub fn new(capacity: usize) -> Self {
        Self { regions: Regions::new(capacity) }
    }

    /// Allocates memory. Unlike CUDA, HIP accepts a size of 0, and returns null for it.
    pub fn allocate(&mut self, size: usize) -> Result<u64> {
        if size == 0 { Ok(0) } else { self.regions.allocate(size, ()) }
    }

    pub fn free(&mut self, address: u64) -> Result<()> {
        if address == 0 { Ok(()) } else { self.regions.free(address) }
    }

    pub fn map_read_only(&mut self, address: u64, bytes: Vec<u8>) {
        self.regions.map(Region { address, bytes, is_allocated: false, tag: () });
    }

    pub fn access(&mut self, address: u64, size: usize, writes: bool) -> Result<&mut [u8], String> {
        let region = self.regions.below(address).ok_or_else(|| format!("nothing is mapped at {address:#x}"))?;
        if writes && !region.is_allocated {
            return Err(format!("{address:#x} is not in writable memory"));
        }
        within(&mut region.bytes, address - region.address, size, "the nearest allocation")
    }

    /// The bytes of a copy or a fill.
    pub fn range(&mut self, address: u64, size: usize, writes: bool) -> Result<&mut [u8]> {
        if size == 0 {
            return Ok(&mut []);
        }
        self.access(address, size, writes).map_err(|reason| Failure::new(INVALID_VALUE, reason))
    }
}

pub fn within<'a>(bytes: &'a mut [u8], offset: u64, size: usize, what: &str) -> Result<&'a mut [u8], String> {
    let length = bytes.len();
    let part = bytes.get_mut(offset as usize..).and_then(|rest| rest.get_mut(..size));
    part.ok_or_else(|| format!("{size} bytes at offset {offset} are outside the {length} bytes of {what}"))
}
