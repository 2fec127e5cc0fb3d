//! The state of the process, and what every call does on its way in and out.

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard, PoisonError};

use stand_in_common::calls;

use crate::config::{Config, DEVICES};
use crate::device::Device;
use crate::status::{Result, SUCCESS, fail_if_set};

pub type Machine = stand_in_common::machine::Machine<Device>;

thread_local! {
    /// What `hipSetDevice` chose.
    pub static CURRENT: Cell<i32> = const { Cell::new(0) };
    /// The code of the last call that failed, until `hipGetLastError` takes it.
    pub static LAST_ERROR: Cell<u32> = const { Cell::new(SUCCESS) };
}

pub fn lock() -> MutexGuard<'static, Machine> {
    static MACHINE: Mutex<Machine> = Mutex::new(Machine::empty());
    MACHINE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs the body of an exported function. The first makes the devices, as HIP needs no `hipInit`.
pub fn call(name: &str, body: impl FnOnce(&mut Machine) -> Result<()>) -> u32 {
    let code = calls::run(name, || {
        let mut machine = lock();
        for ordinal in machine.gpus.len() as i32..DEVICES {
            fail_if_set("STAND_IN_HIP_INIT")?;
            machine.gpus.insert(ordinal, Device::new(Config::from_environment()?));
        }
        body(&mut machine)
    });
    if code != SUCCESS {
        LAST_ERROR.set(code);
    }
    code
}

/// Runs the body of an exported function that fails once the current device has faulted. It is given its number.
pub fn call_on_device(name: &str, body: impl FnOnce(&mut Machine, i32) -> Result<()>) -> u32 {
    call(name, |machine| machine.gpu(CURRENT.get()).map(drop).and_then(|()| body(machine, CURRENT.get())))
}

/// The same, for a body that needs only the device.
pub fn call_unless_faulted(name: &str, body: impl FnOnce(&mut Device) -> Result<()>) -> u32 {
    call_on_device(name, |machine, device| body(machine.gpu(device)?))
}
