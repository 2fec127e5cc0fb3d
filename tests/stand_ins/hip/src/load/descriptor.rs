//! The 64 bytes that tell the hardware how to start a kernel's waves.

use super::{Metadata, field};
use crate::config::Arch;
use crate::decode::Registers;

pub struct Descriptor {
    pub lds_bytes: usize,
    /// For each lane.
    pub scratch_bytes: usize,
    /// From the descriptor to the first instruction.
    pub entry_offset: u64,
    pub registers: Registers,
    /// Whether `s[0:1]` points to the arguments.
    pub wants_arguments: bool,
    /// The scalar registers that come before the workgroup's index.
    pub user_registers: usize,
    pub wants_group_index: [bool; 3],
    /// How many dimensions of the thread's index are packed into `v0`.
    pub thread_dimensions: usize,
}

impl Descriptor {
    pub fn parse(bytes: &[u8; 64], arch: Arch) -> Result<Self, String> {
        let bits = |offset, low: u32, count: u32| (field(bytes, offset, 4) >> low & ((1 << count) - 1)) as usize;
        let rsrc3 = 44;
        let rsrc1 = 48;
        let rsrc2 = 52;
        let properties = 56;
        let wants_arguments = bits(properties, 3, 1) == 1;
        let user_registers = bits(rsrc2, 1, 5);
        let demands = [
            (bits(rsrc1, 12, 8) == 0xf0, "round to nearest and keep denormals"),
            (bits(rsrc1, 21, 1) == 1 && bits(rsrc1, 23, 1) == 1, "use the DX10 clamp and the IEEE mode"),
            (bits(rsrc2, 10, 1) == 0, "not ask for workgroup information"),
            (bits(properties, 0, 7) & !8 == 0, "ask for no user registers but the pointer to the arguments"),
            (!wants_arguments || user_registers >= 2, "count the user registers that it asks for"),
            (bits(properties, 10, 1) == usize::from(arch.lanes() == 32), "have the device's size of wave"),
            (bits(properties, 11, 1) == 0, "not use a dynamic stack"),
            (bits(properties, 16, 16) == 0, "not preload arguments"),
            (field(bytes, 4, 4) == 0 || bits(rsrc2, 0, 1) == 1, "enable the scratch memory that it has"),
        ];
        if let Some((_, demand)) = demands.iter().find(|(met, _)| !met) {
            return Err(format!("a kernel's descriptor must {demand}"));
        }
        let total = (bits(rsrc1, 0, 6) + 1) * 8;
        let ordinary = if arch == Arch::Gfx942 { total.min((bits(rsrc3, 0, 6) + 1) * 4) } else { total };
        Ok(Self {
            lds_bytes: field(bytes, 0, 4) as usize,
            scratch_bytes: field(bytes, 4, 4) as usize,
            entry_offset: field(bytes, 16, 8),
            registers: Registers { ordinary, total },
            wants_arguments,
            user_registers,
            wants_group_index: [7, 8, 9].map(|bit| bits(rsrc2, bit, 1) == 1),
            thread_dimensions: bits(rsrc2, 11, 2) + 1,
        })
    }

    pub fn check(&self, metadata: &Metadata) -> Result<(), String> {
        if (self.lds_bytes, self.scratch_bytes) != (metadata.lds_bytes, metadata.scratch_bytes) {
            return Err(format!("`{}` and its metadata disagree about sizes", metadata.symbol));
        }
        Ok(())
    }
}
