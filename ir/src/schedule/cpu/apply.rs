//! Applies a [`LoopSchedule`] to a parallel loop, and so builds the code for one chunk of its iterations.

use rustc_hash::FxHashMap;

use super::rows::{Copies, Row};
use super::scatter::Scatters;
use super::sizes::LoopSizes;
use super::{Lanes, LoopSchedule};
use crate::builder::{Builder, Rewrite};
use crate::passes::dead_code;
use crate::passes::eliminate_bounds_checks::eliminate;
use crate::schedule::blocks::{BlockBody, live_threads};
use crate::schedule::reduce::{Reductions, Team};
use crate::schedule::threads::{in_lanes, range, row_len, rows};
use crate::schedule::{LoopTask, collective};
use crate::{Buffer, LaunchParam, Module, Op, Pure, Region, Scalar, Stmt, Sums, TailStrategy, Value};

/// The most operations in a body that runs faster as scalar code when its rows fill at most half a vector.
const LIGHT: usize = 32;

/// A parallel loop, with the parts that are the same under every schedule.
#[derive(Clone, Copy)]
pub(super) struct PreparedLoop<'a> {
    pub task: &'a LoopTask<'a>,
    /// The same loop, with the offsets in its own rows still marked.
    pub marked: &'a LoopTask<'a>,
    pub reductions: &'a Reductions,
    pub scatters: &'a Scatters,
    pub block: Option<&'a BlockBody>,
    /// The threads of a block, or 1 if blocks do not matter.
    pub dim: u64,
    /// Whether lanes may be left out where they do not pay.
    pub may_skip_lanes: bool,
}

impl PreparedLoop<'_> {
    /// Returns the code for one chunk of the loop under `schedule`, at these `sizes`. Each iteration copies its `rows`.
    pub fn apply(&self, module: &mut Module, schedule: LoopSchedule, sizes: &LoopSizes, rows: &[Row]) -> Region {
        let LoopSchedule { lanes, width, .. } = schedule;
        let prepared = &Self { task: if rows.is_empty() { self.task } else { self.marked }, ..*self };
        let buffers = FxHashMap::default();
        let mut chunk = ChunkBuilder { prepared, lanes, width, rows, copies: None, buffers, ids: None, place: None };
        let mut body = chunk.build(module, sizes);
        if !rows.is_empty() {
            dead_code::remove(module, &mut body);
        }
        // With constants for the extents of arrays, more of the checks can be proved.
        if sizes.rows.is_empty() { body } else { eliminate(module, &body) }
    }
}

struct ChunkBuilder<'a> {
    prepared: &'a PreparedLoop<'a>,
    lanes: Lanes,
    width: u32,
    /// The rows that each iteration copies, and the copies of the current iteration.
    rows: &'a [Row],
    copies: Option<Copies>,
    /// The local buffer that stands for each shared or per-thread buffer, and whether that buffer is per thread.
    buffers: FxHashMap<Buffer, (Buffer, bool)>,
    /// The live threads of the current block, and the current thread.
    ids: Option<(Value, Value)>,
    /// If threads run in rows: the length of a row, and the current thread's row and column.
    place: Option<[Value; 3]>,
}

impl ChunkBuilder<'_> {
    fn build(&mut self, module: &mut Module, sizes: &LoopSizes) -> Region {
        let mut builder = Builder::new(module, self.prepared.task.loc());
        let b = &mut builder;
        for (launch_param, constant) in sizes.constants() {
            let input = b.input(constant.ty(), launch_param);
            let constant = b.constant(constant);
            b.replace(&[input], &[constant]);
        }
        let reductions = self.prepared.reductions;
        let vector = self.lanes != Lanes::None;
        let args = self.prepared.task.begin(b);
        let group = b.value(Op::Group, &[], Scalar::U64);
        let chunk = b.input(Scalar::U64, LaunchParam::CHUNK);
        let dim = b.constant(self.prepared.dim);
        let zero = b.constant(0u64);
        let width = b.constant(u64::from(self.width));
        let start = b.mul(group, chunk);
        let units = b.div_ceil(args[0], dim);
        let left = b.sub(units, start);
        let size = b.min(left, chunk);
        let end = b.add(start, size);
        let end = b.at_most(end, if self.prepared.dim == 1 { args[0] } else { units });

        reductions.declare(b);
        range(b, vector, zero, width, |b, _| reductions.reset(b));
        match self.prepared.block {
            Some(body) => {
                range(b, self.lanes == Lanes::Blocks, start, end, |b, block| self.block(b, body, args[0], block))
            }
            None => self.rows(b, &args[1..], start, end),
        }
        range(b, vector, zero, width, |b, lane| {
            reductions.publish(b, group, lane, Team::Alone);
            // Without lanes there is one accumulator, which must count once.
            if !vector {
                reductions.reset(b);
            }
        });
        builder.finish()
    }

    /// Builds the loop over the positions `start..end`, a row at a time. Positions are counted with the inner axis
    /// last.
    fn rows(&mut self, b: &mut Builder, extents: &[Value], start: Value, end: Value) {
        let axis = self.lanes.inner_axis(self.prepared.task);
        let vector = self.lanes != Lanes::None;
        let mut outer = extents.to_vec();
        let row_len = outer.remove(axis);
        if outer.is_empty() {
            return self.row(b, vector, [start, end], &[]);
        }
        let first_row = b.div(start, row_len);
        let last = b.with(Pure::Sub, end, 1);
        let last_row = b.div(last, row_len);
        let end_row = b.with(Pure::Add, last_row, 1);
        // A loop that reduces cannot fall back to scalar code, because its accumulators belong to the lanes.
        let PreparedLoop { task, may_skip_lanes, reductions, .. } = *self.prepared;
        let light = vector
            && may_skip_lanes
            && reductions.is_empty()
            && b.as_const(row_len).is_none()
            && task.body().size() <= LIGHT;
        let short = if light { b.with(Pure::Le, row_len, self.width / 2) } else { b.constant(!vector) };
        b.branch(short, &[], |b, short| {
            if short && vector {
                b.effect(Op::Cold, &[]);
            }
            range(b, false, first_row, end_row, |b, row| {
                let index = b.unflatten(row, &outer);
                let origin = b.mul(row, row_len);
                let from = b.max(start, origin);
                let to = b.sub(end, origin);
                let from = b.sub(from, origin);
                let to = b.min(to, row_len);
                self.row(b, !short, [from, to], &index);
            });
            Vec::new()
        });
    }

    /// Builds the loop over `from..to` of the inner axis, at the index `outer` of the other axes.
    fn row(&mut self, b: &mut Builder, vector: bool, [from, to]: [Value; 2], outer: &[Value]) {
        let axis = self.lanes.inner_axis(self.prepared.task);
        let body = self.prepared.task.body();
        let iteration = |b: &mut Builder, at| {
            self.copies = Some(Copies::new(b, self.rows, at));
            b.inline(self, body, &[&outer[..axis], &[at], &outer[axis..]].concat());
            b.loc = self.prepared.task.loc();
            self.copies.take().iter().for_each(|copies| copies.write_back(b));
        };
        if vector {
            in_lanes(b, TailStrategy::Split, from, to, iteration)
        } else {
            range(b, false, from, to, iteration)
        }
    }

    /// Builds one block, with local buffers in place of its shared and per-thread buffers.
    fn block(&mut self, b: &mut Builder, body: &BlockBody, count: Value, block: Value) {
        let shared =
            self.prepared.task.info.shared.items.iter().flat_map(|item| &item.buffers).map(|&buffer| (buffer, false));
        for (buffer, per_thread) in shared.chain(body.per_thread.iter().map(|&buffer| (buffer, true))) {
            let data = b.buffer(buffer).clone();
            let len = data.scalar_count() * if per_thread { self.prepared.dim } else { 1 };
            self.buffers.insert(buffer, (b.local(&data.name, data.ty, &[len]), per_thread));
        }
        self.ids = Some((live_threads(b, self.prepared.task, self.prepared.dim, count, block), block));
        b.inline(self, &body.region, &[block]);
    }

    /// Builds a segment as a loop over the block's `live` threads.
    fn segment(&mut self, b: &mut Builder, region: &Region, live: Value) {
        let in_lanes = self.lanes == Lanes::Threads;
        let len = row_len(b, region, self.width);
        let mut run = |b: &mut Builder, thread, place| {
            self.ids = Some((live, thread));
            self.place = place;
            b.inline(self, region, &[thread]);
        };
        let Some(len) = len else { return range(b, in_lanes, b.zero, live, |b, thread| run(b, thread, None)) };
        rows(b, live, len, 0, |b, [row, first, count]| {
            range(b, in_lanes, b.zero, count, |b, column| {
                let thread = b.add(first, column);
                let len = b.constant(len);
                run(b, thread, Some([len, row, column]));
            });
        });
    }

    /// Fills the local buffer that stands for a shared one with zeros.
    fn clear(&self, b: &mut Builder, buffer: Buffer) {
        let data = b.buffer(buffer).clone();
        let len = b.constant(data.scalar_count());
        let zero = b.int(data.ty, 0);
        range(b, self.lanes == Lanes::Threads, b.zero, len, |b, at| b.store(buffer, &[at], zero));
    }

    /// Builds an access to the local `buffer` that stands for a shared or per-thread buffer.
    fn block_access(
        &mut self,
        b: &mut Builder,
        op: &Op,
        args: &[Value],
        buffer: Buffer,
        per_thread: bool,
    ) -> Vec<Value> {
        let mut args = args.to_vec();
        let last = args.len() - 1;
        if let (true, Some((_, thread))) = (per_thread, self.ids) {
            let row = b.with(Pure::Mul, args[last], self.prepared.dim);
            args[last] = b.add(row, thread);
        }
        // One core runs the block, so only its lanes can contend.
        let alone = self.lanes != Lanes::Threads;
        let ty = b.buffer(buffer).ty;
        vec![match *op {
            Op::Atomic(_, op) if alone => b.modify(buffer, &args[last..], op, args[0]),
            Op::CompareExchange(_) if alone => b.exchange(buffer, &args[last..], args[0], args[1]),
            Op::Atomic(_, op) => b.value(Op::Atomic(buffer, op), &args, ty),
            Op::CompareExchange(_) => b.value(Op::CompareExchange(buffer), &args, ty),
            Op::Store(_) => {
                b.store(buffer, &args[last..], args[0]);
                return Vec::new();
            }
            _ => b.load(buffer, &args),
        }]
    }
}

impl Rewrite for ChunkBuilder<'_> {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        if let Some(&(buffer, per_thread)) = stmt.op.access().and_then(|(buffer, _)| self.buffers.get(&buffer)) {
            return self.block_access(b, &stmt.op, args, buffer, per_thread);
        }
        if let Some(results) = self.copies.as_ref().and_then(|copies| copies.stmt(b, stmt, args)) {
            return results;
        }
        // Scalar code that one thread runs needs no atomic instructions.
        let is_alone =
            self.prepared.task.info.sums == Sums::OneThread && self.lanes == Lanes::None && !b.can_print(stmt);
        match (&stmt.op, self.ids) {
            (Op::Update(..), _) => self.prepared.reductions.update(b, stmt, args),
            (&Op::Atomic(buffer, op), _) if let Some(target) = self.prepared.scatters.target(buffer) => {
                b.effect(Op::Scatter(buffer, op, target), args);
            }
            (&Op::Atomic(buffer, op), _) if is_alone => return vec![b.modify(buffer, &args[1..], op, args[0])],
            (&Op::CompareExchange(buffer), _) if is_alone => {
                return vec![b.exchange(buffer, &args[2..], args[0], args[1])];
            }
            (&Op::AtomicLoad(buffer), _) if is_alone => return vec![b.load(buffer, args)],
            (Op::Barrier, _) => {}
            (Op::Clear(shared), _) => self.clear(b, self.buffers[shared].0),
            (&Op::Collective(op), Some((live, _))) => {
                let cell = |value| Some(self.buffers[self.prepared.block?.cells.get(value)?].0);
                let [operands, results] =
                    [&stmt.args[..], &stmt.results].map(|values| values.iter().filter_map(cell).collect::<Vec<_>>());
                let in_lanes = self.lanes == Lanes::Threads;
                let totals = self.width.into();
                return collective::cpu::Block { dim: self.prepared.dim, live, in_lanes, totals }
                    .run(b, op, &operands, &results);
            }
            (Op::Threads, Some((live, _))) => self.segment(b, &stmt.regions[0], live),
            (&Op::Pure(op @ (Pure::Div | Pure::Rem)), Some((_, thread)))
                if let Some([len, row, column]) = self.place
                    && args == [thread, len] =>
            {
                return vec![if op == Pure::Div { row } else { column }];
            }
            _ => return b.copy_stmt(self, stmt, args),
        }
        Vec::new()
    }
}
