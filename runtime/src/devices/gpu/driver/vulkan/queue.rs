//! Gathers commands into batches, and submits those to the device's queue. Commands run one after another, with barriers between.
//!
//! A submission is slow, so a launch only adds its commands to the *open* batch. A thread of the queue's own submits that batch as
//! soon as the GPU has at most one other left. So a lone launch starts at once, and launches that come faster than the GPU runs
//! them share a submission. Batches are numbered from 1, and a timeline semaphore counts those that have ended.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::JoinHandle;

use ash::prelude::VkResult;
use ash::vk;

use crate::base::lock;

/// The most commands of one batch.
const BATCH_COMMANDS: usize = 256;
/// The most batches that are submitted and have not ended. A host that is further ahead is held back, as other drivers do.
const MAX_IN_FLIGHT: usize = 64;

/// A device's queue, with its thread.
pub(super) struct Queue {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

struct Shared {
    device: ash::Device,
    queue: vk::Queue,
    timeline: vk::Semaphore,
    state: Mutex<State>,
    /// Wakes the thread when a batch is opened, or the queue is dropped.
    news: Condvar,
}

#[derive(Default)]
struct State {
    pool: vk::CommandPool,
    /// The open batch, and the number of its commands.
    open: Option<(vk::CommandBuffer, usize)>,
    /// The number of the last batch that was submitted.
    submitted: u64,
    /// The buffers of submitted batches, from the oldest on. The last is that of batch `submitted`.
    used: VecDeque<vk::CommandBuffer>,
    /// Why a batch was lost. Later work could depend on it, so all of that fails too.
    failure: Option<vk::Result>,
    is_dropped: bool,
}

impl Queue {
    /// Takes the first queue of a family. The device must outlive it.
    pub fn new(device: &ash::Device, family: u32) -> VkResult<Self> {
        // SAFETY: the device was created with that queue.
        let queue = unsafe { device.get_device_queue(family, 0) };
        let mut kind = vk::SemaphoreTypeCreateInfo::default().semaphore_type(vk::SemaphoreType::TIMELINE);
        // SAFETY: the structure is complete.
        let timeline =
            unsafe { device.create_semaphore(&vk::SemaphoreCreateInfo::default().push_next(&mut kind), None) }?;
        let shared =
            Arc::new(Shared { device: device.clone(), queue, timeline, state: Mutex::default(), news: Condvar::new() });
        let mut this = Self { shared: shared.clone(), thread: None };
        let info = vk::CommandPoolCreateInfo::default().flags(vk::CommandPoolCreateFlags::RESET_COMMAND_BUFFER);
        // SAFETY: as above.
        lock(&shared.state).pool = unsafe { device.create_command_pool(&info.queue_family_index(family), None) }?;
        let thread =
            std::thread::Builder::new().name("quadrille vulkan".to_owned()).spawn(move || shared.submit_in_time());
        this.thread = Some(thread.map_err(|_| vk::Result::ERROR_OUT_OF_HOST_MEMORY)?);
        Ok(this)
    }

    /// Calls `write` to add commands after all earlier ones, and returns the number of their batch.
    pub fn enqueue(&self, write: impl FnOnce(vk::CommandBuffer)) -> VkResult<u64> {
        let shared = &*self.shared;
        let mut state = lock(&shared.state);
        state.failure.map_or(Ok(()), Err)?;
        let (buffer, count) = state.open.map_or_else(|| shared.begin(&mut state).map(|buffer| (buffer, 0)), Ok)?;
        shared.barrier(buffer, false);
        write(buffer);
        state.open = Some((buffer, count + 1));
        let number = state.submitted + 1;
        match count + 1 {
            1 => shared.news.notify_one(),
            BATCH_COMMANDS => shared.submit(&mut state)?,
            _ => {}
        }
        Ok(number)
    }

    /// Orders the commands that are written next after those before them, within one call of [`Queue::enqueue`].
    pub fn barrier(&self, buffer: vk::CommandBuffer) {
        self.shared.barrier(buffer, false);
    }

    /// Returns the number of the batch that holds the last command so far.
    pub fn last(&self) -> u64 {
        let state = lock(&self.shared.state);
        state.submitted + u64::from(state.open.is_some() || state.failure.is_some())
    }

    pub fn has_ended(&self, batch: u64) -> VkResult<bool> {
        let has_ended = self.shared.ended()? >= batch;
        lock(&self.shared.state).failure.filter(|_| !has_ended).map_or(Ok(has_ended), Err)
    }

    /// Waits until a batch has ended.
    pub fn wait(&self, batch: u64) -> VkResult<()> {
        let mut state = lock(&self.shared.state);
        if batch > state.submitted {
            self.shared.submit(&mut state)?;
        }
        drop(state);
        self.shared.wait(batch)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        let shared = &*self.shared;
        lock(&shared.state).is_dropped = true;
        shared.news.notify_one();
        let _ = self.thread.take().map(JoinHandle::join);
        // SAFETY: nothing else uses the queue now. A device that fails to wait runs no more.
        unsafe {
            let _ = shared.device.queue_wait_idle(shared.queue);
            shared.device.destroy_command_pool(lock(&shared.state).pool, None);
            shared.device.destroy_semaphore(shared.timeline, None);
        }
    }
}

impl Shared {
    /// Returns how many batches have ended.
    fn ended(&self) -> VkResult<u64> {
        // SAFETY: the semaphore is live.
        unsafe { self.device.get_semaphore_counter_value(self.timeline) }
    }

    /// Waits for a batch that has been submitted.
    fn wait(&self, batch: u64) -> VkResult<()> {
        let semaphores = [self.timeline];
        let values = [batch];
        // SAFETY: the semaphore is live.
        unsafe {
            self.device
                .wait_semaphores(&vk::SemaphoreWaitInfo::default().semaphores(&semaphores).values(&values), u64::MAX)
        }
    }

    /// Makes all that has been written visible to the next commands, or to the host.
    fn barrier(&self, buffer: vk::CommandBuffer, is_for_host: bool) {
        use vk::{AccessFlags as Access, PipelineStageFlags as Stage};
        let stages = Stage::COMPUTE_SHADER | Stage::TRANSFER;
        let writes = Access::SHADER_WRITE | Access::TRANSFER_WRITE;
        let (next, accesses) = match is_for_host {
            true => (Stage::HOST, Access::HOST_READ | Access::HOST_WRITE),
            false => (stages, writes | Access::SHADER_READ | Access::TRANSFER_READ),
        };
        let barrier = vk::MemoryBarrier::default().src_access_mask(writes).dst_access_mask(accesses);
        // SAFETY: the buffer is being recorded, and the caller holds the lock.
        unsafe {
            self.device.cmd_pipeline_barrier(buffer, stages, next, vk::DependencyFlags::empty(), &[barrier], &[], &[])
        }
    }

    /// Begins a batch, in the buffer of the oldest if that has ended.
    fn begin(&self, state: &mut State) -> VkResult<vk::CommandBuffer> {
        let oldest = state.submitted + 1 - state.used.len() as u64;
        if state.used.len() == MAX_IN_FLIGHT {
            self.wait(oldest)?;
        }
        let is_free = self.ended()? >= oldest;
        let info = vk::CommandBufferAllocateInfo::default().command_pool(state.pool).command_buffer_count(1);
        // SAFETY: the lock guards the pool, and no batch uses the buffer.
        unsafe {
            let reused = state.used.pop_front_if(|_| is_free);
            let buffer = reused.map_or_else(|| self.device.allocate_command_buffers(&info).map(|made| made[0]), Ok)?;
            let once = vk::CommandBufferBeginInfo::default().flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
            self.device.begin_command_buffer(buffer, &once).map(|()| buffer)
        }
    }

    /// Submits the open batch, if there is one.
    fn submit(&self, state: &mut State) -> VkResult<()> {
        let Some((buffer, _)) = state.open.take() else { return state.failure.map_or(Ok(()), Err) };
        self.barrier(buffer, true);
        let buffers = [buffer];
        let semaphores = [self.timeline];
        let values = [state.submitted + 1];
        let mut timeline = vk::TimelineSemaphoreSubmitInfo::default().signal_semaphore_values(&values);
        let info =
            vk::SubmitInfo::default().command_buffers(&buffers).signal_semaphores(&semaphores).push_next(&mut timeline);
        // SAFETY: the lock guards the buffer and the queue.
        unsafe {
            self.device
                .end_command_buffer(buffer)
                .and_then(|()| self.device.queue_submit(self.queue, &[info], vk::Fence::null()))
        }
        .inspect_err(|&error| state.failure = Some(error))?;
        state.submitted += 1;
        state.used.push_back(buffer);
        Ok(())
    }

    /// Submits each batch just before the GPU needs it. This is the queue's thread.
    fn submit_in_time(&self) {
        loop {
            let waiting = self.news.wait_while(lock(&self.state), |state| state.open.is_none() && !state.is_dropped);
            let state = waiting.unwrap_or_else(PoisonError::into_inner);
            if state.is_dropped {
                return;
            }
            let submitted = state.submitted;
            drop(state);
            // A failure here is found by the next call that needs the batch.
            let _ = self.wait(submitted.saturating_sub(1));
            let mut state = lock(&self.state);
            if state.submitted == submitted {
                let _ = self.submit(&mut state);
            }
        }
    }
}
