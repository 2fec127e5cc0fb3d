//! Modules, their functions, and launches.

use std::slice;

use stand_in_common::api::prelude::*;
use stand_in_common::pointers::null;

use crate::load::file_size;
use crate::runtime::{call_on_device, call_unless_faulted};
use crate::status::INVALID_IMAGE;

stand_in_common::export_modules! {
    call_on_device: call_on_device,
    unload: hipModuleUnload,
    function: hipModuleGetFunction,
    attribute: hipFuncGetAttribute,
    resident_blocks: hipModuleOccupancyMaxActiveBlocksPerMultiprocessor,
    launch: hipModuleLaunchKernel,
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
