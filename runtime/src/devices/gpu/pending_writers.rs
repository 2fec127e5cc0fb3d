//! Stops work that is behind a fault on another launch context.
//!
//! A fault stops the later work of its own context, because every stage and every copy there first looks at the
//! context's record. Another context can be behind the fault too, through an array or an event:
//!
//! ```text
//! step(&stream, &mut state)      faults
//! save(&device, &state, ..)      must not run
//! ```
//!
//! So each array lists its *pending writers*: the contexts that used it in work that has not been checked for faults
//! yet. A context that only read the array is listed too, because a later write must not run behind its fault. Before a
//! context uses an array, it *inherits* from the other pending writers: a small kernel copies their fault, if they turn
//! out to have one, to its own record. Contexts that share no array and no event never inherit.

use std::sync::{Arc, Weak};

use smallvec::SmallVec;

use super::GpuBackend;
use super::driver::Handle;
use super::launch_context::LaunchContext;
use crate::base::{Result, lock};
use crate::memory::ArrayUses;

/// A launch context that used an array while it could have had a fault.
#[derive(Clone)]
pub(super) struct PendingWriter {
    context: Weak<LaunchContext>,
    /// The sequence numbers of its writes are less than this. It is 0 if the context only read the array.
    pub written_before: u64,
    /// The sequence numbers of its reads and its writes are less than this.
    used_before: u64,
}

impl PendingWriter {
    pub fn is(&self, context: &Arc<LaunchContext>) -> bool {
        self.context.as_ptr() == Arc::as_ptr(context)
    }
}

/// Notes that a context has used some arrays. If that work could be behind a fault, `before` is a sequence number past
/// it.
pub(super) fn note_use(context: &Arc<LaunchContext>, arrays: &dyn ArrayUses, before: Option<u64>) {
    arrays.each(&mut |array, writes| {
        let mut usage = array.usage();
        usage.last_stream_id = Some(context.stream_id);
        // A context that writes has inherited from all the others, and so replaces them.
        usage.pending_writers.retain(|writer| writer.is(context) || !writes && writer.context.strong_count() > 0);
        let Some(before) = before else { return };
        let own = match usage.pending_writers.iter().position(|writer| writer.is(context)) {
            Some(position) => &mut usage.pending_writers[position],
            None => usage.pending_writers.push_mut(PendingWriter {
                context: Arc::downgrade(context),
                written_before: 0,
                used_before: 0,
            }),
        };
        own.used_before = before;
        if writes {
            own.written_before = before;
        }
    });
}

/// The sequence number up to which a context has inherited from each of the others, so that it inherits each fault only
/// once.
#[derive(Default)]
pub(super) struct Inheritance(Vec<(Weak<LaunchContext>, u64)>);

impl Inheritance {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn covers(&self, other: &Arc<LaunchContext>, before: u64) -> bool {
        self.0.iter().any(|known| known.0.as_ptr() == Arc::as_ptr(other) && known.1 >= before)
    }

    fn extend(&mut self, other: &Arc<LaunchContext>, before: u64) {
        self.0.retain(|known| known.0.as_ptr() != Arc::as_ptr(other) && known.0.strong_count() > 0);
        self.0.push((Arc::downgrade(other), before));
    }
}

impl GpuBackend {
    /// Makes a context inherit from the pending writers of the arrays that it is about to use, and returns whether it
    /// may have inherited a fault. Its stream must already be ordered after their work.
    pub fn inherit(&self, context: &Arc<LaunchContext>, stream: Handle, arrays: &dyn ArrayUses) -> Result<bool> {
        let mut others = SmallVec::<[(Arc<LaunchContext>, u64); 4]>::new();
        arrays.each(&mut |array, writes| {
            for writer in array.usage().pending_writers.iter().filter(|writer| !writer.is(context)) {
                let before = if writes { writer.used_before } else { writer.written_before };
                match others.iter_mut().find(|known| writer.is(&known.0)) {
                    Some(known) => known.1 = known.1.max(before),
                    None if before > 0 => others.extend(writer.context.upgrade().map(|other| (other, before))),
                    None => {}
                }
            }
        });
        others
            .iter()
            .try_fold(false, |any, (other, before)| Ok(self.inherit_from(context, stream, other, *before)? | any))
    }

    /// Makes `context` inherit a fault of `other` whose sequence number is less than `before`. Returns whether there
    /// can be such a fault.
    pub fn inherit_from(
        &self,
        context: &LaunchContext,
        stream: Handle,
        other: &Arc<LaunchContext>,
        before: u64,
    ) -> Result<bool> {
        if lock(&context.fault_state).inheritance.covers(other, before) {
            return Ok(false);
        }
        if !lock(&other.fault_state).could_have_faulted(before) {
            return Ok(false);
        }
        self.builtins()?;
        // The other record is not cleared while this is locked, nor afterwards until the stream has read it.
        let fault_state = lock(&other.fault_state);
        // SAFETY: a record's memory is not reused before its own stream and its readers are done.
        unsafe { self.launch_inherit(context.record.address, other.record.address, before, stream) }?;
        let position = lock(&self.streams).advance(context.stream_id);
        other.record.tracker.usage().note(position, false);
        drop(fault_state);
        lock(&context.fault_state).inheritance.extend(other, before);
        Ok(true)
    }
}
