//! Allocates zeroed host memory for arrays and workspaces. It does more than Rust's allocator in three ways that make
//! loops faster: it aligns to cache lines, staggers large arrays within a page, and asks for huge pages.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::base::system_bytes;
use crate::memory::Heap;

/// The alignment of every allocation. It is a cache line, which is also the widest vector.
pub(crate) const ALIGN: usize = 64;
/// From this size on, an allocation is checked against the size of the machine's memory.
const LARGE: usize = 1 << 30;

/// From this size on, arrays start at different offsets in a page. The allocator would start them all at the same
/// offset, and a loop that streams through many arrays would then use only one set of the cache.
const STAGGERED: usize = 64 << 10;
const PAGE: usize = 4096;
/// From this size on, memory comes straight from the system and goes back to it. The allocator would keep tens of
/// megabytes for each thread after they are freed.
const MAPPED: usize = 1 << 20;
/// From this size on, an array asks for huge pages.
const HUGE: usize = 4 << 20;

/// Returns how many extra bytes an allocation needs to be aligned and staggered.
fn slack(bytes: usize) -> usize {
    if bytes < STAGGERED { 2 * ALIGN } else { PAGE + 2 * ALIGN }
}

/// Returns the layout to ask the allocator for. Asking for an alignment of [`ALIGN`] would make it write every zero,
/// instead of mapping fresh pages. So the layout has room to align by hand, to store the offset, and for a word behind
/// an empty array.
fn layout(bytes: usize) -> Option<Layout> {
    Layout::from_size_align(bytes.checked_add(slack(bytes))?, 8).ok()
}

/// Allocates zeros for a layout that is not empty. Returns null if that fails.
fn obtain(layout: Layout) -> *mut u8 {
    if layout.size() < MAPPED {
        // SAFETY: the layout is not empty.
        return unsafe { alloc_zeroed(layout) };
    }
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: the system chooses the place, so nothing is mapped over.
    let start = unsafe { libc::mmap(std::ptr::null_mut(), layout.size(), access, kind, -1, 0) };
    if start == libc::MAP_FAILED { std::ptr::null_mut() } else { start.cast() }
}

/// # Safety
/// [`obtain`] gave `start` for this layout, and the memory is not used again.
unsafe fn give_back(start: *mut u8, layout: Layout) {
    if layout.size() < MAPPED {
        // SAFETY: as the caller promises.
        unsafe { dealloc(start, layout) };
    } else {
        // SAFETY: as the caller promises.
        unsafe { libc::munmap(start.cast(), layout.size()) };
    }
}

#[cfg(target_os = "linux")]
fn ask_for_huge_pages(start: *mut u8, bytes: usize) {
    let skipped = start.align_offset(64 << 10);
    // SAFETY: the range is inside the allocation, and the advice changes no contents. A refusal loses only speed.
    unsafe { libc::madvise(start.add(skipped).cast(), (bytes - skipped) & !0xffff, libc::MADV_HUGEPAGE) };
}

#[cfg(not(target_os = "linux"))]
fn ask_for_huge_pages(_: *mut u8, _: usize) {}

/// Allocates `bytes` of zeros and returns their address, or `None` if there is too little memory.
pub(crate) fn allocate(bytes: usize) -> Option<u64> {
    // Linux may promise more than its memory and swap, and kill the process when it is touched.
    let fits = bytes < LARGE
        || system_bytes("MemTotal:")
            .zip(system_bytes("SwapTotal:"))
            .is_none_or(|(memory, swap)| bytes <= memory + swap);
    let start = layout(bytes).filter(|_| fits).map(obtain).filter(|start| !start.is_null())?;
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let stagger = if bytes < STAGGERED { 0 } else { COUNT.fetch_add(1, Relaxed).wrapping_mul(17 * ALIGN) % PAGE };
    let skipped = ALIGN - start.addr() % ALIGN + stagger;
    if bytes >= HUGE {
        ask_for_huge_pages(start, bytes);
    }
    // SAFETY: the start is aligned to 8, so `skipped` is at least that, and it is within the slack.
    unsafe { start.add(skipped).cast::<u16>().sub(1).write(skipped as u16) };
    Some((start.expose_provenance() + skipped) as u64)
}

/// Converts an address in host memory to a pointer.
pub(crate) fn pointer(address: u64) -> *mut u8 {
    std::ptr::with_exposed_provenance_mut(address as usize)
}

/// # Safety
/// [`allocate`] gave the address for so many bytes, and it is not used again.
pub(crate) unsafe fn free(address: u64, bytes: usize) {
    if let Some(layout) = layout(bytes) {
        // SAFETY: `allocate` left the distance to the start just before the address.
        unsafe { give_back(pointer(address).sub(pointer(address).cast::<u16>().sub(1).read().into()), layout) };
    }
}

/// Frees the memory of dropped arrays until `heap` keeps at most `limit` bytes for reuse.
pub(crate) fn trim(heap: &Heap, limit: usize) {
    for (address, capacity) in heap.take_excess(limit) {
        // SAFETY: the heap has given up the memory, which came from `allocate`.
        unsafe { free(address, capacity) };
    }
}

/// Host memory that belongs to no array, and counts towards a device's reserved bytes until it is dropped.
pub(crate) struct Reserved {
    address: u64,
    bytes: usize,
    heap: Arc<Heap>,
}

impl Reserved {
    /// Returns `bytes` of zeros, if the device's cap and the system allow that.
    pub fn new(heap: &Arc<Heap>, bytes: usize) -> Option<Self> {
        let memory = heap.reserve(bytes, |bytes| Ok(allocate(bytes))).ok()??;
        Some(Self { address: memory.address, bytes, heap: heap.clone() })
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Reserved {
    fn drop(&mut self) {
        // SAFETY: the memory came from `allocate`, and is not used again.
        unsafe { free(self.address, self.bytes) };
        self.heap.released(self.bytes);
    }
}
