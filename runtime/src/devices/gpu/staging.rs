//! A pool of staging buffers in pinned host memory. A copy between the GPU and ordinary host memory would make the host
//! wait, so copies go through these buffers. Pinning is slow, so the buffers are reused.
//!
//! The pool is bounded. A large transfer goes in parts, and a host that runs far ahead of its uploads waits for a buffer.

use std::collections::{BTreeMap, VecDeque};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::driver::{Driver, Handle, Pinned};
use super::fence::{Fence, Fences};
use crate::base::{Result, lock};
use crate::memory::size_class;

/// The size of the smallest buffer. A driver pins whole pages anyway.
const LEAST_BYTES: usize = 8 << 10;
/// The size of the largest buffer of a transfer that goes in parts.
pub(super) const PART_BYTES: usize = 4 << 20;
/// An upload waits once this many buffers of its size are in use, if they also have [`QUEUED_BYTES`] together.
const QUEUED_BUFFERS: usize = 16;
const QUEUED_BYTES: usize = 8 << 20;

/// A buffer, with a fence at the end of the copy that last used it.
pub(super) type Buffer = (Pinned, Option<Fence>);

/// The staging buffers of one GPU that are not on loan.
pub(super) struct Staging {
    driver: Arc<Driver>,
    fences: Arc<Fences>,
    /// The buffers by capacity. In each list, those that are likeliest to be idle come first.
    spare: Mutex<BTreeMap<usize, VecDeque<Buffer>>>,
}

/// A staging buffer that is on loan. It returns to the pool when it is dropped, even if its copy is still pending.
pub(super) struct Staged {
    pinned: ManuallyDrop<Pinned>,
    bytes: usize,
    busy: Option<Fence>,
    home: Arc<Staging>,
}

/// Returns the size of a buffer for `bytes`. The parts of transfers have few sizes, so that the bound on each is small.
fn capacity_for(bytes: usize) -> usize {
    if bytes <= PART_BYTES { bytes.max(LEAST_BYTES).next_power_of_two() } else { size_class(bytes) }
}

fn is_idle((_, busy): &mut Buffer) -> bool {
    busy.as_ref().is_none_or(|fence| matches!(fence.is_done(), Ok(true)))
}

impl Staging {
    pub fn new(driver: &Arc<Driver>, fences: &Arc<Fences>) -> Arc<Self> {
        Arc::new(Self { driver: driver.clone(), fences: fences.clone(), spare: Mutex::default() })
    }

    /// Lends a buffer of `bytes` that no copy is using.
    pub fn take(self: &Arc<Self>, bytes: usize) -> Result<Staged> {
        let capacity = capacity_for(bytes);
        let idle = lock(&self.spare).get_mut(&capacity).and_then(|buffers| buffers.pop_front_if(is_idle));
        let pinned = idle.map_or_else(|| Pinned::new(&self.driver, capacity), |buffer| Ok(buffer.0))?;
        Ok(Staged { pinned: ManuallyDrop::new(pinned), bytes, busy: None, home: self.clone() })
    }

    /// Lends the oldest buffer for `bytes`, with its copy still pending, if the pool should have no more of that size.
    pub fn take_busy(self: &Arc<Self>, bytes: usize) -> Option<Staged> {
        let capacity = capacity_for(bytes);
        let mut spare = lock(&self.spare);
        let buffers =
            spare.get_mut(&capacity).filter(|all| all.len() >= QUEUED_BUFFERS.max(QUEUED_BYTES / capacity))?;
        let (pinned, busy) = buffers.pop_front_if(|oldest| !is_idle(oldest))?;
        Some(Staged { pinned: ManuallyDrop::new(pinned), bytes, busy, home: self.clone() })
    }

    /// Removes the largest buffers until at most `limit` bytes are left. The caller must wait for their copies before
    /// it drops them.
    pub fn take_excess(&self, limit: usize) -> Vec<Buffer> {
        let mut spare = lock(&self.spare);
        let mut excess = Vec::new();
        let mut total: usize = spare.iter().map(|(capacity, buffers)| capacity * buffers.len()).sum();
        for (capacity, buffers) in spare.iter_mut().rev() {
            while total > limit
                && let Some(buffer) = buffers.pop_back()
            {
                total -= capacity;
                excess.push(buffer);
            }
        }
        excess
    }
}

impl Staged {
    /// Returns whether the buffer's last copy has ended. It never waits.
    pub fn is_ready(&mut self) -> Result<bool> {
        if self.busy.as_ref().map(|fence| fence.is_done()).transpose()? == Some(true) {
            self.busy = None;
        }
        Ok(self.busy.is_none())
    }

    /// Waits for any copy that uses the buffer, and returns its contents.
    pub fn bytes(&mut self) -> Result<&mut [u8]> {
        self.busy.iter().try_for_each(|fence| fence.wait())?;
        self.busy = None;
        // SAFETY: no copy is left.
        Ok(&mut unsafe { self.pinned.bytes() }[..self.bytes])
    }

    /// Enqueues a copy of a part of the buffer to `to`, which must have room for it until the copy has run.
    pub unsafe fn upload(&mut self, to: u64, part: Range<usize>, stream: Handle) -> Result<()> {
        // SAFETY: as the caller promises.
        self.copy(stream, |driver, pinned, _| unsafe { driver.upload(to, pinned, part, stream) })
    }

    /// Enqueues a copy that fills the buffer from `from`, which must stay live until the copy has run.
    pub unsafe fn download(&mut self, from: u64, stream: Handle) -> Result<()> {
        // SAFETY: as the caller promises.
        self.copy(stream, |driver, pinned, bytes| unsafe { driver.download(pinned, from, bytes, stream) })
    }

    fn copy(&mut self, stream: Handle, copy: impl FnOnce(&Driver, &mut Pinned, usize) -> Result<()>) -> Result<()> {
        if self.bytes > 0 {
            copy(&self.home.driver, &mut self.pinned, self.bytes)?;
        }
        // With no fence, nothing else would keep the buffer from being reused under the copy.
        self.busy = Some(self.home.fences.at(stream).inspect_err(|_| _ = self.home.driver.synchronize(stream))?);
        Ok(())
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        // SAFETY: it is not used again.
        let pinned = unsafe { ManuallyDrop::take(&mut self.pinned) };
        let mut spare = lock(&self.home.spare);
        let buffers = spare.entry(pinned.capacity).or_default();
        match self.busy.take() {
            None => buffers.push_front((pinned, None)),
            busy => buffers.push_back((pinned, busy)),
        }
    }
}
