//! What each host thread, and each stream, has of its own on a GPU: a fault record and a frame.

use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};
use std::thread::ThreadId;

use quadrille_ir::record;

use super::Gpu;
use super::driver::Handle;
use super::faults::Watch;
use super::memory::Lease;
use super::script::Script;
use crate::backend::{Call, Queue};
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
    script: Script,
}

/// The addresses that a launch is given.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Addresses {
    pub record: u64,
    pub frame: u64,
    pub log: u64,
}

/// What some kernels need of a channel.
#[derive(Clone, Copy, Default)]
pub(super) struct Needs {
    pub frame_bytes: usize,
    pub stages: usize,
    pub can_fault: bool,
    pub prints: bool,
}

/// A channel that is ready to enqueue.
pub(super) struct Turn<'a> {
    pub channel: &'a Arc<Channel>,
    pub stream: Handle,
    pub addresses: Addresses,
    pub stamps: Range<u64>,
    /// It is empty, and keeps its capacity from launch to launch.
    pub script: &'a mut Script,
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

impl Gpu {
    /// That of a stream, or else of this thread.
    fn channel(&self, queue: Option<&Queue>, caller: Caller) -> Result<Arc<Channel>> {
        let own = Queue { lane: 0, token: THREAD.try_with(Arc::clone).unwrap_or_default() };
        let queue = queue.unwrap_or(&own);
        let find = |channels: &[Arc<Channel>]| channels.iter().find(|channel| channel.belongs_to(queue)).cloned();
        if let Some(channel) = find(&lock(&self.channels)) {
            return Ok(channel);
        }
        // An orphan stays only for as long as it may hold a fault.
        lock(&self.channels).retain(|channel| !channel.is_orphan() || lock(&channel.watch).is_pending());
        let (token, record) = (Arc::downgrade(&queue.token), self.lease(8 * record::WORDS, queue.lane, caller)?);
        let (watch, mut channels) = (Mutex::new(Watch::new()), lock(&self.channels));
        let channel = Channel { token, lane: queue.lane, record, workspace: Mutex::default(), watch };
        Ok(find(&channels).unwrap_or_else(|| channels.push_mut(channel.into()).clone()))
    }

    /// Orders a call after the work that its arrays depend on, and lets `enqueue` launch its stages.
    /// `replays` says that those have stamps of their own, as in a graph.
    pub fn submit(
        &self,
        call: &Call,
        needs: Needs,
        replays: bool,
        enqueue: impl FnOnce(Turn) -> Result<()>,
    ) -> Result<()> {
        let (channel, mut log) = (self.channel(call.queue, call.caller)?, None);
        if needs.prints {
            log = Some(self.prints.attach(self, call.caller)?);
        }
        let mut workspace = lock(&channel.workspace);
        if workspace.frame.as_ref().map_or(0, |frame| frame.bytes) < needs.frame_bytes {
            workspace.frame = Some(self.lease(needs.frame_bytes.next_power_of_two(), channel.lane, call.caller)?);
        }
        let (Workspace { frame, script }, log) = (&mut *workspace, log.as_ref().and_then(|log| log.memory()));
        let addresses = Addresses {
            record: channel.record.address,
            frame: frame.as_ref().map_or(0, |frame| frame.address),
            log: log.map_or(0, |log| log.address),
        };
        script.clear();
        let (stamps, arrays) = (self.faults.stamps(needs.stages), (call.arrays, log.map(|log| (&*log.tracker, true))));
        // Some stages may be enqueued even if a later one cannot be.
        let (mark, outcome) = self.enqueue_marked(channel.lane, &arrays, |stream| {
            enqueue(Turn { channel: &channel, stream, addresses, stamps: stamps.clone(), script })
        });
        if needs.can_fault {
            channel.note_launch(mark, stamps, replays, call.arrays);
        }
        outcome
    }
}
