//! The back end for devices whose arrays are in host memory, which are the CPU and the checker. The two differ only in
//! how they run kernels, and each provides that as an [`Engine`].
//!
//! All work is done when its call returns. So a fault comes back from its own launch, unless a graph holds it back.

pub(crate) mod halt;
pub(super) mod memory;
mod workspace;

use std::any::Any;
use std::sync::Arc;

use self::halt::HostGraphRunner;
pub(super) use self::workspace::Workspaces;
use crate::backend::{Backend, Executable, GraphRunner, Opened, Readback, StreamKey};
use crate::base::{Caller, Result, Spec, physical_bytes, try_filled};
use crate::compile::{Built, Platform, Request};
use crate::memory::{Allocation, Heap, Runs};
use crate::statistics::{Activity, Statistics, TransferKind};

/// A way to run kernels on host memory.
pub(crate) trait Engine: Send + Sync {
    /// Loads a compiled kernel.
    fn load(&self, request: &Request, platform: &Platform, built: Built) -> Result<Arc<dyn Executable>>;

    /// Frees the workspace that the engine keeps between launches.
    fn release_memory(&self) {}
}

/// The back end, which handles memory and copies, and leaves kernels to its engine.
pub(crate) struct Host {
    engine: Box<dyn Engine>,
    heap: Arc<Heap>,
    statistics: Arc<Statistics>,
}

impl Host {
    /// Opens a device whose kernels run on what `engine` returns.
    pub fn open<E: Engine + 'static>(
        platform: Platform,
        spec: &Spec,
        engine: impl FnOnce(&Arc<Heap>, Arc<Statistics>) -> E,
    ) -> Result<Opened> {
        let heap = Heap::new(&platform.name, spec, physical_bytes)?;
        let statistics = Statistics::new(&platform.name, &heap);
        let host = Self {
            engine: Box::new(engine(&heap, statistics.clone())),
            heap: heap.clone(),
            statistics: statistics.clone(),
        };
        Ok(Opened { platform, heap, statistics, backend: Box::new(host) })
    }

    /// Returns an allocation, and whether its memory is reused. If not, it holds zeros.
    fn take(&self, bytes: usize) -> Result<(Allocation, bool)> {
        self.heap.take(bytes, |bytes| Ok(memory::allocate(bytes)), || self.release_memory())
    }

    /// Frees kept memory until at most `limit` bytes are left.
    fn trim(&self, limit: usize) {
        memory::trim(&self.heap, limit);
    }

    /// Calls `copy` with the start and the size of an allocation, and times it for the profiler.
    fn transfer(&self, kind: TransferKind, memory: &Allocation, copy: impl FnOnce(*mut u8, usize)) {
        self.statistics
            .timed(|| Activity::Transfer(kind, memory.bytes), || copy(memory::pointer(memory.address), memory.bytes));
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.trim(0);
    }
}

impl Backend for Host {
    fn allocate(&self, bytes: usize, _: Caller) -> Result<Allocation> {
        let (memory, is_reused) = self.take(bytes)?;
        if is_reused {
            // SAFETY: it has that many bytes, and no other user.
            unsafe { memory::pointer(memory.address).write_bytes(0, bytes) };
        }
        Ok(memory)
    }

    fn allocate_unspecified(&self, bytes: usize, _: Caller) -> Result<Allocation> {
        self.take(bytes).map(|(memory, _)| memory)
    }

    unsafe fn free(&self, memory: &Allocation, owner: Option<Box<dyn Send>>) {
        if owner.is_none() {
            self.heap.keep(memory);
            self.trim(self.heap.kept_limit());
        }
    }

    fn release_memory(&self) -> Result<()> {
        self.engine.release_memory();
        self.trim(0);
        Ok(())
    }

    unsafe fn write(&self, memory: &Allocation, fill: &mut dyn FnMut(&mut [u8]), _: Caller) -> Result<()> {
        self.transfer(TransferKind::ToDevice, memory, |start, len| {
            // SAFETY: the memory is live and initialised, and nothing else uses it.
            fill(unsafe { std::slice::from_raw_parts_mut(start, len) })
        });
        Ok(())
    }

    unsafe fn overwrite(&self, memory: &Allocation, fill: &mut dyn FnMut(&mut [u8]), caller: Caller) -> Result<()> {
        // SAFETY: as the caller promises.
        if halt::is_halted(&self.statistics) { Ok(()) } else { unsafe { self.write(memory, fill, caller) } }
    }

    unsafe fn read(&self, memory: &Allocation, take: &mut dyn FnMut(&[u8])) -> Result<()> {
        halt::report(&self.statistics)?;
        self.transfer(TransferKind::ToHost, memory, |start, len| {
            // SAFETY: the memory is live and initialised, and nothing writes it.
            take(unsafe { std::slice::from_raw_parts(start, len) })
        });
        Ok(())
    }

    unsafe fn start_read(&self, memory: &Allocation) -> Result<Box<dyn Readback>> {
        let mut copy = try_filled(0, memory.bytes)?;
        // SAFETY: as the caller promises.
        unsafe { self.read(memory, &mut |bytes| copy.copy_from_slice(bytes)) }?;
        Ok(Box::new(copy))
    }

    unsafe fn copy(&self, to: &Allocation, source: &dyn Backend, from: &Allocation, _: Caller) -> Option<Result<()>> {
        let source = (source as &dyn Any).downcast_ref::<Self>()?;
        if halt::is_halted(&self.statistics) {
            return Some(Ok(()));
        }
        if let Err(fault) = halt::report(&source.statistics) {
            return Some(Err(fault));
        }
        let kind = if std::ptr::eq(self, source) { TransferKind::Within } else { TransferKind::FromPeer };
        // SAFETY: both have that many bytes, and they differ, as one is written.
        self.transfer(kind, to, |start, len| unsafe {
            start.copy_from_nonoverlapping(memory::pointer(from.address), len)
        });
        Some(Ok(()))
    }

    unsafe fn copy_runs(&self, to: &Allocation, from: &Allocation, runs: Runs, _: Caller) -> Result<()> {
        let copy = |run: usize| {
            let target = memory::pointer(to.address + (run * runs.to_stride) as u64);
            let source = memory::pointer(from.address + (run * runs.from_stride) as u64);
            // SAFETY: as the caller promises.
            unsafe { target.copy_from_nonoverlapping(source, runs.bytes) };
        };
        if !halt::is_halted(&self.statistics) {
            let activity = || Activity::Transfer(TransferKind::Within, runs.total());
            self.statistics.timed(activity, || (0..runs.count).for_each(copy));
        }
        Ok(())
    }

    fn load(&self, request: &Request, platform: &Platform, built: Built) -> Result<Arc<dyn Executable>> {
        self.engine.load(request, platform, built)
    }

    fn sync(&self, _: Option<&StreamKey>) -> Result<()> {
        halt::report(&self.statistics)
    }

    fn graph_runner(&self) -> Box<dyn GraphRunner> {
        Box::new(HostGraphRunner(self.statistics.clone()))
    }
}

impl Readback for Vec<u8> {
    fn is_ready(&mut self) -> Result<bool> {
        Ok(true)
    }

    fn finish(self: Box<Self>, take: &mut dyn FnMut(&[u8])) -> Result<()> {
        take(&self);
        Ok(())
    }
}
