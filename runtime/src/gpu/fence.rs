//! Places in a lane that the host can ask about, on events that are reused.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use super::Gpu;
use super::driver::{Driver, DriverEvent, Handle};
use super::lanes::Clock;
use crate::backend::Marker;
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
}

impl GpuMarker {
    pub fn new(gpu: &Arc<Gpu>, lane: usize) -> Result<Self> {
        let lanes = lock(&gpu.lanes);
        Ok(Self { gpu: gpu.clone(), fence: gpu.fences.at(lanes.stream(lane))?, clock: lanes.clock(lane).clone() })
    }
}

impl Marker for GpuMarker {
    fn is_done(&self) -> Result<bool> {
        self.fence.is_done()
    }

    fn wait(&self) -> Result<()> {
        self.fence.wait()
    }

    fn precede(&self, lane: usize) -> Result<()> {
        let mut lanes = lock(&self.gpu.lanes);
        self.gpu.driver.follow(lanes.stream(lane), &self.fence).map(|()| lanes.learn(lane, &self.clock))
    }
}
