//! SIMD lanes that are idle must not read past the ends of an array. Here that would stop the process.

use quadrille::prelude::*;
use quadrille::{Layout, Result};

/// A multiple of the size of a page, on every system.
const BYTES: usize = 3 << 16;

/// Returns an array of zeros that has unreadable memory on both sides. It is never unmapped.
fn guarded<T: KernelValue + Copy>(device: &Device) -> Result<Array<T>> {
    // SAFETY: the mapping is new, and nothing but the array uses its middle third. Zeros are valid for the types of this test.
    unsafe {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let mapping = libc::mmap(std::ptr::null_mut(), 3 * BYTES, libc::PROT_NONE, flags, -1, 0);
        assert_ne!(mapping, libc::MAP_FAILED);
        let middle = mapping.byte_add(BYTES);
        assert_eq!(libc::mprotect(middle, BYTES, libc::PROT_READ | libc::PROT_WRITE), 0);
        Array::from_raw(device, middle as u64, [BYTES / size_of::<T>()], Layout::row_major(), ())
    }
}

#[kernel]
fn count_zeros(wanted: &Array<bool>, bytes: &Array<u8>, points: &Array<Vec3>, zeros: &mut Array<u32>) {
    for i in 0..wanted.len() {
        let at = i.wrapping_sub(3);
        if wanted[i] && at < bytes.len() {
            zeros[i] += u32::from(bytes[at] == 0) + u32::from(bytes[bytes.len() - 1 - at] == 0);
        }
        if wanted[i] && at < points.len() {
            zeros[i] += u32::from(points[at] == Vec3::ZERO);
        }
    }
}

#[test]
fn idle_lanes_read_nothing_outside_an_array() -> Result<()> {
    for lanes in [4, 8, 16] {
        let device = Device::open(&format!("cpu,simd=threads,lanes={lanes}"))?;
        let wanted = Array::full(&device, [BYTES + 21], true)?;
        let mut zeros = Array::zeros(&device, wanted.shape())?;
        count_zeros(&device, &wanted, &guarded(&device)?, &guarded(&device)?, &mut zeros)?;
        assert_eq!(zeros.to_vec()?.iter().sum::<u32>() as usize, 2 * BYTES + BYTES / size_of::<Vec3>());
    }
    Ok(())
}
