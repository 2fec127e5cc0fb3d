//! Launch contexts, and the submission of work through them.
//!
//! Each host thread that launches on a GPU, and each of a user's streams, has a *launch context* of its own. The
//! context holds a fault record, so a fault goes back to whoever launched the kernel. It also holds the buffers that
//! its launches reuse. [`GpuBackend::submit`] is the one way to enqueue work on a context.

use std::sync::{Arc, Mutex, Weak};
use std::thread::ThreadId;

use quadrille_ir::record;

use super::GpuBackend;
use super::command_list::CommandList;
use super::driver::Handle;
use super::faults::FaultState;
use super::memory::OwnedAllocation;
use super::pending_writers;
use crate::backend::StreamKey;
use crate::base::{Caller, Error, Result, lock};
use crate::memory::ArrayUses;

thread_local! {
    /// A token that lives as long as the thread, and identifies the thread's launch contexts.
    static THREAD: Arc<()> = Arc::new(());
}

/// The state that one host thread, or one of a user's streams, has on a GPU.
pub(super) struct LaunchContext {
    /// The token of the thread or the stream that owns the context.
    token: Weak<()>,
    /// The stream that the work goes to. The contexts of all host threads share stream 0.
    pub stream_id: usize,
    /// The fault record, in which a kernel describes its fault.
    pub record: OwnedAllocation,
    /// The buffers are locked while a launch is enqueued, so that no other launch comes between its stages.
    pub buffers: Mutex<LaunchBuffers>,
    pub fault_state: Mutex<FaultState>,
}

/// The memory that a context reuses from launch to launch.
#[derive(Default)]
pub(super) struct LaunchBuffers {
    /// The frame, through which a kernel's stages pass values.
    frame: Option<OwnedAllocation>,
    /// Data from the host or from another GPU waits here, until a kernel finds that no fault comes before its copy.
    bounce_buffer: Option<OwnedAllocation>,
    /// The shadow, in which kernels that check for races note their claims. They keep it valid for each other.
    shadow: Option<OwnedAllocation>,
    /// The bins, in which kernels keep exact sums.
    bins: Option<OwnedAllocation>,
    command_list: CommandList,
}

/// The addresses of the runtime's own buffers that a launch is given.
#[derive(Clone, Copy)]
pub(super) struct Addresses {
    pub record: u64,
    pub frame: u64,
    pub log: u64,
    pub shadow: u64,
    pub bins: u64,
}

/// What some work requires of its launch context.
#[derive(Clone, Copy, Default)]
pub(super) struct Requirements {
    pub frame_bytes: usize,
    pub bounce_bytes: usize,
    pub shadow_bytes: usize,
    pub bin_bytes: usize,
    /// The bytes of each thread's locals.
    pub local_bytes: usize,
    pub stages: usize,
    pub can_fault: bool,
    pub prints: bool,
}

impl Requirements {
    /// Adds the requirements of a kernel that runs next.
    pub fn include(&mut self, kernel: Self) {
        self.frame_bytes = self.frame_bytes.max(kernel.frame_bytes);
        self.shadow_bytes = self.shadow_bytes.max(kernel.shadow_bytes);
        self.bin_bytes = self.bin_bytes.max(kernel.bin_bytes);
        self.local_bytes = self.local_bytes.max(kernel.local_bytes);
        self.stages += kernel.stages;
        self.can_fault |= kernel.can_fault;
        self.prints |= kernel.prints;
    }
}

/// Where some work goes, and who asked for it. Another thread may enqueue the work, when it flushes a batch.
#[derive(Clone)]
pub(super) struct Origin {
    pub context: Arc<LaunchContext>,
    pub thread: ThreadId,
    pub caller: Caller,
}

/// A launch context that is locked and ready for work to be enqueued.
pub(super) struct Submission<'a> {
    pub context: &'a Arc<LaunchContext>,
    pub stream: Handle,
    pub addresses: Addresses,
    /// The address of the bounce buffer, if the work requires one.
    pub bounce_buffer: u64,
    /// The first sequence number that no stage has been given yet.
    pub next_sequence: u64,
    /// Whether the record can hold a fault by the time that the work runs.
    pub may_have_fault: bool,
    /// An empty command list, which keeps its capacity from launch to launch.
    pub command_list: &'a mut CommandList,
    pub caller: Caller,
}

impl LaunchContext {
    /// Returns whether the context is that of this stream.
    pub fn belongs_to(&self, stream_key: &StreamKey) -> bool {
        self.token.as_ptr() == Arc::as_ptr(&stream_key.token)
    }

    /// Returns whether the context's thread has ended, or its stream has been dropped.
    pub fn is_orphan(&self) -> bool {
        self.token.strong_count() == 0
    }

    /// Returns whether `thread` was the last to launch on the context.
    pub fn is_used_by(&self, thread: ThreadId) -> bool {
        lock(&self.fault_state).thread == thread
    }
}

/// Calls `work` with `stream_key`, or if that is `None` with a key that stands for this thread on stream 0.
fn with_stream_key<T>(stream_key: Option<&StreamKey>, work: impl FnOnce(&StreamKey) -> T) -> T {
    match stream_key {
        Some(stream_key) => work(stream_key),
        None => work(&StreamKey { id: 0, token: THREAD.try_with(Arc::clone).unwrap_or_default() }),
    }
}

impl GpuBackend {
    /// Returns the launch context of a stream, or else of this thread. It is `None` until the first work there.
    pub fn find_context(&self, stream_key: Option<&StreamKey>) -> Option<Arc<LaunchContext>> {
        with_stream_key(stream_key, |stream_key| {
            lock(&self.contexts).iter().find(|context| context.belongs_to(stream_key)).cloned()
        })
    }

    /// Returns the origin of work that this thread launches on a stream, or else on the device.
    pub fn origin(&self, stream_key: Option<&StreamKey>, caller: Caller) -> Result<Origin> {
        let context = match self.find_context(stream_key) {
            Some(context) => context,
            None => with_stream_key(stream_key, |stream_key| self.add_context(stream_key, caller))?,
        };
        Ok(Origin { context, thread: std::thread::current().id(), caller })
    }

    /// Creates the launch context of a stream, unless another thread creates it first.
    fn add_context(&self, stream_key: &StreamKey, caller: Caller) -> Result<Arc<LaunchContext>> {
        // An orphan stays only for as long as it may hold a fault.
        lock(&self.contexts).retain(|context| !context.is_orphan() || lock(&context.fault_state).is_pending());
        let context = LaunchContext {
            token: Arc::downgrade(&stream_key.token),
            stream_id: stream_key.id,
            record: self.allocate_owned(8 * record::WORDS, stream_key.id, caller)?,
            buffers: Mutex::default(),
            fault_state: Mutex::new(FaultState::new()),
        };
        let mut contexts = lock(&self.contexts);
        let rival = contexts.iter().find(|context| context.belongs_to(stream_key)).cloned();
        Ok(rival.unwrap_or_else(|| contexts.push_mut(context.into()).clone()))
    }

    /// Returns the address of a context's shadow or bins, once that has at least `bytes`. The memory can be large, so
    /// it is not rounded up, and the old memory is given up first.
    #[inline]
    fn lend(&self, memory: &mut Option<OwnedAllocation>, bytes: usize, origin: &Origin) -> Result<u64> {
        if memory.as_ref().map_or(0, |memory| memory.bytes) < bytes {
            *memory = None;
            *memory = Some(self.allocate_owned(bytes, origin.context.stream_id, origin.caller)?);
        }
        Ok(memory.as_ref().map_or(0, |memory| memory.address))
    }

    /// Frees the shadows and the bins that no launch is being given.
    pub fn release_lent(&self) {
        let contexts = lock(&self.contexts).clone();
        for mut buffers in contexts.iter().filter_map(|context| context.buffers.try_lock().ok()) {
            buffers.shadow = None;
            buffers.bins = None;
        }
    }

    /// Calls `enqueue` to launch some work on the origin's context. The work is ordered after earlier uses of `arrays`,
    /// and inherits any fault that those are behind. Every batch that holds one of the arrays must have been flushed.
    pub fn submit(
        &self,
        origin: &Origin,
        arrays: &dyn ArrayUses,
        requirements: Requirements,
        enqueue: impl FnOnce(Submission) -> Result<()>,
    ) -> Result<()> {
        let &Origin { ref context, thread, caller } = origin;
        let _current = self.driver.make_current()?;
        self.reserve_locals(requirements.local_bytes, caller)?;
        let log = requirements.prints.then(|| self.prints.attach(self, caller)).transpose()?;
        let log = log.as_ref().and_then(|log| log.memory());
        let LaunchBuffers { frame, bounce_buffer, shadow, bins, command_list } = &mut *lock(&context.buffers);
        let at_least = |owned: &mut Option<OwnedAllocation>, bytes: usize, least: usize| {
            if owned.as_ref().map_or(0, |owned| owned.bytes) < bytes {
                *owned = Some(self.allocate_owned(bytes.next_power_of_two().max(least), context.stream_id, caller)?);
            }
            Ok(owned.as_ref().map_or(0, |owned| owned.address))
        };
        let frame = at_least(frame, requirements.frame_bytes, 0)?;
        // Small uploads of several sizes are common, and should not each make the buffer grow.
        let bounce_buffer = at_least(bounce_buffer, requirements.bounce_bytes, 4096)?;
        let shadow = self.lend(shadow, requirements.shadow_bytes, origin).map_err(Error::for_race_check)?;
        let bins = self.lend(bins, requirements.bin_bytes, origin)?;
        let record = context.record.address;
        let addresses = Addresses { record, frame, log: log.map_or(0, |log| log.address), shadow, bins };
        command_list.clear();
        let sequences = self.sequence_numbers.reserve(requirements.stages);
        let mut can_fault = requirements.can_fault;
        // Some stages may be enqueued even if a later one cannot be.
        let (position, outcome) =
            self.enqueue_with_position(context.stream_id, &(arrays, log.map(|log| (&log.tracker, true))), |stream| {
                let inherited = self.inherit(context, stream, arrays);
                can_fault |= !matches!(inherited, Ok(false));
                let may_have_fault = inherited? || lock(&context.fault_state).is_pending();
                enqueue(Submission {
                    context,
                    stream,
                    addresses,
                    bounce_buffer,
                    next_sequence: sequences.start,
                    may_have_fault,
                    command_list,
                    caller,
                })
            });
        let mut fault_state = lock(&context.fault_state);
        fault_state.thread = thread;
        if can_fault {
            fault_state.note_launch(position, sequences.start);
        }
        pending_writers::note_use(context, arrays, fault_state.is_pending().then_some(sequences.end));
        outcome
    }
}
