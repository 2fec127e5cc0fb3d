//! Brings a GPU's faults back to the host thread or the stream that launched them.
//!
//! Every stage gets a stamp, which grows with time and names the kernel. A channel's record keeps the first
//! fault and the latest stamp. A graph's stamps are fixed, and below all others, so it starts by zeroing the latest.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::thread::ThreadId;

use quadrille_ir::record;

use super::Gpu;
use super::channel::Channel;
use super::lanes::Mark;
use super::staging::Staged;
use crate::backend::{Memory, Queue};
use crate::build::Source;
use crate::sharing::Arrays;
use crate::{Error, Result, lock};

/// The difference between the stamps of consecutive stages. The bits below it number the kernel.
pub(super) const STAMP_STEP: u64 = 1 << 22;
/// The stamps of graphs are below this.
const FIRST_STAMP: u64 = STAMP_STEP << 32;

/// The stamps of one channel's launches that could write an array.
#[derive(Clone)]
pub(super) struct Suspect {
    channel: Weak<Channel>,
    stamps: Range<u64>,
}

/// The launches that could have faulted since a record was last found empty.
#[derive(Clone, Copy)]
struct Unchecked {
    first: Mark,
    last_position: u64,
    first_stamp: u64,
    /// Whether a graph is among them, so that the record's stamps do not tell when.
    replays: bool,
}

pub(super) struct Watch {
    /// The last to launch.
    pub thread: ThreadId,
    unchecked: Option<Unchecked>,
    /// How many faults have been taken from the record.
    reported: u64,
}

impl Watch {
    pub fn new() -> Self {
        Self { thread: std::thread::current().id(), unchecked: None, reported: 0 }
    }

    pub fn is_pending(&self) -> bool {
        self.unchecked.is_some()
    }
}

impl Channel {
    /// Notes that the launch with these stamps can fault, and so spoil the arrays that it may write.
    pub fn note_launch(self: &Arc<Self>, mark: Mark, stamps: Range<u64>, replays: bool, arrays: &dyn Arrays) {
        let mut watch = lock(&self.watch);
        watch.thread = std::thread::current().id();
        let fresh = Unchecked { first: mark, last_position: 0, first_stamp: stamps.start, replays };
        let unchecked = watch.unchecked.get_or_insert(fresh);
        (unchecked.last_position, unchecked.replays) = (mark.position, unchecked.replays || replays);
        arrays.each(&mut |array, writes| {
            if !writes {
                return;
            }
            let suspects = &mut lock(&array.usage).suspects;
            match suspects.iter_mut().find(|suspect| suspect.channel.as_ptr() == Arc::as_ptr(self)) {
                Some(suspect) if suspect.stamps.end > unchecked.first_stamp => suspect.stamps.end = stamps.end,
                Some(suspect) => suspect.stamps = stamps.clone(),
                None => {
                    suspects.retain(|suspect| suspect.channel.strong_count() > 0);
                    suspects.push(Suspect { channel: Arc::downgrade(self), stamps: stamps.clone() });
                }
            }
        });
    }
}

/// The kernels that stamps can name.
pub(super) struct Faults {
    /// By number. One that only this holds has been dropped, but a record may still name it.
    kernels: Mutex<Vec<Option<Arc<Source>>>>,
    next_stamp: AtomicU64,
}

impl Faults {
    pub fn new() -> Self {
        Self { kernels: Mutex::default(), next_stamp: AtomicU64::new(FIRST_STAMP) }
    }

    /// Returns the number that the kernel's stamps carry.
    pub fn register(&self, source: &Arc<Source>) -> Result<u64> {
        let mut kernels = lock(&self.kernels);
        let number = kernels.iter().position(Option::is_none).unwrap_or(kernels.len());
        if number as u64 == STAMP_STEP {
            return Err(Error::invalid(format!("a GPU device holds at most {STAMP_STEP} compiled kernels")));
        }
        let len = kernels.len().max(number + 1);
        kernels.resize(len, None);
        kernels[number] = Some(source.clone());
        Ok(number as u64)
    }

    /// Frees the numbers of dropped kernels, unless `is_pending` finds that a record may name one.
    pub fn forget_dropped(&self, is_pending: impl FnOnce() -> bool) {
        let mut kernels = lock(&self.kernels);
        let is_dropped = |kernel: &Option<Arc<Source>>| kernel.as_ref().is_some_and(|it| Arc::strong_count(it) == 1);
        let dropped: Vec<usize> = (0..kernels.len()).filter(|&number| is_dropped(&kernels[number])).collect();
        if !is_pending() {
            dropped.into_iter().for_each(|number| kernels[number] = None);
        }
    }

    /// The stamps for a launch of so many stages, to which its kernel's number is added.
    pub fn stamps(&self, stages: usize) -> Range<u64> {
        let span = stages.max(1) as u64 * STAMP_STEP;
        let first = self.next_stamp.fetch_add(span, Relaxed);
        first..first + span
    }

    fn error(&self, words: &[u64]) -> Error {
        let kernel = lock(&self.kernels).get((words[record::FIRST] % STAMP_STEP) as usize).cloned().flatten();
        // No lock is held here, since formatting can run the user's code.
        match kernel.filter(|kernel| words[record::SITE] <= kernel.sites.len() as u64) {
            Some(kernel) => kernel.fault(words[record::SITE] as usize - 1, &words[record::DETAILS..]),
            None => Error::Internal { message: "the fault record was overwritten".to_owned() },
        }
    }
}

/// What is being waited for.
#[derive(Clone, Copy)]
pub(super) enum Subject<'a> {
    Device,
    Stream(&'a Queue),
    Array(&'a Memory),
}

/// A copy of a record, which is on its way to the host.
struct Snapshot {
    channel: Arc<Channel>,
    copy: Staged,
    unchecked: Unchecked,
    reported: u64,
    /// Whether a fault in it is the caller's to take.
    is_own: bool,
    /// Otherwise, the stamps at which one would have spoilt the array.
    suspect: Option<Range<u64>>,
}

/// The records that bear on a [`Subject`].
pub(super) struct Inspection(Vec<Snapshot>);

impl Inspection {
    /// It does not wait.
    pub fn start(gpu: &Gpu, subject: Subject) -> Result<Self> {
        let (thread, channels, mut snapshots) = (std::thread::current().id(), lock(&gpu.channels).clone(), Vec::new());
        let (lane, suspects) = match subject {
            Subject::Device => (0, Vec::new()),
            Subject::Stream(queue) => (queue.lane, Vec::new()),
            Subject::Array(memory) => {
                let usage = lock(&memory.tracker.usage);
                (usage.source(), usage.suspects.clone())
            }
        };
        for channel in channels {
            let Watch { unchecked: Some(unchecked), reported, .. } = *lock(&channel.watch) else { continue };
            let (comes_first, stream) = {
                let lanes = lock(&gpu.lanes);
                (lanes.is_after(lane, unchecked.first), lanes.stream(channel.lane))
            };
            let is_own = match subject {
                Subject::Device => channel.is_used_by(thread),
                Subject::Stream(queue) => channel.belongs_to(queue),
                Subject::Array(_) => channel.is_used_by(thread) && (comes_first || channel.lane == 0),
            };
            let suspect = suspects.iter().find(|suspect| suspect.channel.as_ptr() == Arc::as_ptr(&channel));
            let suspect = suspect.map(|suspect| suspect.stamps.clone()).filter(|it| it.end > unchecked.first_stamp);
            // An orphan can go once it is found empty, which here takes no longer wait.
            if is_own || suspect.is_some() || channel.is_orphan() && channel.lane == lane {
                let mut copy = gpu.staging.take(8 * record::WORDS)?;
                // SAFETY: the record has that many words, and its memory is not reused before this lane is done.
                unsafe { copy.download(channel.record.address, stream) }?;
                snapshots.push(Snapshot { channel, copy, unchecked, reported, is_own, suspect });
            }
        }
        Ok(Self(snapshots))
    }

    pub fn is_ready(&mut self) -> Result<bool> {
        self.0.iter_mut().try_fold(true, |all, snapshot| Ok(snapshot.copy.is_ready()? && all))
    }

    /// Waits for the copies, and reports one of their faults. Those that are the caller's own are cleared.
    pub fn finish(self, gpu: &Gpu) -> Result<()> {
        let verdicts: Vec<_> = self.0.into_iter().map(|snapshot| snapshot.verdict(gpu)).collect();
        verdicts.into_iter().collect()
    }
}

impl Snapshot {
    fn verdict(mut self, gpu: &Gpu) -> Result<()> {
        let (words, channel): (&[u64], _) = (bytemuck::cast_slice(self.copy.bytes()?), &self.channel);
        if words[record::SITE] == 0 {
            lock(&channel.watch).unchecked.take_if(|now| now.last_position <= self.unchecked.last_position);
            return Ok(());
        }
        let (first, latest) = (words[record::FIRST], words[record::LATEST]);
        let spoilt = self.suspect.is_some_and(|it| self.unchecked.replays || first < it.end && it.start <= latest);
        if !self.is_own && !spoilt || lock(&channel.watch).reported != self.reported {
            return Ok(());
        }
        let error = gpu.faults.error(words);
        if self.is_own {
            let (_between_launches, stream) = (lock(&channel.workspace), lock(&gpu.lanes).stream(channel.lane));
            // SAFETY: the record has that many bytes.
            unsafe { gpu.driver.clear(channel.record.address, channel.record.bytes, stream) }?;
            let mut watch = lock(&channel.watch);
            (watch.unchecked, watch.reported) = (None, self.reported + 1);
        }
        Err(error)
    }
}
