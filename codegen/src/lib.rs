//! Internal to Quadrille, with no stable interface: from a verified
//! [`Schedule`](quadrille_ir::schedule::Schedule) to host code, PTX or an AMDGPU code object.
//!
//! One emitter serves all three, behind the small `Platform` trait for what differs. No driver is
//! used here. LLVM aborts the process on what it cannot select, so only operations that every
//! target has are emitted, and the module is verified before it is optimised.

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
mod params;
mod target;
mod zeros;

pub use builtins::Builtin;
pub use compile::{Compiled, Listing, StageInterface, compile};
pub use host::{StageFn, host_vector_bits};
pub use jit::HostCode;
pub use machine::{fingerprint, llvm_version};
pub use params::{CARRIED_WORDS, CARRIER, Spilled};
pub use target::{GpuTarget, Target, Vendor};
