//! Keeps a GPU's print log. All streams share one log, and are ordered on it as on an array that they write. Whichever
//! thread waits next shows its contents.

use std::sync::{Arc, Mutex, MutexGuard};

use quadrille_ir::Print;

use super::GpuBackend;
use crate::base::{Caller, Result, lock};
use crate::devices::print_log;
use crate::memory::Allocation;

/// The log in device memory.
#[derive(Default)]
pub(super) struct Log {
    /// The memory is allocated when a kernel that prints is first launched.
    memory: Option<Allocation>,
    /// Whether such a kernel was launched since the log was last shown.
    pending: bool,
}

/// A GPU's log, and the formats that its entries refer to.
#[derive(Default)]
pub(super) struct Prints {
    log: Mutex<Log>,
    /// The prints of every kernel that has been loaded, by number.
    known: Mutex<Arc<Vec<Print>>>,
}

impl Prints {
    /// Numbers a kernel's prints, and returns how many prints of other kernels come before them.
    pub fn register(&self, prints: &[Print]) -> usize {
        let mut known = lock(&self.known);
        let earlier = known.len();
        Arc::make_mut(&mut known).extend(prints);
        earlier
    }

    /// Locks the log for a launch that prints. The log is not emptied until the guard is dropped.
    pub fn attach(&self, gpu: &GpuBackend, caller: Caller) -> Result<MutexGuard<'_, Log>> {
        let mut log = lock(&self.log);
        if log.memory.is_none() {
            log.memory = Some(gpu.zeroed(8 * print_log::WORDS, None, caller)?);
        }
        log.pending = true;
        Ok(log)
    }

    /// Waits for the launches that print, and shows what they printed.
    pub fn show(&self, gpu: &GpuBackend) -> Result<()> {
        if lock(&self.known).is_empty() {
            return Ok(());
        }
        // This keeps the threads that show in order. Unlike the log's own lock it is reentrant, so
        // the user's code can hold it, or wait for the device while it formats a value.
        let _order = std::io::stdout().lock();
        let words = lock(&self.log).take(gpu)?;
        let known = lock(&self.known).clone();
        words.into_iter().for_each(|words| print_log::show(&words, &known));
        Ok(())
    }

    /// Returns the log's memory to the heap.
    pub fn close(&self, gpu: &GpuBackend) {
        lock(&self.log).memory.take().into_iter().for_each(|memory| gpu.heap.keep(&memory));
    }
}

impl Log {
    pub fn memory(&self) -> Option<&Allocation> {
        self.memory.as_ref()
    }

    /// Copies the used part of the log to the host, and zeroes it on the device. Returns `None` if nothing is pending.
    fn take(&mut self, gpu: &GpuBackend) -> Result<Option<Vec<u64>>> {
        let Some(memory) = self.memory.as_ref().filter(|_| std::mem::take(&mut self.pending)) else { return Ok(None) };
        let stream_id = memory.tracker.usage().stream_for_read();
        let mut words = vec![0u64; quadrille_ir::log::ENTRIES];
        // SAFETY: no more is touched than the log holds.
        gpu.enqueue(stream_id, &(&memory.tracker, true), |stream| unsafe {
            gpu.driver.read(bytemuck::cast_slice_mut(&mut words), memory.address, stream)?;
            words.resize(print_log::used(words[quadrille_ir::log::CURSOR]), 0);
            gpu.driver.read(bytemuck::cast_slice_mut(&mut words), memory.address, stream)?;
            gpu.driver.clear(memory.address, 8 * words.len(), stream)
        })?;
        Ok(Some(words))
    }
}
