//! Copies data to, from and between GPUs.
//!
//! A copy to an array must not happen if it is behind a fault, but a driver's copy cannot be cancelled. So where a
//! fault is possible, a kernel makes the copy instead, and first looks at the fault record. Data from the host or from
//! another GPU reaches that kernel through the launch context's bounce buffer.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::GpuBackend;
use super::command_list::{Command, CommandList};
use super::faults::{Awaited, FaultCheck};
use super::launch_context::{Origin, Requirements, Submission};
use super::staging::{PART_BYTES, Staged};
use crate::backend::Readback;
use crate::base::{Caller, Result, lock, try_filled, try_with_capacity, waits};
use crate::memory::{Allocation, ArrayUses, Runs};
use crate::statistics::{Activity, TransferKind};

/// How a profile names the wait of an upload for a staging buffer.
const BACKLOG: &str = "an upload that is far ahead of the GPU";

/// Returns the ranges in which a transfer of `bytes` goes.
fn parts(bytes: usize) -> impl Iterator<Item = Range<usize>> {
    (0..bytes).step_by(PART_BYTES).map(move |start| start..bytes.min(start + PART_BYTES))
}

/// The unsafe methods here require that each allocation is live, and belongs to the GPU that it is passed with.
impl GpuBackend {
    /// Returns a staging buffer that holds what `fill` writes. If waits are forbidden, the pool grows past its bound.
    pub fn stage(&self, bytes: usize, fill: &mut dyn FnMut(&mut [u8]), caller: Caller) -> Result<Staged> {
        let mut staged = match waits::are_allowed().then(|| self.staging.take_busy(bytes)).flatten() {
            Some(mut busy) => self.statistics.wait(BACKLOG, caller, || busy.bytes().map(drop)).map(|()| busy)?,
            None => self.staging.take(bytes)?,
        };
        fill(staged.bytes()?);
        Ok(staged)
    }

    /// Stages what `fill` writes, and calls `send` with each part of `to` and that part's buffer.
    fn stage_in_parts(
        &self,
        to: &Allocation,
        fill: &mut dyn FnMut(&mut [u8]),
        caller: Caller,
        send: impl Fn(&Allocation, Staged) -> Result<()>,
    ) -> Result<()> {
        if to.bytes <= PART_BYTES {
            return send(to, self.stage(to.bytes, fill, caller)?);
        }
        let mut whole = try_filled(0, to.bytes)?;
        fill(&mut whole);
        parts(to.bytes).try_for_each(|part| {
            let staged = self.stage(part.len(), &mut |bytes| bytes.copy_from_slice(&whole[part.clone()]), caller)?;
            send(&to.part(part), staged)
        })
    }

    /// Gives a new array its first values. No work has used the array, so no fault and no batch can come before that.
    pub unsafe fn upload_first(&self, to: &Allocation, fill: &mut dyn FnMut(&mut [u8]), caller: Caller) -> Result<()> {
        // SAFETY: as the caller promises.
        self.stage_in_parts(to, fill, caller, |part, staged| unsafe { self.upload_unchecked(part, staged) })
    }

    /// Enqueues the driver's own copy, which ignores faults, on a stream that uses the memory anyway.
    unsafe fn upload_unchecked(&self, memory: &Allocation, mut staged: Staged) -> Result<()> {
        let stream_id = memory.tracker.usage().stream_for_write();
        let activity = || Activity::Transfer(TransferKind::ToDevice, memory.bytes);
        self.enqueue(stream_id, &(&memory.tracker, true), |stream| {
            // SAFETY: as the caller promises.
            self.timed(stream_id, stream, activity, || unsafe {
                staged.upload(memory.address, 0..memory.bytes, stream)
            })
        })
    }

    /// Overwrites an array with what `fill` writes, unless that is behind a fault.
    pub unsafe fn upload(&self, to: &Allocation, fill: &mut dyn FnMut(&mut [u8]), caller: Caller) -> Result<()> {
        if to.bytes == 0 {
            return Ok(());
        }
        if let Some(batch) = self.current_batch().filter(|_| to.bytes <= self.bounce_bytes) {
            return batch.fill(to, fill);
        }
        // SAFETY: as the caller promises.
        self.stage_in_parts(to, fill, caller, |part, staged| unsafe {
            self.upload_unless_faulted(part, staged, caller)
        })
    }

    unsafe fn upload_unless_faulted(&self, to: &Allocation, mut staged: Staged, caller: Caller) -> Result<()> {
        let written = (&to.tracker, true);
        self.flush_before(&written)?;
        if !self.could_be_behind_fault(&written) {
            // SAFETY: as the caller promises.
            return unsafe { self.upload_unchecked(to, staged) };
        }
        let requirements = Requirements { bounce_bytes: to.bytes.min(self.bounce_bytes), ..Requirements::default() };
        self.submit(&self.origin_of_copy(&written, caller)?, &written, requirements, |mut submission| {
            let stream = submission.stream;
            // SAFETY: as the caller promises.
            unsafe {
                self.receive(&mut submission, TransferKind::ToDevice, to, |at, part| staged.upload(at, part, stream))
            }
        })
    }

    /// Returns whether a copy by this thread that uses `arrays` could be behind a fault. If not, the copy needs no
    /// launch context.
    fn could_be_behind_fault(&self, arrays: &dyn ArrayUses) -> bool {
        let thread = std::thread::current().id();
        let contexts = lock(&self.contexts);
        contexts.iter().any(|context| {
            let fault_state = lock(&context.fault_state);
            let mut is_concerned = fault_state.thread == thread;
            arrays.each(&mut |array, _| is_concerned |= array.usage().pending_writers.iter().any(|it| it.is(context)));
            is_concerned && fault_state.is_pending()
        })
    }

    /// Chooses the origin of a copy, for which the user names no launcher. In a graph it is the graph's stream.
    /// Otherwise it is the stream on which this thread last used one of the arrays, so that streams go on overlapping.
    fn origin_of_copy(&self, arrays: &dyn ArrayUses, caller: Caller) -> Result<Origin> {
        if let Some(origin) = self.current_batch().and_then(|batch| batch.origin()) {
            return Ok(Origin { caller, ..origin });
        }
        let mut stream_id = None;
        arrays.each(&mut |array, _| stream_id = stream_id.or(array.usage().last_stream_id));
        let thread = std::thread::current().id();
        let contexts = lock(&self.contexts);
        let last_used = contexts
            .iter()
            .find(|it| Some(it.stream_id) == stream_id && !it.is_orphan() && it.is_used_by(thread))
            .cloned();
        drop(contexts);
        last_used.map_or_else(|| self.origin(None, caller), |context| Ok(Origin { context, thread, caller }))
    }

    /// Overwrites `to` with data that `send` copies, given a destination address and a range of the bytes. If a fault
    /// is possible, the data goes through the bounce buffer, part by part.
    unsafe fn receive(
        &self,
        submission: &mut Submission,
        kind: TransferKind,
        to: &Allocation,
        mut send: impl FnMut(u64, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        self.timed(
            submission.context.stream_id,
            submission.stream,
            || Activity::Transfer(kind, to.bytes),
            || {
                if !submission.may_have_fault {
                    return send(to.address, 0..to.bytes);
                }
                (0..to.bytes).step_by(self.bounce_bytes).try_for_each(|start| {
                    let part = start..to.bytes.min(start + self.bounce_bytes);
                    send(submission.bounce_buffer, part.clone())?;
                    // SAFETY: as the caller promises, and the bounce buffer has room for a part.
                    unsafe {
                        self.copy_unless_faulted(
                            submission,
                            to.address + start as u64,
                            submission.bounce_buffer,
                            Runs::one(part.len()),
                        )
                    }
                })
            },
        )
    }

    /// Enqueues a copy within the GPU, which does nothing if the context's record holds a fault when it runs.
    pub unsafe fn copy_unless_faulted(
        &self,
        submission: &mut Submission,
        to: u64,
        from: u64,
        runs: Runs,
    ) -> Result<()> {
        submission.command_list.clear();
        self.builtins()?.copy(submission.command_list, submission.addresses.record, to, from, runs);
        let CommandList { commands, params } = &mut *submission.command_list;
        commands.iter().try_for_each(|command| match command {
            // SAFETY: as the caller promises.
            Command::Launch { config, params: range, .. } => unsafe {
                self.retry_with_room(submission.caller, || {
                    self.driver.launch(*config, params.pointers(range), submission.stream)
                })
            },
            Command::Repeat { .. } => Ok(()),
        })
    }

    /// Passes an array's contents to `take`. It waits only for the stream that wrote the array, and for what that
    /// depends on.
    pub unsafe fn download(&self, memory: &Allocation, take: &mut dyn FnMut(&[u8])) -> Result<()> {
        self.flush_before(&(&memory.tracker, false))?;
        if !memory.tracker.usage().partners.is_empty() {
            self.meet_partners(memory)?;
        }
        let fault_check = FaultCheck::start(self, Awaited::Array(memory))?;
        let stream_id = memory.tracker.usage().stream_for_read();
        let stream = lock(&self.streams).handle(stream_id);
        let fetch = |part: Range<usize>| {
            let mut staged = self.staging.take(part.len())?;
            let activity = || Activity::Transfer(TransferKind::ToHost, part.len());
            // SAFETY: as the caller promises. The copy ends in this call, so later writers need not know of it.
            self.timed(stream_id, stream, activity, || unsafe {
                staged.download(memory.address + part.start as u64, stream)
            })
            .map(|()| staged)
        };
        // The first part travels with the fault records, which spares a second round trip. Its copy must end
        // before a fault returns from here.
        let mut first = fetch(0..memory.bytes.min(PART_BYTES))?;
        let arrived = first.bytes().map(drop);
        self.prints.show(self)?;
        fault_check.finish(self).and(arrived)?;
        if memory.bytes <= PART_BYTES {
            take(first.bytes()?);
        } else {
            let mut whole = try_with_capacity(memory.bytes)?;
            whole.extend_from_slice(first.bytes()?);
            for part in parts(memory.bytes).skip(1) {
                whole.extend_from_slice(fetch(part)?.bytes()?);
            }
            take(&whole);
        }
        drop(first);
        self.trim_excess()
    }

    /// Starts to copy an array to the host, and does not wait.
    pub unsafe fn start_download(self: &Arc<Self>, memory: &Allocation) -> Result<GpuReadback> {
        self.flush_before(&(&memory.tracker, false))?;
        let fault_check = FaultCheck::start(self, Awaited::Array(memory))?;
        let mut staged = self.staging.take(memory.bytes)?;
        let stream_id = memory.tracker.usage().stream_for_read();
        let activity = Activity::Transfer(TransferKind::ToHost, memory.bytes);
        self.enqueue(stream_id, &(&memory.tracker, false), |stream| {
            // SAFETY: as the caller promises.
            self.timed(stream_id, stream, || activity, || unsafe { staged.download(memory.address, stream) })
        })?;
        Ok(GpuReadback { fault_check, staged, gpu: self.clone() })
    }

    /// Copies `from` over `to`, which has the same size. `source` is this device, or one whose driver is a peer.
    pub unsafe fn copy_from(&self, to: &Allocation, source: &Self, from: &Allocation, caller: Caller) -> Result<()> {
        if to.bytes == 0 {
            return Ok(());
        }
        // SAFETY: as the caller promises.
        unsafe {
            if std::ptr::eq(self, source) {
                self.copy_within(to, from, Runs::one(to.bytes), caller)
            } else {
                self.copy_from_peer(to, source, from, caller)
            }
        }
    }

    /// Copies `runs` within this GPU, unless that is behind a fault.
    pub unsafe fn copy_within(&self, to: &Allocation, from: &Allocation, runs: Runs, caller: Caller) -> Result<()> {
        if let Some(batch) = self.current_batch() {
            return batch.copy(to, from, runs);
        }
        let arrays = ((&to.tracker, true), (&from.tracker, false));
        let activity = || Activity::Transfer(TransferKind::Within, runs.total());
        self.flush_before(&arrays)?;
        if runs.count == 1 && !self.could_be_behind_fault(&arrays) {
            let stream_id = to.tracker.usage().stream_for_write();
            // SAFETY: as the caller promises.
            let copy = |stream| unsafe { self.driver.copy(to.address, &self.driver, from.address, runs.bytes, stream) };
            return self.enqueue(stream_id, &arrays, |stream| self.timed(stream_id, stream, activity, || copy(stream)));
        }
        self.submit(&self.origin_of_copy(&arrays, caller)?, &arrays, Requirements::default(), |mut submission| {
            // SAFETY: as the caller promises.
            self.timed(submission.context.stream_id, submission.stream, activity, || unsafe {
                self.copy_unless_faulted(&mut submission, to.address, from.address, runs)
            })
        })
    }

    /// Copies from another device, and carries over any fault there that the copy is behind.
    unsafe fn copy_from_peer(&self, to: &Allocation, source: &Self, from: &Allocation, caller: Caller) -> Result<()> {
        let read = (&from.tracker, false);
        let written = (&to.tracker, true);
        source.flush_before(&read)?;
        self.flush_before(&written)?;
        self.driver.connect(&source.driver);
        source.driver.connect(&self.driver);
        // One context of the source inherits every fault there that the copy is behind, and passes it on.
        let donor = source.could_be_behind_fault(&read).then(|| source.origin_of_copy(&read, caller)).transpose()?;
        if let Some(donor) = &donor {
            source.submit(donor, &read, Requirements::default(), |_| Ok(()))?;
            source.sequence_numbers.are_shared.store(true, Relaxed);
        }
        let source_stream_id =
            donor.as_ref().map_or_else(|| from.tracker.usage().stream_for_read(), |donor| donor.context.stream_id);
        let record = donor.as_ref().map(|donor| &donor.context.record);
        let origin = self.origin_of_copy(&written, caller)?;
        let bounce_bytes = to.bytes.min(self.bounce_bytes).max(record.map_or(0, |record| record.bytes));
        let requirements = Requirements { bounce_bytes, can_fault: record.is_some(), ..Requirements::default() };
        // The source's stream waits for the copy in turn, so later writes of `from` are ordered after the copy.
        source.enqueue(source_stream_id, &read, |source_stream| {
            let ready = source.fences.at(source_stream)?;
            // SAFETY: as the caller promises, and the bounce buffer has room for a record.
            self.submit(&origin, &written, requirements, |mut submission| unsafe {
                let stream = submission.stream;
                let send = |to, from, bytes| self.driver.copy(to, &source.driver, from, bytes, stream);
                self.driver.follow(stream, &ready)?;
                if let Some(record) = record {
                    send(submission.bounce_buffer, record.address, record.bytes)?;
                    self.launch_inherit(submission.addresses.record, submission.bounce_buffer, u64::MAX, stream)?;
                    submission.may_have_fault = true;
                }
                let send_part = |at, part: Range<usize>| send(at, from.address + part.start as u64, part.len());
                self.receive(&mut submission, TransferKind::FromPeer, to, send_part)?;
                source.driver.follow(source_stream, &*self.fences.at(stream)?)
            })
        })
    }
}

/// A copy of an array that is on its way to the host, with the check of the faults that it could be behind.
pub(super) struct GpuReadback {
    fault_check: FaultCheck,
    staged: Staged,
    gpu: Arc<GpuBackend>,
}

impl Readback for GpuReadback {
    fn is_ready(&mut self) -> Result<bool> {
        Ok(self.fault_check.is_ready()? & self.staged.is_ready()?)
    }

    fn finish(self: Box<Self>, take: &mut dyn FnMut(&[u8])) -> Result<()> {
        let Self { fault_check, mut staged, gpu } = *self;
        fault_check.finish(&gpu)?;
        staged.bytes().map(|bytes| take(bytes))
    }
}
