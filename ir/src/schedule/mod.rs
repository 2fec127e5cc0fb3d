//! Scheduling turns a kernel's tasks into *stages*, which are the functions that one kind of device runs.
//!
//! A stage is still IR. It spells out how iterations map to threads or lanes, how reductions are combined, and what a
//! GPU thread does when it faults. A back end then turns each statement into instructions. On the CPU that includes
//! making vectors and masks for the statements in an [`Op::Lanes`] loop.

mod accumulate;
mod blocks;
mod collective;
mod cpu;
mod divisors;
mod gpu;
mod launch_plan;
mod reduce;
mod segments;
mod signature;
mod threads;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

pub use self::cpu::{
    CpuMapping, CpuOptions, Duplicate, Fusion, Lanes, LoopSchedule, Measures, Scatter, Simd, Sizes, WhyScalar, journal,
};
pub use self::gpu::{Arrangement, GlobalAccess, GpuMapping, Items, Pattern, global_accesses};
use self::launch_plan::Spread;
pub use self::launch_plan::{GpuCapacity, GpuGrid, Launch, LaunchPlan, Lent, Partition, StageLaunch};
pub use self::signature::Passing;
use crate::backend::Capabilities;
use crate::builder::Builder;
use crate::passes::{Observer, Phase, run_phase};
use crate::program::Task;
use crate::{
    Buffer, Collective, CompileError, Count, FaultKind, Flow, Grid, HostProgram, KernelIr, LaunchParam, Loc, Module,
    Op, ParallelLoop, Program, Region, Stmt, Sums, Value,
};

/// One function of a compiled kernel.
#[derive(Clone, Debug)]
pub struct Stage {
    /// Its code.
    pub body: Region,
    /// How it is launched.
    pub launch: Launch,
    /// The threads and lanes that run it.
    pub grid: Grid,
    /// How the iterations of its parallel loop are mapped to the threads and lanes.
    pub mapping: Mapping,
    /// On a GPU, the bytes of shared memory to launch with: the loop's shared arrays, and what the scheduler adds. They
    /// are a whole number of words, since a narrow atomic touches a whole word.
    pub shared_bytes: u64,
    /// On a GPU, the shared buffer through which a block adds up its reductions. It may overlap the loop's shared arrays.
    pub totals: Option<Buffer>,
    /// On a GPU, the launch parameters that it needs. A CPU stage is given the address of them all.
    pub signature: BTreeMap<LaunchParam, Passing>,
    /// On the CPU, the earlier stage whose machine code it can run, if there is one.
    pub duplicate: Option<Duplicate>,
    /// The stage's [`Launch::Rival`], until the schedule lists that among its stages.
    rival: Option<Box<Stage>>,
}

impl Stage {
    /// Returns a stage that one group of `threads` runs.
    fn once(body: Region, threads: u32) -> Self {
        let grid = Grid { threads, ..Grid::SERIAL };
        Self {
            body,
            launch: Launch::Once,
            grid,
            mapping: Mapping::Serial,
            shared_bytes: 0,
            totals: None,
            signature: BTreeMap::new(),
            duplicate: None,
            rival: None,
        }
    }

    /// Calls `action` on the stage as a kernel of its own. `kernel` lends all that the stage's code refers to.
    fn as_kernel<T>(&mut self, kernel: &mut KernelIr, action: impl FnOnce(&mut KernelIr) -> T) -> T {
        kernel.grid = self.grid;
        std::mem::swap(&mut kernel.body, &mut self.body);
        let result = action(kernel);
        std::mem::swap(&mut kernel.body, &mut self.body);
        result
    }

    /// Runs the first passes on a stage that the scheduler has just made.
    fn start(&mut self, kernel: &mut KernelIr, phase: Phase, observer: Observer) -> Result<(), CompileError> {
        self.as_kernel(kernel, |stage| observer("schedule", stage));
        self.run(kernel, phase, observer)
    }

    /// Runs the passes of one phase on the stage.
    fn run(&mut self, kernel: &mut KernelIr, phase: Phase, observer: Observer) -> Result<(), CompileError> {
        self.as_kernel(kernel, |stage| run_phase(phase, stage, observer))
    }
}

/// How the iterations of a stage are mapped to lanes or threads.
#[derive(Clone, Debug)]
pub enum Mapping {
    /// The stage is not one of the user's parallel loops.
    Serial,
    /// It is a loop on the CPU.
    Cpu(CpuMapping),
    /// It is a loop on a GPU.
    Gpu(GpuMapping),
}

/// Writes the mapping as a phrase for people to read.
impl fmt::Display for Mapping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Serial => f.write_str("serial"),
            Self::Cpu(mapping) => mapping.fmt(f),
            Self::Gpu(mapping) => mapping.fmt(f),
        }
    }
}

/// A kernel's stages for one kind of device. Each has passed the verifier.
#[derive(Clone, Debug)]
pub struct Schedule {
    /// Everything that the stages refer to. Its body is empty.
    kernel: KernelIr,
    stages: Vec<Stage>,
    flow: Vec<Flow>,
}

impl Schedule {
    /// Schedules a program for a target, and on the CPU for launches of these `sizes`. `observer` sees each stage as it is made, and then after each pass on it.
    ///
    /// # Errors
    /// If a thread's local arrays are too large.
    pub fn new(
        program: Program,
        target: Capabilities,
        options: CpuOptions,
        sizes: &Sizes,
        observer: Observer,
    ) -> Result<Self, CompileError> {
        let Program { mut kernel, mut tasks, flow } = program;
        let each_task = match target {
            Capabilities::Cpu(cpu) => cpu::schedule(&mut kernel, &mut tasks, cpu, options, sizes, observer)?,
            Capabilities::Gpu(gpu) => gpu::schedule(&mut kernel, &mut tasks, gpu, observer)?,
        };
        let mut stages: Vec<Stage> = Vec::new();
        let mut numbers = Vec::new();
        for own in each_task {
            numbers.push(stages.len()..stages.len() + own.len());
            stages.extend(own);
        }
        for number in 0..stages.len() {
            let rival = stages[number].rival.take();
            stages.extend(rival.map(|rival| Stage { launch: Launch::Rival(number), ..*rival }));
        }
        stages.iter_mut().try_for_each(|stage| stage.as_kernel(&mut kernel, |stage| stage.verify("schedule")))?;
        if let Capabilities::Cpu(_) = target {
            cpu::mark_duplicates(&kernel.module, &mut stages);
        }
        Ok(Self { kernel, stages, flow: Flow::renumber(&flow, &numbers) })
    }

    /// Returns the kernel's name.
    pub fn name(&self) -> &str {
        &self.kernel.name
    }

    /// Returns what the handles in the stages stand for.
    pub fn module(&self) -> &Module {
        &self.kernel.module
    }

    /// Returns what the host computes before the first stage.
    pub fn host(&self) -> &HostProgram {
        &self.kernel.host
    }

    /// Returns the stages.
    pub fn stages(&self) -> &[Stage] {
        &self.stages
    }

    /// Returns what a launch needs of the schedule once it is compiled.
    pub fn into_launch_plan(self) -> LaunchPlan {
        let KernelIr { module, host, frame_bytes, .. } = self.kernel;
        let [shadow, bins] =
            [module.shadow, module.bins].map(|array| Some(Lent { address: module.buffer(array?).base()? }));
        let mut races = Vec::new();
        let mut exact_sums = Vec::new();
        for site in module.sites {
            match site.kind {
                FaultKind::Race(race) => races.push(race),
                FaultKind::Terms(loop_number) => exact_sums.push(loop_number),
                _ => {}
            }
        }
        let launch =
            |Stage { launch, grid, shared_bytes, .. }| StageLaunch { launch, threads: grid.threads, shared_bytes };
        let stages = self.stages.into_iter().map(launch).collect();
        LaunchPlan { host, frame_bytes, stages, flow: self.flow, shadow, bins, races, exact_sums }
    }
}

fn has_checks(region: &Region) -> bool {
    region.any(&|stmt| matches!(stmt.op, Op::Check(_)))
}

/// Refuses code whose local arrays together take more than `limit`, which is what `device` allows.
fn check_local_bytes(module: &Module, body: &Region, device: &str, limit: u64) -> Result<(), CompileError> {
    let mut locals = Vec::new();
    body.walk(&mut |stmt| {
        locals.extend(if let Op::Declare(buffer) = stmt.op { Some((buffer, stmt.loc)) } else { None })
    });
    locals.sort_by_key(|&(buffer, _)| (module.buffer(buffer).bytes(), buffer));
    locals.dedup_by_key(|local| local.0);
    let bytes: u64 = locals.iter().map(|&(buffer, _)| module.buffer(buffer).bytes()).sum();
    let Some(&(largest, loc)) = locals.last().filter(|_| bytes > limit) else { return Ok(()) };
    let message = format!("a thread's local arrays take {bytes} bytes, and {device} allows {limit}");
    let error = CompileError::refused(message, module.location(loc));
    Err(error.note(format!("the largest is `{}`", module.buffer(largest).name)).help("pass an `Array` to work in"))
}

/// The parts of a parallel task.
#[derive(Clone, Copy)]
struct LoopTask<'t> {
    /// The loads from the frame that come before the loop.
    prologue: &'t [Stmt],
    stmt: &'t Stmt,
    info: &'t Arc<ParallelLoop>,
    count: Count,
}

impl<'t> LoopTask<'t> {
    fn new(task: &'t Task) -> Option<Self> {
        let (stmt, prologue) = task.body.stmts.split_last()?;
        let Op::Parallel(info) = &stmt.op else { return None };
        Some(Self { prologue, stmt, info, count: task.count? })
    }

    fn body(&self) -> &'t Region {
        &self.stmt.regions[0]
    }

    fn loc(&self) -> Loc {
        self.stmt.loc
    }

    /// Returns whether it matters which block and thread run an iteration.
    fn uses_blocks(&self) -> bool {
        let ids = &self.body().params[self.info.extents.len()..];
        let mut used = false;
        self.stmt.uses(&mut |value| used |= ids.contains(&value));
        used || self.cooperates()
    }

    /// Returns whether the threads of a block share memory or wait for each other.
    fn cooperates(&self) -> bool {
        !self.info.shared.items.is_empty() || self.body().any(&|stmt| stmt.op.gathers_block())
    }

    /// Returns whether the loop has a reduction.
    fn reduces(&self) -> bool {
        self.body().any(&|stmt| matches!(stmt.op, Op::Update(..)))
    }

    /// Returns whether the loop holds a collective that passes `test`.
    fn has_collective(&self, test: impl Fn(Collective) -> bool) -> bool {
        self.body().any(&|stmt| matches!(stmt.op, Op::Collective(collective) if test(collective)))
    }

    /// Copies the prologue into a new stage, and returns the loop's count and then its extents.
    fn begin(&self, b: &mut Builder) -> Vec<Value> {
        b.inline_stmts(&mut (), self.prologue);
        b.loc = self.loc();
        b.new_values(&self.stmt.args)
    }

    fn partition(&self, unit: u64, step: u64, max_groups: u64) -> Partition {
        let number = self.info.number;
        let shared_bytes = self.info.shared.bytes();
        let is_on_one_thread = self.info.sums == Sums::OneThread;
        let count = self.count;
        Partition {
            number,
            fused: self.info.fused.clone(),
            shared_bytes,
            count,
            extents: None,
            is_on_one_thread,
            fusion: None,
            unit,
            step,
            max_groups,
            reduces: false,
            spread: Spread::No,
            longest_row: None,
        }
    }
}
