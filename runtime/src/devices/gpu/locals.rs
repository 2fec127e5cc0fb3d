//! Accounts for the device memory that holds the local arrays of kernels.
//!
//! A driver reserves that memory for every thread that the GPU can hold, whatever the size of the launch: 120 KiB for
//! each thread is 33 GB on an H100. So it counts towards `memory=`, and is checked before the launch.

use std::sync::Mutex;

use super::GpuBackend;
use crate::base::{Caller, Error, Result, lock};

/// CUDA gives each thread this much when it makes a context, so locals up to this size cost nothing more.
const FREE_BYTES: usize = 1 << 10;

/// The memory that one GPU has reserved for locals.
#[derive(Default)]
pub(super) struct Locals(Mutex<Reservation>);

#[derive(Default)]
struct Reservation {
    /// The most bytes that any kernel has needed for each thread. The heap counts that for all threads.
    per_thread: usize,
    /// CUDA's stack size from before the first such kernel, which is restored when the device is dropped.
    stack_before: Option<usize>,
}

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
            let Some(more @ 1..) = bytes.checked_sub(reserved.per_thread * threads) else { return Ok(()) };
            // The driver does the allocating, so the heap only counts.
            self.heap.reserve(more, |_| Ok(Some(0)))?.ok_or_else(|| self.shortage(more, self.cap))?;
            reserved.per_thread = per_thread;
            reserved.stack_before = reserved.stack_before.or_else(|| self.driver.stack_bytes());
            Ok(())
        })
    }

    /// Makes CUDA free the memory for locals, which it otherwise keeps for as long as any library uses the context. HIP
    /// frees it with the streams.
    pub fn free_locals(&self) -> Result<()> {
        let Reservation { per_thread, stack_before: Some(before) } = *lock(&self.locals.0) else { return Ok(()) };
        match self.driver.stack_bytes() {
            // A size beyond this device's need was set by something else, which may rely on it.
            Some(now) if now > before && now < per_thread + FREE_BYTES => self.driver.set_stack_bytes(before),
            _ => Ok(()),
        }
    }

    fn shortage(&self, requested: usize, limit: Option<usize>) -> Error {
        let in_use = self.heap.counters().bytes_reserved as usize;
        Error::OutOfMemory { device: self.statistics.name.clone(), requested, in_use, limit, is_for_race_check: false }
    }
}
