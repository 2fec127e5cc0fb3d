//! The state of the process, and what every call does on its way in and out.

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard, PoisonError};

use stand_in_common::calls;
use stand_in_common::config::check_device;

use crate::config::{Config, DEVICES};
use crate::context::{Context, Handle};
use crate::status::{CONTEXT_IS_DESTROYED, Failure, INVALID_CONTEXT, NOT_INITIALIZED, Result};

pub type Machine = stand_in_common::machine::Machine<Context>;

pub struct Driver {
    /// Set by `cuInit`.
    pub config: Option<Config>,
    pub machine: Machine,
    retains: [usize; DEVICES as usize],
}

thread_local! {
    pub static CURRENT: Cell<Handle> = const { Cell::new(0) };
}

pub fn lock() -> MutexGuard<'static, Driver> {
    static DRIVER: Mutex<Driver> = Mutex::new(Driver { config: None, machine: Machine::empty(), retains: [0; _] });
    DRIVER.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs the body of an exported function.
pub fn call(name: &str, body: impl FnOnce(&mut Driver) -> Result<()>) -> u32 {
    calls::run(name, || body(&mut lock()))
}

/// Runs the body of an exported function that needs a current context. It is given the number of its device.
pub fn call_on_device(name: &str, body: impl FnOnce(&mut Machine, i32) -> Result<()>) -> u32 {
    call(name, |driver| {
        driver.initialised()?;
        let device = device_of(&driver.machine, CURRENT.get())?;
        driver.machine.gpu(device)?;
        body(&mut driver.machine, device)
    })
}

/// The same, for a body that needs only the context.
pub fn call_in_context(name: &str, body: impl FnOnce(&mut Context) -> Result<()>) -> u32 {
    call_on_device(name, |machine, device| body(machine.gpu(device)?))
}

pub fn device_of(machine: &Machine, context: Handle) -> Result<i32> {
    if context == 0 {
        return Err(Failure::new(INVALID_CONTEXT, "no context is current on this thread"));
    }
    let found = machine.gpus.iter().find(|(_, live)| live.handle == context);
    found.map(|(&device, _)| device).ok_or_else(|| Failure::new(CONTEXT_IS_DESTROYED, "the context is not live"))
}

impl Driver {
    pub fn initialised(&self) -> Result<Config> {
        self.config.ok_or_else(|| Failure::new(NOT_INITIALIZED, "`cuInit` has not been called"))
    }

    pub fn device(&self, device: i32) -> Result<Config> {
        let config = self.initialised()?;
        check_device(device).map(|_| config)
    }

    pub fn retain(&mut self, device: i32) -> Result<Handle> {
        let config = self.device(device)?;
        self.retains[device as usize] += 1;
        Ok(self.machine.gpus.entry(device).or_insert_with(|| Context::new(config)).handle)
    }

    pub fn release(&mut self, device: i32) -> Result<()> {
        self.device(device)?;
        let retains = &mut self.retains[device as usize];
        *retains =
            retains.checked_sub(1).ok_or_else(|| Failure::new(INVALID_CONTEXT, "the context is not retained"))?;
        if *retains == 0 {
            // The memory for locals is the driver's own, and so is no leak.
            if let Ok(context) = self.machine.gpu(device) {
                context.memory.set_locals(0)?;
            }
            self.machine.remove_gpu(device);
        }
        Ok(())
    }

    /// A null handle leaves the thread without a context.
    pub fn set_current(&mut self, handle: Handle) -> Result<()> {
        self.initialised()?;
        if handle != 0 {
            device_of(&self.machine, handle)?;
        }
        CURRENT.set(handle);
        Ok(())
    }
}
