//! What the builder remembers about the open regions: the pure operations that it has already built, and the checks
//! that have already passed. With these it builds neither a second time.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Def, Value};

enum Entry {
    Computed(Def),
    Checked(Value),
}

/// Facts in the order in which they were learnt, so that leaving a region can forget its own.
#[derive(Default)]
pub(super) struct Facts {
    computed: FxHashMap<Def, Value>,
    checked: FxHashSet<Value>,
    log: Vec<Entry>,
}

impl Facts {
    /// Returns the current position in the log, to pass to [`Facts::forget`] later.
    pub fn mark(&self) -> usize {
        self.log.len()
    }

    /// Forgets everything that was learnt since `mark`.
    pub fn forget(&mut self, mark: usize) {
        for entry in self.log.drain(mark..) {
            match entry {
                Entry::Computed(def) => drop(self.computed.remove(&def)),
                Entry::Checked(condition) => drop(self.checked.remove(&condition)),
            }
        }
    }

    /// Returns the value that an equal operation has given.
    pub fn computed(&self, def: &Def) -> Option<Value> {
        self.computed.get(def).copied()
    }

    pub fn remember(&mut self, def: Def, value: Value) {
        self.computed.insert(def.clone(), value);
        self.log.push(Entry::Computed(def));
    }

    pub fn is_checked(&self, condition: Value) -> bool {
        self.checked.contains(&condition)
    }

    /// Notes that a check of `condition` has passed, and returns whether that is news.
    pub fn note_checked(&mut self, condition: Value) -> bool {
        let is_new = self.checked.insert(condition);
        self.log.extend(is_new.then_some(Entry::Checked(condition)));
        is_new
    }
}
