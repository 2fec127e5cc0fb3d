//! Schedules a kernel for a GPU, with one stage for each task.
//!
//! The grid has a GPU block for each block of the loop. If there would be too many, or the loop reduces, a smaller grid
//! strides over the loop's blocks. The serial stage after a loop also finishes that loop's reductions.

mod thread;

use self::thread::{Blocks, Thread};
use super::blocks::block_body;
use super::divisors::Divisors;
use super::reduce::Reductions;
use super::{LoopTask, Mapping, Stage, check_local_bytes, signature};
use crate::backend::GpuCapabilities;
use crate::builder::Builder;
use crate::passes::{Observer, Phase};
use crate::program::Task;
use crate::{Buffer, CompileError, Count, KernelIr, Loc, Module, Op, Pure, Region, Stmt, Storage, limits};

/// The number of threads in a block, for a loop that does not choose it.
const DEFAULT_BLOCK: u64 = 128;
/// The most threads in a grid that strides. Every GPU allows a little over twice as many.
const MAX_THREADS: u64 = 1 << 30;
/// The most threads in the grid of a loop that reduces: enough to fill a large GPU.
const MAX_REDUCING_THREADS: u64 = 1 << 18;

/// Returns the stages of each task.
pub(super) fn schedule(
    kernel: &mut KernelIr,
    tasks: &[Task],
    gpu: GpuCapabilities,
    observer: Observer,
) -> Result<Vec<Vec<Stage>>, CompileError> {
    let mut scheduler = Stages { gpu, initial: Vec::new(), unfinished: None };
    let mut each_task = Vec::new();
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
        let body = self.stage(module, loc, decides, |b, thread| {
            let leads = if reductions.is_some() { b.with(Pure::Eq, thread.id, 0) } else { b.constant(true) };
            b.when(leads, |b| b.inline_stmts(&mut (), &initial));
            // The first thread stores the totals, so it needs no barrier to read them.
            reductions.iter().for_each(|reductions| reductions.finish(b, thread.id, self.gpu.subgroup));
            b.when(leads, |b| _ = thread.catch_faults(b, source, |b, thread| drop(b.inline(thread, source, &[]))));
        });
        Stage::once(body, if reductions.is_some() { self.gpu.subgroup } else { 1 })
    }

    fn parallel(&mut self, kernel: &mut KernelIr, parallel: &LoopTask) -> Result<Stage, CompileError> {
        let dim = parallel.info.block_dim.unwrap_or(DEFAULT_BLOCK);
        let subgroup = u64::from(self.gpu.subgroup);
        let whole = dim.next_multiple_of(subgroup);
        let small = match parallel.count {
            Count::Const(count) => count <= limits::SMALL_COUNT,
            Count::LaunchParam(_) => kernel.host.is_small(),
            Count::Frame(_) => false,
        };
        let iterations = small.then(|| limits::SMALL_COUNT.div_ceil(dim));
        let groups = MAX_REDUCING_THREADS / whole;
        let reductions =
            Reductions::new(kernel, parallel.body(), &Storage::Local, whole / subgroup, groups, iterations);
        // Shuffles need whole subgroups. The extra threads count as missing.
        let threads = if reductions.is_empty() && !parallel.has_collective(|_| true) { dim } else { whole };
        let blocks = Blocks { dim, threads, small, strides: !(small && reductions.is_empty() && threads <= 2 * dim) };
        let max_groups = match (blocks.strides, reductions.is_empty()) {
            (false, _) => limits::SMALL_COUNT.div_ceil(dim),
            (true, true) => MAX_THREADS / threads,
            (true, false) => reductions.max_groups,
        };
        let module = &mut kernel.module;
        let divisors = if small { Divisors::new(module, &mut kernel.host, parallel) } else { Divisors::default() };
        let block = block_body(module, parallel, dim, &divisors)?;
        let body = self.stage(module, parallel.loc(), None, |b, thread| {
            thread.reductions = Some(&reductions);
            thread.run_loop(b, parallel, &block, blocks);
        });
        self.unfinished = Some(reductions).filter(|reductions| !reductions.is_empty());
        let mut stage = Stage::once(body, threads as u32);
        stage.launch = parallel.partition(dim, 1, max_groups);
        stage.grid.max_groups = max_groups;
        stage.mapping = Mapping::Gpu(dim);
        Ok(stage)
    }

    /// Builds a stage around `body`. If an earlier stage has faulted, it only clears the flag that it `decides`.
    fn stage<'a>(
        &self,
        module: &mut Module,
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
        let runs = thread.may_run(b);
        b.when(runs, |b| body(b, &mut thread));
        builder.finish()
    }
}

/// Returns whether a serial task does nothing but store known values in variables that the `next` task only reduces
/// into.
fn only_initialises(module: &Module, task: &Task, next: &Task) -> bool {
    let is_reduced = |variable: Buffer| {
        let has = |update: bool| {
            next.body.any(&|stmt| {
                stmt.op.access().is_some_and(|access| access.0 == variable)
                    && matches!(stmt.op, Op::Update(..)) == update
            })
        };
        has(true) && !has(false)
    };
    task.body.stmts.iter().all(|stmt| {
        matches!(stmt.op, Op::Store(variable) if is_reduced(variable))
            && stmt.args.iter().all(|&arg| module.is_global(arg))
    })
}
