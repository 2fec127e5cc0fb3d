//! Sends the arguments that do not fit a stage's parameters ahead of it, in launches of the carrier.

use std::ffi::c_void;

use quadrille_codegen::{CARRIED_WORDS, Spilled};

use super::driver::{Driver, Handle};
use crate::Result;

const CARRIED_BYTES: usize = 8 * CARRIED_WORDS;

/// The device memory that they need.
pub(super) fn bytes(spilled: &[Spilled]) -> usize {
    spilled.last().map_or(0, |last| (last.offset + last.bytes).next_multiple_of(CARRIED_BYTES))
}

/// Enqueues their stores. The driver copies a launch's parameters before it returns.
///
/// # Safety
/// `carrier` is that kernel, and `address` has [`bytes`] behind it that no other thread uses.
pub(super) unsafe fn send(
    driver: &impl Driver,
    carrier: Handle,
    spilled: &[Spilled],
    registers: &[u64],
    mut address: u64,
) -> Result<()> {
    for part in spilled.chunk_by(|a, b| a.offset / CARRIED_BYTES == b.offset / CARRIED_BYTES) {
        let mut values = [0u64; 1 + CARRIED_WORDS];
        values[0] = address;
        let image: &mut [u8] = bytemuck::cast_slice_mut(&mut values[1..]);
        for &Spilled { register, offset, bytes } in part {
            image[offset % CARRIED_BYTES..][..bytes]
                .copy_from_slice(&registers[register.index()].to_le_bytes()[..bytes]);
        }
        let mut params = values.each_mut().map(|value| std::ptr::from_mut(value).cast::<c_void>());
        // SAFETY: those are the carrier's parameters, and the caller vouches for the memory.
        unsafe { driver.launch(carrier, 1, 1, 0, &mut params) }?;
        address += CARRIED_BYTES as u64;
    }
    Ok(())
}
