//! The pinned memory that copies go through, so that they need not wait. It is reused.

use std::collections::{BTreeMap, VecDeque};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::driver::{Driver, Handle, Pinned};
use super::fence::{Fence, Fences};
use crate::base::{Result, lock};
use crate::memory::size_class;

/// A driver pins whole pages.
const LEAST_BYTES: usize = 8 << 10;

/// With the end of the copy that last used it.
pub(super) type Buffer = (Pinned, Option<Fence>);

pub(super) struct Staging {
    driver: Arc<Driver>,
    fences: Arc<Fences>,
    /// By capacity, with those first that are likeliest to be idle.
    spare: Mutex<BTreeMap<usize, VecDeque<Buffer>>>,
}

/// A buffer that is on loan.
pub(super) struct Staged {
    pinned: ManuallyDrop<Pinned>,
    bytes: usize,
    busy: Option<Fence>,
    home: Arc<Staging>,
}

impl Staging {
    pub fn new(driver: &Arc<Driver>, fences: &Arc<Fences>) -> Arc<Self> {
        Arc::new(Self { driver: driver.clone(), fences: fences.clone(), spare: Mutex::default() })
    }

    pub fn take(self: &Arc<Self>, bytes: usize) -> Result<Staged> {
        let capacity = size_class(bytes.max(LEAST_BYTES));
        let is_idle = |(_, busy): &mut Buffer| busy.as_ref().is_none_or(|fence| matches!(fence.is_done(), Ok(true)));
        let idle = lock(&self.spare).get_mut(&capacity).and_then(|buffers| buffers.pop_front_if(is_idle));
        let pinned = idle.map_or_else(|| Pinned::new(&self.driver, capacity), |buffer| Ok(buffer.0))?;
        Ok(Staged { pinned: ManuallyDrop::new(pinned), bytes, busy: None, home: self.clone() })
    }

    /// Takes out the largest until `limit` bytes are left. Their copies must end before they are dropped.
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
    pub fn is_ready(&mut self) -> Result<bool> {
        if self.busy.as_ref().map(|fence| fence.is_done()).transpose()? == Some(true) {
            self.busy = None;
        }
        Ok(self.busy.is_none())
    }

    /// Its contents, after a wait for any copy that uses it.
    pub fn bytes(&mut self) -> Result<&mut [u8]> {
        self.busy.iter().try_for_each(|fence| fence.wait())?;
        self.busy = None;
        // SAFETY: no copy is left.
        Ok(&mut unsafe { self.pinned.bytes() }[..self.bytes])
    }

    /// Enqueues a copy of a part of it to as many bytes of live memory.
    pub unsafe fn upload(&mut self, to: u64, part: Range<usize>, stream: Handle) -> Result<()> {
        // SAFETY: as the caller promises.
        self.copy(stream, |driver, pinned, _| unsafe { driver.upload(to, pinned, part, stream) })
    }

    /// Enqueues a copy to all of it.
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
