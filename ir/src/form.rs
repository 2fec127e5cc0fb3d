//! The forms that a kernel's IR takes on its way through the compiler, and the operations that each may hold.
//!
//! Each pass takes one form and leaves the same or the next. The verifier holds the code to its form, so a pass or a
//! back end never meets an operation that an earlier pass should have removed.

use serde::Deserialize;

use crate::{Op, Pure};

/// How far a kernel has got through the passes. A later form compares as greater.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    /// The code is as lowering leaves it. Maths functions are calls, and a parallel loop can stand under an `if`.
    #[default]
    Lowered,
    /// Every call has been replaced by the function's body.
    Expanded,
    /// Every parallel loop stands at the top level, or directly in an [`Op::Repeat`].
    Flat,
    /// Every index is a single offset, and every shared buffer has its place.
    Linear,
    /// The top level holds only [`Op::Task`]s and [`Op::Repeat`]s.
    Tasks,
    /// The code is one stage for the CPU.
    Cpu,
    /// The code is one stage for a GPU.
    Gpu,
}

impl Form {
    /// Returns whether an index is one offset, rather than a value for each axis.
    pub fn has_offsets(self) -> bool {
        self >= Self::Linear
    }

    /// Returns whether the code is a stage, which is what a back end compiles.
    pub fn is_stage(self) -> bool {
        self >= Self::Cpu
    }

    /// Returns whether code in this form may hold `op`.
    pub fn allows(self, op: &Op) -> bool {
        match op {
            Op::Pure(Pure::Detach | Pure::Follow | Pure::Probe) | Op::Differentiate(_) => false,
            Op::Pure(_)
            | Op::Declare(_)
            | Op::Load(_)
            | Op::Store(_)
            | Op::AtomicLoad(_)
            | Op::Atomic(..)
            | Op::CompareExchange(_)
            | Op::Assume
            | Op::Cold
            | Op::If
            | Op::Block(_)
            | Op::Loop
            | Op::For => true,
            Op::Call(_) => self == Self::Lowered,
            Op::DeclareShared(_) | Op::Uniform(_) => self <= Self::Flat,
            Op::Update(..) | Op::Collective(_) | Op::Parallel(_) => !self.is_stage(),
            Op::Clear(_) | Op::Repeat(_) => self >= Self::Flat && !self.is_stage(),
            Op::Peek(_) => self == Self::Flat,
            Op::Task(_) => self == Self::Tasks,
            Op::Check(_) => self != Self::Gpu,
            Op::Barrier => self != Self::Cpu,
            Op::Group => self.is_stage(),
            Op::Lanes(_) | Op::Scatter(..) | Op::Greatest => self == Self::Cpu,
            Op::Thread | Op::BarrierAny | Op::SubgroupBarrier | Op::Shuffle | Op::Ballot => self == Self::Gpu,
            Op::Threads => false,
        }
    }
}
