//! The part of a plan's report that only a GPU has: a loop's grid, its occupancy, and how it reaches global memory.

use std::collections::{BTreeSet, HashMap};
use std::fmt;

use quadrille_ir::Module;
use quadrille_ir::schedule::{GlobalAccess, GpuCapacity, Partition, Pattern, Stage};
use quadrille_targets::GpuTarget;

/// The multiprocessors that a plan takes a GPU to have, since a target does not say. Large GPUs have about as many.
const PROCESSORS: u32 = 128;
/// The most blocks that a multiprocessor holds at once.
const RESIDENT_BLOCKS: u32 = 32;

/// How a loop would run on a GPU of 128 multiprocessors, with the arguments that the plan was given.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GpuReport {
    /// The number of blocks in the grid.
    pub blocks: u64,
    /// The number of threads in a block.
    pub threads: u32,
    /// The share of a multiprocessor's threads that such blocks can occupy, from 0 to 1. It allows for their size and their
    /// shared memory. Registers can lower it, and a profile has the true figure.
    pub occupancy: f64,
    /// The loads and stores of arrays, in the order of their lines.
    pub accesses: Vec<CoalescingReport>,
}

/// How the threads of a subgroup reach one array at one line.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct CoalescingReport {
    /// The file that the accesses stand in.
    pub file: String,
    /// Their line.
    pub line: u32,
    /// The array's name.
    pub array: String,
    /// How their addresses lie.
    pub coalescing: Coalescing,
    /// The most bytes that one instruction moves for a thread, if that is more than one scalar.
    pub wide_bytes: Option<usize>,
    /// What would make them faster, in words for people to read. It is empty if they are as good as they can be.
    pub advice: String,
}

/// How the addresses of neighbouring threads lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Coalescing {
    /// They are the same, so one access serves the subgroup.
    Uniform,
    /// They leave no gaps, so every byte that is moved is used.
    Coalesced,
    /// They leave regular gaps, which are moved too.
    Strided,
    /// The compiler cannot tell, as for an index that is loaded from memory.
    Irregular,
}

impl GpuReport {
    /// Makes the report of a stage. It has no `launch_params` if the launch fails one of the host's checks.
    pub(super) fn new(
        target: GpuTarget,
        (module, stage): (&Module, &Stage),
        partition: &Partition,
        launch_params: Option<&[u64]>,
        all: &[GlobalAccess],
    ) -> Self {
        let by_shared = target.shared_bytes as u64 / stage.shared_bytes.max(1);
        let resident = |threads: u32| {
            let by_threads = target.resident_threads / threads.next_multiple_of(target.subgroup);
            by_threads.min(RESIDENT_BLOCKS).min(by_shared as u32)
        };
        let capacity = GpuCapacity { processors: PROCESSORS, resident_blocks: resident(stage.grid.threads) };
        let grid = launch_params.map_or(partition.grid(None, capacity), |own| partition.grid_of_launch(own, capacity));
        let is_shared = launch_params.and_then(|own| partition.lanes_per_iteration(own, capacity)).is_some();
        let threads = grid.threads.unwrap_or(stage.grid.threads);
        let occupied = resident(threads) * threads.next_multiple_of(target.subgroup);
        let mut widest = HashMap::new();
        stage.body.walk(&mut |stmt| {
            let (Some((buffer, _)), Some(access)) = (stmt.op.access(), stmt.attributes.access) else { return };
            let (data, location) = (module.buffer(buffer), module.location(stmt.loc));
            let bytes = widest.entry((location.file.to_string(), location.line, data.name.clone())).or_default();
            *bytes = (access.group as usize * data.ty.bytes() as usize).max(*bytes);
        });
        let report = |access: &GlobalAccess| {
            let own = CoalescingReport::new(access);
            CoalescingReport {
                wide_bytes: widest.get(&(own.file.clone(), own.line, own.array.clone())).copied(),
                ..own
            }
        };
        let own = all.iter().filter(|access| access.loop_number == partition.number && access.is_shared == is_shared);
        Self {
            blocks: grid.groups,
            threads,
            occupancy: f64::from(occupied) / f64::from(target.resident_threads),
            accesses: own.map(report).collect::<BTreeSet<_>>().into_iter().collect(),
        }
    }
}

impl CoalescingReport {
    fn new(access: &GlobalAccess) -> Self {
        let (coalescing, advice) = match access.pattern {
            Pattern::Uniform => (Coalescing::Uniform, String::new()),
            Pattern::Coalesced => (Coalescing::Coalesced, String::new()),
            Pattern::AcrossRows => (
                Coalescing::Strided,
                "neighbouring threads are whole rows apart, so choose a `Layout` in which the axis that they run along is \
                 the fastest, or make the fastest axis the last of an `ndrange`"
                    .to_owned(),
            ),
            Pattern::WithGaps(stride) => (
                Coalescing::Strided,
                format!(
                    "neighbouring threads are {stride} bytes apart and use only some of those, so give them neighbouring \
                     elements, and use a `planar` layout if they need only part of an element"
                ),
            ),
            Pattern::Irregular => (
                Coalescing::Irregular,
                "if the indices come from an array, order it so that neighbouring threads get nearby elements".to_owned(),
            ),
        };
        Self {
            file: access.location.file.to_string(),
            line: access.location.line,
            array: access.array.clone(),
            coalescing,
            wide_bytes: None,
            advice,
        }
    }
}

/// Shows the grid and the occupancy as one line, without the accesses.
impl fmt::Display for GpuReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { blocks, threads, occupancy, .. } = self;
        write!(
            f,
            "on {PROCESSORS} multiprocessors: {blocks} blocks of {threads} threads, occupancy up to {:.0}%",
            100.0 * occupancy
        )?;
        if (1..u64::from(PROCESSORS)).contains(blocks) {
            f.write_str("; that leaves multiprocessors idle, so use more iterations or smaller blocks")?;
        }
        Ok(())
    }
}

impl fmt::Display for CoalescingReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.coalescing {
            Coalescing::Uniform => "uniform",
            Coalescing::Coalesced => "coalesced",
            Coalescing::Strided => "strided",
            Coalescing::Irregular => "irregular",
        };
        write!(f, "{}:{} has {what} accesses to `{}`", self.file, self.line, self.array)?;
        self.wide_bytes.iter().try_for_each(|bytes| write!(f, ", {bytes} bytes wide"))?;
        if self.advice.is_empty() { Ok(()) } else { write!(f, ": {}", self.advice) }
    }
}
