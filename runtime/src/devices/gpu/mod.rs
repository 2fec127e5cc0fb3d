//! The back end for GPUs, through CUDA, HIP or Vulkan. A launch only enqueues work, so a fault is found by the next wait.
//!
//! A launch takes this path:
//!
//! 1. `run` asks `launch_context` for the context of the calling thread or stream.
//! 2. `streams` orders the launch after earlier uses of its arrays, which `usage` has recorded.
//! 3. `pending_writers` makes the context inherit any fault that those arrays are behind.
//! 4. `run` writes the kernel's stages as a `command_list`, and enqueues that through `driver`.
//! 5. At the next wait, `faults` reads the context's fault record, and `prints` shows the output.
//!
//! Inside a user's graph, `batch` and `steps` gather the launches first, and `instances` runs them as a CUDA graph.
//!
//! Locks are taken in this order: a batch, the locals, the print log, a context's buffers, the global list of kernels,
//! the list of contexts, a context's fault state, the streams, an array's usage. The streams are never locked during
//! the launch of a user's kernel, or during a wait.

mod batch;
mod builtins;
mod command_list;
mod driver;
mod faults;
mod fence;
mod instances;
mod launch_context;
mod locals;
mod memory;
mod partners;
mod pending_writers;
mod prints;
mod probe;
mod run;
mod staging;
mod steps;
mod streams;
mod timing;
mod transfer;
mod usage;

use std::any::Any;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, Location, catch_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex, OnceLock};

use smallvec::SmallVec;

use self::batch::Batch;
use self::builtins::Builtins;
use self::driver::{Driver, Handle, LaunchConfig, Module, OpenError};
use self::faults::{Awaited, FaultCheck, SequenceNumbers};
use self::fence::{Fence, Fences, GpuEvent};
use self::launch_context::LaunchContext;
use self::locals::Locals;
use self::prints::Prints;
use self::staging::Staging;
use self::streams::{StreamPosition, Streams};
use self::timing::Timing;
use crate::backend::{Backend, BackendEvent, Executable, GraphRunner, Opened, Readback, StreamKey};
use crate::base::{Caller, Error, Result, Spec, lock};
use crate::compile::{Built, Platform, Request};
use crate::memory::{Allocation, ArrayUses, Heap, Runs};
use crate::statistics::Statistics;

/// The largest size of a launch context's bounce buffer. A larger copy goes through the buffer in pieces.
const MAX_BOUNCE_BYTES: usize = 4 << 20;
/// The least that `memory=` can lower that size to. It is enough for a fault record.
const MIN_BOUNCE_BYTES: usize = 8 << 10;

/// The state of one open GPU. The other files of this folder add its methods, each for its own subject.
struct GpuBackend {
    platform: Platform,
    heap: Arc<Heap>,
    statistics: Arc<Statistics>,
    /// The limit that `memory=` sets.
    cap: Option<usize>,
    /// The largest size of a bounce buffer on this GPU, which is a small share of the cap.
    bounce_bytes: usize,
    /// How many closures of graphs are running. While it is 0, no launch needs to look for batches to flush.
    open_batches: AtomicUsize,
    locals: Locals,
    streams: Mutex<Streams>,
    contexts: Mutex<Vec<Arc<LaunchContext>>>,
    sequence_numbers: SequenceNumbers,
    prints: Prints,
    fences: Arc<Fences>,
    staging: Arc<Staging>,
    timing: Timing,
    /// The code of dropped kernels, and the owners of dropped arrays, which work may still be using.
    retired: Mutex<Vec<Box<dyn Send>>>,
    /// The memory of dropped arrays that another library has had, whose work may still be using it.
    exported: Mutex<Vec<Box<dyn Send>>>,
    /// The owners of a partner's dropped arrays, each with a fence at the end of our work on its memory.
    borrowed: Mutex<VecDeque<(Fence, Box<dyn Send>)>>,
    builtins: OnceLock<Builtins>,
    /// The kernel that sets the condition of a loop in a graph. It holds `None` if the driver has no such loops.
    setter: OnceLock<Option<(Module, LaunchConfig)>>,
    driver: Arc<Driver>,
}

/// Opens the GPU that a spec such as `cuda:1` names.
pub(crate) fn open(spec: &Spec) -> Result<Opened> {
    let kind = &spec.name;
    let number = spec.selector.as_deref().unwrap_or("0");
    let mut ordinal: usize = number.parse().map_err(|_| {
        Error::invalid(format!("`{kind}:` needs the number of a GPU, such as `{kind}:0`, not `{number}`"))
    })?;
    let driver = Driver::open(spec, |count| {
        ordinal = spec.neighbourhood.filter(|_| spec.selector.is_none()).map_or(ordinal, |own| own.rank % count);
        ordinal
    });
    let device = format!("{kind}:{ordinal}");
    let unavailable =
        |OpenError { reason, is_absent }| Error::Unavailable { device: device.clone(), reason, is_absent };
    let driver = Arc::new(driver.map_err(unavailable)?);
    let target = driver.info.target;
    let limits = driver.info.limits;
    let platform = Platform {
        limits,
        present_gpu: Some((target.vendor, ordinal)),
        ..Platform::gpu(format!("{device} ({})", driver.info.model), target)
    }
    .with_options(spec, limits.shared_bytes)?
    .with_pack()?;
    let heap = Heap::new(&platform.name, spec, || Some(driver.info.memory_bytes))?;
    let statistics = Statistics::new(&platform.name, &heap);
    let mut streams = Streams::default();
    streams.open(&driver).map_err(|error| unavailable(OpenError::broken(error.to_string())))?;
    let platform = probe::settle_fma(platform, &driver, streams.handle(0))?;
    let fences = Fences::new(&driver, false);
    let cap = spec.memory.map(|cap| cap.bytes(&device, || Some(driver.info.memory_bytes))).transpose()?;
    let gpu = GpuBackend {
        platform: platform.clone(),
        heap: heap.clone(),
        statistics: statistics.clone(),
        cap,
        bounce_bytes: 1
            << cap.map_or(MAX_BOUNCE_BYTES, |cap| (cap / 256).clamp(MIN_BOUNCE_BYTES, MAX_BOUNCE_BYTES)).ilog2(),
        open_batches: AtomicUsize::new(0),
        locals: Locals::default(),
        streams: Mutex::new(streams),
        contexts: Mutex::default(),
        sequence_numbers: SequenceNumbers::new(),
        prints: Prints::default(),
        staging: Staging::new(&driver, &fences),
        fences,
        timing: Timing::new(&driver),
        retired: Mutex::default(),
        exported: Mutex::default(),
        borrowed: Mutex::default(),
        builtins: OnceLock::new(),
        setter: OnceLock::new(),
        driver,
    };
    Ok(Opened { platform, heap, statistics, backend: Box::new(Arc::new(gpu)) })
}

impl GpuBackend {
    /// Calls `work` with the handle of a stream. What `work` enqueues there is ordered with the other uses of `arrays`.
    fn enqueue(&self, stream_id: usize, arrays: &dyn ArrayUses, work: impl FnOnce(Handle) -> Result<()>) -> Result<()> {
        self.enqueue_with_position(stream_id, arrays, work).1
    }

    /// Does the same as `enqueue`, and also returns the stream position of the work, even if the work fails.
    fn enqueue_with_position(
        &self,
        stream_id: usize,
        arrays: &dyn ArrayUses,
        work: impl FnOnce(Handle) -> Result<()>,
    ) -> (StreamPosition, Result<()>) {
        let mut streams = lock(&self.streams);
        let mut ordered = Ok(());
        let mut partners = SmallVec::<[Handle; 2]>::new();
        arrays.each(&mut |array, writes| {
            let usage = array.usage();
            if ordered.is_ok() {
                ordered = streams.order(&self.driver, stream_id, &usage, writes);
            }
            for &partner in &usage.partners {
                partners.extend(partners.iter().all(|known| known.0 != partner.0).then_some(partner));
            }
        });
        let stream = streams.handle(stream_id);
        drop(streams);
        let is_ordered = ordered.is_ok();
        let outcome = ordered.and_then(|()| self.order_streams(&partners, &[stream])).and_then(|()| work(stream));
        let outcome = outcome.and(self.order_streams(&[stream], &partners));
        // The arrays are borrowed, or held by a batch, so nothing that conflicts has come between.
        let position = lock(&self.streams).advance(stream_id);
        if is_ordered {
            arrays.each(&mut |array, writes| array.usage().note(position, writes));
        }
        (position, outcome)
    }

    /// Waits for every stream.
    fn drain(&self) -> Result<()> {
        let handles = lock(&self.streams).handles();
        handles.into_iter().map(|stream| self.driver.synchronize(stream)).fold(Ok(()), Result::and)
    }

    /// Returns the kernel that sets the condition of a loop in a graph, or `None` if the driver has no such loops.
    fn condition_setter(&self) -> Option<LaunchConfig> {
        let load = || {
            let explain = |error: &Error| {
                tracing::info!(device = self.statistics.name, "a `while` will wait in each round: {error}")
            };
            self.driver.condition_setter().inspect_err(explain).ok()
        };
        self.setter.get_or_init(load).as_ref().map(|setter| setter.1)
    }
}

impl Drop for GpuBackend {
    fn drop(&mut self) {
        // Printing can panic, which would abort a thread that is unwinding.
        let _ = catch_unwind(AssertUnwindSafe(|| self.prints.show(self)));
        self.prints.close(self);
        lock(&self.contexts).clear();
        let _ = self.drain().and(self.trim(0));
        self.sequence_numbers.forget_dropped(|| false);
    }
}

impl Backend for Arc<GpuBackend> {
    fn allocate(&self, bytes: usize, caller: Caller) -> Result<Allocation> {
        GpuBackend::allocate(self, bytes, true, caller)
    }

    fn allocate_unspecified(&self, bytes: usize, caller: Caller) -> Result<Allocation> {
        GpuBackend::allocate(self, bytes, false, caller)
    }

    unsafe fn free(&self, memory: &Allocation, owner: Option<Box<dyn Send>>) {
        GpuBackend::free(self, memory, owner);
    }

    fn release_memory(&self) -> Result<()> {
        self.release_lent();
        self.flush_before(&()).and_then(|()| self.trim(0))
    }

    unsafe fn write(&self, memory: &Allocation, fill: &mut dyn FnMut(&mut [u8]), caller: Caller) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.upload_first(memory, fill, caller) }
    }

    unsafe fn overwrite(&self, memory: &Allocation, fill: &mut dyn FnMut(&mut [u8]), caller: Caller) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.upload(memory, fill, caller) }
    }

    unsafe fn read(&self, memory: &Allocation, take: &mut dyn FnMut(&[u8])) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.download(memory, take) }
    }

    unsafe fn start_read(&self, memory: &Allocation) -> Result<Box<dyn Readback>> {
        // SAFETY: as the caller promises.
        Ok(Box::new(unsafe { self.start_download(memory) }?))
    }

    unsafe fn copy(
        &self,
        to: &Allocation,
        source: &dyn Backend,
        from: &Allocation,
        caller: Caller,
    ) -> Option<Result<()>> {
        let source =
            (source as &dyn Any).downcast_ref::<Self>().filter(|source| self.driver.is_peer(&source.driver))?;
        // SAFETY: as the caller promises.
        Some(unsafe { self.copy_from(to, source, from, caller) })
    }

    unsafe fn copy_runs(&self, to: &Allocation, from: &Allocation, runs: Runs, caller: Caller) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.copy_within(to, from, runs, caller) }
    }

    fn sync(&self, stream_key: Option<&StreamKey>) -> Result<()> {
        self.flush_before(&())?;
        let fault_check = FaultCheck::start(self, stream_key.map_or(Awaited::Device, Awaited::Stream))?;
        let stream = stream_key.map(|stream_key| lock(&self.streams).handle(stream_key.id));
        stream.map_or_else(|| self.drain(), |stream| self.driver.synchronize(stream))?;
        self.prints.show(self)?;
        fault_check.finish(self).and_then(|()| self.trim_excess())
    }

    fn transfer_bytes(&self) -> usize {
        staging::PART_BYTES
    }

    fn open_stream(&self) -> Result<usize> {
        self.retry_with_room(Location::caller(), || lock(&self.streams).open(&self.driver))
    }

    fn close_stream(&self, stream_id: usize) {
        lock(&self.streams).close(stream_id);
    }

    fn record_event(&self, stream_key: Option<&StreamKey>) -> Result<Option<Box<dyn BackendEvent>>> {
        Ok(Some(Box::new(GpuEvent::new(self, stream_key)?)))
    }

    fn load(&self, _: &Request, _: &Platform, built: Built) -> Result<Arc<dyn Executable>> {
        Ok(Arc::new(run::GpuKernel::new(self, built)?))
    }

    fn graph_runner(&self) -> Box<dyn GraphRunner> {
        Box::new(Batch::new(self))
    }

    #[cfg(feature = "dlpack")]
    fn export(&self, memory: &Allocation) {
        memory.tracker.usage().is_exported = true;
    }

    #[cfg(feature = "python")]
    fn own_stream(&self) -> usize {
        lock(&self.streams).handle(0).0
    }

    #[cfg(feature = "python")]
    fn add_partner(&self, memory: &Allocation, stream: usize) -> Result<()> {
        GpuBackend::add_partner(self, memory, Handle(stream))
    }

    #[cfg(feature = "python")]
    fn remove_partner(&self, memory: &Allocation, stream: usize) {
        GpuBackend::remove_partner(self, memory, Handle(stream));
    }

    #[cfg(feature = "raw")]
    fn lend(&self, memory: &Allocation, writes: bool, stream_id: usize, work: &mut dyn FnMut(usize)) -> Result<()> {
        let array = (&memory.tracker, writes);
        self.flush_before(&array)?;
        self.enqueue(stream_id, &array, |stream| self.driver.make_current().map(|_current| work(stream.0)))
    }

    fn settle_profile(&self) -> Result<()> {
        self.flush_before(&()).and_then(|()| self.settle_timing())
    }
}
