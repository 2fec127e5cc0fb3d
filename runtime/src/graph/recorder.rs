//! The launcher that a graph is recorded on.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use quadrille_ir::{Register, Type};

use crate::arguments::Item;
use crate::backend::Prepared;
use crate::build::Request;
use crate::launch::sealed;
use crate::sharing::Tracker;
use crate::{Arguments, Device, Kernel, Launcher, Result};

/// What a graph keeps of a launch, to change it later.
pub(super) struct Step {
    pub request: Request,
    /// The path of each value, and unless it is a constant its type and its first register.
    pub values: Vec<(String, Option<(Type, usize)>)>,
    pub is_changed: bool,
}

/// An array that a graph uses.
pub(super) struct Used {
    pub tracker: Arc<Tracker>,
    pub writes: bool,
    /// The first kernel to take it, and its path there.
    pub name: (&'static str, String),
}

#[derive(Default)]
pub(super) struct Recording {
    pub launches: Vec<Prepared>,
    pub steps: Vec<Step>,
    /// By the address of their trackers.
    pub arrays: BTreeMap<usize, Used>,
}

/// The launcher that [`Graph::record`](crate::Graph::record) lends out. It compiles and checks each kernel, and
/// runs nothing.
pub struct Recorder {
    pub(super) recording: RefCell<Recording>,
    pub(super) device: Device,
}

impl Launcher for Recorder {}

impl sealed::Launch for Recorder {
    fn is_gpu(&self) -> bool {
        self.device.is_gpu()
    }

    fn launch(&self, kernel: &Kernel, arguments: &mut Arguments<'_>) -> Result<()> {
        let executable = self.device.prepare(kernel, arguments)?;
        executable.check_recordable()?;
        let (mut recording, mut values, mut register) =
            (self.recording.borrow_mut(), Vec::new(), Register::ARGUMENTS.index());
        for (path, item) in arguments.named(kernel) {
            match item {
                Item::Value(ty) => {
                    values.push((path, Some((ty(), register))));
                    register += ty().scalar_count() as usize;
                }
                Item::Constant(..) => values.push((path, None)),
                Item::Array(_, storage, writes) => {
                    storage.is_recorded.store(true, Relaxed);
                    let tracker = storage.memory.tracker.clone();
                    let used = recording.arrays.entry(Arc::as_ptr(&tracker).addr());
                    used.or_insert(Used { tracker, writes, name: (kernel.name, path) }).writes |= writes;
                    register += 1 + storage.layout.order.len();
                }
                _ => {}
            }
        }
        recording.launches.push(Prepared { kernel: executable, registers: arguments.lists.registers.clone() });
        recording.steps.push(Step { request: arguments.request(kernel), values, is_changed: false });
        Ok(())
    }
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Recorder({})", self.device)
    }
}
