//! Internal to Quadrille: devices, arrays and launches. Use them through the `quadrille` crate,
//! which is the only stable interface.

mod arguments;
mod array;
mod backend;
mod blank;
mod books;
mod build;
mod cache;
mod check;
mod cpu;
mod device;
mod environment;
mod error;
mod gpu;
mod graph;
mod halt;
mod heap;
mod host;
mod index;
mod interop;
mod kernel_args;
mod kernels;
mod launch;
mod layout;
mod limits;
mod log;
mod plan;
mod precompile;
mod profiler;
mod sharing;
mod spec;
mod stream;
mod value;
mod waits;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use arguments::Arguments;
pub use array::{Array, PendingRead};
pub use blank::Blank;
pub use books::Counters;
pub use cache::describe_cache;
pub use device::Device;
pub use error::{Error, Result, invalid_input};
pub use graph::{Graph, Recorder};
pub use index::{At, InKernel, Position, host_call};
#[cfg(feature = "dlpack")]
pub use interop::DlpackAbi;
#[cfg(feature = "raw")]
pub use interop::RawArray;
pub use kernel_args::{KernelArg, KernelArgs, Member};
pub use launch::{Inspector, Kernel, Launcher, is_gpu, launch, limits_on};
pub use layout::Layout;
pub use limits::Limits;
pub use plan::{AccessKind, AccessReport, LoopReport, Plan};
pub use precompile::{CompileProgress, Precompiler};
pub use profiler::{KernelProfile, LoopProfile, Profile, Profiler, TransferKind, TransferProfile, WaitProfile};
pub use quadrille_codegen::llvm_version;
pub use stream::{Event, Stream};
pub use value::KernelValue;
pub use waits::{WaitGuard, forbid_waits};

/// Nothing here is left half changed by a panic, which can only come from a user's closure or formatting.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
