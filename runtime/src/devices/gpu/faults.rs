//! Reports a GPU's faults to the host thread or the stream that launched the kernel.
//!
//! A trap would end the driver's context, so a kernel that faults writes to the fault record of its launch context
//! instead. The host reads the record at its next wait.
//!
//! Every stage that is launched gets a *sequence number*, which grows with time, and whose low bits identify the
//! kernel. A stage that faults leaves its sequence number in the record. No stage with a different number runs on that
//! context until the host has reported the fault and cleared the record.
//!
//! The sequence numbers in a graph are fixed, and lower than all others. They recur in the graph's next run, where the
//! stage that faulted would run again. So a graph starts by *sealing* any fault in the record, after which no stage
//! runs at all.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::ThreadId;

use quadrille_ir::record;
use quadrille_targets::Builtin;

use super::GpuBackend;
use super::launch_context::LaunchContext;
use super::pending_writers::Inheritance;
use super::staging::Staged;
use super::streams::StreamPosition;
use crate::backend::StreamKey;
use crate::base::{Error, Result, lock};
use crate::compile::Source;
use crate::memory::Allocation;

/// The difference between the sequence numbers of consecutive stages. The bits below it hold the kernel's number.
pub(super) const SEQUENCE_STEP: u64 = 1 << 22;
/// The first sequence number of a launch outside a graph. Those in graphs are lower.
const FIRST_SEQUENCE: u64 = SEQUENCE_STEP << 32;

/// The launches that could have faulted since a record was last found empty.
#[derive(Clone, Copy)]
struct Unchecked {
    /// The stream position of the first such launch.
    first: StreamPosition,
    /// The count in the stream position of the last such launch.
    last_count: u64,
    /// The sequence number of the first such launch.
    first_sequence: u64,
}

/// What the host knows about the fault record of one launch context.
pub(super) struct FaultState {
    /// The thread that last launched on the context.
    pub thread: ThreadId,
    /// This is `None` while the record is known to be empty.
    unchecked: Option<Unchecked>,
    /// How many faults have been reported from the record.
    reported: u64,
    pub inheritance: Inheritance,
}

impl FaultState {
    pub fn new() -> Self {
        Self { thread: std::thread::current().id(), unchecked: None, reported: 0, inheritance: Inheritance::default() }
    }

    /// Returns whether the record may hold a fault that has not been reported.
    pub fn is_pending(&self) -> bool {
        self.unchecked.is_some()
    }

    /// Returns whether the record may hold a fault whose sequence number is less than `before`.
    pub fn could_have_faulted(&self, before: u64) -> bool {
        self.unchecked.is_some_and(|unchecked| unchecked.first_sequence < before)
    }

    /// Notes work that can leave a fault in the record.
    pub fn note_launch(&mut self, position: StreamPosition, first_sequence: u64) {
        self.unchecked.get_or_insert(Unchecked { first: position, last_count: 0, first_sequence }).last_count =
            position.count;
    }
}

/// The kernels that sequence numbers can name, indexed by their number. All GPUs share the list, since a copy can carry
/// a fault from one GPU to another. A kernel that only this list holds has been dropped, but a record may still name
/// it.
static KERNELS: Mutex<Vec<Option<Arc<Source>>>> = Mutex::new(Vec::new());

/// Gives out the sequence numbers of one GPU, and the kernel numbers in them.
pub(super) struct SequenceNumbers {
    /// The numbers of this GPU's kernels.
    numbers: Mutex<Vec<usize>>,
    /// Whether a record on another GPU may name one of those kernels. If so, their numbers are never reused.
    pub are_shared: AtomicBool,
    next_sequence: AtomicU64,
}

impl SequenceNumbers {
    pub fn new() -> Self {
        Self {
            numbers: Mutex::default(),
            are_shared: AtomicBool::new(false),
            next_sequence: AtomicU64::new(FIRST_SEQUENCE),
        }
    }

    /// Registers a kernel, and returns the number that its sequence numbers carry in their low bits.
    pub fn register(&self, source: &Arc<Source>) -> Result<u64> {
        let mut kernels = lock(&KERNELS);
        let number = kernels.iter().position(Option::is_none).unwrap_or(kernels.len());
        if number as u64 == SEQUENCE_STEP {
            return Err(Error::invalid(format!("the GPUs of a process hold at most {SEQUENCE_STEP} compiled kernels")));
        }
        let len = kernels.len().max(number + 1);
        kernels.resize(len, None);
        kernels[number] = Some(source.clone());
        lock(&self.numbers).push(number);
        Ok(number as u64)
    }

    /// Frees the numbers of dropped kernels for reuse, unless `is_pending` says that a record may still name one.
    pub fn forget_dropped(&self, is_pending: impl FnOnce() -> bool) {
        let mut kernels = lock(&KERNELS);
        let mut numbers = lock(&self.numbers);
        let is_dropped = |&number: &usize| kernels[number].as_ref().is_some_and(|it| Arc::strong_count(it) == 1);
        let (dropped, loaded): (Vec<usize>, _) = numbers.iter().copied().partition(is_dropped);
        if !is_pending() && !self.are_shared.load(Relaxed) {
            dropped.into_iter().for_each(|number| kernels[number] = None);
            *numbers = loaded;
        }
    }

    /// Reserves the sequence numbers for work of so many stages. The caller adds the kernel's number to each.
    pub fn reserve(&self, stages: usize) -> Range<u64> {
        let span = stages.max(1) as u64 * SEQUENCE_STEP;
        let first = self.next_sequence.fetch_add(span, Relaxed);
        first..first + span
    }
}

/// Returns the error that a record describes.
fn error(words: &[u64]) -> Error {
    let kernel = lock(&KERNELS).get((words[record::FIRST] % SEQUENCE_STEP) as usize).cloned().flatten();
    // No lock is held here, since formatting can run the user's code.
    match kernel.filter(|kernel| (1..=kernel.sites.len() as u64).contains(&words[record::SITE])) {
        Some(kernel) => kernel.fault(words[record::SITE] as usize - 1, &words[record::DETAILS..]),
        None => Error::Internal { message: "the fault record was overwritten".to_owned() },
    }
}

/// What the host is waiting for. It decides which fault records are read.
#[derive(Clone, Copy)]
pub(super) enum Awaited<'a> {
    Device,
    Stream(&'a StreamKey),
    Array(&'a Allocation),
}

/// A copy of one fault record on its way to the host, with the record's state when the copy was enqueued.
struct Snapshot {
    context: Arc<LaunchContext>,
    copy: Staged,
    unchecked: Unchecked,
    reported: u64,
    /// Whether the caller launched the work, and so clears a fault after it is reported.
    is_own: bool,
    /// A fault of another caller is reported too if its sequence number is less than this, because the awaited array is
    /// then behind it.
    written_before: Option<u64>,
}

/// A check of the fault records that matter to a wait.
pub(super) struct FaultCheck(Vec<Snapshot>);

impl FaultCheck {
    /// Enqueues a copy of each record that could hold a fault for `awaited`. It does not wait.
    pub fn start(gpu: &GpuBackend, awaited: Awaited) -> Result<Self> {
        let thread = std::thread::current().id();
        let contexts = lock(&gpu.contexts).clone();
        let mut snapshots = Vec::new();
        let (stream_id, pending_writers) = match awaited {
            Awaited::Device => (0, Vec::new()),
            Awaited::Stream(stream_key) => (stream_key.id, Vec::new()),
            Awaited::Array(memory) => {
                let usage = memory.tracker.usage();
                (usage.stream_for_read(), usage.pending_writers.clone())
            }
        };
        for context in contexts {
            let FaultState { unchecked: Some(unchecked), reported, .. } = *lock(&context.fault_state) else { continue };
            let streams = lock(&gpu.streams);
            let comes_first = streams.is_after(stream_id, unchecked.first);
            let stream = streams.handle(context.stream_id);
            drop(streams);
            let is_own = match awaited {
                Awaited::Device => context.is_used_by(thread),
                Awaited::Stream(stream_key) => context.belongs_to(stream_key),
                Awaited::Array(_) => context.is_used_by(thread) && (comes_first || context.stream_id == 0),
            };
            let writer = pending_writers.iter().find(|writer| writer.is(&context));
            let written_before = writer.map(|it| it.written_before).filter(|&before| before > unchecked.first_sequence);
            // The context of a finished thread can be freed once it is found empty. On this stream, that costs no
            // extra wait.
            if is_own || written_before.is_some() || context.is_orphan() && context.stream_id == stream_id {
                let mut copy = gpu.staging.take(8 * record::WORDS)?;
                // SAFETY: the record has that many words, and its memory is not reused before this stream is done.
                unsafe { copy.download(context.record.address, stream) }?;
                snapshots.push(Snapshot { context, copy, unchecked, reported, is_own, written_before });
            }
        }
        Ok(Self(snapshots))
    }

    /// Returns whether all the copies have arrived. It never waits.
    pub fn is_ready(&mut self) -> Result<bool> {
        self.0.iter_mut().try_fold(true, |all, snapshot| Ok(snapshot.copy.is_ready()? && all))
    }

    /// Waits for the copies, and returns the first fault among them. The caller's own records are cleared.
    pub fn finish(self, gpu: &GpuBackend) -> Result<()> {
        let outcomes: Vec<_> = self.0.into_iter().map(|snapshot| snapshot.report(gpu)).collect();
        outcomes.into_iter().collect()
    }
}

impl Snapshot {
    /// Waits for the copy, and returns its fault if that concerns the caller and has not been reported meanwhile.
    fn report(mut self, gpu: &GpuBackend) -> Result<()> {
        let words: &[u64] = bytemuck::cast_slice(self.copy.bytes()?);
        let context = &self.context;
        if words[record::SITE] == 0 && (words[record::LATEST] == 0 || words[record::LATEST] / record::PAUSED == 1) {
            lock(&context.fault_state).unchecked.take_if(|now| now.last_count <= self.unchecked.last_count);
            return Ok(());
        }
        let sequence = words[record::FIRST];
        let is_affected = self.written_before.is_some_and(|before| sequence < before);
        if !self.is_own && !is_affected || lock(&context.fault_state).reported != self.reported {
            return Ok(());
        }
        let error = error(words);
        if self.is_own {
            // What a graph's closure has asked for so far is behind the fault too.
            gpu.flush_before(&())?;
            gpu.clear_record(context)?;
            gpu.disown(sequence)?;
        }
        Err(error)
    }
}

impl GpuBackend {
    /// Clears a context's fault record, so that the work that it is given from now on runs.
    fn clear_record(&self, context: &LaunchContext) -> Result<()> {
        let _between_launches = lock(&context.buffers);
        let mut fault_state = lock(&context.fault_state);
        let mut streams = lock(&self.streams);
        // The contexts that inherit the fault must read it first.
        streams.order(&self.driver, context.stream_id, &context.record.tracker.usage(), true)?;
        // SAFETY: the record has that many bytes.
        unsafe { self.driver.clear(context.record.address, context.record.bytes, streams.handle(context.stream_id)) }?;
        fault_state.unchecked = None;
        fault_state.reported += 1;
        Ok(())
    }

    /// Removes a fault that this thread has been told of from its other contexts that inherited it, so that the thread
    /// is told only once.
    fn disown(&self, sequence: u64) -> Result<()> {
        let thread = std::thread::current().id();
        let contexts = lock(&self.contexts).clone();
        contexts.iter().try_for_each(|context| {
            let _between_launches = lock(&context.buffers);
            let fault_state = lock(&context.fault_state);
            if fault_state.thread != thread || !fault_state.is_pending() || fault_state.inheritance.is_empty() {
                return Ok(());
            }
            let mut streams = lock(&self.streams);
            streams.order(&self.driver, context.stream_id, &context.record.tracker.usage(), true)?;
            // SAFETY: the record's memory is not reused before its stream is done.
            unsafe {
                self.launch_builtin(
                    Builtin::Disown,
                    [context.record.address, sequence],
                    streams.handle(context.stream_id),
                )
            }
        })
    }
}
