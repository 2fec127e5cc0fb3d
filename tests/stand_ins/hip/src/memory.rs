//! Global memory.

use stand_in_common::machine::new_addresses;

use crate::status::{Failure, INVALID_VALUE, OUT_OF_MEMORY, Result};

/// What anything fresh holds. It is a NaN as an `f32` or, twice, as an `f64`, and a wild index.
pub const GARBAGE: u32 = 0xFFF7_A5C3;

/// Where the LDS and a lane's scratch memory lie among flat addresses. Each has 32 bits of them.
pub const LDS_APERTURE: u64 = 1 << 60;
pub const SCRATCH_APERTURE: u64 = 2 << 60;

pub fn fill_with_garbage(bytes: &mut [u8]) {
    let (words, rest) = bytes.as_chunks_mut();
    words.fill(GARBAGE.to_le_bytes());
    rest.fill(GARBAGE as u8);
}

pub fn garbage(size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    fill_with_garbage(&mut bytes);
    bytes
}

struct Region {
    address: u64,
    bytes: Vec<u8>,
    /// Whether `hipMalloc` made it. The others are read-only segments and arguments.
    allocated: bool,
}

pub struct Memory {
    /// In order of address.
    regions: Vec<Region>,
    capacity: usize,
}

impl Memory {
    pub fn new(capacity: usize) -> Self {
        Self { regions: Vec::new(), capacity }
    }

    pub fn live_bytes(&self) -> usize {
        self.regions.iter().filter(|it| it.allocated).map(|it| it.bytes.len()).sum()
    }

    pub fn free_bytes(&self) -> usize {
        self.capacity - self.live_bytes()
    }

    pub fn allocate(&mut self, size: usize) -> Result<u64> {
        if size == 0 {
            return Ok(0);
        }
        let mut bytes = Vec::new();
        let free = self.free_bytes();
        if size > free || bytes.try_reserve_exact(size).is_err() {
            return Err(Failure::new(OUT_OF_MEMORY, format!("{size} bytes are wanted, and {free} are free")));
        }
        bytes.resize(size, 0);
        fill_with_garbage(&mut bytes);
        let address = new_addresses(size as u64);
        self.regions.push(Region { address, bytes, allocated: true });
        Ok(address)
    }

    pub fn free(&mut self, address: u64) -> Result<()> {
        if address != 0 && !self.regions.iter().any(|it| it.address == address && it.allocated) {
            return Err(Failure::new(INVALID_VALUE, format!("no allocation starts at {address:#x}")));
        }
        self.unmap(address);
        Ok(())
    }

    pub fn map_read_only(&mut self, address: u64, bytes: Vec<u8>) {
        let index = self.regions.partition_point(|it| it.address < address);
        self.regions.insert(index, Region { address, bytes, allocated: false });
    }

    pub fn unmap(&mut self, address: u64) {
        self.regions.retain(|it| it.address != address);
    }

    pub fn access(&mut self, address: u64, size: usize, writes: bool) -> Result<&mut [u8], String> {
        let below = self.regions.partition_point(|it| it.address <= address).checked_sub(1);
        let region = &mut self.regions[below.ok_or_else(|| format!("nothing is mapped at {address:#x}"))?];
        if writes && !region.allocated {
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
