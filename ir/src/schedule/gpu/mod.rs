//! Schedules a kernel for a GPU, with one stage for each task.
//!
//! The grid has a GPU block for each block of the loop. If there would be too many, or the loop reduces, a smaller grid
//! strides over the loop's blocks. The serial stage after a loop also finishes that loop's reductions.

mod coalescing;
mod coarsen;
mod mapping;
mod row_loops;
mod teams;
mod thread;
mod votes;

pub use self::coalescing::{GlobalAccess, Pattern, global_accesses};
pub use self::coarsen::{Arrangement, Items};
pub use self::mapping::GpuMapping;
pub(super) use self::mapping::HEAVY_BLOCK;
pub(super) use self::teams::Teams;
use self::thread::{Loop, Thread};
use self::votes::Vote;
use super::accumulate::Precision;
use super::blocks::block_body;
use super::divisors::Divisors;
use super::reduce::{Reductions, Team};
use super::{Launch, LoopTask, Mapping, Partition, Stage, check_local_bytes, has_checks, signature};
use crate::backend::GpuCapabilities;
use crate::builder::Builder;
use crate::passes::{Observer, Phase, run_phase};
use crate::program::Task;
use crate::{Buffer, CompileError, Count, Form, KernelIr, Loc, Module, Op, Pure, Region, Stmt, Storage, limits};

/// The most threads in a grid that strides. Every GPU allows a little over twice as many.
const MAX_THREADS: u64 = 1 << 30;
/// The most threads in the grid of a loop that reduces: enough to fill the largest GPU.
const MAX_REDUCING_THREADS: u64 = 1 << 19;
/// The threads that finish a loop's reductions. In a larger block, the serial code that follows would have fewer registers.
const FINISHING_THREADS: u64 = 256;

/// Returns the stages of each task.
pub(super) fn schedule(
    kernel: &mut KernelIr,
    tasks: &mut [Task],
    gpu: GpuCapabilities,
    observer: Observer,
) -> Result<Vec<Vec<Stage>>, CompileError> {
    let mut scheduler = Stages { gpu, initial: Vec::new(), unfinished: None };
    let mut each_task = Vec::new();
    for task in tasks.iter_mut() {
        kernel.form = Form::Linear;
        std::mem::swap(&mut kernel.body, &mut task.body);
        run_phase(Phase::GpuTask, kernel, observer)?;
        std::mem::swap(&mut kernel.body, &mut task.body);
    }
    kernel.form = Form::Gpu;
    for (number, task) in tasks.iter().enumerate() {
        let mut stages = scheduler.of(kernel, task, tasks.get(number + 1))?;
        for stage in &mut stages {
            stage.start(kernel, Phase::GpuStage, observer)?;
            check_local_bytes(&kernel.module, &stage.body, "a GPU", gpu.local_bytes)?;
            stage.signature = stage.as_kernel(kernel, |stage| signature::of(stage));
        }
        each_task.push(stages);
    }
    Ok(each_task)
}

/// Builds the stages task by task, and holds the work that passes from one task to the next.
struct Stages {
    gpu: GpuCapabilities,
    /// The stores of initial values that have been put off until `unfinished` is finished.
    initial: Vec<Stmt>,
    /// The reductions of the last loop, until a serial stage finishes them.
    unfinished: Option<Reductions>,
}

impl Stages {
    /// Returns the stages of `task`. There are none if it only initialises the reductions of the `next` task.
    fn of(&mut self, kernel: &mut KernelIr, task: &Task, next: Option<&Task>) -> Result<Vec<Stage>, CompileError> {
        let mut stages = Vec::new();
        if let Some(parallel) = LoopTask::new(task) {
            stages.push(self.parallel(kernel, &parallel)?);
            if self.unfinished.is_some() && next.is_none_or(|next| next.count.is_some()) {
                stages.push(self.serial(&mut kernel.module, &Region::default(), parallel.loc(), None));
            }
        } else if self.unfinished.is_none() && next.is_some_and(|next| only_initialises(&kernel.module, task, next)) {
            self.initial.clone_from(&task.body.stmts);
        } else {
            stages.push(self.serial(&mut kernel.module, &task.body, task.body.stmts[0].loc, task.decides));
        }
        Ok(stages)
    }

    /// Builds a stage that finishes the last loop's reductions, if there are any, and then runs `source` on one thread.
    fn serial(&mut self, module: &mut Module, source: &Region, loc: Loc, decides: Option<Buffer>) -> Stage {
        let initial = std::mem::take(&mut self.initial);
        let reductions = self.unfinished.take();
        let threads = if reductions.is_some() { FINISHING_THREADS } else { 1 };
        let team = reductions.as_ref().map(|_| Team::of_block(module, threads, self.gpu.subgroup));
        let body = self.stage(module, source, loc, decides, |b, thread| {
            let leads = if reductions.is_some() { b.with(Pure::Eq, thread.id, 0) } else { b.constant(true) };
            b.when(leads, |b| b.inline_stmts(&mut (), &initial));
            // The first thread stores the totals, so it needs no barrier to read them.
            reductions.iter().zip(team).for_each(|(reductions, (team, _))| reductions.finish(b, thread.id, team));
            b.when(leads, |b| {
                _ = thread.catch_faults(b, source, |b, thread| drop(b.inline(thread, source, &[])), |_| {})
            });
        });
        Stage { shared_bytes: team.map_or(0, |(_, bytes)| bytes), ..Stage::once(body, threads as u32) }
    }

    fn parallel(&mut self, kernel: &mut KernelIr, parallel: &LoopTask) -> Result<Stage, CompileError> {
        let mapping = GpuMapping::new(kernel, parallel, self.gpu);
        let over_bands = mapping.over_bands(kernel, parallel);
        let parallel = &over_bands.as_ref().map_or(*parallel, |stmt| {
            let count = kernel.module.as_input(stmt.args[0]).expect("the host counts the bands");
            LoopTask { stmt, count: Count::LaunchParam(count), ..*parallel }
        });
        let GpuMapping { dim, threads, small, strides, spread, .. } = mapping;
        let precision = match small {
            _ if !self.gpu.has_f64 => Precision::Single,
            true => Precision::SlowDoubles(limits::SMALL_COUNT.div_ceil(dim)),
            false => Precision::Double,
        };
        let groups = MAX_REDUCING_THREADS / threads;
        let reductions = Reductions::new(kernel, parallel.body(), &Storage::Local, 1, groups, precision);
        let reduces = !reductions.is_empty();
        let max_groups = match (strides, reduces) {
            (false, _) => limits::SMALL_COUNT.div_ceil(mapping.least_unit()),
            (true, false) => MAX_THREADS / threads,
            (true, true) => reductions.max_groups,
        };
        let module = &mut kernel.module;
        let divisors = if small { Divisors::new(module, &mut kernel.host, parallel) } else { Divisors::default() };
        let block = parallel.info.block_dim.map(|dim| block_body(module, parallel, dim, &divisors)).transpose()?;
        // The team's scratch takes over the shared arrays, once the loop has finished with them.
        let team = reduces.then(|| Team::of_block(module, threads, self.gpu.subgroup));
        let mut shared_bytes = parallel.info.shared.bytes().max(team.map_or(0, |(_, bytes)| bytes));
        let can_fault = parallel.cooperates() && has_checks(parallel.body());
        let vote = can_fault.then(|| Vote::new(module, self.gpu, parallel, &mut shared_bytes));
        let body = self.stage(module, parallel.body(), parallel.loc(), None, |b, thread| {
            let reductions = team.map(|(team, _)| (&reductions, team));
            thread.run_loop(
                b,
                Loop { task: parallel, mapping, divisors: &divisors, block: block.as_ref(), reductions, vote },
            );
        });
        self.unfinished = reduces.then_some(reductions);
        let mut stage = Stage::once(body, threads as u32);
        let extents = parallel.stmt.args[1..].iter().map(|&extent| crate::program::on_host(module, extent)).collect();
        let longest_row =
            mapping.longest_row.and_then(|(count, teams)| Some((crate::program::on_host(module, count)?, teams)));
        let plain = parallel.partition(mapping.unit(), 1, max_groups);
        stage.launch = Launch::Loop(Partition { extents, reduces, spread, longest_row, ..plain });
        stage.grid.max_groups = max_groups;
        stage.totals = team.and_then(|(team, _)| team.scratch());
        stage.mapping = Mapping::Gpu(mapping);
        stage.shared_bytes = shared_bytes.next_multiple_of(4);
        Ok(stage)
    }

    /// Builds a stage around `body`, which is a rewrite of `source`. If an earlier stage has faulted, it only clears the flag that it `decides`.
    fn stage<'a>(
        &self,
        module: &mut Module,
        source: &Region,
        loc: Loc,
        decides: Option<Buffer>,
        body: impl FnOnce(&mut Builder, &mut Thread<'a>),
    ) -> Region {
        let mut builder = Builder::new(module, loc);
        let b = &mut builder;
        let mut thread = Thread::new(b, self.gpu);
        if let Some(flag) = decides {
            let leads = b.with(Pure::Eq, thread.id, 0);
            let no = b.constant(false);
            b.when(leads, |b| b.store(flag, &[b.zero], no));
        }
        let runs = thread.may_run(b, has_checks(source));
        b.when(runs, |b| body(b, &mut thread));
        builder.finish()
    }
}

/// Returns whether a serial task does nothing but store known values, which the `next` task only reduces into or does not
/// use. The stage that finishes those reductions can then do the stores.
fn only_initialises(module: &Module, task: &Task, next: &Task) -> bool {
    let is_update = |stmt: &Stmt| matches!(stmt.op, Op::Update(..));
    let is_used = |buffer: Buffer| {
        next.body.any(&|stmt| stmt.op.access().is_some_and(|access| access.0 == buffer) && !is_update(stmt))
    };
    let can_wait = |stmt: &Stmt| {
        matches!(stmt.op, Op::Store(buffer) if !is_used(buffer)) && stmt.args.iter().all(|&arg| module.is_global(arg))
    };
    task.decides.is_none() && next.body.any(&is_update) && task.body.stmts.iter().all(can_wait)
}
