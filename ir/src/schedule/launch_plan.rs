//! What a launch needs of a schedule, once its stages are compiled. A cache stores it with the code.

use serde::{Deserialize, Serialize};

use super::gpu::{HEAVY_BLOCK, Teams};
use super::{Fusion, Scatter};
use crate::{Count, Flow, HostProgram, LaunchParam, RaceSite, Repeat};

/// A schedule without its IR.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LaunchPlan {
    /// What the host computes before the first stage.
    pub host: HostProgram,
    /// The size of the frame, in bytes.
    pub frame_bytes: u64,
    /// How each stage is run.
    pub stages: Vec<StageLaunch>,
    /// The order of the stages.
    pub flow: Vec<Flow>,
    /// The shadow, if the kernel checks for races.
    pub shadow: Option<Lent>,
    /// The bins, if the kernel has exact sums.
    pub bins: Option<Lent>,
    /// The fault sites of the race checks. They follow the sites that lowering has made.
    pub races: Vec<RaceSite>,
    /// The loops that have exact sums. Each has a fault site, and those come last.
    pub exact_sums: Vec<usize>,
}

/// An array of 64-bit words that the runtime lends to a launch.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Lent {
    /// The launch parameter that takes its address. The host computes the next one, which is its length.
    pub address: LaunchParam,
}

impl Lent {
    /// Returns its size in bytes, once the host program has run.
    #[inline]
    pub fn bytes(self, launch_params: &[u64]) -> usize {
        (launch_params[self.address.index() + 1] as usize).saturating_mul(size_of::<u64>())
    }
}

impl LaunchPlan {
    /// Returns whether a loop repeats some of the stages.
    pub fn repeats(&self) -> bool {
        self.flow.iter().any(|step| matches!(step, Flow::Repeat(..)))
    }

    /// Returns whether the host must be told when one of those loops ends, if the driver cannot run them.
    pub fn has_open_repeat(&self, launch_params: &[u64]) -> bool {
        fn has_open(flow: &[Flow], launch_params: &[u64]) -> bool {
            let is_open =
                |own: &Repeat| own.rounds_in_advance(launch_params).is_none() || has_open(&own.body, launch_params);
            flow.iter().any(|step| matches!(step, Flow::Repeat(own) if is_open(own)))
        }
        has_open(&self.flow, launch_params)
    }
}

/// How a stage is run, and what a GPU block of it holds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StageLaunch {
    /// How many groups run it.
    pub launch: Launch,
    /// The most threads in a group.
    pub threads: u32,
    /// See [`Stage::shared_bytes`](super::Stage::shared_bytes).
    pub shared_bytes: u64,
}

/// How many groups run a stage.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Launch {
    /// One group runs the stage.
    Once,
    /// As many groups as a parallel loop needs run the stage.
    Loop(Partition),
    /// CPU only: the stage runs for each copy that the loop before it has accumulated into, with one group for every
    /// [`Scatter::MERGED`] scalars.
    Merge(Scatter),
    /// CPU only: the stage applies the updates in a thread's [`journal`](super::journal). It follows the merges.
    Replay,
    /// CPU only: the stage can run any chunk of the loop in the stage with this number, with the same results. Only timing
    /// can tell which of the two is faster. It stands after all the stages of the flow.
    Rival(usize),
}

/// How the iterations of a loop are dealt out to groups: GPU blocks, or the CPU's chunks. If the loop
/// reduces, that depends on nothing but the count, which is what makes reductions repeatable.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Partition {
    /// The loop's position among the kernel's parallel loops.
    pub number: usize,
    /// GPU only: the positions of the later loops that have become a part of it.
    pub fused: Vec<usize>,
    /// The size of its shared arrays.
    pub shared_bytes: u64,
    /// Its number of iterations.
    pub count: Count,
    /// GPU only: its extents, if the host knows them all. It has their product as its count, unless it is skipped.
    pub(super) extents: Option<Vec<Count>>,
    /// CPU only: whether one thread must run it all, for its results to repeat.
    pub is_on_one_thread: bool,
    /// CPU only: how it is fused with the stage before it, if it can be.
    pub fusion: Option<Fusion>,
    /// The number of iterations in a unit of work, which is a block, or on the CPU perhaps one iteration.
    pub(super) unit: u64,
    /// A group takes a multiple of this many units.
    pub step: u64,
    pub(super) max_groups: u64,
    /// GPU only: whether the loop reduces.
    pub(super) reduces: bool,
    /// GPU only: how far a block may shrink.
    pub(super) spread: Spread,
    /// GPU only: the count of its longest row loop, and the teams that can share an iteration, if there are any.
    pub(super) longest_row: Option<(Count, Teams)>,
}

/// How far the blocks of a GPU loop shrink when it has few iterations, so that they reach every multiprocessor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Spread {
    /// They keep their size.
    No,
    /// They shrink to as little as one subgroup of this width. This is for a loop that reduces, whose blocks must not
    /// depend on the GPU. With no idle lanes, blocks that are sized for a large GPU cost a small one nothing.
    Subgroups(u32),
    /// They shrink to as little as one thread.
    Threads,
}

impl Spread {
    /// Returns the fewest iterations of a block, if blocks shrink.
    pub fn least(self) -> Option<u64> {
        match self {
            Self::No => None,
            Self::Subgroups(width) => Some(width.into()),
            Self::Threads => Some(1),
        }
    }
}

/// How many blocks of a stage a GPU can run at once.
#[derive(Clone, Copy, Debug)]
pub struct GpuCapacity {
    /// Its multiprocessors.
    pub processors: u32,
    /// The blocks that one of those can hold.
    pub resident_blocks: u32,
}

impl GpuCapacity {
    /// What a loop that reduces takes every GPU for, so that its sums have the same bits on all of them.
    const NOMINAL: Self = Self { processors: 256, resident_blocks: 8 };
}

/// The grid of one launch of a loop on a GPU.
#[derive(Clone, Copy, Debug)]
pub struct GpuGrid {
    /// The number of GPU blocks.
    pub groups: u64,
    /// The threads of a block, if they are fewer than the stage's.
    pub threads: Option<u32>,
    /// If blocks shrink, the logarithm of the iterations in a block. If only the device knows the count, and no lanes share an
    /// iteration, it is the logarithm of the number of blocks to aim for.
    pub chunk: u32,
}

impl Partition {
    /// Returns the number of CPU chunks for `count` iterations, and the most units in a chunk. That is a multiple of
    /// `step`, which is the loop's own unless it is fused.
    pub fn groups(&self, count: u64, step: u64) -> (u64, u64) {
        let units = count.div_ceil(self.unit);
        if units <= step {
            return (units.min(1), step);
        }
        let chunk = units.div_ceil(self.max_groups).checked_next_multiple_of(step).unwrap_or(units);
        (units.div_ceil(chunk), chunk)
    }

    /// Returns how many lanes share each iteration of a launch, if several do.
    #[inline]
    pub fn lanes_per_iteration(&self, launch_params: &[u64], capacity: GpuCapacity) -> Option<u64> {
        let (longest, teams) = self.longest_row?;
        teams.lanes(longest.on_host(launch_params)?, self.count.on_host(launch_params), capacity.processors)
    }

    /// Returns the grid of a launch. A loop that the device may skip gets no more blocks than it needs if it runs.
    #[inline]
    pub fn grid_of_launch(&self, launch_params: &[u64], capacity: GpuCapacity) -> GpuGrid {
        let count = self.count.on_host(launch_params);
        let lanes = self.lanes_per_iteration(launch_params, capacity);
        let grid_for = |count: Option<u64>| {
            let Some(unit) = lanes.map(|lanes| self.unit / lanes) else { return self.grid(count, capacity) };
            let groups = count.map_or_else(|| self.grid(None, capacity).groups, |count| count.div_ceil(unit));
            GpuGrid { groups: groups.min(self.max_groups), threads: None, chunk: unit.ilog2() }
        };
        let mut grid = grid_for(count);
        if let (None, Some(extents)) = (count, &self.extents) {
            let most = extents.iter().filter_map(|extent| extent.on_host(launch_params)).fold(1, u64::saturating_mul);
            grid.groups = grid_for(Some(most)).groups.clamp(1, grid.groups);
        }
        grid
    }

    /// Returns the grid for `count` iterations. With no count, which then only the device knows, the grid fills the GPU.
    #[inline]
    pub fn grid(&self, count: Option<u64>, capacity: GpuCapacity) -> GpuGrid {
        let GpuCapacity { processors, resident_blocks } = if self.reduces { GpuCapacity::NOMINAL } else { capacity };
        let aim = processors.next_power_of_two().ilog2();
        let Some(count) = count else {
            let groups = (u64::from(processors) * u64::from(resident_blocks)).clamp(1, self.max_groups);
            return GpuGrid { groups, threads: None, chunk: aim };
        };
        // Larger blocks are dealt out evenly only if each multiprocessor gets many.
        let most = if count >> aim >= 8 * self.unit { self.unit } else { self.unit.min(HEAVY_BLOCK) };
        let unit = self.spread.least().map_or(self.unit, |least| 1 << (count >> aim).clamp(least, most).ilog2());
        let threads = (self.spread == Spread::Threads).then_some(unit as u32);
        GpuGrid { groups: count.div_ceil(unit).min(self.max_groups), threads, chunk: unit.ilog2() }
    }
}
