//! Internal to Quadrille, with no stable interface: what the back ends and the runtime must agree on. That is the list of
//! targets, the forms of compiled code, and the runtime's own GPU kernels.
//!
//! It needs no LLVM, so a program that runs from a pack has this crate and not the back ends.

mod builtins;
mod cpu;
mod gpu;
mod image;
mod imports;
mod vulkan;

use quadrille_ir::backend::Capabilities;

pub use self::builtins::{Builtin, CARRIED_WORDS, CARRIER};
pub use self::cpu::{Architecture, CpuTarget};
pub use self::gpu::{GpuTarget, NVIDIA_DEFAULT_SHARED, Vendor};
pub use self::image::{HostCode, Image, StageFn};
pub use self::imports::import_address;
pub use self::vulkan::{Disguises, Fma, Shader, Shaders, VulkanFeatures};

/// A processor that kernels can be compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    /// A kind of CPU.
    Cpu(CpuTarget),
    /// An architecture of GPUs.
    Gpu(GpuTarget),
}

impl Target {
    /// Returns every target that a pack can hold. Within a family, a later target makes better use of a newer processor.
    pub fn portable() -> impl DoubleEndedIterator<Item = Self> {
        CpuTarget::PORTABLE.iter().copied().map(Self::Cpu).chain(GpuTarget::ALL.iter().copied().map(Self::Gpu))
    }

    /// Returns its name, such as `x86-64-v3` or `sm_86`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu(cpu) => cpu.name,
            Self::Gpu(gpu) => gpu.name,
        }
    }

    /// Returns what it can do.
    pub fn capabilities(self) -> Capabilities {
        match self {
            Self::Cpu(cpu) => cpu.capabilities(),
            Self::Gpu(gpu) => gpu.capabilities(),
        }
    }

    /// Returns whether its code runs on `present`, which is a processor of this machine.
    pub fn runs_on(self, present: Self) -> bool {
        match (self, present) {
            (Self::Cpu(cpu), Self::Cpu(_)) => cpu.runs_here(),
            (Self::Gpu(gpu), Self::Gpu(present)) => gpu.runs_on(present),
            _ => false,
        }
    }
}
