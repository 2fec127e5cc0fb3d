//! The streams of one GPU, and the order between them.
//!
//! Each array notes where it was last written and read. Work on another lane first waits for that place, through
//! an event that is recorded only then, so independent lanes cost no driver calls.

use std::sync::Arc;

use smallvec::SmallVec;

use super::batch::Batch;
use super::driver::{Driver, DriverEvent, DriverStream, Handle};
use super::memory::Dropped;
use super::suspects::Suspect;
use crate::Result;

/// A lane, and how much of its work.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    pub lane: usize,
    pub position: u64,
}

/// The work that touches some memory, and that may not have finished.
#[derive(Default)]
pub(crate) struct Usage {
    writer: Option<Mark>,
    /// One for each lane that has read it since.
    readers: SmallVec<[Mark; 2]>,
    pub(super) suspects: Vec<Suspect>,
    /// The lane of the last launch or copy that used the array, rather than an earlier array in its memory.
    pub(super) last_lane: Option<usize>,
    /// The batches that have work on it still to enqueue, each with whether that may write it.
    pub(super) holders: SmallVec<[(Arc<Batch>, bool); 1]>,
    /// Present if the array has been dropped while it has holders.
    pub(super) dropped: Option<Box<Dropped>>,
    /// Whether another library has had it, whose work is not noted here.
    pub(super) is_exported: bool,
}

impl Usage {
    /// The lane after whose work it can be read.
    pub(super) fn source(&self) -> usize {
        self.writer.map_or(0, |mark| mark.lane)
    }

    /// The lane to overwrite it on, which is one that uses it anyway.
    pub(super) fn home(&self) -> usize {
        self.readers.last().map_or(self.source(), |mark| mark.lane)
    }

    /// Returns a batch that must be flushed before the memory is read or written, other than `except`.
    pub(super) fn holder(&self, except: Option<&Arc<Batch>>, writes: bool) -> Option<Arc<Batch>> {
        let is_other = |batch| except.is_none_or(|own| !Arc::ptr_eq(own, batch));
        self.holders.iter().find(|(batch, is_writer)| (writes || *is_writer) && is_other(batch)).map(|it| it.0.clone())
    }

    pub(super) fn note(&mut self, mark: Mark, writes: bool) {
        self.readers.retain(|reader| !writes && reader.lane != mark.lane);
        if writes { self.writer = Some(mark) } else { self.readers.push(mark) }
    }
}

/// For each lane, how much of its work is known to come first.
pub(super) type Clock = Vec<u64>;

struct Lane {
    stream: DriverStream,
    /// For other lanes to wait for.
    event: DriverEvent,
    clock: Clock,
    is_open: bool,
}

/// Lane 0 is the device's own. One that is closed keeps its stream, for the next that is opened.
#[derive(Default)]
pub(super) struct Lanes(Vec<Lane>);

impl Lanes {
    pub fn open(&mut self, driver: &Arc<Driver>) -> Result<usize> {
        let lane = self.0.iter().position(|lane| !lane.is_open).unwrap_or(self.0.len());
        if lane == self.0.len() {
            let stream = DriverStream::new(driver)?;
            let event = DriverEvent::new(driver, false)?;
            self.0.push(Lane { stream, event, clock: Clock::new(), is_open: true });
            let count = self.0.len();
            self.0.iter_mut().for_each(|lane| lane.clock.resize(count, 0));
        }
        self.0[lane].is_open = true;
        Ok(lane)
    }

    pub fn close(&mut self, lane: usize) {
        self.0[lane].is_open = false;
    }

    pub fn stream(&self, lane: usize) -> Handle {
        self.0[lane].stream.handle()
    }

    pub fn streams(&self) -> SmallVec<[Handle; 8]> {
        self.0.iter().map(|lane| lane.stream.handle()).collect()
    }

    pub fn clock(&self, lane: usize) -> &Clock {
        &self.0[lane].clock
    }

    /// Whether the work that is next enqueued on `lane` comes after `mark`.
    pub fn is_after(&self, lane: usize, mark: Mark) -> bool {
        lane == mark.lane || self.clock(lane)[mark.lane] >= mark.position
    }

    /// Notes that a lane has been made to wait for an event that was recorded at this clock.
    pub fn learn(&mut self, lane: usize, clock: &Clock) {
        self.0[lane].clock.iter_mut().zip(clock).for_each(|(own, &other)| *own = other.max(*own));
    }

    /// Makes a lane wait for the work that must come before it reads or writes some memory.
    pub fn order(&mut self, driver: &Driver, lane: usize, usage: &Usage, writes: bool) -> Result<()> {
        for &mark in usage.writer.iter().chain(usage.readers.iter().filter(|_| writes)) {
            if !self.is_after(lane, mark) {
                let other = &mut self.0[mark.lane];
                other.event.record(other.stream.handle())?;
                driver.follow(self.stream(lane), &self.0[mark.lane].event)?;
                let clock = std::mem::take(&mut self.0[mark.lane].clock);
                self.learn(lane, &clock);
                self.0[mark.lane].clock = clock;
            }
        }
        Ok(())
    }

    /// The place of the work that has just been enqueued.
    pub fn advance(&mut self, lane: usize) -> Mark {
        self.0[lane].clock[lane] += 1;
        Mark { lane, position: self.clock(lane)[lane] }
    }
}
