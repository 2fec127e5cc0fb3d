//! Deals out the chunks of a loop to threads, with work stealing.
//!
//! Each thread starts on a stretch of chunks of its own. The stretch is the same from one loop to the next, so the
//! thread finds its data in its own cache. When its stretch is done, the thread takes chunks from the others.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The most stretches that a loop is cut into. Further threads share them.
const STRETCHES: usize = 32;

/// The unclaimed chunks of one stretch. It has a cache line to itself, so that threads do not contend.
#[derive(Default)]
#[repr(align(64))]
struct Stretch {
    next: AtomicU64,
    end: u64,
}

/// The chunks of one loop that no thread has claimed yet.
pub(super) struct Claims {
    stretches: [Stretch; STRETCHES],
    /// How many of the stretches are in use.
    used: usize,
    /// A claim takes what is left of a stretch divided by this. Large claims keep memory streaming, and the small ones
    /// at the end balance the load.
    parts: u64,
}

impl Claims {
    /// Divides `chunks` evenly among `threads`.
    pub fn new(chunks: Range<u64>, threads: usize) -> Self {
        let mut stretches = <[Stretch; STRETCHES]>::default();
        let used = threads.min(STRETCHES);
        let edge = |k: usize| chunks.start + (chunks.end - chunks.start) * k as u64 / used as u64;
        for (k, stretch) in stretches[..used].iter_mut().enumerate() {
            *stretch = Stretch { next: edge(k).into(), end: edge(k + 1) };
        }
        Self { stretches, used, parts: 4 * threads.div_ceil(used) as u64 }
    }

    /// Returns the chunks for the thread numbered `worker`, which claims them as it iterates.
    pub fn of(&self, worker: usize) -> impl Iterator<Item = u64> {
        let stretches = (0..self.used).map(move |k| &self.stretches[(worker + k) % self.used]);
        stretches.flat_map(|stretch| std::iter::from_fn(|| self.claim(stretch))).flatten()
    }

    fn claim(&self, Stretch { next, end }: &Stretch) -> Option<Range<u64>> {
        let after = |first: u64| first + ((end - first) / self.parts).max(1);
        let first = next.fetch_update(Relaxed, Relaxed, |first| (first < *end).then(|| after(first))).ok()?;
        Some(first..after(first))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_thread_gets_every_chunk_once_and_its_own_first() {
        for (chunks, threads, worker, first) in [(3..103, 2, 1, 53), (0..5, 8, 7, 4), (0..640, 100, 33, 20)] {
            let mut found: Vec<u64> = Claims::new(chunks.clone(), threads).of(worker).collect();
            assert_eq!(found[0], first);
            found.sort_unstable();
            assert_eq!(found, chunks.collect::<Vec<_>>());
        }
    }
}
