//! The exported functions with which tests look inside a stand-in. A real driver has none of them.

/// Exports the hooks. `machine` is an expression that locks and gives the driver's `Machine`.
#[macro_export]
macro_rules! export_hooks {
    (machine: $machine:expr) => {
        pub use $crate::calls::{stand_in_calls, stand_in_fail_next, stand_in_waits};

        /// Returns the bytes of device memory that were allocated and not freed, including those for locals.
        #[unsafe(no_mangle)]
        pub extern "C" fn stand_in_live_bytes() -> u64 {
            $machine.live_bytes() as u64
        }

        /// Returns how many modules were loaded and not unloaded.
        #[unsafe(no_mangle)]
        pub extern "C" fn stand_in_live_modules() -> u64 {
            $machine.live_modules() as u64
        }

        /// Returns how many streams, events, graphs and pinned allocations have not been destroyed.
        #[unsafe(no_mangle)]
        pub extern "C" fn stand_in_live_handles() -> u64 {
            $machine.live_handles() as u64
        }

        /// Returns how many launches and replays are enqueued, and have not been needed yet.
        #[unsafe(no_mangle)]
        pub extern "C" fn stand_in_queued() -> u64 {
            $machine.queued() as u64
        }

        /// Returns how many copies between two devices went through the host, because peer access was not enabled.
        #[unsafe(no_mangle)]
        pub extern "C" fn stand_in_copies_through_host() -> u64 {
            $machine.copies_through_host()
        }
    };
}
