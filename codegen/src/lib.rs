//! Internal to Quadrille, with no stable interface: the back ends that use LLVM. Each is a
//! [`Compiler`] that turns a verified schedule into host code, PTX or an AMD code
//! object.
//!
//! `host.rs`, `nvptx.rs` and `amdgpu.rs` hold what is particular to each. One emitter serves all three, and no driver
//! is used here. LLVM aborts the process on what it cannot select. So only operations that every target has are
//! emitted, and the module is verified before it is optimised.

mod amd_linker;
mod amdgpu;
mod approximate;
mod builtins;
mod compile;
mod cpu_linker;
mod emit;
mod extremes;
mod fences;
mod gpu;
mod host;
mod instructions;
mod machine;
mod masks;
mod nvptx;
mod objects;
mod params;
mod zeros;

use std::sync::Arc;

use quadrille_ir::backend::Compiler;
use quadrille_targets::{Target, Vendor};

pub use self::builtins::compile_builtins;
use self::compile::LlvmCompiler;
pub use self::machine::llvm_version;

/// Returns the back end for a target, which must not be one of Vulkan's.
pub fn compiler(target: Target) -> Arc<dyn Compiler> {
    match target {
        Target::Cpu(cpu) => Arc::new(LlvmCompiler(host::Host(cpu))),
        Target::Gpu(gpu) if gpu.vendor == Vendor::Amd => Arc::new(LlvmCompiler(amdgpu::Amdgpu(gpu))),
        Target::Gpu(gpu) => Arc::new(LlvmCompiler(nvptx::Nvptx(gpu))),
    }
}
