//! Memory, and copies.

use stand_in_common::calls::count_wait;
use stand_in_common::machine::Place::{Device, Host};
use stand_in_common::pointers::{Out, put};

use crate::context::Handle;
use crate::driver::{call_in_context, call_on_device, device_of};

#[unsafe(no_mangle)]
pub extern "C" fn cuMemAlloc_v2(address: Out<u64>, size: usize) -> u32 {
    call_in_context("cuMemAlloc", |context| put(address, || context.memory.allocate(size)))
}

/// It does not wait for the work that uses the memory, though a real driver may.
#[unsafe(no_mangle)]
pub extern "C" fn cuMemFree_v2(address: u64) -> u32 {
    count_wait();
    call_in_context("cuMemFree", |context| context.memory.free(address))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemHostAlloc(host: Out<usize>, size: usize, _flags: u32) -> u32 {
    call_on_device("cuMemHostAlloc", |machine, _| put(host, || Ok(machine.allocate_pinned(size))))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemFreeHost(host: usize) -> u32 {
    call_on_device("cuMemFreeHost", |machine, _| machine.free_pinned(host))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemsetD8_v2(address: u64, value: u8, size: usize) -> u32 {
    call_on_device("cuMemsetD8", |machine, device| machine.fill(device, 0, address, value, size))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemsetD8Async(address: u64, value: u8, size: usize, stream: Handle) -> u32 {
    call_on_device("cuMemsetD8Async", |machine, device| machine.fill(device, stream, address, value, size))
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
pub unsafe extern "C" fn cuMemcpyHtoDAsync_v2(to: u64, from: usize, size: usize, stream: Handle) -> u32 {
    call_on_device("cuMemcpyHtoDAsync", |machine, device| {
        // SAFETY: as the caller promises.
        unsafe { machine.copy(device, stream, Device(device, to), Host(from), size) }
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuMemcpyDtoHAsync_v2(to: usize, from: u64, size: usize, stream: Handle) -> u32 {
    call_on_device("cuMemcpyDtoHAsync", |machine, device| {
        // SAFETY: as the caller promises.
        unsafe { machine.copy(device, stream, Host(to), Device(device, from), size) }
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, size: usize, stream: Handle) -> u32 {
    call_on_device("cuMemcpyDtoDAsync", |machine, device| {
        // SAFETY: as the caller promises.
        unsafe { machine.copy(device, stream, Device(device, to), Device(device, from), size) }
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
