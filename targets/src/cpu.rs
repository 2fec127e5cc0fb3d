//! The CPUs that can be compiled for.

use quadrille_ir::backend::{Capabilities, CpuCapabilities};
use quadrille_ir::limits;

/// A set of instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Architecture {
    /// x86-64, at one of the four levels that its System V ABI defines.
    X86(u8),
    /// 64-bit Arm, with NEON.
    Arm,
}

/// A kind of CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CpuTarget {
    /// Its name, which is `cpu` for the host.
    pub name: &'static str,
    /// Its instructions. The host can have further ones.
    pub architecture: Architecture,
    /// Whether it is this machine's own model of CPU.
    pub is_host: bool,
}

const fn portable(name: &'static str, architecture: Architecture) -> CpuTarget {
    CpuTarget { name, architecture, is_host: false }
}

/// Returns the highest level of x86-64 that this CPU has.
#[cfg(target_arch = "x86_64")]
fn host_architecture() -> Architecture {
    macro_rules! has {
        ($($feature:tt)*) => { $(is_x86_feature_detected!($feature))&&* };
    }
    let levels = [
        has!("cmpxchg16b" "popcnt" "sse3" "ssse3" "sse4.1" "sse4.2"),
        has!("avx" "avx2" "bmi1" "bmi2" "f16c" "fma" "lzcnt" "movbe" "xsave"),
        has!("avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl"),
    ];
    Architecture::X86(1 + levels.into_iter().take_while(|&is_there| is_there).count() as u8)
}

#[cfg(target_arch = "aarch64")]
fn host_architecture() -> Architecture {
    Architecture::Arm
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
compile_error!("Quadrille needs an x86-64 or a 64-bit Arm host");

impl CpuTarget {
    /// The targets whose code runs on many models of CPU.
    pub const PORTABLE: &[Self] = &[
        portable("x86-64", Architecture::X86(1)),
        portable("x86-64-v2", Architecture::X86(2)),
        portable("x86-64-v3", Architecture::X86(3)),
        portable("x86-64-v4", Architecture::X86(4)),
        portable("aarch64", Architecture::Arm),
    ];

    /// Returns the CPU that this runs on.
    pub fn host() -> Self {
        Self { name: "cpu", architecture: host_architecture(), is_host: true }
    }

    /// Returns the width of its widest vector registers that have integer arithmetic.
    pub fn vector_bits(self) -> u32 {
        match self.architecture {
            Architecture::X86(4) => 512,
            Architecture::X86(3) => 256,
            _ => 128,
        }
    }

    /// Returns whether it has instructions that convert `f16`.
    pub fn converts_halves(self) -> bool {
        !matches!(self.architecture, Architecture::X86(..3))
    }

    pub(crate) fn capabilities(self) -> Capabilities {
        Capabilities::Cpu(CpuCapabilities { vector_bits: self.vector_bits(), local_bytes: limits::CPU_LOCAL_BYTES })
    }

    pub(crate) fn runs_here(self) -> bool {
        match (self.architecture, host_architecture()) {
            (Architecture::X86(needed), Architecture::X86(present)) => needed <= present,
            (own, present) => own == present,
        }
    }
}
