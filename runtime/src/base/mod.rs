//! The basics that every other layer uses: the error type, the settings that a user gives in a device spec or in the
//! environment, and the guard that forbids waits.

pub(crate) mod environment;
mod error;
mod gil;
pub(crate) mod spec;
mod system;
pub(crate) mod waits;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use self::error::{Error, Result, invalid_input};
pub(crate) use self::error::{try_filled, try_with_capacity};
pub(crate) use self::gil::without_gil;
pub(crate) use self::spec::Spec;
pub(crate) use self::system::{cores_for_one_of, physical_bytes, system_bytes};
pub(crate) use self::waits::Caller;
pub use self::waits::{WaitGuard, forbid_waits};

/// Locks a mutex, even if it is poisoned. A panic can only come from a user's closure or formatting code, and neither
/// runs while the runtime's data is half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
