//! Stops the work that is behind a fault on another channel.
//!
//! A fault stops the later work of its own channel, because every stage and every copy there first looks at the
//! channel's record. Another channel can be behind the fault too, through an array or an event:
//!
//! ```text
//! step(&stream, &mut state)      faults
//! save(&device, &state, ..)      must not run
//! ```
//!
//! So each array lists its *suspects*: the channels that have used it since they last could have faulted. Before a
//! channel uses an array, it *inherits* from the other suspects: a small kernel copies their fault, if they turn out
//! to have one, to its own record. Channels that share no array and no event never do that.

use std::sync::{Arc, Weak};

use smallvec::SmallVec;

use super::Gpu;
use super::channel::Channel;
use super::driver::Handle;
use crate::sharing::Arrays;
use crate::{Result, lock};

/// A channel that used an array while it could have had a fault.
#[derive(Clone)]
pub(super) struct Suspect {
    channel: Weak<Channel>,
    /// The stamps of its writes are less than this.
    pub written_before: u64,
    /// The stamps of its reads and its writes are less than this.
    used_before: u64,
}

impl Suspect {
    pub fn is(&self, channel: &Arc<Channel>) -> bool {
        self.channel.as_ptr() == Arc::as_ptr(channel)
    }
}

/// Notes that a channel has used some arrays. `before` is past the stamps of that work, if it could be behind a fault.
pub(super) fn note_use(channel: &Arc<Channel>, arrays: &dyn Arrays, before: Option<u64>) {
    arrays.each(&mut |array, writes| {
        let mut usage = lock(&array.usage);
        usage.last_lane = Some(channel.lane);
        // A writer has inherited from every other suspect, and so stands for them all.
        usage.suspects.retain(|suspect| suspect.is(channel) || !writes && suspect.channel.strong_count() > 0);
        let Some(before) = before else { return };
        let own = match usage.suspects.iter().position(|suspect| suspect.is(channel)) {
            Some(position) => &mut usage.suspects[position],
            None => {
                usage.suspects.push_mut(Suspect { channel: Arc::downgrade(channel), written_before: 0, used_before: 0 })
            }
        };
        own.used_before = before;
        if writes {
            own.written_before = before;
        }
    });
}

/// How far a channel has inherited from each of the others, so that it does so once for each fault.
#[derive(Default)]
pub(super) struct Inheritance(Vec<(Weak<Channel>, u64)>);

impl Inheritance {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn covers(&self, other: &Arc<Channel>, before: u64) -> bool {
        self.0.iter().any(|known| known.0.as_ptr() == Arc::as_ptr(other) && known.1 >= before)
    }

    fn extend(&mut self, other: &Arc<Channel>, before: u64) {
        self.0.retain(|known| known.0.as_ptr() != Arc::as_ptr(other) && known.0.strong_count() > 0);
        self.0.push((Arc::downgrade(other), before));
    }
}

impl Gpu {
    /// Makes a channel inherit from the suspects of the arrays that it is about to use, and returns whether there
    /// were any. Its stream must already be ordered after their work.
    pub fn inherit(&self, channel: &Arc<Channel>, stream: Handle, arrays: &dyn Arrays) -> Result<bool> {
        let mut others = SmallVec::<[(Arc<Channel>, u64); 4]>::new();
        arrays.each(&mut |array, writes| {
            for suspect in lock(&array.usage).suspects.iter().filter(|suspect| !suspect.is(channel)) {
                let before = if writes { suspect.used_before } else { suspect.written_before };
                match others.iter_mut().find(|known| suspect.is(&known.0)) {
                    Some(known) => known.1 = known.1.max(before),
                    None if before > 0 => others.extend(suspect.channel.upgrade().map(|other| (other, before))),
                    None => {}
                }
            }
        });
        others
            .iter()
            .try_fold(false, |any, (other, before)| Ok(self.inherit_from(channel, stream, other, *before)? | any))
    }

    /// Makes a channel inherit a fault of another whose stamp is less than `before`. Returns whether there can be one.
    pub fn inherit_from(&self, channel: &Channel, stream: Handle, other: &Arc<Channel>, before: u64) -> Result<bool> {
        if lock(&channel.watch).inheritance.covers(other, before) {
            return Ok(false);
        }
        if !lock(&other.watch).could_have_faulted(before) {
            return Ok(false);
        }
        self.builtins()?;
        // The other record is not cleared while this is locked, nor afterwards until the stream has read it.
        let watch = lock(&other.watch);
        // SAFETY: a record's memory is not reused before its own lane and its readers are done.
        unsafe { self.launch_inherit(channel.record.address, other.record.address, before, stream) }?;
        let mark = lock(&self.lanes).advance(channel.lane);
        lock(&other.record.tracker.usage).note(mark, false);
        drop(watch);
        lock(&channel.watch).inheritance.extend(other, before);
        Ok(true)
    }
}
