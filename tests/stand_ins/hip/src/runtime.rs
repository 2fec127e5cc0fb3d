//! The state of the process, and what every call does on its way in and out.

use std::collections::BTreeMap;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::config::Config;
use crate::device::Device;
use crate::status::{Failure, Result, SUCCESS, UNKNOWN};

#[derive(Default)]
pub struct Record {
    pub calls: u64,
    pub fail_next: Option<u32>,
}

pub struct Runtime {
    /// Made by the first call, as HIP needs no `hipInit`.
    pub device: Option<Device>,
    records: BTreeMap<String, Record>,
}

impl Runtime {
    pub fn record(&mut self, name: &str) -> &mut Record {
        self.records.entry(name.trim_end_matches("R0600").into()).or_default()
    }

    fn device(&mut self) -> Result<&mut Device> {
        let device = self.device.take().map_or_else(|| Config::from_environment().map(Device::new), Ok)?;
        Ok(self.device.insert(device))
    }
}

pub fn lock() -> MutexGuard<'static, Runtime> {
    static RUNTIME: Mutex<Runtime> = Mutex::new(Runtime { device: None, records: BTreeMap::new() });
    RUNTIME.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn report(name: &str, reason: &str) {
    // `eprintln` would panic if stderr is closed.
    let _ = writeln!(std::io::stderr(), "stand-in HIP runtime: {name}: {reason}");
}

/// Runs the body of an exported function.
pub fn call(name: &str, body: impl FnOnce(&mut Device) -> Result<()>) -> u32 {
    let guarded = AssertUnwindSafe(|| {
        let mut runtime = lock();
        let record = runtime.record(name);
        record.calls += 1;
        record.fail_next.take().unwrap_or_else(|| {
            let outcome = runtime.device().and_then(body).inspect_err(|failure| report(name, &failure.reason));
            outcome.map_or_else(|failure| failure.code, |()| SUCCESS)
        })
    });
    catch_unwind(guarded).unwrap_or(UNKNOWN)
}

/// Runs the body of an exported function that fails once a launch has faulted.
pub fn call_unless_faulted(name: &str, body: impl FnOnce(&mut Device) -> Result<()>) -> u32 {
    call(name, |device| match &device.fault {
        Some(fault) => Err(Failure::new(fault.code, "an earlier launch faulted")),
        None => body(device),
    })
}
