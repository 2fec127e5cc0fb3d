//! What the compiler asks of a back end. A back end turns a verified [`Schedule`] into code for one kind of device.
//!
//! It says what the device can do through its [`Capabilities`], and the scheduler keeps within those. So neither the
//! passes nor the runtime need to know which back end they are working for.

use std::fmt::Debug;

use serde::{Deserialize, Serialize};

use crate::schedule::Schedule;
use crate::{CompileError, LaunchParam};

/// A compiler for one target.
pub trait Compiler: Debug + Send + Sync {
    /// Returns the target's name, such as `cpu` or `sm_86`.
    fn name(&self) -> &'static str;

    /// Returns what the target can do.
    fn capabilities(&self) -> Capabilities;

    /// Returns a text that changes whenever the same schedule could give other code. It is part of a cache's key.
    fn fingerprint(&self) -> String;

    /// Compiles a schedule that was made for the target's capabilities.
    ///
    /// # Errors
    /// If the kernel needs a feature that the target lacks, or the back end has a bug.
    fn compile(&self, schedule: &Schedule, with_listing: bool) -> Result<Compiled, CompileError>;
}

/// What a target can do, which also says how its loops are scheduled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Capabilities {
    /// Iterations become SIMD lanes.
    Cpu(CpuCapabilities),
    /// Iterations become threads.
    Gpu(GpuCapabilities),
}

/// What a CPU can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CpuCapabilities {
    /// The width of its vector registers.
    pub vector_bits: u32,
    /// The most bytes that the local arrays of one iteration may take together.
    pub local_bytes: u64,
}

/// What a GPU can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct GpuCapabilities {
    /// The number of lanes in a warp or a wave.
    pub subgroup: u32,
    /// What its barrier does, which decides how a block learns of a fault.
    pub barrier: Barrier,
    /// Whether it computes with `f64`. If not, the scheduler adds none.
    pub has_f64: bool,
    /// The most bytes of shared memory that a block can have, whatever lower limit the user has set.
    pub shared_bytes: u64,
    /// The most bytes that the local arrays of one thread may take together.
    pub local_bytes: u64,
    /// The bytes of shared memory past which a kernel must opt in, if the GPU has such a threshold.
    pub opt_in_above: Option<u64>,
}

/// What a GPU's barrier does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Barrier {
    /// It can take a vote at no cost, as [`Op::BarrierAny`](crate::Op::BarrierAny) does.
    Votes,
    /// It takes no vote, and does not wait for a subgroup that has ended.
    SkipsEnded,
    /// Every thread of the block must reach it. A vote takes several barriers.
    NeedsAll,
}

/// A compiled kernel.
#[derive(Clone, Debug)]
pub struct Compiled {
    /// What the device loads: linked CPU code, PTX with a closing NUL, an AMD code object, or shaders. A GPU must not load
    /// the code of a kernel that has no stages.
    pub code: Vec<u8>,
    /// How to call each stage of the schedule.
    pub stages: Vec<StageInterface>,
    /// The code for people to read, if it was asked for.
    pub listing: Option<Listing>,
}

/// A compiled kernel as text.
#[derive(Clone, Debug)]
pub struct Listing {
    /// The assembly, which for NVIDIA is PTX.
    pub assembly: String,
    /// The files that a dump should hold, each with its extension.
    pub files: Vec<(String, Vec<u8>)>,
}

/// How to call one stage.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StageInterface {
    /// The name of its function.
    pub symbol: String,
    /// On a GPU, the launch parameters that its function takes directly. Each is 64 bits, or else the low 32.
    pub params: Vec<LaunchParam>,
    /// On a GPU, the launch parameters that do not fit. If there are any, one more parameter points at them.
    pub spilled: Vec<Spilled>,
    /// On the host, the bytes of scratch memory that it needs, aligned to 64.
    pub scratch_bytes: usize,
}

/// A launch parameter that a stage reads from the memory that its last parameter points at.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Spilled {
    /// The launch parameter.
    pub launch_param: LaunchParam,
    /// The parameter's offset in that memory, in bytes.
    pub offset: usize,
    /// How many of the parameter's low bytes are stored.
    pub bytes: usize,
}
