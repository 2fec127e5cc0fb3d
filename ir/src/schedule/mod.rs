//! From tasks to stages: the functions that one kind of device runs, with the mapping of
//! iterations to threads or lanes, reductions and fault handling all spelt out as IR. What is left
//! for a back end is to select instructions.

mod accumulate;
mod blocks;
mod collective;
mod cpu;
mod divisors;
mod gpu;
mod outline;
mod reduce;
mod segments;
mod threads;

use std::sync::Arc;

pub use self::cpu::{Cpu, Scatter, Simd};
pub use self::gpu::Gpu;
pub use self::outline::{Launch, Outline, Partition};
use crate::builder::Builder;
use crate::passes::{dead_code, split};
use crate::verify::{Indices, verify};
use crate::{Collective, CompileError, Count, HostProgram, Loc, Module, Op, ParallelLoop, Program, Region, Stmt, Task};

/// One function of a compiled kernel.
#[derive(Clone, Debug)]
pub struct Stage {
    /// Its code.
    pub body: Region,
    /// How it is run.
    pub launch: Launch,
    /// The threads in a GPU block. It is 1 on the CPU.
    pub threads: u32,
    /// The lanes of its [`Op::Lanes`] loops, or 1 if it has none.
    pub width: u32,
    /// Whether it has serial loops for LLVM to vectorise.
    pub inner_lanes: bool,
    /// How its iterations are mapped, in a phrase.
    pub mapping: String,
}

impl Stage {
    fn once(body: Region, threads: u32) -> Self {
        Self { body, launch: Launch::Once, threads, width: 1, inner_lanes: false, mapping: String::new() }
    }

    /// The most groups that run it.
    pub(crate) fn max_groups(&self) -> u64 {
        match &self.launch {
            Launch::Once => 1,
            Launch::Loop(partition) => partition.max_groups,
            Launch::Merge(_) => u64::MAX / Scatter::MERGED,
        }
    }
}

/// A kernel's stages for one kind of device. It can only be made through the verifier.
#[derive(Clone, Debug)]
pub struct Schedule {
    program: Program,
    stages: Vec<Stage>,
}

impl Schedule {
    /// `stages_of` is given each task, and the one after it.
    fn new(
        mut program: Program,
        mut stages_of: impl FnMut(&mut Program, &Task, Option<&Task>) -> Result<Vec<Stage>, CompileError>,
    ) -> Result<Self, CompileError> {
        let tasks = std::mem::take(&mut program.tasks);
        let mut stages = Vec::new();
        let mut numbers = Vec::new();
        for (number, task) in tasks.iter().enumerate() {
            let first = stages.len();
            stages.extend(stages_of(&mut program, task, tasks.get(number + 1))?);
            numbers.push(first..stages.len());
        }
        program.flow = split::renumber(&program.flow, &numbers);
        for stage in &mut stages {
            dead_code::run(&program.module, &mut stage.body);
            verify(&program.module, &stage.body, Indices::Offsets, "scheduling")?;
        }
        Ok(Self { program, stages })
    }

    /// The kernel's name.
    pub fn name(&self) -> &str {
        &self.program.name
    }

    /// The arenas.
    pub fn module(&self) -> &Module {
        &self.program.module
    }

    /// What the host computes before the first stage.
    pub fn host(&self) -> &HostProgram {
        &self.program.host
    }

    /// The stages.
    pub fn stages(&self) -> &[Stage] {
        &self.stages
    }

    /// What is left to keep once it is compiled.
    pub fn into_outline(self) -> Outline {
        let Program { host, frame_bytes, flow, .. } = self.program;
        let stages = self.stages.into_iter().map(|stage| (stage.launch, stage.threads)).collect();
        Outline { host, frame_bytes, stages, flow }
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
struct LoopTask<'t> {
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

    /// Whether it matters which block and thread run an iteration.
    fn uses_blocks(&self) -> bool {
        let ids = &self.body().params[self.info.extents.len()..];
        let mut used = false;
        self.stmt.uses(&mut |value| used |= ids.contains(&value));
        used || self.cooperates()
    }

    /// Whether the threads of a block share memory or wait for each other.
    fn cooperates(&self) -> bool {
        !self.info.shared.items.is_empty() || self.body().any(&|stmt| stmt.op.gathers_block())
    }

    /// Whether it holds a collective that passes `test`.
    fn has_collective(&self, test: impl Fn(Collective) -> bool) -> bool {
        self.body().any(&|stmt| matches!(stmt.op, Op::Collective(collective) if test(collective)))
    }

    /// Starts a stage, and returns the count and then the extents.
    fn begin(&self, b: &mut Builder) -> Vec<crate::Value> {
        b.inline_stmts(&mut (), self.prologue);
        b.loc = self.loc();
        b.new_values(&self.stmt.args)
    }

    fn partition(&self, unit: u64, step: u64, max_groups: u64) -> Launch {
        let number = self.info.number;
        let shared_bytes = self.info.shared.bytes();
        Launch::Loop(Partition { number, shared_bytes, count: self.count, unit, step, max_groups })
    }
}
