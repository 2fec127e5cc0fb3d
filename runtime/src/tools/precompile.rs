//! Defines [`Precompiler`], which compiles a set of kernels in parallel, so that their first launches need not compile
//! them one by one.

use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::{fmt, thread};

use rustc_hash::FxHashSet;

use crate::base::{Error, Result};
use crate::compile::{Kernel, Request};
use crate::launch::{Arguments, Device, Launcher, sealed};

/// A launcher that only notes which kernels are called on it, with their constants and layouts, so that
/// [`Precompiler::compile`] can compile them all at once. It takes the arrays of any device. A kernel that returns a
/// value gives zeros.
pub struct Precompiler {
    requests: RefCell<(Vec<Request>, FxHashSet<Vec<u64>>)>,
    device: Device,
}

/// How far [`Precompiler::compile`] has got.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CompileProgress {
    /// The kernel that has just been compiled, loaded or refused.
    pub kernel: &'static str,
    /// How many kernels are done, including this one.
    pub done: usize,
    /// How many kernels there are in all.
    pub total: usize,
}

impl Precompiler {
    /// Makes a precompiler for `device`, with no kernels yet.
    pub fn new(device: &Device) -> Self {
        Self { requests: RefCell::default(), device: device.clone() }
    }

    /// Compiles the kernels on every core, or takes them from the disk cache, and loads them on the device.
    /// `progress` is called on this thread after each.
    ///
    /// # Errors
    /// Returns the error of the first kernel that is refused. The others are compiled all the same.
    pub fn compile(self, mut progress: impl FnMut(CompileProgress)) -> Result<()> {
        let (requests, _) = self.requests.take();
        let next = AtomicUsize::new(0);
        let (sender, receiver) = mpsc::channel();
        let device = &self.device;
        let total = requests.len();
        let work = |sender: mpsc::Sender<_>| {
            while let number = next.fetch_add(1, Relaxed)
                && let Some(request) = requests.get(number)
                && sender.send((number, device.load(request).map(drop))).is_ok()
            {}
        };
        thread::scope(|scope| {
            for sender in std::iter::repeat_n(sender, thread::available_parallelism().map_or(1, usize::from).min(total))
            {
                let started = thread::Builder::new().spawn_scoped(scope, || work(sender));
                started.map_err(|error| Error::system("starting a compiler's thread", error))?;
            }
            let mut errors = Vec::new();
            for (done, (number, outcome)) in (1..=total).zip(receiver) {
                errors.extend(outcome.err().map(|error| (number, error)));
                progress(CompileProgress { kernel: requests[number].kernel.name, done, total });
            }
            errors.into_iter().min_by_key(|error| error.0).map_or(Ok(()), |(_, error)| Err(error))
        })
    }
}

impl Launcher for Precompiler {}

impl sealed::Launch for Precompiler {
    fn is_gpu(&self) -> bool {
        self.device.is_gpu()
    }

    fn launch(&self, kernel: &Kernel, arguments: &mut Arguments<'_>) -> Result<()> {
        let (requests, keys) = &mut *self.requests.borrow_mut();
        if keys.insert(arguments.key().to_vec()) {
            requests.push(arguments.request(kernel));
        }
        Ok(())
    }
}

impl fmt::Debug for Precompiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Precompiler({} kernels for {})", self.requests.borrow().0.len(), self.device)
    }
}

/// Shows the progress in the form ``[3/40] `step` ``.
impl fmt::Display for CompileProgress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}/{}] `{}`", self.done, self.total, self.kernel)
    }
}
