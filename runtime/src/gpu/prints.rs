//! A GPU's log of prints. All host threads share it, and whichever waits next shows it.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use quadrille_ir::Print;

use super::Gpu;
use super::driver::{Driver, Owned};
use super::faults::lock;
use crate::{Result, log};

pub(super) struct Log<D: Driver> {
    memory: Owned<D>,
    /// The prints of every kernel that is compiled for the device.
    prints: Arc<Vec<Print>>,
    /// Whether a kernel that prints was launched since the log was last shown.
    pending: bool,
}

/// Empty until a kernel that prints is compiled.
pub(super) struct Prints<D: Driver>(OnceLock<Mutex<Log<D>>>);

impl<D: Driver> Default for Prints<D> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<D: Driver> Prints<D> {
    /// Numbers a kernel's prints, if it has any, and returns how many come before them.
    pub fn register(&self, gpu: &Gpu<D>, prints: &[Print]) -> Result<Option<usize>> {
        if prints.is_empty() {
            return Ok(None);
        }
        let log = match self.0.get() {
            Some(log) => log,
            None => {
                let memory = gpu.zeroed(8 * log::WORDS)?;
                self.0.get_or_init(|| Mutex::new(Log { memory, prints: Arc::default(), pending: false }))
            }
        };
        let mut log = lock(log);
        Arc::make_mut(&mut log.prints).extend(prints);
        Ok(Some(log.prints.len() - prints.len()))
    }

    /// Points a launch at the log, which is not emptied until the guard is dropped.
    pub fn attach(&self, earlier: usize, registers: &mut [u64]) -> Option<MutexGuard<'_, Log<D>>> {
        let mut log = lock(self.0.get()?);
        log.pending = true;
        log::attach(registers, log.memory.address, earlier);
        Some(log)
    }

    /// Waits for the launches so far, and shows what they printed.
    pub fn show(&self) -> Result<()> {
        let Some(log) = self.0.get() else { return Ok(()) };
        // This keeps the threads that show in order. Unlike the log's own lock it is reentrant, so
        // the user's code can hold it, or wait for the device while it formats a value.
        let _order = std::io::stdout().lock();
        let taken = lock(log).take()?;
        taken.into_iter().for_each(|(words, prints)| log::show(&words, &prints));
        Ok(())
    }
}

/// The used part of a log, and the prints that its entries refer to.
type Taken = (Vec<u64>, Arc<Vec<Print>>);

impl<D: Driver> Log<D> {
    fn take(&mut self) -> Result<Option<Taken>> {
        if !std::mem::take(&mut self.pending) {
            return Ok(None);
        }
        let Owned { driver, address, .. } = &self.memory;
        let download = |len: usize| {
            let mut words = vec![0u64; len];
            // SAFETY: no more is asked for than the log holds. The copy waits for the launches before it.
            unsafe { driver.download(*address, bytemuck::cast_slice_mut(&mut words)) }.map(|()| words)
        };
        let cursor = download(quadrille_ir::log::ENTRIES)?[quadrille_ir::log::CURSOR];
        if cursor == 0 {
            return Ok(None);
        }
        let words = download(log::used(cursor))?;
        // SAFETY: as above.
        unsafe { driver.clear(*address, 8 * words.len()) }?;
        Ok(Some((words, self.prints.clone())))
    }
}

impl<D: Driver> Drop for Prints<D> {
    fn drop(&mut self) {
        // Printing can panic, which would abort a thread that is unwinding.
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| self.show()));
    }
}
