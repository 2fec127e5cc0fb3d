//! Defines [`Stream`], which lets launches overlap, and [`Event`], which marks a position in a stream.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use crate::backend::{BackendEvent, StreamKey};
use crate::base::{Error, Result, without_gil};
use crate::compile::Kernel;
use crate::launch::{Arguments, Device, Launcher, sealed};

/// A launcher whose kernels can overlap those of the device and of its other streams.
///
/// Launches on one stream run in order. Launches on two are ordered only where they share an array that one of
/// them writes, which needs no event. On the CPU a launch returns when it is done, so streams overlap there if
/// each has a host thread.
pub struct Stream(Arc<Inner>);

/// The state of a stream, which the graphs that run on it share.
struct Inner {
    stream_key: StreamKey,
    device: Device,
}

impl Stream {
    /// Opens a new stream on a device.
    ///
    /// # Errors
    /// If the driver fails.
    pub fn new(device: &Device) -> Result<Self> {
        let stream_key = StreamKey { id: device.backend().open_stream()?, token: Arc::new(()) };
        Ok(Self(Arc::new(Inner { stream_key, device: device.clone() })))
    }

    /// Returns another handle of the same stream.
    pub(crate) fn share(&self) -> Self {
        Self(self.0.clone())
    }

    pub(crate) fn stream_key(&self) -> &StreamKey {
        &self.0.stream_key
    }

    /// Returns the stream's device.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// Waits for the stream's launches so far.
    ///
    /// # Errors
    /// A fault in one of them that has not been reported yet.
    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        let Inner { stream_key, device } = &*self.0;
        let caller = Location::caller();
        without_gil(|| device.statistics().wait("`Stream::sync`", caller, || device.backend().sync(Some(stream_key))))
    }

    /// Marks the end of the stream's launches so far.
    ///
    /// # Errors
    /// If the driver fails.
    pub fn event(&self) -> Result<Event> {
        Event::new(self.device(), Some(self.stream_key()))
    }

    /// Makes the stream's later launches start after an event. If a fault comes before the event, they do not run. The
    /// host does not wait.
    ///
    /// # Errors
    /// If the event is of another device.
    #[track_caller]
    pub fn run_after(&self, event: &Event) -> Result<()> {
        if !event.device.is(self.device()) {
            return Err(Error::invalid(format!(
                "a stream of {} cannot run after an event of another device, {}\nhelp: `Array::copy_from` is ordered on both",
                self.device(),
                event.device
            )));
        }
        let caller = Location::caller();
        event.backend_event.iter().try_for_each(|backend_event| backend_event.order_before(self.stream_key(), caller))
    }
}

/// Closes the stream. Its launches still run, and a fault in them comes back from [`Device::sync`].
impl Drop for Inner {
    fn drop(&mut self) {
        self.device.backend().close_stream(self.stream_key.id);
    }
}

impl Launcher for Stream {}

impl sealed::Launch for Stream {
    fn is_gpu(&self) -> bool {
        self.device().is_gpu()
    }

    fn destination(&self) -> Option<(&Device, Option<&Stream>)> {
        Some((self.device(), Some(self)))
    }

    fn launch(&self, kernel: &Kernel, arguments: &mut Arguments<'_>) -> Result<()> {
        self.device().launch_on(Some(self.stream_key()), kernel, arguments)
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream({})", self.device())
    }
}

/// A position among the launches of a stream or a device. An event reports no faults: the next sync or read does.
pub struct Event {
    backend_event: Option<Box<dyn BackendEvent>>,
    device: Device,
}

impl Event {
    pub(crate) fn new(device: &Device, stream_key: Option<&StreamKey>) -> Result<Self> {
        Ok(Self { backend_event: device.backend().record_event(stream_key)?, device: device.clone() })
    }

    /// Returns whether the launches before the event have ended. It never waits.
    ///
    /// # Errors
    /// If the driver fails.
    pub fn is_done(&self) -> Result<bool> {
        self.backend_event.as_ref().map_or(Ok(true), |backend_event| backend_event.is_done())
    }

    /// Waits for the launches before the event, and for no later ones.
    ///
    /// # Errors
    /// If the driver fails.
    #[track_caller]
    pub fn wait(&self) -> Result<()> {
        let caller = Location::caller();
        let wait = || self.backend_event.iter().try_for_each(|backend_event| backend_event.wait());
        without_gil(|| self.device.statistics().wait("`Event::wait`", caller, wait))
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Event({})", self.device)
    }
}
