//! Devices whose arrays are in host memory: the CPU and the checker. Their work is done when each call returns,
//! so a fault comes back from its launch, unless a graph holds it back.

use std::any::Any;
use std::sync::Arc;

use crate::Result;
use crate::backend::{Backend, Executable, Memory, Opened, Queue, Reading, Runner};
use crate::books::Books;
use crate::build::{Built, Request};
use crate::cpu::memory;
use crate::error::try_filled;
use crate::halt::{self, HostRunner};
use crate::heap::KEPT_BYTES;
use crate::limits::Platform;
use crate::profiler::{Activity, TransferKind};
use crate::spec::Spec;
use crate::waits::Caller;

/// What runs kernels on host memory.
pub(crate) trait Engine: Send + Sync {
    fn load(&self, request: &Request, platform: &Platform, built: Built) -> Result<Arc<dyn Executable>>;

    /// Frees the workspace that it keeps.
    fn release_memory(&self) {}
}

pub(crate) struct Host {
    engine: Box<dyn Engine>,
    books: Arc<Books>,
}

impl Host {
    pub fn open<E: Engine + 'static>(
        platform: Platform,
        spec: &Spec,
        engine: impl FnOnce(Arc<Books>) -> E,
    ) -> Result<Opened> {
        let books = Books::new(&platform.name, spec, memory::physical_bytes)?;
        Ok(Opened {
            platform,
            backend: Box::new(Self { engine: Box::new(engine(books.clone())), books: books.clone() }),
            books,
        })
    }

    fn trim(&self, limit: usize) {
        memory::trim(&self.books.heap, limit);
    }

    fn transfer(&self, kind: TransferKind, memory: &Memory, copy: impl FnOnce(*mut u8, usize)) {
        self.books
            .timed(|| Activity::Transfer(kind, memory.bytes), || copy(memory::pointer(memory.address), memory.bytes));
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.trim(0);
    }
}

impl Backend for Host {
    fn allocate(&self, bytes: usize, _: Caller) -> Result<Memory> {
        let (memory, is_reused) =
            self.books.heap.take(bytes, |bytes| Ok(memory::allocate(bytes)), || self.release_memory())?;
        if is_reused {
            // SAFETY: it has that many bytes, and no other user.
            unsafe { memory::pointer(memory.address).write_bytes(0, bytes) };
        }
        Ok(memory)
    }

    unsafe fn free(&self, memory: &Memory, owner: Option<Box<dyn Send>>) {
        if owner.is_none() {
            self.books.heap.keep(memory);
            self.trim(KEPT_BYTES);
        }
    }

    fn release_memory(&self) -> Result<()> {
        self.engine.release_memory();
        self.trim(0);
        Ok(())
    }

    unsafe fn write(&self, memory: &Memory, fill: &mut dyn FnMut(&mut [u8])) -> Result<()> {
        self.transfer(TransferKind::ToDevice, memory, |start, len| {
            // SAFETY: the memory is live and initialised, and nothing else uses it.
            fill(unsafe { std::slice::from_raw_parts_mut(start, len) })
        });
        Ok(())
    }

    unsafe fn overwrite(&self, memory: &Memory, fill: &mut dyn FnMut(&mut [u8]), _: Caller) -> Result<()> {
        // SAFETY: as the caller promises.
        if halt::is_halted(&self.books) { Ok(()) } else { unsafe { self.write(memory, fill) } }
    }

    unsafe fn read(&self, memory: &Memory, take: &mut dyn FnMut(&[u8])) -> Result<()> {
        halt::report(&self.books)?;
        self.transfer(TransferKind::ToHost, memory, |start, len| {
            // SAFETY: the memory is live and initialised, and nothing writes it.
            take(unsafe { std::slice::from_raw_parts(start, len) })
        });
        Ok(())
    }

    unsafe fn start_read(&self, memory: &Memory) -> Result<Box<dyn Reading>> {
        let mut copy = try_filled(0, memory.bytes)?;
        // SAFETY: as the caller promises.
        unsafe { self.read(memory, &mut |bytes| copy.copy_from_slice(bytes)) }?;
        Ok(Box::new(copy))
    }

    unsafe fn copy(&self, to: &Memory, source: &dyn Backend, from: &Memory, _: Caller) -> Option<Result<()>> {
        let source = (source as &dyn Any).downcast_ref::<Self>()?;
        if halt::is_halted(&self.books) {
            return Some(Ok(()));
        }
        if let Err(fault) = halt::report(&source.books) {
            return Some(Err(fault));
        }
        let kind = if std::ptr::eq(self, source) { TransferKind::Within } else { TransferKind::FromPeer };
        // SAFETY: both have that many bytes, and they differ, as one is written.
        self.transfer(kind, to, |start, len| unsafe {
            start.copy_from_nonoverlapping(memory::pointer(from.address), len)
        });
        Some(Ok(()))
    }

    fn load(&self, request: &Request, platform: &Platform, built: Built) -> Result<Arc<dyn Executable>> {
        self.engine.load(request, platform, built)
    }

    fn sync(&self, _: Option<&Queue>) -> Result<()> {
        halt::report(&self.books)
    }

    fn runner(&self) -> Box<dyn Runner> {
        Box::new(HostRunner(self.books.clone()))
    }
}

impl Reading for Vec<u8> {
    fn is_ready(&mut self) -> Result<bool> {
        Ok(true)
    }

    fn finish(self: Box<Self>, take: &mut dyn FnMut(&[u8])) -> Result<()> {
        take(&self);
        Ok(())
    }
}
