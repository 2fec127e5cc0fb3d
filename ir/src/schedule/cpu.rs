//! Stages for the CPU. A stage runs one chunk of a loop, with iterations as SIMD lanes. Each way of
//! mapping them is built, and the cheapest is kept.

use rustc_hash::FxHashMap;

use super::blocks::{BlockBody, block_body, live_threads};
use super::collective;
use super::cost::{Estimate, UNKNOWN_TRIPS};
use super::reduce::Reductions;
use super::threads::{range, row_len, rows};
use super::{LoopTask, Schedule, Stage};
use crate::builder::{Builder, Rewrite};
use crate::passes::dead_code;
use crate::{Buffer, CompileError, Module, Op, Program, Pure, Region, Register, Scalar, Stmt, Storage, Task, Value};

/// The most chunks of one loop: enough to balance many cores, and few enough to combine quickly.
const MAX_CHUNKS: u64 = 512;
/// The least work in a chunk, in estimated cycles.
const CHUNK_CYCLES: f64 = 10_000.0;
/// The most bytes of shared arrays that lanes across blocks may keep in use.
const INTERLEAVED_BYTES: u64 = 8 << 20;

/// What SIMD lanes run across.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Simd {
    /// Whatever is estimated to be fastest, which may be nothing.
    #[default]
    Auto,
    /// Nothing.
    Off,
    /// Iterations, which in a block are its threads.
    Threads,
    /// Blocks where a loop has them, and otherwise iterations.
    Blocks,
}

/// What scheduling needs to know of the host.
#[derive(Clone, Copy, Debug)]
pub struct Cpu {
    /// The width of its vector registers.
    pub vector_bits: u32,
    /// What the user asks for.
    pub simd: Simd,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Lanes {
    None,
    Axis(usize),
    Threads,
    Blocks,
}

impl Cpu {
    /// Schedules a program.
    ///
    /// # Errors
    /// Only on a bug in the compiler.
    pub fn schedule(self, program: Program) -> Result<Schedule, CompileError> {
        Schedule::new(program, |program, task, _| self.stages(program, task))
    }

    fn stages(self, program: &mut Program, task: &Task) -> Result<Vec<Stage>, CompileError> {
        let Some(task) = LoopTask::new(task) else { return Ok(vec![Stage::once(task.body.clone(), 1)]) };
        let doubles =
            task.body().any(&|stmt| stmt.results.iter().any(|&result| program.module.ty(result) == Scalar::F64));
        let width = self.vector_bits / if doubles { 64 } else { 32 };
        let reductions = Reductions::new(program, task.body(), &Storage::Lanes, width.into(), MAX_CHUNKS);
        let module = &mut program.module;
        let dim = task.info.block_dim.filter(|_| task.uses_blocks());
        let block = dim.map(|dim| block_body(module, &task, dim)).transpose()?;

        let mut best: Option<(f64, Lanes, Region)> = None;
        for lanes in self.choices(&task, dim.is_some(), width) {
            let mut worker = Worker {
                task: &task,
                reductions: &reductions,
                lanes,
                width,
                dim: dim.unwrap_or(1),
                buffers: FxHashMap::default(),
                ids: None,
                place: None,
                block: block.as_ref(),
            };
            let mut body = worker.build(module);
            dead_code::run(module, &mut body);
            let cycles = Estimate { module, width, vector_bits: self.vector_bits }.region(&body, None) * worker.waste();
            if best.as_ref().is_none_or(|best| cycles < best.0) {
                best = Some((cycles, lanes, body));
            }
        }
        let (cycles, lanes, body) = best.expect("there is always a choice");
        let width = if lanes == Lanes::None { 1 } else { width };
        let levels = if dim.is_none() && task.info.extents.len() > 1 { 2 } else { 1 };
        let unbounded = task.body().any(&|stmt| {
            matches!(stmt.op, Op::Loop) || matches!(stmt.op, Op::For if module.as_const(stmt.args[0]).is_none())
        });
        let least = if unbounded {
            1
        } else {
            (CHUNK_CYCLES * UNKNOWN_TRIPS.powi(levels) / cycles.max(1.0)).clamp(1.0, 1e6) as u64
        };
        let step = least.next_multiple_of(if lanes == Lanes::Threads { 1 } else { width.into() });
        let launch = task.partition(dim.unwrap_or(1), step, reductions.max_groups);
        let mut stages = vec![Stage { body, launch, threads: 1, width, mapping: self.describe(lanes) }];
        if !reductions.is_empty() {
            let mut b = Builder::new(module, task.loc());
            let lane = b.constant(0u64);
            reductions.finish(&mut b, lane, 1);
            stages.push(Stage::once(b.finish(), 1));
        }
        Ok(stages)
    }

    /// The mappings to try. Of two that cost the same, the earlier wins.
    fn choices(self, task: &LoopTask, blocks: bool, width: u32) -> Vec<Lanes> {
        let interleaves = task.info.shared.bytes().saturating_mul(width.into()) <= INTERLEAVED_BYTES;
        let mut choices: Vec<Lanes> = match self.simd {
            Simd::Off => Vec::new(),
            _ if !blocks => (0..task.info.extents.len()).rev().map(Lanes::Axis).collect(),
            // Such blocks stream through a stretch of memory each, which lanes would have to gather.
            Simd::Auto if task.info.block_dim == Some(1) => Vec::new(),
            Simd::Blocks if interleaves => vec![Lanes::Blocks],
            Simd::Auto if interleaves => vec![Lanes::Threads, Lanes::Blocks],
            _ => vec![Lanes::Threads],
        };
        if matches!(self.simd, Simd::Auto | Simd::Off) {
            choices.push(Lanes::None);
        }
        choices
    }

    fn describe(self, lanes: Lanes) -> String {
        match lanes {
            Lanes::None if self.simd == Simd::Off => "scalar, as asked for".to_owned(),
            Lanes::None => "scalar, which is estimated to be faster than lanes".to_owned(),
            Lanes::Axis(axis) => format!("lanes along axis {axis}"),
            Lanes::Threads => "lanes across the threads of a block".to_owned(),
            Lanes::Blocks => "lanes across blocks".to_owned(),
        }
    }
}

/// Builds the code for one chunk of a loop.
struct Worker<'a> {
    task: &'a LoopTask<'a>,
    reductions: &'a Reductions,
    lanes: Lanes,
    width: u32,
    dim: u64,
    /// The local buffer that stands for each shared or per-thread one, and whether it is the latter.
    buffers: FxHashMap<Buffer, (Buffer, bool)>,
    /// The live threads of the current block, and the current thread.
    ids: Option<(Value, Value)>,
    /// If threads run in rows: the length of those, and the current thread's row and column.
    place: Option<[Value; 3]>,
    block: Option<&'a BlockBody>,
}

impl Worker<'_> {
    /// The axis whose iterations are consecutive.
    fn inner_axis(&self) -> usize {
        if let Lanes::Axis(axis) = self.lanes { axis } else { self.task.info.extents.len() - 1 }
    }

    /// How much more than the estimate a mapping costs, because short rows leave lanes idle.
    fn waste(&self) -> f64 {
        let (extents, width) = (&self.task.info.extents, u64::from(self.width));
        match (self.lanes, extents[self.inner_axis()]) {
            (Lanes::Axis(_), Some(extent @ 1..=1024)) if extents.len() > 1 => {
                extent.next_multiple_of(width) as f64 / extent as f64
            }
            // With few blocks, lanes across them would be idle.
            (Lanes::Blocks, _) => 1.25,
            _ => 1.0,
        }
    }

    fn build(&mut self, module: &mut Module) -> Region {
        let mut builder = Builder::new(module, self.task.loc());
        let (b, reductions, vector) = (&mut builder, self.reductions, self.lanes != Lanes::None);
        let args = self.task.begin(b);
        let (group, chunk) = (b.value(Op::Group, &[], Scalar::U64), b.input(Scalar::U64, Register::CHUNK));
        let (dim, zero, width) = (b.constant(self.dim), b.constant(0u64), b.constant(u64::from(self.width)));
        let (start, units) = (b.mul(group, chunk), b.div_ceil(args[0], dim));
        let left = b.sub(units, start);
        let size = b.min(left, chunk);
        let end = b.add(start, size);

        reductions.declare(b);
        range(b, vector, zero, width, |b, _| reductions.reset(b));
        match self.block {
            Some(body) => {
                range(b, self.lanes == Lanes::Blocks, start, end, |b, block| self.block(b, body, args[0], block))
            }
            None => self.rows(b, &args[1..], start, end),
        }
        range(b, vector, zero, width, |b, lane| {
            reductions.publish(b, group, lane, 1);
            // Without lanes there is one accumulator, which must count once.
            if !vector {
                reductions.reset(b);
            }
        });
        builder.finish()
    }

    /// Runs positions `start..end`, counted with the inner axis last, a row at a time.
    fn rows(&mut self, b: &mut Builder, extents: &[Value], start: Value, end: Value) {
        let (axis, vector, body) = (self.inner_axis(), self.lanes != Lanes::None, self.task.body());
        let mut outer = extents.to_vec();
        let row_len = outer.remove(axis);
        if outer.is_empty() {
            return range(b, vector, start, end, |b, index| drop(b.inline(self, body, &[index])));
        }
        let (first_row, last) = (b.div(start, row_len), b.with(Pure::Sub, end, 1));
        let last_row = b.div(last, row_len);
        let end_row = b.with(Pure::Add, last_row, 1);
        range(b, false, first_row, end_row, |b, row| {
            let (mut index, origin) = (b.unflatten(row, &outer), b.mul(row, row_len));
            let (from, to) = (b.max(start, origin), b.sub(end, origin));
            let (from, to) = (b.sub(from, origin), b.min(to, row_len));
            range(b, vector, from, to, |b, at| {
                index.insert(axis, at);
                b.inline(self, body, &index);
            });
        });
    }

    fn block(&mut self, b: &mut Builder, body: &BlockBody, count: Value, block: Value) {
        let shared = self.task.info.shared.items.iter().flat_map(|item| &item.buffers).map(|&buffer| (buffer, false));
        for (buffer, per_thread) in shared.chain(body.per_thread.iter().map(|&buffer| (buffer, true))) {
            let data = b.buffer(buffer).clone();
            let len = data.scalar_count() * if per_thread { self.dim } else { 1 };
            self.buffers.insert(buffer, (b.local(&data.name, data.ty, &[len]), per_thread));
        }
        self.ids = Some((live_threads(b, self.task, self.dim, count, block), block));
        b.inline(self, &body.region, &[block]);
    }

    fn segment(&mut self, b: &mut Builder, region: &Region, live: Value) {
        let (in_lanes, len) = (self.lanes == Lanes::Threads, row_len(b, region, self.width));
        let mut run = |b: &mut Builder, thread, place| {
            (self.ids, self.place) = (Some((live, thread)), place);
            b.inline(self, region, &[thread]);
        };
        let Some(len) = len else { return range(b, in_lanes, b.zero, live, |b, thread| run(b, thread, None)) };
        rows(b, live, len, 0, |b, [row, first, count]| {
            range(b, in_lanes, b.zero, count, |b, column| {
                let (thread, len) = (b.add(first, column), b.constant(len));
                run(b, thread, Some([len, row, column]));
            });
        });
    }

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
            let row = b.with(Pure::Mul, args[last], self.dim);
            args[last] = b.add(row, thread);
        }
        // One core runs the block, so only its lanes can contend.
        let (alone, ty) = (self.lanes != Lanes::Threads, b.buffer(buffer).ty);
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

impl Rewrite for Worker<'_> {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        if let Some(&(buffer, per_thread)) = stmt.op.access().and_then(|(buffer, _)| self.buffers.get(&buffer)) {
            return self.block_access(b, &stmt.op, args, buffer, per_thread);
        }
        match (&stmt.op, self.ids) {
            (Op::Update(..), _) => self.reductions.update(b, stmt, args),
            (Op::Barrier, _) => {}
            (&Op::Collective(op), Some((live, _))) => {
                let cell = |value| Some(self.buffers[self.block?.cells.get(value)?].0);
                let [operands, results] =
                    [&stmt.args[..], &stmt.results].map(|values| values.iter().filter_map(cell).collect::<Vec<_>>());
                let (in_lanes, totals) = (self.lanes == Lanes::Threads, self.width.into());
                return collective::cpu::Block { live, in_lanes, totals }.run(b, op, &operands, &results);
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
