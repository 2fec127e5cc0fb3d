//! Graphs, which in HIP have no loops. `device.rs` imitates the ways in which the real runtime crashes on them.

use stand_in_common::api::prelude::*;

use crate::runtime::call_on_device;

stand_in_common::export_graphs! {
    call_on_device: call_on_device,
    kernel_node: KernelNode,
    create: hipGraphCreate,
    destroy: hipGraphDestroy,
    add_launch: hipGraphAddKernelNode,
    instantiate: hipGraphInstantiateWithFlags,
    destroy_executable: hipGraphExecDestroy,
    update: hipGraphExecKernelNodeSetParams,
    launch: hipGraphLaunch,
}

#[repr(C)]
pub struct KernelNode {
    block: [u32; 3],
    extra: usize,
    function: Handle,
    grid: [u32; 3],
    params: *const *const c_void,
    shared_bytes: u32,
}
