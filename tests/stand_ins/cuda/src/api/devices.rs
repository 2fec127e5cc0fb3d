//! The driver, its devices and their contexts.

use std::ffi::{CStr, c_char};
use std::ptr;

use stand_in_common::pointers::{Out, copy, put};

use crate::config::{Config, DEVICES};
use crate::context::Handle;
use crate::driver::{CURRENT, call, call_on_device, device_of};
use crate::status::{Failure, INVALID_VALUE, describe, fail_if_set};

#[unsafe(no_mangle)]
pub extern "C" fn cuInit(flags: u32) -> u32 {
    call("cuInit", |driver| {
        if flags != 0 {
            return Err(Failure::new(INVALID_VALUE, "the flags must be zero"));
        }
        fail_if_set("STAND_IN_CUDA_INIT")?;
        driver.config = Some(driver.config.map_or_else(Config::from_environment, Ok)?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDriverGetVersion(version: Out<u32>) -> u32 {
    call("cuDriverGetVersion", |driver| {
        put(version, || Ok(driver.config.map_or_else(Config::from_environment, Ok)?.driver))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuGetErrorString(code: u32, text: Out<*const c_char>) -> u32 {
    call("cuGetErrorString", |_| {
        put(text, || Ok(describe(code).map_or(ptr::null(), CStr::as_ptr)))?;
        describe(code).map(drop).ok_or_else(|| Failure::new(INVALID_VALUE, format!("the code {code} is not known")))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDeviceGetCount(count: Out<i32>) -> u32 {
    call("cuDeviceGetCount", |driver| put(count, || driver.initialised().map(|_| DEVICES)))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDeviceGet(device: Out<i32>, ordinal: i32) -> u32 {
    call("cuDeviceGet", |driver| put(device, || driver.device(ordinal).map(|_| ordinal)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuDeviceGetName(name: *mut c_char, capacity: i32, device: i32) -> u32 {
    call("cuDeviceGetName", |driver| {
        let mut text = format!("Quadrille stand-in sm_{}", driver.device(device)?.sm).into_bytes();
        let room = usize::try_from(capacity).ok().and_then(|capacity| capacity.checked_sub(1));
        text.truncate(room.ok_or_else(|| Failure::new(INVALID_VALUE, "the name has no room"))?);
        text.push(0);
        // SAFETY: the caller's buffer has `capacity` bytes, and the text is no longer.
        unsafe { copy(text.as_ptr(), name.cast(), text.len()) }
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDeviceGetAttribute(value: Out<u32>, attribute: u32, device: i32) -> u32 {
    call("cuDeviceGetAttribute", |driver| put(value, || driver.device(device)?.attribute(attribute)))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDevicePrimaryCtxRetain(context: Out<Handle>, device: i32) -> u32 {
    call("cuDevicePrimaryCtxRetain", |driver| put(context, || driver.retain(device)))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDevicePrimaryCtxRelease_v2(device: i32) -> u32 {
    call("cuDevicePrimaryCtxRelease", |driver| driver.release(device))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxSetCurrent(context: Handle) -> u32 {
    call("cuCtxSetCurrent", |driver| driver.set_current(context))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDeviceTotalMem_v2(bytes: Out<usize>, device: i32) -> u32 {
    call("cuDeviceTotalMem", |driver| put(bytes, || Ok(driver.device(device)?.memory)))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxGetCurrent(context: Out<Handle>) -> u32 {
    call("cuCtxGetCurrent", |driver| put(context, || driver.initialised().map(|_| CURRENT.get())))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuDeviceCanAccessPeer(answer: Out<i32>, device: i32, peer: i32) -> u32 {
    call("cuDeviceCanAccessPeer", |driver| {
        put(answer, || driver.device(device).and(driver.device(peer)).map(|_| i32::from(device != peer)))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxEnablePeerAccess(peer: Handle, _flags: u32) -> u32 {
    call_on_device("cuCtxEnablePeerAccess", |machine, device| machine.enable_peer(device, device_of(machine, peer)?))
}
