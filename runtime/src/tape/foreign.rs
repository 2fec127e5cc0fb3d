//! Finds the writes that another library makes, with no notice, to an active array whose memory it shares.
//!
//! The tape keeps a copy of such an array after each use, and compares the two before the next. The outcome stays on the
//! device, so nothing waits. If they differ, a derivative that passes through that point is a fault.

use std::sync::Arc;

use quadrille_ir::autodiff::Elementwise;

use super::session::{Event, Mode, State};
use super::target::{Contents, Elements, Target};
use crate::base::{Caller, Result};
use crate::launch::{ArrayStorage, Span, Write};

/// What an array held when the tape last used it.
pub(super) struct Seen {
    copy: Contents,
    /// The bytes that Quadrille itself has written since.
    written: Vec<Span>,
}

/// The outcome of one comparison.
#[derive(Clone)]
pub(super) struct Doubt {
    has_changed: Contents,
    elements: Arc<Elements>,
    caller: Caller,
}

impl Doubt {
    /// Faults if the array has changed, unless `twin`, its derivative at that point, is zero.
    pub fn check(&self, on: &Target, twin: &Contents) -> Result<()> {
        let work = Elementwise::Doubt(self.caller);
        on.apply_with_flag(work, &self.elements, [twin, twin], Some(&self.has_changed), self.caller)
    }
}

impl<M: Mode> State<M> {
    /// Compares an array with what the tape last saw of it, if it keeps a copy of that.
    pub fn before_use(&mut self, on: &Target, array: &ArrayStorage, caller: Caller) -> Result<()> {
        let Some(slot) = self.known(array).filter(|_| array.is_foreign()) else { return Ok(()) };
        let Some((seen, elements)) = self.seen.get(&slot).zip(self.elements(slot)) else { return Ok(()) };
        if !seen.written.is_empty() {
            on.restore(&seen.copy, &on.save(&array.memory, &seen.written, caller)?, caller)?;
        }
        let has_changed = on.zeros(size_of::<u32>(), caller)?;
        on.apply_with_flag(Elementwise::Compare, &elements, [&seen.copy, &array.memory], Some(&has_changed), caller)?;
        self.mode.event(on, slot, Event::Doubted(Doubt { has_changed, elements, caller }), caller)
    }

    /// Saves what is needed of an array, if another library can write it at any time. `write` is what Quadrille is
    /// still to do to it.
    pub fn after_use(
        &mut self,
        on: &Target,
        array: &ArrayStorage,
        write: Option<&Write>,
        caller: Caller,
    ) -> Result<()> {
        let Some(slot) = self.known(array).filter(|_| array.is_foreign()) else { return Ok(()) };
        self.seen.remove(&slot);
        let expected = match write {
            None => Some((array, &[][..])),
            Some(&Write::Constants(Some(spans))) => Some((array, spans)),
            Some(&Write::Copy(source)) => Some((source, &[][..])),
            Some(_) => None,
        };
        if let Some((like, written)) = expected.filter(|_| self.is_active(slot)) {
            self.seen.insert(slot, Seen { copy: on.copy(&like.memory, caller)?, written: written.to_vec() });
        }
        self.mode.event(on, slot, Event::Touched, caller)
    }
}
