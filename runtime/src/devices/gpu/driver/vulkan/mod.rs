//! Answers the [`Calls`] through Vulkan, whose loader is opened at run time.
//!
//! Vulkan has no streams. All of them share one queue here, in which work runs in the order that it was enqueued. That keeps every
//! order that streams and events ask for. The handle of an event, a module or a function is the address of what stands for it.

mod adapter;
mod arena;
mod pipelines;
mod queue;

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use ash::prelude::VkResult;
use ash::vk;
use quadrille_targets::{GpuTarget, Vendor, VulkanFeatures};

use self::adapter::{Adapter, LOADER, Offer};
use self::arena::Arena;
use self::pipelines::{Module, Pipeline};
use self::queue::Queue;
use super::calls::{Calls, Object};
use super::{Driver, Handle, Interface, LaunchConfig, OpenError, checked};
use crate::base::{Error, Result, Spec, lock};

/// One open device.
pub(super) struct Gpu {
    /// The name that messages use, such as `vulkan:0`.
    name: String,
    adapter: &'static Adapter,
    offer: &'static Offer,
    device: ash::Device,
    layout: vk::PipelineLayout,
    queue: ManuallyDrop<Queue>,
    /// An arena is locked before the queue.
    memory: Mutex<Arena>,
    pinned: Mutex<Arena>,
}

/// A position in the queue.
struct Event {
    /// The batch with whose end the position is reached.
    batch: AtomicU64,
    /// The query that takes the time there, if the event is timed.
    timestamp: Option<vk::QueryPool>,
}

/// Opens a device, as [`Driver::open`] does. Real GPUs come first, and software is counted only if there are none.
pub(super) fn open(spec: &Spec, choose: impl FnOnce(usize) -> usize) -> Result<Driver, OpenError> {
    let loader = LOADER.as_ref().map_err(OpenError::clone)?;
    let real = loader.adapters.iter().filter(|adapter| !adapter.is_software).count();
    let count = if spec.needs_hardware { real } else { loader.adapters.len() };
    let ordinal = checked(|all| choose(if real > 0 { real } else { all }), count as i32)?;
    let adapter = &loader.adapters[ordinal as usize];
    let unusable = |problem: &str| OpenError::broken(format!("{} cannot be used, because {problem}", adapter.name));
    let offer = adapter.offer.as_ref().map_err(|problem| unusable(problem))?;
    let mut features = offer.target.features();
    if spec.is_basic == Some(true) {
        features = features.shared_with(VulkanFeatures::BASIC);
    }
    let failed = |error: vk::Result| unusable(&format!("its driver fails: {error}"));
    let device = adapter.create(&loader.instance, offer, features).map_err(failed)?;
    // SAFETY: nothing has been made on the device.
    let queue = Queue::new(&device, offer.queue_family)
        .inspect_err(|_| unsafe { device.destroy_device(None) })
        .map_err(failed)?;
    let mut gpu = Gpu {
        name: format!("vulkan:{ordinal}"),
        adapter,
        offer,
        device,
        layout: vk::PipelineLayout::null(),
        queue: ManuallyDrop::new(queue),
        memory: Mutex::new(Arena::new(adapter.memory, false)),
        pinned: Mutex::new(Arena::new(adapter.memory, true)),
    };
    gpu.layout = pipelines::create_layout(&gpu.device).map_err(failed)?;
    let info = adapter.info(offer, GpuTarget { vendor: Vendor::Vulkan(features), ..offer.target });
    Ok(Driver::new(Interface::Vulkan(Box::new(gpu)), info))
}

impl Drop for Gpu {
    fn drop(&mut self) {
        // SAFETY: dropping the queue waits for its work. Every event and module has held the device, so those are gone.
        unsafe {
            ManuallyDrop::drop(&mut self.queue);
            lock(&self.memory).destroy(&self.device);
            lock(&self.pinned).destroy(&self.device);
            self.device.destroy_pipeline_layout(self.layout, None);
            self.device.destroy_device(None);
        }
    }
}

fn handle_of<T>(value: *const T) -> Handle {
    Handle(value.expose_provenance())
}

/// Returns what a live handle stands for.
unsafe fn behind<'a, T>(handle: Handle) -> &'a T {
    // SAFETY: as the caller promises.
    unsafe { &*std::ptr::with_exposed_provenance(handle.0) }
}

fn is_out_of_memory(error: vk::Result) -> bool {
    [vk::Result::ERROR_OUT_OF_DEVICE_MEMORY, vk::Result::ERROR_OUT_OF_HOST_MEMORY, vk::Result::ERROR_TOO_MANY_OBJECTS]
        .contains(&error)
}

impl Gpu {
    /// Returns where the answer of the probes is kept, for all devices of this hardware.
    pub fn fuses(&self) -> &OnceLock<bool> {
        &self.adapter.fuses
    }

    fn failure(&self, action: &str, error: vk::Result) -> Error {
        match error {
            _ if is_out_of_memory(error) => Error::out_of_memory(&self.name, 0),
            vk::Result::ERROR_DEVICE_LOST => Error::system(
                action,
                "the device was lost, perhaps because a kernel ran for longer than the system allows",
            ),
            _ => Error::system(action, format!("{error} (Vulkan error {})", error.as_raw())),
        }
    }

    fn checked<T>(&self, action: &str, outcome: VkResult<T>) -> Result<T> {
        outcome.map_err(|error| self.failure(action, error))
    }

    fn enqueue(&self, write: impl FnOnce(vk::CommandBuffer)) -> Result<u64> {
        self.checked("enqueuing work", self.queue.enqueue(write))
    }

    fn allocate_in(&self, arena: &Mutex<Arena>, bytes: usize) -> Result<Option<u64>> {
        let Self { name, offer: Offer { max_allocation, .. }, .. } = self;
        if self.adapter.memory.memory_heaps_as_slice().iter().all(|heap| bytes as u64 > heap.size) {
            return Ok(None);
        }
        if bytes as u64 > *max_allocation {
            return Err(Error::invalid(format!(
                "{bytes} bytes are more than the {max_allocation} that {name} allows in one array"
            )));
        }
        match lock(arena).allocate(&self.device, bytes as u64) {
            Err(error) if is_out_of_memory(error) => Ok(None),
            outcome => self.checked("allocating memory", outcome).map(Some),
        }
    }

    fn free_in(&self, arena: &Mutex<Arena>, address: u64) -> Result<()> {
        let mut outcome = Ok(());
        // SAFETY: that waits for all work, or else the device runs no more.
        unsafe { lock(arena).free(&self.device, address, || outcome = self.synchronize_all()) };
        outcome
    }

    fn locate(&self, arena: &Mutex<Arena>, address: u64) -> Result<(vk::Buffer, u64)> {
        lock(arena)
            .locate(address)
            .ok_or_else(|| Error::invalid(format!("the address {address:#x} is not in memory of {}", self.name)))
    }

    fn on_device(&self, address: u64) -> Result<(vk::Buffer, u64)> {
        self.locate(&self.memory, address)
    }

    /// Enqueues a copy between two places that have `bytes` behind them.
    unsafe fn transfer(&self, to: (vk::Buffer, u64), from: (vk::Buffer, u64), bytes: usize) -> Result<()> {
        let region = [vk::BufferCopy { src_offset: from.1, dst_offset: to.1, size: bytes as u64 }];
        // SAFETY: as the caller promises.
        let copy = |commands| unsafe { self.device.cmd_copy_buffer(commands, from.0, to.0, &region) };
        if bytes == 0 { Ok(()) } else { self.enqueue(copy).map(drop) }
    }

    /// Returns the ticks of the device's clock at a timed event that is done.
    unsafe fn ticks(&self, event: &Event) -> Result<u64> {
        let mut ticks = [0u64];
        let pool = event.timestamp.expect("the event is timed");
        // SAFETY: the pool has one query.
        let outcome = unsafe { self.device.get_query_pool_results(pool, 0, &mut ticks, vk::QueryResultFlags::TYPE_64) };
        self.checked("reading a time", outcome).map(|()| ticks[0])
    }
}

#[expect(clippy::undocumented_unsafe_blocks, reason = "each passes on its caller's promise")]
impl Calls for Gpu {
    fn allocate(&self, bytes: usize) -> Result<Option<u64>> {
        self.allocate_in(&self.memory, bytes)
    }

    unsafe fn free(&self, address: u64) -> Result<()> {
        self.free_in(&self.memory, address)
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Option<*mut u8>> {
        Ok(self
            .allocate_in(&self.pinned, bytes)?
            .map(|address| std::ptr::with_exposed_provenance_mut(address as usize)))
    }

    unsafe fn free_pinned(&self, start: *mut u8) -> Result<()> {
        self.free_in(&self.pinned, start.addr() as u64)
    }

    unsafe fn clear(&self, address: u64, bytes: usize, _: Handle) -> Result<()> {
        let (buffer, offset) = self.on_device(address)?;
        self.enqueue(|commands| unsafe { self.device.cmd_fill_buffer(commands, buffer, offset, bytes as u64, 0) })
            .map(drop)
    }

    unsafe fn upload(&self, to: u64, from: *const u8, bytes: usize, _: Handle) -> Result<()> {
        unsafe { self.transfer(self.on_device(to)?, self.locate(&self.pinned, from.addr() as u64)?, bytes) }
    }

    unsafe fn download(&self, to: *mut u8, from: u64, bytes: usize, _: Handle) -> Result<()> {
        unsafe { self.transfer(self.locate(&self.pinned, to.addr() as u64)?, self.on_device(from)?, bytes) }
    }

    unsafe fn read(&self, to: &mut [u8], from: u64, stream: Handle) -> Result<()> {
        let pinned = self.allocate_pinned(to.len())?.ok_or_else(|| Error::out_of_memory(&self.name, to.len()))?;
        unsafe {
            let outcome = self.download(pinned, from, to.len(), stream).and_then(|()| self.synchronize_all());
            outcome.map(|()| pinned.copy_to(to.as_mut_ptr(), to.len())).and(self.free_pinned(pinned))
        }
    }

    unsafe fn copy(&self, to: u64, from: u64, bytes: usize, _: Handle) -> Result<()> {
        unsafe { self.transfer(self.on_device(to)?, self.on_device(from)?, bytes) }
    }

    fn create_stream(&self) -> Result<Handle> {
        Ok(handle_of(self))
    }

    fn synchronize(&self, _: Handle) -> Result<()> {
        self.synchronize_all()
    }

    fn synchronize_all(&self) -> Result<()> {
        self.checked("waiting for the device", self.queue.wait(self.queue.last()))
    }

    fn create_event(&self, timed: bool) -> Result<Handle> {
        if timed && self.offer.timestamps.0 == 0 {
            return Err(Error::system("timing work", "the device has no timestamps"));
        }
        let info = vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(1);
        let timestamp = timed.then(|| unsafe { self.device.create_query_pool(&info, None) }).transpose();
        let event = Event { batch: AtomicU64::new(0), timestamp: self.checked("timing work", timestamp)? };
        Ok(handle_of(Box::into_raw(Box::new(event))))
    }

    unsafe fn record(&self, event: Handle, _: Handle) -> Result<()> {
        let event: &Event = unsafe { behind(event) };
        let batch = match event.timestamp {
            None => self.queue.last(),
            Some(pool) => self.enqueue(|commands| unsafe {
                self.device.cmd_reset_query_pool(commands, pool, 0, 1);
                self.device.cmd_write_timestamp(commands, vk::PipelineStageFlags::BOTTOM_OF_PIPE, pool, 0);
            })?,
        };
        event.batch.store(batch, Relaxed);
        Ok(())
    }

    unsafe fn follow(&self, _: Handle, _: Handle) -> Result<()> {
        Ok(())
    }

    unsafe fn is_done(&self, event: Handle) -> Result<bool> {
        self.checked("asking for an event", self.queue.has_ended(unsafe { behind::<Event>(event) }.batch.load(Relaxed)))
    }

    unsafe fn wait(&self, event: Handle) -> Result<()> {
        self.checked("waiting for an event", self.queue.wait(unsafe { behind::<Event>(event) }.batch.load(Relaxed)))
    }

    unsafe fn elapsed(&self, earlier: Handle, later: Handle) -> Result<f64> {
        let (bits, nanoseconds) = self.offer.timestamps;
        let ticks = unsafe { self.ticks(behind(later))?.wrapping_sub(self.ticks(behind(earlier))?) };
        // The clock wraps after its valid bits.
        let ticks = (ticks << (64 - bits)).cast_signed() >> (64 - bits);
        Ok(ticks as f64 * f64::from(nanoseconds) / 1e9)
    }

    unsafe fn load(&self, code: &[u8]) -> Result<Handle> {
        Ok(handle_of(Box::into_raw(Box::new(self.load_module(code)?))))
    }

    unsafe fn function(&self, module: Handle, name: &str, threads: u32, _: u32) -> Result<LaunchConfig> {
        let function = handle_of(self.pipeline(unsafe { behind(module) }, name)?);
        Ok(LaunchConfig { function, groups: 1, threads, shared_bytes: 0 })
    }

    unsafe fn resident_blocks(&self, config: LaunchConfig) -> Result<u32> {
        let GpuTarget { resident_threads, subgroup, .. } = self.offer.target;
        Ok(resident_threads / config.threads.next_multiple_of(subgroup))
    }

    unsafe fn launch(&self, config: LaunchConfig, params: &mut [*mut c_void], _: Handle) -> Result<()> {
        unsafe { self.dispatch(*behind::<Pipeline>(config.function), config, params) }
    }

    unsafe fn destroy(&self, kind: Object, handle: Handle) -> Result<()> {
        match kind {
            Object::Module => unsafe {
                self.unload(*Box::<Module>::from_raw(std::ptr::with_exposed_provenance_mut(handle.0)))
            },
            Object::Event => {
                let event = unsafe { Box::<Event>::from_raw(std::ptr::with_exposed_provenance_mut(handle.0)) };
                let Some(pool) = event.timestamp else { return Ok(()) };
                let outcome = self.queue.wait(event.batch.into_inner());
                unsafe { self.device.destroy_query_pool(pool, None) };
                self.checked("waiting for an event", outcome)
            }
            Object::Stream | Object::Graph | Object::ExecutableGraph => Ok(()),
        }
    }
}
