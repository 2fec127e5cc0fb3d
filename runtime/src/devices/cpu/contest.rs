//! Finds by timing whether a loop is faster in its own stage or in its *rival*, which gives the same results.
//!
//! In a *contest*, the two take turns at the chunks of a launch, so they see the same data and the same machine. Later
//! launches use the winner alone. A simulation's data changes as it runs, so the contest is held again now and then.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::base::lock;

/// The fewest chunks that each side is timed on.
const LEAST_CHUNKS: u32 = 24;
/// How many of a side's slowest chunks are left out, as their threads may have been interrupted.
const OUTLIERS: usize = 2;
/// The most launches between two contests. Until then, each pause is as long as all the launches before it.
const LONGEST_PAUSE: u64 = 256;
/// The launches between the first two contests.
const FIRST_PAUSE: u64 = 16;

/// The times of one side's chunks.
#[derive(Clone, Copy, Default)]
struct Times {
    chunks: u32,
    /// The greatest times, from the greatest down. `rest` is the sum of the others.
    slowest: [Duration; OUTLIERS],
    rest: Duration,
}

impl Times {
    fn add(&mut self, mut time: Duration) {
        for slow in self.slowest.iter_mut() {
            (*slow, time) = (time.max(*slow), time.min(*slow));
        }
        self.chunks += 1;
        self.rest += time;
    }

    /// Returns the mean without the outliers, once there are enough chunks.
    fn mean(&self) -> Option<Duration> {
        (self.chunks >= LEAST_CHUNKS).then(|| self.rest / (self.chunks - OUTLIERS as u32))
    }
}

/// The choice between a loop's two stages.
pub(super) struct Contest {
    /// The numbers of the loop's own stage and of its rival.
    stages: [usize; 2],
    rival_leads: AtomicBool,
    /// How many times the loop has been launched, and the number of the launch at which the next contest starts.
    launches: AtomicU64,
    next: AtomicU64,
    times: Mutex<[Times; 2]>,
}

impl Contest {
    pub fn new(own: usize, rival: usize) -> Self {
        Self {
            stages: [own, rival],
            rival_leads: false.into(),
            launches: 0.into(),
            next: 0.into(),
            times: Mutex::default(),
        }
    }

    fn is_on(&self) -> bool {
        self.launches.load(Relaxed) >= self.next.load(Relaxed)
    }

    /// Has `run` run a chunk, and gives it the number of the stage to use.
    #[inline]
    pub fn run_chunk<T>(&self, chunk: u64, run: impl FnOnce(usize) -> T) -> T {
        if !self.is_on() {
            return run(self.stages[usize::from(self.rival_leads.load(Relaxed))]);
        }
        // Unlike the chunk's own parity, that of its bits falls in step with no pattern in the data.
        let side = (u64::from(chunk.count_ones()) + self.launches.load(Relaxed)) as usize % 2;
        let start = Instant::now();
        let outcome = run(self.stages[side]);
        let time = start.elapsed();
        lock(&self.times)[side].add(time);
        outcome
    }

    /// Counts a launch that has ended, and ends the contest if both sides have been timed enough.
    pub fn end_launch(&self) {
        let was_on = self.is_on();
        let launches = self.launches.fetch_add(1, Relaxed) + 1;
        if !was_on {
            return;
        }
        let mut times = lock(&self.times);
        if let [Some(own), Some(rival)] = times.each_ref().map(Times::mean) {
            self.rival_leads.store(rival < own, Relaxed);
            self.next.store(launches + launches.clamp(FIRST_PAUSE, LONGEST_PAUSE), Relaxed);
            *times = Default::default();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the stages that a launch of 64 chunks uses.
    fn launch(contest: &Contest) -> Vec<usize> {
        let stages = (0..64).map(|chunk| contest.run_chunk(chunk, |stage| stage)).collect();
        contest.end_launch();
        stages
    }

    /// Ends a contest in which every chunk of each side has taken so many milliseconds, except for one that took a second.
    fn decide(contest: &Contest, millis: [u64; 2], interrupted: usize) {
        assert!(contest.is_on());
        let mut times = lock(&contest.times);
        times[interrupted].add(Duration::from_secs(1));
        (0..LEAST_CHUNKS as usize * 2).for_each(|k| times[k % 2].add(Duration::from_millis(millis[k % 2])));
        drop(times);
        contest.end_launch();
    }

    #[test]
    fn a_contest_gives_each_stage_half_of_the_chunks() {
        assert_eq!(launch(&Contest::new(3, 7)).into_iter().filter(|&stage| stage == 7).count(), 32);
    }

    #[test]
    fn the_faster_stage_runs_until_the_next_contest_despite_an_interruption() {
        let contest = Contest::new(3, 7);
        decide(&contest, [2, 1], 1);
        (0..FIRST_PAUSE).for_each(|_| assert_eq!(launch(&contest), [7; 64]));
        decide(&contest, [1, 2], 0);
        assert_eq!(launch(&contest), [3; 64]);
    }
}
