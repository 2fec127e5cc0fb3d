//! What a launch needs of a schedule, once its stages are compiled. A cache stores it with the code.

use serde::{Deserialize, Serialize};

use super::Scatter;
use crate::{Count, Flow, HostProgram, LaunchParam, RaceSite, Repeat};

/// A schedule without its IR.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LaunchPlan {
    /// What the host computes before the first stage.
    pub host: HostProgram,
    /// The size of the frame, in bytes.
    pub frame_bytes: u64,
    /// How each stage is run, and the threads in its GPU block.
    pub stages: Vec<(Launch, u32)>,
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

/// How a stage is run.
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
}

impl Launch {
    /// Returns the bytes of shared memory to launch with. They are rounded up, since a narrow atomic touches a whole
    /// word.
    pub fn shared_bytes(&self) -> u64 {
        if let Self::Loop(partition) = self { partition.shared_bytes.next_multiple_of(4) } else { 0 }
    }
}

/// How the iterations of a loop are dealt out to groups: GPU blocks, or the CPU's chunks. It
/// depends on nothing but the count, which is what makes reductions repeatable.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Partition {
    /// The loop's position among the kernel's parallel loops.
    pub number: usize,
    /// The size of its shared arrays.
    pub shared_bytes: u64,
    /// Its number of iterations.
    pub count: Count,
    /// CPU only: whether one thread must run it all, for its results to repeat.
    pub is_on_one_thread: bool,
    /// The number of iterations in a unit of work, which is a block, or on the CPU perhaps one iteration.
    pub(super) unit: u64,
    /// A group takes a multiple of this many units.
    pub(super) step: u64,
    pub(super) max_groups: u64,
}

impl Partition {
    /// Returns the number of CPU chunks for `count` iterations, and the most units in a chunk.
    pub fn groups(&self, count: u64) -> (u64, u64) {
        let units = count.div_ceil(self.unit);
        if units <= self.step {
            return (units.min(1), self.step);
        }
        let chunk = units.div_ceil(self.max_groups).checked_next_multiple_of(self.step).unwrap_or(units);
        (units.div_ceil(chunk), chunk)
    }

    /// Returns the number of GPU blocks to launch for `count` iterations.
    pub fn blocks(&self, count: u64) -> u64 {
        count.div_ceil(self.unit).min(self.max_groups)
    }

    /// Returns the number of GPU blocks to launch when only the device knows the count.
    pub fn blind_blocks(&self) -> u64 {
        self.max_groups.min(1024)
    }
}
