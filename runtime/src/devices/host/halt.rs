//! Graphs on the CPU and the checker, where each launch runs as soon as it is called.
//!
//! A graph's closure must see the same on every device. On a GPU it does not learn of a fault from the launch, and
//! the work that it goes on to ask for does not run. So here the fault is held back too, and it *halts* the
//! thread's work on that device until a wait, or the end of the run, reports it.

use std::cell::RefCell;
use std::sync::Arc;

use crate::backend::{Call, Executable, GraphRunner, StreamKey};
use crate::base::{Caller, Error, Result};
use crate::statistics::Statistics;

thread_local! {
    /// The faults that this thread has not been told of, each after the address of its device's books.
    static HELD: RefCell<Vec<(*const Statistics, Error)>> = const { RefCell::new(Vec::new()) };
}

/// Returns whether this thread's work on a device is behind a fault that has not been reported.
#[inline]
pub(crate) fn is_halted(statistics: &Statistics) -> bool {
    HELD.try_with(|held| held.borrow().iter().any(|fault| std::ptr::eq(fault.0, statistics))).unwrap_or(false)
}

/// Returns the fault that halts this thread's work on a device, if there is one. Work then runs again.
pub(crate) fn report(statistics: &Statistics) -> Result<()> {
    let fault =
        HELD.try_with(|held| held.borrow_mut().extract_if(.., |fault| std::ptr::eq(fault.0, statistics)).next());
    fault.ok().flatten().map_or(Ok(()), |(_, error)| Err(error))
}

/// Runs a graph launch by launch.
pub(crate) struct HostGraphRunner(pub Arc<Statistics>);

impl GraphRunner for HostGraphRunner {
    fn begin(&self, _: Option<&StreamKey>, _: Caller) -> Result<()> {
        Ok(())
    }

    unsafe fn launch(&self, kernel: Arc<dyn Executable>, registers: &mut [u64], call: &Call) -> Result<()> {
        if is_halted(&self.0) {
            return Ok(());
        }
        // SAFETY: as the caller promises.
        match unsafe { kernel.run(registers, call) } {
            Err(fault @ Error::Fault { .. }) => {
                // A thread that is ending has nowhere to hold it.
                HELD.try_with(|held| held.borrow_mut().push((Arc::as_ptr(&self.0), fault.clone()))).or(Err(fault))
            }
            outcome => outcome,
        }
    }

    fn end(&self) -> Result<()> {
        report(&self.0)
    }
}
