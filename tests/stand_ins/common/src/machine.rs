//! GPUs and their streams. Work runs as late as it may: only when the host waits for it, or for work that
//! is ordered after it. So a dependency that is missing between two streams changes the result.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::c_void;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use crate::calls::{count_wait, report};
use crate::events::Event;
use crate::gpu::Gpu;
use crate::graphs::{Graphs, Node};
use crate::peers::Peers;
use crate::pointers::{copy, null};
use crate::status::{Failure, INVALID_HANDLE, INVALID_VALUE, Result};

/// A number that is never reused, so that a stale handle is refused.
pub type Handle = u64;

/// How much work a stream holds before the oldest runs.
const DEPTH: usize = 1024;

/// A handle that nothing has had.
pub fn new_handle() -> Handle {
    static NEXT: AtomicU64 = AtomicU64::new(0x1000);
    NEXT.fetch_add(16, Relaxed)
}

/// Addresses that no device has had, so that a use after free, or on the wrong device, faults.
pub fn new_addresses(bytes: u64) -> u64 {
    /// No round number, so that a wild index does not land in the next allocation.
    const GAP: u64 = 0x1_2345_6700;
    static NEXT: AtomicU64 = AtomicU64::new(1 << 40);
    NEXT.fetch_add((bytes + GAP).next_multiple_of(256), Relaxed)
}

/// The failure for a handle that is not live.
pub fn dead(what: &str) -> Failure {
    Failure::new(INVALID_HANDLE, format!("the {what} is not live on this device"))
}

/// The size of a launch.
#[derive(Clone, Copy)]
pub struct Shape {
    /// The blocks.
    pub grid: [u32; 3],
    /// The threads of each.
    pub block: [u32; 3],
    /// Its dynamic shared memory.
    pub shared_bytes: u32,
}

/// A launch, with a copy of its arguments.
#[derive(Clone)]
pub struct Launch {
    /// What it runs.
    pub function: Handle,
    /// Its size.
    pub shape: Shape,
    /// The bytes of each argument.
    pub arguments: Vec<Vec<u8>>,
}

/// One end of a copy.
#[derive(Clone, Copy)]
pub enum Place {
    /// An address on the host.
    Host(usize),
    /// A device, and an address on it.
    Device(i32, u64),
}

/// A stream, and how much of its work.
pub(crate) type Position = (Handle, u64);

#[derive(Clone)]
pub(crate) enum Work {
    Launch(Launch),
    Fill { address: u64, value: u8, size: usize },
    Copy { to: Place, from: Place, size: usize },
    Wait(Position),
    Stamp(Arc<OnceLock<Instant>>),
    Graph(Arc<Vec<Node>>),
}

#[derive(Default)]
struct Stream {
    gpu: i32,
    queue: VecDeque<Work>,
    done: u64,
    /// Whether it has been made and not destroyed, which the null stream has not.
    live: bool,
}

/// All that a driver holds.
pub struct Machine<G> {
    /// The devices that are in use.
    pub gpus: BTreeMap<i32, G>,
    streams: BTreeMap<Handle, Stream>,
    pub(crate) events: BTreeMap<Handle, Event>,
    pub(crate) graphs: Graphs,
    pinned: BTreeMap<usize, Vec<u8>>,
    pub(crate) peers: Peers,
    /// What removed devices still held. It stays in the counts, or the end of a device would hide a leak.
    leaked_bytes: usize,
    leaked_modules: usize,
}

impl<G: Gpu> Machine<G> {
    /// One with no devices yet.
    pub const fn empty() -> Self {
        Self {
            gpus: BTreeMap::new(),
            streams: BTreeMap::new(),
            events: BTreeMap::new(),
            graphs: Graphs::new(),
            pinned: BTreeMap::new(),
            peers: Peers::new(),
            leaked_bytes: 0,
            leaked_modules: 0,
        }
    }

    /// A device that has not faulted.
    pub fn gpu(&mut self, gpu: i32) -> Result<&mut G> {
        let gpu = self.gpus.get_mut(&gpu).ok_or_else(|| dead("context"))?;
        match gpu.fault() {
            Some(fault) => Err(Failure::new(fault.code, "an earlier launch faulted")),
            None => Ok(gpu),
        }
    }

    /// Removes a device, as CUDA does when a context is released for the last time.
    pub fn remove_gpu(&mut self, gpu: i32) {
        if let Some(gpu) = self.gpus.remove(&gpu) {
            self.leaked_bytes += gpu.live_bytes();
            self.leaked_modules += gpu.live_modules();
        }
    }

    /// Returns the bytes of device memory that were never freed, even if their device is gone.
    pub fn live_bytes(&self) -> usize {
        self.leaked_bytes + self.gpus.values().map(G::live_bytes).sum::<usize>()
    }

    /// Returns how many modules were never unloaded, even if their device is gone.
    pub fn live_modules(&self) -> usize {
        self.leaked_modules + self.gpus.values().map(G::live_modules).sum::<usize>()
    }

    /// The streams, events, graphs and pinned allocations that have not been destroyed.
    pub fn live_handles(&self) -> usize {
        self.streams.values().filter(|it| it.live).count() + self.events.len() + self.graphs.live() + self.pinned.len()
    }

    /// The launches and replays that are enqueued, and have not run.
    pub fn queued(&self) -> usize {
        let all = self.streams.values().flat_map(|stream| &stream.queue);
        all.filter(|work| matches!(work, Work::Launch(_) | Work::Graph(_))).count()
    }

    /// Makes a stream. Only those that ignore the null stream are known, whose flag is 1.
    pub fn create_stream(&mut self, gpu: i32, flags: u32) -> Result<Handle> {
        if flags != 1 {
            return Err(Failure::new(INVALID_VALUE, "only non-blocking streams are supported"));
        }
        let handle = new_handle();
        self.streams.insert(handle, Stream { gpu, live: true, ..Stream::default() });
        Ok(handle)
    }

    /// Its work still runs.
    pub fn destroy_stream(&mut self, stream: Handle) -> Result<()> {
        let found = self.streams.get_mut(&stream).filter(|it| it.live).ok_or_else(|| dead("stream"))?;
        found.live = false;
        if found.queue.is_empty() {
            self.streams.remove(&stream);
        }
        Ok(())
    }

    /// The end of a stream's work so far.
    fn end(&mut self, gpu: i32, stream: Handle) -> Result<Position> {
        let (key, found) = match stream {
            0 => (gpu as u64, &*self.streams.entry(gpu as u64).or_insert(Stream { gpu, ..Stream::default() })),
            _ => {
                (stream, self.streams.get(&stream).filter(|it| it.live && it.gpu == gpu).ok_or_else(|| dead("stream"))?)
            }
        };
        Ok((key, found.done + found.queue.len() as u64))
    }

    pub(crate) fn enqueue(&mut self, gpu: i32, stream: Handle, work: Work) -> Result<Position> {
        let (key, end) = self.end(gpu, stream)?;
        self.streams.entry(key).or_default().queue.push_back(work);
        self.run_until((key, end.saturating_sub(DEPTH as u64)));
        Ok((key, end + 1))
    }

    pub(crate) fn run_until(&mut self, (key, end): Position) {
        while let Some(stream) = self.streams.get_mut(&key).filter(|stream| stream.done < end)
            && let Some(work) = stream.queue.pop_front()
        {
            stream.done += 1;
            let gpu = stream.gpu;
            if self.gpu(gpu).is_ok()
                && let Err(fault) = self.perform(gpu, &work)
                && let Ok(gpu) = self.gpu(gpu)
            {
                report("work on a stream", &fault.reason);
                *gpu.fault() = Some(fault);
            }
        }
    }

    pub(crate) fn perform(&mut self, gpu: i32, work: &Work) -> Result<()> {
        match work {
            Work::Launch(launch) => {
                let conditions = self.gpu(gpu)?.run(launch)?;
                self.graphs.set_conditions(conditions)?;
            }
            &Work::Fill { address, value, size } => self.gpu(gpu)?.range(address, size)?.fill(value),
            &Work::Copy { to, from, size } => {
                if let (Place::Host(address), _) | (_, Place::Host(address)) = (to, from)
                    && !self.is_pinned(address, size)
                {
                    return Err(Failure::new(INVALID_VALUE, "pinned memory was freed before its copy ran"));
                }
                // SAFETY: the host's end is in a pinned allocation.
                unsafe { self.copy_now(to, from, size) }?;
            }
            &Work::Wait(position) => self.run_until(position),
            Work::Stamp(time) => _ = time.set(Instant::now()),
            Work::Graph(nodes) => self.replay(gpu, nodes)?,
        }
        Ok(())
    }

    /// Waits for a stream.
    pub fn synchronize(&mut self, gpu: i32, stream: Handle) -> Result<()> {
        let end = self.end(gpu, stream)?;
        self.wait(gpu, end)
    }

    pub(crate) fn wait(&mut self, gpu: i32, position: Position) -> Result<()> {
        count_wait();
        self.run_until(position);
        self.gpu(gpu).map(drop)
    }

    /// Waits for all the streams of a device, the newest first.
    pub fn synchronize_all(&mut self, gpu: i32) -> Result<()> {
        let streams: Vec<Handle> = self.streams.iter().filter(|it| it.1.gpu == gpu).map(|it| *it.0).collect();
        streams.into_iter().rev().for_each(|stream| self.run_until((stream, u64::MAX)));
        self.synchronize(gpu, 0)
    }

    /// Checks a launch, and copies its arguments.
    ///
    /// # Safety
    /// `params` is null, or has a pointer for each of the function's parameters, to a value of its size.
    pub unsafe fn prepare(
        &mut self,
        gpu: i32,
        function: Handle,
        shape: Shape,
        params: *const *const c_void,
    ) -> Result<Launch> {
        let argument = |(index, size)| {
            let mut bytes = vec![0; size];
            let param = params.wrapping_add(index);
            if params.is_null() {
                return Err(null());
            }
            // SAFETY: as the caller promises.
            unsafe { copy(param.read().cast(), bytes.as_mut_ptr(), size) }.map(|()| bytes)
        };
        let arguments = self.gpu(gpu)?.admit(function, shape)?.into_iter().enumerate().map(argument);
        let arguments = arguments.collect::<Result<_>>()?;
        self.gpu(gpu)?.reserve_locals(function)?;
        Ok(Launch { function, shape, arguments })
    }

    /// Enqueues a launch.
    pub fn launch(&mut self, gpu: i32, stream: Handle, launch: Launch) -> Result<()> {
        self.enqueue(gpu, stream, Work::Launch(launch)).map(drop)
    }

    /// Enqueues the filling of some bytes.
    pub fn fill(&mut self, gpu: i32, stream: Handle, address: u64, value: u8, size: usize) -> Result<()> {
        self.gpu(gpu)?.range(address, size)?;
        self.enqueue(gpu, stream, Work::Fill { address, value, size }).map(drop)
    }

    /// Enqueues a copy. With pageable memory at one end, it waits for the stream and copies at once.
    ///
    /// # Safety
    /// An end on the host is null, or has `size` bytes.
    pub unsafe fn copy(&mut self, gpu: i32, stream: Handle, to: Place, from: Place, size: usize) -> Result<()> {
        if let (Place::Device(to, _), Place::Device(from, _)) = (to, from) {
            self.peers.note_copy(to, from);
        }
        for place in [to, from] {
            match place {
                Place::Device(gpu, address) => _ = self.gpu(gpu)?.range(address, size)?,
                Place::Host(address) if self.is_pinned(address, size) => {}
                Place::Host(_) => {
                    // SAFETY: as the caller promises.
                    return self.synchronize(gpu, stream).and_then(|()| unsafe { self.copy_now(to, from, size) });
                }
            }
        }
        self.enqueue(gpu, stream, Work::Copy { to, from, size }).map(drop)
    }

    unsafe fn copy_now(&mut self, to: Place, from: Place, size: usize) -> Result<()> {
        let mut pointer = |place| match place {
            Place::Host(address) => Ok(std::ptr::with_exposed_provenance_mut(address)),
            Place::Device(gpu, address) => self.gpu(gpu)?.range(address, size).map(<[u8]>::as_mut_ptr),
        };
        let mut bytes = vec![0; size];
        // SAFETY: a device's end was just checked, and the caller vouches for the host's.
        unsafe {
            copy(pointer(from)?, bytes.as_mut_ptr(), size).and_then(|()| copy(bytes.as_ptr(), pointer(to)?, size))
        }
    }

    fn is_pinned(&self, address: usize, size: usize) -> bool {
        self.pinned.range(..=address).next_back().is_some_and(|(start, bytes)| address + size <= start + bytes.len())
    }

    /// Pinned memory on the host, which holds garbage.
    pub fn allocate_pinned(&mut self, size: usize) -> usize {
        let mut bytes = vec![0xA5; size.max(1)];
        let address = bytes.as_mut_ptr().expose_provenance();
        self.pinned.insert(address, bytes);
        address
    }

    /// It does not wait for the copies that use it, though a real driver may.
    pub fn free_pinned(&mut self, address: usize) -> Result<()> {
        count_wait();
        self.pinned.remove(&address).map(drop).ok_or_else(|| Failure::new(INVALID_VALUE, "it is not pinned memory"))
    }
}
