//! The back end for NVIDIA's GPUs, which take PTX.

use std::ffi::CStr;

use inkwell::FloatPredicate;
use inkwell::context::Context;
use inkwell::llvm_sys::LLVMCallConv;
use inkwell::module::Module;
use inkwell::targets::TargetMachine;
use inkwell::values::{InstructionOpcode, PointerValue};
use quadrille_ir::backend::{Listing, StageInterface};
use quadrille_ir::schedule::{Schedule, Stage};
use quadrille_ir::{CompileError, Scalar};
use quadrille_targets::{GpuTarget, Target};

use crate::compile::{LlvmTarget, Writer, run_passes};
use crate::emit::llvm::{Llvm, V};
use crate::gpu::{Dialect, SHARED};
use crate::machine::Description;
use crate::{approximate, gpu};

/// The most threads of a block in which each can have all its 255 registers.
const UNLIMITED_BLOCK: u32 = 256;

#[derive(Debug)]
pub(crate) struct Nvptx(pub GpuTarget);

impl LlvmTarget for Nvptx {
    fn target(&self) -> Target {
        Target::Gpu(self.0)
    }

    fn description(&self) -> Description {
        Description {
            triple: "nvptx64-nvidia-cuda".to_owned(),
            processor: self.0.name.to_owned(),
            // Wide atomic sums came later than sm_90 itself.
            features: if self.0.name == "sm_90" { "+ptx81" } else { "" }.to_owned(),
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
        approximate::for_nvidia(module);
        Ok(())
    }

    fn assemble(&self, writer: &Writer, with_listing: bool) -> Result<(Vec<u8>, Option<Listing>), CompileError> {
        let ptx = writer.only_assembly()?;
        let code = format!("{ptx}\0").into_bytes();
        Ok((
            code,
            with_listing.then(|| Listing { files: vec![("ptx".to_owned(), ptx.clone().into_bytes())], assembly: ptx }),
        ))
    }
}

impl Dialect for Nvptx {
    const IDS: [&str; 2] = ["llvm.nvvm.read.ptx.sreg.ctaid.x", "llvm.nvvm.read.ptx.sreg.tid.x"];
    const SCOPES: [&CStr; 2] = [c"device", c"block"];

    fn mark_kernel(&self, ll: &Llvm, threads: u32) {
        ll.function.set_call_conventions(LLVMCallConv::LLVMPTXKernelCallConv as u32);
        // This keeps the assembler to as many registers as such a block can have. It also makes it spill for occupancy's sake.
        if threads > UNLIMITED_BLOCK {
            ll.add_option("nvvm.maxntid", &threads.to_string());
        }
    }

    /// Unless it is told that one block on a multiprocessor is enough, the assembler saves registers by starting each load late.
    fn prefer_overlap(&self, ll: &Llvm, threads: u32) {
        ll.add_option("nvvm.maxntid", &threads.to_string());
        ll.add_option("nvvm.minctasm", "1");
    }

    fn add_wide<'c>(&self, ll: &Llvm<'c, '_>, address: PointerValue<'c>, addends: &[V<'c>]) -> bool {
        if self.0.number() < Some(90) {
            return false;
        }
        let registers = Vec::from_iter((1..=addends.len()).map(|number| format!("${number}"))).join(", ");
        let text = format!("red.relaxed.gpu.global.add.v{}.f32 [$0], {{{registers}}};", addends.len());
        let constraints = format!("l{},~{{memory}}", ",f".repeat(addends.len()));
        ll.assembly(&text, &constraints, &[&[address.into()], addends].concat());
        true
    }

    /// PTX's conversions all saturate, but give 0 for a NaN only if neither type has 64 bits.
    fn saturate<'c>(&self, ll: &Llvm<'c, '_>, value: V<'c>, from: Scalar, to: Scalar) -> Option<V<'c>> {
        let target = match to {
            Scalar::I32 => "i",
            Scalar::U32 => "ui",
            Scalar::I64 => "ll",
            Scalar::U64 => "ull",
            _ => return None,
        };
        let name = format!("llvm.nvvm.{}2{target}.rz", if from == Scalar::F32 { 'f' } else { 'd' });
        let converted = ll.call_for(&name, &[], &[value], ll.ty(to, 1));
        let is_nan = || ll.fcmp(FloatPredicate::UNO, value, value);
        Some(if from.bits().max(to.bits()) == 64 { ll.select(is_nan(), ll.int(to, 0), converted) } else { converted })
    }

    fn keep_apart(&self, ll: &Llvm) {
        ll.assembly("", "", &[]);
    }

    /// Static shared memory cannot pass 48 KiB, so the arena is always sized by the launch.
    fn arena<'c>(&self, ll: &Llvm<'c, '_>, _: u64) -> PointerValue<'c> {
        let declare = || ll.module.add_global(ll.context.i8_type().array_type(0), Some(SHARED.into()), "arena");
        let arena = ll.module.get_global("arena").unwrap_or_else(declare);
        arena.set_alignment(16);
        arena.as_pointer_value()
    }

    fn barrier<'c>(&self, ll: &Llvm<'c, '_>, vote: Option<V<'c>>) -> Option<V<'c>> {
        let number = ll.int(Scalar::U32, 0);
        match vote {
            Some(vote) => {
                ll.call("llvm.nvvm.barrier.cta.red.or.aligned.all", &[], &[number, vote], Some(vote.get_type()))
            }
            None => ll.call("llvm.nvvm.barrier.cta.sync.aligned.all", &[], &[number], None),
        }
    }

    fn subgroup_barrier<'c>(&self, ll: &Llvm<'c, '_>, lanes: V<'c>) {
        ll.call(
            "llvm.nvvm.bar.warp.sync",
            &[],
            &[ll.cast(InstructionOpcode::Trunc, lanes, ll.ty(Scalar::U32, 1))],
            None,
        );
    }

    fn shuffle<'c>(&self, ll: &Llvm<'c, '_>, value: V<'c>, lane: V<'c>) -> V<'c> {
        let whole_warp = ll.int(Scalar::U32, u32::MAX);
        let last_lane = ll.int(Scalar::U32, 31);
        ll.call_for("llvm.nvvm.shfl.sync.idx.i32", &[], &[whole_warp, value, lane, last_lane], value.get_type())
    }

    fn ballot<'c>(&self, ll: &Llvm<'c, '_>, vote: V<'c>) -> V<'c> {
        let whole_warp = ll.int(Scalar::U32, u32::MAX);
        let votes = ll.call_for("llvm.nvvm.vote.ballot.sync", &[], &[whole_warp, vote], whole_warp.get_type());
        ll.cast(InstructionOpcode::ZExt, votes, ll.ty(Scalar::U64, 1))
    }
}
