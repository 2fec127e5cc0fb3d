//! Graphs, which are built node by node so that each can be changed later.

use std::ffi::{c_uint, c_void};
use std::ptr::{null, null_mut, with_exposed_provenance_mut};
use std::sync::Arc;

use cudarc::driver::sys;

use super::{Driver, Grid, Handle, Module, Owned, Vendor};
use crate::{Error, Result};

/// The first CUDA version whose graphs have loops.
const CUDA_WITH_LOOPS: i32 = 12030;

/// `hipKernelNodeParams`. From ROCm 6, its function can be one of a module.
#[repr(C)]
struct HipLaunch {
    block: [c_uint; 3],
    extra: *mut *mut c_void,
    function: Handle,
    grid: [c_uint; 3],
    params: *mut *mut c_void,
    shared_bytes: c_uint,
}

/// `hipMemsetParams`
#[repr(C)]
struct HipFill {
    address: u64,
    element: c_uint,
    height: usize,
    pitch: usize,
    value: c_uint,
    width: usize,
}

/// The end of a graph, or of the body of a loop in one. Each node that is added runs after the last.
pub(in crate::gpu) struct Chain<'d> {
    driver: &'d Driver,
    graph: Handle,
    last: Option<Handle>,
}

impl<'d> Chain<'d> {
    fn add(&mut self, add: impl FnOnce(*mut Handle, Handle, *const Handle, usize) -> Result<()>) -> Result<Handle> {
        let (mut node, after) = (Handle::default(), self.last.as_ref().map_or(null(), std::ptr::from_ref));
        add(&raw mut node, self.graph, after, self.last.iter().len())?;
        Ok(*self.last.insert(node))
    }

    /// Adds a launch, and returns its node.
    pub unsafe fn launch(&mut self, grid: Grid, params: &mut [*mut c_void]) -> Result<Handle> {
        let driver = self.driver;
        self.add(|out, graph, after, count| {
            // SAFETY: as the caller promises.
            driver.with_node(grid, params, |node| unsafe { call!(driver, add_launch(out, graph, after, count, node)) })
        })
    }

    /// Adds the zeroing of some bytes.
    pub unsafe fn clear(&mut self, address: u64, width: usize) -> Result<Handle> {
        let driver = self.driver;
        // SAFETY: each struct is its vendor's, and the caller vouches for the memory.
        self.add(|out, graph, after, count| unsafe {
            if let Vendor::Cuda(context) = &driver.vendor {
                let mut node = sys::CUDA_MEMSET_NODE_PARAMS {
                    dst: address,
                    pitch: width,
                    value: 0,
                    elementSize: 1,
                    width,
                    height: 1,
                };
                call!(driver, cuda_add_fill(out, graph, after, count, (&raw mut node).cast(), context.handle))
            } else {
                let mut node = HipFill { address, element: 1, height: 1, pitch: width, value: 0, width };
                call!(driver, hip_add_fill(out, graph, after, count, (&raw mut node).cast()))
            }
        })
    }

    fn context(&self) -> Result<Handle> {
        match &self.driver.vendor {
            Vendor::Cuda(context) if context.version >= CUDA_WITH_LOOPS => Ok(context.handle),
            _ => Err(Error::system("adding a loop to a graph", "the driver has no conditional nodes")),
        }
    }

    /// Makes the condition of a loop that is to be added.
    pub fn condition(&mut self) -> Result<u64> {
        let (mut condition, context) = (0, self.context()?);
        // SAFETY: the graph is live, and so is the integer.
        unsafe { call!(self.driver, cuda_create_condition(&raw mut condition, self.graph, context, 0, 0)) }?;
        Ok(condition)
    }

    /// Adds a loop, and returns its body.
    pub fn repeat(&mut self, condition: u64) -> Result<Chain<'d>> {
        let (driver, context) = (self.driver, self.context()?);
        // SAFETY: the struct is plain numbers and pointers, whose unused bytes must be zeros. The driver points
        // its member at an array of one graph.
        unsafe {
            let mut node: sys::CUgraphNodeParams = std::mem::zeroed();
            node.type_ = sys::CUgraphNodeType::CU_GRAPH_NODE_TYPE_CONDITIONAL;
            node.__bindgen_anon_1.conditional = sys::CUDA_CONDITIONAL_NODE_PARAMS {
                handle: condition,
                type_: sys::CUgraphConditionalNodeType::CU_GRAPH_COND_TYPE_WHILE,
                size: 1,
                phGraph_out: null_mut(),
                ctx: with_exposed_provenance_mut(context.0),
            };
            self.add(|out, graph, after, count| {
                call!(driver, cuda_add_node(out, graph, after, count, (&raw mut node).cast()))
            })?;
            Ok(Chain {
                driver,
                graph: node.__bindgen_anon_1.conditional.phGraph_out.cast::<Handle>().read(),
                last: None,
            })
        }
    }
}

impl Driver {
    /// Lends out the vendor's description of a launch.
    fn with_node<T>(&self, grid: Grid, params: &mut [*mut c_void], take: impl FnOnce(*mut c_void) -> T) -> T {
        let (Grid { function, groups, threads, shared_bytes }, params) = (grid, params.as_mut_ptr());
        if let Vendor::Hip(_) = self.vendor {
            let mut node = HipLaunch {
                block: [threads, 1, 1],
                extra: null_mut(),
                function,
                grid: [groups, 1, 1],
                params,
                shared_bytes,
            };
            return take((&raw mut node).cast());
        }
        // Drivers before CUDA 12 read all but the last two fields.
        let mut node = sys::CUDA_KERNEL_NODE_PARAMS_v2 {
            func: with_exposed_provenance_mut(function.0),
            gridDimX: groups,
            gridDimY: 1,
            gridDimZ: 1,
            blockDimX: threads,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: shared_bytes,
            kernelParams: params,
            extra: null_mut(),
            kern: null_mut(),
            ctx: null_mut(),
        };
        take((&raw mut node).cast())
    }

    /// Loads the function that sets a condition from a byte, if graphs here can have loops. It takes the two.
    pub fn condition_setter(self: &Arc<Self>) -> Result<(Module, Grid)> {
        let trial = DriverGraph::empty(self)?;
        let mut chain = Chain { driver: self, graph: trial.handle, last: None };
        chain.condition().and_then(|condition| chain.repeat(condition))?;
        // SAFETY: only CUDA gets here, and this is PTX.
        let module = unsafe { Module::load(self, concat!(include_str!("set_condition.ptx"), "\0").into()) }?;
        module.function("set_condition", 1, 0).map(|grid| (module, grid))
    }
}

/// A graph that can be launched. It may be dropped while it runs.
pub(in crate::gpu) struct DriverGraph {
    executable: Owned,
    /// Its nodes name those of the executable.
    _source: Owned,
}

impl DriverGraph {
    fn empty(driver: &Arc<Driver>) -> Result<Owned> {
        // SAFETY: the two functions make and destroy a graph.
        unsafe { Owned::new(driver, driver.api.destroy_graph, |out| call!(driver, create_graph(out, 0))) }
    }

    pub fn new(driver: &Arc<Driver>, build: impl FnOnce(&mut Chain) -> Result<()>) -> Result<Self> {
        let source = Self::empty(driver)?;
        build(&mut Chain { driver, graph: source.handle, last: None })?;
        // SAFETY: the two functions make and destroy an executable graph.
        let executable = unsafe {
            Owned::new(driver, driver.api.destroy_executable, |out| call!(driver, instantiate(out, source.handle, 0)))
        }?;
        Ok(Self { executable, _source: source })
    }

    /// Changes one of its launches. Replays that are enqueued are left as they were.
    pub unsafe fn update(&mut self, node: Handle, grid: Grid, params: &mut [*mut c_void]) -> Result<()> {
        let Owned { driver, handle, .. } = &self.executable;
        // SAFETY: as the caller promises.
        driver.with_node(grid, params, |launch| unsafe { call!(driver, update(*handle, node, launch)) })
    }

    pub unsafe fn launch(&mut self, stream: Handle) -> Result<()> {
        // SAFETY: the caller vouches that what its nodes use is live.
        unsafe { call!(self.executable.driver, launch_graph(self.executable.handle, stream)) }
    }
}
