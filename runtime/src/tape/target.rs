//! The device and the stream that a tape works on, and the memory that it holds there.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use quadrille_ir::Type;
use quadrille_ir::autodiff::Elementwise;
use quadrille_ir::limits::SMALL_BYTES;
use quadrille_ir::lower::{Lowered, Options};

use crate::base::{Caller, Error, Result};
use crate::compile::Kernel;
use crate::launch::{Arguments, Device, Launcher, OwnedMemory, Span, Stream, is_differentiating};
use crate::memory::{Allocation, Runs};

/// Where a tape's launches go.
pub(super) struct Target {
    pub device: Device,
    pub stream: Option<Stream>,
    pub usage: Arc<Usage>,
}

/// The bytes that a tape holds, and the most that it has held.
#[derive(Default)]
pub(super) struct Usage {
    pub bytes: AtomicUsize,
    pub peak: AtomicUsize,
}

/// Memory that counts towards a [`Usage`].
struct Held {
    memory: Arc<OwnedMemory>,
    usage: Arc<Usage>,
}

impl Drop for Held {
    fn drop(&mut self) {
        self.usage.bytes.fetch_sub(self.memory.bytes, Relaxed);
    }
}

/// The memory of an array, or of a copy of one. A clone is the same memory.
///
/// If the memory is a user's array, the tape must drop this or [`Target::adopt`] the memory when the array is dropped.
#[derive(Clone)]
pub(super) struct Contents {
    memory: Allocation,
    _held: Option<Arc<Held>>,
}

impl Contents {
    pub fn of_user(memory: &Allocation) -> Self {
        Self { memory: memory.clone(), _held: None }
    }
}

impl Deref for Contents {
    type Target = Allocation;

    fn deref(&self) -> &Allocation {
        &self.memory
    }
}

/// Some bytes of an array, packed together.
pub(super) struct Part {
    spans: Vec<Span>,
    bytes: Contents,
}

/// Returns the number of bytes in `spans`.
pub(super) fn total_bytes(spans: &[Span]) -> usize {
    spans.iter().map(|span| span.count * span.bytes).sum()
}

/// The type and the layout of an array's elements, and their number.
#[derive(Clone)]
pub(super) struct Elements {
    pub ty: Type,
    pub is_planar: bool,
    pub len: u64,
}

impl Target {
    /// Returns the target of `on`. Messages call what needs it `what`.
    pub fn new(on: &impl Launcher, what: &str) -> Result<Self> {
        let found = on.destination().filter(|_| !is_differentiating(on));
        let (device, stream) =
            found.ok_or_else(|| Error::invalid(format!("{what} needs a `Device` or a `Stream` to run on")))?;
        Ok(Self { device: device.clone(), stream: stream.map(Stream::share), usage: Arc::default() })
    }

    /// Returns another handle of the same target.
    pub fn share(&self) -> Self {
        Self { device: self.device.clone(), stream: self.stream.as_ref().map(Stream::share), usage: self.usage.clone() }
    }

    /// Takes a share in some memory, and counts it.
    pub fn adopt(&self, memory: Arc<OwnedMemory>) -> Contents {
        let bytes = self.usage.bytes.fetch_add(memory.bytes, Relaxed) + memory.bytes;
        if self.usage.peak.fetch_max(bytes, Relaxed) < bytes {
            self.device.heap().tape_grew(bytes);
        }
        Contents {
            memory: Allocation::clone(&memory),
            _held: Some(Arc::new(Held { memory, usage: self.usage.clone() })),
        }
    }

    pub fn zeros(&self, bytes: usize, caller: Caller) -> Result<Contents> {
        Ok(self.adopt(OwnedMemory::new(&self.device, bytes, true, caller)?.into()))
    }

    /// Returns memory that may hold anything.
    pub fn room(&self, bytes: usize, caller: Caller) -> Result<Contents> {
        Ok(self.adopt(OwnedMemory::new(&self.device, bytes, false, caller)?.into()))
    }

    pub fn copy(&self, source: &Allocation, caller: Caller) -> Result<Contents> {
        let copy = self.room(source.bytes, caller)?;
        self.copy_over(&copy, source, caller).map(|()| copy)
    }

    /// Copies `source` over memory of the same size.
    pub fn copy_over(&self, to: &Allocation, source: &Allocation, caller: Caller) -> Result<()> {
        let backend = self.device.backend();
        // SAFETY: both are live memory of this back end. A write to a user's array waits for the tape's lock.
        unsafe { backend.copy(to, backend, source, caller) }.transpose().map(drop)
    }

    pub fn upload(&self, bytes: &[u8], caller: Caller) -> Result<Contents> {
        let contents = self.room(bytes.len(), caller)?;
        // SAFETY: the memory is this back end's, and has no other user.
        unsafe { self.device.backend().overwrite(&contents, &mut |own| own.copy_from_slice(bytes), caller) }?;
        Ok(contents)
    }

    /// Waits for the bytes of some memory. The wait counts, under the name `what`, if that is given.
    pub fn download(&self, memory: &Allocation, what: Option<&'static str>, caller: Caller) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        // SAFETY: as for a copy.
        let mut read = || unsafe { self.device.backend().read(memory, &mut |own| bytes = own.to_vec()) };
        match what {
            Some(what) => self.device.statistics().wait(what, caller, read),
            None => read(),
        }?;
        Ok(bytes)
    }

    /// Copies the bytes of `part` out of `array`, or else back into it.
    fn move_part(&self, array: &Allocation, part: &Part, is_saving: bool, caller: Caller) -> Result<()> {
        let mut packed = 0;
        for &Span { start, count, bytes, stride } in part.spans.iter().filter(|span| span.count * span.bytes > 0) {
            let mut ends =
                [(array.part(start..array.bytes), stride), (part.bytes.part(packed..part.bytes.bytes), bytes)];
            ends.rotate_left(is_saving.into());
            let [(to, to_stride), (from, from_stride)] = ends;
            // SAFETY: as for a copy, and the spans lie inside the array.
            unsafe {
                self.device.backend().copy_runs(&to, &from, Runs { count, bytes, to_stride, from_stride }, caller)
            }?;
            packed += count * bytes;
        }
        Ok(())
    }

    pub fn save(&self, array: &Allocation, spans: &[Span], caller: Caller) -> Result<Part> {
        let part = Part { spans: spans.to_vec(), bytes: self.room(total_bytes(spans), caller)? };
        self.move_part(array, &part, true, caller).map(|()| part)
    }

    pub fn restore(&self, array: &Allocation, part: &Part, caller: Caller) -> Result<()> {
        self.move_part(array, part, false, caller)
    }

    pub fn clear(&self, array: &Allocation, spans: &[Span], caller: Caller) -> Result<()> {
        self.restore(array, &Part { spans: spans.to_vec(), bytes: self.zeros(total_bytes(spans), caller)? }, caller)
    }

    /// Launches derived code. `fill` adds its launch parameters and its arrays.
    pub fn launch(
        &self,
        code: &Arc<Lowered>,
        name: [u64; 2],
        caller: Caller,
        fill: impl FnOnce(&mut Arguments),
    ) -> Result<()> {
        let describe = || unreachable!("derived code is not lowered again");
        let kernel =
            Kernel { name: "a derivative", params: &[], options: Options::default(), describe, identity: None };
        let mut arguments = Arguments::derived(&kernel, code, name, caller);
        fill(&mut arguments);
        self.device.launch_on(self.stream.as_ref().map(Stream::stream_key), &kernel, &mut arguments)
    }

    /// Does some `work` to each element of `array`, given that of `source`.
    pub fn apply(
        &self,
        work: Elementwise,
        elements: &Elements,
        array: &Allocation,
        source: &Allocation,
        caller: Caller,
    ) -> Result<()> {
        self.apply_with_flag(work, elements, [array, source], None, caller)
    }

    pub fn apply_with_flag(
        &self,
        work: Elementwise,
        elements: &Elements,
        [array, source]: [&Allocation; 2],
        flag: Option<&Allocation>,
        caller: Caller,
    ) -> Result<()> {
        let (code, number) = &*self.device.derivatives().elementwise(work, &elements.ty, elements.is_planar)?;
        self.launch(code, [*number, 0], caller, |arguments| {
            let params = &mut arguments.lists.launch_params;
            params.resize(quadrille_ir::LaunchParam::ARGUMENTS.index(), 0);
            params.extend([array.address, elements.len, source.address, elements.len]);
            params.extend(flag.into_iter().flat_map(|flag| [flag.address, 1]));
            note_array(arguments, array, work.writes());
            note_array(arguments, source, false);
            flag.into_iter().for_each(|flag| note_array(arguments, flag, true));
            arguments.outlook.is_aligned = false;
        })
    }
}

/// Notes that a launch of derived code uses some memory.
pub(super) fn note_array(arguments: &mut Arguments, memory: &Allocation, writes: bool) {
    arguments.outlook.is_small &= memory.bytes as u64 <= SMALL_BYTES;
    arguments.lists.items.others.push((memory.tracker.clone(), writes));
}
