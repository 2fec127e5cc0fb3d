//! Streams and events. The drivers refuse a handle that is not theirs, and let work outlive either.

use std::ffi::{c_int, c_uint};
use std::sync::Arc;

use super::{Driver, Handle, Owned};
use crate::base::Result;

/// Such a stream does not take turns with the null stream, which other libraries use.
const NON_BLOCKING: c_uint = 1;
const DISABLE_TIMING: c_uint = 2;
const NOT_READY: c_int = 600;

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
    pub fn synchronize(&self, stream: Handle) -> Result<()> {
        // SAFETY: streams last as long as their device.
        unsafe { call!(self, sync_stream(stream)) }
    }

    /// Waits for every stream of the GPU in this process, those of other libraries too.
    pub fn synchronize_all(&self) -> Result<()> {
        // SAFETY: the function takes nothing.
        unsafe { call!(self, sync_all()) }
    }

    /// Orders a stream's later work after where an event, of this GPU or of a peer, is now.
    pub fn follow(&self, stream: Handle, event: &DriverEvent) -> Result<()> {
        // SAFETY: as above, and the event is borrowed.
        unsafe { call!(self, follow(stream, event.0.handle, 0)) }
    }
}

pub(in crate::devices::gpu) struct DriverEvent(Owned);

impl DriverEvent {
    pub fn new(driver: &Arc<Driver>, timed: bool) -> Result<Self> {
        let flags = if timed { 0 } else { DISABLE_TIMING };
        // SAFETY: the two functions make and destroy an event.
        unsafe { Owned::new(driver, driver.api.destroy_event, |out| call!(driver, create_event(out, flags))) }.map(Self)
    }

    /// Moves it to the end of a stream.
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

    /// The seconds since another. Both are timed, and done.
    pub fn since(&self, earlier: &Self) -> Result<f64> {
        let mut milliseconds = 0.0;
        // SAFETY: the events are live, and so is the float.
        unsafe { call!(self.0.driver, elapsed(&raw mut milliseconds, earlier.0.handle, self.0.handle)) }?;
        Ok(f64::from(milliseconds) / 1e3)
    }
}
