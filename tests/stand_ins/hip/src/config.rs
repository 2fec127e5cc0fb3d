//! Which device is imitated.

use std::env;

use stand_in_common::config::{DEFAULT_MEMORY, variable};
pub use stand_in_common::config::{DEVICES, MAX_THREADS, MULTIPROCESSORS, RESIDENT_THREADS};

use crate::status::Result;

pub const LDS_BYTES: usize = 64 << 10;

/// An architecture whose code can be run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    Gfx942,
    Gfx1100,
}

impl Arch {
    pub fn name(self) -> &'static str {
        match self {
            Self::Gfx942 => "gfx942",
            Self::Gfx1100 => "gfx1100",
        }
    }

    pub fn lanes(self) -> usize {
        match self {
            Self::Gfx942 => 64,
            Self::Gfx1100 => 32,
        }
    }

    /// The low byte of an ELF header's flags.
    pub fn machine(self) -> u8 {
        match self {
            Self::Gfx942 => 0x4c,
            Self::Gfx1100 => 0x41,
        }
    }
}

pub struct Config {
    pub name: String,
    pub memory: usize,
}

impl Config {
    pub fn from_environment() -> Result<Self> {
        let name = env::var("STAND_IN_HIP_ARCH").unwrap_or_else(|_| "gfx942".into());
        Ok(Self { name, memory: variable("STAND_IN_HIP_MEMORY", DEFAULT_MEMORY)? })
    }

    pub fn arch(&self) -> Option<Arch> {
        [Arch::Gfx942, Arch::Gfx1100].into_iter().find(|arch| arch.name() == self.name)
    }

    /// The bytes of a `hipDeviceProp_tR0600`.
    pub fn properties(&self) -> [u8; 1472] {
        let mut bytes = [0; 1472];
        // Texts are cut short of their 256 bytes, to keep the zero at the end.
        let mut put = |offset: usize, field: &[u8]| {
            bytes[offset..].iter_mut().zip(field).take(255).for_each(|(to, from)| *to = *from);
        };
        let (lanes, features) = if self.name.starts_with("gfx9") { (64_u32, ":sramecc+:xnack-") } else { (32, "") };
        put(0, format!("Quadrille stand-in {}", self.name).as_bytes());
        put(288, &self.memory.to_ne_bytes());
        put(296, &LDS_BYTES.to_ne_bytes());
        put(308, &lanes.to_ne_bytes());
        put(320, &MAX_THREADS.to_ne_bytes());
        put(388, &MULTIPROCESSORS.to_ne_bytes());
        put(624, &RESIDENT_THREADS.to_ne_bytes());
        put(1160, format!("{}{features}", self.name).as_bytes());
        bytes
    }
}
