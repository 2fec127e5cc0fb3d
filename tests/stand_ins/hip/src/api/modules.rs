//! Modules, their functions, and launches.

use std::ffi::{c_char, c_void};
use std::slice;

use stand_in_common::calls::count_wait;
use stand_in_common::pointers::{Out, null, put, string};

use crate::device::Handle;
use crate::execute::Shape;
use crate::load::file_size;
use crate::runtime::{call_on_device, call_unless_faulted};
use crate::status::{Failure, INVALID_IMAGE, INVALID_VALUE};

const LOCAL_SIZE_BYTES: u32 = 3;
const NUM_REGS: u32 = 4;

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
    count_wait();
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
pub extern "C" fn hipFuncGetAttribute(value: Out<u32>, attribute: u32, function: Handle) -> u32 {
    call_unless_faulted("hipFuncGetAttribute", |device| match attribute {
        LOCAL_SIZE_BYTES => put(value, || Ok(device.scratch_bytes(function)? as u32)),
        NUM_REGS => put(value, || device.registers(function)),
        _ => Err(Failure::new(INVALID_VALUE, format!("function attribute {attribute} is not known"))),
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(
    blocks: Out<u32>,
    function: Handle,
    threads: u32,
    _dynamic_bytes: usize,
) -> u32 {
    call_unless_faulted("hipModuleOccupancyMaxActiveBlocksPerMultiprocessor", |device| {
        put(blocks, || device.resident_blocks(function, threads))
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
    call_on_device("hipModuleLaunchKernel", |machine, device| {
        if !extra.is_null() {
            return Err(Failure::new(INVALID_VALUE, "`extra` is not supported"));
        }
        let shape = Shape { grid: [grid_x, grid_y, grid_z], block: [block_x, block_y, block_z], shared_bytes };
        // SAFETY: as the caller promises.
        let launch = unsafe { machine.prepare(device, function, shape, params) }?;
        machine.launch(device, stream, launch)
    })
}
