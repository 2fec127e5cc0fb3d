//! Finds data races. A race is two accesses to one scalar that nothing orders, of which one writes and not both are
//! atomic.
//!
//! Only a barrier orders iterations, and only those of one block. So two accesses are unordered if
//! their blocks differ, or their threads do and they fall between the same two barriers.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Buffer, Loc, Module, Op};

/// Who makes an access, and when. Without blocks, each iteration is a block of its own.
#[derive(Clone, Copy, Default)]
pub(super) struct Accessor {
    pub iteration: u64,
    pub block: u64,
    /// The number of barriers that the thread has passed.
    pub epoch: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Read,
    Write,
    AtomicRead,
    Atomic,
}

impl Kind {
    pub fn of(op: &Op) -> Self {
        match op {
            Op::Load(_) => Self::Read,
            Op::AtomicLoad(_) => Self::AtomicRead,
            Op::Store(_) => Self::Write,
            _ => Self::Atomic,
        }
    }

    fn verb(self) -> &'static str {
        match self {
            Self::Read => "reads it",
            Self::Write => "writes it",
            Self::AtomicRead => "reads it atomically",
            Self::Atomic => "updates it atomically",
        }
    }
}

#[derive(Clone, Copy)]
struct Access {
    who: Accessor,
    kind: Kind,
    loc: Loc,
}

impl Access {
    fn races_with(self, other: Self) -> bool {
        let a = self.who;
        let b = other.who;
        let conflicts = |one, other| one == Kind::Write || (one == Kind::Atomic && other == Kind::Read);
        (conflicts(self.kind, other.kind) || conflicts(other.kind, self.kind))
            && (a.block != b.block || (a.epoch == b.epoch && a.iteration != b.iteration))
    }
}

/// Two accesses that race, with the earlier one first.
pub(super) struct Race(Access, Access);

impl Race {
    pub fn message(&self, module: &Module, name: &str, index: &[u64]) -> String {
        let [first, second] = [self.0, self.1].map(|access| {
            format!("iteration {} {} at {}", access.who.iteration, access.kind.verb(), module.location(access.loc))
        });
        let between = if self.0.who.block == self.1.who.block { ", with no barrier between" } else { "" };
        format!("data race on `{name}` at {index:?}: {first}, and {second}{between}")
    }
}

/// The accesses to a scalar that can still race with a later one.
type History = Vec<Access>;

/// The race detector for one parallel loop.
pub(super) struct Races {
    written: FxHashSet<Buffer>,
    /// The history of each scalar, first in global memory and then in the current block's shared memory.
    histories: [FxHashMap<(Buffer, u64), History>; 2],
}

impl Races {
    pub fn new(written: FxHashSet<Buffer>) -> Self {
        Self { written, histories: Default::default() }
    }

    /// Forgets the accesses to shared memory, none of which can race with one after a barrier or in the next block.
    pub fn forget_shared(&mut self) {
        self.histories[1].clear();
    }

    /// Notes an access to the scalar at `position`, or returns its race with an earlier access.
    pub fn note(
        &mut self,
        buffer: Buffer,
        shared: bool,
        position: u64,
        kind: Kind,
        who: Accessor,
        loc: Loc,
    ) -> Result<(), Race> {
        if !self.written.contains(&buffer) {
            return Ok(());
        }
        let history = self.histories[usize::from(shared)].entry((buffer, position)).or_default();
        let new = Access { who, kind, loc };
        if let Some(&earlier) = history.iter().find(|earlier| earlier.races_with(new)) {
            return Err(Race(earlier, new));
        }
        // Blocks and epochs come in order, so few accesses need to be kept. An access from an earlier block stands for
        // all later accesses of its kind. Accesses by two threads do the same for the rest of their epoch.
        history.retain(|old| old.kind != kind || old.who.block != who.block || old.who.epoch == who.epoch);
        let alike = || history.iter().filter(|old| old.kind == kind);
        if alike().count() < 2 && alike().all(|old| old.who.block == who.block && old.who.iteration != who.iteration) {
            history.push(new);
        }
        Ok(())
    }
}
