//! GPUs, over either driver. A launch only enqueues, so a fault is found by the next wait.
//!
//! Locks are taken in this order: a batch, the locals, the log, a channel's workspace, the kernels that stamps name,
//! the channels, a channel's watch, the lanes, an array's usage. The lanes are never locked during the launch of a
//! user's kernel, or during a wait.

mod batch;
mod builtins;
mod channel;
mod driver;
mod faults;
mod fence;
mod instances;
mod lanes;
mod locals;
mod memory;
mod prints;
mod run;
mod script;
mod staging;
mod steps;
mod suspects;
mod timing;
mod transfer;

use std::any::Any;
use std::panic::{AssertUnwindSafe, Location, catch_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex, OnceLock};

use self::batch::Batch;
use self::builtins::Builtins;
use self::channel::Channel;
use self::driver::{Driver, Grid, Handle, Module, Refusal};
use self::faults::{Faults, Inspection, Subject};
use self::fence::{Fences, GpuMarker};
pub(crate) use self::lanes::Usage;
use self::lanes::{Lanes, Mark};
use self::locals::Locals;
use self::prints::Prints;
use self::staging::Staging;
use self::timing::Timing;
use crate::backend::{Backend, Executable, Marker, Memory, Opened, Queue, Reading, Runner};
use crate::books::Books;
use crate::build::{Built, Request};
use crate::limits::Platform;
use crate::sharing::Arrays;
use crate::spec::Spec;
use crate::waits::Caller;
use crate::{Error, Result, lock};

/// The most bytes of a channel's inbox. A larger copy goes through it in pieces.
const MAX_INBOX_BYTES: usize = 4 << 20;
/// The least that `memory=` can lower that to. It is enough for a fault record.
const MIN_INBOX_BYTES: usize = 8 << 10;

struct Gpu {
    books: Arc<Books>,
    /// What `memory=` allows.
    cap: Option<usize>,
    /// The most bytes of a channel's inbox, which is a small share of the cap.
    inbox_bytes: usize,
    /// How many closures of graphs are running.
    open_batches: AtomicUsize,
    locals: Locals,
    lanes: Mutex<Lanes>,
    channels: Mutex<Vec<Arc<Channel>>>,
    faults: Faults,
    prints: Prints,
    fences: Arc<Fences>,
    staging: Arc<Staging>,
    timing: Timing,
    /// The code of dropped kernels, and the owners of dropped arrays, which work may still be using.
    retired: Mutex<Vec<Box<dyn Send>>>,
    /// The same for dropped arrays that another library has had, whose work may still be using them.
    exported: Mutex<Vec<Box<dyn Send>>>,
    builtins: OnceLock<Builtins>,
    setter: OnceLock<Option<(Module, Grid)>>,
    driver: Arc<Driver>,
}

pub(crate) fn open(spec: &Spec) -> Result<Opened> {
    let kind = &spec.name;
    let number = spec.selector.as_deref().unwrap_or("0");
    let ordinal = number.parse().map_err(|_| {
        Error::invalid(format!("`{kind}:` needs the number of a GPU, such as `{kind}:0`, not `{number}`"))
    })?;
    let device = format!("{kind}:{ordinal}");
    let unavailable = |Refusal { reason, is_absent }| Error::Unavailable { device: device.clone(), reason, is_absent };
    let driver = Arc::new(Driver::open(kind, ordinal).map_err(unavailable)?);
    let target = driver.facts.target;
    let limits = driver.facts.limits;
    let platform =
        Platform { limits, ordinal: Some(ordinal), ..Platform::gpu(format!("{device} ({})", target.name), target) }
            .with_options(spec, limits.shared_bytes)?;
    let books = Books::new(&platform.name, spec, || Some(driver.facts.memory_bytes))?;
    let mut lanes = Lanes::default();
    lanes.open(&driver).map_err(|error| unavailable(Refusal::broken(error.to_string())))?;
    let fences = Fences::new(&driver, false);
    let cap = spec.memory.map(|cap| cap.bytes(&device, || Some(driver.facts.memory_bytes))).transpose()?;
    let gpu = Gpu {
        books: books.clone(),
        cap,
        inbox_bytes: 1
            << cap.map_or(MAX_INBOX_BYTES, |cap| (cap / 256).clamp(MIN_INBOX_BYTES, MAX_INBOX_BYTES)).ilog2(),
        open_batches: AtomicUsize::new(0),
        locals: Locals::default(),
        lanes: Mutex::new(lanes),
        channels: Mutex::default(),
        faults: Faults::new(),
        prints: Prints::default(),
        staging: Staging::new(&driver, &fences),
        fences,
        timing: Timing::new(&driver),
        retired: Mutex::default(),
        exported: Mutex::default(),
        builtins: OnceLock::new(),
        setter: OnceLock::new(),
        driver,
    };
    Ok(Opened { platform, books, backend: Box::new(Arc::new(gpu)) })
}

impl Gpu {
    /// Lets `work` enqueue on a lane's stream, in order with the other uses of the arrays.
    fn enqueue(&self, lane: usize, arrays: &dyn Arrays, work: impl FnOnce(Handle) -> Result<()>) -> Result<()> {
        self.enqueue_marked(lane, arrays, work).1
    }

    /// The same, with the place of the work, even if it fails.
    fn enqueue_marked(
        &self,
        lane: usize,
        arrays: &dyn Arrays,
        work: impl FnOnce(Handle) -> Result<()>,
    ) -> (Mark, Result<()>) {
        let mut lanes = lock(&self.lanes);
        let mut ordered = Ok(());
        arrays.each(&mut |array, writes| {
            if ordered.is_ok() {
                ordered = lanes.order(&self.driver, lane, &lock(&array.usage), writes);
            }
        });
        let stream = lanes.stream(lane);
        drop(lanes);
        let is_ordered = ordered.is_ok();
        let outcome = ordered.and_then(|()| work(stream));
        // The arrays are borrowed, or held by a batch, so nothing that conflicts has come between.
        let mark = lock(&self.lanes).advance(lane);
        if is_ordered {
            arrays.each(&mut |array, writes| lock(&array.usage).note(mark, writes));
        }
        (mark, outcome)
    }

    /// Waits for every lane.
    fn drain(&self) -> Result<()> {
        let streams = lock(&self.lanes).streams();
        streams.into_iter().map(|stream| self.driver.synchronize(stream)).fold(Ok(()), Result::and)
    }

    /// What sets the condition of a loop in a graph, if the driver has those.
    fn condition_setter(&self) -> Option<Grid> {
        let load = || {
            let explain =
                |error: &Error| tracing::info!(device = self.books.name, "a `while` will wait in each round: {error}");
            self.driver.condition_setter().inspect_err(explain).ok()
        };
        self.setter.get_or_init(load).as_ref().map(|setter| setter.1)
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        // Printing can panic, which would abort a thread that is unwinding.
        let _ = catch_unwind(AssertUnwindSafe(|| self.prints.show(self)));
        self.prints.close(self);
        lock(&self.channels).clear();
        let _ = self.drain().and(self.trim(0)).and(self.free_locals());
        self.faults.forget_dropped(|| false);
    }
}

impl Backend for Arc<Gpu> {
    fn allocate(&self, bytes: usize, caller: Caller) -> Result<Memory> {
        Gpu::allocate(self, bytes, caller)
    }

    unsafe fn free(&self, memory: &Memory, owner: Option<Box<dyn Send>>) {
        Gpu::free(self, memory, owner);
    }

    fn release_memory(&self) -> Result<()> {
        self.flush_before(&()).and_then(|()| self.trim(0))
    }

    unsafe fn write(&self, memory: &Memory, fill: &mut dyn FnMut(&mut [u8])) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.upload_first(memory, fill) }
    }

    unsafe fn overwrite(&self, memory: &Memory, fill: &mut dyn FnMut(&mut [u8]), caller: Caller) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.upload(memory, fill, caller) }
    }

    unsafe fn read(&self, memory: &Memory, take: &mut dyn FnMut(&[u8])) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.download(memory, take) }
    }

    unsafe fn start_read(&self, memory: &Memory) -> Result<Box<dyn Reading>> {
        // SAFETY: as the caller promises.
        Ok(Box::new(unsafe { self.start_download(memory) }?))
    }

    unsafe fn copy(&self, to: &Memory, source: &dyn Backend, from: &Memory, caller: Caller) -> Option<Result<()>> {
        let source =
            (source as &dyn Any).downcast_ref::<Self>().filter(|source| self.driver.is_peer(&source.driver))?;
        // SAFETY: as the caller promises.
        Some(unsafe { self.copy_from(to, source, from, caller) })
    }

    fn sync(&self, queue: Option<&Queue>) -> Result<()> {
        self.flush_before(&())?;
        let inspection = Inspection::start(self, queue.map_or(Subject::Device, Subject::Stream))?;
        let stream = queue.map(|queue| lock(&self.lanes).stream(queue.lane));
        stream.map_or_else(|| self.drain(), |stream| self.driver.synchronize(stream))?;
        self.prints.show(self)?;
        inspection.finish(self).and_then(|()| self.tidy())
    }

    fn open_lane(&self) -> Result<usize> {
        self.with_room(Location::caller(), || lock(&self.lanes).open(&self.driver))
    }

    fn close_lane(&self, lane: usize) {
        lock(&self.lanes).close(lane);
    }

    fn mark(&self, queue: Option<&Queue>) -> Result<Option<Box<dyn Marker>>> {
        Ok(Some(Box::new(GpuMarker::new(self, queue)?)))
    }

    fn load(&self, _: &Request, _: &Platform, built: Built) -> Result<Arc<dyn Executable>> {
        Ok(Arc::new(run::GpuKernel::new(self, built)?))
    }

    fn runner(&self) -> Box<dyn Runner> {
        Box::new(Batch::new(self))
    }

    #[cfg(feature = "dlpack")]
    fn export(&self, memory: &Memory) {
        lock(&memory.tracker.usage).is_exported = true;
    }

    #[cfg(feature = "raw")]
    fn lend(&self, memory: &Memory, writes: bool, lane: usize, work: &mut dyn FnMut(usize)) -> Result<()> {
        let array = (&memory.tracker, writes);
        self.flush_before(&array)?;
        self.enqueue(lane, &array, |stream| self.driver.make_current().map(|_current| work(stream.0)))
    }

    fn settle_profile(&self) -> Result<()> {
        self.flush_before(&()).and_then(|()| self.settle_timing())
    }
}
