//! Memory, and copies.

use stand_in_common::calls::count_wait;
use stand_in_common::machine::Handle;
use stand_in_common::machine::Place::{Device, Host};
use stand_in_common::pointers::{Out, put};

use crate::runtime::{call_on_device, call_unless_faulted};

#[unsafe(no_mangle)]
pub extern "C" fn hipMalloc(address: Out<u64>, size: usize) -> u32 {
    call_unless_faulted("hipMalloc", |device| put(address, || device.memory.allocate(size)))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipMemGetInfo(free: Out<usize>, total: Out<usize>) -> u32 {
    call_unless_faulted("hipMemGetInfo", |device| {
        put(free, || Ok(device.memory.free_bytes())).and(put(total, || Ok(device.config.memory)))
    })
}

/// It does not wait for the work that uses the memory, though the real runtime does.
#[unsafe(no_mangle)]
pub extern "C" fn hipFree(address: u64) -> u32 {
    count_wait();
    call_unless_faulted("hipFree", |device| device.memory.free(address))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipHostMalloc(host: Out<usize>, size: usize, _flags: u32) -> u32 {
    call_on_device("hipHostMalloc", |machine, _| put(host, || Ok(machine.allocate_pinned(size))))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipHostFree(host: usize) -> u32 {
    call_on_device("hipHostFree", |machine, _| machine.free_pinned(host))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipMemsetD8Async(address: u64, value: u8, size: usize, stream: Handle) -> u32 {
    call_on_device("hipMemsetD8Async", |machine, device| machine.fill(device, stream, address, value, size))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemcpyHtoDAsync(to: u64, from: usize, size: usize, stream: Handle) -> u32 {
    call_on_device("hipMemcpyHtoDAsync", |machine, device| {
        // SAFETY: as the caller promises.
        unsafe { machine.copy(device, stream, Device(device, to), Host(from), size) }
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemcpyDtoHAsync(to: usize, from: u64, size: usize, stream: Handle) -> u32 {
    call_on_device("hipMemcpyDtoHAsync", |machine, device| {
        // SAFETY: as the caller promises.
        unsafe { machine.copy(device, stream, Host(to), Device(device, from), size) }
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemcpyDtoDAsync(to: u64, from: u64, size: usize, stream: Handle) -> u32 {
    call_on_device("hipMemcpyDtoDAsync", |machine, device| {
        // SAFETY: as the caller promises.
        unsafe { machine.copy(device, stream, Device(device, to), Device(device, from), size) }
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
