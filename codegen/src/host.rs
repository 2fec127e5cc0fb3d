//! The back end for the CPU: which passes LLVM runs, how a stage is called, and where its locals lie.

use std::ffi::CStr;
use std::sync::LazyLock;

use inkwell::AtomicOrdering;
use inkwell::attributes::AttributeLoc;
use inkwell::basic_block::BasicBlock;
use inkwell::context::Context;
use inkwell::module::Module;
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::TargetMachine;
use inkwell::types::BasicType;
use inkwell::values::{InstructionOpcode, PointerValue};
use quadrille_ir::backend::{Listing, StageInterface};
use quadrille_ir::schedule::{Schedule, Stage};
use quadrille_ir::{BufferData, CompileError, LaunchParam, Op, Scalar};
use quadrille_targets::{Architecture, CpuTarget, Target};

use crate::compile::{self, LlvmTarget, Writer, internal, run_passes};
use crate::emit::llvm::{Llvm, Ty, V, built, instruction};
use crate::emit::{Platform, duplicate, emit, routines};
use crate::machine::Description;
use crate::{extremes, fences, masks};

/// The passes that LLVM runs for the CPU. Iterations are already lanes, so most of `default<O3>` would be wasted. `gvn`
/// and `dse` gain nothing here, and their time grows with the square of the number of gathers and scatters. `indvars`
/// would take a tenth of the time, and only the vectoriser needs it.
const FIRST_PASSES: &str = "function(sroa,early-cse<memssa>,simplifycfg,instcombine<no-verify-fixpoint>,\
    loop-mssa(loop-rotate,licm,simple-loop-unswitch),simplifycfg)";
/// The passes that vectorise the serial loops of scalar code. They come before the unrolling, which would leave no loop.
const INNER_VECTOR_PASSES: &str = "loop(indvars,loop-deletion),early-cse<memssa>,instcombine<no-verify-fixpoint>,loop-mssa(licm),\
    simplifycfg,loop-vectorize,simplifycfg";
const LAST_PASSES: &str = "function(loop(loop-unroll-full),early-cse<memssa>,instcombine<no-verify-fixpoint>,\
    loop-mssa(licm),adce,simplifycfg)";

/// The most bytes of one local on the stack, where LLVM can keep it in registers.
const STACK_ITEM: u64 = 1 << 10;
/// The most bytes of all locals on the stack. The rest go to scratch memory.
const STACK_TOTAL: u64 = 16 << 10;

#[derive(Debug)]
pub(crate) struct Host(pub CpuTarget);

impl LlvmTarget for Host {
    fn target(&self) -> Target {
        Target::Cpu(self.0)
    }

    /// The triple is Linux's on every system. A stage takes only pointers and words, which every Unix passes alike.
    fn description(&self) -> Description {
        static OWN: LazyLock<[String; 2]> = LazyLock::new(|| {
            [TargetMachine::get_host_cpu_name(), TargetMachine::get_host_cpu_features()].map(|text| text.to_string())
        });
        let is_arm = self.0.architecture == Architecture::Arm;
        let portable = || [if is_arm { "generic" } else { self.0.name }.to_owned(), String::new()];
        let [processor, features] = if self.0.is_host { OWN.clone() } else { portable() };
        let (triple, features) = match (is_arm, features.as_str()) {
            // A routine must not clear the registers that it keeps for its caller.
            (false, "") => ("x86_64-unknown-linux-gnu", "-vzeroupper".to_owned()),
            (false, _) => ("x86_64-unknown-linux-gnu", features + ",-vzeroupper"),
            // macOS can overwrite the register `x18` at any time.
            (true, "") => ("aarch64-unknown-linux-gnu", "+reserve-x18".to_owned()),
            (true, _) => ("aarch64-unknown-linux-gnu", features + ",+reserve-x18"),
        };
        Description { triple: triple.to_owned(), processor, features }
    }

    fn emit_stage<'c>(
        &self,
        context: &'c Context,
        module: &Module<'c>,
        schedule: &Schedule,
        stage: &Stage,
        symbol: String,
    ) -> StageInterface {
        emit_stage(self.0, context, module, schedule, stage, symbol)
    }

    fn optimise(&self, module: &Module, machine: &TargetMachine, vectorised: &[&str]) -> Result<(), CompileError> {
        run_passes(module, machine, FIRST_PASSES)?;
        for function in vectorised.iter().filter_map(|symbol| module.get_function(symbol)) {
            function.run_passes(INNER_VECTOR_PASSES, machine, PassBuilderOptions::create()).map_err(internal)?;
        }
        run_passes(module, machine, LAST_PASSES)?;
        fences::restore(module);
        if self.0.architecture != Architecture::Arm {
            extremes::expand(module, self.0.vector_bits() == 512);
        }
        if self.0.vector_bits() < 512 {
            masks::widen(module, self.0.vector_bits());
        }
        Ok(())
    }

    fn assemble(&self, writer: &Writer, with_listing: bool) -> Result<(Vec<u8>, Option<Listing>), CompileError> {
        writer.object(with_listing)
    }
}

struct HostPlatform<'c> {
    target: CpuTarget,
    /// The block that returns, and the place of the `u32` that it returns.
    exit: BasicBlock<'c>,
    has_faulted: PointerValue<'c>,
    stack_bytes: u64,
    scratch_bytes: u64,
}

fn emit_stage<'c>(
    target: CpuTarget,
    context: &'c Context,
    module: &Module<'c>,
    schedule: &Schedule,
    stage: &Stage,
    symbol: String,
) -> StageInterface {
    let pointer: Ty = context.ptr_type(Default::default()).into();
    let ll = Llvm::new(
        context,
        module,
        &symbol,
        &[pointer, pointer, pointer, context.i64_type().into()],
        Some(context.i32_type().into()),
    );
    (0..3).for_each(|param| ll.add_attribute(AttributeLoc::Param(param), "noalias"));
    ll.add_option("probe-stack", "inline-asm");
    // On x86, LLVM 22 probes a large frame with `r11`, even where it has sunk the prologue past code that keeps a
    // value there. A use of the stack at the entry keeps the prologue there too.
    let anchor = ll.alloca(ll.ty(Scalar::U8, 1));
    let _ = ll.store(anchor, ll.int(Scalar::U8, 0)).set_volatile(true);
    // Unless something aligns the stack, half of the vectors that are spilled straddle two cache lines.
    let _ = instruction(anchor.into()).set_alignment(target.vector_bits() / 8);
    ll.add_option("prefer-vector-width", &target.vector_bits().to_string());
    // With AVX-512, LLVM takes gathers and scatters to be cheap, and would fill a matrix one column at a time.
    if stage.grid.inner_vectors && target.architecture != Architecture::Arm {
        let features = Host(target).description().features + ",+prefer-no-gather,+prefer-no-scatter";
        ll.add_option("target-features", &features);
    }
    // Tuning for some CPUs schedules the code again after register allocation. That gains nothing, and its time is cubic
    // in the number of consecutive accesses.
    ll.add_option("tune-cpu", "generic");
    if let Some(duplicate) = &stage.duplicate {
        duplicate::emit(&ll, duplicate, &compile::symbol(schedule, duplicate.original));
        return StageInterface { symbol, params: Vec::new(), spilled: Vec::new(), scratch_bytes: 0 };
    }
    let flag = ll.ty(Scalar::U32, 1);
    let mut host =
        HostPlatform { target, exit: ll.block(), has_faulted: ll.alloca(flag), stack_bytes: 0, scratch_bytes: 0 };
    emit(&ll, &mut host, schedule, stage);
    ll.position(host.exit);
    // The caller's SSE instructions would be slow while the upper halves of the vector registers are in use.
    if host.routine_bits().is_some() {
        ll.call("llvm.x86.avx.vzeroupper", &[], &[], None);
    }
    built(ll.builder.build_return(Some(&ll.load(flag, host.has_faulted))));
    StageInterface { symbol, params: Vec::new(), spilled: Vec::new(), scratch_bytes: host.scratch_bytes as usize }
}

/// Returns the address of the `u64` at `index` in the memory that the function's parameter `param` points at.
fn word<'c>(ll: &Llvm<'c, '_>, param: usize, index: usize) -> PointerValue<'c> {
    ll.byte_offset(ll.param(param).into_pointer_value(), 8 * index as u64)
}

impl<'c> Platform<'c> for HostPlatform<'c> {
    fn input(&self, ll: &Llvm<'c, '_>, launch_param: LaunchParam, _: Scalar) -> V<'c> {
        ll.load(ll.ty(Scalar::U64, 1), word(ll, 0, launch_param.index()))
    }

    fn address(&self, ll: &Llvm<'c, '_>, launch_param: LaunchParam) -> PointerValue<'c> {
        ll.cast(InstructionOpcode::IntToPtr, self.input(ll, launch_param, Scalar::U64), ll.pointer(0))
            .into_pointer_value()
    }

    fn allocate(&mut self, ll: &Llvm<'c, '_>, buffer: &BufferData, lanes: u32) -> PointerValue<'c> {
        let bytes = buffer.bytes().max(1) * u64::from(lanes);
        if bytes <= STACK_ITEM && self.stack_bytes + bytes <= STACK_TOTAL {
            self.stack_bytes += bytes;
            let item = ll.ty(if buffer.ty == Scalar::Bool { Scalar::U8 } else { buffer.ty }, lanes);
            return built(ll.builder.build_alloca(item.array_type(buffer.scalar_count().max(1) as u32), ""));
        }
        let offset = self.scratch_bytes;
        // An odd number of cache lines keeps equal buffers from falling in the same cache sets.
        self.scratch_bytes += (bytes.div_ceil(64) | 1) * 64;
        ll.byte_offset(ll.param(1).into_pointer_value(), offset)
    }

    fn constant_space(&self) -> u16 {
        0
    }

    fn special(&self, ll: &Llvm<'c, '_>, op: &Op, _: &[V<'c>]) -> Option<V<'c>> {
        assert!(matches!(op, Op::Group), "the CPU has no {op:?}");
        Some(ll.param(3))
    }

    fn converts_halves(&self) -> bool {
        self.target.converts_halves()
    }

    fn opaque(&self, ll: &Llvm<'c, '_>, value: V<'c>) -> V<'c> {
        ll.intrinsic(fences::STAND_IN, &[value])
    }

    fn routine_bits(&self) -> Option<u32> {
        routines::exist_on(self.target.architecture).then(|| self.target.vector_bits())
    }

    fn scope(&self, _: bool) -> Option<&'static CStr> {
        None
    }

    fn end_run(&self, ll: &Llvm<'c, '_>) {
        built(ll.builder.build_fence(AtomicOrdering::SequentiallyConsistent, true, ""));
    }

    fn record_word(&self, ll: &Llvm<'c, '_>, index: usize) -> PointerValue<'c> {
        word(ll, 2, index)
    }

    fn finish(&self, ll: &Llvm<'c, '_>, has_faulted: bool) {
        ll.store(self.has_faulted, ll.int(Scalar::U32, has_faulted));
        ll.jump(self.exit);
    }
}
