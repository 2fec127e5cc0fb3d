//! Says which stages may run as one loop, in which each chunk goes through all of them in turn.
//!
//! Each stage keeps its own code and its own schedule, so fusing them changes no result and costs no compile time. The
//! runtime fuses them if their extents are equal at the launch.

use serde::{Deserialize, Serialize};

use crate::program::{Task, on_host};
use crate::schedule::{Launch, LoopTask, Mapping, Stage};
use crate::{Count, Module};

/// What the runtime needs to fuse a loop with the stage before it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fusion {
    /// Pairs of a count or an extent of the two loops, which must be equal.
    equal: Vec<[Count; 2]>,
    /// The most lanes of the two loops.
    pub width: u32,
}

impl Fusion {
    /// Returns whether the loops of a launch have the same extents.
    #[inline]
    pub fn applies(&self, launch_params: &[u64]) -> bool {
        self.equal.iter().all(|[first, second]| first.on_host(launch_params) == second.on_host(launch_params))
    }
}

/// Gives its [`Fusion`] to each stage that has one.
pub(super) fn link(module: &Module, tasks: &[Task], each_task: &mut [Vec<Stage>]) {
    for later in 1..tasks.len() {
        let fusion = between(module, [&tasks[later - 1], &tasks[later]], [&each_task[later - 1], &each_task[later]]);
        if let Launch::Loop(partition) = &mut each_task[later][0].launch {
            partition.fusion = fusion;
        }
    }
}

fn between(module: &Module, tasks: [&Task; 2], stages: [&[Stage]; 2]) -> Option<Fusion> {
    let [Some(first), Some(second)] = tasks.map(LoopTask::new) else { return None };
    let [[Stage { mapping: Mapping::Cpu(earlier), .. }], [Stage { mapping: Mapping::Cpu(later), .. }]] = stages else {
        return None;
    };
    // A chunk holds the same iterations only if both loops count their axes in the same order.
    if !second.info.is_fusable || earlier.schedule.lanes.inner_axis(&first) != later.schedule.lanes.inner_axis(&second)
    {
        return None;
    }
    let pairs = first.stmt.args.iter().zip(&second.stmt.args);
    let equal = pairs.map(|(&first, &second)| Some([on_host(module, first)?, on_host(module, second)?]));
    let width = earlier.schedule.vector_width().max(later.schedule.vector_width());
    Some(Fusion { equal: equal.collect::<Option<_>>()?, width })
}
