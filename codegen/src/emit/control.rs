//! Emits branches, blocks and loops.
//!
//! Where the lanes agree, these are plain jumps. Where they do not, some lanes wait at the *join* at the end of the
//! statement while the rest go on under a mask. Values and masks meet in stack slots, which LLVM turns into phis.

use inkwell::IntPredicate;
use inkwell::basic_block::BasicBlock;
use inkwell::values::{InstructionOpcode as Code, PointerValue};
use quadrille_ir::analysis::Variation;
use quadrille_ir::{Exit, Label, Narrow, Op, Pure, Region, Scalar, Stmt, Storage, TailStrategy, Value, limits};

use super::llvm::{Ty, V};
use super::{Emitter, Val, cold};

/// The most statements of a GPU's loop that is unrolled for its loads, and the fewest copies that are then made of them.
const STREAMING_STMTS: usize = 64;
const STREAMING_COPIES: u32 = 4;
/// The most iterations of a loop that is too short for that.
const SHORT_LOOP: u64 = 64;

/// The most statements in a pure arm that runs without a test of whether any lane takes it.
const UNGUARDED: usize = 8;

/// A place on the stack for a value that paths bring to a join.
#[derive(Clone, Copy)]
struct StackSlot<'c> {
    address: PointerValue<'c>,
    ty: Ty<'c>,
    variation: Variation,
}

/// A place where paths meet.
#[derive(Clone)]
pub(super) struct Join<'c> {
    block: BasicBlock<'c>,
    slots: Vec<StackSlot<'c>>,
    /// The mask of the lanes that have arrived. It is `None` if every lane that set out will arrive.
    arrived: Option<StackSlot<'c>>,
    /// Whether lanes arrive a few at a time.
    is_divergent: bool,
    /// The mask of the lanes that set out.
    entry: Option<V<'c>>,
}

impl<'c> Emitter<'c, '_> {
    fn slot(&self, ty: Scalar, variation: Variation) -> StackSlot<'c> {
        let ty = self.ll.ty(ty, if variation == Variation::Varying { self.width } else { 1 });
        StackSlot { address: self.ll.alloca(ty), ty, variation }
    }

    /// Returns a join of `values`. With a `divergent_exit`, some lanes may break out of the statement and never arrive.
    fn join(&self, values: &[Value], is_divergent: bool, divergent_exit: bool) -> Join<'c> {
        let slots: Vec<StackSlot> =
            values.iter().map(|&value| self.slot(self.module.ty(value), self.divergence.of(value))).collect();
        let arrived = divergent_exit.then(|| self.slot(Scalar::Bool, Variation::Varying));
        for slot in slots.iter().chain(&arrived).filter(|_| is_divergent) {
            self.ll.store(slot.address, slot.ty.const_zero());
        }
        Join { block: self.ll.block(), slots, arrived, is_divergent, entry: self.mask }
    }

    /// Returns the mask of the active lanes.
    pub(super) fn active(&self) -> V<'c> {
        self.mask.unwrap_or_else(|| self.ll.constant(true.into(), self.width))
    }

    /// Returns the mask of the active lanes in which `condition` holds.
    pub(super) fn active_where(&self, condition: V<'c>) -> V<'c> {
        self.mask.map_or(condition, |mask| self.ll.and(mask, condition))
    }

    /// Hands the active lanes and their values to a join, without jumping there.
    fn arrive(&self, join: &Join<'c>, values: &[Val<'c>]) {
        let ll = self.ll;
        for (slot, &val) in join.slots.iter().zip(values) {
            let value = match (slot.variation, val) {
                (Variation::Varying, _) if join.is_divergent => {
                    ll.select(self.active(), self.widen(val), ll.load(slot.ty, slot.address))
                }
                (Variation::Varying, _) => self.widen(val),
                (_, Val::Scalar(value) | Val::Affine { base: value, .. } | Val::Vector(value)) => value,
            };
            ll.store(slot.address, value);
        }
        if let Some(slot) = join.arrived {
            let earlier = if join.is_divergent { ll.load(slot.ty, slot.address) } else { slot.ty.const_zero() };
            ll.store(slot.address, ll.binary(Code::Or, earlier, self.active()));
        }
    }

    fn go_to(&self, join: &Join<'c>, values: &[Val<'c>]) {
        self.arrive(join, values);
        self.ll.jump(join.block);
    }

    /// Continues emitting at a join, and returns its values. It returns `None` if no path leads there.
    fn resume(&mut self, join: &Join<'c>) -> Option<Vec<Val<'c>>> {
        let ll = self.ll;
        ll.position(join.block);
        if join.block.get_first_use().is_none() {
            super::llvm::built(ll.builder.build_unreachable());
            return None;
        }
        self.mask = join.arrived.map(|slot| ll.load(slot.ty, slot.address)).or(join.entry);
        if let (true, Some(_), Some(idle)) = (join.is_divergent, join.arrived, self.idle) {
            ll.continue_if(ll.any(self.active()), idle);
        }
        let value = |slot: &StackSlot<'c>| match (slot.variation, ll.load(slot.ty, slot.address)) {
            (Variation::Uniform, value) => Val::Scalar(value),
            (Variation::Affine(stride), base) => Val::Affine { base, stride: ll.int(Scalar::U64, stride.unwrap_or(0)) },
            (Variation::Varying, value) => Val::Vector(value),
        };
        Some(join.slots.iter().map(value).collect())
    }

    /// Emits a region whose lanes end at `join`. Once no lane is left in the region, control moves to `next`.
    fn masked_region(&mut self, region: &Region, join: &Join<'c>, next: BasicBlock<'c>) {
        let outer = self.idle.replace(next);
        self.waiting += 1;
        if let Some(values) = self.region(region) {
            self.arrive(join, &values);
            self.ll.jump(next);
        }
        self.waiting -= 1;
        self.idle = outer;
    }

    /// Emits an `if`. A uniform condition gives a jump, and any other runs both arms under masks.
    pub(super) fn branch(&mut self, stmt: &Stmt) -> Option<Vec<Val<'c>>> {
        let ll = self.ll;
        let condition = self.get(stmt.args[0]);
        let join =
            self.join(&stmt.results, !matches!(condition, Val::Scalar(_)), self.divergence.has_divergent_exit(stmt));
        if let Val::Scalar(condition) = condition {
            let starts = [ll.block(), ll.block()];
            // In a stretch that index-set splitting has made, the border case is rare. The arm that does much less is
            // taken to be that case.
            let is_lesser = |arm: usize| {
                self.tail == Some(TailStrategy::Exact) && 2 * stmt.regions[arm].size() < stmt.regions[1 - arm].size()
            };
            match [0, 1].map(|arm| stmt.regions[arm].is_cold() || is_lesser(arm)) {
                [true, false] => ll.expect(ll.branch(ll.not(condition), starts[1], starts[0])),
                [false, true] => ll.expect(ll.branch(condition, starts[0], starts[1])),
                _ => drop(ll.branch(condition, starts[0], starts[1])),
            }
            for (arm, start) in stmt.regions.iter().zip(starts) {
                ll.position(start);
                self.mask = join.entry;
                // LLVM would compute a short arm either way, even if it takes a root or divides.
                let is_slow =
                    |stmt: &Stmt| matches!(stmt.op, Op::Pure(op) if matches!(op.exact(), Pure::Div | Pure::Sqrt));
                if !self.platform.is_gpu() && arm.stmts.iter().any(is_slow) {
                    ll.call("llvm.sideeffect", &[], &[], None);
                }
                if arm.is_cold() && arm.exit.target().is_some() {
                    self.platform.keep_apart(ll);
                }
                let is_shared = self.idle.is_none() && self.platform.routine_bits().is_some() && cold::is_pure(arm);
                let values = if is_shared {
                    Some(self.for_one_lane(arm, self.leader(None)).into_iter().map(Val::Scalar).collect())
                } else {
                    self.region(arm)
                };
                if let Some(values) = values {
                    self.go_to(&join, &values);
                }
            }
            return self.resume(&join);
        }
        let condition = self.widen(condition);
        let masks = [self.active_where(condition), self.active_where(ll.not(condition))];
        for ((arm, mask), next) in stmt.regions.iter().zip(masks).zip([ll.block(), join.block]) {
            let harmless = arm.stmts.len() <= UNGUARDED && arm.stmts.iter().all(|stmt| matches!(stmt.op, Op::Pure(_)));
            if arm.is_cold() {
                let taken = ll.block();
                ll.expect(ll.branch(ll.not(ll.any(mask)), next, taken));
                ll.position(taken);
            } else if !harmless || matches!(arm.exit, Exit::Stop) {
                ll.continue_if(ll.any(mask), next);
            }
            self.mask = Some(mask);
            if cold::is_pure(arm) {
                let values = self.lane_by_lane(arm);
                self.arrive(&join, &values);
                ll.jump(next);
            } else {
                self.masked_region(arm, &join, next);
            }
            ll.position(next);
        }
        self.resume(&join)
    }

    pub(super) fn block(&mut self, label: Label, stmt: &Stmt) -> Option<Vec<Val<'c>>> {
        let join = self.join(&stmt.results, self.divergence.splits(label), self.divergence.has_divergent_exit(stmt));
        self.blocks.insert(label, join.clone());
        if join.is_divergent {
            self.masked_region(&stmt.regions[0], &join, join.block);
        } else if let Some(values) = self.region(&stmt.regions[0]) {
            self.go_to(&join, &values);
        }
        self.resume(&join)
    }

    /// Emits a break of the active lanes out of the block `label`.
    pub(super) fn leave(&mut self, label: Label, values: &[Val<'c>]) {
        let join = &self.blocks[&label];
        self.arrive(join, values);
        self.ll.jump(self.idle.filter(|_| join.is_divergent).unwrap_or(join.block));
    }

    /// Emits a `loop` or a `for`, and returns its results if control gets past it.
    pub(super) fn serial_loop(&mut self, stmt: &Stmt) -> Option<Vec<Val<'c>>> {
        let ll = self.ll;
        let body = &stmt.regions[0];
        let counted = matches!(stmt.op, Op::For);
        let divergent_exit = self.divergence.has_divergent_exit(stmt);
        let count = counted.then(|| self.get(stmt.args[0]));
        let carried = &body.params[usize::from(counted)..];
        let count_varies = count.is_some_and(|count| !matches!(count, Val::Scalar(_)));
        let head = self.join(carried, false, divergent_exit || count_varies);
        let end = self.join(&stmt.results, count_varies, divergent_exit);
        let outer = self.idle;
        let narrow = stmt.attributes.narrow.is_some();
        let limit = counted.then(|| if narrow { self.low(stmt.args[0]) } else { self.whole(stmt.args[0]) });
        // This changes no count, but keeps LLVM from unrolling for more iterations than there can be.
        let limit = limit.map(|limit| match stmt.attributes.narrow {
            Some(Narrow::Counter(Some(most))) => ll.intrinsic("umin", &[limit, ll.int(Scalar::U32, most)]),
            _ => limit,
        });
        let ty = if narrow { Scalar::U32 } else { Scalar::U64 };
        let slot = ll.alloca(ll.ty(ty, 1));
        let initial = self.get_all(&stmt.args[usize::from(counted)..]);
        ll.store(slot, ll.int(ty, 0));
        self.go_to(&head, &initial);
        let params = self.resume(&head)?;
        let counter = ll.load(ll.ty(ty, 1), slot);
        self.define(carried, params.clone());
        if counted {
            self.define(&body.params[..1], vec![Val::Scalar(ll.cast(Code::ZExt, counter, ll.ty(Scalar::U64, 1)))]);
        }
        match limit {
            Some(limits) if count_varies => {
                let order = if narrow { IntPredicate::SLT } else { IntPredicate::ULT };
                let more = ll.icmp(order, ll.splat(counter, self.width), limits);
                let staying = self.active_where(more);
                self.mask = Some(self.active_where(ll.not(more)));
                self.arrive(&end, &params);
                ll.continue_if(ll.any(staying), end.block);
                self.mask = Some(staying);
                self.idle = Some(end.block);
            }
            Some(count) => {
                let exit = ll.block();
                let next = ll.block();
                ll.branch(ll.icmp(IntPredicate::ULT, counter, count), next, exit);
                ll.position(exit);
                self.go_to(&end, &params);
                ll.position(next);
            }
            None => {}
        }
        self.waiting += usize::from(count_varies);
        if let Some(next) = self.region(body) {
            let following = ll.builder.build_int_nuw_add(counter.into_int_value(), ll.int(ty, 1).into_int_value(), "");
            ll.store(slot, super::llvm::built(following).into());
            self.go_to(&head, &next);
            if self.platform.unrolls_eagerly() && self.accesses_large_local(body) {
                ll.unroll(1);
            } else if self.platform.is_gpu() && self.streams(stmt) {
                let loads_shared = body.any(&|inner| {
                    matches!(inner.op, Op::Load(own) if matches!(self.module.buffer(own).storage, Storage::Shared(_)))
                });
                // The iterations that are left over run one by one, so only a loop that is likely to be long gets more.
                let is_long = loads_shared || self.module.is_global(stmt.args[0]);
                ll.unroll(if is_long { 2 * STREAMING_COPIES } else { STREAMING_COPIES });
                self.platform.note_streaming(ll);
            }
        }
        self.waiting -= usize::from(count_varies);
        self.idle = outer;
        self.resume(&end)
    }

    /// Returns whether a loop that may be long does little but load from arrays or from shared memory. A GPU's thread
    /// runs its instructions in order, so the loads of several iterations overlap only if the loop is unrolled.
    fn streams(&self, stmt: &Stmt) -> bool {
        let body = &stmt.regions[0].stmts;
        let loads = |inner: &Stmt| match inner.op {
            Op::Load(buffer) => {
                matches!(self.module.buffer(buffer).storage, Storage::Array { .. } | Storage::Shared(_))
            }
            _ => false,
        };
        // LLVM unrolls a short loop whole, unless it is told how many copies to make.
        let is_long = matches!(stmt.op, Op::For)
            && self.module.as_bits(stmt.args[0]).is_none_or(|count| count > SHORT_LOOP)
            && !matches!(stmt.attributes.narrow, Some(Narrow::Counter(Some(most))) if u64::from(most) <= SHORT_LOOP);
        is_long
            && body.len() <= STREAMING_STMTS
            && body.iter().all(|inner| inner.regions.is_empty())
            && body.iter().any(loads)
    }

    /// Returns whether `body` accesses a local array that stays in memory whatever is unrolled. Unrolling the loops of
    /// a factorisation over such an array would take LLVM many seconds.
    fn accesses_large_local(&self, body: &Region) -> bool {
        body.any(&|stmt| {
            let buffer = stmt.op.access().map(|(buffer, _)| self.module.buffer(buffer));
            buffer.is_some_and(|data| data.storage == Storage::Local && data.scalar_count() > limits::IN_REGISTERS)
        })
    }
}
