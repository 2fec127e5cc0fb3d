//! The code that the GPU back ends share. A stage becomes a GPU kernel, which takes the launch parameters that it uses.

use std::ffi::CStr;

use inkwell::attributes::AttributeLoc;
use inkwell::context::Context;
use inkwell::module::Module;
use inkwell::types::BasicType;
use inkwell::values::{InstructionOpcode, InstructionValue, PointerValue};
use quadrille_ir::backend::StageInterface;
use quadrille_ir::schedule::{Passing, Schedule, Stage};
use quadrille_ir::{BufferData, LaunchParam, Op, Scalar, Storage, limits};

use crate::emit::llvm::{Llvm, Ty, V, built};
use crate::emit::{Platform, emit};
use crate::params::{Params, emit_carrier};

/// The passes that LLVM runs for a GPU.
pub(crate) const PASSES: &str = "default<O3>";

/// The most threads of a block whose loads may take any number of registers.
const SMALL_BLOCK: u32 = 128;

/// The address spaces that both vendors number alike.
pub(crate) const GLOBAL: u16 = 1;
pub(crate) const SHARED: u16 = 3;

/// What differs between the vendors.
pub(crate) trait Dialect {
    /// The intrinsics that give the block's number and the thread's.
    const IDS: [&str; 2];
    /// The scopes of the whole device and of a block.
    const SCOPES: [&CStr; 2];

    /// Makes a function a kernel for blocks of `threads`.
    fn mark_kernel(&self, ll: &Llvm, threads: u32);
    /// Asks for the loads of unrolled loops to overlap, even if fewer threads then fit a multiprocessor.
    fn prefer_overlap(&self, _: &Llvm, _threads: u32) {}
    /// See [`Platform::add_wide`].
    fn add_wide<'c>(&self, _: &Llvm<'c, '_>, _: PointerValue<'c>, _: &[V<'c>]) -> bool {
        false
    }
    /// Returns the start of a block's shared memory, which has `bytes` bytes.
    fn arena<'c>(&self, ll: &Llvm<'c, '_>, bytes: u64) -> PointerValue<'c>;
    /// Emits a barrier. Given a vote, it returns whether any thread's vote was true.
    fn barrier<'c>(&self, ll: &Llvm<'c, '_>, vote: Option<V<'c>>) -> Option<V<'c>>;
    /// Emits a barrier among the lanes of a subgroup that have a bit in the `u64` `lanes`.
    fn subgroup_barrier<'c>(&self, ll: &Llvm<'c, '_>, lanes: V<'c>);
    /// Returns the `u32` that another lane holds in `value`.
    fn shuffle<'c>(&self, ll: &Llvm<'c, '_>, value: V<'c>, lane: V<'c>) -> V<'c>;
    /// Returns a `u64` with a bit for each lane's vote.
    fn ballot<'c>(&self, ll: &Llvm<'c, '_>, vote: V<'c>) -> V<'c>;
    /// Returns whether the instruction that adds to an `f32` in global memory flushes denormals to zero.
    fn atomics_flush_denormals(&self) -> bool {
        true
    }
    /// See [`Platform::unrolls_eagerly`].
    fn unrolls_eagerly(&self) -> bool {
        false
    }
    /// See [`Platform::saturate`].
    fn saturate<'c>(&self, _: &Llvm<'c, '_>, _: V<'c>, _from: Scalar, _to: Scalar) -> Option<V<'c>> {
        None
    }
    /// See [`Platform::keep_apart`].
    fn keep_apart(&self, _: &Llvm) {}
    /// Marks an `atomicrmw` in global memory.
    fn tune_atomic<'c>(&self, _: &Llvm<'c, '_>, _: InstructionValue<'c>) {}
    /// Returns the float `value`, hidden so that LLVM cannot merge its computation with the operations that use it.
    fn opaque<'c>(&self, ll: &Llvm<'c, '_>, value: V<'c>) -> V<'c> {
        ll.arithmetic_fence(value)
    }
}

struct GpuPlatform<'c, 'a, D> {
    dialect: &'a D,
    params: &'a Params<'c>,
    threads: u32,
    shared_bytes: u64,
    arena: Option<PointerValue<'c>>,
}

/// Adds a stage to `module`, as a GPU kernel called `symbol`.
pub(crate) fn emit_stage<'c>(
    dialect: &impl Dialect,
    context: &'c Context,
    module: &Module<'c>,
    schedule: &Schedule,
    stage: &Stage,
    symbol: String,
) -> StageInterface {
    let ty = |passing: Passing| -> Ty {
        match passing {
            Passing::Narrow => context.i32_type().into(),
            Passing::Wide => context.i64_type().into(),
            Passing::Address { .. } => context.ptr_type(GLOBAL.into()).into(),
        }
    };
    let params =
        Params::new(stage.signature.iter().map(|(&launch_param, &passing)| (launch_param, ty(passing))).collect());
    let passed = params.passed();
    let spilled = params.spilled();
    let types = params.types(context);
    if !spilled.is_empty() {
        emit_carrier(dialect, context, module);
    }
    let ll = Llvm::new(context, module, &symbol, &types, None);
    ll.add_attribute(AttributeLoc::Function, "convergent");
    dialect.mark_kernel(&ll, stage.grid.threads);
    for (number, _) in (0..).zip(types).filter(|(_, ty)| ty.is_pointer_type()) {
        let passing = passed.get(number as usize).map(|launch_param| stage.signature[launch_param]);
        // These attributes allow read-only loads. On a written array, `noalias` would let accesses cross barriers.
        if let None | Some(Passing::Address { read_only: true, .. }) = passing {
            ll.add_attribute(AttributeLoc::Param(number), "noalias");
            ll.add_attribute(AttributeLoc::Param(number), "readonly");
        }
        // From this, LLVM finds further wide accesses in the loops that it unrolls.
        if let Some(Passing::Address { aligned: true, .. }) = passing {
            ll.function.set_param_alignment(number, limits::WIDE_BYTES as u32);
        }
    }
    let mut gpu = GpuPlatform {
        dialect,
        params: &params,
        threads: stage.grid.threads,
        shared_bytes: stage.shared_bytes,
        arena: None,
    };
    emit(&ll, &mut gpu, schedule, stage);
    StageInterface { symbol, params: passed, spilled, scratch_bytes: 0 }
}

impl<'c, D: Dialect> Platform<'c> for GpuPlatform<'c, '_, D> {
    fn input(&self, ll: &Llvm<'c, '_>, launch_param: LaunchParam, _: Scalar) -> V<'c> {
        self.params.read(ll, launch_param)
    }

    fn address(&self, ll: &Llvm<'c, '_>, launch_param: LaunchParam) -> PointerValue<'c> {
        self.input(ll, launch_param, Scalar::U64).into_pointer_value()
    }

    fn allocate(&mut self, ll: &Llvm<'c, '_>, buffer: &BufferData, _: u32) -> PointerValue<'c> {
        if let Storage::Shared(Some(offset)) = buffer.storage {
            return ll
                .byte_offset(*self.arena.get_or_insert_with(|| self.dialect.arena(ll, self.shared_bytes)), offset);
        }
        let item = ll.ty(if buffer.ty == Scalar::Bool { Scalar::U8 } else { buffer.ty }, 1);
        built(ll.builder.build_alloca(item.array_type(buffer.scalar_count().max(1) as u32), ""))
    }

    fn is_gpu(&self) -> bool {
        true
    }

    fn constant_space(&self) -> u16 {
        GLOBAL
    }

    fn special(&self, ll: &Llvm<'c, '_>, op: &Op, args: &[V<'c>]) -> Option<V<'c>> {
        match op {
            Op::Barrier | Op::BarrierAny => self.dialect.barrier(ll, args.first().copied()),
            Op::SubgroupBarrier => {
                self.dialect.subgroup_barrier(ll, args[0]);
                None
            }
            Op::Shuffle => Some(self.dialect.shuffle(ll, args[0], args[1])),
            Op::Ballot => Some(self.dialect.ballot(ll, args[0])),
            _ => {
                let id = ll.call_for(D::IDS[usize::from(matches!(op, Op::Thread))], &[], &[], ll.ty(Scalar::U32, 1));
                Some(ll.cast(InstructionOpcode::ZExt, id, ll.ty(Scalar::U64, 1)))
            }
        }
    }

    fn scope(&self, shared: bool) -> Option<&'static CStr> {
        Some(D::SCOPES[usize::from(shared)])
    }

    fn atomics_flush_denormals(&self) -> bool {
        self.dialect.atomics_flush_denormals()
    }

    fn unrolls_eagerly(&self) -> bool {
        self.dialect.unrolls_eagerly()
    }

    fn note_streaming(&self, ll: &Llvm<'c, '_>) {
        // A large block that takes more registers leaves too few others to run while it waits at a barrier.
        if self.threads <= SMALL_BLOCK {
            self.dialect.prefer_overlap(ll, self.threads);
        }
    }

    fn add_wide(&self, ll: &Llvm<'c, '_>, address: PointerValue<'c>, addends: &[V<'c>]) -> bool {
        self.dialect.add_wide(ll, address, addends)
    }

    fn opaque(&self, ll: &Llvm<'c, '_>, value: V<'c>) -> V<'c> {
        self.dialect.opaque(ll, value)
    }

    fn tune_atomic(&self, ll: &Llvm<'c, '_>, atomic: InstructionValue<'c>) {
        self.dialect.tune_atomic(ll, atomic);
    }

    fn saturate(&self, ll: &Llvm<'c, '_>, value: V<'c>, from: Scalar, to: Scalar) -> Option<V<'c>> {
        self.dialect.saturate(ll, value, from, to)
    }

    fn keep_apart(&self, ll: &Llvm<'c, '_>) {
        self.dialect.keep_apart(ll);
    }

    fn finish(&self, ll: &Llvm<'c, '_>, _: bool) {
        built(ll.builder.build_return(None));
    }
}
