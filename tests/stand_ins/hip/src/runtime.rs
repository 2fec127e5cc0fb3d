//! The state of the process, and what every call does on its way in and out.

use std::sync::{Mutex, MutexGuard, PoisonError};

use stand_in_common::calls;

use crate::config::Config;
use crate::device::Device;
use crate::status::{Failure, Result};

/// The first call makes the device, as HIP needs no `hipInit`.
pub fn lock() -> MutexGuard<'static, Option<Device>> {
    static DEVICE: Mutex<Option<Device>> = Mutex::new(None);
    DEVICE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs the body of an exported function.
pub fn call(name: &str, body: impl FnOnce(&mut Device) -> Result<()>) -> u32 {
    calls::run(name, || match &mut *lock() {
        Some(device) => body(device),
        absent => body(absent.insert(Device::new(Config::from_environment()?))),
    })
}

/// Runs the body of an exported function that fails once a launch has faulted.
pub fn call_unless_faulted(name: &str, body: impl FnOnce(&mut Device) -> Result<()>) -> u32 {
    call(name, |device| match &device.fault {
        Some(fault) => Err(Failure::new(fault.code, "an earlier launch faulted")),
        None => body(device),
    })
}
