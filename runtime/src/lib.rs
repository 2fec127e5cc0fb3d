//! Internal to Quadrille: devices, arrays and launches. Use them through the `quadrille` crate,
//! which is the only stable interface.

mod arguments;
mod array;
mod backend;
mod blank;
mod build;
mod check;
mod cpu;
mod device;
mod error;
mod gpu;
mod index;
mod kernel_args;
mod launch;
mod layout;
mod limits;
mod log;
mod plan;
mod spec;
mod value;

pub use arguments::Arguments;
pub use array::Array;
pub use blank::Blank;
pub use device::Device;
pub use error::{Error, Result, invalid_input};
pub use index::{At, InKernel, Position, host_call};
pub use kernel_args::{KernelArg, KernelArgs, Member};
pub use launch::{Inspector, Kernel, Launcher, is_gpu, launch};
pub use layout::Layout;
pub use limits::Limits;
pub use plan::{AccessKind, AccessReport, LoopReport, Plan};
pub use value::KernelValue;
