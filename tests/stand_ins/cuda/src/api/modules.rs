//! Modules, their functions, and launches.

use stand_in_common::api::prelude::*;

use crate::driver::{call_in_context, call_on_device};
use crate::status::INVALID_PTX;

stand_in_common::export_modules! {
    call_on_device: call_on_device,
    unload: cuModuleUnload,
    function: cuModuleGetFunction,
    attribute: cuFuncGetAttribute,
    resident_blocks: cuOccupancyMaxActiveBlocksPerMultiprocessor,
    launch: cuLaunchKernel,
}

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
pub extern "C" fn cuFuncSetAttribute(function: Handle, attribute: u32, value: i32) -> u32 {
    call_in_context("cuFuncSetAttribute", |context| match attribute {
        MAX_DYNAMIC_SHARED_SIZE_BYTES => context.allow_shared(function, value),
        _ => Err(Failure::new(INVALID_VALUE, format!("function attribute {attribute} is not known"))),
    })
}
