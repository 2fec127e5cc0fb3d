//! Times a GPU's work for the profiler. Each piece of work is put between two events, which are read later, once they
//! are done, so that timing adds no waits.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::GpuBackend;
use super::driver::{Driver, Handle};
use super::fence::{Fence, Fences};
use crate::base::{Result, lock};
use crate::statistics::{Activity, Track};

/// Once more than this many spans are unreported, each new span polls the oldest ones.
const BACKLOG: usize = 256;

/// A piece of work whose time has not been reported yet, with the fences before and after it.
struct Span {
    activity: Activity,
    stream_id: usize,
    fences: [Fence; 2],
}

/// The timing state of one GPU.
pub(super) struct Timing {
    fences: Arc<Fences>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// One moment on both the GPU's clock and the host's, which converts between the two.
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

    /// Reports the oldest spans that are done to the timeline, until only `left` remain.
    fn report_spans(&self, state: &mut State, left: usize) -> Result<()> {
        while let Some((origin, time)) = state.origin.as_ref().filter(|_| state.spans.len() > left)
            && state.spans[0].fences[1].is_done()?
            && let Some(Span { activity, stream_id, fences: [start, end] }) = state.spans.pop_front()
        {
            let offset = Duration::try_from_secs_f64(start.since(origin)?);
            let duration = Duration::try_from_secs_f64(end.since(&start)?);
            self.statistics.timeline.add(
                activity,
                Track::Stream(stream_id),
                *time + offset.unwrap_or_default(),
                duration.unwrap_or_default(),
            );
        }
        Ok(())
    }

    /// Waits for all work, reports its times, and aligns the GPU's clock with the host's again.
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
