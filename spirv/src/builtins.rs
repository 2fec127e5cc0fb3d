//! Compiles the runtime's own kernels, which `builtins.qir` has as IR.

use quadrille_ir::text::parse;
use quadrille_ir::{CompileError, LaunchParam, record};
use quadrille_targets::{Shaders, VulkanFeatures};

use crate::SpirvCompiler;
use crate::emit::{Code, Tables, emit};

const _: () = assert!(
    record::SITE == 0 && record::FIRST == 1 && record::LATEST == 2 && record::PAUSED == 1 << 62,
    "`builtins.qir` has the numbers"
);

/// Returns the encoded [`Shaders`] of each [`Builtin`](quadrille_targets::Builtin) that works without a driver's graphs, and of
/// the [`Shaders::PROBES`].
///
/// # Errors
/// If the back end has a bug.
pub fn compile_builtins(compiler: SpirvCompiler) -> Result<Vec<u8>, CompileError> {
    let VulkanFeatures { has_f64, .. } = compiler.features;
    let mut shaders = Shaders::default();
    for text in include_str!("builtins.qir").split("\nkernel ").skip(1) {
        let kernel = parse(&format!("kernel {text}")).map_err(|error| CompileError::Internal(error.to_string()))?;
        if kernel.name == Shaders::PROBES[1] && !has_f64 {
            continue;
        }
        let params: Vec<_> = (LaunchParam::ARGUMENTS.0..kernel.host.launch_params() as u32).map(LaunchParam).collect();
        let code = Code {
            symbol: &kernel.name,
            module: &kernel.module,
            body: &kernel.body,
            threads: kernel.grid.threads,
            params: &params,
            totals: None,
        };
        shaders.stages.push(emit(compiler, code, &mut Tables::default(), None)?);
    }
    Ok(shaders.encode())
}
