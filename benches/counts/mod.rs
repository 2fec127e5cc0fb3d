//! Asks the stand-in for NVIDIA's driver what kernels have executed. It is no hardware, and these are no times.

use libloading::Library;
use quadrille::Result;

/// The stand-in's `Counts`, which says what each field means.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Counts {
    pub launches: u64,
    pub instructions: u64,
    pub sectors_requested: u64,
    pub sectors_moved: u64,
    pub bank_conflicts: u64,
    pub atomics: u64,
}

impl Counts {
    /// Counts `work`, which must wait for its launches. No earlier launch may be pending. It panics on a real driver.
    pub fn of(work: impl FnOnce() -> Result<()>) -> Result<Self> {
        // SAFETY: the driver is loaded already, and these are the types of the stand-in's functions.
        unsafe {
            let driver = Library::new("libcuda.so.1").expect("a driver is loaded");
            driver.get::<extern "C" fn()>("stand_in_start_counting").expect("the driver is the stand-in")();
            work()?;
            Ok(driver.get::<extern "C" fn() -> Self>("stand_in_stop_counting").expect("the driver is the stand-in")())
        }
    }

    /// Returns a line of JSON, with the counts of one of `calls`.
    pub fn report(self, name: &str, calls: usize) -> serde_json::Value {
        let each = |count: u64| count / calls as u64;
        serde_json::json!({
            "workload": name,
            "launches": each(self.launches),
            "instructions": each(self.instructions),
            "sectors_requested": each(self.sectors_requested),
            "sectors_moved": each(self.sectors_moved),
            "bank_conflicts": each(self.bank_conflicts),
            "atomics": each(self.atomics),
        })
    }
}
