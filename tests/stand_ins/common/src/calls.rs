//! What every call does on its way in and out, and the exported functions that let tests count calls
//! and make them fail. A function's name may be given with or without its `_v2` or `R0600`.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use crate::status::{NOT_READY, Result, SUCCESS, UNKNOWN};

#[derive(Default)]
struct Record {
    calls: u64,
    fail_next: Option<u32>,
}

fn with_record<T>(name: &str, body: impl FnOnce(&mut Record) -> T) -> T {
    static RECORDS: Mutex<BTreeMap<String, Record>> = Mutex::new(BTreeMap::new());
    let name = name.trim_end_matches("_v2").trim_end_matches("R0600");
    body(RECORDS.lock().unwrap_or_else(PoisonError::into_inner).entry(name.into()).or_default())
}

/// Says on stderr why a call failed.
pub fn report(name: &str, reason: &str) {
    // `eprintln` would panic if stderr is closed.
    let _ = writeln!(std::io::stderr(), "stand-in driver: {name}: {reason}");
}

/// Runs the body of an exported function, and gives its result code.
pub fn run(name: &str, body: impl FnOnce() -> Result<()>) -> u32 {
    let injected = with_record(name, |record| {
        record.calls += 1;
        record.fail_next.take()
    });
    injected.unwrap_or_else(|| match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => SUCCESS,
        Ok(Err(failure)) => {
            if failure.code != NOT_READY {
                report(name.trim_end_matches("_v2"), &failure.reason);
            }
            failure.code
        }
        Err(_) => UNKNOWN,
    })
}

static WAITS: AtomicU64 = AtomicU64::new(0);

/// Counts a call in which a real driver could make the host wait for the device.
pub fn count_wait() {
    WAITS.fetch_add(1, Relaxed);
}

/// How many calls could have waited: those that synchronise, free, unload, or copy pageable memory.
#[unsafe(no_mangle)]
pub extern "C" fn stand_in_waits() -> u64 {
    WAITS.load(Relaxed)
}

/// How often a function has been called, whether or not it failed.
///
/// # Safety
/// `name` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stand_in_calls(name: *const c_char) -> u64 {
    // SAFETY: as the caller promises.
    with_record(&unsafe { CStr::from_ptr(name) }.to_string_lossy(), |record| record.calls)
}

/// Makes the next call of a function, on any thread, do nothing and return `code`.
///
/// # Safety
/// `name` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stand_in_fail_next(name: *const c_char, code: u32) {
    // SAFETY: as the caller promises.
    with_record(&unsafe { CStr::from_ptr(name) }.to_string_lossy(), |record| record.fail_next = Some(code));
}
