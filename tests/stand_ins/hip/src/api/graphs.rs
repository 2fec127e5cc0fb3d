//! Graphs, which in HIP have no loops. The real runtime crashes on a long chain, and after many updates. The limits
//! here are lower than its own, so that a test reaches them quickly.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::{Mutex, PoisonError};

use stand_in_common::machine::{Handle, Launch, Shape};
use stand_in_common::pointers::{Out, items, put};

use crate::runtime::{Machine, call_on_device};
use crate::status::{Failure, INVALID_VALUE, Result};

/// HIP recurses once for each node of a chain.
const MAX_CHAIN: usize = 2000;
/// Each update takes an argument slot, until the executable graph is destroyed.
const ARGUMENT_SLOTS: usize = 1000;

/// How many slots each executable graph has taken.
static TAKEN_SLOTS: Mutex<BTreeMap<Handle, usize>> = Mutex::new(BTreeMap::new());

#[repr(C)]
pub struct KernelNode {
    block: [u32; 3],
    extra: usize,
    function: Handle,
    grid: [u32; 3],
    params: *const *const c_void,
    shared_bytes: u32,
}

#[repr(C)]
pub struct FillNode {
    address: u64,
    element: u32,
    height: usize,
    _pitch: usize,
    value: u32,
    width: usize,
}

/// The parameters must be those of the function.
unsafe fn launch(machine: &mut Machine, device: i32, node: Option<&KernelNode>) -> Result<Launch> {
    let Some(&KernelNode { function, grid, block, shared_bytes, params, extra: 0 }) = node else {
        return Err(Failure::new(INVALID_VALUE, "the node is null, or has `extra`"));
    };
    // SAFETY: as the caller promises.
    unsafe { machine.prepare(device, function, Shape { grid, block, shared_bytes }, params) }
}

#[unsafe(no_mangle)]
pub extern "C" fn hipGraphCreate(graph: Out<Handle>, _flags: u32) -> u32 {
    call_on_device("hipGraphCreate", |machine, _| put(graph, || Ok(machine.create_graph())))
}

#[unsafe(no_mangle)]
pub extern "C" fn hipGraphDestroy(graph: Handle) -> u32 {
    call_on_device("hipGraphDestroy", |machine, _| machine.destroy_graph(graph))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGraphAddKernelNode(
    node: Out<Handle>,
    graph: Handle,
    after: *const Handle,
    count: usize,
    params: Option<&KernelNode>,
) -> u32 {
    call_on_device("hipGraphAddKernelNode", |machine, device| {
        // SAFETY: as the caller promises.
        let (after, launch) = unsafe { (items(after, count)?, launch(machine, device, params)?) };
        put(node, || machine.add_launch(graph, after, launch))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGraphAddMemsetNode(
    node: Out<Handle>,
    graph: Handle,
    after: *const Handle,
    count: usize,
    params: Option<&FillNode>,
) -> u32 {
    call_on_device("hipGraphAddMemsetNode", |machine, _| {
        let Some(&FillNode { address, value, element: 1, width, height: 1, .. }) = params else {
            return Err(Failure::new(INVALID_VALUE, "only one row of bytes can be filled"));
        };
        // SAFETY: as the caller promises.
        put(node, || machine.add_fill(graph, unsafe { items(after, count) }?, address, value as u8, width))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn hipGraphInstantiateWithFlags(executable: Out<Handle>, graph: Handle, _flags: u64) -> u32 {
    call_on_device("hipGraphInstantiateWithFlags", |machine, device| {
        if machine.chain_len(graph)? > MAX_CHAIN {
            return Err(machine.gpu(device)?.crash("the chain overflows its stack"));
        }
        put(executable, || machine.instantiate(device, graph))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn hipGraphExecDestroy(executable: Handle) -> u32 {
    call_on_device("hipGraphExecDestroy", |machine, _| machine.destroy_executable(executable))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hipGraphExecKernelNodeSetParams(
    executable: Handle,
    node: Handle,
    params: Option<&KernelNode>,
) -> u32 {
    call_on_device("hipGraphExecKernelNodeSetParams", |machine, device| {
        // SAFETY: as the caller promises.
        let launch = unsafe { launch(machine, device, params) }?;
        let mut slots = TAKEN_SLOTS.lock().unwrap_or_else(PoisonError::into_inner);
        let taken = slots.entry(executable).or_default();
        *taken += 1;
        if *taken > ARGUMENT_SLOTS {
            return Err(machine.gpu(device)?.crash("the graph has no argument slot left"));
        }
        machine.update(executable, node, launch)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn hipGraphLaunch(executable: Handle, stream: Handle) -> u32 {
    call_on_device("hipGraphLaunch", |machine, device| machine.launch_graph(device, executable, stream))
}
