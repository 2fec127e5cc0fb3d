//! Host memory for arrays, frames and scratch.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::cell::Cell;
use std::thread::LocalKey;

use crate::backend::Memory;
use crate::error::try_filled;
use crate::{Error, Result};

/// A cache line, which is also the widest vector.
const ALIGN: usize = 64;
/// From this size on, an allocation is compared with the machine's memory.
const LARGE: usize = 1 << 30;

/// Asking the allocator for [`ALIGN`] would make it write every zero. This lets it map fresh pages,
/// with room to align by hand, to note the offset, and for a word behind an empty array.
fn layout(bytes: usize) -> Option<Layout> {
    Layout::from_size_align(bytes.checked_add(2 * ALIGN)?, 8).ok()
}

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
    let skipped = ALIGN - start.addr() % ALIGN;
    // SAFETY: `skipped` is from 1 to `ALIGN`, and the allocation is longer than that.
    unsafe { start.add(skipped - 1).write(skipped as u8) };
    Ok(Memory { address: (start.expose_provenance() + skipped) as u64, bytes, writers: Vec::new() })
}

pub(crate) fn pointer(memory: &Memory) -> *mut u8 {
    std::ptr::with_exposed_provenance_mut(memory.address as usize)
}

/// # Safety
/// The memory came from [`allocate`], and is not used again.
pub(crate) unsafe fn free(memory: &Memory) {
    if let Some(layout) = layout(memory.bytes) {
        // SAFETY: `allocate` left the distance to the start in the byte before the address.
        unsafe { dealloc(pointer(memory).sub(pointer(memory).sub(1).read().into()), layout) };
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
