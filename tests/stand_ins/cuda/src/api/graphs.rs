//! Graphs, with the loops that drivers have from CUDA 12.3.

use stand_in_common::api::prelude::*;

use crate::driver::{Machine, call_on_device, device_of};
use crate::status::{INVALID_CONTEXT, NOT_SUPPORTED};

stand_in_common::export_graphs! {
    call_on_device: call_on_device,
    kernel_node: KernelNode,
    create: cuGraphCreate,
    destroy: cuGraphDestroy,
    add_launch: cuGraphAddKernelNode_v2,
    instantiate: cuGraphInstantiateWithFlags,
    destroy_executable: cuGraphExecDestroy,
    update: cuGraphExecKernelNodeSetParams_v2,
    launch: cuGraphLaunch,
}

const CONDITIONAL: u32 = 13;
const WHILE: u32 = 1;

#[repr(C)]
pub struct KernelNode {
    function: Handle,
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    params: *const *const c_void,
    extra: usize,
    _kernel_and_context: [Handle; 2],
}

/// `CUgraphNodeParams`, as it is for a conditional node.
#[repr(C)]
pub struct ConditionalNode {
    node_type: u32,
    reserved: [u32; 3],
    condition: Handle,
    kind: u32,
    bodies: u32,
    body: *const Handle,
    context: Handle,
    rest: [u64; 26],
}

fn check_context(machine: &Machine, device: i32, context: Handle) -> Result<()> {
    let is_current = device_of(machine, context)? == device;
    if is_current { Ok(()) } else { Err(Failure::new(INVALID_CONTEXT, "the context is not the current one")) }
}

#[unsafe(no_mangle)]
pub extern "C" fn cuGraphConditionalHandleCreate(
    condition: Out<Handle>,
    graph: Handle,
    context: Handle,
    _default: u32,
    flags: u32,
) -> u32 {
    call_on_device("cuGraphConditionalHandleCreate", |machine, device| {
        check_context(machine, device, context)?;
        if machine.gpu(device)?.config.driver < 12030 || flags != 0 {
            return Err(Failure::new(NOT_SUPPORTED, "conditions need CUDA 12.3, and have no default here"));
        }
        put(condition, || machine.create_condition(graph))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuGraphAddNode(
    node: Out<Handle>,
    graph: Handle,
    after: *const Handle,
    count: usize,
    params: Option<&mut ConditionalNode>,
) -> u32 {
    call_on_device("cuGraphAddNode", |machine, device| {
        let known = params.filter(|it| {
            (it.node_type, it.kind, it.bodies) == (CONDITIONAL, WHILE, 1) && (it.reserved, it.rest) == ([0; _], [0; _])
        });
        let params =
            known.ok_or_else(|| Failure::new(INVALID_VALUE, "it is not a loop whose unused bytes are zero"))?;
        check_context(machine, device, params.context)?;
        // SAFETY: as the caller promises.
        let [added, body] = machine.add_loop(graph, unsafe { items(after, count) }?, params.condition)?;
        // The array must last as long as the node.
        params.body = Box::leak(Box::new(body));
        put(node, || Ok(added))
    })
}
