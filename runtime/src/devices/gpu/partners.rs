//! Orders our work with that of another library which has the same memory, with no wait on the host.
//!
//! The other library's stream is a *partner* of the memory. We cannot see what that library enqueues. So each of our uses of the
//! memory first waits for all that the partner has so far, and the partner then waits for that use.

use super::GpuBackend;
use super::driver::Handle;
use crate::base::{Result, lock};
use crate::memory::Allocation;

impl GpuBackend {
    /// Makes the later work of each of the `followers` wait for the work so far of each of the `leaders`.
    pub fn order_streams(&self, leaders: &[Handle], followers: &[Handle]) -> Result<()> {
        for &leader in leaders.iter().filter(|_| !followers.is_empty()) {
            let fence = self.fences.at(leader)?;
            followers.iter().try_for_each(|&follower| self.driver.follow(follower, &fence))?;
        }
        Ok(())
    }

    /// Orders all the work so far on some memory, ours and its partners', before all that follows. Returns the stream that has
    /// waited for it.
    pub fn meet_partners(&self, memory: &Allocation) -> Result<usize> {
        let stream_id = memory.tracker.usage().stream_for_write();
        self.enqueue(stream_id, &(&memory.tracker, true), |_| Ok(())).map(|()| stream_id)
    }

    /// Gives some memory a partner, which then comes after our work so far.
    #[cfg(feature = "python")]
    pub fn add_partner(&self, memory: &Allocation, partner: Handle) -> Result<()> {
        let is_done = |own: &mut (super::fence::Fence, _)| matches!(own.0.is_done(), Ok(true));
        while let Some(returned) = { lock(&self.borrowed).pop_front_if(is_done) } {
            drop(returned);
        }
        self.flush_before(&(&memory.tracker, true))?;
        memory.tracker.usage().partners.push(partner);
        self.meet_partners(memory).map(drop).inspect_err(|_| self.forget_partner(memory, partner))
    }

    /// Ends a partnership. The next use of the memory still comes after the partner's work so far.
    #[cfg(feature = "python")]
    pub fn remove_partner(&self, memory: &Allocation, partner: Handle) {
        if self.meet_partners(memory).is_err() {
            memory.tracker.usage().is_exported = true;
        }
        self.forget_partner(memory, partner);
    }

    #[cfg(feature = "python")]
    fn forget_partner(&self, memory: &Allocation, partner: Handle) {
        let partners = &mut memory.tracker.usage().partners;
        let position = partners.iter().position(|own| own.0 == partner.0);
        position.into_iter().for_each(|position| _ = partners.swap_remove(position));
    }

    /// Drops the `owner` of a partner's memory once our work on that has ended. A training loop may never wait for the device,
    /// so each new partner looks for such owners.
    pub fn give_back(&self, memory: &Allocation, owner: Box<dyn Send>) {
        let stream = self.meet_partners(memory).map(|stream_id| lock(&self.streams).handle(stream_id));
        match stream.and_then(|stream| self.fences.at(stream)) {
            Ok(fence) => lock(&self.borrowed).push_back((fence, owner)),
            Err(_) => self.retire(owner),
        }
    }
}
