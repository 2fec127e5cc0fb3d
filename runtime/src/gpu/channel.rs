//! What each host thread, and each stream, has of its own on a GPU: a fault record, a frame and an inbox.

use std::sync::{Arc, Mutex, Weak};
use std::thread::ThreadId;

use quadrille_ir::record;

use super::Gpu;
use super::driver::Handle;
use super::faults::Watch;
use super::memory::Lease;
use super::script::Script;
use super::suspects;
use crate::backend::Queue;
use crate::sharing::Arrays;
use crate::waits::Caller;
use crate::{Result, lock};

thread_local! {
    /// Lives as long as the thread does.
    static THREAD: Arc<()> = Arc::new(());
}

pub(super) struct Channel {
    /// That of its thread or stream.
    token: Weak<()>,
    pub lane: usize,
    pub record: Lease,
    /// It is locked while a launch is enqueued, so that nothing comes between its stages.
    pub workspace: Mutex<Workspace>,
    pub watch: Mutex<Watch>,
}

#[derive(Default)]
pub(super) struct Workspace {
    frame: Option<Lease>,
    /// Where values from the host, or from another GPU, lie until it is known that no fault comes before their copy.
    inbox: Option<Lease>,
    script: Script,
}

/// The addresses that a launch is given.
#[derive(Clone, Copy)]
pub(super) struct Addresses {
    pub record: u64,
    pub frame: u64,
    pub log: u64,
}

/// What some work needs of a channel.
#[derive(Clone, Copy, Default)]
pub(super) struct Needs {
    pub frame_bytes: usize,
    pub inbox_bytes: usize,
    /// The bytes of each thread's locals.
    pub local_bytes: usize,
    pub stages: usize,
    pub can_fault: bool,
    pub prints: bool,
}

impl Needs {
    /// Adds the needs of a kernel that runs next.
    pub fn include(&mut self, kernel: Self) {
        self.frame_bytes = self.frame_bytes.max(kernel.frame_bytes);
        self.local_bytes = self.local_bytes.max(kernel.local_bytes);
        self.stages += kernel.stages;
        self.can_fault |= kernel.can_fault;
        self.prints |= kernel.prints;
    }
}

/// Where some work goes, and who asked for it. Another thread may enqueue the work, when it flushes a batch.
#[derive(Clone)]
pub(super) struct Origin {
    pub channel: Arc<Channel>,
    pub thread: ThreadId,
    pub caller: Caller,
}

/// A channel that is ready to enqueue.
pub(super) struct Turn<'a> {
    pub channel: &'a Arc<Channel>,
    pub stream: Handle,
    pub addresses: Addresses,
    /// The address of the inbox, if the work needs one.
    pub inbox: u64,
    /// The first stamp that no stage has been given.
    pub next_stamp: u64,
    /// Whether the record can have a fault by the time that the work runs.
    pub is_in_doubt: bool,
    /// It is empty, and keeps its capacity from launch to launch.
    pub script: &'a mut Script,
    pub caller: Caller,
}

impl Channel {
    pub fn belongs_to(&self, queue: &Queue) -> bool {
        self.token.as_ptr() == Arc::as_ptr(&queue.token)
    }

    /// Whether its thread has ended, or its stream has been dropped.
    pub fn is_orphan(&self) -> bool {
        self.token.strong_count() == 0
    }

    pub fn is_used_by(&self, thread: ThreadId) -> bool {
        lock(&self.watch).thread == thread
    }
}

/// Calls `work` with a stream's queue, or else with the one that stands for this thread.
fn with_queue<T>(queue: Option<&Queue>, work: impl FnOnce(&Queue) -> T) -> T {
    match queue {
        Some(queue) => work(queue),
        None => work(&Queue { lane: 0, token: THREAD.try_with(Arc::clone).unwrap_or_default() }),
    }
}

impl Gpu {
    /// Returns the channel of a stream, or else of this thread, unless that has had no work yet.
    pub fn find_channel(&self, queue: Option<&Queue>) -> Option<Arc<Channel>> {
        with_queue(queue, |queue| lock(&self.channels).iter().find(|channel| channel.belongs_to(queue)).cloned())
    }

    /// Returns the origin of work that this thread launches on a stream, or else on the device.
    pub fn origin(&self, queue: Option<&Queue>, caller: Caller) -> Result<Origin> {
        let channel = match self.find_channel(queue) {
            Some(channel) => channel,
            None => with_queue(queue, |queue| self.add_channel(queue, caller))?,
        };
        Ok(Origin { channel, thread: std::thread::current().id(), caller })
    }

    fn add_channel(&self, queue: &Queue, caller: Caller) -> Result<Arc<Channel>> {
        // An orphan stays only for as long as it may hold a fault.
        lock(&self.channels).retain(|channel| !channel.is_orphan() || lock(&channel.watch).is_pending());
        let channel = Channel {
            token: Arc::downgrade(&queue.token),
            lane: queue.lane,
            record: self.lease(8 * record::WORDS, queue.lane, caller)?,
            workspace: Mutex::default(),
            watch: Mutex::new(Watch::new()),
        };
        let mut channels = lock(&self.channels);
        let rival = channels.iter().find(|channel| channel.belongs_to(queue)).cloned();
        Ok(rival.unwrap_or_else(|| channels.push_mut(channel.into()).clone()))
    }

    /// Orders some work after what its arrays depend on, and lets `enqueue` launch it. Every batch that holds one of
    /// the arrays must have been flushed.
    pub fn submit(
        &self,
        origin: &Origin,
        arrays: &dyn Arrays,
        needs: Needs,
        enqueue: impl FnOnce(Turn) -> Result<()>,
    ) -> Result<()> {
        let &Origin { ref channel, thread, caller } = origin;
        let _current = self.driver.make_current()?;
        self.reserve_locals(needs.local_bytes, caller)?;
        let log = needs.prints.then(|| self.prints.attach(self, caller)).transpose()?;
        let log = log.as_ref().and_then(|log| log.memory());
        let Workspace { frame, inbox, script } = &mut *lock(&channel.workspace);
        let at_least = |lease: &mut Option<Lease>, bytes: usize| {
            if lease.as_ref().map_or(0, |lease| lease.bytes) < bytes {
                *lease = Some(self.lease(bytes.next_power_of_two(), channel.lane, caller)?);
            }
            Ok(lease.as_ref().map_or(0, |lease| lease.address))
        };
        let frame = at_least(frame, needs.frame_bytes)?;
        let inbox = at_least(inbox, needs.inbox_bytes)?;
        let addresses = Addresses { record: channel.record.address, frame, log: log.map_or(0, |log| log.address) };
        script.clear();
        let stamps = self.faults.stamps(needs.stages);
        let mut can_fault = needs.can_fault;
        // Some stages may be enqueued even if a later one cannot be.
        let (mark, outcome) =
            self.enqueue_marked(channel.lane, &(arrays, log.map(|log| (&log.tracker, true))), |stream| {
                let inherited = self.inherit(channel, stream, arrays);
                can_fault |= !matches!(inherited, Ok(false));
                let is_in_doubt = inherited? || lock(&channel.watch).is_pending();
                enqueue(Turn {
                    channel,
                    stream,
                    addresses,
                    inbox,
                    next_stamp: stamps.start,
                    is_in_doubt,
                    script,
                    caller,
                })
            });
        let mut watch = lock(&channel.watch);
        watch.thread = thread;
        if can_fault {
            watch.note_launch(mark, stamps.start);
        }
        suspects::note_use(channel, arrays, watch.is_pending().then_some(stamps.end));
        outcome
    }
}
