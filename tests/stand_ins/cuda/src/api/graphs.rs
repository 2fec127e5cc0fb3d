//! Graphs, with the loops that drivers have from CUDA 12.3.

use std::ffi::c_void;

use stand_in_common::machine::{Handle, Launch, Shape};
use stand_in_common::pointers::{Out, items, put};

use crate::driver::{Machine, call_on_device, device_of};
use crate::status::{Failure, INVALID_CONTEXT, INVALID_VALUE, NOT_SUPPORTED, Result};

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

#[repr(C)]
pub struct FillNode {
    address: u64,
    _pitch: usize,
    value: u32,
    element: u32,
    width: usize,
    height: usize,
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

/// The parameters must be those of the function.
unsafe fn launch(machine: &mut Machine, device: i32, node: Option<&KernelNode>) -> Result<Launch> {
    let Some(&KernelNode { function, grid, block, shared_bytes, params, extra: 0, .. }) = node else {
        return Err(Failure::new(INVALID_VALUE, "the node is null, or has `extra`"));
    };
    // SAFETY: as the caller promises.
    unsafe { machine.prepare(device, function, Shape { grid, block, shared_bytes }, params) }
}

#[unsafe(no_mangle)]
pub extern "C" fn cuGraphCreate(graph: Out<Handle>, _flags: u32) -> u32 {
    call_on_device("cuGraphCreate", |machine, _| put(graph, || Ok(machine.create_graph())))
}

#[unsafe(no_mangle)]
pub extern "C" fn cuGraphDestroy(graph: Handle) -> u32 {
    call_on_device("cuGraphDestroy", |machine, _| machine.destroy_graph(graph))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuGraphAddKernelNode_v2(
    node: Out<Handle>,
    graph: Handle,
    after: *const Handle,
    count: usize,
    params: Option<&KernelNode>,
) -> u32 {
    call_on_device("cuGraphAddKernelNode", |machine, device| {
        // SAFETY: as the caller promises.
        let (after, launch) = unsafe { (items(after, count)?, launch(machine, device, params)?) };
        put(node, || machine.add_launch(graph, after, launch))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuGraphAddMemsetNode(
    node: Out<Handle>,
    graph: Handle,
    after: *const Handle,
    count: usize,
    params: Option<&FillNode>,
    context: Handle,
) -> u32 {
    call_on_device("cuGraphAddMemsetNode", |machine, device| {
        check_context(machine, device, context)?;
        let Some(&FillNode { address, value, element: 1, width, height: 1, .. }) = params else {
            return Err(Failure::new(INVALID_VALUE, "only one row of bytes can be filled"));
        };
        // SAFETY: as the caller promises.
        put(node, || machine.add_fill(graph, unsafe { items(after, count) }?, address, value as u8, width))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuGraphInstantiateWithFlags(executable: Out<Handle>, graph: Handle, _flags: u64) -> u32 {
    call_on_device("cuGraphInstantiateWithFlags", |machine, device| {
        put(executable, || machine.instantiate(device, graph))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuGraphExecDestroy(executable: Handle) -> u32 {
    call_on_device("cuGraphExecDestroy", |machine, _| machine.destroy_executable(executable))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuGraphExecKernelNodeSetParams_v2(
    executable: Handle,
    node: Handle,
    params: Option<&KernelNode>,
) -> u32 {
    call_on_device("cuGraphExecKernelNodeSetParams", |machine, device| {
        // SAFETY: as the caller promises.
        let launch = unsafe { launch(machine, device, params) }?;
        machine.update(executable, node, launch)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn cuGraphLaunch(executable: Handle, stream: Handle) -> u32 {
    call_on_device("cuGraphLaunch", |machine, device| machine.launch_graph(device, executable, stream))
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
