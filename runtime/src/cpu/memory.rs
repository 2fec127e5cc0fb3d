//! Host memory for arrays, frames and scratch.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::LocalKey;

use crate::backend::Memory;
use crate::error::try_filled;
use crate::{Error, Result};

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

/// Memory and swap together. Linux may promise more, and kill the process when it is touched.
fn machine_bytes() -> Option<usize> {
    let text = std::fs::read_to_string("/proc/meminfo").ok()?;
    let kib =
        |key| text.lines().find_map(|line| line.strip_prefix(key)?.trim().strip_suffix(" kB")?.parse::<usize>().ok());
    Some((kib("MemTotal:")? + kib("SwapTotal:")?) << 10)
}

pub(crate) fn allocate(bytes: usize) -> Result<Memory> {
    let fits = bytes < LARGE || machine_bytes().is_none_or(|total| bytes <= total);
    // SAFETY: the layout is not empty.
    let start =
        layout(bytes).filter(|_| fits).map(|layout| unsafe { alloc_zeroed(layout) }).filter(|start| !start.is_null());
    let start = start.ok_or_else(|| Error::OutOfMemory { device: "cpu".to_owned(), requested: bytes })?;
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let stagger = if bytes < STAGGERED { 0 } else { COUNT.fetch_add(1, Relaxed).wrapping_mul(17 * ALIGN) % PAGE };
    let skipped = ALIGN - start.addr() % ALIGN + stagger;
    if bytes >= HUGE {
        ask_for_huge_pages(start, bytes);
    }
    // SAFETY: the start is aligned to 8, so `skipped` is at least that, and it is within the slack.
    unsafe { start.add(skipped).cast::<u16>().sub(1).write(skipped as u16) };
    Ok(Memory { address: (start.expose_provenance() + skipped) as u64, bytes, writers: Vec::new() })
}

pub(crate) fn pointer(memory: &Memory) -> *mut u8 {
    std::ptr::with_exposed_provenance_mut(memory.address as usize)
}

/// # Safety
/// The memory came from [`allocate`], and is not used again.
pub(crate) unsafe fn free(memory: &Memory) {
    if let Some(layout) = layout(memory.bytes) {
        // SAFETY: `allocate` left the distance to the start just before the address.
        unsafe { dealloc(pointer(memory).sub(pointer(memory).cast::<u16>().sub(1).read().into()), layout) };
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
