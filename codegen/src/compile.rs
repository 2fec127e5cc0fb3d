//! Drives LLVM: builds a module, verifies it, optimises it and emits code.

use std::cell::RefCell;
use std::ffi::{CStr, c_void};

use inkwell::context::Context;
use inkwell::llvm_sys::prelude::LLVMDiagnosticInfoRef;
use inkwell::llvm_sys::{LLVMDiagnosticSeverity, core};
use inkwell::module::Module;
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::{FileType, TargetMachine};
use quadrille_ir::schedule::Schedule;
use quadrille_ir::{CompileError, Register};

use serde::{Deserialize, Serialize};

use crate::machine::Machine;
use crate::{Spilled, Target, Vendor, amdgpu, approximate, extremes, gpu, host, link, masks, nvptx, zeros};

/// Iterations are already lanes, so most of `default<O3>` would be wasted on the host.
const HOST_PASSES: &str = "function(sroa,early-cse<memssa>,simplifycfg,instcombine<no-verify-fixpoint>,\
    loop-mssa(loop-rotate,licm,simple-loop-unswitch),simplifycfg,loop(indvars,loop-deletion),gvn,\
    instcombine<no-verify-fixpoint>,dse,loop-mssa(licm),adce,simplifycfg)";
/// For the serial loops of scalar code.
const INNER_LANES_PASSES: &str = "loop-vectorize,instcombine<no-verify-fixpoint>,simplifycfg";
const GPU_PASSES: &str = "default<O3>";

/// How to call one stage.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StageInterface {
    /// The name of its function.
    pub symbol: String,
    /// On a GPU, the registers that are its parameters. Each is 64 bits, or else the low 32.
    pub params: Vec<Register>,
    /// On a GPU, the registers that do not fit. If there are any, one more parameter points at them.
    pub spilled: Vec<Spilled>,
    /// On the host, the bytes of scratch memory that it needs, aligned to 64.
    pub scratch_bytes: usize,
}

/// A compiled kernel as text.
#[derive(Clone, Debug)]
pub struct Listing {
    /// The optimised LLVM IR.
    pub llvm: String,
    /// The assembly, which for NVIDIA is PTX.
    pub assembly: String,
}

/// A compiled kernel.
#[derive(Clone, Debug)]
pub struct Compiled {
    /// A host object file, PTX with a closing NUL, or an AMD code object. With no stages it is
    /// not to be loaded on a GPU.
    pub code: Vec<u8>,
    /// One for each stage of the schedule.
    pub stages: Vec<StageInterface>,
    /// Present if it was asked for.
    pub listing: Option<Listing>,
}

pub(crate) fn internal(problem: impl std::fmt::Display) -> CompileError {
    CompileError::Internal(format!("LLVM: {problem}"))
}

/// Compiles a schedule that was made for `target`.
///
/// # Errors
/// If LLVM reports one.
pub fn compile(schedule: &Schedule, target: Target, with_listing: bool) -> Result<Compiled, CompileError> {
    let errors = RefCell::new(Vec::<String>::new());
    let machine = Machine::new(target)?;
    let context = Context::create();
    // SAFETY: `errors` outlives the context, and has the type that `collect` expects.
    unsafe {
        core::LLVMContextSetDiagnosticHandler(context.raw(), Some(collect), (&raw const errors).cast_mut().cast())
    };
    let module = context.create_module(schedule.name());
    module.set_triple(&machine.get_triple());
    module.set_data_layout(&machine.get_target_data().get_data_layout());

    // PTX allows only ASCII in a name.
    let name: String =
        schedule.name().chars().filter(|&letter| letter.is_ascii_alphanumeric() || letter == '_').collect();
    let stages = schedule.stages().iter().enumerate().map(|(number, stage)| {
        let symbol = format!("kernel_{name}_{number}");
        match target {
            Target::Host => host::emit_stage(&context, &module, schedule, stage, symbol),
            Target::Gpu(gpu) if gpu.vendor == Vendor::Amd => {
                gpu::emit_stage(&amdgpu::Amdgpu(gpu.name), &context, &module, schedule, stage, symbol)
            }
            Target::Gpu(_) => gpu::emit_stage(&nvptx::Nvptx, &context, &module, schedule, stage, symbol),
        }
    });
    let stages: Vec<StageInterface> = stages.collect();
    module.verify().map_err(internal)?;
    let vectorised = schedule.stages().iter().zip(&stages).filter(|(stage, _)| stage.inner_lanes);
    let vectorised: Vec<&str> = vectorised.map(|(_, interface)| interface.symbol.as_str()).collect();
    optimise(&module, &machine, target, &vectorised)?;
    if cfg!(debug_assertions) {
        module.verify().map_err(internal)?;
    }

    let emit = |module: &Module, kind| {
        let buffer = machine.write_to_memory_buffer(module, kind).map_err(internal)?;
        // AMD's back end reports success even after an error.
        errors.borrow().first().map_or_else(|| Ok(buffer.as_slice().to_vec()), |error| Err(internal(error)))
    };
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end_matches('\0').to_owned();
    let llvm = with_listing.then(|| module.print_to_string().to_string());
    let (code, assembly) = match target {
        Target::Gpu(gpu) if gpu.vendor != Vendor::Amd => {
            let ptx = text(&emit(&module, FileType::Assembly)?);
            (format!("{ptx}\0").into_bytes(), Some(ptx))
        }
        _ => {
            // Emitting changes a module, and a copy can give other code than its original. With a
            // copy for each, the listing is the code, and asking for it changes nothing.
            let assembly = with_listing.then(|| emit(&module.clone(), FileType::Assembly)).transpose()?;
            let object = emit(&module.clone(), FileType::Object)?;
            (
                if target == Target::Host || schedule.stages().is_empty() {
                    object
                } else {
                    link::shared_object(&object).map_err(internal)?
                },
                assembly.as_deref().map(text),
            )
        }
    };
    Ok(Compiled { code, stages, listing: llvm.zip(assembly).map(|(llvm, assembly)| Listing { llvm, assembly }) })
}

/// Runs LLVM's passes and then ours. LLVM vectorises the serial loops of the functions that `vectorised` names.
pub(crate) fn optimise(
    module: &Module,
    machine: &TargetMachine,
    target: Target,
    vectorised: &[&str],
) -> Result<(), CompileError> {
    let passes = if target == Target::Host { HOST_PASSES } else { GPU_PASSES };
    module.run_passes(passes, machine, PassBuilderOptions::create()).map_err(internal)?;
    for function in vectorised.iter().filter_map(|symbol| module.get_function(symbol)) {
        function.run_passes(INNER_LANES_PASSES, machine, PassBuilderOptions::create()).map_err(internal)?;
    }
    match target {
        Target::Host => {
            if machine.get_triple().as_str().to_bytes().starts_with(b"x86") {
                extremes::hide_operands(module);
            }
            if host::host_vector_bits() < 512 {
                masks::widen(module, host::host_vector_bits());
            }
        }
        Target::Gpu(gpu) => {
            approximate::run(module, gpu.vendor);
            if gpu.vendor == Vendor::Amd {
                amdgpu::settle_locals(module, machine).map_err(internal)?;
                zeros::hide(module);
            }
        }
    }
    Ok(())
}

/// Without a handler, LLVM exits the process on an error.
extern "C" fn collect(info: LLVMDiagnosticInfoRef, errors: *mut c_void) {
    // SAFETY: LLVM passes a live diagnostic, and the pointer that `compile` gave it.
    unsafe {
        if core::LLVMGetDiagInfoSeverity(info) == LLVMDiagnosticSeverity::LLVMDSError {
            let message = core::LLVMGetDiagInfoDescription(info);
            (*errors.cast::<RefCell<Vec<String>>>())
                .borrow_mut()
                .push(CStr::from_ptr(message).to_string_lossy().into_owned());
            core::LLVMDisposeMessage(message);
        }
    }
}
