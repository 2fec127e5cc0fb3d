//! Memory, and copies.

use stand_in_common::api::prelude::*;
use stand_in_common::machine::Place::Device;

use crate::runtime::{call_on_device, call_unless_faulted};

stand_in_common::export_memory! {
    call_on_device: call_on_device,
    allocate: hipMalloc,
    free: hipFree,
    allocate_pinned: hipHostMalloc,
    free_pinned: hipHostFree,
    fill: hipMemsetD8Async,
    upload: hipMemcpyHtoDAsync,
    download: hipMemcpyDtoHAsync,
    copy: hipMemcpyDtoDAsync,
}

#[unsafe(no_mangle)]
pub extern "C" fn hipMemGetInfo(free: Out<usize>, total: Out<usize>) -> u32 {
    call_unless_faulted("hipMemGetInfo", |device| {
        put(free, || Ok(device.memory.regions.free_bytes())).and(put(total, || Ok(device.config.memory)))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemcpyPeerAsync(
    to: u64,
    to_device: i32,
    from: u64,
    from_device: i32,
    size: usize,
    stream: Handle,
) -> u32 {
    call_on_device("hipMemcpyPeerAsync", |machine, device| {
        // SAFETY: as the caller promises.
        unsafe { machine.copy(device, stream, Device(to_device, to), Device(from_device, from), size) }
    })
}
