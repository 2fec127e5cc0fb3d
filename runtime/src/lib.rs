//! Internal to Quadrille: devices, arrays and launches. Use them through the `quadrille` crate, which is the only
//! stable interface.
//!
//! The crate has these layers. A layer imports only from those that come before it in the list.
//!
//! 1. `base` has errors, device specs, environment variables and the guard that forbids waits.
//! 2. `types` has the values that kernels compute with, their indices and their layouts.
//! 3. `compile` turns a kernel into machine code for a platform, and keeps the code in the disk cache or a pack.
//! 4. `memory` has allocations, and the heap that reuses them.
//! 5. `statistics` counts and times what a device does.
//! 6. `backend` is the interface that every device implements.
//! 7. `devices` implements that interface for the CPU, the checker and GPUs.
//! 8. `launch` has what a program holds and calls: devices, arrays, streams and graphs.
//! 9. `tape` has the launchers that differentiate the kernels which they run.
//! 10. `tools` has plans, the precompiler, the profiler, and the exchange of arrays with other libraries.
//!
//! `tests/layers.rs` reads this list and enforces it. The re-exports below are for other crates. Code in this crate
//! imports a name from its layer, as in `use crate::base::Error`.

mod backend;
mod base;
mod compile;
mod devices;
mod launch;
mod memory;
mod statistics;
mod tape;
mod tools;
mod types;

pub use base::{Error, Result, WaitGuard, forbid_waits, invalid_input};
pub use compile::{Kernel, Limits, describe_cache, embed_pack, load_pack};
pub use launch::{
    Arguments, Array, Device, Event, Fields, Graph, Inspector, KernelArg, KernelArgs, Launcher, Lendable, Member,
    Mirror, OwnedByKernel, PendingRead, Recorder, Rule, Stream, inspect, is_differentiating, is_gpu, is_reversing,
    launch, launch_for_value, limits_on, with_launch_rule,
};
#[cfg(feature = "jit")]
pub use quadrille_codegen::llvm_version;
pub use statistics::{Counters, KernelProfile, LoopProfile, Profile, TransferKind, TransferProfile, WaitProfile};
pub use tape::{Gradients, Tangents, Tape, TapeMemory, check_gradients};
#[cfg(feature = "dlpack")]
pub use tools::DlpackAbi;
#[cfg(feature = "npy")]
pub use tools::Npz;
#[cfg(feature = "raw")]
pub use tools::RawArray;
#[cfg(feature = "mpi")]
pub use tools::mpi;
#[cfg(feature = "python")]
pub use tools::python;
pub use tools::{
    AccessClass, AccessKind, AccessReport, ClassReport, Coalescing, CoalescingReport, CompileProgress, GpuReport,
    LoopReport, Plan, Precompiler, Profiler, SerialReport,
};
pub use types::{
    At, Coordinate, InKernel, KernelValue, Layout, Placeholder, Position, Returned, conjure_callable, host_call,
};
