//! Modules, their functions, and launches.

use std::ffi::{c_char, c_void};

use stand_in_common::calls::count_wait;
use stand_in_common::pointers::{Out, put, string};

use crate::context::Handle;
use crate::driver::{call_in_context, call_on_device};
use crate::execute::Shape;
use crate::status::{Failure, INVALID_PTX, INVALID_VALUE};

const LOCAL_SIZE_BYTES: u32 = 3;
const NUM_REGS: u32 = 4;
const MAX_DYNAMIC_SHARED_SIZE_BYTES: u32 = 8;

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
    count_wait();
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
pub extern "C" fn cuFuncGetAttribute(value: Out<u32>, attribute: u32, function: Handle) -> u32 {
    call_in_context("cuFuncGetAttribute", |context| match attribute {
        LOCAL_SIZE_BYTES => put(value, || Ok(context.local_bytes(function)? as u32)),
        NUM_REGS => put(value, || context.registers(function)),
        _ => Err(Failure::new(INVALID_VALUE, format!("function attribute {attribute} is not known"))),
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
    blocks: Out<u32>,
    function: Handle,
    threads: u32,
    shared_bytes: usize,
) -> u32 {
    call_in_context("cuOccupancyMaxActiveBlocksPerMultiprocessor", |context| {
        put(blocks, || context.resident_blocks(function, threads, shared_bytes as u32))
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
    call_on_device("cuLaunchKernel", |machine, device| {
        if !extra.is_null() {
            return Err(Failure::new(INVALID_VALUE, "`extra` is not supported"));
        }
        let shape = Shape { grid: [grid_x, grid_y, grid_z], block: [block_x, block_y, block_z], shared_bytes };
        // SAFETY: as the caller promises.
        let launch = unsafe { machine.prepare(device, function, shape, params) }?;
        machine.launch(device, stream, launch)
    })
}
