//! Internal to Quadrille, with no stable interface: the back end for Vulkan, which turns each stage into a SPIR-V module. It uses
//! neither LLVM nor a driver.
//!
//! `builder.rs` writes instructions, `emit` translates the IR, and `formulas` computes what Vulkan's own instructions do not
//! promise, such as a correctly rounded quotient.

#![forbid(unsafe_code)]

mod builder;
mod builtins;
mod emit;
mod formulas;

use quadrille_ir::backend::{Capabilities, Compiled, Compiler, Listing, StageInterface};
use quadrille_ir::schedule::Schedule;
use quadrille_ir::{CompileError, LaunchParam};
use quadrille_targets::{GpuTarget, Shaders, Target, Vendor, VulkanFeatures};

pub use self::builtins::compile_builtins;
use self::emit::{Code, Tables, emit};

/// The compiler for a Vulkan device or profile.
#[derive(Clone, Copy, Debug)]
pub struct SpirvCompiler {
    target: GpuTarget,
    features: VulkanFeatures,
}

impl SpirvCompiler {
    /// Returns the compiler for a target, if that is one of Vulkan's.
    pub fn new(target: Target) -> Option<Self> {
        match target {
            Target::Gpu(target @ GpuTarget { vendor: Vendor::Vulkan(features), .. }) => Some(Self { target, features }),
            _ => None,
        }
    }
}

impl Compiler for SpirvCompiler {
    fn name(&self) -> &'static str {
        self.target.name
    }

    fn capabilities(&self) -> Capabilities {
        Target::Gpu(self.target).capabilities()
    }

    fn fingerprint(&self) -> String {
        format!("SPIR-V {:?}", self.features)
    }

    fn compile(&self, schedule: &Schedule, with_listing: bool) -> Result<Compiled, CompileError> {
        let mut tables = Tables::default();
        let mut shaders = Vec::new();
        let mut interfaces = Vec::new();
        let mut assembly = String::new();
        for (number, stage) in schedule.stages().iter().enumerate() {
            let symbol = format!("kernel_{}_{number}", schedule.name());
            let params: Vec<LaunchParam> = stage.signature.keys().copied().collect();
            let code = Code {
                symbol: &symbol,
                module: schedule.module(),
                body: &stage.body,
                threads: stage.grid.threads,
                params: &params,
                totals: stage.totals,
            };
            shaders.push(emit(*self, code, &mut tables, with_listing.then_some(&mut assembly))?);
            interfaces.push(StageInterface { symbol, params, spilled: Vec::new(), scratch_bytes: 0 });
        }
        let listing = with_listing.then(|| {
            let file = |(number, shader): (usize, &quadrille_targets::Shader)| {
                (format!("{number}.spv"), shader.words.iter().flat_map(|word| word.to_le_bytes()).collect())
            };
            let text = ("spvasm".to_owned(), assembly.clone().into_bytes());
            Listing { files: shaders.iter().enumerate().map(file).chain([text]).collect(), assembly }
        });
        Ok(Compiled { code: Shaders { stages: shaders, tables: tables.bytes }.encode(), stages: interfaces, listing })
    }
}
