//! Exported functions that only tests call.

pub use crate::execute::counts::Counts;
use crate::execute::counts::totals;

stand_in_common::export_hooks!(machine: crate::driver::lock().machine);

/// Starts to count what kernels execute, from zero. Work that is enqueued and has not run yet will count.
#[unsafe(no_mangle)]
pub extern "C" fn stand_in_start_counting() {
    *totals() = Some(Counts::default());
}

/// Stops counting, and returns the totals.
#[unsafe(no_mangle)]
pub extern "C" fn stand_in_stop_counting() -> Counts {
    totals().take().unwrap_or_default()
}
