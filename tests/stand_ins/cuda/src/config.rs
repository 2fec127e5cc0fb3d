//! The device and driver that are imitated.

use stand_in_common::config::{DEFAULT_MEMORY, variable};
pub use stand_in_common::config::{DEVICES, MAX_THREADS, MULTIPROCESSORS, RESIDENT_THREADS};

use crate::status::{Failure, INVALID_VALUE, Result};

/// The dynamic shared bytes that a function may have without opting in.
pub const DEFAULT_SHARED: u32 = 48 << 10;
pub const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
pub const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
/// The bytes of locals for each thread that a new context has, beside the device's memory.
pub const DEFAULT_STACK: usize = 1024;
pub const WARP: usize = 32;

#[derive(Clone, Copy)]
pub struct Config {
    pub sm: u32,
    pub driver: u32,
    pub memory: usize,
    pub last_block_first: bool,
}

impl Config {
    pub const DEFAULT: Self = Self { sm: 90, driver: 13000, memory: DEFAULT_MEMORY, last_block_first: false };

    pub fn from_environment() -> Result<Self> {
        Ok(Self {
            sm: variable("STAND_IN_CUDA_SM", Self::DEFAULT.sm)?,
            driver: variable("STAND_IN_CUDA_DRIVER", Self::DEFAULT.driver)?,
            memory: variable("STAND_IN_CUDA_MEMORY", Self::DEFAULT.memory)?,
            last_block_first: variable("STAND_IN_CUDA_LAST_BLOCK_FIRST", false)?,
        })
    }

    pub fn opt_in_shared(self) -> u32 {
        match self.sm {
            70 | 72 => 98_304,
            75 => 65_536,
            80 | 87 => 166_912,
            86 | 89 | 120 => 101_376,
            _ => 232_448,
        }
    }

    /// The value of a `CUdevice_attribute`.
    pub fn attribute(self, number: u32) -> Result<u32> {
        Ok(match number {
            1 => MAX_THREADS,
            2..=4 => MAX_BLOCK[number as usize - 2],
            5..=7 => MAX_GRID[number as usize - 5],
            8 => DEFAULT_SHARED,
            10 => WARP as u32,
            16 => MULTIPROCESSORS,
            39 => RESIDENT_THREADS,
            75 => self.sm / 10,
            76 => self.sm % 10,
            97 => self.opt_in_shared(),
            _ => return Err(Failure::new(INVALID_VALUE, format!("device attribute {number} is not known"))),
        })
    }
}

/// The first CUDA version whose driver reads this version of PTX.
pub fn driver_for(version: (u32, u32)) -> u32 {
    match version {
        (0..=5, _) => 8000,
        (6, minor @ 0..=2) => 9000 + 10 * minor,
        (6, minor) => 10000 + 10 * (minor - 3),
        // CUDA 12.6 brought no new PTX.
        (8, minor @ 6..) => 12010 + 10 * minor,
        (major, minor) => 1000 * (major + 4) + 10 * minor,
    }
}

/// The first version of PTX that has this target.
pub fn version_for(sm: u32) -> Option<(u32, u32)> {
    Some(match sm {
        70 => (6, 0),
        72 => (6, 1),
        75 => (6, 3),
        80 => (7, 0),
        86 => (7, 1),
        87 => (7, 4),
        89 | 90 => (7, 8),
        100 | 101 => (8, 6),
        120 => (8, 7),
        103 | 121 => (8, 8),
        110 => (9, 0),
        _ => return None,
    })
}
