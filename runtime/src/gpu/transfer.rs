//! Copies to, from and between GPUs.
//!
//! A copy to an array must not happen if it is behind a fault, but a driver's copy cannot be called off. So where a
//! fault is possible, a kernel copies instead, which first looks at the record. What comes from the host or from
//! another GPU reaches that kernel through the channel's inbox.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::Gpu;
use super::channel::{Needs, Origin, Turn};
use super::faults::{Inspection, Subject};
use super::script::{Command, Script};
use super::staging::Staged;
use crate::backend::{Memory, Reading};
use crate::error::try_filled;
use crate::profiler::{Activity, TransferKind};
use crate::sharing::Arrays;
use crate::waits::Caller;
use crate::{Result, lock};

/// The methods are unsafe because the memory must be live, and of its device.
impl Gpu {
    /// Returns pinned memory with what `fill` writes.
    fn stage(&self, bytes: usize, fill: &mut dyn FnMut(&mut [u8])) -> Result<Staged> {
        let mut staged = self.staging.take(bytes)?;
        let bytes = staged.bytes()?;
        // Padding is not filled.
        bytes.fill(0);
        fill(bytes);
        Ok(staged)
    }

    /// Gives a new array its values. No work has used it, so no fault and no batch comes before that.
    pub unsafe fn upload_first(&self, memory: &Memory, fill: &mut dyn FnMut(&mut [u8])) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.upload_unchecked(memory, self.stage(memory.bytes, fill)?) }
    }

    /// Enqueues the driver's own copy, on a lane that uses the memory anyway.
    unsafe fn upload_unchecked(&self, memory: &Memory, mut staged: Staged) -> Result<()> {
        let lane = lock(&memory.tracker.usage).home();
        let activity = || Activity::Transfer(TransferKind::ToDevice, memory.bytes);
        self.enqueue(lane, &(&memory.tracker, true), |stream| {
            // SAFETY: as the caller promises.
            self.timed(lane, stream, activity, || unsafe { staged.upload(memory.address, 0..memory.bytes, stream) })
        })
    }

    pub unsafe fn upload(&self, to: &Memory, fill: &mut dyn FnMut(&mut [u8]), caller: Caller) -> Result<()> {
        if to.bytes == 0 {
            return Ok(());
        }
        if let Some(batch) = self.current_batch().filter(|_| to.bytes <= self.inbox_bytes) {
            return batch.fill(to, fill);
        }
        let mut staged = self.stage(to.bytes, fill)?;
        let written = (&to.tracker, true);
        self.flush_before(&written)?;
        if !self.could_be_behind_fault(&written) {
            // SAFETY: as the caller promises.
            return unsafe { self.upload_unchecked(to, staged) };
        }
        let needs = Needs { inbox_bytes: to.bytes.min(self.inbox_bytes), ..Needs::default() };
        self.submit(&self.origin_of_copy(&written, caller)?, &written, needs, |mut turn| {
            let stream = turn.stream;
            // SAFETY: as the caller promises.
            unsafe { self.receive(&mut turn, TransferKind::ToDevice, to, |at, part| staged.upload(at, part, stream)) }
        })
    }

    /// Whether a copy by this thread that uses these arrays could be behind a fault. If not, it needs no channel.
    fn could_be_behind_fault(&self, arrays: &dyn Arrays) -> bool {
        let thread = std::thread::current().id();
        let channels = lock(&self.channels);
        channels.iter().any(|channel| {
            let watch = lock(&channel.watch);
            let mut is_concerned = watch.thread == thread;
            arrays.each(&mut |array, _| is_concerned |= lock(&array.usage).suspects.iter().any(|it| it.is(channel)));
            is_concerned && watch.is_pending()
        })
    }

    /// Returns where a copy goes, which is not given a launcher. In a graph that is the graph's stream. Otherwise it
    /// is the stream on which this thread last used one of the arrays, so that streams go on overlapping.
    fn origin_of_copy(&self, arrays: &dyn Arrays, caller: Caller) -> Result<Origin> {
        if let Some(origin) = self.current_batch().and_then(|batch| batch.origin()) {
            return Ok(Origin { caller, ..origin });
        }
        let mut lane = None;
        arrays.each(&mut |array, _| lane = lane.or(lock(&array.usage).last_lane));
        let thread = std::thread::current().id();
        let channels = lock(&self.channels);
        let stream =
            channels.iter().find(|it| Some(it.lane) == lane && !it.is_orphan() && it.is_used_by(thread)).cloned();
        drop(channels);
        stream.map_or_else(|| self.origin(None, caller), |channel| Ok(Origin { channel, thread, caller }))
    }

    /// Replaces the contents of `to` with what `send` copies, part by part, to the addresses that it is given.
    unsafe fn receive(
        &self,
        turn: &mut Turn,
        kind: TransferKind,
        to: &Memory,
        mut send: impl FnMut(u64, Range<usize>) -> Result<()>,
    ) -> Result<()> {
        self.timed(
            turn.channel.lane,
            turn.stream,
            || Activity::Transfer(kind, to.bytes),
            || {
                if !turn.is_in_doubt {
                    return send(to.address, 0..to.bytes);
                }
                (0..to.bytes).step_by(self.inbox_bytes).try_for_each(|start| {
                    let part = start..to.bytes.min(start + self.inbox_bytes);
                    send(turn.inbox, part.clone())?;
                    // SAFETY: as the caller promises, and the inbox has room for a part.
                    unsafe { self.copy_unless_faulted(turn, to.address + start as u64, turn.inbox, part.len()) }
                })
            },
        )
    }

    /// Enqueues a copy within the GPU, which does nothing if the channel's record has a fault by then.
    pub unsafe fn copy_unless_faulted(&self, turn: &mut Turn, to: u64, from: u64, bytes: usize) -> Result<()> {
        turn.script.clear();
        self.builtins()?.copy(turn.script, turn.addresses.record, to, from, bytes);
        let Script { commands, params } = &mut *turn.script;
        commands.iter().try_for_each(|command| match command {
            // SAFETY: as the caller promises.
            Command::Launch { grid, params: range, .. } => unsafe {
                self.with_room(turn.caller, || self.driver.launch(*grid, params.pointers(range), turn.stream))
            },
            Command::Repeat { .. } => Ok(()),
        })
    }

    /// Waits for the lane that wrote it, and for no other that it does not depend on.
    pub unsafe fn download(&self, memory: &Memory, take: &mut dyn FnMut(&[u8])) -> Result<()> {
        self.flush_before(&(&memory.tracker, false))?;
        let inspection = Inspection::start(self, Subject::Array(memory))?;
        self.prints.show(self)?;
        inspection.finish(self)?;
        let lane = lock(&memory.tracker.usage).source();
        let mut bytes = try_filled(0, memory.bytes)?;
        let stream = lock(&self.lanes).stream(lane);
        let activity = Activity::Transfer(TransferKind::ToHost, memory.bytes);
        // SAFETY: as the caller promises. The copy ends here, so later writers need not know of it.
        self.timed(lane, stream, || activity, || unsafe { self.driver.read(&mut bytes, memory.address, stream) })?;
        take(&bytes);
        self.tidy()
    }

    pub unsafe fn start_download(self: &Arc<Self>, memory: &Memory) -> Result<GpuReading> {
        self.flush_before(&(&memory.tracker, false))?;
        let inspection = Inspection::start(self, Subject::Array(memory))?;
        let mut staged = self.staging.take(memory.bytes)?;
        let lane = lock(&memory.tracker.usage).source();
        let activity = Activity::Transfer(TransferKind::ToHost, memory.bytes);
        self.enqueue(lane, &(&memory.tracker, false), |stream| {
            // SAFETY: as the caller promises.
            self.timed(lane, stream, || activity, || unsafe { staged.download(memory.address, stream) })
        })?;
        Ok(GpuReading { inspection, staged, gpu: self.clone() })
    }

    /// Copies as many bytes from this device, or from one whose driver is a peer.
    pub unsafe fn copy_from(&self, to: &Memory, source: &Self, from: &Memory, caller: Caller) -> Result<()> {
        if to.bytes == 0 {
            return Ok(());
        }
        if !std::ptr::eq(self, source) {
            // SAFETY: as the caller promises.
            return unsafe { self.copy_from_peer(to, source, from, caller) };
        }
        if let Some(batch) = self.current_batch() {
            return batch.copy(to, from);
        }
        let arrays = ((&to.tracker, true), (&from.tracker, false));
        let activity = || Activity::Transfer(TransferKind::Within, to.bytes);
        self.flush_before(&arrays)?;
        if !self.could_be_behind_fault(&arrays) {
            let lane = lock(&to.tracker.usage).home();
            // SAFETY: as the caller promises.
            let copy = |stream| unsafe { self.driver.copy(to.address, &self.driver, from.address, to.bytes, stream) };
            return self.enqueue(lane, &arrays, |stream| self.timed(lane, stream, activity, || copy(stream)));
        }
        self.submit(&self.origin_of_copy(&arrays, caller)?, &arrays, Needs::default(), |mut turn| {
            // SAFETY: as the caller promises.
            self.timed(turn.channel.lane, turn.stream, activity, || unsafe {
                self.copy_unless_faulted(&mut turn, to.address, from.address, to.bytes)
            })
        })
    }

    unsafe fn copy_from_peer(&self, to: &Memory, source: &Self, from: &Memory, caller: Caller) -> Result<()> {
        let read = (&from.tracker, false);
        let written = (&to.tracker, true);
        source.flush_before(&read)?;
        self.flush_before(&written)?;
        self.driver.connect(&source.driver);
        source.driver.connect(&self.driver);
        // One channel of the source inherits every fault there that the copy is behind, and passes it on.
        let donor = source.could_be_behind_fault(&read).then(|| source.origin_of_copy(&read, caller)).transpose()?;
        if let Some(donor) = &donor {
            source.submit(donor, &read, Needs::default(), |_| Ok(()))?;
            source.faults.have_left.store(true, Relaxed);
        }
        let source_lane = donor.as_ref().map_or_else(|| lock(&from.tracker.usage).source(), |donor| donor.channel.lane);
        let record = donor.as_ref().map(|donor| &donor.channel.record);
        let origin = self.origin_of_copy(&written, caller)?;
        let inbox_bytes = to.bytes.min(self.inbox_bytes).max(record.map_or(0, |record| record.bytes));
        let needs = Needs { inbox_bytes, can_fault: record.is_some(), ..Needs::default() };
        // The source's lane waits for the copy in turn, and so stands for it there.
        source.enqueue(source_lane, &read, |source_stream| {
            let ready = source.fences.at(source_stream)?;
            // SAFETY: as the caller promises, and the inbox has room for a record.
            self.submit(&origin, &written, needs, |mut turn| unsafe {
                let stream = turn.stream;
                let send = |to, from, bytes| self.driver.copy(to, &source.driver, from, bytes, stream);
                self.driver.follow(stream, &ready)?;
                if let Some(record) = record {
                    send(turn.inbox, record.address, record.bytes)?;
                    self.launch_inherit(turn.addresses.record, turn.inbox, u64::MAX, stream)?;
                    turn.is_in_doubt = true;
                }
                let send_part = |at, part: Range<usize>| send(at, from.address + part.start as u64, part.len());
                self.receive(&mut turn, TransferKind::FromPeer, to, send_part)?;
                source.driver.follow(source_stream, &*self.fences.at(stream)?)
            })
        })
    }
}

pub(super) struct GpuReading {
    inspection: Inspection,
    staged: Staged,
    gpu: Arc<Gpu>,
}

impl Reading for GpuReading {
    fn is_ready(&mut self) -> Result<bool> {
        Ok(self.inspection.is_ready()? & self.staged.is_ready()?)
    }

    fn finish(self: Box<Self>, take: &mut dyn FnMut(&[u8])) -> Result<()> {
        let Self { inspection, mut staged, gpu } = *self;
        inspection.finish(&gpu)?;
        staged.bytes().map(|bytes| take(bytes))
    }
}
