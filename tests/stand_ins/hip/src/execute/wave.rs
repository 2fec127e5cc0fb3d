//! The state of one wave.

use crate::memory::{GARBAGE, Memory, garbage};

/// The numbers of the scalar registers with names.
pub const VCC: usize = 106;
pub const M0: usize = 124;
pub const EXEC: usize = 126;

pub struct Wave {
    /// In words from the entry point.
    pub pc: usize,
    pub lanes: usize,
    pub scc: bool,
    pub scalars: [u32; 128],
    pub vectors: Vec<[u32; 64]>,
    /// One for each lane.
    pub scratch: Vec<Vec<u8>>,
}

/// What a wave shares with others.
pub struct Shared<'a> {
    pub global: &'a mut Memory,
    pub lds: Vec<u8>,
    /// The address of the kernel's first instruction.
    pub entry: u64,
}

impl Wave {
    pub fn new(lanes: usize, vectors: usize, scratch_bytes: usize) -> Self {
        Self {
            pc: 0,
            lanes,
            scc: true,
            scalars: [GARBAGE; 128],
            vectors: vec![[GARBAGE; 64]; vectors],
            scratch: vec![garbage(scratch_bytes); lanes],
        }
    }

    pub fn pair(&self, index: usize) -> u64 {
        u64::from(self.scalars[index]) | u64::from(self.scalars[index + 1]) << 32
    }

    pub fn set_pair(&mut self, index: usize, value: u64) {
        self.scalars[index] = value as u32;
        self.scalars[index + 1] = (value >> 32) as u32;
    }

    /// A bit for each lane.
    pub fn mask(&self, index: usize) -> u64 {
        if self.lanes == 64 { self.pair(index) } else { self.scalars[index].into() }
    }

    /// The lanes that `EXEC` enables now, in order.
    pub fn active(&self) -> impl Iterator<Item = usize> + use<> {
        let mut rest = self.mask(EXEC);
        std::iter::from_fn(move || {
            let lane = (rest != 0).then(|| rest.trailing_zeros() as usize % 64);
            rest &= rest.wrapping_sub(1);
            lane
        })
    }
}
