//! Builds the reductions of a parallel loop, such as `total += x[i]`.
//!
//! Each lane or thread adds into an accumulator of its own. Each group leaves partial results in the frame, and a last
//! stage combines those in a fixed order. Nothing is atomic, so the bits are the same on every run.

use super::accumulate::{Accumulator, Precision};
use super::collective::gpu::Member;
use crate::builder::Builder;
use crate::passes::split_tasks::move_to_frame;
use crate::{
    Buffer, Collective, CollectiveKind, Const, KernelIr, LaunchParam, Module, Op, Pure, Region, Rmw, Scalar, Scope,
    Stmt, Storage, Value,
};

/// The most partial results that the frame holds, if the number of groups can be cut to fit.
const MAX_PARTIALS: u64 = 1 << 20;

/// A variable that a loop reduces into, or one scalar of it.
struct Reduction {
    target: Buffer,
    /// The offset of the one scalar that is reduced into. It is `None` for the whole variable, if some index is not a
    /// constant.
    only: Option<u64>,
    op: Rmw,
    form: Accumulator,
    /// A buffer for each scalar of the form.
    accumulators: Vec<Buffer>,
    /// The buffer in the frame where the groups leave their partial results.
    partials: Buffer,
}

impl Reduction {
    fn initial(&self, b: &mut Builder) -> Vec<Value> {
        self.form.initial().into_iter().map(|initial| b.constant(initial)).collect()
    }

    /// Returns what the accumulator of the `k`th scalar holds.
    fn load(&self, b: &mut Builder, k: Value) -> Vec<Value> {
        self.accumulators.iter().map(|&part| b.load(part, &[k])).collect()
    }

    fn store(&self, b: &mut Builder, k: Value, state: &[Value]) {
        self.accumulators.iter().zip(state).for_each(|(&part, &value)| b.store(part, &[k], value));
    }
}

/// Returns the most times that one execution of `region` updates a scalar of `target`, or `None` if an inner loop
/// updates it.
fn updates_in(module: &Module, region: &Region, target: Buffer, only: Option<u64>) -> Option<u64> {
    region.stmts.iter().try_fold(0u64, |count, stmt| {
        let inside: u64 =
            stmt.regions.iter().map(|inner| updates_in(module, inner, target, only)).sum::<Option<_>>()?;
        let own = match stmt.op {
            Op::For | Op::Loop if inside > 0 => return None,
            Op::Update(buffer, _) => buffer == target && (only.is_none() || only == module.as_bits(stmt.args[1])),
            _ => false,
        };
        Some(count + inside + u64::from(own))
    })
}

/// The threads or lanes that combine their results into one.
#[derive(Clone, Copy)]
pub(super) enum Team {
    /// Each stands alone, as on the CPU.
    Alone,
    /// The subgroups of a GPU block, which exchange their totals through a word each of shared `scratch`.
    Block { width: u32, subgroups: u64, scratch: Buffer },
}

impl Team {
    /// Returns the team of a GPU block of `threads`, and the bytes that it needs at the start of shared memory.
    pub fn of_block(module: &mut Module, threads: u64, width: u32) -> (Self, u64) {
        let subgroups = threads / u64::from(width);
        let scratch = module.add_buffer("totals", Scalar::U64, &[subgroups], Storage::Shared(Some(0)));
        (Self::Block { width, subgroups, scratch }, if subgroups > 1 { module.buffer(scratch).bytes() } else { 0 })
    }

    /// Returns the shared buffer that it needs, if any.
    pub fn scratch(self) -> Option<Buffer> {
        if let Self::Block { subgroups: 2.., scratch, .. } = self { Some(scratch) } else { None }
    }

    fn size(self) -> u64 {
        match self {
            Self::Alone => 1,
            Self::Block { width, subgroups, .. } => u64::from(width) * subgroups,
        }
    }

    /// Returns the total of `own` over the team. Every member must get here.
    fn total(self, b: &mut Builder, member: Value, op: Rmw, own: Value) -> Value {
        let Self::Block { width, subgroups, scratch } = self else { return own };
        let scope = if subgroups > 1 { Scope::Block(scratch) } else { Scope::Subgroup(width) };
        let collective = Collective { name: "reduction", kind: CollectiveKind::Reduce(op), scope };
        let member = Member { thread: member, present: b.constant(true), width, subgroups };
        member.run(b, collective, &[own], |b| b.effect(Op::Barrier, &[]))[0]
    }
}

/// The reductions of one parallel loop.
pub(super) struct Reductions {
    each: Vec<Reduction>,
    /// The number of partial results that a group leaves for each scalar.
    per_group: u64,
    /// The most groups that there is room for.
    pub max_groups: u64,
}

impl Reductions {
    /// Finds the reductions of a loop, and makes room in the frame for at most `max_groups` groups.
    ///
    /// The terms that `precision` counts are the iterations that one thread would run if the loop had a single group.
    pub fn new(
        kernel: &mut KernelIr,
        body: &Region,
        storage: &Storage,
        per_group: u64,
        max_groups: u64,
        precision: Precision,
    ) -> Self {
        let module = &mut kernel.module;
        let mut found: Vec<(Buffer, Option<u64>, Rmw)> = Vec::new();
        body.walk(&mut |stmt| {
            if let Op::Update(target, op) = stmt.op {
                found.push((target, module.as_bits(stmt.args[1]), op));
            }
        });
        // `None` sorts first, and covers the whole of its buffer.
        found.sort_by_key(|&(target, only, _)| (target, only));
        found.dedup_by(|later, first| later.0 == first.0 && (first.1.is_none() || first.1 == later.1));
        let len = |module: &Module, target, only: Option<u64>| only.map_or(module.buffer(target).scalar_count(), |_| 1);
        let scalars: u64 = found.iter().map(|&(target, only, _)| len(module, target, only)).sum();
        let max_groups = (MAX_PARTIALS / (scalars * per_group).max(1)).clamp(1, max_groups);
        let each = found.into_iter().map(|(target, only, op)| {
            let data = module.buffer(target).clone();
            let len = len(module, target, only);
            let precision = match (precision, updates_in(module, body, target, only)) {
                (Precision::SlowDoubles(iterations), Some(updates)) => {
                    Precision::SlowDoubles(iterations.div_ceil(max_groups).saturating_mul(updates))
                }
                (Precision::SlowDoubles(_), None) => Precision::Double,
                (other, _) => other,
            };
            let form = Accumulator::new(op, data.ty, precision);
            let part = |initial: Const| module.add_buffer(&data.name, initial.ty(), &[len], storage.clone());
            let accumulators = form.initial().into_iter().map(part).collect();
            let slots = len * max_groups * per_group;
            let partials = module.add_buffer("partial results", form.result_type(), &[slots], Storage::Local);
            move_to_frame(module, partials, &mut kernel.frame_bytes);
            Reduction { target, only, op, form, accumulators, partials }
        });
        Self { each: each.collect(), per_group, max_groups }
    }

    pub fn is_empty(&self) -> bool {
        self.each.is_empty()
    }

    pub fn declare(&self, b: &mut Builder) {
        self.each.iter().flat_map(|each| &each.accumulators).for_each(|&part| b.effect(Op::Declare(part), &[]));
    }

    fn for_each_scalar(&self, b: &mut Builder, mut body: impl FnMut(&mut Builder, &Reduction, Value)) {
        for each in &self.each {
            let len = b.buffer(each.accumulators[0]).scalar_count();
            let len = b.constant(len);
            b.for_each(len, |b, k| body(b, each, k));
        }
    }

    /// Sets every accumulator to the identity of its operation.
    pub fn reset(&self, b: &mut Builder) {
        self.for_each_scalar(b, |b, each, k| {
            let initial = each.initial(b);
            each.store(b, k, &initial);
        });
    }

    /// Builds an [`Op::Update`] as a change of its accumulator.
    pub fn update(&self, b: &mut Builder, stmt: &Stmt, args: &[Value]) {
        let at = b.as_bits(stmt.args[1]);
        let covers =
            |each: &&Reduction| stmt.op.written() == Some(each.target) && (each.only.is_none() || each.only == at);
        let each = self.each.iter().find(covers).expect("every update was found");
        let k = if each.only.is_some() { b.constant(0u64) } else { args[1] };
        let state = each.load(b, k);
        let state = each.form.add(b, &state, args[0]);
        each.store(b, k, &state);
    }

    /// Returns the offset of the partial result in `slot` for the `k`th scalar.
    fn partial(&self, b: &mut Builder, k: Value, slot: Value) -> Value {
        let row = b.with(Pure::Mul, k, self.max_groups * self.per_group);
        b.add(row, slot)
    }

    /// Stores this group's partial results in the frame. `member` is the number of the thread or lane in the group.
    pub fn publish(&self, b: &mut Builder, group: Value, member: Value, team: Team) {
        let first = b.with(Pure::Mul, group, self.per_group);
        let which = b.with(Pure::Div, member, team.size());
        let place = b.with(Pure::Rem, member, team.size());
        let slot = b.add(first, which);
        let leads = b.with(Pure::Eq, place, 0);
        self.for_each_scalar(b, |b, each, k| {
            let state = each.load(b, k);
            let own = each.form.result(b, &state);
            let total = team.total(b, member, each.op, own);
            let at = self.partial(b, k, slot);
            b.when(leads, |b| b.store(each.partials, &[at], total));
        });
    }

    /// Combines the partial results into the variables, with the members of one team.
    pub fn finish(&self, b: &mut Builder, member: Value, team: Team) {
        let size = team.size();
        let groups = b.input(Scalar::U64, LaunchParam::GROUPS);
        let slots = b.with(Pure::Mul, groups, self.per_group);
        let leads = b.with(Pure::Eq, member, 0);
        let padded = b.with(Pure::Add, slots, size - 1);
        let own = b.sub(padded, member);
        let rounds = b.with(Pure::Div, own, size);
        self.for_each_scalar(b, |b, each, k| {
            let initial = each.initial(b);
            let state = b.for_loop(rounds, &initial, |b, round, state| {
                let first = b.with(Pure::Mul, round, size);
                let slot = b.add(first, member);
                let at = self.partial(b, k, slot);
                let partial = b.load(each.partials, &[at]);
                each.form.add(b, state, partial)
            });
            let own = each.form.result(b, &state);
            let total = team.total(b, member, each.op, own);
            let at = each.only.map_or(k, |only| b.constant(only));
            b.when(leads, |b| {
                let old = b.load(each.target, &[at]);
                let widened = b.cast(old, each.form.result_type());
                let new = b.combine(each.op, widened, total);
                let new = b.cast(new, b.ty(old));
                b.store(each.target, &[at], new);
            });
        });
    }
}
