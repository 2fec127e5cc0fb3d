//! Decides how a loop's iterations are dealt out to a GPU's threads, and builds the code that finds a thread's own.
//!
//! A loop with `#[block_dim]` has made that choice itself. Any other loop is one of two kinds:
//!
//! - A *light* loop is bound by memory. Each thread takes several iterations, as `coarsen.rs` describes.
//! - A *heavy* loop has an iteration for each thread. If it has few iterations, its blocks shrink at launch, so that 1,024
//!   iterations are 256 blocks of 4 threads and not 8 blocks of 128. If it works through long rows, an iteration has a team of
//!   lanes, as `teams.rs` describes.

use std::fmt;

use super::coarsen::{Arrangement, Items, Jam};
use super::row_loops;
use super::teams::{Member, Teams};
use crate::backend::GpuCapabilities;
use crate::builder::{Builder, Rewrite};
use crate::schedule::LoopTask;
use crate::schedule::blocks::live_threads;
use crate::schedule::divisors::Divisors;
use crate::schedule::launch_plan::Spread;
use crate::{Count, KernelIr, LaunchParam, Op, Pure, Scalar, Stmt, Value, limits};

/// The most threads in a block whose threads soon end. An H100 takes 0.6 ns to start a block, which limits small ones.
const BRIEF_BLOCK: u64 = 256;
/// The most threads in any other block.
pub(in crate::schedule) const HEAVY_BLOCK: u64 = 128;

/// How a loop's iterations are mapped to a GPU's threads.
#[derive(Clone, Copy, Debug)]
pub struct GpuMapping {
    /// The number of threads in a block of the loop, unless the block shrinks.
    pub dim: u64,
    /// The iterations of each thread.
    pub items: Items,
    /// The number of threads in a GPU block. The threads past `dim` count as missing.
    pub(super) threads: u64,
    /// How far its blocks may shrink.
    pub(super) spread: Spread,
    /// Whether the count is within [`limits::SMALL_COUNT`].
    pub(super) small: bool,
    /// Whether one GPU block may have to run several blocks of the loop.
    pub(super) strides: bool,
    /// The extent of the axis before the last, if the items are [`Arrangement::Rows`].
    rows: Option<Value>,
    /// The count of the longest row loop, and the teams that can share an iteration, if there are any.
    pub(super) longest_row: Option<(Value, Teams)>,
}

impl GpuMapping {
    pub(super) fn new(kernel: &mut KernelIr, task: &LoopTask, gpu: GpuCapabilities) -> Self {
        let subgroup = gpu.subgroup;
        let KernelIr { module, host, .. } = kernel;
        let reduces = task.reduces();
        let small = match task.count {
            Count::Const(count) => count <= limits::SMALL_COUNT,
            Count::LaunchParam(_) => host.is_small(),
            Count::Frame(_) => false,
        };
        let light = Items::choose(module, task, small);
        let loops = if task.info.block_dim.is_none() { row_loops::find(module, task.body()) } else { Vec::new() };
        let teams = Teams::new(module, gpu, &loops, host.is_aligned);
        let counts: Vec<Value> = loops.iter().map(|own| row_loops::on_host(module, host, own.args[0])).collect();
        let longest_row = counts
            .into_iter()
            .reduce(|a, b| host.compute(module, Pure::Max, &[a, b], Scalar::U64))
            .filter(|&count| module.as_bits(count).is_none_or(|count| count >= teams.least_len))
            .map(|count| (count, teams));
        let is_straight = !reduces && !task.body().any(&|stmt| stmt.op.is_loop());
        let is_brief = light.is_some() || longest_row.is_some() || is_straight;
        let dim = task.info.block_dim.unwrap_or(if is_brief { BRIEF_BLOCK } else { HEAVY_BLOCK });
        // Shuffles need whole subgroups.
        let threads =
            if reduces || task.has_collective(|_| true) { dim.next_multiple_of(subgroup.into()) } else { dim };
        let spread = match reduces {
            _ if task.info.block_dim.is_some() || light.is_some() => Spread::No,
            true => Spread::Subgroups(subgroup),
            false => Spread::Threads,
        };
        let strides = !small || reduces || threads > 2 * dim;
        let items = light.unwrap_or(Items::ONE);
        let rows = (items.arrangement == Arrangement::Rows).then(|| task.stmt.args[task.stmt.args.len() - 2]);
        Self { dim, items, threads, spread, small, strides, rows, longest_row }
    }

    /// If the items are rows, returns the loop that the grid runs in the place of `task`. Along the axis before the last,
    /// each of its iterations stands for a *band* of rows.
    pub(super) fn over_bands(self, kernel: &mut KernelIr, task: &LoopTask) -> Option<Stmt> {
        let rows = self.rows?;
        let KernelIr { module, host, .. } = kernel;
        let [slack, items] = [self.items.count - 1, self.items.count].map(|number| module.constant(number));
        let mut compute = |op, a, b| host.compute(module, op, &[a, b], Scalar::U64);
        let mut stmt = task.stmt.clone();
        let padded = compute(Pure::Add, rows, slack);
        let bands = compute(Pure::Div, padded, items);
        let others = compute(Pure::Div, stmt.args[0], rows);
        let count = compute(Pure::Mul, others, bands);
        // This changes nothing, but shows that the count is still small.
        stmt.args[0] = compute(Pure::Min, count, stmt.args[0]);
        let axis = stmt.args.len() - 2;
        stmt.args[axis] = bands;
        Some(stmt)
    }

    /// Returns the fewest iterations in a block that has not shrunk.
    pub(super) fn least_unit(self) -> u64 {
        self.unit() / self.longest_row.map_or(1, |(_, teams)| teams.most_lanes)
    }

    /// Returns the most iterations in a block of the loop.
    pub(super) fn unit(self) -> u64 {
        self.dim * if self.rows.is_some() { 1 } else { self.items.count }
    }

    /// Builds the number of iterations in a block of this launch. It is what [`Partition::grid`] has chosen, or would
    /// have if the host knew the `count`.
    ///
    /// [`Partition::grid`]: crate::schedule::Partition::grid
    pub(super) fn unit_of_launch(self, b: &mut Builder, task: &LoopTask, count: Value) -> Value {
        let Some(least) = self.spread.least() else { return b.constant(self.unit()) };
        let given = b.input(Scalar::U32, LaunchParam::CHUNK);
        let given = b.cast(given, Scalar::U64);
        let mut log = given;
        if let Count::Frame(_) = task.count {
            let share = b.pure(Pure::Shr, &[count, log]);
            let share = b.with(Pure::Max, share, least);
            let share = b.with(Pure::Min, share, self.dim);
            let zeros = b.pure(Pure::LeadingZeros, &[share]);
            log = b.with(Pure::Xor, zeros, u64::BITS - 1);
        }
        if let Some((longest, teams)) = self.longest_row {
            let is_short = b.with(Pure::Lt, longest, teams.least_len);
            log = b.select(is_short, log, given);
        }
        let log = b.with(Pure::AtMost, log, self.dim.ilog2());
        let one = b.constant(1u64);
        let unit = b.pure(Pure::Shl, &[one, log]);
        b.with(Pure::AtMost, unit, self.dim)
    }

    /// Returns whether `thread` has an iteration in a block of a loop that has `#[block_dim]`.
    pub(super) fn is_present(self, b: &mut Builder, task: &LoopTask, [count, block, thread]: [Value; 3]) -> Value {
        if self.small && self.threads == self.dim && !task.info.whole_blocks {
            let first = b.with(Pure::Mul, block, self.dim);
            let own = b.add(first, thread);
            return b.lt(own, count);
        }
        let live = live_threads(b, task, self.dim, count, block);
        if b.as_bits(live) == Some(self.threads) { b.constant(true) } else { b.lt(thread, live) }
    }

    /// Builds a thread's part of one block of a loop that has no `#[block_dim]`. `pass` rewrites the loop's body.
    pub(super) fn run_items<R: Rewrite>(
        self,
        b: &mut Builder,
        pass: &mut R,
        task: &LoopTask,
        divisors: &Divisors,
        place @ [count, unit, block, thread]: [Value; 4],
    ) {
        let Some((longest, teams)) = self.longest_row else {
            return self.run_own_items(b, pass, task, divisors, place);
        };
        let is_short = b.with(Pure::Lt, longest, teams.least_len);
        b.branch(is_short, &[], |b, is_short| {
            if is_short {
                self.run_own_items(b, pass, task, divisors, place);
                return Vec::new();
            }
            let given = b.input(Scalar::U32, LaunchParam::CHUNK);
            let most = b.int(Scalar::U32, self.dim.ilog2().into());
            let log_of_lanes = b.sub(most, given);
            let (team, mut member) = Member::new(b, pass, teams, task.body(), thread, log_of_lanes);
            let start = b.mul(block, unit);
            let start = b.at_most(start, count);
            let left = b.sub(count, start);
            let exists = b.lt(team, left);
            b.when(exists, |b| {
                let own = b.add(start, team);
                let own = b.at_most(own, count);
                let extents = b.new_values(&task.stmt.args[1..]);
                let index = divisors.unflatten(b, own, &extents);
                b.inline(&mut member, task.body(), &index);
            });
            Vec::new()
        });
    }

    /// Builds the iterations that a thread runs by itself.
    fn run_own_items<R: Rewrite>(
        self,
        b: &mut Builder,
        pass: &mut R,
        task: &LoopTask,
        divisors: &Divisors,
        [count, unit, block, thread]: [Value; 4],
    ) {
        let items = self.items.count;
        let run = self.items.run();
        let between_runs = if self.rows.is_some() { 1 } else { self.dim * run };
        let start = b.mul(block, unit);
        let place = b.with(Pure::Mul, thread, run);
        let first = b.add(start, place);
        let extents = b.new_values(&task.stmt.args[1..]);
        // A large count could be so near 2⁶⁴ that the number of an iteration past it wraps.
        let (own, end) = if self.small { (first, count) } else { (place, b.sub(count, start)) };
        // These two take the distance of an item from the first.
        let index = |b: &mut Builder, distance: Value| {
            let flat = if self.rows.is_some() { first } else { b.add(first, distance) };
            let mut index = divisors.unflatten(b, flat, &extents);
            if let (Some(_), [.., band, _], [.., bands, _]) = (self.rows, &mut index[..], &extents[..]) {
                let within = b.min(*band, *bands);
                let top = b.with(Pure::Mul, within, items);
                *band = b.add(top, distance);
            }
            index
        };
        let exists = |b: &mut Builder, distance: Value| {
            let Some(rows) = self.rows else {
                let own = b.add(own, distance);
                return b.lt(own, end);
            };
            let row = index(b, distance)[extents.len() - 2];
            let has_band = b.lt(own, end);
            let has_row = b.lt(row, rows);
            b.and(has_band, has_row)
        };
        let alone = |b: &mut Builder, pass: &mut R, distance: Value| {
            let mut is_present = exists(b, distance);
            // Vulkan cannot shrink a block that has barriers.
            if self.spread.least().is_some() && (self.strides || self.longest_row.is_some()) {
                let has_place = b.lt(thread, unit);
                is_present = b.and(is_present, has_place);
            }
            b.when(is_present, |b| {
                let index = index(b, distance);
                b.inline(pass, task.body(), &index);
            });
        };
        // Jams `count` items from `from` on if they all exist, and otherwise builds `some`.
        let together = |b: &mut Builder, pass: &mut R, from: Value, count: u64, some: &dyn Fn(&mut Builder, &mut R)| {
            if count == 1 {
                return alone(b, pass, from);
            }
            let distances: Vec<u64> = (0..count).map(|item| item / run * between_runs + item % run).collect();
            let places: Vec<Value> = distances.iter().map(|&distance| b.with(Pure::Add, from, distance)).collect();
            let has_all = exists(b, places[places.len() - 1]);
            b.branch(has_all, &[], |b, has_all| {
                if has_all {
                    let indices: Vec<Vec<Value>> = places.iter().map(|&place| index(b, place)).collect();
                    Jam::run(b, pass, task.body(), &indices, &distances);
                } else {
                    b.effect(Op::Cold, &[]);
                    some(b, pass);
                }
                Vec::new()
            });
        };
        let part_of_run = |b: &mut Builder, pass: &mut R, from: Value| {
            let others = b.constant(run - 1);
            b.for_each(others, |b, item| {
                let distance = b.add(from, item);
                alone(b, pass, distance);
            });
        };
        together(b, pass, b.zero, items, &|b, pass| {
            if items == run {
                return part_of_run(b, pass, b.zero);
            }
            let runs = b.constant(items / run - u64::from(run == 1));
            b.for_each(runs, |b, number| {
                let from = b.with(Pure::Mul, number, between_runs);
                together(b, pass, from, run, &|b, pass| part_of_run(b, pass, from));
            });
        });
    }
}

/// Writes the mapping as a phrase for people to read.
impl fmt::Display for GpuMapping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let up_to = if self.spread == Spread::No { "" } else { "up to " };
        write!(f, "blocks of {up_to}{} threads", self.dim)?;
        match self.items {
            _ if let Some((_, Teams { least_len, .. })) = self.longest_row => {
                write!(f, ", with several lanes for each iteration if an inner loop has {least_len} iterations or more")
            }
            Items { count: 1, .. } => Ok(()),
            Items { count, arrangement: Arrangement::Rows } => write!(f, ", with {count} rows each"),
            Items { count, arrangement: Arrangement::Runs(run @ 2..) } => {
                write!(f, ", with {count} iterations each in runs of {run}")
            }
            Items { count, .. } => write!(f, ", with {count} iterations each"),
        }
    }
}
