//! Tools that are built on devices and arrays, and that a launch does not need: reports on compiled code, compilation
//! ahead of time, the profiler, and the exchange of arrays with other libraries.

mod gpu_report;
mod interop;
mod plan;
mod precompile;
mod profiler;
mod serial;

pub use self::gpu_report::{Coalescing, CoalescingReport, GpuReport};
#[cfg(feature = "dlpack")]
pub use self::interop::DlpackAbi;
#[cfg(feature = "npy")]
pub use self::interop::Npz;
#[cfg(feature = "raw")]
pub use self::interop::RawArray;
#[cfg(feature = "mpi")]
pub use self::interop::mpi;
#[cfg(feature = "python")]
pub use self::interop::python;
pub use self::plan::{AccessClass, AccessKind, AccessReport, ClassReport, LoopReport, Plan};
pub use self::precompile::{CompileProgress, Precompiler};
pub use self::profiler::Profiler;
pub use self::serial::SerialReport;
