//! Internal to Quadrille, with no stable interface: the back ends that use LLVM. Each is a
//! [`Compiler`](quadrille_ir::backend::Compiler) that turns a verified schedule into host code, PTX or an AMD code
//! object.
//!
//! `host.rs`, `nvptx.rs` and `amdgpu.rs` hold what is particular to each. One emitter serves all three, and no driver
//! is used here. LLVM aborts the process on what it cannot select. So only operations that every target has are
//! emitted, and the module is verified before it is optimised.

mod amdgpu;
mod approximate;
mod builtins;
mod compile;
mod emit;
mod extremes;
mod gpu;
mod host;
mod instructions;
mod jit;
mod link;
mod machine;
mod masks;
mod nvptx;
mod objects;
mod params;
mod target;
mod zeros;

pub use builtins::Builtin;
pub use host::{StageFn, host_compiler};
pub use jit::HostCode;
pub use machine::llvm_version;
pub use nvptx::NVIDIA_DEFAULT_SHARED;
pub use params::{CARRIED_WORDS, CARRIER};
pub use target::{GpuTarget, Vendor};
