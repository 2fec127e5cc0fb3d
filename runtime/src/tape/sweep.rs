//! Reverse mode on the way back: goes through a recording from its last entry to its first.
//!
//! An array has one adjoint, whatever its version. An adjoint that is still zero has no memory, and a call all of whose
//! outputs have such adjoints is skipped.

use quadrille_ir::autodiff::{Elementwise, Extra};
use rustc_hash::FxHashMap;

use super::call::{Arrays, Call, Operands};
use super::history::{Reader, Version};
use super::record::{Entry, Recording, Watch, solve_needs};
use super::session::Slot;
use super::target::{Contents, Elements, Target};
use crate::base::{Caller, Error, Result};

/// The state of one backward pass.
pub(super) struct Sweep<'a> {
    pub on: &'a Target,
    pub caller: Caller,
    pub adjoints: FxHashMap<Slot, Contents>,
    /// The adjoints of the watched scalars, if there are any.
    pub scalars: Option<Contents>,
    /// The gradient of each watched array, by its identity.
    pub gradients: FxHashMap<u64, Contents>,
}

impl Sweep<'_> {
    pub fn run(&mut self, recording: &Recording) -> Result<()> {
        let mut reader = Reader::new(&recording.history);
        let Some(checkpoints) = &recording.checkpoints else {
            return recording.entries.iter().rev().try_for_each(|entry| self.entry(entry, &mut reader));
        };
        let mut end = recording.entries.len();
        for &start in checkpoints.starts.iter().rev().chain(&[0]) {
            let read = &mut |version| reader.read(self.on, version, self.caller);
            let segment = Recording::repeat(self.on, &recording.entries[start..end], read, self.caller)?;
            self.run(&segment)?;
            end = start;
        }
        Ok(())
    }

    /// Adds `share`, which nothing else uses, to the adjoint of an array.
    pub fn add(&mut self, slot: Slot, share: Contents, elements: &Elements) -> Result<()> {
        match self.adjoints.get(&slot) {
            Some(adjoint) => self.on.apply(Elementwise::Add, elements, adjoint, &share, self.caller)?,
            None => _ = self.adjoints.insert(slot, share),
        }
        Ok(())
    }

    fn entry(&mut self, entry: &Entry, reader: &mut Reader) -> Result<()> {
        match entry {
            Entry::Call(call, versions) => self.call(call, versions, reader)?,
            Entry::Solve(call, versions, ends @ [from, to]) => {
                let Some(adjoint) = self.adjoints.remove(&call.launch.slots[*to]) else { return Ok(()) };
                let arrays = self.read(call, versions, &solve_needs(call, *ends), reader)?;
                let share = call.solve(self.on, arrays, *ends, &adjoint)?;
                let form = &call.launch.outline.arrays[*from];
                let len = call.shape(*from).iter().product();
                self.add(
                    call.launch.slots[*from],
                    share,
                    &Elements { ty: form.ty.clone(), is_planar: form.layout.planar, len },
                )?;
            }
            Entry::Constant(slot, None) | Entry::Zeros(slot, ..) => _ = self.adjoints.remove(slot),
            Entry::Constant(slot, Some(spans)) => {
                self.adjoints.get(slot).map_or(Ok(()), |adjoint| self.on.clear(adjoint, spans, self.caller))?;
            }
            Entry::Copy([to, from], elements) => {
                self.adjoints.remove(&to.0).map_or(Ok(()), |adjoint| self.add(from.0, adjoint, elements))?;
            }
            Entry::Unknown(slot, error) => self.require_zero(*slot, error)?,
            Entry::Doubted(slot, doubt) => {
                self.adjoints.get(slot).map_or(Ok(()), |adjoint| doubt.check(self.on, adjoint))?;
            }
            Entry::Watch(watch) if !self.gradients.contains_key(&watch.identity) => self.watch(watch, reader)?,
            Entry::Watch(_) => {}
        }
        Ok(())
    }

    /// Returns the arrays `needs` of a call, as they were before it.
    fn read(&self, call: &Call, versions: &[[Version; 2]], needs: &[usize], reader: &mut Reader) -> Result<Arrays> {
        let mut arrays = call.no_arrays();
        for (&array, version) in call.piece().used.iter().zip(versions).filter(|own| needs.contains(own.0)) {
            arrays[array] = Some(reader.read(self.on, version[0], self.caller)?);
        }
        Ok(arrays)
    }

    fn call(&mut self, call: &Call, versions: &[[Version; 2]], reader: &mut Reader) -> Result<()> {
        let slots = &call.launch.slots;
        let matters = call.piece().written.iter().any(|written| self.adjoints.contains_key(&slots[written.0]));
        let Some(derivative) = call.kernels().derivative.as_ref().filter(|_| matters) else { return Ok(()) };
        let primal = self.read(call, versions, &derivative.needs, reader)?;
        let mut twins = call.no_arrays();
        for extra in &derivative.extras {
            let &Extra::Twin(array) = extra else { continue };
            if !self.adjoints.contains_key(&slots[array]) {
                self.adjoints.insert(slots[array], self.on.zeros(call.bytes(array), self.caller)?);
            }
            twins[array] = self.adjoints.get(&slots[array]).cloned();
        }
        let is_writable =
            |array| call.piece().used.iter().zip(versions).any(|own| *own.0 == array && reader.is_remade(own.1[0]));
        let operands =
            Operands { primal: &primal, is_writable: &is_writable, twins: &twins, scalars: self.scalars.as_ref() };
        call.differentiate(self.on, derivative, &operands)
    }

    /// Returns `error` unless the adjoint of an array is zero. That it has memory does not tell, as the array may have
    /// been overwritten since.
    fn require_zero(&mut self, slot: Slot, error: &Error) -> Result<()> {
        let Some(adjoint) = self.adjoints.remove(&slot) else { return Ok(()) };
        let bytes =
            self.on.download(&adjoint, Some("a backward pass over a write that has bypassed the tape"), self.caller)?;
        if bytes.iter().all(|&byte| byte == 0) { Ok(()) } else { Err(error.clone()) }
    }

    fn watch(&mut self, watch: &Watch, reader: &mut Reader) -> Result<()> {
        let gradient = match self.adjoints.get(&watch.slot) {
            Some(adjoint) if watch.was_active => self.on.copy(adjoint, self.caller)?,
            Some(adjoint) => adjoint.clone(),
            None => self.on.zeros(watch.bytes, self.caller)?,
        };
        if let Some((version, elements)) = &watch.variants {
            let watched = reader.read(self.on, *version, self.caller)?;
            self.on.apply(Elementwise::CopyRest, elements, &gradient, &watched, self.caller)?;
        }
        self.gradients.insert(watch.identity, gradient);
        Ok(())
    }
}
