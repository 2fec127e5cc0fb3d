//! Chooses the schedule of a loop. It builds each candidate, and keeps the one that is estimated to be the fastest.
//!
//! The choice sees the [sizes](super::sizes) of a launch, but it must not change the bits of a result. Two things can
//! make those depend on a schedule, and both are decided first, at nominal sizes:
//!
//! - Sums over the iterations round by the order of the lanes, and by the size of a chunk.
//! - Under `fast_math`, the vectors in the inner loops of scalar code may reorder a sum.
//!
//! No estimate can know how far the lanes of a loop diverge, or how the cache takes to their gathers. If such a
//! loop's estimates for lanes and for scalar code are close, the loser is kept as a [rival](Launch::Rival), and the launches time both.

use std::cell::LazyCell;

use super::apply::PreparedLoop;
use super::candidates::Candidates;
use super::estimate::{self, Cost};
use super::rows::{self, Row};
use super::sizes::{LoopSizes, Sizes};
use super::trips::UNKNOWN_TRIPS;
use super::{CpuMapping, Lanes, LoopSchedule, Simd, WhyScalar};
use crate::analysis::Divergence;
use crate::passes::{Observer, Phase};
use crate::schedule::{Launch, LoopTask, Mapping, Stage};
use crate::{CompileError, Grid, KernelIr, Module, Op, Pure, Stmt, Sums};

/// The least work in a chunk, in estimated cycles.
const CHUNK_CYCLES: f64 = 10_000.0;
/// The estimated gain that lanes along an axis need. In closer cases they gather, which the estimate flatters.
const LEAST_GAIN: f64 = 1.25;
/// The most that the estimates of two rivals differ by, and the most statements in a loop that is compiled twice for that.
const RIVAL_RATIO: f64 = 2.5;
const RIVAL_SIZE: usize = 1_000;

/// A loop whose schedule is being chosen.
pub(super) struct Choice<'a> {
    pub prepared: &'a PreparedLoop<'a>,
    pub candidates: Candidates,
    pub width: u32,
}

/// A candidate that has been built.
struct Built {
    cost: Cost,
    schedule: LoopSchedule,
    rows: Vec<Row>,
    stage: Stage,
}

impl Built {
    /// Returns the cost by which candidates are compared.
    fn rank(&self) -> f64 {
        self.cost.cycles * if let Lanes::Axis(_) = self.schedule.lanes { LEAST_GAIN } else { 1.0 }
    }

    fn mapping(&self, module: &Module) -> CpuMapping {
        let mut copied: Vec<String> = self.rows.iter().map(|row| module.buffer(row.buffer).name.clone()).collect();
        copied.sort_unstable();
        CpuMapping {
            schedule: self.schedule,
            why_scalar: None,
            copied,
            has_rival: self.stage.rival.is_some(),
            advice: None,
        }
    }
}

/// Returns whether a loop combines floats from several iterations, so that its results depend on their order.
pub(super) fn rounds_by_order(module: &Module, task: &LoopTask) -> bool {
    task.body().any(&|stmt| match stmt.op {
        Op::Update(buffer, op) | Op::Atomic(buffer, op) => op.rounds(module.buffer(buffer).ty),
        _ => false,
    })
}

/// Returns whether a loop with inner loops divides its index by a variable. Its lanes are contiguous only if that is large.
fn has_unknown_period(module: &Module, task: &LoopTask) -> bool {
    let body = task.body();
    let lanes = LazyCell::new(|| Divergence::in_lanes(module, body));
    let divides = |stmt: &Stmt| {
        matches!(stmt.op, Op::Pure(Pure::Div | Pure::Rem))
            && module.as_const(stmt.args[1]).is_none()
            && lanes.is_uniform(stmt.args[1])
            && lanes.counts_up(module, stmt.args[0], 1)
    };
    body.any(&|stmt| stmt.op.is_loop()) && body.any(&divides)
}

impl Choice<'_> {
    /// Returns the loop's stage, for launches of these `sizes`.
    pub fn stage(&self, kernel: &mut KernelIr, sizes: &Sizes, observer: Observer) -> Result<Stage, CompileError> {
        let task = self.prepared.task;
        let mut schedules = self.candidates.list(&kernel.module, self.prepared, self.width);
        let Some(sizes) = LoopSizes::new(kernel, task, sizes) else {
            let built = self.build_all(kernel, &schedules, None, observer)?;
            return Ok(self.finish(&kernel.module, built, None, None));
        };
        let mut step = None;
        let rounds = rounds_by_order(&kernel.module, task);
        if rounds || schedules.iter().any(|schedule| schedule.reorders_sums) {
            let mut nominal =
                self.build_all(kernel, &schedules, LoopSizes::nominal(kernel, task).as_ref(), observer)?;
            let fixed = nominal[0].schedule;
            if fixed.reorders_sums {
                let built = self.build(kernel, fixed, None, Vec::new(), observer)?;
                let step = self.chunk_step(&kernel.module, &built);
                // The nominal costs stay, as only those can be compared with each other.
                nominal[0].stage = built.stage;
                return Ok(self.finish(&kernel.module, nominal, None, Some(step)));
            }
            schedules.iter_mut().for_each(|schedule| schedule.reorders_sums = false);
            // A single iteration has no order.
            if rounds && sizes.rounds != Some(0) {
                schedules.retain(|schedule| schedule.lanes == fixed.lanes);
                step = Some(self.chunk_step(&kernel.module, &nominal[0]));
            }
        }
        // A vector takes at least as long as one iteration, whatever the estimates say.
        if sizes.rounds.is_some_and(|rounds| rounds <= 1) && schedules.iter().any(|own| own.lanes == Lanes::None) {
            schedules.retain(|schedule| schedule.lanes == Lanes::None);
        }
        let built = self.build_all(kernel, &schedules, Some(&sizes), observer)?;
        Ok(self.finish(&kernel.module, built, Some(&sizes), step))
    }

    /// Builds the loop under each schedule, and again with copies of its rows where that may pay. It returns the
    /// cheapest first.
    fn build_all(
        &self,
        kernel: &mut KernelIr,
        schedules: &[LoopSchedule],
        sizes: Option<&LoopSizes>,
        observer: Observer,
    ) -> Result<Vec<Built>, CompileError> {
        let mut all = Vec::new();
        for &schedule in schedules {
            let plain = self.build(kernel, schedule, sizes, Vec::new(), observer)?;
            let own = sizes.map_or(&[][..], |sizes| &sizes.rows);
            let limit = self.candidates.lane_bytes;
            let rows = rows::worthwhile(&kernel.module, self.prepared.marked, own, &plain.cost, self.width, limit);
            all.push(plain);
            if !rows.is_empty() {
                all.push(self.build(kernel, schedule, sizes, rows, observer)?);
            }
        }
        all.sort_by(|a, b| a.rank().total_cmp(&b.rank()));
        Ok(all)
    }

    fn build(
        &self,
        kernel: &mut KernelIr,
        schedule: LoopSchedule,
        sizes: Option<&LoopSizes>,
        rows: Vec<Row>,
        observer: Observer,
    ) -> Result<Built, CompileError> {
        let LoopSchedule { inner_vectors, reorders_sums, .. } = schedule;
        let max_groups = self.prepared.reductions.max_groups;
        let grid = Grid { max_groups, threads: 1, width: schedule.vector_width(), inner_vectors, reorders_sums };
        let body = self.prepared.apply(&mut kernel.module, schedule, sizes.unwrap_or(&LoopSizes::default()), &rows);
        let mut stage = Stage { grid, ..Stage::once(body, 1) };
        stage.start(kernel, Phase::CpuCandidate, observer)?;
        let vector_bits = self.candidates.vector_bits;
        let cost =
            stage.as_kernel(kernel, |stage| estimate::cost(stage, self.prepared.task, schedule, sizes, vector_bits));
        Ok(Built { cost, schedule, rows, stage })
    }

    /// Returns the stage of the first of `built`, with its mapping and its launch. `step` is given if it is fixed.
    fn finish(&self, module: &Module, mut built: Vec<Built>, sizes: Option<&LoopSizes>, step: Option<u64>) -> Stage {
        let is_ordered = step.is_some();
        let is_few = sizes.is_some_and(|sizes| sizes.rounds.is_some());
        let rival = self.rival(module, &built).filter(|_| !is_ordered && !is_few);
        let step = step.unwrap_or_else(|| self.chunk_step(module, &built[0]));
        let step = if rival.is_some() { step.next_multiple_of(self.width.into()) } else { step };
        built[0].stage.rival =
            rival.map(|own| Stage { mapping: Mapping::Cpu(own.mapping(module)), ..own.stage.clone() }.into());
        let mapping = built[0].mapping(module);
        let Built { cost, schedule, mut stage, .. } = built.remove(0);
        let in_lanes = built.into_iter().next().filter(|_| schedule.lanes == Lanes::None);
        let task = self.prepared.task;
        let is_held_back =
            task.info.sums == Sums::OneThread && module.shadow.is_some_and(|own| task.stmt.accesses(own));
        let advice = match is_held_back {
            _ if is_few => None,
            true => Some(estimate::AVOIDING_CLAIMS.to_owned()),
            false => in_lanes.as_ref().map_or(&cost, |lanes| &lanes.cost).advice(module),
        };
        let why_scalar = (schedule.lanes == Lanes::None).then(|| match in_lanes {
            _ if is_few && self.candidates.simd == Simd::Auto && self.width > 1 => WhyScalar::FewIterations,
            Some(lanes) => {
                WhyScalar::Estimated { ratio: lanes.rank() / cost.cycles.max(1.0), chiefly: lanes.cost.chiefly() }
            }
            None if self.candidates.simd == Simd::Off => WhyScalar::Requested,
            None if self.width == 1 => WhyScalar::LargeLocals,
            None if is_ordered => WhyScalar::Ordered,
            None => WhyScalar::SingleThreadBlocks,
        });
        stage.mapping = Mapping::Cpu(CpuMapping { why_scalar, advice, ..mapping });
        stage.launch = Launch::Loop(self.prepared.task.partition(self.prepared.dim, step, stage.grid.max_groups));
        stage
    }

    /// Returns the candidate that may in truth be faster than the first of `built`, and that gives the same bits.
    fn rival<'b>(&self, module: &Module, built: &'b [Built]) -> Option<&'b Built> {
        let task = self.prepared.task;
        let scalar = built.iter().find(|own| own.schedule.lanes == Lanes::None)?;
        // The inner axis decides which iterations a chunk has.
        let along = Lanes::Axis(Lanes::None.inner_axis(task));
        let in_lanes = built.iter().find(|own| own.schedule.lanes == along)?;
        // Lanes take their turns at atomics in another order, and a print is one.
        let has_atomics = task.body().any(&|stmt| matches!(stmt.op, Op::Atomic(..) | Op::CompareExchange(_)));
        let rival = match built[0].schedule.lanes {
            Lanes::None => in_lanes,
            lanes if lanes == along => scalar,
            _ => return None,
        };
        let is_close = (in_lanes.cost.is_doubtful() && rival.rank() < RIVAL_RATIO * built[0].rank())
            || has_unknown_period(module, task);
        let is_equal = !scalar.schedule.reorders_sums && !has_atomics && !rounds_by_order(module, task);
        (is_close && is_equal && task.body().size() <= RIVAL_SIZE).then_some(rival)
    }

    /// Returns the number of iterations, or of blocks, that the size of each chunk is a multiple of.
    fn chunk_step(&self, module: &Module, Built { cost, schedule, .. }: &Built) -> u64 {
        let task = self.prepared.task;
        let is_unbounded = task.body().any(&|stmt| {
            matches!(stmt.op, Op::Loop) || matches!(stmt.op, Op::For if module.as_const(stmt.args[0]).is_none())
        });
        // The estimate is for a chunk, whose own loops have unknown counts.
        let chunk_loops = if self.prepared.block.is_none() && task.info.extents.len() > 1 { 2 } else { 1 };
        let enough = (CHUNK_CYCLES * UNKNOWN_TRIPS.powi(chunk_loops) / cost.cycles.max(1.0)).clamp(1.0, 1e6) as u64;
        let least = if is_unbounded { 1 } else { enough };
        least.next_multiple_of(if schedule.lanes == Lanes::Threads { 1 } else { schedule.vector_width().into() })
    }
}
