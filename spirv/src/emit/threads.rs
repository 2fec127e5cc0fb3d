//! Emits what concerns a group of threads: their numbers, barriers, shuffles and votes.

use quadrille_ir::{BufferData, LaunchParam, Op, Pure, Scalar, Stmt, Storage};
use quadrille_targets::Disguises;
use rspirv::dr::Operand;
use rspirv::spirv::{self, BuiltIn, Capability, MemorySemantics, Scope, StorageClass, Word};
use rustc_hash::FxHashSet;

use super::disguise::needs;
use super::{Code, Emitter, pushed};
use crate::builder::{Builder, V, ids};

/// What is known about the threads that run a stage.
pub(super) struct Threads {
    group: V,
    thread: V,
    pub uses_subgroups: bool,
    /// The stretches of device memory whose accesses the stage's barriers must order.
    ordered: FxHashSet<LaunchParam>,
}

/// Reads a built-in variable, or its first component if it is a vector of `len`.
fn built_in(b: &mut Builder, which: BuiltIn, len: u32) -> V {
    let ty = if len == 1 { b.ty(Scalar::U32) } else { b.vector_type(Scalar::U32, len) };
    let variable = b.built_in(which, ty);
    let first = b.int(Scalar::U32, 0);
    let pointer = if len == 1 { variable } else { b.item(StorageClass::Input, Scalar::U32, variable, first) };
    b.value(spirv::Op::Load, Scalar::U32, ids([pointer]))
}

/// Reads the thread's number in its subgroup.
pub(super) fn lane(b: &mut Builder) -> V {
    b.require(Capability::GroupNonUniform);
    built_in(b, BuiltIn::SubgroupLocalInvocationId, 1)
}

impl Threads {
    /// Emits the start of a stage, for subgroups of `width`.
    pub fn new(b: &mut Builder, code: Code, width: u32, push_constants: Word) -> Self {
        let uses_subgroups = code.body.any(&|stmt| matches!(stmt.op, Op::Shuffle | Op::Ballot | Op::SubgroupBarrier));
        let has_barriers = code.body.any(&|stmt| matches!(stmt.op, Op::Barrier | Op::BarrierAny | Op::SubgroupBarrier));
        let thread = if uses_subgroups {
            // Vulkan does not say which threads make up a subgroup, so the threads are numbered by their subgroups.
            let lane = lane(b);
            let subgroup = built_in(b, BuiltIn::SubgroupId, 1);
            let first = b.with(Pure::Mul, subgroup, width);
            b.pure(Pure::Add, &[first, lane])
        } else {
            built_in(b, BuiltIn::LocalInvocationIndex, 1)
        };
        let grid = pushed(b, push_constants, 0);
        let first = b.cast(grid, Scalar::U32);
        let in_dispatch = built_in(b, BuiltIn::WorkgroupId, 3);
        let group = b.pure(Pure::Add, &[first, in_dispatch]);
        if !uses_subgroups && !has_barriers && code.threads > 1 {
            // The runtime shrinks the blocks of a short loop, but a pipeline's groups have one size.
            let live = b.with(Pure::Shr, grid, 32);
            let live = b.cast(live, Scalar::U32);
            let is_idle = b.pure(Pure::Le, &[live, thread]);
            b.when(is_idle, Builder::stop);
        }
        let mut ordered = FxHashSet::default();
        code.body.walk(&mut |stmt| {
            let written = stmt.op.written().map(|buffer| code.module.buffer(buffer));
            ordered.extend(
                written.filter(|data| has_barriers && data.storage != Storage::Record).and_then(BufferData::base),
            );
        });
        Self { group, thread, uses_subgroups, ordered }
    }

    /// Returns whether the stage's barriers must order the accesses to a buffer in device memory.
    pub fn orders(&self, buffer: &BufferData) -> bool {
        buffer.base().is_some_and(|base| self.ordered.contains(&base))
    }

    fn barrier(&self, b: &mut Builder) {
        self.synchronise(b, Scope::Workgroup, true);
    }

    /// Orders the accesses of the threads in `scope`, and makes them wait for each other if it `waits`.
    fn synchronise(&self, b: &mut Builder, scope: Scope, waits: bool) {
        use MemorySemantics as M;
        let global = if self.ordered.is_empty() { M::RELAXED } else { M::UNIFORM_MEMORY };
        let semantics = M::ACQUIRE_RELEASE | M::MAKE_AVAILABLE | M::MAKE_VISIBLE | M::WORKGROUP_MEMORY | global;
        let semantics = b.int(Scalar::U32, semantics.bits());
        let scope = b.int(Scalar::U32, scope as u32);
        if waits {
            b.effect(spirv::Op::ControlBarrier, ids([scope.id, scope.id, semantics.id]));
        } else {
            b.effect(spirv::Op::MemoryBarrier, ids([scope.id, semantics.id]));
        }
    }
}

impl Emitter<'_> {
    /// Emits an operation that concerns the group, and returns its result if it has one.
    pub(super) fn special(&mut self, stmt: &Stmt) -> Option<V> {
        let args = self.get_all(&stmt.args);
        let b = &mut self.b;
        let subgroup = b.int(Scalar::U32, Scope::Subgroup as u32);
        Some(match stmt.op {
            Op::Group => b.cast(self.threads.group, Scalar::U64),
            Op::Thread => b.cast(self.threads.thread, Scalar::U64),
            Op::Shuffle => {
                b.require(Capability::GroupNonUniformShuffle);
                b.op(spirv::Op::GroupNonUniformShuffle, Scalar::U32, &[subgroup, args[0], args[1]])
            }
            Op::Ballot => {
                b.require(Capability::GroupNonUniformBallot);
                let ty = b.vector_type(Scalar::U32, 4);
                let votes = b.result(spirv::Op::GroupNonUniformBallot, ty, ids([subgroup.id, args[0].id]));
                let [low, high] = [0u32, 1].map(|word| {
                    let half =
                        b.value(spirv::Op::CompositeExtract, Scalar::U32, vec![Operand::IdRef(votes), word.into()]);
                    b.cast(half, Scalar::U64)
                });
                let high = b.with(Pure::Shl, high, 32);
                b.pure(Pure::Or, &[high, low])
            }
            Op::BarrierAny => self.vote(args[0]),
            Op::SubgroupBarrier => {
                // Lavapipe drops the rest of a group if some subgroups pass a barrier by. Its lanes run in step anyway.
                let is_lavapipe = needs(b, Disguises::Lavapipe);
                let selection = b.begin_if(is_lavapipe, true);
                self.threads.synchronise(b, Scope::Subgroup, false);
                b.begin_else(&selection);
                self.threads.synchronise(b, Scope::Subgroup, true);
                b.end_if(selection);
                return None;
            }
            _ => {
                self.threads.barrier(b);
                return None;
            }
        })
    }

    /// Emits a barrier that gives whether `condition` holds in any thread.
    ///
    /// The scheduler asks for this only if the loop's arrays leave no room for a flag. So the vote borrows a scalar of theirs.
    fn vote(&mut self, condition: V) -> V {
        let Self { b, threads, shared, .. } = self;
        let bank = shared.largest.expect("a stage that votes has a bank");
        let at = b.int(Scalar::U32, 0);
        let [no, yes] = [0, 1].map(|number| b.int(bank.unit, number));
        let leads = b.with(Pure::Eq, threads.thread, 0);
        threads.barrier(b);
        let borrowed = b.choose(leads, bank.unit, |b, leads| if leads { bank.load(b, at) } else { no });
        b.when(leads, |b| bank.store(b, at, no));
        threads.barrier(b);
        b.when(condition, |b| bank.store(b, at, yes));
        threads.barrier(b);
        let outcome = bank.load(b, at);
        threads.barrier(b);
        b.when(leads, |b| bank.store(b, at, borrowed));
        threads.barrier(b);
        b.with(Pure::Ne, outcome, 0)
    }
}
