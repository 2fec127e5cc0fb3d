//! Brings a GPU's faults back to the host thread that launched them.
//!
//! Each host thread has a fault record of its own on the device. Every stage gets a stamp, which
//! grows with time and names the kernel. The record keeps the first fault and the latest stamp.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread::ThreadId;

use quadrille_ir::{FaultSite, record};
use rustc_hash::FxHashMap;

use super::Gpu;
use super::driver::{Driver, Owned};
use crate::backend::Memory;
use crate::{Error, Result};

/// The low bits of a stamp, which number the kernel.
const KERNEL_BITS: u32 = 22;
/// The difference between the stamps of consecutive stages.
pub(super) const STAMP_STEP: u64 = 1 << KERNEL_BITS;

thread_local! {
    /// Lives as long as the thread does.
    static ALIVE: Arc<()> = Arc::new(());
}

/// The stamps of one thread's launches that could write an array.
pub(crate) struct Writer {
    thread: ThreadId,
    stamps: std::ops::Range<u64>,
}

/// What one host thread has on the device.
pub(super) struct Channel<D: Driver> {
    pub record: Owned<D>,
    pub frame: Option<Owned<D>>,
    /// The first stamp that could have faulted since the record was last found empty.
    unchecked: Option<u64>,
    alive: Weak<()>,
}

type Shared<D> = Arc<Mutex<Channel<D>>>;

pub(super) struct Faults<D: Driver> {
    channels: Mutex<FxHashMap<ThreadId, Shared<D>>>,
    /// The name and the sites of each kernel.
    kernels: Mutex<Vec<(String, Vec<FaultSite>)>>,
    stamps: AtomicU64,
}

impl<D: Driver> Default for Faults<D> {
    fn default() -> Self {
        Self { channels: Mutex::default(), kernels: Mutex::default(), stamps: AtomicU64::new(STAMP_STEP) }
    }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<D: Driver> Channel<D> {
    /// The record, if it holds a fault. The copy waits for the launches before it.
    fn fault(&mut self) -> Result<Option<[u64; record::WORDS]>> {
        let mut words = [0u64; record::WORDS];
        if self.unchecked.is_some() {
            // SAFETY: the record has that many words.
            unsafe { self.record.driver.download(self.record.address, bytemuck::cast_slice_mut(&mut words)) }?;
        }
        self.unchecked = self.unchecked.filter(|_| words[record::SITE] != 0);
        Ok(self.unchecked.map(|_| words))
    }

    /// Notes that the launch with these stamps can fault, and so spoil `written`.
    pub fn watch(&mut self, stamps: std::ops::Range<u64>, written: &mut [&mut Memory]) {
        let (thread, unchecked) = (std::thread::current().id(), *self.unchecked.get_or_insert(stamps.start));
        for memory in written {
            match memory.writers.iter_mut().find(|writer| writer.thread == thread) {
                Some(writer) if writer.stamps.end > unchecked => writer.stamps.end = stamps.end,
                Some(writer) => writer.stamps = stamps.clone(),
                None => memory.writers.push(Writer { thread, stamps: stamps.clone() }),
            }
        }
    }
}

impl<D: Driver> Faults<D> {
    /// Returns the number that the kernel's stamps carry.
    pub fn register(&self, name: &str, sites: &[FaultSite]) -> Result<u64> {
        let mut kernels = lock(&self.kernels);
        if kernels.len() as u64 == STAMP_STEP {
            return Err(Error::invalid(format!("a GPU device holds at most {STAMP_STEP} compiled kernels")));
        }
        kernels.push((name.to_owned(), sites.to_vec()));
        Ok(kernels.len() as u64 - 1)
    }

    /// The stamps for a launch of `stages`.
    pub fn stamps(&self, kernel: u64, stages: usize) -> std::ops::Range<u64> {
        let span = stages as u64 * STAMP_STEP;
        let first = self.stamps.fetch_add(span, Relaxed);
        first + kernel..first + span
    }

    /// This thread's channel.
    pub fn channel(&self, gpu: &Gpu<D>) -> Result<Shared<D>> {
        let (mut channels, thread) = (lock(&self.channels), std::thread::current().id());
        if let Some(channel) = channels.get(&thread) {
            return Ok(channel.clone());
        }
        // A thread that has ended leaves its channel only for as long as a fault is in it.
        channels.retain(|_, channel| {
            let mut channel = lock(channel);
            channel.alive.strong_count() > 0 || !matches!(channel.fault(), Ok(None))
        });
        let alive = ALIVE.try_with(Arc::downgrade).unwrap_or_default();
        let channel = Channel { record: gpu.zeroed(8 * record::WORDS)?, frame: None, unchecked: None, alive };
        Ok(channels.entry(thread).or_insert(Arc::new(Mutex::new(channel))).clone())
    }

    fn error(&self, words: &[u64; record::WORDS]) -> Error {
        let (kernel, site) = ((words[record::FIRST] % STAMP_STEP) as usize, words[record::SITE] as usize - 1);
        let found =
            lock(&self.kernels).get(kernel).and_then(|(name, sites)| Some((name.clone(), sites.get(site)?.clone())));
        // No lock is held here, since formatting can run the user's code.
        match found {
            Some((name, site)) => Error::fault(&name, &site, &words[record::DETAILS..]),
            None => Error::Internal { message: "the fault record was overwritten".to_owned() },
        }
    }

    /// Reports, once, a fault in this thread's launches.
    pub fn take_own(&self) -> Result<()> {
        let Some(channel) = lock(&self.channels).get(&std::thread::current().id()).cloned() else { return Ok(()) };
        let mut channel = lock(&channel);
        let Some(words) = channel.fault()? else { return Ok(()) };
        // SAFETY: the record has that many bytes.
        unsafe { channel.record.driver.clear(channel.record.address, channel.record.bytes) }?;
        channel.unchecked = None;
        drop(channel);
        Err(self.error(&words))
    }

    /// Reports a fault that another thread has yet to see, if it may have spoilt an array.
    pub fn check_writers(&self, writers: &[Writer]) -> Result<()> {
        for writer in writers {
            let Some(channel) = lock(&self.channels).get(&writer.thread).cloned() else { continue };
            let fault = lock(&channel).fault()?;
            if let Some(words) = fault.filter(|words| {
                words[record::FIRST] < writer.stamps.end && writer.stamps.start <= words[record::LATEST]
            }) {
                return Err(self.error(&words));
            }
        }
        Ok(())
    }
}
