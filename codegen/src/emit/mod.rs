//! Turns a stage into LLVM IR, for every target.
//!
//! The passes have made the choices: how each access reaches memory, and what is computed in 32 bits. The emitter reads
//! those from each statement's attributes.
//!
//! Outside an [`Op::Lanes`] loop, which only the CPU has, every value is a scalar. Inside one, a value is a scalar if
//! it is uniform, a base and a stride if it is affine, and otherwise a vector. Control flow that differs between lanes
//! runs under a mask. Code runs only while some lane is active, so a uniform load or check is as safe as in scalar
//! code.

mod arithmetic;
mod atomic;
mod check;
mod cold;
mod control;
mod division;
pub(crate) mod duplicate;
mod half;
mod journal;
mod lanes;
pub(crate) mod llvm;
mod memory;
mod narrow;
mod per_lane;
mod prefetch;
pub(crate) mod routines;
mod rows;
mod span;
mod wide;

use std::ffi::CStr;

use inkwell::basic_block::BasicBlock;
use inkwell::values::{InstructionOpcode, InstructionValue, PointerValue};
use quadrille_ir::analysis::{Divergence, Variation};
use quadrille_ir::schedule::{Schedule, Stage};
use quadrille_ir::{
    Buffer, BufferData, Def, Exit, Label, LaunchParam, Module, Narrow, NarrowOperation, Op, Region, Scalar, Stmt,
    TailStrategy, Value,
};
use rustc_hash::FxHashMap;

use self::check::Faults;
use self::control::Join;
use self::llvm::{Llvm, V};
use self::per_lane::Group;

/// The most inputs that are read once, on entry. The rest are read where they are used, since
/// LLVM takes seconds over thousands of values that are all live at once.
const HELD_INPUTS: usize = 128;

/// The most accesses in a row that LLVM is left to reorder, as the time that it takes for that grows with their square.
const LONG_RUN: usize = 128;

/// What differs between the host and the GPUs.
pub(crate) trait Platform<'c> {
    /// Returns a launch parameter as an integer of 32 or 64 bits, which is enough for its value.
    fn input(&self, ll: &Llvm<'c, '_>, launch_param: LaunchParam, ty: Scalar) -> V<'c>;
    /// Returns the address that a launch parameter holds.
    fn address(&self, ll: &Llvm<'c, '_>, launch_param: LaunchParam) -> PointerValue<'c>;
    /// Allocates a local or shared buffer, with a copy for each of `lanes`, and returns its address.
    fn allocate(&mut self, ll: &Llvm<'c, '_>, buffer: &BufferData, lanes: u32) -> PointerValue<'c>;
    /// Returns the address space of tables.
    fn constant_space(&self) -> u16;
    /// Emits an operation that depends on the platform, such as a barrier, and returns its result if it has one.
    fn special(&self, ll: &Llvm<'c, '_>, op: &Op, args: &[V<'c>]) -> Option<V<'c>>;
    /// Returns the scope of atomics in shared or in global memory, or `None` for the whole system.
    fn scope(&self, shared: bool) -> Option<&'static CStr>;
    /// Returns whether the instruction that adds to an `f32` in global memory flushes denormals to zero.
    fn atomics_flush_denormals(&self) -> bool {
        false
    }
    /// Returns whether each thread runs scalar code, with wide accesses and no lanes.
    fn is_gpu(&self) -> bool {
        false
    }
    /// Notes that the function has a loop that is unrolled for its loads.
    fn note_streaming(&self, _: &Llvm<'c, '_>) {}
    /// Adds to neighbouring `f32`s in global memory, each atomically, with one instruction that may flush denormals. Returns
    /// whether the target has that.
    fn add_wide(&self, _: &Llvm<'c, '_>, _: PointerValue<'c>, _: &[V<'c>]) -> bool {
        false
    }
    /// Returns whether LLVM unrolls a loop over a local array even if registers cannot hold that array.
    fn unrolls_eagerly(&self) -> bool {
        false
    }
    /// Returns whether the platform has instructions that convert between `f16` and `f32`.
    fn converts_halves(&self) -> bool {
        true
    }
    /// Converts a float to an integer as Rust's `as` does, if the platform has an instruction for these types that saturates.
    fn saturate(&self, _: &Llvm<'c, '_>, _: V<'c>, _from: Scalar, _to: Scalar) -> Option<V<'c>> {
        None
    }
    /// Returns the bits of a vector register, if the platform has [`routines`].
    fn routine_bits(&self) -> Option<u32> {
        None
    }
    /// Lets the platform mark an `atomicrmw` in global memory.
    fn tune_atomic(&self, _: &Llvm<'c, '_>, _: InstructionValue<'c>) {}
    /// Returns the float `value`, hidden so that LLVM cannot merge its computation with the operations that use it.
    fn opaque(&self, ll: &Llvm<'c, '_>, value: V<'c>) -> V<'c> {
        ll.arithmetic_fence(value)
    }
    /// Keeps the current block from being merged into the branch that leads to it. The values that it passes on would
    /// otherwise be put in their registers before that branch, whichever way it goes.
    fn keep_apart(&self, _: &Llvm<'c, '_>) {}
    /// Keeps LLVM from moving any access across this point.
    fn end_run(&self, _: &Llvm<'c, '_>) {}
    /// Returns the address of a word of the fault record. Only the CPU's stages have checks.
    fn record_word(&self, _: &Llvm<'c, '_>, _: usize) -> PointerValue<'c> {
        unreachable!("the verifier allows no check in a GPU's stage")
    }
    /// Emits the return from the stage.
    fn finish(&self, ll: &Llvm<'c, '_>, has_faulted: bool);
}

/// A value, for all the lanes at once.
#[derive(Clone, Copy)]
enum Val<'c> {
    Scalar(V<'c>),
    Affine { base: V<'c>, stride: V<'c> },
    Vector(V<'c>),
}

/// The state of emitting one stage.
struct Emitter<'c, 'a> {
    ll: &'a Llvm<'c, 'a>,
    module: &'a Module,
    platform: &'a mut dyn Platform<'c>,
    width: u32,
    /// Whether LLVM may fuse and reorder the fast operations. On the CPU, the pass `contract` has fused them.
    may_reorder: bool,
    values: FxHashMap<Value, Val<'c>>,
    /// The low halves of the 64-bit integers that have been computed in 32 bits.
    lows: FxHashMap<Value, V<'c>>,
    /// How each narrowed comparison is made, for a check that makes it a second time.
    narrow_comparisons: FxHashMap<Value, NarrowOperation>,
    /// How many launch parameters have been read on entry.
    held_inputs: usize,
    /// The address of each buffer, by the buffer and its number of lanes. Copies of one declaration can differ in their
    /// lanes.
    buffers: FxHashMap<(Buffer, u32), PointerValue<'c>>,
    blocks: FxHashMap<Label, Join<'c>>,
    faults: Faults<'c>,
    /// What varies in the current lanes loop. Outside one, nothing does.
    divergence: Divergence,
    /// The active lanes, or `None` for all.
    mask: Option<V<'c>>,
    /// The lanes that have an iteration at all, or `None` for all.
    present: Option<V<'c>>,
    /// The number of those lanes, as a `u64`. They are the first ones.
    present_count: Option<V<'c>>,
    /// How many statements around this point have lanes waiting at their ends, and how many had at each declaration.
    waiting: usize,
    declared: FxHashMap<Buffer, usize>,
    /// Where to go when no lane is active any more.
    idle: Option<BasicBlock<'c>>,
    /// The tail strategy of the current lanes loop.
    tail: Option<TailStrategy>,
}

/// Emits `stage` as the body of the function that `ll` is building.
pub(crate) fn emit<'c, 'a>(
    ll: &'a Llvm<'c, 'a>,
    platform: &'a mut dyn Platform<'c>,
    schedule: &'a Schedule,
    stage: &Stage,
) {
    let may_reorder = platform.is_gpu() || stage.grid.reorders_sums;
    let mut emitter = Emitter::new(ll, schedule.module(), platform, stage.grid.width, may_reorder);
    if emitter.region(&stage.body).is_some() {
        emitter.platform.finish(ll, false);
    }
}

impl<'c, 'a> Emitter<'c, 'a> {
    fn new(
        ll: &'a Llvm<'c, 'a>,
        module: &'a Module,
        platform: &'a mut dyn Platform<'c>,
        width: u32,
        may_reorder: bool,
    ) -> Self {
        Self {
            ll,
            module,
            may_reorder,
            platform,
            width,
            values: FxHashMap::default(),
            lows: FxHashMap::default(),
            narrow_comparisons: FxHashMap::default(),
            held_inputs: 0,
            buffers: FxHashMap::default(),
            blocks: FxHashMap::default(),
            faults: Faults::default(),
            divergence: Divergence::default(),
            mask: None,
            present: None,
            present_count: None,
            waiting: 0,
            declared: FxHashMap::default(),
            idle: None,
            tail: None,
        }
    }

    /// Returns what has been emitted for `value`. A constant or a launch parameter is emitted on demand.
    fn get(&mut self, value: Value) -> Val<'c> {
        let ll = self.ll;
        let ty = self.module.ty(value);
        match *self.module.def(value) {
            Def::Const(constant) => Val::Scalar(ll.constant(constant, 1)),
            Def::Input(launch_param) if !self.values.contains_key(&value) => {
                let read = || {
                    let word = self.platform.input(ll, launch_param, ty);
                    let resize = if ty.bits() == 64 { InstructionOpcode::ZExt } else { InstructionOpcode::Trunc };
                    let bits = ll.cast(resize, word, ll.ty(if ty.is_float() { ty.unsigned() } else { ty }, 1));
                    ll.bitcast(bits, ll.ty(ty, 1))
                };
                if self.held_inputs == HELD_INPUTS {
                    return Val::Scalar(read());
                }
                self.held_inputs += 1;
                *self.values.entry(value).or_insert(Val::Scalar(ll.at_entry(read)))
            }
            _ => self.values[&value],
        }
    }

    fn get_all(&mut self, values: &[Value]) -> Vec<Val<'c>> {
        values.iter().map(|&value| self.get(value)).collect()
    }

    fn define(&mut self, values: &[Value], vals: Vec<Val<'c>>) {
        self.values.extend(values.iter().copied().zip(vals));
    }

    /// Returns the scalar of a value that must be uniform.
    fn scalar(&mut self, value: Value) -> V<'c> {
        match self.get(value) {
            Val::Scalar(scalar) => scalar,
            _ => unreachable!("the analysis found the value uniform"),
        }
    }

    /// Returns `val` as a vector.
    fn widen(&self, val: Val<'c>) -> V<'c> {
        match val {
            Val::Scalar(scalar) => self.ll.splat(scalar, self.width),
            Val::Affine { base, stride } => self.spread(base, stride, Scalar::U64),
            Val::Vector(vector) => vector,
        }
    }

    /// Returns the vector of `base + lane * stride`, in the integer type `ty`.
    fn spread(&self, base: V<'c>, stride: V<'c>, ty: Scalar) -> V<'c> {
        let ll = self.ll;
        let [base, stride] =
            [base, stride].map(|part| ll.splat(ll.cast(InstructionOpcode::Trunc, part, ll.ty(ty, 1)), self.width));
        let steps = ll.binary(InstructionOpcode::Mul, stride, ll.sequence(ty, 0..self.width.into()));
        ll.binary(InstructionOpcode::Add, base, steps)
    }

    fn vector(&mut self, value: Value) -> V<'c> {
        let val = self.get(value);
        self.widen(val)
    }

    /// Returns what one lane holds of `val`. `lane` is a `u64`.
    fn lane(&self, val: Val<'c>, lane: V<'c>) -> V<'c> {
        match val {
            Val::Scalar(scalar) => scalar,
            Val::Affine { base, stride } => {
                self.ll.binary(InstructionOpcode::Add, base, self.ll.binary(InstructionOpcode::Mul, stride, lane))
            }
            Val::Vector(vector) => self.ll.extract(vector, lane),
        }
    }

    fn stride_of(&self, value: Value) -> Option<i64> {
        if let Variation::Affine(stride) = self.divergence.of(value) { stride } else { None }
    }

    /// Emits a region, and returns what it yields if control gets to its end.
    fn region(&mut self, region: &Region) -> Option<Vec<Val<'c>>> {
        let mut rest = &region.stmts[..];
        let mut accesses = 0;
        self.faults.forget_last();
        while let Some(stmt) = rest.first() {
            accesses += usize::from(stmt.op.access().is_some());
            if accesses == LONG_RUN {
                accesses = 0;
                self.platform.end_run(self.ll);
            }
            let (group, later) = rest.split_at(stmt.attributes.access.map_or(1, |access| access.group as usize));
            rest = later;
            match stmt.op {
                Op::Atomic(..) if group.len() > 1 && self.platform.is_gpu() => self.wide_sum(group),
                _ if group.len() > 1 && self.platform.is_gpu() => self.wide(group),
                Op::Load(_) if group.len() > 1 => self.gather(Group::new(self.module, group)),
                _ if group.len() > 1 => self.scatter(Group::new(self.module, group)),
                _ => {
                    let results = self.stmt(stmt);
                    if !stmt.regions.is_empty() {
                        self.faults.forget_last();
                    }
                    let results = results?;
                    self.define(&stmt.results, results);
                }
            }
        }
        let values = self.get_all(region.exit.values());
        match region.exit {
            Exit::Yield(_) => return Some(values),
            Exit::Break(label, _) => self.leave(label, &values),
            Exit::Stop => self.platform.finish(self.ll, false),
        }
        None
    }

    /// Emits a statement, and returns its results if control gets past it.
    fn stmt(&mut self, stmt: &Stmt) -> Option<Vec<Val<'c>>> {
        match &stmt.op {
            Op::Pure(op) => {
                let narrow =
                    if let Some(Narrow::Operation(narrow)) = stmt.attributes.narrow { Some(narrow) } else { None };
                return Some(vec![self.pure(*op, &stmt.args, stmt.results[0], narrow)]);
            }
            Op::Load(buffer) => {
                self.prefetch(*buffer, stmt);
                return Some(vec![self.load(*buffer, stmt)]);
            }
            Op::Atomic(buffer, _) | Op::CompareExchange(buffer) | Op::AtomicLoad(buffer) => {
                return Some(vec![self.atomic(*buffer, stmt)]);
            }
            Op::If => return self.branch(stmt),
            Op::Block(label) => return self.block(*label, stmt),
            Op::Loop | Op::For => return self.serial_loop(stmt),
            Op::Store(buffer) => self.store(*buffer, stmt),
            Op::Scatter(..) => self.scatter(Group::alone(self.module, stmt)),
            Op::Check(site) => self.check(*site, &stmt.args),
            Op::Lanes(tail) => self.lanes_loop(*tail, stmt),
            Op::Greatest => return Some(vec![self.greatest(stmt.args[0])]),
            Op::Declare(buffer) => _ = self.declared.insert(*buffer, self.waiting),
            Op::Assume | Op::Cold => {}
            Op::Group | Op::Thread | Op::Barrier | Op::BarrierAny | Op::SubgroupBarrier | Op::Shuffle | Op::Ballot => {
                let args: Vec<V> = stmt.args.iter().map(|&arg| self.scalar(arg)).collect();
                return Some(self.platform.special(self.ll, &stmt.op, &args).map(Val::Scalar).into_iter().collect());
            }
            Op::Call(_)
            | Op::DeclareShared(_)
            | Op::Clear(_)
            | Op::Update(..)
            | Op::Peek(_)
            | Op::Uniform(_)
            | Op::Collective(_)
            | Op::Parallel(_)
            | Op::Repeat(_)
            | Op::Task(_)
            | Op::Differentiate(_)
            | Op::Threads => {
                unreachable!("the verifier allows no {:?} in a stage", stmt.op)
            }
        }
        Some(Vec::new())
    }
}
