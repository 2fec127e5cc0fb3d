//! Runs graphs on the CPU and the checker, and holds back their faults as a GPU does.
//!
//! A graph's closure must behave the same on every device. On a GPU, a launch that faults still returns `Ok`, and the
//! work after it does not run. On the host each launch runs at once, so its fault is held back here. The fault *halts*
//! the thread's work on that device, until a wait or the end of the run reports it.

use std::cell::RefCell;
use std::sync::Arc;

use crate::backend::{Call, Executable, GraphRunner, StreamKey};
use crate::base::{Caller, Error, Result};
use crate::statistics::Statistics;

thread_local! {
    /// The faults that this thread has not been told of. The address of its statistics identifies each one's device.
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

/// Runs each launch of a graph as soon as it is called.
pub(crate) struct HostGraphRunner(pub Arc<Statistics>);

impl GraphRunner for HostGraphRunner {
    fn begin(&self, _: Option<&StreamKey>, _: Caller) -> Result<()> {
        Ok(())
    }

    unsafe fn launch(&self, kernel: &Arc<dyn Executable>, launch_params: &mut [u64], call: &Call) -> Result<()> {
        if is_halted(&self.0) {
            return Ok(());
        }
        // SAFETY: as the caller promises.
        match unsafe { kernel.run(launch_params, call) } {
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
