//! The exported driver functions. A pointer that is not null must be valid as NVIDIA's API describes.

use std::ffi::{CStr, c_char, c_void};
use std::ptr;

use stand_in_common::calls::report;
use stand_in_common::pointers::{Out, copy, null, put, string};

use crate::config::Config;
use crate::context::Handle;
use crate::driver::{call, call_in_context};
use crate::execute::Shape;
use crate::status::{Failure, INVALID_HANDLE, INVALID_PTX, INVALID_VALUE, describe};

const MAX_DYNAMIC_SHARED_SIZE_BYTES: u32 = 8;

#[unsafe(no_mangle)]
pub extern "C" fn cuInit(flags: u32) -> u32 {
    call("cuInit", |driver| {
        if flags != 0 {
            return Err(Failure::new(INVALID_VALUE, "the flags must be zero"));
        }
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
    call("cuDeviceGetCount", |driver| put(count, || driver.initialised().map(|_| 1)))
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
pub extern "C" fn cuCtxSynchronize() -> u32 {
    call_in_context("cuCtxSynchronize", |_| Ok(()))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemAlloc_v2(address: Out<u64>, size: usize) -> u32 {
    call_in_context("cuMemAlloc", |context| put(address, || context.memory.allocate(size)))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemFree_v2(address: u64) -> u32 {
    call_in_context("cuMemFree", |context| context.memory.free(address))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuMemsetD8_v2(address: u64, value: u8, size: usize) -> u32 {
    call_in_context("cuMemsetD8", |context| context.memory.range(address, size).map(|bytes| bytes.fill(value)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuMemcpyHtoD_v2(address: u64, host: *const c_void, size: usize) -> u32 {
    call_in_context("cuMemcpyHtoD", |context| {
        let device = context.memory.range(address, size)?;
        // SAFETY: both have `size` bytes, and the caller has no pointer into device memory.
        unsafe { copy(host.cast(), device.as_mut_ptr(), size) }
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuMemcpyDtoH_v2(host: *mut c_void, address: u64, size: usize) -> u32 {
    call_in_context("cuMemcpyDtoH", |context| {
        let device = context.memory.range(address, size)?;
        // SAFETY: both have `size` bytes, and the caller has no pointer into device memory.
        unsafe { copy(device.as_ptr(), host.cast(), size) }
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuModuleLoadData(module: Out<Handle>, image: *const c_char) -> u32 {
    call_in_context("cuModuleLoadData", |context| {
        // SAFETY: PTX is passed as a C string.
        let text = unsafe { string(image) }?.to_str().ok().filter(|text| text.is_ascii());
        put(module, || context.load(text.ok_or_else(|| Failure::new(INVALID_PTX, "the image is not ASCII text"))?))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuModuleUnload(module: Handle) -> u32 {
    call_in_context("cuModuleUnload", |context| context.unload(module))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuModuleGetFunction(function: Out<Handle>, module: Handle, name: *const c_char) -> u32 {
    call_in_context("cuModuleGetFunction", |context| {
        // SAFETY: the name is a C string.
        let name = unsafe { string(name) }?.to_string_lossy();
        put(function, || context.function(module, &name))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuFuncSetAttribute(function: Handle, attribute: u32, value: i32) -> u32 {
    call_in_context("cuFuncSetAttribute", |context| match attribute {
        MAX_DYNAMIC_SHARED_SIZE_BYTES => context.allow_shared(function, value),
        _ => Err(Failure::new(INVALID_VALUE, format!("function attribute {attribute} is not known"))),
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuLaunchKernel(
    function: Handle,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    shared_bytes: u32,
    stream: Handle,
    params: *const *const c_void,
    extra: *const *const c_void,
) -> u32 {
    call_in_context("cuLaunchKernel", |context| {
        // The null, legacy and per-thread streams are the only ones that need no creating.
        if stream > 2 {
            return Err(Failure::new(INVALID_HANDLE, "the stream is not live"));
        }
        if !extra.is_null() {
            return Err(Failure::new(INVALID_VALUE, "`extra` is not supported"));
        }
        let shape = Shape { grid: [grid_x, grid_y, grid_z], block: [block_x, block_y, block_z], shared_bytes };
        context.launch(function, shape, |index, bytes| {
            if params.is_null() {
                return Err(null());
            }
            // SAFETY: the caller gives a pointer for each of the kernel's parameters, to a value of its size.
            unsafe { copy(params.add(index).read().cast(), bytes.as_mut_ptr(), bytes.len()) }
        })?;
        if let Some(fault) = &context.fault {
            report("cuLaunchKernel", &fault.reason);
        }
        Ok(())
    })
}
