//! Lists the schedules that are worth trying for a CPU loop. It builds no code.

use super::apply::PreparedLoop;
use super::footprint::Footprint;
use super::{CpuOptions, Lanes, LoopSchedule, Simd, latency};
use crate::backend::CpuCapabilities;
use crate::passes::hoist_vector_checks;
use crate::schedule::LoopTask;
use crate::{Module, Region, Scalar};

/// The most bytes that a thread spends on copies for its lanes, since larger copies would not stay in the cache.
const MAX_LANE_BYTES: u64 = 8 << 20;

/// What limits the choice of schedules.
#[derive(Clone, Copy)]
pub(super) struct Candidates {
    pub simd: Simd,
    pub vector_bits: u32,
    pub lane_bytes: u64,
}

impl Candidates {
    pub fn new(cpu: CpuCapabilities, options: CpuOptions) -> Self {
        Self {
            simd: options.simd,
            vector_bits: options.vector_bits.unwrap_or(cpu.vector_bits),
            lane_bytes: options.lane_bytes.map_or(MAX_LANE_BYTES, |bytes| bytes.min(MAX_LANE_BYTES)),
        }
    }

    /// Returns the width of a loop's vectors.
    ///
    /// That is the number of lanes in one register, or in two if the core would otherwise wait for its own results. It
    /// is 1 if a copy of the loop's locals for each lane would not fit.
    pub fn width(self, module: &Module, task: &LoopTask, has_blocks: bool) -> u32 {
        let has_f64 = task.body().any(&|stmt| stmt.results.iter().any(|&result| module.ty(result) == Scalar::F64));
        let width = self.vector_bits / if has_f64 { 64 } else { 32 };
        let doubles = self.simd == Simd::Auto && !has_blocks && latency::waits(module, task.body(), width);
        let width = if doubles { 2 * width } else { width };
        if Footprint::of(module, task.body()).fits(width, self.lane_bytes) { width } else { 1 }
    }

    /// Returns the schedules to try. Of two that cost the same, the earlier wins.
    pub fn list(self, module: &Module, prepared: &PreparedLoop, width: u32) -> Vec<LoopSchedule> {
        let task = prepared.task;
        let footprint = Footprint::of(module, task.body()).of_block(module, task, prepared.block, prepared.dim);
        let can_interleave = footprint.fits(width, self.lane_bytes);
        let mut choices: Vec<Lanes> = match self.simd {
            _ if width == 1 => Vec::new(),
            Simd::Off => Vec::new(),
            _ if prepared.block.is_none() => (0..task.info.extents.len()).rev().map(Lanes::Axis).collect(),
            // Such blocks stream through a stretch of memory each, which lanes would have to gather.
            Simd::Auto if task.info.block_dim == Some(1) => Vec::new(),
            Simd::Blocks if can_interleave => vec![Lanes::Blocks],
            Simd::Auto if can_interleave => vec![Lanes::Threads, Lanes::Blocks],
            _ => vec![Lanes::Threads],
        };
        if self.simd == Simd::Auto || choices.is_empty() {
            choices.push(Lanes::None);
        }
        let schedule = |lanes| {
            let inner_vectors = lanes == Lanes::None && self.has_inner_vectors(module, task.body());
            let reorders_sums =
                inner_vectors && task.body().any(&|stmt| hoist_vector_checks::reorders_sum(module, stmt));
            LoopSchedule { lanes, width, inner_vectors, reorders_sums }
        };
        choices.into_iter().map(schedule).collect()
    }

    /// Returns whether scalar code has serial loops for the back end to vectorise.
    pub fn has_inner_vectors(self, module: &Module, body: &Region) -> bool {
        self.simd == Simd::Auto && body.any(&|stmt| hoist_vector_checks::is_simple(module, stmt))
    }
}
