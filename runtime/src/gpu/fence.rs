//! Places in a lane that the host can ask about, on events that are reused.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::{Arc, Mutex, Weak};

use super::Gpu;
use super::channel::{Channel, Needs};
use super::driver::{Driver, DriverEvent, Handle};
use super::lanes::Clock;
use crate::backend::{Marker, Queue};
use crate::waits::Caller;
use crate::{Result, lock};

pub(super) struct Fences {
    driver: Arc<Driver>,
    timed: bool,
    spare: Mutex<Vec<DriverEvent>>,
}

pub(super) struct Fence {
    event: ManuallyDrop<DriverEvent>,
    home: Arc<Fences>,
}

impl Fences {
    pub fn new(driver: &Arc<Driver>, timed: bool) -> Arc<Self> {
        Arc::new(Self { driver: driver.clone(), timed, spare: Mutex::default() })
    }

    /// One at the end of a stream.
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

/// A user's event.
pub(super) struct GpuMarker {
    gpu: Arc<Gpu>,
    fence: Fence,
    clock: Clock,
    /// The channel that it marks, if that has launched, and a stamp that is past its work so far.
    place: Option<(Weak<Channel>, u64)>,
}

impl GpuMarker {
    pub fn new(gpu: &Arc<Gpu>, queue: Option<&Queue>) -> Result<Self> {
        gpu.flush_before(&())?;
        let place = gpu.find_channel(queue).map(|channel| (Arc::downgrade(&channel), gpu.faults.stamps(0).start));
        let lane = queue.map_or(0, |queue| queue.lane);
        let lanes = lock(&gpu.lanes);
        let fence = gpu.fences.at(lanes.stream(lane))?;
        Ok(Self { gpu: gpu.clone(), fence, clock: lanes.clock(lane).clone(), place })
    }
}

impl Marker for GpuMarker {
    fn is_done(&self) -> Result<bool> {
        self.fence.is_done()
    }

    fn wait(&self) -> Result<()> {
        self.fence.wait()
    }

    fn precede(&self, queue: &Queue, caller: Caller) -> Result<()> {
        let gpu = &self.gpu;
        gpu.flush_before(&())?;
        let mut lanes = lock(&gpu.lanes);
        gpu.driver.follow(lanes.stream(queue.lane), &self.fence)?;
        lanes.learn(queue.lane, &self.clock);
        drop(lanes);
        let Some((marked, before)) = &self.place else { return Ok(()) };
        let Some(marked) = marked.upgrade().filter(|marked| !marked.belongs_to(queue)) else { return Ok(()) };
        if !lock(&marked.watch).could_have_faulted(*before) {
            return Ok(());
        }
        gpu.submit(&gpu.origin(Some(queue), caller)?, &(), Needs { can_fault: true, ..Needs::default() }, |turn| {
            gpu.inherit_from(turn.channel, turn.stream, &marked, *before).map(drop)
        })
    }
}
