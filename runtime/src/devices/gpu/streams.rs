//! The streams of one GPU, and the order between them.
//!
//! Each array notes where it was last written and read. Work on another lane first waits for that place, through
//! an event that is recorded only then, so independent lanes cost no driver calls.

use std::sync::Arc;

use smallvec::SmallVec;

use super::driver::{Driver, DriverEvent, DriverStream, Handle};
use super::usage::Usage;
use crate::base::Result;

/// A lane, and how much of its work.
#[derive(Clone, Copy)]
pub(super) struct StreamPosition {
    pub stream_id: usize,
    pub count: u64,
}

/// For each lane, how much of its work is known to come first.
pub(super) type VectorClock = Vec<u64>;

struct StreamState {
    stream: DriverStream,
    /// For other lanes to wait for.
    event: DriverEvent,
    clock: VectorClock,
    is_open: bool,
}

/// Lane 0 is the device's own. One that is closed keeps its stream, for the next that is opened.
#[derive(Default)]
pub(super) struct Streams(Vec<StreamState>);

impl Streams {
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

    pub fn handle(&self, stream_id: usize) -> Handle {
        self.0[stream_id].stream.handle()
    }

    pub fn handles(&self) -> SmallVec<[Handle; 8]> {
        self.0.iter().map(|state| state.stream.handle()).collect()
    }

    pub fn clock(&self, stream_id: usize) -> &VectorClock {
        &self.0[stream_id].clock
    }

    /// Whether the work that is next enqueued on `lane` comes after `mark`.
    pub fn is_after(&self, stream_id: usize, position: StreamPosition) -> bool {
        stream_id == position.stream_id || self.clock(stream_id)[position.stream_id] >= position.count
    }

    /// Notes that a lane has been made to wait for an event that was recorded at this clock.
    pub fn learn(&mut self, stream_id: usize, clock: &VectorClock) {
        self.0[stream_id].clock.iter_mut().zip(clock).for_each(|(own, &other)| *own = other.max(*own));
    }

    /// Makes a lane wait for the work that must come before it reads or writes some memory.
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

    /// The place of the work that has just been enqueued.
    pub fn advance(&mut self, stream_id: usize) -> StreamPosition {
        self.0[stream_id].clock[stream_id] += 1;
        StreamPosition { stream_id, count: self.clock(stream_id)[stream_id] }
    }
}
