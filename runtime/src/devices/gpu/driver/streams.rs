//! The driver's streams and events. Both drivers refuse a handle that is not theirs, and both let enqueued work outlive
//! its stream or event.

use std::ffi::{c_int, c_uint};
use std::sync::Arc;

use super::{Driver, Handle, Owned};
use crate::base::Result;

/// The flag for a stream that does not synchronise with the null stream, which other libraries use.
const NON_BLOCKING: c_uint = 1;
const DISABLE_TIMING: c_uint = 2;
const NOT_READY: c_int = 600;

/// A stream of the driver, which is destroyed when it is dropped.
pub(in crate::devices::gpu) struct DriverStream(Owned);

impl DriverStream {
    pub fn new(driver: &Arc<Driver>) -> Result<Self> {
        // SAFETY: the two functions make and destroy a stream.
        unsafe { Owned::new(driver, driver.api.destroy_stream, |out| call!(driver, create_stream(out, NON_BLOCKING))) }
            .map(Self)
    }

    pub fn handle(&self) -> Handle {
        self.0.handle
    }
}

impl Driver {
    /// Waits for a stream.
    pub fn synchronize(&self, stream: Handle) -> Result<()> {
        // SAFETY: streams last as long as their device.
        unsafe { call!(self, sync_stream(stream)) }
    }

    /// Waits for every stream of the GPU in this process, those of other libraries too.
    pub fn synchronize_all(&self) -> Result<()> {
        // SAFETY: the function takes nothing.
        unsafe { call!(self, sync_all()) }
    }

    /// Makes a stream's later work wait for an event, at the position where that was last recorded. The event may be of
    /// this GPU or of a peer.
    pub fn follow(&self, stream: Handle, event: &DriverEvent) -> Result<()> {
        // SAFETY: as above, and the event is borrowed.
        unsafe { call!(self, follow(stream, event.0.handle, 0)) }
    }
}

/// An event of the driver, which is destroyed when it is dropped.
pub(in crate::devices::gpu) struct DriverEvent(Owned);

impl DriverEvent {
    /// Creates an event. Only a `timed` event can measure time, and it costs more to record.
    pub fn new(driver: &Arc<Driver>, timed: bool) -> Result<Self> {
        let flags = if timed { 0 } else { DISABLE_TIMING };
        // SAFETY: the two functions make and destroy an event.
        unsafe { Owned::new(driver, driver.api.destroy_event, |out| call!(driver, create_event(out, flags))) }.map(Self)
    }

    /// Moves the event to the current end of a stream.
    pub fn record(&self, stream: Handle) -> Result<()> {
        // SAFETY: streams last as long as their device.
        unsafe { call!(self.0.driver, record(self.0.handle, stream)) }
    }

    pub fn is_done(&self) -> Result<bool> {
        // SAFETY: the event is live.
        unsafe { call!(self.0.driver, query(self.0.handle), or NOT_READY) }
    }

    pub fn wait(&self) -> Result<()> {
        // SAFETY: the event is live.
        unsafe { call!(self.0.driver, sync_event(self.0.handle)) }
    }

    /// Returns the seconds since an earlier event. Both events must be timed, and done.
    pub fn since(&self, earlier: &Self) -> Result<f64> {
        let mut milliseconds = 0.0;
        // SAFETY: the events are live, and so is the float.
        unsafe { call!(self.0.driver, elapsed(&raw mut milliseconds, earlier.0.handle, self.0.handle)) }?;
        Ok(f64::from(milliseconds) / 1e3)
    }
}
