//! Brings a GPU's faults back to the host thread or the stream that launched them.
//!
//! Every stage gets a stamp, which grows with time and names the kernel. A stage that faults leaves its stamp in its
//! channel's record, and no stage with another stamp runs there until the host has reported the fault and cleared the
//! record. A graph's stamps are fixed, and below all others. They come again in its next run, so a graph starts by
//! *sealing* any fault in the record, after which no stage runs.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::ThreadId;

use quadrille_codegen::Builtin;
use quadrille_ir::record;

use super::Gpu;
use super::channel::Channel;
use super::lanes::Mark;
use super::staging::Staged;
use super::suspects::Inheritance;
use crate::backend::{Memory, Queue};
use crate::build::Source;
use crate::{Error, Result, lock};

/// The difference between the stamps of consecutive stages. The bits below it number the kernel.
pub(super) const STAMP_STEP: u64 = 1 << 22;
/// The stamps of graphs are below this.
const FIRST_STAMP: u64 = STAMP_STEP << 32;

/// The launches that could have faulted since a record was last found empty.
#[derive(Clone, Copy)]
struct Unchecked {
    first: Mark,
    last_position: u64,
    first_stamp: u64,
}

pub(super) struct Watch {
    /// The last to launch.
    pub thread: ThreadId,
    unchecked: Option<Unchecked>,
    /// How many faults have been taken from the record.
    reported: u64,
    pub inheritance: Inheritance,
}

impl Watch {
    pub fn new() -> Self {
        Self { thread: std::thread::current().id(), unchecked: None, reported: 0, inheritance: Inheritance::default() }
    }

    pub fn is_pending(&self) -> bool {
        self.unchecked.is_some()
    }

    /// Whether the record can have a fault whose stamp is less than `before`.
    pub fn could_have_faulted(&self, before: u64) -> bool {
        self.unchecked.is_some_and(|unchecked| unchecked.first_stamp < before)
    }

    /// Notes work that can leave a fault in the record.
    pub fn note_launch(&mut self, mark: Mark, first_stamp: u64) {
        self.unchecked.get_or_insert(Unchecked { first: mark, last_position: 0, first_stamp }).last_position =
            mark.position;
    }
}

/// The kernels that stamps can name, by number. All GPUs share them, since a copy can take a fault from one to another.
/// A kernel that only this list holds has been dropped, but a record may still name it.
static KERNELS: Mutex<Vec<Option<Arc<Source>>>> = Mutex::new(Vec::new());

/// The stamps of one GPU.
pub(super) struct Faults {
    /// Those of its kernels.
    numbers: Mutex<Vec<usize>>,
    /// Whether the record of another GPU may name one of them, so that they are never reused.
    pub have_left: AtomicBool,
    next_stamp: AtomicU64,
}

impl Faults {
    pub fn new() -> Self {
        Self { numbers: Mutex::default(), have_left: AtomicBool::new(false), next_stamp: AtomicU64::new(FIRST_STAMP) }
    }

    /// Returns the number that the kernel's stamps carry.
    pub fn register(&self, source: &Arc<Source>) -> Result<u64> {
        let mut kernels = lock(&KERNELS);
        let number = kernels.iter().position(Option::is_none).unwrap_or(kernels.len());
        if number as u64 == STAMP_STEP {
            return Err(Error::invalid(format!("the GPUs of a process hold at most {STAMP_STEP} compiled kernels")));
        }
        let len = kernels.len().max(number + 1);
        kernels.resize(len, None);
        kernels[number] = Some(source.clone());
        lock(&self.numbers).push(number);
        Ok(number as u64)
    }

    /// Frees the numbers of dropped kernels, unless `is_pending` finds that a record may name one.
    pub fn forget_dropped(&self, is_pending: impl FnOnce() -> bool) {
        let mut kernels = lock(&KERNELS);
        let mut numbers = lock(&self.numbers);
        let is_dropped = |&number: &usize| kernels[number].as_ref().is_some_and(|it| Arc::strong_count(it) == 1);
        let (dropped, loaded): (Vec<usize>, _) = numbers.iter().copied().partition(is_dropped);
        if !is_pending() && !self.have_left.load(Relaxed) {
            dropped.into_iter().for_each(|number| kernels[number] = None);
            *numbers = loaded;
        }
    }

    /// The stamps for work of so many stages, to each of which its kernel's number is added.
    pub fn stamps(&self, stages: usize) -> Range<u64> {
        let span = stages.max(1) as u64 * STAMP_STEP;
        let first = self.next_stamp.fetch_add(span, Relaxed);
        first..first + span
    }
}

/// Returns the error that a record describes.
fn error(words: &[u64]) -> Error {
    let kernel = lock(&KERNELS).get((words[record::FIRST] % STAMP_STEP) as usize).cloned().flatten();
    // No lock is held here, since formatting can run the user's code.
    match kernel.filter(|kernel| (1..=kernel.sites.len() as u64).contains(&words[record::SITE])) {
        Some(kernel) => kernel.fault(words[record::SITE] as usize - 1, &words[record::DETAILS..]),
        None => Error::Internal { message: "the fault record was overwritten".to_owned() },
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
    /// Otherwise, a fault spoils the array if its stamp is less than this.
    written_before: Option<u64>,
}

/// The records that bear on a [`Subject`].
pub(super) struct Inspection(Vec<Snapshot>);

impl Inspection {
    /// It does not wait.
    pub fn start(gpu: &Gpu, subject: Subject) -> Result<Self> {
        let thread = std::thread::current().id();
        let channels = lock(&gpu.channels).clone();
        let mut snapshots = Vec::new();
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
            let suspect = suspects.iter().find(|suspect| suspect.is(&channel));
            let written_before = suspect.map(|it| it.written_before).filter(|&before| before > unchecked.first_stamp);
            // An orphan can go once it is found empty, which here takes no longer wait.
            if is_own || written_before.is_some() || channel.is_orphan() && channel.lane == lane {
                let mut copy = gpu.staging.take(8 * record::WORDS)?;
                // SAFETY: the record has that many words, and its memory is not reused before this lane is done.
                unsafe { copy.download(channel.record.address, stream) }?;
                snapshots.push(Snapshot { channel, copy, unchecked, reported, is_own, written_before });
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
        let words: &[u64] = bytemuck::cast_slice(self.copy.bytes()?);
        let channel = &self.channel;
        if words[record::SITE] == 0 && words[record::LATEST] == 0 {
            lock(&channel.watch).unchecked.take_if(|now| now.last_position <= self.unchecked.last_position);
            return Ok(());
        }
        let stamp = words[record::FIRST];
        let spoilt = self.written_before.is_some_and(|before| stamp < before);
        if !self.is_own && !spoilt || lock(&channel.watch).reported != self.reported {
            return Ok(());
        }
        let error = error(words);
        if self.is_own {
            // What a graph's closure has asked for so far is behind the fault too.
            gpu.flush_before(&())?;
            gpu.clear_record(channel)?;
            gpu.disown(stamp)?;
        }
        Err(error)
    }
}

impl Gpu {
    /// Lets the work that a channel is given from now on run.
    fn clear_record(&self, channel: &Channel) -> Result<()> {
        let _between_launches = lock(&channel.workspace);
        let mut watch = lock(&channel.watch);
        let mut lanes = lock(&self.lanes);
        // The channels that inherit the fault must read it first.
        lanes.order(&self.driver, channel.lane, &lock(&channel.record.tracker.usage), true)?;
        // SAFETY: the record has that many bytes.
        unsafe { self.driver.clear(channel.record.address, channel.record.bytes, lanes.stream(channel.lane)) }?;
        watch.unchecked = None;
        watch.reported += 1;
        Ok(())
    }

    /// Takes a fault that this thread has been told of out of its other channels, so that it is told only once.
    fn disown(&self, stamp: u64) -> Result<()> {
        let thread = std::thread::current().id();
        let channels = lock(&self.channels).clone();
        channels.iter().try_for_each(|channel| {
            let _between_launches = lock(&channel.workspace);
            let watch = lock(&channel.watch);
            if watch.thread != thread || !watch.is_pending() || watch.inheritance.is_empty() {
                return Ok(());
            }
            let mut lanes = lock(&self.lanes);
            lanes.order(&self.driver, channel.lane, &lock(&channel.record.tracker.usage), true)?;
            // SAFETY: the record's memory is not reused before its lane is done.
            unsafe { self.launch_builtin(Builtin::Disown, [channel.record.address, stamp], lanes.stream(channel.lane)) }
        })
    }
}
