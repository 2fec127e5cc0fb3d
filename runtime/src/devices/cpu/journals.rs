//! Lets several threads run a loop that accumulates floats, and gives the bits that one thread would.
//!
//! The chunks take turns at the arrays, in order. A thread that starts a chunk before its turn lists the updates in a
//! [`journal`], and replays them when the turn comes. If the journal fills up, the thread waits for its turn there and
//! then. The earliest chunk never waits, so the loop always goes on.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use quadrille_ir::LaunchParam;
use quadrille_ir::schedule::journal;

use super::pool::spin_until;
use crate::base::Error;

/// The least and the most entries of a journal.
const ENTRIES: Range<u64> = 1 << 14..1 << 20;

/// Returns the size of a journal for chunks that are estimated to make so many updates.
pub(super) fn bytes_for(updates: u64) -> usize {
    let entries = updates.saturating_mul(2).clamp(ENTRIES.start, ENTRIES.end).next_power_of_two() as usize;
    (journal::ENTRIES + entries * journal::ENTRY_WORDS) * size_of::<u64>()
}

/// A counter that has a cache line to itself.
#[repr(align(64))]
struct Counter(AtomicU64);

/// The order of one loop's chunks.
pub(super) struct Turns<'a> {
    /// The first chunk that no thread has taken.
    next: Counter,
    /// The chunk whose updates may take effect.
    current: Counter,
    end: u64,
    failure: &'a OnceLock<Error>,
}

/// Is called by a stage whose journal is full.
///
/// # Safety
/// The journal's word [`journal::CONTEXT`] must hold the address of a `&dyn Fn()`.
unsafe extern "C" fn when_full(journal: *const u64) {
    // SAFETY: as the caller promises.
    unsafe { (*std::ptr::with_exposed_provenance::<&dyn Fn()>(journal.add(journal::CONTEXT).read() as usize))() }
}

impl<'a> Turns<'a> {
    pub fn new(chunks: Range<u64>, failure: &'a OnceLock<Error>) -> Self {
        Self { next: Counter(chunks.start.into()), current: Counter(chunks.start.into()), end: chunks.end, failure }
    }

    fn is_turn_of(&self, chunk: u64) -> bool {
        self.current.0.load(Acquire) == chunk
    }

    /// Waits for the turn of `chunk`. Every chunk that has been taken passes its turn on, even after a fault.
    fn wait_for(&self, chunk: u64) {
        while !self.is_turn_of(chunk) && !spin_until(|| self.is_turn_of(chunk)) {
            std::thread::sleep(std::time::Duration::from_micros(50));
        }
    }

    /// Takes chunks until none is left. Without `memory` for a journal, each waits for its turn before it starts.
    ///
    /// `aim` sets whether updates go straight to the arrays. `run` runs a chunk, and `replay` empties the journal.
    pub fn take_all(
        &self,
        launch_params: &mut [u64],
        memory: Option<&mut [u64]>,
        aim: impl Fn(&mut [u64], bool),
        run: impl Fn(&[u64], u64),
        replay: impl Fn(&[u64]),
    ) {
        let journal = memory.map(|words| {
            words[journal::NEXT] = journal::ENTRIES as u64;
            words[journal::END] = words.len() as u64;
            words[journal::WHEN_FULL] = (when_full as *const ()).expose_provenance() as u64;
            words.as_mut_ptr()
        });
        launch_params[LaunchParam::JOURNAL.index()] = journal.map_or(0, |start| start.expose_provenance() as u64);
        while self.failure.get().is_none()
            && let chunk = self.next.0.fetch_add(1, Relaxed)
            && chunk < self.end
        {
            match journal.filter(|_| !self.is_turn_of(chunk)) {
                Some(start) => {
                    aim(launch_params, false);
                    let flush = || {
                        self.wait_for(chunk);
                        replay(launch_params);
                    };
                    let handler: &dyn Fn() = &flush;
                    // SAFETY: the journal has that word. The handler outlasts the chunk, which alone can call it.
                    unsafe { start.add(journal::CONTEXT).write((&raw const handler).expose_provenance() as u64) };
                    run(launch_params, chunk);
                    flush();
                }
                None => {
                    self.wait_for(chunk);
                    aim(launch_params, true);
                    run(launch_params, chunk);
                }
            }
            self.current.0.store(chunk + 1, Release);
        }
    }
}
