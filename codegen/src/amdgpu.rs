//! The back end for AMD's GPUs, which take a linked code object.

use std::ffi::CStr;

use inkwell::AtomicOrdering;
use inkwell::attributes::AttributeLoc;
use inkwell::context::Context;
use inkwell::llvm_sys::LLVMCallConv;
use inkwell::module::{FlagBehavior, Linkage, Module};
use inkwell::targets::TargetMachine;
use inkwell::values::{InstructionOpcode, InstructionValue, PointerValue};
use quadrille_ir::backend::{Listing, StageInterface};
use quadrille_ir::schedule::{Schedule, Stage};
use quadrille_ir::{CompileError, Scalar};
use quadrille_targets::{GpuTarget, Target};

use crate::compile::{LlvmTarget, Writer, internal, run_passes};
use crate::emit::llvm::{Llvm, V, built};
use crate::gpu::{Dialect, SHARED};
use crate::machine::Description;
use crate::{amd_linker, approximate, gpu, zeros};

/// LLVM's default, version 6, would need ROCm 6.3.
const CODE_OBJECT_VERSION: (&str, u32) = ("amdhsa_code_object_version", 500);

/// Moves the local arrays that fit to registers, and keeps the rest where they are. LLVM would otherwise put some in
/// shared memory, and a loop must use no more shared memory than it declares.
fn settle_locals(module: &Module, machine: &TargetMachine) -> Result<(), CompileError> {
    run_passes(module, machine, "function(amdgpu-promote-alloca-to-vector)")?;
    let features = format!("{},-promote-alloca", machine.get_feature_string().to_string_lossy());
    for function in module.get_functions().filter(|function| function.count_basic_blocks() > 0) {
        let attribute = module.get_context().create_string_attribute("target-features", &features);
        function.add_attribute(AttributeLoc::Function, attribute);
    }
    Ok(())
}

#[derive(Debug)]
pub(crate) struct Amdgpu(pub GpuTarget);

impl LlvmTarget for Amdgpu {
    fn target(&self) -> Target {
        Target::Gpu(self.0)
    }

    fn description(&self) -> Description {
        Description {
            triple: "amdgcn-amd-amdhsa".to_owned(),
            processor: self.0.name.to_owned(),
            features: format!("+wavefrontsize{}", self.0.subgroup),
        }
    }

    fn emit_stage<'c>(
        &self,
        context: &'c Context,
        module: &Module<'c>,
        schedule: &Schedule,
        stage: &Stage,
        symbol: String,
    ) -> StageInterface {
        gpu::emit_stage(self, context, module, schedule, stage, symbol)
    }

    fn optimise(&self, module: &Module, machine: &TargetMachine, _: &[&str]) -> Result<(), CompileError> {
        run_passes(module, machine, gpu::PASSES)?;
        approximate::for_amd(module);
        settle_locals(module, machine)?;
        zeros::hide(module);
        crate::extremes::signalling::quieten(module);
        Ok(())
    }

    fn assemble(&self, writer: &Writer, with_listing: bool) -> Result<(Vec<u8>, Option<Listing>), CompileError> {
        let (object, mut listing) = writer.object(with_listing)?;
        let code = if writer.is_empty() { object } else { amd_linker::shared_object(&object).map_err(internal)? };
        listing.iter_mut().for_each(|listing| listing.files.push(("hsaco".to_owned(), code.clone())));
        Ok((code, listing))
    }
}

/// Calls the intrinsic of a barrier, between the fences that make it order the accesses of all the threads in `scope`.
fn fenced(ll: &Llvm, barrier: &str, scope: &CStr) {
    let fence = |ordering| ll.set_scope(built(ll.builder.build_fence(ordering, false, "")), scope);
    fence(AtomicOrdering::Release);
    ll.call(barrier, &[], &[], None);
    fence(AtomicOrdering::Acquire);
}

impl Dialect for Amdgpu {
    const IDS: [&str; 2] = ["llvm.amdgcn.workgroup.id.x", "llvm.amdgcn.workitem.id.x"];
    const SCOPES: [&CStr; 2] = [c"agent", c"workgroup"];

    fn mark_kernel(&self, ll: &Llvm, threads: u32) {
        ll.function.set_call_conventions(LLVMCallConv::LLVMAMDGPUKERNELCallConv as u32);
        ll.add_option("amdgpu-flat-work-group-size", &format!("1,{threads}"));
        ll.add_option("uniform-work-group-size", "true");
        let (flag, version) = CODE_OBJECT_VERSION;
        if ll.module.get_flag(flag).is_none() {
            ll.module.add_basic_value_flag(flag, FlagBehavior::Error, ll.int(Scalar::U32, version));
        }
    }

    /// AMD needs no opt-in, so the size is static. That tells LLVM how many waves fit, and so how many registers each
    /// may use.
    fn arena<'c>(&self, ll: &Llvm<'c, '_>, bytes: u64) -> PointerValue<'c> {
        let ty = ll.context.i8_type().array_type(bytes.max(4) as u32);
        let arena = ll.module.add_global(ty, Some(SHARED.into()), "arena");
        arena.set_initializer(&ty.get_poison());
        arena.set_linkage(Linkage::Internal);
        arena.set_alignment(16);
        arena.as_pointer_value()
    }

    fn barrier<'c>(&self, ll: &Llvm<'c, '_>, vote: Option<V<'c>>) -> Option<V<'c>> {
        assert!(vote.is_none(), "AMD's barrier takes no vote");
        fenced(ll, "llvm.amdgcn.s.barrier", Self::SCOPES[1]);
        None
    }

    /// The lanes of a wave run in step, so it does not matter which of them take part.
    fn subgroup_barrier<'c>(&self, ll: &Llvm<'c, '_>, _: V<'c>) {
        fenced(ll, "llvm.amdgcn.wave.barrier", c"wavefront");
    }

    fn shuffle<'c>(&self, ll: &Llvm<'c, '_>, value: V<'c>, lane: V<'c>) -> V<'c> {
        let byte = ll.binary(InstructionOpcode::Mul, lane, ll.int(Scalar::U32, 4));
        ll.call_for("llvm.amdgcn.ds.bpermute", &[], &[byte, value], value.get_type())
    }

    /// On a wave of 32, the upper half is zero.
    fn ballot<'c>(&self, ll: &Llvm<'c, '_>, vote: V<'c>) -> V<'c> {
        let word = ll.ty(Scalar::U64, 1);
        ll.call_for("llvm.amdgcn.ballot", &[word], &[vote], word)
    }

    /// LLVM's own fence asks for a scalar register if its value is uniform, and then aborts.
    fn opaque<'c>(&self, ll: &Llvm<'c, '_>, value: V<'c>) -> V<'c> {
        ll.through_register(value, "v")
    }

    /// Later targets keep denormals, and the remaining targets have no such instruction.
    fn atomics_flush_denormals(&self) -> bool {
        ["gfx908", "gfx90a"].contains(&self.0.name)
    }

    fn unrolls_eagerly(&self) -> bool {
        true
    }

    /// Without these promises, several atomics become compare-and-swap loops. Arrays are device memory, which is
    /// neither fine-grained nor remote.
    fn tune_atomic<'c>(&self, ll: &Llvm<'c, '_>, atomic: InstructionValue<'c>) {
        for promise in ["amdgpu.no.fine.grained.memory", "amdgpu.no.remote.memory", "amdgpu.ignore.denormal.mode"] {
            ll.set_metadata(atomic, promise, &[]);
        }
    }
}
