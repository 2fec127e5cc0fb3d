//! Keeps the old contents of arrays that the way back needs.
//!
//! Each write gives an array a new *version*. A version that nothing needs is forgotten then. One that is needed is
//! copied just before it is overwritten, or only the part that is about to change if that is small. Such a version is
//! later made again from the next one.

use rustc_hash::FxHashMap;

use super::session::Slot;
use super::target::{Contents, Part, Target, total_bytes};
use crate::base::{Caller, Result};
use crate::launch::Span;

/// The number of a version.
pub(super) type Version = usize;

enum Saved {
    Nothing,
    /// All the bytes. While the version is the current one, they are the array's own.
    Whole(Contents),
    /// The bytes in which it differs from the next version of its array.
    Part(Part, Version),
}

struct Record {
    slot: Slot,
    saved: Saved,
    is_needed: bool,
}

/// The current version of an array.
#[derive(Clone, Copy)]
struct Current {
    version: Version,
    /// Whether its memory belongs to another history, and so has to be copied before it is written.
    is_borrowed: bool,
}

/// The versions of some arrays.
#[derive(Default)]
pub(super) struct History {
    records: Vec<Record>,
    current: FxHashMap<Slot, Current>,
    /// The bytes that have been saved.
    pub saved_bytes: usize,
}

impl History {
    fn push(&mut self, slot: Slot, contents: Contents, is_borrowed: bool) -> Version {
        self.records.push(Record { slot, saved: Saved::Whole(contents), is_needed: false });
        self.current.insert(slot, Current { version: self.records.len() - 1, is_borrowed });
        self.records.len() - 1
    }

    /// Makes other memory the current version of an array.
    pub fn assign(&mut self, slot: Slot, contents: Contents, is_borrowed: bool) {
        if let Some(old) =
            self.current.get(&slot).map(|own| &mut self.records[own.version]).filter(|old| !old.is_needed)
        {
            old.saved = Saved::Nothing;
        }
        self.push(slot, contents, is_borrowed);
    }

    pub fn version(&self, slot: Slot) -> Version {
        self.current[&slot].version
    }

    /// Returns the memory of an array's current version.
    pub fn contents(&self, slot: Slot) -> &Contents {
        let Saved::Whole(contents) = &self.records[self.version(slot)].saved else { unreachable!("it is current") };
        contents
    }

    /// Notes that the current version of an array is needed, and returns that version.
    pub fn need(&mut self, slot: Slot) -> Version {
        let version = self.version(slot);
        self.records[version].is_needed = true;
        version
    }

    /// Starts a new version of an array, of which only the bytes that `spans` gives will change, if it gives any.
    pub fn overwrite(
        &mut self,
        on: &Target,
        slot: Slot,
        spans: impl FnOnce() -> Option<Vec<Span>>,
        caller: Caller,
    ) -> Result<()> {
        let Current { version, is_borrowed } = self.current[&slot];
        let contents = self.contents(slot).clone();
        if is_borrowed {
            self.assign(slot, on.copy(&contents, caller)?, false);
            return Ok(());
        }
        let next = self.records.len();
        let saved = match self.records[version].is_needed.then(spans) {
            None => Saved::Nothing,
            Some(Some(spans)) => {
                self.saved_bytes += total_bytes(&spans);
                Saved::Part(on.save(&contents, &spans, caller)?, next)
            }
            Some(None) => {
                self.saved_bytes += contents.bytes;
                Saved::Whole(on.copy(&contents, caller)?)
            }
        };
        self.push(slot, contents, false);
        self.records[next].is_needed = matches!(saved, Saved::Part(..));
        self.records[version].saved = saved;
        Ok(())
    }

    /// Ends the last version of an array. If that is needed, `keep` gives its contents.
    pub fn end(&mut self, slot: Slot, keep: &dyn Fn() -> Result<Contents>) -> Result<()> {
        let Some(Current { version, .. }) = self.current.remove(&slot) else { return Ok(()) };
        let record = &mut self.records[version];
        record.saved = Saved::Nothing;
        if record.is_needed {
            let contents = keep()?;
            self.saved_bytes += contents.bytes;
            record.saved = Saved::Whole(contents);
        }
        Ok(())
    }
}

/// Gives the contents of needed versions. That is quickest if they are asked for from the last to the first.
pub(super) struct Reader<'a> {
    history: &'a History,
    /// For each array whose versions are saved in parts, the latest that has been made again.
    remade: FxHashMap<Slot, (Version, Contents)>,
}

impl<'a> Reader<'a> {
    pub fn new(history: &'a History) -> Self {
        Self { history, remade: FxHashMap::default() }
    }

    /// Returns whether the memory of a version is the reader's own. It changes when an earlier version is read.
    pub fn is_remade(&self, version: Version) -> bool {
        matches!(self.history.records[version].saved, Saved::Part(..))
    }

    pub fn read(&mut self, on: &Target, version: Version, caller: Caller) -> Result<Contents> {
        let slot = self.history.records[version].slot;
        let mut parts = Vec::new();
        let mut later = version;
        let contents = loop {
            match (&self.history.records[later].saved, self.remade.get(&slot)) {
                (_, Some((remade, contents))) if *remade == later => break contents.clone(),
                (Saved::Whole(contents), _) if parts.is_empty() => return Ok(contents.clone()),
                (Saved::Whole(contents), _) => break on.copy(contents, caller)?,
                (Saved::Part(part, next), _) => {
                    parts.push(part);
                    later = *next;
                }
                (Saved::Nothing, _) => unreachable!("a version that is read is needed"),
            }
        };
        parts.iter().rev().try_for_each(|part| on.restore(&contents, part, caller))?;
        self.remade.insert(slot, (version, contents.clone()));
        Ok(contents)
    }
}
