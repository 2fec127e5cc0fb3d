//! Checks that all the ranks make the same call. Otherwise MPI would hang, or mix up arrays.
//!
//! The ranks form a ring, and each sends a description of its call to the next. If any two ranks differ, so do two neighbours.
//! So the check takes one small message for each rank, however many ranks there are.

use std::fmt;

use mpi::request::{LocalScope, Request, WaitGuard};
use mpi::traits::{Communicator, Destination, Source};

use super::World;
use crate::base::Caller;

/// The bytes of a description. The first are a hash of the whole text, and the rest has as much of the text as fits.
const BYTES: usize = 256;
const HASH_BYTES: usize = 16;
/// The tag of descriptions. No other message has it.
const TAG: i32 = 0;

/// A check that has been started.
pub(super) struct Agreement<'a, 's> {
    world: &'a World,
    own: &'a [u8],
    caller: Option<Caller>,
    previous: Option<Request<'a, [u8], &'s LocalScope<'a>>>,
}

fn text(description: &[u8]) -> String {
    String::from_utf8_lossy(&description[HASH_BYTES..]).trim_end_matches('\0').to_owned()
}

impl World {
    /// Starts to compare this rank's `call` with the others', and calls `exchange` meanwhile.
    pub(super) fn agree<R>(
        &self,
        call: fmt::Arguments,
        caller: Option<Caller>,
        exchange: impl FnOnce(&mut Agreement) -> R,
    ) -> R {
        if let Some(error) = self.failure.take() {
            self.abort(error);
        }
        self.calls.set(self.calls.get() + 1);
        let call = call.to_string();
        let mut own = [&blake3::hash(call.as_bytes()).as_bytes()[..HASH_BYTES], call.as_bytes()].concat();
        own.resize(BYTES, 0);
        let mut other = [0; BYTES];
        mpi::request::scope(|scope| {
            let previous = self.ranks.process_at_rank(self.previous_rank());
            let previous = previous.immediate_receive_into_with_tag(scope, &mut other[..], TAG);
            let next = self.ranks.process_at_rank(self.next_rank());
            let _sent = WaitGuard::from(next.immediate_send_with_tag(scope, &own[..], TAG));
            exchange(&mut Agreement { world: self, own: &own, caller, previous: Some(previous) })
        })
    }

    pub(super) fn previous_rank(&self) -> i32 {
        (self.ranks.rank() + self.ranks.size() - 1) % self.ranks.size()
    }

    pub(super) fn next_rank(&self) -> i32 {
        (self.ranks.rank() + 1) % self.ranks.size()
    }
}

impl Agreement<'_, '_> {
    /// Waits for the previous rank, and ends the run if that has made another call.
    pub fn wait(&mut self) {
        if let Some(other) = self.previous.take().map(Request::wait_for_data).filter(|&other| other != self.own) {
            let line = self.caller.map_or(String::new(), |at| format!("\n  --> {}:{}", at.file(), at.line()));
            self.world.abort(format!(
                "the ranks must make the same calls, but this rank is at {}, and rank {} is at {}{line}",
                text(self.own),
                self.world.previous_rank(),
                text(other)
            ));
        }
    }

    /// Returns two tags for messages that are sent before [`wait`](Self::wait). They are unlikely to match those of a rank that
    /// disagrees, and never match those of the last few calls. MPI promises only 15 bits.
    pub fn tags(&self) -> [i32; 2] {
        let call = (self.world.calls.get() % 16) as i32;
        let hash = 1 + i32::from(u16::from_le_bytes([self.own[0], self.own[1]])) % 1023;
        [0, 1].map(|direction| call << 11 | hash << 1 | direction)
    }
}

impl Drop for Agreement<'_, '_> {
    fn drop(&mut self) {
        self.wait();
    }
}
