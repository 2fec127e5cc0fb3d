//! The list of work that a batch has gathered, and the code that launches it. On CUDA the list becomes one of the
//! driver's graphs. On HIP, and while a profiler is on, it is enqueued step by step.

use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::GpuBackend;
use super::batch::Batch;
use super::builtins::STORED_BYTES;
use super::faults::SEQUENCE_STEP;
use super::instances::Instances;
use super::launch_context::{Origin, Requirements, Submission};
use super::run::GpuKernel;
use crate::base::Result;
use crate::memory::{ArrayUses, Runs, Tracker};
use crate::statistics::{Activity, TransferKind};

/// If a batch's fills have at most this many bytes in all, their data travels as parameters of the graph's nodes. More
/// data is uploaded ahead of the graph.
const MAX_STORED_BYTES: usize = 8 * STORED_BYTES;

/// One piece of a batch's work.
pub(super) enum Step {
    /// A launch, with the range of [`Steps::launch_params`] that holds its launch parameters.
    Launch { kernel: Arc<GpuKernel>, launch_params: Range<usize> },
    /// A copy between two arrays.
    Copy { to: u64, from: u64, runs: Runs },
    /// A copy from [`Steps::values`], which by then have been uploaded to the context's bounce buffer.
    Fill { to: u64, offset: usize, bytes: usize },
}

/// The steps of a batch. The lists keep their capacity from run to run.
#[derive(Default)]
pub(super) struct Steps {
    pub list: Vec<Step>,
    /// The launch parameters of all the launches.
    pub launch_params: Vec<u64>,
    /// The data of all the fills.
    pub values: Vec<u8>,
    pub requirements: Requirements,
    held: Held,
    /// A hash of the arrays in the order of their use. It differs between the two phases of a double buffer.
    arrangement: u64,
}

/// The arrays that the steps use, by the address of their trackers, each with whether a step may write it.
#[derive(Default)]
struct Held(FxHashMap<usize, (Arc<Tracker>, bool)>);

impl ArrayUses for Held {
    fn each(&self, visit: &mut dyn FnMut(&Arc<Tracker>, bool)) {
        self.0.values().for_each(|(array, writes)| visit(array, *writes));
    }
}

impl Steps {
    /// Holds `arrays` for `batch`. If another batch has a conflicting hold on one, this returns that batch, which the
    /// caller must flush before it tries again.
    #[inline]
    pub fn hold(&mut self, batch: &Arc<Batch>, arrays: &dyn ArrayUses) -> Option<Arc<Batch>> {
        let mut obstacle = None;
        arrays.each(&mut |array, writes| {
            let key = Arc::as_ptr(array).addr();
            self.arrangement = (self.arrangement ^ key as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
            let entry = self.held.0.entry(key);
            if obstacle.is_some() || matches!(&entry, Entry::Occupied(held) if held.get().1 || !writes) {
                return;
            }
            let mut usage = array.usage();
            obstacle = usage.holder(Some(batch), writes);
            if obstacle.is_none() {
                usage.holders.retain(|holder| !Arc::ptr_eq(&holder.0, batch));
                usage.holders.push((batch.clone(), writes));
                entry.or_insert_with(|| (array.clone(), writes)).1 = writes;
            }
        });
        obstacle
    }

    /// Forgets the steps, releases their arrays, and frees the arrays that have been dropped.
    pub fn clear(&mut self, batch: &Arc<Batch>, gpu: &GpuBackend) {
        for (_, (array, _)) in self.held.0.drain() {
            let mut usage = array.usage();
            usage.holders.retain(|holder| !Arc::ptr_eq(&holder.0, batch));
            let dropped = usage.dropped.take();
            drop(usage);
            if let Some(dropped) = dropped {
                gpu.free(&dropped.memory, dropped.owner);
            }
        }
        self.list.clear();
        self.launch_params.clear();
        self.values.clear();
        self.requirements = Requirements::default();
        self.arrangement = 0;
    }

    /// Enqueues the steps.
    ///
    /// # Safety
    /// The parameters of each launch are as [`Executable::run`](crate::backend::Executable::run) says, and each address
    /// is that of an array that is held.
    pub unsafe fn launch(&mut self, gpu: &GpuBackend, origin: &Origin, instances: &mut Instances) -> Result<()> {
        if self.list.is_empty() {
            return Ok(());
        }
        let Self { list, launch_params, values, requirements, held, arrangement } = self;
        let requirements = Requirements { bounce_bytes: values.len().next_multiple_of(STORED_BYTES), ..*requirements };
        // A profiler times each loop, which it cannot do inside a driver's graph.
        let is_graph = gpu.driver.has_graphs() && !gpu.statistics.timeline.is_on();
        gpu.submit(origin, held, requirements, |mut submission| {
            if is_graph && (1..=MAX_STORED_BYTES).contains(&values.len()) {
                gpu.builtins()?.store(submission.command_list, submission.bounce_buffer, values);
            } else if !values.is_empty() {
                let mut staged = gpu.stage(values.len(), &mut |bytes| bytes.copy_from_slice(values), origin.caller)?;
                // SAFETY: the bounce buffer has that many bytes.
                unsafe { staged.upload(submission.bounce_buffer, 0..values.len(), submission.stream) }?;
            }
            if !is_graph {
                // SAFETY: as the caller promises.
                return list.iter().try_for_each(|step| unsafe { step.launch(gpu, launch_params, &mut submission) });
            }
            if requirements.can_fault {
                gpu.builtins()?.seal(submission.command_list, submission.addresses.record);
            }
            list.iter()
                .try_fold(SEQUENCE_STEP, |sequence, step| step.write(gpu, launch_params, &mut submission, sequence))?;
            let kernels = list.iter().filter_map(|step| match step {
                Step::Launch { kernel, .. } => Some(kernel.clone()),
                _ => None,
            });
            // SAFETY: as the caller promises.
            unsafe { instances.launch(gpu, &mut submission, *arrangement, kernels) }
        })
    }
}

impl Step {
    /// Adds the step to the submission's command list, with sequence numbers from `sequence` on. Returns the next free
    /// sequence number.
    #[inline]
    fn write(
        &self,
        gpu: &GpuBackend,
        all_launch_params: &mut [u64],
        submission: &mut Submission,
        sequence: u64,
    ) -> Result<u64> {
        let (to, from, runs) = match *self {
            Self::Launch { ref kernel, ref launch_params } => {
                kernel.write(
                    submission.command_list,
                    &mut all_launch_params[launch_params.clone()],
                    submission.addresses,
                    sequence,
                );
                return Ok(sequence + kernel.requirements.stages as u64 * SEQUENCE_STEP);
            }
            Self::Copy { to, from, runs } => (to, from, runs),
            Self::Fill { to, offset, bytes } => (to, submission.bounce_buffer + offset as u64, Runs::one(bytes)),
        };
        gpu.builtins()?.copy(submission.command_list, submission.addresses.record, to, from, runs);
        Ok(sequence)
    }

    /// Enqueues the step by itself. The safety conditions are those of [`Steps::launch`].
    unsafe fn launch(
        &self,
        gpu: &GpuBackend,
        all_launch_params: &mut [u64],
        submission: &mut Submission,
    ) -> Result<()> {
        let (kind, to, from, runs) = match *self {
            Self::Launch { ref kernel, ref launch_params } => {
                // SAFETY: as the caller promises.
                return unsafe { kernel.enqueue(&mut all_launch_params[launch_params.clone()], submission) };
            }
            Self::Copy { to, from, runs } => (TransferKind::Within, to, from, runs),
            Self::Fill { to, offset, bytes } => {
                (TransferKind::ToDevice, to, submission.bounce_buffer + offset as u64, Runs::one(bytes))
            }
        };
        // SAFETY: as the caller promises.
        gpu.timed(
            submission.context.stream_id,
            submission.stream,
            || Activity::Transfer(kind, runs.total()),
            || unsafe { gpu.copy_unless_faulted(submission, to, from, runs) },
        )
    }
}
