//! Times a GPU's work for the profiler, between pairs of events that are read once they are done.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::GpuBackend;
use super::driver::{Driver, Handle};
use super::fence::{Fence, Fences};
use crate::base::{Result, lock};
use crate::statistics::{Activity, Track};

/// From this many on, the oldest are asked about whenever one is added.
const BACKLOG: usize = 256;

struct Span {
    activity: Activity,
    stream_id: usize,
    fences: [Fence; 2],
}

pub(super) struct Timing {
    fences: Arc<Fences>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// One moment, by the GPU's clock and by the host's.
    origin: Option<(Fence, Instant)>,
    spans: VecDeque<Span>,
}

impl Timing {
    pub fn new(driver: &Arc<Driver>) -> Self {
        Self { fences: Fences::new(driver, true), state: Mutex::default() }
    }
}

impl GpuBackend {
    /// Runs `enqueue`, and times the work that it enqueues if a profiler is on.
    pub fn timed(
        &self,
        stream_id: usize,
        stream: Handle,
        activity: impl FnOnce() -> Activity,
        enqueue: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        if !self.statistics.timeline.is_on() {
            return enqueue();
        }
        let start = self.timing.fences.at(stream)?;
        enqueue()?;
        let span = Span { activity: activity(), stream_id, fences: [start, self.timing.fences.at(stream)?] };
        let mut state = lock(&self.timing.state);
        state.spans.push_back(span);
        self.report_spans(&mut state, BACKLOG)
    }

    /// Reports the oldest spans that are done, until `left` are left.
    fn report_spans(&self, state: &mut State, left: usize) -> Result<()> {
        while let Some((origin, time)) = state.origin.as_ref().filter(|_| state.spans.len() > left)
            && state.spans[0].fences[1].is_done()?
            && let Some(Span { activity, stream_id, fences: [start, end] }) = state.spans.pop_front()
        {
            let [offset, duration] = [start.since(origin)?, end.since(&start)?].map(Duration::try_from_secs_f64);
            self.statistics.timeline.add(
                activity,
                Track::Stream(stream_id),
                *time + offset.unwrap_or_default(),
                duration.unwrap_or_default(),
            );
        }
        Ok(())
    }

    /// Waits for all work, reports it, and sets the two clocks side by side again.
    pub fn settle_timing(&self) -> Result<()> {
        self.drain()?;
        let stream = lock(&self.streams).handle(0);
        let mut state = lock(&self.timing.state);
        state.spans.iter().try_for_each(|span| span.fences[1].wait())?;
        self.report_spans(&mut state, 0)?;
        let origin = self.timing.fences.at(stream)?;
        origin.wait().map(|()| state.origin = Some((origin, Instant::now())))
    }
}
