//! Copies to, from and between GPUs. Each is enqueued on a lane that uses the array anyway.

use std::sync::Arc;

use super::Gpu;
use super::faults::{Inspection, Subject};
use super::staging::Staged;
use crate::backend::{Memory, Reading};
use crate::error::try_filled;
use crate::profiler::{Activity, TransferKind};
use crate::{Result, lock};

/// The methods are unsafe because the memory must be live, and of its device.
impl Gpu {
    pub unsafe fn upload(&self, memory: &Memory, fill: &mut dyn FnMut(&mut [u8])) -> Result<()> {
        let mut staged = self.staging.take(memory.bytes)?;
        let bytes = staged.bytes()?;
        // Padding is not filled.
        bytes.fill(0);
        fill(bytes);
        let (lane, activity) =
            (lock(&memory.tracker.usage).home(), Activity::Transfer(TransferKind::ToDevice, memory.bytes));
        self.enqueue(lane, &(&*memory.tracker, true), |stream| {
            // SAFETY: as the caller promises.
            self.timed(lane, stream, || activity, || unsafe { staged.upload(memory.address, stream) })
        })?;
        lock(&memory.tracker.usage).suspects.clear();
        Ok(())
    }

    /// Waits for the lane that wrote it, and for no other that it does not depend on.
    pub unsafe fn download(&self, memory: &Memory, take: &mut dyn FnMut(&[u8])) -> Result<()> {
        let inspection = Inspection::start(self, Subject::Array(memory))?;
        self.prints.show(self)?;
        inspection.finish(self)?;
        let (lane, mut bytes) = (lock(&memory.tracker.usage).source(), try_filled(0, memory.bytes)?);
        let (stream, activity) =
            (lock(&self.lanes).stream(lane), Activity::Transfer(TransferKind::ToHost, memory.bytes));
        // SAFETY: as the caller promises. The copy ends here, so later writers need not know of it.
        self.timed(lane, stream, || activity, || unsafe { self.driver.read(&mut bytes, memory.address, stream) })?;
        take(&bytes);
        self.tidy()
    }

    pub unsafe fn start_download(self: &Arc<Self>, memory: &Memory) -> Result<GpuReading> {
        let (inspection, mut staged) =
            (Inspection::start(self, Subject::Array(memory))?, self.staging.take(memory.bytes)?);
        let (lane, activity) =
            (lock(&memory.tracker.usage).source(), Activity::Transfer(TransferKind::ToHost, memory.bytes));
        self.enqueue(lane, &(&*memory.tracker, false), |stream| {
            // SAFETY: as the caller promises.
            self.timed(lane, stream, || activity, || unsafe { staged.download(memory.address, stream) })
        })?;
        Ok(GpuReading { inspection, staged, gpu: self.clone() })
    }

    /// Copies as many bytes from this device, or from one whose driver is a peer.
    pub unsafe fn copy_from(&self, to: &Memory, source: &Self, from: &Memory) -> Result<()> {
        if to.bytes == 0 {
            return Ok(());
        }
        let (lane, read, written) = (lock(&to.tracker.usage).home(), (&*from.tracker, false), (&*to.tracker, true));
        let copy = |stream, kind| {
            // SAFETY: as the caller promises.
            let copy = || unsafe { self.driver.copy(to.address, &source.driver, from.address, to.bytes, stream) };
            self.timed(lane, stream, || Activity::Transfer(kind, to.bytes), copy)
        };
        if std::ptr::eq(self, source) {
            self.enqueue(lane, &(read, written), |stream| copy(stream, TransferKind::Within))?;
            let suspects = lock(&from.tracker.usage).suspects.clone();
            lock(&to.tracker.usage).suspects = suspects;
            return Ok(());
        }
        // The source's lane waits for the copy in turn, and so stands for it there.
        let source_lane = lock(&from.tracker.usage).source();
        source.enqueue(source_lane, &read, |source_stream| {
            let ready = source.fences.at(source_stream)?;
            self.enqueue(lane, &written, |stream| {
                self.driver.follow(stream, &ready)?;
                copy(stream, TransferKind::FromPeer)?;
                source.driver.follow(source_stream, &*self.fences.at(stream)?)
            })
        })?;
        lock(&to.tracker.usage).suspects.clear();
        Ok(())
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
