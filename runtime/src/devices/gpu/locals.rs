//! Accounts for the device memory that holds the local arrays of kernels.
//!
//! A driver reserves that memory for every thread that the GPU can hold, whatever the size of the launch: 120 KiB for
//! each thread is 33 GB on an H100. So it counts towards `memory=`, and is checked before the launch.
//!
//! CUDA frees it only with the context. Lowering the context's stack size would free it sooner, but on an H100 with driver
//! 580 that makes the launches of other threads fail, which ends the context.

use std::sync::Mutex;

use super::GpuBackend;
use crate::base::{Caller, Error, Result, lock};

/// CUDA gives each thread this much when it makes a context, so locals up to this size cost nothing more.
const FREE_BYTES: usize = 1 << 10;

/// The most bytes of locals that any kernel has needed for each thread. The heap counts that for all threads.
#[derive(Default)]
pub(super) struct Locals(Mutex<usize>);

impl GpuBackend {
    /// Checks that a launch with `per_thread` bytes of locals fits both `memory=` and the GPU, and counts the memory.
    pub fn reserve_locals(&self, per_thread: usize, caller: Caller) -> Result<()> {
        if per_thread <= FREE_BYTES {
            return Ok(());
        }
        let threads = self.driver.info.processors as usize * self.driver.info.resident_threads as usize;
        let bytes = per_thread * threads;
        let fits_gpu = || self.driver.room_for_locals().map(|room| room.is_none_or(|room| room >= bytes));
        if !fits_gpu()? {
            // The launches that are under way give back their own locals as they end.
            self.give_back_kept(caller).and_then(|()| self.drain())?;
            if !fits_gpu()? {
                return Err(self.shortage(bytes, None));
            }
        }
        self.retry_with_room(caller, || {
            let mut reserved = lock(&self.locals.0);
            let Some(more @ 1..) = bytes.checked_sub(*reserved * threads) else { return Ok(()) };
            // The driver does the allocating, so the heap only counts.
            self.heap.reserve(more, |_| Ok(Some(0)))?.ok_or_else(|| self.shortage(more, self.cap))?;
            *reserved = per_thread;
            Ok(())
        })
    }

    fn shortage(&self, requested: usize, limit: Option<usize>) -> Error {
        let in_use = self.heap.counters().bytes_reserved as usize;
        Error::OutOfMemory { device: self.statistics.name.clone(), requested, in_use, limit, is_for_race_check: false }
    }
}
