//! Builds, updates and launches CUDA graphs. They are built node by node, so that each node can be changed later.
//!
//! HIP's graphs are not used. From ROCm 6.2, each change to a node takes an argument slot until the graph is
//! destroyed, which ends in a crash. A long chain overflows HIP's stack, and corrupt replays have been reported on
//! gfx950 and gfx1201.

use std::ffi::{c_uint, c_void};
use std::ptr::{null, null_mut};
use std::sync::Arc;

use super::table::written;
use super::{Driver, Handle, LaunchConfig, Module, Object, Owned, Table, VendorDevice};
use crate::base::{Error, Result};

/// The first CUDA version whose graphs have loops.
const CUDA_WITH_LOOPS: i32 = 12030;
/// What an error calls the work of this file.
const GRAPHS: &str = "making a graph";

/// CUDA's `CUDA_KERNEL_NODE_PARAMS_v2`. cudarc defines this struct and [`LoopNode`] only at some of the versions that a
/// program can choose.
#[repr(C)]
struct LaunchNode {
    function: Handle,
    grid: [c_uint; 3],
    block: [c_uint; 3],
    shared_bytes: c_uint,
    params: *mut *mut c_void,
    extra: *mut *mut c_void,
    /// Drivers before CUDA 12 do not read these.
    kernel_and_context: [Handle; 2],
}

/// CUDA's `CUgraphNodeParams`, in its form for a conditional node.
#[repr(C)]
struct LoopNode {
    node_type: c_uint,
    reserved: [c_uint; 3],
    condition: u64,
    kind: c_uint,
    bodies: c_uint,
    /// The driver sets this to point at an array of the bodies.
    body: *const Handle,
    context: Handle,
    /// The rest must be zeros.
    rest: [u64; 26],
}

const _: () = assert!(size_of::<LaunchNode>() == 72 && size_of::<LoopNode>() == 256);

/// `CU_GRAPH_NODE_TYPE_CONDITIONAL`
const CONDITIONAL: c_uint = 13;
/// `CU_GRAPH_COND_TYPE_WHILE`
const WHILE: c_uint = 1;

impl LaunchNode {
    fn new(LaunchConfig { function, groups, threads, shared_bytes }: LaunchConfig, params: &mut [*mut c_void]) -> Self {
        Self {
            function,
            grid: [groups, 1, 1],
            block: [threads, 1, 1],
            shared_bytes,
            params: params.as_mut_ptr(),
            extra: null_mut(),
            kernel_and_context: Default::default(),
        }
    }
}

/// A builder that appends nodes to a graph, or to the body of a loop in a graph. Each node runs after the previous one.
pub(in crate::devices::gpu) struct Chain<'d> {
    driver: &'d Table,
    graph: Handle,
    last: Option<Handle>,
}

impl<'d> Chain<'d> {
    /// Appends a node. `add` is given the place for the new node's handle, the graph, and the list of its dependencies.
    fn add(&mut self, add: impl FnOnce(*mut Handle, Handle, *const Handle, usize) -> Result<()>) -> Result<Handle> {
        let mut node = Handle::default();
        let after = self.last.as_ref().map_or(null(), std::ptr::from_ref);
        add(&raw mut node, self.graph, after, self.last.iter().len())?;
        Ok(*self.last.insert(node))
    }

    /// Adds a launch, and returns its node.
    pub unsafe fn launch(&mut self, config: LaunchConfig, params: &mut [*mut c_void]) -> Result<Handle> {
        let driver = self.driver;
        let mut node = LaunchNode::new(config, params);
        self.add(|out, graph, after, count| {
            // SAFETY: as the caller promises.
            unsafe { call!(driver, add_launch(out, graph, after, count, (&raw mut node).cast())) }
        })
    }

    /// Returns the CUDA context that a loop needs, or an error if the driver has no loops.
    fn context(&self) -> Result<Handle> {
        match &self.driver.vendor {
            VendorDevice::Cuda(context) if context.version >= CUDA_WITH_LOOPS => Ok(context.handle),
            _ => Err(Error::system("adding a loop to a graph", "the driver has no conditional nodes")),
        }
    }

    /// Makes the condition for a loop that is about to be added.
    pub fn condition(&mut self) -> Result<u64> {
        let mut condition = 0;
        let context = self.context()?;
        // SAFETY: the graph is live, and so is the integer.
        unsafe { call!(self.driver, create_condition(&raw mut condition, self.graph, context, 0, 0)) }?;
        Ok(condition)
    }

    /// Adds a loop, and returns its body.
    pub fn repeat(&mut self, condition: u64) -> Result<Chain<'d>> {
        let driver = self.driver;
        let mut node = LoopNode {
            node_type: CONDITIONAL,
            reserved: [0; _],
            condition,
            kind: WHILE,
            bodies: 1,
            body: null(),
            context: self.context()?,
            rest: [0; _],
        };
        // SAFETY: the struct is the driver's, which leaves a pointer to one graph in it.
        unsafe {
            self.add(|out, graph, after, count| {
                call!(driver, add_node(out, graph, after, count, (&raw mut node).cast()))
            })?;
            Ok(Chain { driver, graph: node.body.read(), last: None })
        }
    }
}

impl Driver {
    /// Returns whether launches can be made as a [`DriverGraph`].
    pub fn has_graphs(&self) -> bool {
        matches!(self.table(), Some(Table { vendor: VendorDevice::Cuda(_), .. }))
    }

    /// Loads the kernel that sets a loop's condition from a byte in memory. Its parameters are the condition and the
    /// byte's address. This fails if the driver's graphs cannot have loops.
    pub fn condition_setter(self: &Arc<Self>) -> Result<(Module, LaunchConfig)> {
        let trial = DriverGraph::empty(self)?;
        let mut chain = Chain { driver: self.table_for(GRAPHS)?, graph: trial.handle, last: None };
        chain.condition().and_then(|condition| chain.repeat(condition))?;
        // SAFETY: only CUDA gets here, and this is PTX.
        let module = unsafe { Module::load(self, concat!(include_str!("set_condition.ptx"), "\0").into()) }?;
        module.function("set_condition", 1, 0).map(|config| (module, config))
    }
}

/// An instantiated graph, which can be launched. It may be dropped while it runs.
pub(in crate::devices::gpu) struct DriverGraph {
    executable: Owned,
    /// The graph that it was instantiated from. An update names a node of this graph, so it must stay alive.
    _source: Owned,
}

impl DriverGraph {
    fn empty(driver: &Arc<Driver>) -> Result<Owned> {
        let table = driver.table_for(GRAPHS)?;
        // SAFETY: the pointer is to a live handle.
        Ok(Owned::new(driver, Object::Graph, written(|out| unsafe { call!(table, create_graph(out, 0)) })?))
    }

    /// Instantiates a graph of the nodes that `build` adds.
    pub fn new(driver: &Arc<Driver>, build: impl FnOnce(&mut Chain) -> Result<()>) -> Result<Self> {
        let source = Self::empty(driver)?;
        let table = driver.table_for(GRAPHS)?;
        build(&mut Chain { driver: table, graph: source.handle, last: None })?;
        // SAFETY: the graph is live, and so is the handle that the pointer is to.
        let handle = written(|out| unsafe { call!(table, instantiate(out, source.handle, 0)) })?;
        let executable = Owned::new(driver, Object::ExecutableGraph, handle);
        Ok(Self { executable, _source: source })
    }

    /// Changes the launch in one node. Runs of the graph that are already enqueued are not affected.
    pub unsafe fn update(&mut self, node: Handle, config: LaunchConfig, params: &mut [*mut c_void]) -> Result<()> {
        let Owned { driver, handle, .. } = &self.executable;
        let table = driver.table_for(GRAPHS)?;
        let mut launch = LaunchNode::new(config, params);
        // SAFETY: as the caller promises.
        unsafe { call!(table, update(*handle, node, (&raw mut launch).cast())) }
    }

    /// Enqueues a run of the graph.
    pub unsafe fn launch(&mut self, stream: Handle) -> Result<()> {
        let table = self.executable.driver.table_for(GRAPHS)?;
        // SAFETY: the caller vouches that what its nodes use is live.
        unsafe { call!(table, launch_graph(self.executable.handle, stream)) }
    }
}
