//! Schedules a kernel for the CPU. A stage runs one *chunk* of a loop, and the threads of the pool share out the
//! chunks.
//!
//! How a loop uses SIMD lanes is a [`LoopSchedule`]. It is chosen in steps, each in a file of its own:
//! [`candidates`] lists the schedules that are worth trying, [`apply`] builds the code for each, and [`estimate`] says
//! what that code costs. [`choice`] keeps the cheapest.

mod apply;
mod candidates;
mod choice;
mod duplicates;
mod estimate;
mod footprint;
mod fusion;
pub mod journal;
mod latency;
mod mapping;
mod rows;
mod scatter;
mod sizes;
mod trips;

use self::apply::PreparedLoop;
use self::candidates::Candidates;
use self::choice::Choice;
pub use self::duplicates::Duplicate;
pub(super) use self::duplicates::mark_duplicates;
pub use self::fusion::Fusion;
pub use self::mapping::{CpuMapping, Lanes, LoopSchedule, WhyScalar};
pub use self::scatter::Scatter;
use self::scatter::Scatters;
pub use self::sizes::{Measures, Sizes};
use super::accumulate::Precision;
use super::blocks::block_body;
use super::divisors::Divisors;
use super::reduce::{Reductions, Team};
use super::{LoopTask, Stage, check_local_bytes};
use crate::backend::CpuCapabilities;
use crate::builder::Builder;
use crate::passes::{Observer, Phase, run_phase};
use crate::program::Task;
use crate::{CompileError, Form, KernelIr, Storage};

/// The most chunks of one loop: enough to balance many cores, and few enough to combine quickly.
const MAX_CHUNKS: u64 = 512;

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
    tasks: &mut [Task],
    cpu: CpuCapabilities,
    options: CpuOptions,
    sizes: &Sizes,
    observer: Observer,
) -> Result<Vec<Vec<Stage>>, CompileError> {
    let candidates = Candidates::new(cpu, options);
    kernel.form = Form::Linear;
    for task in tasks.iter_mut() {
        std::mem::swap(&mut kernel.body, &mut task.body);
        run_phase(Phase::CpuTask, kernel, observer)?;
        std::mem::swap(&mut kernel.body, &mut task.body);
    }
    kernel.form = Form::Cpu;
    let mut each_task = Vec::new();
    for marked in tasks.iter() {
        let plain = rows::unmarked(&mut kernel.module, &marked.body).map(|body| Task { body, ..*marked });
        let task = plain.as_ref().unwrap_or(marked);
        check_local_bytes(&kernel.module, &task.body, "the CPU", cpu.local_bytes)?;
        let mut stages = match LoopTask::new(task).zip(LoopTask::new(marked)) {
            Some((task, marked)) => loop_stages(kernel, [&task, &marked], candidates, sizes, observer)?,
            None => {
                let mut stage = Stage::once(task.body.clone(), 1);
                stage.grid.inner_vectors = candidates.has_inner_vectors(&kernel.module, &task.body);
                stage.grid.reorders_sums = stage.grid.inner_vectors;
                stage.start(kernel, Phase::CpuCandidate, observer)?;
                vec![stage]
            }
        };
        for stage in &mut stages {
            stage.run(kernel, Phase::CpuStage, observer)?;
            stage.rival.iter_mut().try_for_each(|rival| rival.run(kernel, Phase::CpuStage, observer))?;
        }
        each_task.push(stages);
    }
    fusion::link(&kernel.module, tasks, &mut each_task);
    Ok(each_task)
}

/// Returns the stage of a parallel loop, and then the stages that merge its accumulations and finish its reductions.
fn loop_stages(
    kernel: &mut KernelIr,
    [task, marked]: [&LoopTask; 2],
    candidates: Candidates,
    sizes: &Sizes,
    observer: Observer,
) -> Result<Vec<Stage>, CompileError> {
    let dim = task.info.block_dim.filter(|_| task.uses_blocks());
    let width = candidates.width(&kernel.module, task, dim.is_some());
    let reductions = Reductions::new(kernel, task.body(), &Storage::Lanes, width.into(), MAX_CHUNKS, Precision::Double);
    let scatters = Scatters::new(kernel, task.stmt);
    let block = dim.map(|dim| block_body(&mut kernel.module, task, dim, &Divisors::default())).transpose()?;
    let prepared = PreparedLoop {
        task,
        marked,
        reductions: &reductions,
        scatters: &scatters,
        block: block.as_ref(),
        dim: dim.unwrap_or(1),
        may_skip_lanes: candidates.simd == Simd::Auto,
    };
    let mut stages = vec![Choice { prepared: &prepared, candidates, width }.stage(kernel, sizes, observer)?];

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
