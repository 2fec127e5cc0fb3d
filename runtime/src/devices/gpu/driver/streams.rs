//! The driver's streams and events. Enqueued work may outlive its stream or event.

use std::sync::Arc;

use super::{Driver, Handle, Object, Owned};
use crate::base::Result;

/// A stream of the driver, which is destroyed when it is dropped.
pub(in crate::devices::gpu) struct DriverStream(Owned);

impl DriverStream {
    pub fn new(driver: &Arc<Driver>) -> Result<Self> {
        Ok(Self(Owned::new(driver, Object::Stream, driver.calls().create_stream()?)))
    }

    pub fn handle(&self) -> Handle {
        self.0.handle
    }
}

impl Driver {
    /// Waits for a stream.
    pub fn synchronize(&self, stream: Handle) -> Result<()> {
        self.calls().synchronize(stream)
    }

    /// Waits for every stream of the GPU in this process, those of other libraries too.
    pub fn synchronize_all(&self) -> Result<()> {
        self.calls().synchronize_all()
    }

    /// Makes a stream's later work wait for an event, at the position where that was last recorded. The event may be of
    /// this GPU or of a peer.
    pub fn follow(&self, stream: Handle, event: &DriverEvent) -> Result<()> {
        // SAFETY: streams last as long as their device, and the event is borrowed.
        unsafe { self.calls().follow(stream, event.0.handle) }
    }
}

/// An event of the driver, which is destroyed when it is dropped.
pub(in crate::devices::gpu) struct DriverEvent(Owned);

impl DriverEvent {
    /// Creates an event. Only a `timed` event can measure time, and it costs more to record.
    pub fn new(driver: &Arc<Driver>, timed: bool) -> Result<Self> {
        Ok(Self(Owned::new(driver, Object::Event, driver.calls().create_event(timed)?)))
    }

    /// Moves the event to the current end of a stream.
    pub fn record(&self, stream: Handle) -> Result<()> {
        // SAFETY: streams last as long as their device.
        unsafe { self.0.driver.calls().record(self.0.handle, stream) }
    }

    pub fn is_done(&self) -> Result<bool> {
        // SAFETY: the event is live.
        unsafe { self.0.driver.calls().is_done(self.0.handle) }
    }

    pub fn wait(&self) -> Result<()> {
        // SAFETY: the event is live.
        unsafe { self.0.driver.calls().wait(self.0.handle) }
    }

    /// Returns the seconds since an earlier event. Both events must be timed, and done.
    pub fn since(&self, earlier: &Self) -> Result<f64> {
        // SAFETY: the events are live.
        unsafe { self.0.driver.calls().elapsed(earlier.0.handle, self.0.handle) }
    }
}
