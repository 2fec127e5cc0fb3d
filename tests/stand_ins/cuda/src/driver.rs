//! The state of the process, and what every call does on its way in and out.

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard, PoisonError};

use stand_in_common::calls;

use crate::config::Config;
use crate::context::{Context, Handle};
use crate::status::{CONTEXT_IS_DESTROYED, Failure, INVALID_CONTEXT, INVALID_DEVICE, NOT_INITIALIZED, Result};

pub struct Driver {
    /// Set by `cuInit`.
    pub config: Option<Config>,
    context: Option<Context>,
    retains: usize,
    /// What destroyed contexts still held. It stays in the counts, or their end would hide a leak.
    leaked_bytes: usize,
    leaked_modules: usize,
}

thread_local! {
    static CURRENT: Cell<Handle> = const { Cell::new(0) };
}

pub fn lock() -> MutexGuard<'static, Driver> {
    static DRIVER: Mutex<Driver> =
        Mutex::new(Driver { config: None, context: None, retains: 0, leaked_bytes: 0, leaked_modules: 0 });
    DRIVER.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs the body of an exported function.
pub fn call(name: &str, body: impl FnOnce(&mut Driver) -> Result<()>) -> u32 {
    calls::run(name, || body(&mut lock()))
}

/// Runs the body of an exported function that needs a current context.
pub fn call_in_context(name: &str, body: impl FnOnce(&mut Context) -> Result<()>) -> u32 {
    call(name, |driver| {
        let context = driver.context(CURRENT.get())?;
        match &context.fault {
            Some(fault) => Err(Failure::new(fault.code, "an earlier launch faulted")),
            None => body(context),
        }
    })
}

impl Driver {
    pub fn initialised(&self) -> Result<Config> {
        self.config.ok_or_else(|| Failure::new(NOT_INITIALIZED, "`cuInit` has not been called"))
    }

    pub fn device(&self, device: i32) -> Result<Config> {
        let config = self.initialised()?;
        if device == 0 { Ok(config) } else { Err(Failure::new(INVALID_DEVICE, format!("there is no device {device}"))) }
    }

    pub fn retain(&mut self, device: i32) -> Result<Handle> {
        let config = self.device(device)?;
        self.retains += 1;
        Ok(self.context.get_or_insert_with(|| Context::new(config)).handle)
    }

    pub fn release(&mut self, device: i32) -> Result<()> {
        self.device(device)?;
        self.retains =
            self.retains.checked_sub(1).ok_or_else(|| Failure::new(INVALID_CONTEXT, "the context is not retained"))?;
        if self.retains == 0 {
            (self.leaked_bytes, self.leaked_modules) = (self.live_bytes(), self.live_modules());
            self.context = None;
        }
        Ok(())
    }

    /// A null handle leaves the thread without a context.
    pub fn set_current(&mut self, handle: Handle) -> Result<()> {
        self.initialised()?;
        if handle != 0 {
            self.context(handle)?;
        }
        CURRENT.set(handle);
        Ok(())
    }

    fn context(&mut self, handle: Handle) -> Result<&mut Context> {
        self.initialised()?;
        if handle == 0 {
            return Err(Failure::new(INVALID_CONTEXT, "no context is current on this thread"));
        }
        let context = self.context.as_mut().filter(|context| context.handle == handle);
        context.ok_or_else(|| Failure::new(CONTEXT_IS_DESTROYED, "the context is not live"))
    }

    pub fn live_bytes(&self) -> usize {
        self.leaked_bytes + self.context.as_ref().map_or(0, |context| context.memory.live_bytes())
    }

    pub fn live_modules(&self) -> usize {
        self.leaked_modules + self.context.as_ref().map_or(0, Context::live_modules)
    }
}
