//! What is particular to NVIDIA.

use std::ffi::CStr;

use inkwell::llvm_sys::LLVMCallConv;
use inkwell::values::{InstructionOpcode, PointerValue};
use quadrille_ir::Scalar;

use crate::emit::llvm::{Llvm, V};
use crate::gpu::{Dialect, SHARED};

pub(crate) struct Nvptx;

impl Dialect for Nvptx {
    const IDS: [&str; 2] = ["llvm.nvvm.read.ptx.sreg.ctaid.x", "llvm.nvvm.read.ptx.sreg.tid.x"];
    const SCOPES: [&CStr; 2] = [c"device", c"block"];

    fn mark_kernel(&self, ll: &Llvm, threads: u32) {
        ll.function.set_call_conventions(LLVMCallConv::LLVMPTXKernelCallConv as u32);
        // This keeps the assembler to as many registers as such a block can have.
        ll.add_option("nvvm.maxntid", &threads.to_string());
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
