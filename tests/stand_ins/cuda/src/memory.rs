//! Device memory, and where each address space lies.

pub use stand_in_common::memory::fill_with_garbage;
use stand_in_common::memory::{self, Region, Regions};

use crate::status::{Failure, INVALID_VALUE, OUT_OF_MEMORY, Result};

/// The garbage that a fresh 64-bit register holds.
pub const GARBAGE: u64 = (memory::GARBAGE as u64) << 32 | memory::GARBAGE as u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Global,
    Shared,
    Local,
    Param,
    Const,
}

impl Space {
    pub const NAMES: [(&str, Self); 6] = [
        ("global", Self::Global),
        ("shared", Self::Shared),
        ("shared::cta", Self::Shared),
        ("local", Self::Local),
        ("param", Self::Param),
        ("const", Self::Const),
    ];

    /// The first address. No two spaces overlap, so an address that is used in the wrong one faults.
    pub const fn base(self) -> u64 {
        match self {
            Self::Shared => 0x400,
            Self::Local => 0x1000_0000,
            Self::Param => 0x2000_0000,
            Self::Global | Self::Const => 1 << 40,
        }
    }

    /// What turns an address in this space into a generic one.
    pub const fn window(self) -> u64 {
        (self as u64) << 60
    }

    /// The space that a generic address points into, and the address there.
    pub fn of_generic(address: u64) -> (Self, u64) {
        let spaces = [Self::Global, Self::Shared, Self::Local, Self::Param, Self::Const];
        let space = spaces.get((address >> 60) as usize).copied().unwrap_or(Self::Global);
        (space, address - space.window())
    }
}

/// The two uses of a byte that one launch must not mix.
#[derive(Clone, Copy)]
pub enum Use {
    Store,
    NonCoherentLoad,
}

/// What is checked about the accesses to one region.
pub struct Checks {
    pub space: Space,
    /// For each 8 bytes, which of them this launch has used in each [`Use`]. It is empty until it is needed.
    uses: Vec<[u8; 2]>,
}

impl Checks {
    pub fn new(space: Space) -> Self {
        Self { space, uses: Vec::new() }
    }
}

pub type Allocation = Region<Checks>;

/// Notes an aligned use of up to 8 bytes, and returns whether any of them has had the other use.
pub fn conflicts(allocation: &mut Allocation, offset: usize, size: usize, usage: Use) -> bool {
    if allocation.tag.uses.is_empty() {
        allocation.tag.uses = vec![[0; 2]; allocation.bytes.len().div_ceil(8)];
    }
    let uses = &mut allocation.tag.uses[offset / 8];
    let bits = (u8::MAX >> (8 - size)) << (offset % 8);
    uses[usage as usize] |= bits;
    uses[0] & uses[1] != 0
}

pub struct Memory {
    /// What the running launch has set the conditions of a graph to.
    pub conditions: Vec<(u64, u32)>,
    /// The allocations and the modules' variables. The bytes that it reserves are the locals of all threads.
    pub regions: Regions<Checks>,
}

impl Memory {
    pub fn new(capacity: usize) -> Self {
        Self { conditions: Vec::new(), regions: Regions::new(capacity) }
    }

    pub fn set_locals(&mut self, bytes: usize) -> Result<()> {
        let free = self.regions.free_bytes() + self.regions.reserved;
        if bytes > free {
            return Err(Failure::new(OUT_OF_MEMORY, format!("locals need {bytes} bytes, and {free} are free")));
        }
        self.regions.reserved = bytes;
        Ok(())
    }

    pub fn allocate(&mut self, size: usize) -> Result<u64> {
        if size == 0 {
            return Err(Failure::new(INVALID_VALUE, "an allocation cannot be empty"));
        }
        self.regions.allocate(size, Checks::new(Space::Global))
    }

    /// Returns the bytes of a copy or a fill.
    pub fn range(&mut self, address: u64, size: usize) -> Result<&mut [u8]> {
        if size == 0 {
            return Ok(&mut []);
        }
        let region = self.regions.below(address);
        let bytes = region.and_then(|it| it.bytes.get_mut((address - it.address) as usize..)?.get_mut(..size));
        bytes.ok_or_else(|| Failure::new(INVALID_VALUE, format!("no allocation holds {size} bytes at {address:#x}")))
    }

    pub fn end_launch(&mut self) {
        self.regions.tags().for_each(|checks| checks.uses = Vec::new());
    }
}
