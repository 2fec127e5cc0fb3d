//! Launches that are recorded once, and replayed with one call.

mod recorder;

use std::any::{TypeId, type_name};
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt;
use std::panic::Location;
use std::sync::atomic::Ordering::Relaxed;

use quadrille_ir::Type;

pub use self::recorder::Recorder;
use self::recorder::{Recording, Step, Used};
use crate::backend::{Call, Prepared, Queue, Replayer};
use crate::sharing::{Arrays, Tracker};
use crate::waits::Caller;
use crate::{Device, Error, KernelValue, Result, Stream, forbid_waits};

/// Launches that are recorded once and replayed with one call, as a CUDA or HIP graph on a GPU.
///
/// It refers to the memory of its arrays, and borrows none: between replays they can be read, written and passed
/// to other kernels, from any thread. It follows an array that is moved or swapped. Once one is dropped, a replay
/// is an error.
pub struct Graph {
    replayer: Option<Box<dyn Replayer>>,
    launches: Vec<Prepared>,
    steps: Vec<Step>,
    arrays: Vec<Used>,
    /// Goes up whenever the launches change.
    version: u64,
    /// The types that have been set, so that doing so again need not allocate.
    types: Vec<(TypeId, Type)>,
    device: Device,
}

impl Arrays for Vec<Used> {
    fn each(&self, visit: &mut dyn FnMut(&Tracker, bool)) {
        self.iter().for_each(|array| visit(&array.tracker, array.writes));
    }
}

impl Graph {
    /// Records the kernels that `launches` calls on the recorder, and runs none.
    ///
    /// Only those are recorded. An allocation or a copy in the closure happens once, at that moment, and a wait is an
    /// error. Whoever records an `unchecked` kernel vouches for every replay.
    ///
    /// # Errors
    /// What the closure returns. A kernel that a launch would refuse, as for its shared memory, is refused here.
    #[track_caller]
    pub fn record(device: &Device, launches: impl FnOnce(&Recorder) -> Result<()>) -> Result<Self> {
        let (recorder, guard) = (Recorder { recording: RefCell::default(), device: device.clone() }, forbid_waits());
        launches(&recorder)?;
        drop(guard);
        let (Recording { launches, steps, arrays }, replayer) =
            (recorder.recording.take(), device.backend().replayer());
        let arrays = arrays.into_values().collect();
        let mut graph =
            Self { replayer, launches, steps, arrays, version: 0, types: Vec::new(), device: device.clone() };
        graph.run(None, Location::caller(), false).map(|()| graph)
    }

    /// Runs the launches on the device, in order.
    ///
    /// # Errors
    /// If an array has been dropped, or a value that was set is certain to fault, and then nothing has run. A fault
    /// comes back as from any launch, and ends only its own kernel.
    #[track_caller]
    pub fn replay(&mut self) -> Result<()> {
        self.run(None, Location::caller(), true)
    }

    /// Runs the launches on a stream.
    ///
    /// # Errors
    /// As [`Graph::replay`], or if the stream is of another device.
    #[track_caller]
    pub fn replay_on(&mut self, stream: &Stream) -> Result<()> {
        if !stream.device().is(&self.device) {
            let message = format!(
                "a graph of {} cannot be replayed on a stream of another device, {}",
                self.device,
                stream.device()
            );
            return Err(Error::invalid(message));
        }
        self.run(Some(&stream.queue), Location::caller(), true)
    }

    /// Changes an argument that is a value, in every launch of the kernel of that name, for the replays to come.
    /// A field of a struct of arrays is named by its path, as in `state.dt`.
    ///
    /// # Errors
    /// If there is no such value, it has another type, it is `#[comptime]`, or the kernel is `unchecked`.
    pub fn set<T: KernelValue>(&mut self, kernel: &str, argument: &str, value: T) -> Result<()> {
        if !self.steps.iter().any(|step| step.request.kernel.name == kernel) {
            let names = choices(self.steps.iter().map(|step| step.request.kernel.name));
            return Err(Error::invalid(format!("the graph has no launch of `{kernel}`: its kernels are {names}")));
        }
        self.set_where(|_, step| step.request.kernel.name == kernel, argument, value)
    }

    /// Changes an argument of one launch, counted from 0 in the order of recording.
    ///
    /// # Errors
    /// As [`Graph::set`].
    pub fn set_at<T: KernelValue>(&mut self, launch: usize, argument: &str, value: T) -> Result<()> {
        if launch >= self.launches() {
            return Err(Error::invalid(format!("the graph has {} launches, and so none at {launch}", self.launches())));
        }
        self.set_where(|number, _| number == launch, argument, value)
    }

    /// How many launches it has.
    pub fn launches(&self) -> usize {
        self.steps.len()
    }

    fn set_where<T: KernelValue>(
        &mut self,
        is_meant: impl Fn(usize, &Step) -> bool,
        argument: &str,
        value: T,
    ) -> Result<()> {
        let id = TypeId::of::<T>();
        let known = self.types.iter().position(|known| known.0 == id);
        let ty = match known {
            Some(position) => &self.types[position].1,
            None => &self.types.push_mut((id, T::kernel_type())).1,
        };
        // Nothing changes unless all can.
        let mut meant = self.steps.iter().enumerate().filter(|(number, step)| is_meant(*number, step));
        meant.try_for_each(|(_, step)| step.register::<T>(argument, ty).map(drop))?;
        for (number, (step, launch)) in self.steps.iter_mut().zip(&mut self.launches).enumerate() {
            if is_meant(number, step) {
                let mut registers = launch.registers[step.register::<T>(argument, ty)?..].iter_mut();
                value.to_scalars(&mut |bits| registers.next().into_iter().for_each(|register| *register = bits));
                step.is_changed = true;
            }
        }
        self.version += 1;
        Ok(())
    }

    /// Does the host's part of the launches that have changed.
    fn prepare(&mut self) -> Result<()> {
        for (step, launch) in self.steps.iter_mut().zip(&mut self.launches).filter(|(step, _)| step.is_changed) {
            while !launch.kernel.prepare(&mut launch.registers)? {
                step.request.enlarge();
                launch.kernel = self.device.load(&step.request)?;
            }
            step.is_changed = false;
        }
        Ok(())
    }

    /// Gets ready to run, and runs if `runs`.
    fn run(&mut self, queue: Option<&Queue>, caller: Caller, runs: bool) -> Result<()> {
        self.prepare()?;
        let (books, _claim) = (self.device.books(), self.device.claims().claim(&self.arrays));
        if let Some(Used { name: (kernel, array), .. }) =
            self.arrays.iter().find(|array| array.tracker.is_freed.load(Relaxed))
        {
            return Err(Error::invalid(format!(
                "the graph's array `{array}`, of kernel `{kernel}`, has been dropped\n  --> {}:{}\n\
                 help: keep it for as long as the graph is replayed, or record the graph again",
                caller.file(),
                caller.line()
            )));
        }
        let (call, is_profiled) = (Call { queue, arrays: &self.arrays, caller }, books.timeline.is_on());
        books.launches.fetch_add(if runs { self.launches.len() as u64 } else { 0 }, Relaxed);
        // A profiler times each loop, which it cannot do inside a driver's graph.
        if let Some(replayer) = self.replayer.as_mut().filter(|_| !is_profiled) {
            // SAFETY: the launches are prepared, and their arrays are live and claimed.
            return unsafe { replayer.replay(&mut self.launches, self.version, &call, runs) };
        }
        let outcomes = self.launches.iter_mut().filter(|_| runs).map(|Prepared { kernel, registers }| {
            if is_profiled {
                books.timeline.count_call(kernel.facts());
            }
            // SAFETY: as above.
            unsafe { kernel.run(registers, &call) }
        });
        // The launches after a fault still run, as they do on a GPU.
        outcomes.fold(Ok(()), Result::and)
    }
}

impl Step {
    /// The first register of an argument that can be set to a `T`, whose type is `ty`.
    fn register<T>(&self, argument: &str, ty: &Type) -> Result<usize> {
        let problem = match self.values.iter().rfind(|value| value.0 == argument) {
            _ if self.request.kernel.options.unchecked => {
                "the kernel is `unchecked`, so another value might not be safe".to_owned()
            }
            Some((_, Some((own, register)))) if own == ty => return Ok(*register),
            Some((_, Some((Type::Scalar(own), _)))) => format!("its type is `{own}`, not `{}`", type_name::<T>()),
            Some((_, Some(_))) => format!("its type is not `{}`", type_name::<T>()),
            Some((_, None)) => "it is a constant that the kernel was compiled with".to_owned(),
            None => {
                let values = self.values.iter().filter(|value| value.1.is_some());
                format!("the values that the kernel takes are {}", choices(values.map(|value| value.0.as_str())))
            }
        };
        Err(Error::invalid(format!("`{argument}` of kernel `{}` cannot be set: {problem}", self.request.kernel.name)))
    }
}

fn choices<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names: BTreeSet<String> = names.map(|name| format!("`{name}`")).collect();
    if names.is_empty() { "none".to_owned() } else { Vec::from_iter(names).join(", ") }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph({} launches on {})", self.launches(), self.device)
    }
}
