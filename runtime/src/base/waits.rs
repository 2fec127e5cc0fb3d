//! Defines [`forbid_waits`], with which a program proves that a loop never makes the host wait for a device.

use std::cell::Cell;
use std::marker::PhantomData;
use std::panic::Location;

use crate::base::{Error, Result};

/// The line of the user's program that called the runtime.
pub(crate) type Caller = &'static Location<'static>;

thread_local! {
    /// How many guards this thread has, and where the first of them was made.
    static GUARDS: Cell<Option<(usize, Caller)>> = const { Cell::new(None) };
}

/// A guard that makes waits an error on this thread until it is dropped. [`forbid_waits`] returns it.
#[derive(Debug)]
#[must_use = "waits are allowed again as soon as the guard is dropped"]
pub struct WaitGuard(PhantomData<*const ()>);

/// Makes every wait for a device by this thread an [`Error::ForbiddenWait`] that names its line, until the guard
/// is dropped. That holds on the CPU too, so a loop that passes there has no wait on a GPU.
///
/// These calls wait: a `sync`, a read such as `to_vec`, a kernel that returns a value or changes one in a way that
/// the host cannot compute, a method named `wait`, `release_memory`, and starting or finishing a profiler. On a GPU, so
/// do a copy to another kind of device, an allocation that fits only once kept memory is given back, and a `while`
/// around parallel loops if the driver has no conditional graph nodes.
#[track_caller]
pub fn forbid_waits() -> WaitGuard {
    let (count, first) = GUARDS.get().unwrap_or((0, Location::caller()));
    GUARDS.set(Some((count + 1, first)));
    WaitGuard(PhantomData)
}

impl Drop for WaitGuard {
    fn drop(&mut self) {
        GUARDS.set(GUARDS.get().and_then(|(count, first)| (count > 1).then(|| (count - 1, first))));
    }
}

/// Returns whether this thread may wait.
pub(crate) fn are_allowed() -> bool {
    GUARDS.get().is_none()
}

/// Fails if waits are forbidden on this thread. `what` names the call that would wait.
pub(crate) fn allowed(what: &str, caller: Caller) -> Result<()> {
    let Some((_, guard)) = GUARDS.get() else { return Ok(()) };
    let file = caller.file().to_owned();
    let line = caller.line();
    let guard = format!("{}:{}", guard.file(), guard.line());
    Err(Error::ForbiddenWait { call: what.to_owned(), file, line, guard })
}
