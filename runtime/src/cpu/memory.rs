//! Host memory for arrays, frames and scratch.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::LocalKey;

use crate::Result;
use crate::error::try_filled;

/// A cache line, which is also the widest vector.
const ALIGN: usize = 64;
/// From this size on, an allocation is compared with the machine's memory.
const LARGE: usize = 1 << 30;

/// From this size on, arrays start at different places in a page. The allocator would start them all
/// at one, and a loop that streams through many would then use one set of the cache.
const STAGGERED: usize = 64 << 10;
const PAGE: usize = 4096;
/// From this size on, an array asks for huge pages.
const HUGE: usize = 4 << 20;

fn slack(bytes: usize) -> usize {
    if bytes < STAGGERED { 2 * ALIGN } else { PAGE + 2 * ALIGN }
}

/// Asking the allocator for [`ALIGN`] would make it write every zero. This lets it map fresh pages,
/// with room to align by hand, to note the offset, and for a word behind an empty array.
fn layout(bytes: usize) -> Option<Layout> {
    Layout::from_size_align(bytes.checked_add(slack(bytes))?, 8).ok()
}

#[cfg(target_os = "linux")]
fn ask_for_huge_pages(start: *mut u8, bytes: usize) {
    let skipped = start.align_offset(64 << 10);
    // SAFETY: the range is inside the allocation, and the advice changes no contents. A refusal loses only speed.
    unsafe { libc::madvise(start.add(skipped).cast(), (bytes - skipped) & !0xffff, libc::MADV_HUGEPAGE) };
}

#[cfg(not(target_os = "linux"))]
fn ask_for_huge_pages(_: *mut u8, _: usize) {}

/// A size that Linux reports.
fn system_bytes(key: &str) -> Option<usize> {
    let text = std::fs::read_to_string("/proc/meminfo").ok()?;
    text.lines()
        .find_map(|line| line.strip_prefix(key)?.trim().strip_suffix(" kB")?.parse::<usize>().ok())
        .map(|kib| kib << 10)
}

/// The machine's memory, or less if the process's container has a limit.
pub(crate) fn physical_bytes() -> Option<usize> {
    let container = std::fs::read_to_string("/sys/fs/cgroup/memory.max").ok().and_then(|text| text.trim().parse().ok());
    system_bytes("MemTotal:").map(|bytes| bytes.min(container.unwrap_or(usize::MAX)))
}

/// The address of zeros, unless there is too little memory.
pub(crate) fn allocate(bytes: usize) -> Option<u64> {
    // Linux may promise more than its memory and swap, and kill the process when it is touched.
    let fits = bytes < LARGE
        || system_bytes("MemTotal:")
            .zip(system_bytes("SwapTotal:"))
            .is_none_or(|(memory, swap)| bytes <= memory + swap);
    // SAFETY: the layout is not empty.
    let start = layout(bytes)
        .filter(|_| fits)
        .map(|layout| unsafe { alloc_zeroed(layout) })
        .filter(|start| !start.is_null())?;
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

pub(crate) fn pointer(address: u64) -> *mut u8 {
    std::ptr::with_exposed_provenance_mut(address as usize)
}

/// # Safety
/// [`allocate`] gave the address for so many bytes, and it is not used again.
pub(crate) unsafe fn free(address: u64, bytes: usize) {
    if let Some(layout) = layout(bytes) {
        // SAFETY: `allocate` left the distance to the start just before the address.
        unsafe { dealloc(pointer(address).sub(pointer(address).cast::<u16>().sub(1).read().into()), layout) };
    }
}

#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Line(#[expect(dead_code, reason = "only kernels read it")] [u8; ALIGN]);

/// Memory that a thread keeps from one launch to the next.
pub(super) type Spare = LocalKey<Cell<Vec<Line>>>;

/// Lends out `bytes` of a thread's spare memory, whose contents are stale.
pub(super) fn with_spare<T>(spare: &'static Spare, bytes: usize, work: impl FnOnce(*mut u8) -> Result<T>) -> Result<T> {
    if bytes == 0 {
        return work(std::ptr::dangling_mut::<Line>().cast());
    }
    let mut lines = spare.try_with(Cell::take).unwrap_or_default();
    if lines.len() < bytes.div_ceil(ALIGN) {
        lines = try_filled(Line([0; ALIGN]), bytes.div_ceil(ALIGN))?;
    }
    let result = work(lines.as_mut_ptr().cast());
    let _ = spare.try_with(|spare| spare.set(lines));
    result
}
