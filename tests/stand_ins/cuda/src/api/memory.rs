//! Memory, and copies.

use stand_in_common::api::prelude::*;
use stand_in_common::machine::Place::{Device, Host};

use crate::driver::{call_on_device, device_of};

stand_in_common::export_memory! {
    call_on_device: call_on_device,
    allocate: cuMemAlloc_v2,
    free: cuMemFree_v2,
    allocate_pinned: cuMemHostAlloc,
    free_pinned: cuMemFreeHost,
    fill: cuMemsetD8Async,
    upload: cuMemcpyHtoDAsync_v2,
    download: cuMemcpyDtoHAsync_v2,
    copy: cuMemcpyDtoDAsync_v2,
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemsetD8_v2(address: u64, value: u8, size: usize) -> u32 {
    call_on_device("cuMemsetD8", |machine, device| machine.fill(device, 0, address, value, size))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuMemcpyHtoD_v2(to: u64, from: usize, size: usize) -> u32 {
    call_on_device("cuMemcpyHtoD", |machine, device| {
        // SAFETY: as the caller promises.
        unsafe { machine.copy(device, 0, Device(device, to), Host(from), size) }
            .and_then(|()| machine.synchronize(device, 0))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuMemcpyDtoH_v2(to: usize, from: u64, size: usize) -> u32 {
    call_on_device("cuMemcpyDtoH", |machine, device| {
        // SAFETY: as the caller promises.
        unsafe { machine.copy(device, 0, Host(to), Device(device, from), size) }
            .and_then(|()| machine.synchronize(device, 0))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuMemcpyPeerAsync(
    to: u64,
    to_context: Handle,
    from: u64,
    from_context: Handle,
    size: usize,
    stream: Handle,
) -> u32 {
    call_on_device("cuMemcpyPeerAsync", |machine, device| {
        let to = Device(device_of(machine, to_context)?, to);
        let from = Device(device_of(machine, from_context)?, from);
        // SAFETY: as the caller promises.
        unsafe { machine.copy(device, stream, to, from, size) }
    })
}
