//! The streams of one GPU, and the order between them. A stream is identified by its index here, its `stream_id`.
//!
//! Each array records the stream positions at which it was last written and read. Work on another stream first waits
//! for those positions, through an event that is recorded only then. So streams that share no array cost no extra
//! driver calls. Each stream has a vector clock of what it has already waited for, so that it never waits twice.

use std::sync::Arc;

use smallvec::SmallVec;

use super::driver::{Driver, DriverEvent, DriverStream, Handle};
use super::usage::Usage;
use crate::base::Result;

/// A position in a stream: the point at which `count` pieces of work have been enqueued on it.
#[derive(Clone, Copy)]
pub(super) struct StreamPosition {
    pub stream_id: usize,
    pub count: u64,
}

/// For each stream, the count of its work that is known to come before some point.
pub(super) type VectorClock = Vec<u64>;

struct StreamState {
    stream: DriverStream,
    /// The event through which other streams wait for this one.
    event: DriverEvent,
    /// The work that comes before whatever is next enqueued on this stream.
    clock: VectorClock,
    is_open: bool,
}

/// All the streams of a GPU. Stream 0 is the device's own. A closed stream is kept, and reused by the next `open`.
#[derive(Default)]
pub(super) struct Streams(Vec<StreamState>);

impl Streams {
    /// Opens a stream, and returns its number.
    pub fn open(&mut self, driver: &Arc<Driver>) -> Result<usize> {
        let stream_id = self.0.iter().position(|state| !state.is_open).unwrap_or(self.0.len());
        if stream_id == self.0.len() {
            let stream = DriverStream::new(driver)?;
            let event = DriverEvent::new(driver, false)?;
            self.0.push(StreamState { stream, event, clock: VectorClock::new(), is_open: true });
            let count = self.0.len();
            self.0.iter_mut().for_each(|state| state.clock.resize(count, 0));
        }
        self.0[stream_id].is_open = true;
        Ok(stream_id)
    }

    pub fn close(&mut self, stream_id: usize) {
        self.0[stream_id].is_open = false;
    }

    /// Returns the driver's handle of a stream.
    pub fn handle(&self, stream_id: usize) -> Handle {
        self.0[stream_id].stream.handle()
    }

    /// Returns the handles of all streams. That includes the closed ones, which may still have work.
    pub fn handles(&self) -> SmallVec<[Handle; 8]> {
        self.0.iter().map(|state| state.stream.handle()).collect()
    }

    pub fn clock(&self, stream_id: usize) -> &VectorClock {
        &self.0[stream_id].clock
    }

    /// Returns whether the work that is next enqueued on a stream comes after `position`.
    pub fn is_after(&self, stream_id: usize, position: StreamPosition) -> bool {
        stream_id == position.stream_id || self.clock(stream_id)[position.stream_id] >= position.count
    }

    /// Notes that a stream has been made to wait for an event that was recorded at `clock`.
    pub fn learn(&mut self, stream_id: usize, clock: &VectorClock) {
        self.0[stream_id].clock.iter_mut().zip(clock).for_each(|(own, &other)| *own = other.max(*own));
    }

    /// Makes a stream wait for the work that must come before it reads some memory, or writes it if `writes`.
    pub fn order(&mut self, driver: &Driver, stream_id: usize, usage: &Usage, writes: bool) -> Result<()> {
        for &position in usage.writer.iter().chain(usage.readers.iter().filter(|_| writes)) {
            if !self.is_after(stream_id, position) {
                let other = &mut self.0[position.stream_id];
                other.event.record(other.stream.handle())?;
                driver.follow(self.handle(stream_id), &self.0[position.stream_id].event)?;
                let clock = std::mem::take(&mut self.0[position.stream_id].clock);
                self.learn(stream_id, &clock);
                self.0[position.stream_id].clock = clock;
            }
        }
        Ok(())
    }

    /// Counts the work that has just been enqueued on a stream, and returns its position.
    pub fn advance(&mut self, stream_id: usize) -> StreamPosition {
        self.0[stream_id].clock[stream_id] += 1;
        StreamPosition { stream_id, count: self.clock(stream_id)[stream_id] }
    }
}
