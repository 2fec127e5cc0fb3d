//! Access from one device to another's memory. Without it, a copy between the two goes through the host.

use std::collections::BTreeSet;

use crate::gpu::Gpu;
use crate::machine::Machine;
use crate::status::{Failure, Result};

const ALREADY_ENABLED: u32 = 704;

pub(crate) struct Peers {
    /// Each device, with another whose memory it can reach.
    enabled: BTreeSet<(i32, i32)>,
    copies_through_host: u64,
}

impl Peers {
    pub const fn new() -> Self {
        Self { enabled: BTreeSet::new(), copies_through_host: 0 }
    }

    pub fn note_copy(&mut self, to: i32, from: i32) {
        self.copies_through_host += u64::from(to != from && !self.enabled.contains(&(to, from)));
    }
}

impl<G: Gpu> Machine<G> {
    /// Lets a device reach the memory of another. To do so twice is an error.
    pub fn enable_peer(&mut self, gpu: i32, peer: i32) -> Result<()> {
        let is_new = self.peers.enabled.insert((gpu, peer));
        if is_new { Ok(()) } else { Err(Failure::new(ALREADY_ENABLED, "peer access is already enabled")) }
    }

    /// How many copies between two devices have gone through the host.
    pub fn copies_through_host(&self) -> u64 {
        self.peers.copies_through_host
    }
}
