//! The driver's calls that allocate and copy memory. Every copy is enqueued on a stream.

use std::ops::Range;
use std::sync::Arc;

use super::{Driver, Handle, Table, VendorDevice};
use crate::base::{Error, Result, lock};

impl Driver {
    /// Allocates device memory and returns its address, or `None` if the device is out of memory.
    pub fn allocate(&self, bytes: usize) -> Result<Option<u64>> {
        self.calls().allocate(bytes)
    }

    /// Frees device memory. No pending work may use it.
    pub unsafe fn free(&self, address: u64) {
        // SAFETY: as the caller promises.
        let _ = unsafe { self.calls().free(address) };
    }

    /// Returns the free device memory on ROCm, which aborts the process when a launch's locals do not fit. Returns
    /// `None` on other drivers, which report an error instead, so that no check is needed.
    pub fn room_for_locals(&self) -> Result<Option<usize>> {
        let Some(table) = self.table().filter(|table| table.api.hip_memory_info.1.is_some()) else { return Ok(None) };
        let mut free = 0;
        let mut total = 0;
        // SAFETY: the pointers are to live integers.
        unsafe { call!(table, hip_memory_info(&raw mut free, &raw mut total)) }?;
        Ok(Some(free))
    }

    /// Enqueues the zeroing of device memory.
    pub unsafe fn clear(&self, address: u64, bytes: usize, stream: Handle) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.calls().clear(address, bytes, stream) }
    }

    /// Enqueues a copy of a part of a pinned buffer to the device.
    pub unsafe fn upload(&self, to: u64, from: &Pinned, part: Range<usize>, stream: Handle) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.calls().upload(to, from.start.add(part.start), part.len(), stream) }
    }

    /// Enqueues a copy from the device to a pinned buffer.
    pub unsafe fn download(&self, to: &mut Pinned, from: u64, bytes: usize, stream: Handle) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.calls().download(to.start, from, bytes, stream) }
    }

    /// Copies from the device to host memory that need not be pinned, and waits for the stream.
    pub unsafe fn read(&self, to: &mut [u8], from: u64, stream: Handle) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.calls().read(to, from, stream) }
    }

    /// Lets this GPU reach the memory of a [peer](Self::is_peer), if the hardware can. Copies between the two work
    /// without that, but go through the host, so a failure here is no error.
    pub fn connect(&self, other: &Arc<Self>) {
        let Some((table, their_table)) = self.table().zip(other.table()) else { return };
        let mut peers = lock(&self.peers);
        if peers.iter().any(|peer| peer.as_ptr() == Arc::as_ptr(other)) {
            return;
        }
        peers.retain(|peer| peer.strong_count() > 0);
        peers.push(Arc::downgrade(other));
        let number = |table: &Table| match &table.vendor {
            VendorDevice::Cuda(context) => context.device,
            &VendorDevice::Hip(device) => device,
        };
        let own = number(table);
        let theirs = number(their_table);
        let mut is_possible = 0;
        // SAFETY: the pointer is to a live integer, and the other's context is retained.
        unsafe {
            if own != theirs && call!(table, can_reach(&raw mut is_possible, own, theirs)).is_ok() && is_possible != 0 {
                let _ = match &their_table.vendor {
                    VendorDevice::Cuda(context) => call!(table, cuda_enable_peer(context.handle, 0)),
                    VendorDevice::Hip(_) => call!(table, hip_enable_peer(theirs, 0)),
                };
            }
        }
    }

    /// Enqueues a copy to this GPU from `source`, which is this GPU or a [peer](Self::is_peer).
    pub unsafe fn copy(&self, to: u64, source: &Self, from: u64, bytes: usize, stream: Handle) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe {
            let Some((table, source)) = self.table().zip(source.table()) else {
                return self.calls().copy(to, from, bytes, stream);
            };
            match (&table.vendor, &source.vendor) {
                (VendorDevice::Cuda(own), VendorDevice::Cuda(other)) if own.handle != other.handle => {
                    call!(table, cuda_copy_peer(to, own.handle, from, other.handle, bytes, stream))
                }
                (&VendorDevice::Hip(own), &VendorDevice::Hip(other)) if own != other => {
                    call!(table, hip_copy_peer(to, own, from, other, bytes, stream))
                }
                _ => self.calls().copy(to, from, bytes, stream),
            }
        }
    }
}

/// Page-locked host memory, which the GPU can copy to and from while the host goes on. It must not be dropped while a
/// copy is pending.
pub(in crate::devices::gpu) struct Pinned {
    driver: Arc<Driver>,
    start: *mut u8,
    pub capacity: usize,
}

// SAFETY: it owns the memory, which any thread may use and free.
unsafe impl Send for Pinned {}
// SAFETY: a shared reference only reads it.
unsafe impl Sync for Pinned {}

impl Pinned {
    /// Allocates `capacity` bytes, which can hold anything.
    pub fn new(driver: &Arc<Driver>, capacity: usize) -> Result<Self> {
        let start = driver
            .calls()
            .allocate_pinned(capacity)?
            .ok_or_else(|| Error::out_of_memory("the host's pinned memory", capacity))?;
        Ok(Self { driver: driver.clone(), start, capacity })
    }

    /// Returns the contents. No pending copy may be using them.
    pub unsafe fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the memory is its own. The driver has mapped it, so each byte has some fixed value.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.capacity) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: the memory is its own.
        let _ = unsafe { self.driver.calls().free_pinned(self.start) };
    }
}
