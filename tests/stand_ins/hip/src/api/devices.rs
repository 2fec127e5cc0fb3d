//! The runtime and its devices.

use std::ffi::c_char;

use stand_in_common::config::check_device;
use stand_in_common::pointers::{Out, put};

use crate::config::DEVICES;
use crate::runtime::{CURRENT, LAST_ERROR, call, call_on_device};
use crate::status::{Failure, INVALID_VALUE, describe};

#[unsafe(no_mangle)]
pub extern "C" fn hipInit(flags: u32) -> u32 {
    call("hipInit", |_| if flags == 0 { Ok(()) } else { Err(Failure::new(INVALID_VALUE, "the flags must be zero")) })
}

#[unsafe(no_mangle)]
pub extern "C" fn hipGetErrorString(code: u32) -> *const c_char {
    describe(code).as_ptr()
}

#[unsafe(no_mangle)]
pub extern "C" fn hipGetDeviceCount(count: Out<i32>) -> u32 {
    call("hipGetDeviceCount", |_| put(count, || Ok(DEVICES)))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipGetDevicePropertiesR0600(properties: Out<[u8; 1472]>, ordinal: i32) -> u32 {
    call("hipGetDeviceProperties", |machine| {
        put(properties, || Ok(machine.gpus[&check_device(ordinal)?].config.properties()))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn hipSetDevice(ordinal: i32) -> u32 {
    call("hipSetDevice", |_| check_device(ordinal).map(|ordinal| CURRENT.set(ordinal)))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipGetDevice(ordinal: Out<i32>) -> u32 {
    call("hipGetDevice", |_| put(ordinal, || Ok(CURRENT.get())))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipPeekAtLastError() -> u32 {
    LAST_ERROR.get()
}

#[unsafe(no_mangle)]
pub extern "C" fn hipGetLastError() -> u32 {
    LAST_ERROR.take()
}

#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceCanAccessPeer(answer: Out<i32>, device: i32, peer: i32) -> u32 {
    call("hipDeviceCanAccessPeer", |_| put(answer, || Ok(i32::from(check_device(device)? != check_device(peer)?))))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceEnablePeerAccess(peer: i32, _flags: u32) -> u32 {
    call_on_device("hipDeviceEnablePeerAccess", |machine, device| machine.enable_peer(device, check_device(peer)?))
}
