//! Schedules a kernel for the CPU. A stage runs one *chunk* of a loop, and the threads of the pool share out the
//! chunks.
//!
//! How a loop uses SIMD lanes is a [`LoopSchedule`]. It is chosen in three steps, each in a file of its own:
//! [`candidates`] lists the schedules that are worth trying, [`apply`] builds the code for each, and [`estimate`] says
//! what that code costs. The cheapest is kept.

mod apply;
mod candidates;
mod estimate;
mod footprint;
pub mod journal;
mod latency;
mod mapping;
mod scatter;

use self::apply::PreparedLoop;
use self::candidates::Candidates;
use self::estimate::{Cost, UNKNOWN_TRIPS};
pub use self::mapping::{CpuMapping, Lanes, LoopSchedule, WhyScalar};
pub use self::scatter::Scatter;
use self::scatter::Scatters;
use super::blocks::block_body;
use super::divisors::Divisors;
use super::reduce::{Reductions, Team};
use super::{Launch, LoopTask, Mapping, Stage, check_local_bytes};
use crate::backend::CpuCapabilities;
use crate::builder::Builder;
use crate::passes::{Observer, Phase};
use crate::program::Task;
use crate::{CompileError, Grid, KernelIr, Module, Op, Storage};

/// The most chunks of one loop: enough to balance many cores, and few enough to combine quickly.
const MAX_CHUNKS: u64 = 512;
/// The least work in a chunk, in estimated cycles.
const CHUNK_CYCLES: f64 = 10_000.0;

/// What the user asks SIMD lanes to run across.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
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

/// What the user has asked for when opening the CPU.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub struct CpuOptions {
    /// What lanes run across.
    pub simd: Simd,
    /// The width in bits of the vectors to use. `None` means the width of the registers.
    pub vector_bits: Option<u32>,
    /// The most bytes that a thread may spend on a copy of its arrays for each lane, if there is a cap on memory.
    pub lane_bytes: Option<u64>,
}

/// Returns the stages of each task.
pub(super) fn schedule(
    kernel: &mut KernelIr,
    tasks: &[Task],
    cpu: CpuCapabilities,
    options: CpuOptions,
    observer: Observer,
) -> Result<Vec<Vec<Stage>>, CompileError> {
    let candidates = Candidates::new(cpu, options);
    let mut each_task = Vec::new();
    for task in tasks {
        check_local_bytes(&kernel.module, &task.body, "the CPU", cpu.local_bytes)?;
        let mut stages = match LoopTask::new(task) {
            Some(task) => loop_stages(kernel, &task, candidates, observer)?,
            None => {
                let mut stage = Stage::once(task.body.clone(), 1);
                stage.grid.inner_vectors = candidates.has_inner_vectors(&kernel.module, &task.body);
                stage.start(kernel, Phase::CpuCandidate, observer)?;
                vec![stage]
            }
        };
        stages.iter_mut().try_for_each(|stage| stage.run(kernel, Phase::CpuStage, observer))?;
        each_task.push(stages);
    }
    Ok(each_task)
}

/// Returns the stage of a parallel loop, and then the stages that merge its accumulations and finish its reductions.
fn loop_stages(
    kernel: &mut KernelIr,
    task: &LoopTask,
    candidates: Candidates,
    observer: Observer,
) -> Result<Vec<Stage>, CompileError> {
    let dim = task.info.block_dim.filter(|_| task.uses_blocks());
    let width = candidates.width(&kernel.module, task, dim.is_some());
    let reductions = Reductions::new(kernel, task.body(), &Storage::Lanes, width.into(), MAX_CHUNKS, None);
    let scatters = Scatters::new(kernel, task.stmt);
    let block = dim.map(|dim| block_body(&mut kernel.module, task, dim, &Divisors::default())).transpose()?;
    let prepared = PreparedLoop {
        task,
        reductions: &reductions,
        scatters: &scatters,
        block: block.as_ref(),
        dim: dim.unwrap_or(1),
        may_skip_lanes: candidates.simd == Simd::Auto,
    };
    let mut stages = vec![cheapest_stage(kernel, &prepared, candidates, width, observer)?];

    let mut followers = scatters.followers(&mut kernel.module, task.loc(), candidates.vector_bits);
    if !reductions.is_empty() {
        let mut b = Builder::new(&mut kernel.module, task.loc());
        let lane = b.zero;
        reductions.finish(&mut b, lane, Team::Alone);
        followers.push(Stage::once(b.finish(), 1));
    }
    followers.iter_mut().try_for_each(|stage| stage.start(kernel, Phase::CpuCandidate, observer))?;
    stages.extend(followers);
    Ok(stages)
}

/// Builds the loop under each candidate schedule, and returns the stage that is estimated to be the fastest.
fn cheapest_stage(
    kernel: &mut KernelIr,
    prepared: &PreparedLoop,
    candidates: Candidates,
    width: u32,
    observer: Observer,
) -> Result<Stage, CompileError> {
    let max_groups = prepared.reductions.max_groups;
    let mut built = Vec::new();
    for schedule in candidates.list(&kernel.module, prepared, width) {
        let grid =
            Grid { max_groups, threads: 1, width: schedule.vector_width(), inner_vectors: schedule.inner_vectors };
        let body = prepared.apply(&mut kernel.module, schedule);
        let mut stage = Stage { grid, ..Stage::once(body, 1) };
        stage.start(kernel, Phase::CpuCandidate, observer)?;
        let cost = estimate::cost(&kernel.module, &stage.body, prepared.task, schedule, candidates.vector_bits);
        built.push((cost, schedule, stage));
    }
    built.sort_by(|a, b| a.0.cycles.total_cmp(&b.0.cycles));
    let (cost, schedule, mut stage) = built.remove(0);
    let why_scalar = (schedule.lanes == Lanes::None).then(|| match built.into_iter().next() {
        Some((lanes, ..)) => {
            WhyScalar::Estimated { ratio: lanes.cycles / cost.cycles.max(1.0), chiefly: lanes.chiefly() }
        }
        None if candidates.simd == Simd::Off => WhyScalar::Requested,
        None if width == 1 => WhyScalar::LargeLocals,
        None => WhyScalar::SingleThreadBlocks,
    });
    stage.mapping = Mapping::Cpu(CpuMapping { schedule, why_scalar });
    stage.launch = Launch::Loop(prepared.task.partition(
        prepared.dim,
        chunk_step(&kernel.module, prepared, schedule, &cost),
        max_groups,
    ));
    Ok(stage)
}

/// Returns the number of iterations, or of blocks, that the size of each chunk is a multiple of.
fn chunk_step(module: &Module, prepared: &PreparedLoop, schedule: LoopSchedule, cost: &Cost) -> u64 {
    let task = prepared.task;
    let is_unbounded = task.body().any(&|stmt| {
        matches!(stmt.op, Op::Loop) || matches!(stmt.op, Op::For if module.as_const(stmt.args[0]).is_none())
    });
    // The estimate is for a chunk, whose own loops have unknown counts.
    let chunk_loops = if prepared.block.is_none() && task.info.extents.len() > 1 { 2 } else { 1 };
    let enough = (CHUNK_CYCLES * UNKNOWN_TRIPS.powi(chunk_loops) / cost.cycles.max(1.0)).clamp(1.0, 1e6) as u64;
    let least = if is_unbounded { 1 } else { enough };
    least.next_multiple_of(if schedule.lanes == Lanes::Threads { 1 } else { schedule.vector_width().into() })
}
