//! Events, which mark a place in a stream.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use crate::gpu::Gpu;
use crate::machine::{Handle, Machine, Position, Work, dead, new_handle};
use crate::status::{Failure, INVALID_HANDLE, NOT_READY, Result};

const DISABLE_TIMING: u32 = 2;

#[derive(Default)]
pub(crate) struct Event {
    gpu: i32,
    timed: bool,
    /// Where it was last recorded, and when the stream got there.
    recorded: Option<(Position, Arc<OnceLock<Instant>>)>,
    /// Whether it has been found unfinished since.
    asked: bool,
}

impl<G: Gpu> Machine<G> {
    fn event(&mut self, event: Handle) -> Result<&mut Event> {
        self.events.get_mut(&event).ok_or_else(|| dead("event"))
    }

    /// Makes an event.
    pub fn create_event(&mut self, gpu: i32, flags: u32) -> Handle {
        let handle = new_handle();
        self.events.insert(handle, Event { gpu, timed: flags & DISABLE_TIMING == 0, ..Event::default() });
        handle
    }

    /// Streams that wait for it go on doing so.
    pub fn destroy_event(&mut self, event: Handle) -> Result<()> {
        self.events.remove(&event).map(drop).ok_or_else(|| dead("event"))
    }

    /// Moves an event to the end of a stream of its own device.
    pub fn record(&mut self, gpu: i32, event: Handle, stream: Handle) -> Result<()> {
        if self.event(event)?.gpu != gpu {
            return Err(dead("event"));
        }
        let time = Arc::<OnceLock<Instant>>::default();
        let position = self.enqueue(gpu, stream, Work::Stamp(time.clone()))?;
        let event = self.event(event)?;
        event.recorded = Some((position, time));
        event.asked = false;
        Ok(())
    }

    /// Orders a stream's later work after an event of any device.
    pub fn wait_event(&mut self, gpu: i32, stream: Handle, event: Handle) -> Result<()> {
        let Some((position, _)) = self.event(event)?.recorded else { return Ok(()) };
        self.enqueue(gpu, stream, Work::Wait(position)).map(drop)
    }

    /// Waits for an event.
    pub fn synchronize_event(&mut self, event: Handle) -> Result<()> {
        let &mut Event { gpu, recorded: Some((position, _)), .. } = self.event(event)? else { return Ok(()) };
        self.wait(gpu, position)
    }

    /// Work that has not run is not ready the first time that it is asked about, and has run by the second.
    pub fn query(&mut self, event: Handle) -> Result<()> {
        let Event { gpu, recorded: Some((position, time)), asked, .. } = self.event(event)? else { return Ok(()) };
        if time.get().is_none() && !std::mem::replace(asked, true) {
            return Err(Failure::new(NOT_READY, ""));
        }
        let gpu = *gpu;
        let position = *position;
        self.run_until(position);
        self.gpu(gpu).map(drop)
    }

    /// The milliseconds of the host's time between two events.
    pub fn elapsed(&mut self, start: Handle, end: Handle) -> Result<f32> {
        let mut time = |event| match self.event(event)? {
            Event { timed: true, recorded: Some((_, time)), .. } => {
                time.get().copied().ok_or(Failure::new(NOT_READY, ""))
            }
            _ => Err(Failure::new(INVALID_HANDLE, "the event is not timed, or not recorded")),
        };
        let start = time(start)?;
        let end = time(end)?;
        Ok(1e3
            * (end.saturating_duration_since(start).as_secs_f32() - start.saturating_duration_since(end).as_secs_f32()))
    }
}
