//! Runs consecutive loops as one. A thread takes each chunk through all their stages, while its data is in the cache.
//!
//! A later loop may so fault before an earlier one has run the iteration that would fault there. The earlier loop's
//! fault is the one to report, as on any other device. So a fault stops only its own loop and the later ones, and is
//! held back until the earlier ones have ended.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use quadrille_ir::Flow;
use quadrille_ir::schedule::{Launch, LaunchPlan, Partition};

use super::run::CpuKernel;
use crate::base::{Error, Result, lock};

/// The iterations of a chunk that make up for changing from one stage's code to the next.
const LEAST_CHUNK: u64 = 16;
/// A chunk is smaller than that if each thread would otherwise get fewer than this many.
const CHUNKS_PER_THREAD: u64 = 8;

/// The stages that follow a loop's own in each chunk.
pub(super) struct Followers {
    pub stages: Range<usize>,
    /// The least step of all the loops, and their most lanes.
    step: u64,
    width: u64,
    /// The first stage that has faulted, or the end of the stages.
    stopped: AtomicUsize,
    fault: Mutex<Option<Error>>,
}

impl Followers {
    /// Returns the stages at the start of `rest` that are fused with the loop at `stage`, if there are any.
    #[inline]
    pub fn find(
        plan: &LaunchPlan,
        stage: usize,
        first: &Partition,
        rest: &[Flow],
        launch_params: &[u64],
    ) -> Option<Self> {
        let mut stages = stage + 1..stage + 1;
        let mut step = first.step;
        let mut width = 1;
        while let Some(&Flow::Run(next)) = rest.get(stages.len())
            && let Launch::Loop(partition @ Partition { fusion: Some(fusion), .. }) = &plan.stages[next].launch
            && fusion.applies(launch_params)
        {
            stages.end += 1;
            step = step.min(partition.step);
            width = width.max(fusion.width.into());
        }
        (!stages.is_empty()).then(|| Self { stopped: stages.end.into(), stages, step, width, fault: Mutex::new(None) })
    }

    /// Returns the number that the size of a chunk is a multiple of, for `count` iterations on so many `threads`.
    pub fn step(&self, count: u64, threads: u64) -> u64 {
        self.step.max(LEAST_CHUNK.min(count / (threads * CHUNKS_PER_THREAD))).next_multiple_of(self.width)
    }

    /// Runs one chunk of each stage, as [`CpuKernel::run_chunks_in`] does.
    pub unsafe fn run(&self, kernel: &CpuKernel, scratch: *mut u8, launch_params: &[u64], chunk: u64) {
        for stage in self.stages.start..self.stopped.load(Relaxed) {
            // SAFETY: as the caller promises.
            if let Err(error) = unsafe { kernel.run_chunks_in(scratch, stage, launch_params, std::iter::once(chunk)) } {
                let mut fault = lock(&self.fault);
                if stage < self.stopped.fetch_min(stage, Relaxed) {
                    *fault = Some(error);
                }
                return;
            }
        }
    }

    /// Returns the fault of the earliest stage that has had one.
    pub fn outcome(&self) -> Result<()> {
        lock(&self.fault).take().map_or(Ok(()), Err)
    }
}
