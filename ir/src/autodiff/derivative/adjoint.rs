//! Makes the passes that replay a piece: its adjoint, and the pass that measures the adjoint's log.

use std::rc::Rc;

use super::piece::{Draft, PieceBuilder, parallel_of};
use super::{Extra, LogShape};
use crate::autodiff::context::{Context, Iteration};
use crate::autodiff::elementwise;
use crate::autodiff::formula::Formula;
use crate::autodiff::reverse::{self, Hook, Reverser, check_bounds, most_entries};
use crate::builder::Builder;
use crate::{
    ArrayLayout, Buffer, CompileError, KernelIr, LaunchParam, Op, Region, Rmw, Scalar, Stmt, Storage, Type, Value,
};

/// The most entries of a log that is kept in the thread's own memory.
const LOCAL_ENTRIES: u64 = 256;
/// The iterations that stay together when a loop without blocks is run in batches.
const GROUP: u64 = 64;

/// What ends an iteration of a replay.
pub(super) type Finish = Box<dyn FnOnce(&mut Builder, &Context)>;

/// Builds the code around the body of `primal`. `body` gets the statements before a parallel loop, those of one
/// iteration or of the serial code, and the arguments of the loop.
fn around(
    b: &mut Builder,
    reverser: &mut Reverser,
    primal: &Region,
    body: impl FnOnce(&mut Builder, &mut Reverser, &[Stmt], &[Stmt]),
) {
    let Some((parallel, info)) = parallel_of(primal) else { return body(b, reverser, &[], &primal.stmts) };
    let before = &primal.stmts[..primal.stmts.len() - 1];
    reverser.replay_only(b, before, None);
    b.loc = parallel.loc;
    let args = b.new_values(&parallel.args);
    let region = &parallel.regions[0];
    let params = b.open(&b.types(&region.params));
    b.replace(&region.params, &params);
    reverser.context.iteration = Some(Iteration::new(b, info, &args, &params));
    body(b, reverser, before, &region.stmts);
    let region = b.close(&[]);
    b.loc = parallel.loc;
    b.add_stmt(parallel.op.clone(), &args, vec![region], &[]);
}

impl PieceBuilder<'_> {
    /// Returns `body` with bounds checks. The buffers from `first_own` on need none, unless they are twins or the log's words.
    fn checked(&mut self, body: &Region, first_own: Buffer) -> Region {
        let Context { twins, extremes, .. } = &self.context;
        let mut shapes: rustc_hash::FxHashMap<Buffer, Buffer> = twins.iter().map(|(&own, &twin)| (twin, own)).collect();
        shapes.extend(extremes.values().flat_map(|own| [(own.result, own.buffer), (own.tally, own.buffer)]));
        let is_checked = !self.split.kernel.options.unchecked;
        check_bounds(&mut self.code.module, body, &|buffer| match self.log_columns.contains(&buffer) {
            true => Some(buffer).filter(|&own| own == self.log_columns[0]),
            false => shapes.get(&buffer).copied().or((buffer < first_own).then_some(buffer)).filter(|_| is_checked),
        })
    }

    /// Returns a replay of the primal in which only the buffers `kept` matter. `hook` makes what writes them.
    pub(super) fn replay_for(
        &mut self,
        kept: &[Buffer],
        mut hook: impl FnMut(&mut Builder) -> (Hook, Finish),
    ) -> Result<Region, CompileError> {
        let KernelIr { module, body: primal, .. } = &mut self.code;
        let first_own = module.next_buffer();
        let (body, _) = reverse::settle(module, &mut self.context, primal, kept, |b, reverser| {
            around(b, reverser, primal, |b, reverser, _, stmts| {
                let (hook, finish) = hook(b);
                reverser.replay_only(b, stmts, Some(hook));
                finish(b, reverser.context);
            });
            Ok(())
        })?;
        Ok(self.checked(&body, first_own))
    }

    /// Adds the adjoint, after a pass that measures its log if that is in the runtime's memory.
    pub(super) fn adjoint(&mut self) -> Result<Option<LogShape>, CompileError> {
        let KernelIr { module, body: primal, .. } = &mut self.code;
        let first_own = module.next_buffer();
        let mut kept: Vec<Buffer> = self.context.twins.values().copied().collect();
        kept.retain(|&twin| matches!(module.buffer(twin).storage, Storage::Array { .. }));
        let group = parallel_of(primal).map_or(1, |(_, info)| info.block_dim.unwrap_or(GROUP));
        let order = if self.context.options.is_gpu { [1, 0] } else { [0, 1] };
        let layout = ArrayLayout { order: order.into_iter().collect(), planar: true };
        let mut shape = None;
        let (body, plan) = reverse::settle(module, &mut self.context, primal, &kept, |b, reverser| {
            let types = reverser.log_columns(b, primal);
            let most = types.as_ref().and_then(|_| most_entries(b, reverser.plan, primal));
            let local_entries = most.and_then(|most| b.as_bits(most)).filter(|&most| most <= LOCAL_ENTRIES);
            around(b, reverser, primal, |b, reverser, before, stmts| {
                let mut runs = b.constant(true);
                match (types, local_entries) {
                    (None, _) => {}
                    (Some(types), Some(entries)) => {
                        self.log_columns = types.into_iter().map(|ty| b.local("log", ty, &[entries.max(1)])).collect();
                        reverser.start_log(b, self.log_columns.clone(), None);
                        shape = None;
                    }
                    (Some(types), None) => {
                        let base = self.extras.get(Extra::Log, 5);
                        let entry = Type::Tuple(types.into_iter().map(Type::Scalar).collect(), None);
                        self.log_columns = elementwise::array_buffers(b, "log", &entry, &layout, base);
                        let row;
                        (row, runs) = batched(b, reverser.context.iteration, group, LaunchParam(base.0 + 3));
                        reverser.start_log(b, self.log_columns.clone(), Some(row));
                        let sizes = most.and_then(|most| Some([Formula::of(b, most)?, most_iterations(b, primal)?]));
                        shape = Some(LogShape { entry_bytes: entry.size(), layout: layout.clone(), group, sizes });
                    }
                }
                b.when(runs, |b| {
                    let mut adjoints = reverser.reverse(b, stmts, Default::default());
                    before.iter().rev().for_each(|stmt| reverser.adjoint(b, stmt, &mut adjoints));
                });
            });
            Ok(())
        })?;
        let body = self.checked(&body, first_own);
        if shape.is_none() {
            self.log_columns.clear();
        } else {
            let measuring = self.measure(Rc::new(plan))?;
            self.drafts.push(Draft { measures: true, ..Draft::new("size of the log", measuring) });
        }
        self.drafts.push(Draft::new("adjoint", body));
        Ok(shape)
    }

    /// Returns the pass that counts the entries which `plan` adds to the log.
    fn measure(&mut self, plan: Rc<reverse::Plan>) -> Result<Region, CompileError> {
        let sizes = self.code.module.add_words("sizes", self.extras.add(Extra::Sizes, 2));
        self.replay_for(&[sizes], |b| {
            let entries = b.local("entries", Scalar::U64, &[]);
            b.store(entries, &[], b.zero);
            let one = b.constant(1u64);
            let plan = plan.clone();
            let count: Hook = Box::new(move |b, _, stmt, _, is_in_loop| {
                if is_in_loop && plan.logs(stmt) {
                    b.modify(entries, &[], Rmw::Add, one);
                }
            });
            let finish: Finish = Box::new(move |b, context| {
                let entries = b.load(entries, &[]);
                let iterations = context.iteration.map_or(one, |iteration| b.add(iteration.number, one));
                for (at, value) in [(b.zero, entries), (one, iterations)] {
                    match context.iteration {
                        Some(_) => b.effect(Op::Update(sizes, Rmw::Max), &[value, at]),
                        None => b.store(sizes, &[at], value),
                    }
                }
            });
            (count, finish)
        })
    }
}

/// Returns a bound on the iterations of a piece, if the host can compute one. A loop whose round is over runs none.
fn most_iterations(b: &mut Builder, piece: &Region) -> Option<Formula> {
    let extents = parallel_of(piece).map_or(&[][..], |(parallel, _)| &parallel.args[1..]);
    b.open(&[]);
    let one = b.constant(1u64);
    let count = extents.iter().fold(one, |count, &extent| b.mul(count, extent));
    b.close(&[]);
    Formula::of(b, count)
}

/// Returns the row of the log that an iteration has, and whether it belongs to the batch. The launch parameter `batch`
/// has the number of the batch, and the next one has the number of batches.
fn batched(b: &mut Builder, iteration: Option<Iteration>, group: u64, batch: LaunchParam) -> (Value, Value) {
    let Some(iteration) = iteration else { return (b.zero, b.constant(true)) };
    let batches = b.input(Scalar::U64, LaunchParam(batch.0 + 1));
    let batch = b.input(Scalar::U64, batch);
    let group = b.constant(group);
    let (number, within) = match iteration.block {
        Some(block) => (block.number, block.thread),
        None => (b.div(iteration.number, group), b.rem(iteration.number, group)),
    };
    let own_batch = b.rem(number, batches);
    let earlier = b.div(number, batches);
    let first = b.mul(earlier, group);
    (b.add(first, within), b.eq(own_batch, batch))
}
