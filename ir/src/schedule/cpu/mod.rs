//! Stages for the CPU. A stage runs one chunk of a loop, with iterations as SIMD lanes. Each way of
//! mapping them is built, and the cheapest is kept.

mod cost;
mod footprint;
mod inner;
mod latency;
mod runs;
mod scatter;
mod worker;

use self::cost::{Cost, Estimate, UNKNOWN_TRIPS};
use self::footprint::Footprint;
pub use self::scatter::Scatter;
use self::scatter::Scatters;
use self::worker::Job;
use super::blocks::block_body;
use super::divisors::Divisors;
use super::reduce::Reductions;
use super::{LoopTask, Schedule, Stage, check_local_bytes};
use crate::builder::Builder;
use crate::passes::dead_code;
use crate::{CompileError, Module, Op, Program, Region, Scalar, Storage, Task, limits};

/// The most chunks of one loop: enough to balance many cores, and few enough to combine quickly.
const MAX_CHUNKS: u64 = 512;
/// The least work in a chunk, in estimated cycles.
const CHUNK_CYCLES: f64 = 10_000.0;

/// The most lanes of a loop that is given two registers for each value.
const MAX_WIDTH: u32 = 16;

/// What SIMD lanes run across.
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

/// What scheduling needs to know of the host.
#[derive(Clone, Copy, Debug)]
pub struct Cpu {
    /// The width of its vector registers.
    pub vector_bits: u32,
    /// What the user asks for.
    pub simd: Simd,
    /// The most bytes that a thread may spend on a copy of its arrays for each lane. A loop that needs more is scalar.
    pub lane_bytes: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Lanes {
    None,
    Axis(usize),
    Threads,
    Blocks,
}

impl Lanes {
    /// The axis whose iterations are consecutive.
    fn inner_axis(self, task: &LoopTask) -> usize {
        if let Self::Axis(axis) = self { axis } else { task.info.extents.len() - 1 }
    }

    /// How much more than the estimate it costs, because short rows leave lanes idle.
    fn waste(self, task: &LoopTask, width: u32) -> f64 {
        match (self, task.info.extents[self.inner_axis(task)]) {
            (Self::Axis(_), Some(extent @ 1..=1024)) if task.info.extents.len() > 1 => {
                extent.next_multiple_of(width.into()) as f64 / extent as f64
            }
            // With few blocks, lanes across them would be idle.
            (Self::Blocks, _) => 1.25,
            _ => 1.0,
        }
    }
}

/// A mapping that has been built.
struct Candidate {
    lanes: Lanes,
    inner_lanes: bool,
    body: Region,
    cost: Cost,
}

impl Cpu {
    /// The most that [`Cpu::lane_bytes`] is worth, since larger copies would not stay in the cache.
    pub const MAX_LANE_BYTES: u64 = 8 << 20;

    /// Schedules a program.
    ///
    /// # Errors
    /// If a thread's local arrays are too large.
    pub fn schedule(self, program: Program) -> Result<Schedule, CompileError> {
        Schedule::new(program, |program, task, _| {
            check_local_bytes(&program.module, &task.body, "the CPU", limits::CPU_LOCAL_BYTES)?;
            self.stages(program, task)
        })
    }

    fn stages(self, program: &mut Program, task: &Task) -> Result<Vec<Stage>, CompileError> {
        let Some(task) = LoopTask::new(task) else {
            let inner_lanes = self.has_inner_lanes(&program.module, &task.body);
            let body =
                if inner_lanes { inner::hoist_checks(&mut program.module, &task.body) } else { task.body.clone() };
            return Ok(vec![Stage { inner_lanes, ..Stage::once(body, 1) }]);
        };
        let dim = task.info.block_dim.filter(|_| task.uses_blocks());
        let width = self.width(&program.module, &task, dim.is_some());
        let reductions = Reductions::new(program, task.body(), &Storage::Lanes, width.into(), MAX_CHUNKS, None);
        let scatters = Scatters::new(program, task.body());
        let module = &mut program.module;
        let block = dim.map(|dim| block_body(module, &task, dim, &Divisors::default())).transpose()?;
        let block = block.as_ref();
        let dim = dim.unwrap_or(1);
        let footprint = Footprint::of(module, task.body()).of_block(module, &task, block, dim);
        let job = Job {
            task: &task,
            reductions: &reductions,
            scatters: &scatters,
            block,
            width,
            dim,
            free: self.simd == Simd::Auto,
        };

        let mut candidates = self
            .choices(&task, block.is_some(), width > 1, footprint.fits(width, self.lane_bytes))
            .into_iter()
            .map(|lanes| self.build(module, &job, lanes))
            .collect::<Vec<_>>();
        candidates.sort_by(|a, b| a.cost.cycles.total_cmp(&b.cost.cycles));
        let mapping = self.describe(&candidates, width);
        let Candidate { lanes, inner_lanes, body, cost } = candidates.swap_remove(0);
        let levels = if block.is_none() && task.info.extents.len() > 1 { 2 } else { 1 };
        let unbounded = task.body().any(&|stmt| {
            matches!(stmt.op, Op::Loop) || matches!(stmt.op, Op::For if module.as_const(stmt.args[0]).is_none())
        });
        let least = if unbounded {
            1
        } else {
            (CHUNK_CYCLES * UNKNOWN_TRIPS.powi(levels) / cost.cycles.max(1.0)).clamp(1.0, 1e6) as u64
        };
        let used = if lanes == Lanes::None { 1 } else { width };
        let step = least.next_multiple_of(if lanes == Lanes::Threads { 1 } else { used.into() });
        let launch = task.partition(dim, step, reductions.max_groups);
        let mut stages = vec![Stage { body, launch, threads: 1, width: used, inner_lanes, mapping }];
        stages.extend(scatters.merges(module, task.loc(), self.vector_bits));
        if !reductions.is_empty() {
            let mut b = Builder::new(module, task.loc());
            let lane = b.constant(0u64);
            reductions.finish(&mut b, lane, 1);
            stages.push(Stage::once(b.finish(), 1));
        }
        Ok(stages)
    }

    /// The lanes of a loop: those of one register, or of two if one would be left waiting for its results. It has
    /// just 1 if a copy of its locals for each lane would not fit.
    fn width(self, module: &Module, task: &LoopTask, blocks: bool) -> u32 {
        let doubles = task.body().any(&|stmt| stmt.results.iter().any(|&result| module.ty(result) == Scalar::F64));
        let width = self.vector_bits / if doubles { 64 } else { 32 };
        let doubled = self.simd == Simd::Auto && !blocks && width < MAX_WIDTH && latency::waits(module, task.body());
        let width = if doubled { 2 * width } else { width };
        if Footprint::of(module, task.body()).fits(width, self.lane_bytes) { width } else { 1 }
    }

    fn build(self, module: &mut Module, job: &Job, lanes: Lanes) -> Candidate {
        // The parallel loop itself is not LLVM's to vectorise: that choice has been made here.
        let inner_lanes = lanes == Lanes::None && self.has_inner_lanes(module, job.task.body());
        let mut body = job.build(module, lanes);
        if inner_lanes {
            body = inner::hoist_checks(module, &body);
        }
        dead_code::run(module, &mut body);
        let mut cost = Estimate { module, width: job.width, vector_bits: self.vector_bits, inner_lanes }.of(&body);
        cost.cycles *= lanes.waste(job.task, job.width);
        Candidate { lanes, inner_lanes, body, cost }
    }

    fn has_inner_lanes(self, module: &Module, body: &Region) -> bool {
        self.simd == Simd::Auto && body.any(&|stmt| inner::is_simple(module, stmt))
    }

    /// The mappings to try. Of two that cost the same, the earlier wins. There is room for lanes if `has_lanes`, and for
    /// lanes across blocks if `interleaves` too.
    fn choices(self, task: &LoopTask, blocks: bool, has_lanes: bool, interleaves: bool) -> Vec<Lanes> {
        let mut choices: Vec<Lanes> = match self.simd {
            _ if !has_lanes => return vec![Lanes::None],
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

    /// Says what the first of `candidates` is, and if it is scalar then why.
    fn describe(self, candidates: &[Candidate], width: u32) -> String {
        let Candidate { lanes, inner_lanes, cost, .. } = &candidates[0];
        let reason = match (lanes, candidates.get(1)) {
            (Lanes::Axis(axis), _) => return format!("lanes along axis {axis}"),
            (Lanes::Threads, _) => return "lanes across the threads of a block".to_owned(),
            (Lanes::Blocks, _) => return "lanes across blocks".to_owned(),
            (Lanes::None, None) if self.simd == Simd::Off => "as asked for".to_owned(),
            (Lanes::None, None) if width == 1 => "as its local arrays are too large to copy for each lane".to_owned(),
            (Lanes::None, None) => "as its blocks have one thread".to_owned(),
            (Lanes::None, Some(next)) => {
                let ratio = next.cost.cycles / cost.cycles.max(1.0);
                format!("as lanes are estimated to take {ratio:.1} times as long{}", next.cost.chiefly())
            }
        };
        format!("scalar{}, {reason}", if *inner_lanes { " with vectors in its inner loops" } else { "" })
    }
}
