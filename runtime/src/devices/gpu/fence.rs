//! Fences, which are positions in a stream that the host can poll or wait for, and the events of users that are built
//! on them. A fence borrows a driver's event from a pool, so that it need not create one.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::{Arc, Mutex, Weak};

use super::GpuBackend;
use super::driver::{Driver, DriverEvent, Handle};
use super::launch_context::{LaunchContext, Requirements};
use super::streams::VectorClock;
use crate::backend::{BackendEvent, StreamKey};
use crate::base::{Caller, Result, lock};

/// A pool of the driver's events.
pub(super) struct Fences {
    driver: Arc<Driver>,
    timed: bool,
    spare: Mutex<Vec<DriverEvent>>,
}

/// An event that has been recorded on a stream. It returns to its pool when it is dropped.
pub(super) struct Fence {
    event: ManuallyDrop<DriverEvent>,
    home: Arc<Fences>,
}

impl Fences {
    pub fn new(driver: &Arc<Driver>, timed: bool) -> Arc<Self> {
        Arc::new(Self { driver: driver.clone(), timed, spare: Mutex::default() })
    }

    /// Returns a fence at the current end of a stream.
    pub fn at(self: &Arc<Self>, stream: Handle) -> Result<Fence> {
        let event = lock(&self.spare).pop().map_or_else(|| DriverEvent::new(&self.driver, self.timed), Ok)?;
        let fence = Fence { event: ManuallyDrop::new(event), home: self.clone() };
        fence.record(stream).map(|()| fence)
    }
}

impl Deref for Fence {
    type Target = DriverEvent;

    fn deref(&self) -> &DriverEvent {
        &self.event
    }
}

impl Drop for Fence {
    fn drop(&mut self) {
        // SAFETY: the event is not used again.
        lock(&self.home.spare).push(unsafe { ManuallyDrop::take(&mut self.event) });
    }
}

/// The GPU's side of a user's `Event`.
pub(super) struct GpuEvent {
    gpu: Arc<GpuBackend>,
    fence: Fence,
    /// The work that is known to come before the event.
    clock: VectorClock,
    /// The launch context that the event marks, if that has had work, and a sequence number past its work so far. A
    /// stream that waits for the event inherits the faults before that number.
    place: Option<(Weak<LaunchContext>, u64)>,
}

impl GpuEvent {
    pub fn new(gpu: &Arc<GpuBackend>, stream_key: Option<&StreamKey>) -> Result<Self> {
        gpu.flush_before(&())?;
        let place = gpu
            .find_context(stream_key)
            .map(|context| (Arc::downgrade(&context), gpu.sequence_numbers.reserve(0).start));
        let stream_id = stream_key.map_or(0, |stream_key| stream_key.id);
        let streams = lock(&gpu.streams);
        let fence = gpu.fences.at(streams.handle(stream_id))?;
        Ok(Self { gpu: gpu.clone(), fence, clock: streams.clock(stream_id).clone(), place })
    }
}

impl BackendEvent for GpuEvent {
    fn is_done(&self) -> Result<bool> {
        self.fence.is_done()
    }

    fn wait(&self) -> Result<()> {
        self.fence.wait()
    }

    fn order_before(&self, stream_key: &StreamKey, caller: Caller) -> Result<()> {
        let gpu = &self.gpu;
        gpu.flush_before(&())?;
        let mut streams = lock(&gpu.streams);
        gpu.driver.follow(streams.handle(stream_key.id), &self.fence)?;
        streams.learn(stream_key.id, &self.clock);
        drop(streams);
        let Some((marked, before)) = &self.place else { return Ok(()) };
        let Some(marked) = marked.upgrade().filter(|marked| !marked.belongs_to(stream_key)) else { return Ok(()) };
        if !lock(&marked.fault_state).could_have_faulted(*before) {
            return Ok(());
        }
        gpu.submit(
            &gpu.origin(Some(stream_key), caller)?,
            &(),
            Requirements { can_fault: true, ..Requirements::default() },
            |submission| gpu.inherit_from(submission.context, submission.stream, &marked, *before).map(drop),
        )
    }
}
