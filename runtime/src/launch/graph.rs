//! Defines [`Graph`], which sends all the launches of a closure to a GPU in one call, to save the cost of each launch.
//! The back end's [`GraphRunner`] does the gathering.

use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;

use crate::backend::{Call, GraphRunner};
use crate::base::{Error, Result};
use crate::compile::Kernel;
use crate::launch::{Arguments, Device, Launcher, Stream, is_differentiating, sealed};

/// Runs the launches of a closure together, which on CUDA takes one call of the driver.
///
/// `graph.run(|on| ..)` does what the closure would do with the graph's device, or its stream, as `on`. The closure
/// runs at each call, so it borrows its arrays only for that long, and it can swap them or pass new values.
///
/// On CUDA its launches, copies and fills are gathered, and matched with the 16 graphs that the driver has most
/// recently instantiated for it. Only the parameters that differ are updated. Work in the closure that does not go
/// through `on`, such as a read, keeps its order: what has been gathered is launched first.
pub struct Graph {
    destination: Destination,
}

/// The device and the stream that a graph's launches go to.
struct Destination {
    graph_runner: Box<dyn GraphRunner>,
    stream: Option<Stream>,
    device: Device,
}

impl Graph {
    /// Makes a graph that runs on a [`Device`] or on a [`Stream`]. It keeps either alive.
    ///
    /// # Errors
    /// If `on` is a launcher that runs nothing, such as a [`Plan`](crate::Plan), or if it is a tape.
    pub fn new(on: &impl Launcher) -> Result<Self> {
        let (device, stream) = on
            .destination()
            .filter(|_| !is_differentiating(on))
            .ok_or_else(|| Error::invalid("a graph needs a `Device` or a `Stream` to run on"))?;
        let graph_runner = device.backend().graph_runner();
        Ok(Self {
            destination: Destination { graph_runner, stream: stream.map(Stream::share), device: device.clone() },
        })
    }

    /// Calls `launches`, and runs the kernels that it calls on the recorder, in order with its other work.
    ///
    /// If the closure returns an error or panics, the work before that point still runs.
    ///
    /// # Errors
    /// What the closure returns, or a fault. On every device a fault stops the work behind it, and the closure goes
    /// on. The fault comes back from the next wait, or on the CPU from this call at the latest.
    #[track_caller]
    pub fn run(&mut self, launches: impl FnOnce(&Recorder) -> Result<()>) -> Result<()> {
        let Destination { graph_runner, stream, .. } = &self.destination;
        graph_runner.begin(stream.as_ref().map(Stream::stream_key), Location::caller())?;
        let unwinding = EndOnPanic(&**graph_runner);
        let outcome = launches(&Recorder { destination: &self.destination, thread: PhantomData });
        std::mem::forget(unwinding);
        graph_runner.end().and(outcome)
    }
}

/// A guard that ends the run if its closure panics.
struct EndOnPanic<'a>(&'a dyn GraphRunner);

impl Drop for EndOnPanic<'_> {
    fn drop(&mut self) {
        let _ = self.0.end();
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph({})", self.destination.device)
    }
}

/// The launcher that [`Graph::run`] lends to its closure. Only the closure's own thread can use it.
pub struct Recorder<'a> {
    destination: &'a Destination,
    thread: PhantomData<Cell<()>>,
}

impl Launcher for Recorder<'_> {}

impl sealed::Launch for Recorder<'_> {
    fn is_gpu(&self) -> bool {
        self.destination.device.is_gpu()
    }

    fn destination(&self) -> Option<(&Device, Option<&Stream>)> {
        Some((&self.destination.device, self.destination.stream.as_ref()))
    }

    fn launch(&self, kernel: &Kernel, arguments: &mut Arguments<'_>) -> Result<()> {
        let Destination { graph_runner, stream, device } = self.destination;
        let executable = device.prepare(kernel, arguments)?;
        let caller = arguments.caller;
        let lists = &mut **arguments.lists;
        let call = Call { stream_key: stream.as_ref().map(Stream::stream_key), arrays: &lists.items, caller };
        // SAFETY: the key stands for the arguments' types, layouts and sizes, and the arrays are borrowed.
        unsafe { graph_runner.launch(&executable, &mut lists.launch_params, &call) }
    }
}

impl fmt::Debug for Recorder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Recorder({})", self.destination.device)
    }
}
