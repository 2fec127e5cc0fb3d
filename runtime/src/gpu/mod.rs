//! GPUs, over either driver. A launch only enqueues, so a fault is found by the next wait.
//!
//! Locks are taken in this order: the log, a channel's workspace, the kernels that stamps name, the channels, a
//! channel's watch, the lanes, an array's usage. The lanes are never locked during a launch or a wait.

mod channel;
mod driver;
mod faults;
mod fence;
mod lanes;
mod memory;
mod prints;
mod replay;
mod run;
mod script;
mod staging;
mod timing;
mod transfer;

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock};

use self::channel::Channel;
use self::driver::{Driver, Grid, Handle, Module};
use self::faults::{Faults, Inspection, Subject};
use self::fence::{Fences, GpuMarker};
pub(crate) use self::lanes::Usage;
use self::lanes::{Lanes, Mark};
use self::prints::Prints;
use self::replay::{GpuReplayer, Instances};
use self::staging::Staging;
use self::timing::Timing;
use crate::backend::{Backend, Executable, Marker, Memory, Opened, Queue, Reading, Replayer};
use crate::books::Books;
use crate::build::{Built, Request};
use crate::limits::Platform;
use crate::sharing::Arrays;
use crate::spec::Spec;
use crate::waits::Caller;
use crate::{Error, Result, lock};

struct Gpu {
    books: Arc<Books>,
    lanes: Mutex<Lanes>,
    channels: Mutex<Vec<Arc<Channel>>>,
    faults: Faults,
    prints: Prints,
    fences: Arc<Fences>,
    staging: Arc<Staging>,
    timing: Timing,
    /// The code of dropped kernels, and the owners of dropped arrays, which work may still be using.
    retired: Mutex<Vec<Box<dyn Send>>>,
    setter: OnceLock<Option<(Module, Grid)>>,
    driver: Arc<Driver>,
}

pub(crate) fn open(spec: &Spec) -> Result<Opened> {
    let (kind, number) = (&spec.name, spec.selector.as_deref().unwrap_or("0"));
    let ordinal = number.parse().map_err(|_| {
        Error::invalid(format!("`{kind}:` needs the number of a GPU, such as `{kind}:0`, not `{number}`"))
    })?;
    let device = format!("{kind}:{ordinal}");
    let unavailable = |reason| Error::Unavailable { device: device.clone(), reason };
    let driver = Arc::new(Driver::open(kind, ordinal).map_err(unavailable)?);
    let (target, limits) = (driver.facts.target, driver.facts.limits);
    let platform =
        Platform { limits, ordinal: Some(ordinal), ..Platform::gpu(format!("{device} ({})", target.name), target) }
            .with_options(spec, limits.shared_bytes)?;
    let (books, mut lanes) = (Books::new(&platform.name, spec, || Some(driver.facts.memory_bytes))?, Lanes::default());
    lanes.open(&driver).map_err(|error| unavailable(error.to_string()))?;
    let fences = Fences::new(&driver, false);
    let gpu = Gpu {
        books: books.clone(),
        lanes: Mutex::new(lanes),
        channels: Mutex::default(),
        faults: Faults::new(),
        prints: Prints::default(),
        staging: Staging::new(&driver, &fences),
        fences,
        timing: Timing::new(&driver),
        retired: Mutex::default(),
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
        let (mut lanes, mut ordered) = (lock(&self.lanes), Ok(()));
        arrays.each(&mut |array, writes| {
            if ordered.is_ok() {
                ordered = lanes.order(&self.driver, lane, &lock(&array.usage), writes);
            }
        });
        let stream = lanes.stream(lane);
        drop(lanes);
        let is_ordered = ordered.is_ok();
        let outcome = ordered.and_then(|()| work(stream));
        // The arrays are borrowed, or claimed, so nothing that conflicts has come between.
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
        let _ = self.drain().and(self.trim(0));
    }
}

impl Backend for Arc<Gpu> {
    fn allocate(&self, bytes: usize, caller: Caller) -> Result<Memory> {
        self.zeroed(bytes, None, caller)
    }

    unsafe fn free(&self, memory: &Memory) {
        self.books.heap.keep(memory);
    }

    fn release_memory(&self) -> Result<()> {
        self.trim(0)
    }

    unsafe fn write(&self, memory: &Memory, fill: &mut dyn FnMut(&mut [u8])) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.upload(memory, fill) }
    }

    unsafe fn read(&self, memory: &Memory, take: &mut dyn FnMut(&[u8])) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.download(memory, take) }
    }

    unsafe fn start_read(&self, memory: &Memory) -> Result<Box<dyn Reading>> {
        // SAFETY: as the caller promises.
        Ok(Box::new(unsafe { self.start_download(memory) }?))
    }

    unsafe fn copy(&self, to: &Memory, source: &dyn Backend, from: &Memory) -> Option<Result<()>> {
        let source =
            (source as &dyn Any).downcast_ref::<Self>().filter(|source| self.driver.is_peer(&source.driver))?;
        // SAFETY: as the caller promises.
        Some(unsafe { self.copy_from(to, source, from) })
    }

    fn sync(&self, queue: Option<&Queue>) -> Result<()> {
        let inspection = Inspection::start(self, queue.map_or(Subject::Device, Subject::Stream))?;
        let stream = queue.map(|queue| lock(&self.lanes).stream(queue.lane));
        stream.map_or_else(|| self.drain(), |stream| self.driver.synchronize(stream))?;
        self.prints.show(self)?;
        inspection.finish(self).and_then(|()| self.tidy())
    }

    fn open_lane(&self) -> Result<usize> {
        lock(&self.lanes).open(&self.driver)
    }

    fn close_lane(&self, lane: usize) {
        lock(&self.lanes).close(lane);
    }

    fn mark(&self, lane: usize) -> Result<Option<Box<dyn Marker>>> {
        Ok(Some(Box::new(GpuMarker::new(self, lane)?)))
    }

    fn load(&self, _: &Request, _: &Platform, built: Built) -> Result<Arc<dyn Executable>> {
        Ok(Arc::new(run::GpuKernel::new(self, built)?))
    }

    fn replayer(&self) -> Option<Box<dyn Replayer>> {
        Some(Box::new(GpuReplayer { instances: Instances::default(), gpu: self.clone() }))
    }

    fn retire(&self, owner: Box<dyn Send>) {
        lock(&self.retired).push(owner);
    }

    #[cfg(feature = "raw")]
    fn lend(&self, memory: &Memory, writes: bool, lane: usize, work: &mut dyn FnMut(usize)) -> Result<()> {
        self.enqueue(lane, &(&*memory.tracker, writes), |stream| self.driver.make_current().map(|()| work(stream.0)))
    }

    fn settle_profile(&self) -> Result<()> {
        self.settle_timing()
    }
}
