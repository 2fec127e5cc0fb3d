//! Gathers the work of a graph's closure into a *batch*, which is launched as one.
//!
//! The work is put off until the closure returns, but Rust's borrows of its arrays end with each call. So a batch
//! *holds* the arrays that it uses. To *flush* a batch is to launch what it has gathered so far, and anything that
//! could see the delay flushes it first:
//!
//! - work on an array that it holds, by any thread, unless both only read;
//! - any other work that the closure's own thread enqueues on the GPU, or waits for.
//!
//! An array that is dropped meanwhile keeps its memory until the flush.

use std::any::Any;
use std::cell::RefCell;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex, MutexGuard};

use super::GpuBackend;
use super::instances::Instances;
use super::launch_context::Origin;
use super::run::GpuKernel;
use super::steps::{Step, Steps};
use crate::backend::{Call, Executable, GraphRunner, StreamKey};
use crate::base::{Caller, Error, Result, lock};
use crate::memory::{Allocation, ArrayUses, Runs};

/// A batch is flushed when it has this many steps, so that a closure that loops for long does not fill the host's
/// memory.
const MAX_STEPS: usize = 1 << 16;

thread_local! {
    /// The batches whose closures this thread is running, with the innermost last.
    static OPEN: RefCell<Vec<Arc<Batch>>> = const { RefCell::new(Vec::new()) };
}

/// Returns one of this thread's open batches, counted from the innermost.
fn open_batch(depth: usize) -> Option<Arc<Batch>> {
    OPEN.try_with(|open| open.borrow().iter().rev().nth(depth).cloned()).ok().flatten()
}

/// The gathered work of one graph, and the driver's graphs that earlier runs of it were launched as.
pub(super) struct Batch {
    state: Mutex<State>,
    /// The total size of the dropped arrays that the batch still holds.
    pub dropped_bytes: AtomicUsize,
    gpu: Arc<GpuBackend>,
}

#[derive(Default)]
struct State {
    /// Where the work goes. It is present only while the closure runs.
    origin: Option<Origin>,
    steps: Steps,
    instances: Instances,
    /// The error of the first flush that failed. The run returns it, even if another thread flushed or the closure
    /// ignored the error.
    failure: Option<Error>,
}

impl GpuBackend {
    /// Flushes every batch that must come before this thread's next work on `arrays`.
    #[inline]
    pub fn flush_before(&self, arrays: &dyn ArrayUses) -> Result<()> {
        if self.open_batches.load(Acquire) == 0 {
            return Ok(());
        }
        self.flush_own(None)?;
        let mut outcome = Ok(());
        arrays.each(&mut |array, writes| {
            // The array is unlocked again before the flush, which locks it.
            let next_holder = || array.usage().holder(None, writes);
            while outcome.is_ok()
                && let Some(holder) = next_holder()
            {
                outcome = holder.flush();
            }
        });
        outcome
    }

    /// Flushes the batches of the closures that this thread is running, apart from `except`.
    fn flush_own(&self, except: Option<&Arc<Batch>>) -> Result<()> {
        let is_due = |batch: &Arc<Batch>| batch.is_of(self) && except.is_none_or(|other| !Arc::ptr_eq(batch, other));
        (0..).map_while(open_batch).filter(is_due).try_for_each(|batch| batch.flush())
    }

    /// Returns the batch of the innermost closure that this thread is running for this GPU.
    pub fn current_batch(&self) -> Option<Arc<Batch>> {
        (0..).map_while(open_batch).find(|batch| batch.is_of(self))
    }
}

impl Batch {
    pub fn new(gpu: &Arc<GpuBackend>) -> Arc<Self> {
        Arc::new(Self { state: Mutex::default(), dropped_bytes: AtomicUsize::new(0), gpu: gpu.clone() })
    }

    fn is_of(&self, gpu: &GpuBackend) -> bool {
        std::ptr::eq(&*self.gpu, gpu)
    }

    /// Returns where the batch's work goes, or `None` if its closure is not running.
    pub fn origin(&self) -> Option<Origin> {
        lock(&self.state).origin.clone()
    }

    /// Adds a copy between two arrays of the batch's GPU.
    pub fn copy(self: &Arc<Self>, to: &Allocation, from: &Allocation, runs: Runs) -> Result<()> {
        let mut state = self.hold(&((&from.tracker, false), (&to.tracker, true)), 0)?;
        state.steps.list.push(Step::Copy { to: to.address, from: from.address, runs });
        Ok(())
    }

    /// Adds a step that overwrites an array with what `fill` writes. The array must fit a bounce buffer.
    pub fn fill(self: &Arc<Self>, to: &Allocation, fill: &mut dyn FnMut(&mut [u8])) -> Result<()> {
        // The next fill starts where a copy can move whole vectors.
        let padded = to.bytes.next_multiple_of(16);
        let steps = &mut self.hold(&(&to.tracker, true), padded)?.steps;
        let offset = steps.values.len();
        steps.values.resize(offset + padded, 0);
        fill(&mut steps.values[offset..][..to.bytes]);
        steps.list.push(Step::Fill { to: to.address, offset, bytes: to.bytes });
        Ok(())
    }

    /// Holds `arrays` for one more step, which brings `value_bytes` of data from the host, and returns the locked
    /// state. It flushes this batch first if it is full, and any other batch that conflicts.
    #[inline]
    fn hold(self: &Arc<Self>, arrays: &dyn ArrayUses, value_bytes: usize) -> Result<MutexGuard<'_, State>> {
        if OPEN.try_with(|open| open.borrow().len() > 1).unwrap_or(false) {
            self.gpu.flush_own(Some(self))?;
        }
        loop {
            let mut state = lock(&self.state);
            if state.steps.list.len() >= MAX_STEPS || state.steps.values.len() + value_bytes > self.gpu.bounce_bytes {
                self.flush_locked(&mut state)?;
            }
            let Some(holder) = state.steps.hold(self, arrays) else { return Ok(state) };
            // The other batch's thread may be about to flush this one.
            drop(state);
            holder.flush()?;
        }
    }

    /// Launches the steps so far.
    pub fn flush(self: &Arc<Self>) -> Result<()> {
        self.flush_locked(&mut lock(&self.state))
    }

    fn flush_locked(self: &Arc<Self>, state: &mut State) -> Result<()> {
        let State { origin: Some(origin), steps, instances, failure } = state else { return Ok(()) };
        // SAFETY: each step was valid when it was added, and the batch has held its arrays since.
        let outcome = unsafe { steps.launch(&self.gpu, origin, instances) };
        steps.clear(self, &self.gpu);
        self.dropped_bytes.store(0, Relaxed);
        outcome.inspect_err(|error| _ = failure.get_or_insert_with(|| error.clone()))
    }
}

impl GraphRunner for Arc<Batch> {
    fn begin(&self, stream_key: Option<&StreamKey>, caller: Caller) -> Result<()> {
        let origin = self.gpu.origin(stream_key, caller)?;
        OPEN.try_with(|open| open.borrow_mut().push(self.clone()))
            .map_err(|_| Error::invalid("a graph cannot run on a GPU while its thread ends"))?;
        lock(&self.state).origin = Some(origin);
        self.gpu.open_batches.fetch_add(1, Relaxed);
        Ok(())
    }

    unsafe fn launch(&self, kernel: &Arc<dyn Executable>, launch_params: &mut [u64], call: &Call) -> Result<()> {
        let kernel: Arc<GpuKernel> =
            (kernel.clone() as Arc<dyn Any + Send + Sync>).downcast().expect("a GPU is given its own kernels");
        if kernel.repeats_on_host() {
            // SAFETY: as the caller promises.
            return unsafe { kernel.run(launch_params, call) };
        }
        // A kernel that does not fit is refused at its own call, as it is outside a graph.
        self.gpu.reserve_locals(kernel.requirements.local_bytes, call.caller)?;
        let steps = &mut self.hold(call.arrays, 0)?.steps;
        let own = Range { start: steps.launch_params.len(), end: steps.launch_params.len() + launch_params.len() };
        steps.launch_params.extend_from_slice(launch_params);
        steps.requirements.include(kernel.requirements_of(launch_params));
        steps.list.push(Step::Launch { kernel, launch_params: own });
        Ok(())
    }

    fn end(&self) -> Result<()> {
        let mut state = lock(&self.state);
        let flushed = self.flush_locked(&mut state);
        state.origin = None;
        self.gpu.open_batches.fetch_sub(1, Release);
        let _ = OPEN.try_with(|open| open.borrow_mut().retain(|batch| !Arc::ptr_eq(batch, self)));
        state.failure.take().map_or(flushed, Err)
    }
}
