//! Device memory, and where each address space lies.

use stand_in_common::machine::new_addresses;

use crate::status::{Failure, INVALID_VALUE, OUT_OF_MEMORY, Result};

/// What anything fresh holds. It is a NaN as an `f32` or an `f64`, and a wild index or address.
pub const GARBAGE: u64 = 0xFFF7_A5C3_FFF7_A5C3;

pub fn fill_with_garbage(bytes: &mut [u8]) {
    let (words, rest) = bytes.as_chunks_mut();
    words.fill(GARBAGE.to_le_bytes());
    rest.fill(GARBAGE as u8);
}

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

pub struct Allocation {
    pub address: u64,
    pub space: Space,
    /// Whether it is a module's variable, which `cuMemFree` must not free.
    pub in_module: bool,
    pub bytes: Vec<u8>,
    /// For each 8 bytes, which of them this launch has used in each [`Use`]. Empty until needed.
    uses: Vec<[u8; 2]>,
}

/// The two uses of a byte that one launch must not mix.
#[derive(Clone, Copy)]
pub enum Use {
    Store,
    NonCoherentLoad,
}

impl Allocation {
    pub fn new(address: u64, space: Space, in_module: bool, bytes: Vec<u8>) -> Self {
        Self { address, space, in_module, bytes, uses: Vec::new() }
    }

    /// Notes an aligned use of up to 8 bytes, and says whether any of them has had the other use.
    pub fn conflicts(&mut self, offset: usize, size: usize, usage: Use) -> bool {
        if self.uses.is_empty() {
            self.uses = vec![[0; 2]; self.bytes.len().div_ceil(8)];
        }
        let uses = &mut self.uses[offset / 8];
        let bits = (u8::MAX >> (8 - size)) << (offset % 8);
        uses[usage as usize] |= bits;
        uses[0] & uses[1] != 0
    }
}

pub struct Memory {
    /// What the running launch has set the conditions of a graph to.
    pub conditions: Vec<(u64, u32)>,
    /// In order of address.
    allocations: Vec<Allocation>,
    capacity: usize,
    /// What is reserved for the locals of all threads.
    locals: usize,
}

impl Memory {
    pub fn new(capacity: usize) -> Self {
        Self { conditions: Vec::new(), allocations: Vec::new(), capacity, locals: 0 }
    }

    pub fn live_bytes(&self) -> usize {
        self.locals + self.allocations.iter().filter(|it| !it.in_module).map(|it| it.bytes.len()).sum::<usize>()
    }

    pub fn set_locals(&mut self, bytes: usize) -> Result<()> {
        let free = self.capacity - self.live_bytes() + self.locals;
        if bytes > free {
            return Err(Failure::new(OUT_OF_MEMORY, format!("locals need {bytes} bytes, and {free} are free")));
        }
        self.locals = bytes;
        Ok(())
    }

    pub fn allocate(&mut self, size: usize) -> Result<u64> {
        if size == 0 {
            return Err(Failure::new(INVALID_VALUE, "an allocation cannot be empty"));
        }
        let mut bytes = Vec::new();
        let free = self.capacity - self.live_bytes();
        if size > free || bytes.try_reserve_exact(size).is_err() {
            return Err(Failure::new(OUT_OF_MEMORY, format!("{size} bytes are wanted, and {free} are free")));
        }
        bytes.resize(size, 0);
        fill_with_garbage(&mut bytes);
        let address = new_addresses(size as u64);
        self.map(Allocation::new(address, Space::Global, false, bytes));
        Ok(address)
    }

    pub fn free(&mut self, address: u64) -> Result<()> {
        if !self.below(address).is_some_and(|it| it.address == address && !it.in_module) {
            return Err(Failure::new(INVALID_VALUE, format!("no allocation starts at {address:#x}")));
        }
        self.unmap(address);
        Ok(())
    }

    pub fn map(&mut self, allocation: Allocation) {
        let index = self.allocations.partition_point(|it| it.address < allocation.address);
        self.allocations.insert(index, allocation);
    }

    pub fn unmap(&mut self, address: u64) {
        self.allocations.retain(|it| it.address != address);
    }

    /// The only allocation that could hold the address.
    pub fn below(&mut self, address: u64) -> Option<&mut Allocation> {
        let index = self.allocations.partition_point(|it| it.address <= address).checked_sub(1)?;
        Some(&mut self.allocations[index])
    }

    /// The bytes of a copy or a fill.
    pub fn range(&mut self, address: u64, size: usize) -> Result<&mut [u8]> {
        if size == 0 {
            return Ok(&mut []);
        }
        let bytes =
            self.below(address).and_then(|it| it.bytes.get_mut((address - it.address) as usize..)?.get_mut(..size));
        bytes.ok_or_else(|| Failure::new(INVALID_VALUE, format!("no allocation holds {size} bytes at {address:#x}")))
    }

    pub fn end_launch(&mut self) {
        for allocation in &mut self.allocations {
            allocation.uses = Vec::new();
        }
    }
}
