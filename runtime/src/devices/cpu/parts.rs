//! Deals the chunks of a loop into fixed *parts*, so that each part's updates of floats always come in the same order.
//!
//! A part's chunks must run one after another, so no thread can help with another's part. Two things keep the threads
//! busy all the same:
//!
//! - A part has several stretches of chunks, which zigzag across the loop. So the parts hold about equal work, even if
//!   the iterations get longer and longer.
//! - The parts come in pairs. If one thread of a pair gets ahead, because its core is faster or less busy, the two
//!   exchange parts. Which thread runs a chunk never changes a result.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::pool::spin_until;
use crate::base::lock;

/// The stretches of each part.
const STRETCHES: u64 = 4;
/// The *steps* of each stretch, in a loop that is long enough. Threads exchange parts only between steps.
const STEPS: u64 = 16;
/// The least chunks in a step of such a loop.
const STEP_CHUNKS: u64 = 2;
/// A thread asks for an exchange once it has gained this many steps.
const LEAD: u64 = 4;
/// The most pairs that exchange parts.
const PAIRS: usize = 32;

#[derive(Default)]
struct Pair {
    /// The steps that each part has finished.
    done: [u64; 2],
    /// The first part of the thread that is waiting for an exchange, if one is.
    asker: Option<usize>,
}

/// The parts of one loop.
pub(super) struct Parts {
    chunks: u64,
    count: usize,
    /// The steps of a stretch.
    steps: u64,
    /// The first part that no thread has taken.
    next: AtomicUsize,
    pairs: [Mutex<Pair>; PAIRS],
}

impl Parts {
    pub fn new(chunks: u64, count: usize) -> Self {
        let steps = (chunks / (count as u64 * STRETCHES * STEP_CHUNKS)).clamp(1, STEPS);
        Self { chunks, count, steps, next: AtomicUsize::new(0), pairs: Default::default() }
    }

    /// Returns the chunks of one step of a part.
    fn chunks_of(&self, part: usize, step: u64) -> Range<u64> {
        let sweep = step / self.steps;
        let place = if sweep.is_multiple_of(2) { part } else { self.count - 1 - part };
        let number = (sweep * self.count as u64 + place as u64) * self.steps + step % self.steps;
        let edge = |number: u64| self.chunks * number / (self.count as u64 * STRETCHES * self.steps);
        edge(number)..edge(number + 1)
    }

    /// Takes parts until none is left, and calls `run` with each step's part and chunks.
    pub fn take_all(&self, mut run: impl FnMut(usize, Range<u64>)) {
        let len = STRETCHES * self.steps;
        while let first = self.next.fetch_add(1, Relaxed)
            && first < self.count
        {
            let pair = self.pairs.get(first / 2).filter(|_| len > 2 * LEAD);
            let mut holder = Holder { first, part: first, done: 0, head_start: 0 };
            while holder.done < len {
                run(holder.part, self.chunks_of(holder.part, holder.done));
                holder.done += 1;
                pair.into_iter().for_each(|pair| holder.compare(pair, len));
            }
        }
    }
}

/// A thread's hold on a part of a pair.
struct Holder {
    /// The part that it began with, which tells it from the other holder.
    first: usize,
    part: usize,
    done: u64,
    /// The lead that it has not gained by its own speed, or for which it has asked in vain.
    head_start: u64,
}

impl Holder {
    /// Reports a finished step, and exchanges parts if one of the two holders is ahead. A part has `len` steps.
    fn compare(&mut self, pair: &Mutex<Pair>, len: u64) {
        let mut state = lock(pair);
        state.done[self.part % 2] = self.done;
        let theirs = state.done[1 - self.part % 2];
        if state.asker.take().is_some() {
            return self.exchange(theirs);
        }
        // A part that has finished no step may have no thread yet.
        if theirs == 0 || self.done < theirs + self.head_start + LEAD || self.done == len {
            return;
        }
        state.asker = Some(self.first);
        drop(state);
        spin_until(|| pair.try_lock().is_ok_and(|state| state.asker != Some(self.first)));
        // The other holder has stopped where it was asked, so its count is final.
        let mut state = lock(pair);
        match state.asker.take_if(|asker| *asker == self.first) {
            Some(_) => self.head_start = self.done - theirs,
            None => self.exchange(state.done[1 - self.part % 2]),
        }
    }

    /// Takes the other part of the pair, which has finished `done` steps.
    fn exchange(&mut self, done: u64) {
        self.head_start = done.saturating_sub(self.done);
        self.part ^= 1;
        self.done = done;
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// Returns the chunks of each part in the order in which they ran, on threads that take so long for each step.
    fn order(chunks: u64, count: usize, microseconds: &[u64]) -> Vec<Vec<u64>> {
        let parts = Parts::new(chunks, count);
        let ran: Vec<Mutex<Vec<u64>>> = (0..count).map(|_| Mutex::default()).collect();
        let work = |time: u64| {
            parts.take_all(|part, chunks| {
                let mut ran = ran[part].try_lock().expect("one thread runs a part at a time");
                let start = std::time::Instant::now();
                while start.elapsed() < Duration::from_micros(time) {}
                ran.extend(chunks);
            });
        };
        std::thread::scope(|scope| microseconds.iter().for_each(|&time| drop(scope.spawn(move || work(time)))));
        ran.into_iter().map(|ran| ran.into_inner().unwrap()).collect()
    }

    #[test]
    fn the_speed_of_the_threads_never_changes_a_part() {
        for (chunks, count) in [(512, 2), (300, 3), (5, 4), (512, 12)] {
            let alone = order(chunks, count, &[0]);
            let mut all = alone.concat();
            all.sort_unstable();
            assert_eq!(all, Vec::from_iter(0..chunks));
            for times in [&[20, 60][..], &[60, 10], &[5, 40, 20]].repeat(10) {
                assert_eq!(order(chunks, count, times), alone);
            }
        }
    }
}
