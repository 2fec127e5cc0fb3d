//! The exported functions. A pointer that is not null must be valid as HIP's API describes.

use std::ffi::{c_char, c_void};
use std::slice;

use stand_in_common::calls::report;
use stand_in_common::pointers::{Out, copy, null, put, string};

use crate::device::Handle;
use crate::execute::Shape;
use crate::load::file_size;
use crate::runtime::{call, call_unless_faulted};
use crate::status::{Failure, INVALID_DEVICE, INVALID_HANDLE, INVALID_IMAGE, INVALID_VALUE, Result, describe};

fn check_ordinal(ordinal: i32) -> Result<()> {
    if ordinal == 0 { Ok(()) } else { Err(Failure::new(INVALID_DEVICE, format!("there is no device {ordinal}"))) }
}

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
    call("hipGetDeviceCount", |_| put(count, || Ok(1)))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipGetDevicePropertiesR0600(properties: Out<[u8; 1472]>, ordinal: i32) -> u32 {
    call("hipGetDeviceProperties", |device| {
        put(properties, || check_ordinal(ordinal).map(|()| device.config.properties()))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn hipSetDevice(ordinal: i32) -> u32 {
    call("hipSetDevice", |_| check_ordinal(ordinal))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipDeviceSynchronize() -> u32 {
    call_unless_faulted("hipDeviceSynchronize", |_| Ok(()))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipMalloc(address: Out<u64>, size: usize) -> u32 {
    call_unless_faulted("hipMalloc", |device| put(address, || device.memory.allocate(size)))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipFree(address: u64) -> u32 {
    call_unless_faulted("hipFree", |device| device.memory.free(address))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipMemsetD8(address: u64, value: u8, size: usize) -> u32 {
    call_unless_faulted("hipMemsetD8", |device| device.memory.range(address, size, true).map(|it| it.fill(value)))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemcpyHtoD(address: u64, host: *const c_void, size: usize) -> u32 {
    call_unless_faulted("hipMemcpyHtoD", |device| {
        let bytes = device.memory.range(address, size, true)?;
        // SAFETY: both have `size` bytes, and the caller has no pointer into device memory.
        unsafe { copy(host.cast(), bytes.as_mut_ptr(), size) }
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipMemcpyDtoH(host: *mut c_void, address: u64, size: usize) -> u32 {
    call_unless_faulted("hipMemcpyDtoH", |device| {
        let bytes = device.memory.range(address, size, false)?;
        // SAFETY: both have `size` bytes, and the caller has no pointer into device memory.
        unsafe { copy(bytes.as_ptr(), host.cast(), size) }
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipModuleLoadData(module: Out<Handle>, image: *const u8) -> u32 {
    call_unless_faulted("hipModuleLoadData", |device| {
        if image.is_null() {
            return Err(null());
        }
        // SAFETY: the image is a whole file, and `file_size` asks only for what its headers promise.
        let prefix = |size| unsafe { slice::from_raw_parts(image, size) };
        let size = file_size(prefix).ok_or_else(|| Failure::new(INVALID_IMAGE, "it is not a 64-bit ELF file"))?;
        put(module, || device.load(prefix(size)))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn hipModuleUnload(module: Handle) -> u32 {
    call_unless_faulted("hipModuleUnload", |device| device.unload(module))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipModuleGetFunction(function: Out<Handle>, module: Handle, name: *const c_char) -> u32 {
    call_unless_faulted("hipModuleGetFunction", |device| {
        // SAFETY: the name is a C string.
        let name = unsafe { string(name) }?;
        put(function, || device.function(module, &name.to_string_lossy()))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipModuleLaunchKernel(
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
    call_unless_faulted("hipModuleLaunchKernel", |device| {
        // The null, legacy and per-thread streams are the only ones that need no creating.
        if stream > 2 {
            return Err(Failure::new(INVALID_HANDLE, "the stream is not live"));
        }
        if !extra.is_null() {
            return Err(Failure::new(INVALID_VALUE, "`extra` is not supported"));
        }
        let shape = Shape { grid: [grid_x, grid_y, grid_z], block: [block_x, block_y, block_z], shared_bytes };
        device.launch(function, shape, |index, bytes| {
            if params.is_null() {
                return Err(null());
            }
            // SAFETY: the caller gives a pointer for each of the kernel's parameters, to a value of its size.
            unsafe { copy(params.add(index).read().cast(), bytes.as_mut_ptr(), bytes.len()) }
        })?;
        if let Some(fault) = &device.fault {
            report("hipModuleLaunchKernel", &fault.reason);
        }
        Ok(())
    })
}
