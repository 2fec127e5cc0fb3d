//! Finds data races. A race is two accesses to one scalar that nothing orders, and whose [`Mode`]s conflict.
//!
//! Only a barrier orders iterations, and only those of one block. So two accesses are unordered if
//! their blocks differ, or their threads do and they fall between the same two barriers.

use rustc_hash::FxHashMap;

use super::bytecode::Fork;
use crate::race::describe;
use crate::{Buffer, Loc, Mode, Module, Storage};

/// Who makes an access, and when. Without blocks, each iteration is a block of its own.
#[derive(Clone, Copy, Default)]
pub(super) struct Accessor {
    pub iteration: u64,
    pub block: u64,
    /// The number of barriers that the thread has passed.
    pub epoch: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Access {
    pub who: Accessor,
    pub mode: Mode,
    pub loc: Loc,
}

impl Access {
    fn races_with(self, other: Self, stores: Stores) -> bool {
        let a = self.who;
        let b = other.who;
        let are_stores = [self.mode, other.mode] == [Mode::Write; 2];
        let conflicts = |with_stores| self.mode.conflicts_with(other.mode) || (are_stores && with_stores);
        match a.block == b.block {
            true => conflicts(stores != Stores::MayMeet) && a.epoch == b.epoch && a.iteration != b.iteration,
            false => conflicts(stores == Stores::Race),
        }
    }
}

/// When two stores of one scalar race.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stores {
    MayMeet,
    RaceInBlock,
    Race,
}

/// Two accesses that race, with the earlier one first.
pub(super) struct Race(Access, Access);

impl Race {
    pub fn message(&self, module: &Module, name: &str, index: &[u64]) -> String {
        let [first, second] = [self.0, self.1].map(|access| module.location(access.loc));
        let who = |access: Access| format!("iteration {}", access.who.iteration);
        let race = describe(name, index, [(who(self.0), self.0.mode, &first), (who(self.1), self.1.mode, &second)]);
        if self.0.who.block == self.1.who.block { race + ", with no barrier between" } else { race }
    }
}

/// The accesses to a scalar that can still race with a later one.
type History = Vec<Access>;

/// The race detector for one parallel loop.
pub(super) struct Races {
    /// The buffers that the loop writes, each with its rule for stores.
    written: FxHashMap<Buffer, Stores>,
    /// The history of each scalar, first in global memory and then in the current block's shared memory.
    histories: [FxHashMap<(Buffer, u64), History>; 2],
}

impl Races {
    /// Returns the detector for a loop.
    ///
    /// Either of two stores may win, as long as no element gets parts of both. The compiler sees to that, except within
    /// a block that has barriers, in shared memory, and in a loop that is `#[independent]`.
    pub fn new(module: &Module, fork: &Fork) -> Self {
        let rule = |buffer| match (&module.buffer(buffer).storage, module.buffer(buffer).ty.bytes()) {
            (&Storage::Array { element, .. }, scalar) if element == scalar => Stores::MayMeet,
            (Storage::Array { .. }, _) if fork.is_independent => Stores::Race,
            (Storage::Array { .. }, _) if !fork.has_barrier => Stores::MayMeet,
            _ => Stores::RaceInBlock,
        };
        let written = fork.written.iter().filter(|&&buffer| !module.is_lent(buffer));
        Self { written: written.map(|&buffer| (buffer, rule(buffer))).collect(), histories: Default::default() }
    }

    /// Forgets the accesses to shared memory, none of which can race with one after a barrier or in the next block.
    pub fn forget_shared(&mut self) {
        self.histories[1].clear();
    }

    /// Notes an access to the scalar at `position`, or returns its race with an earlier access.
    pub fn note(&mut self, buffer: Buffer, shared: bool, position: u64, new: Access) -> Result<(), Race> {
        let Some(&stores) = self.written.get(&buffer) else { return Ok(()) };
        let history = self.histories[usize::from(shared)].entry((buffer, position)).or_default();
        let Access { who, mode, .. } = new;
        if let Some(&earlier) = history.iter().find(|earlier| earlier.races_with(new, stores)) {
            return Err(Race(earlier, new));
        }
        // Blocks and epochs come in order, so few accesses need to be kept. An access from an earlier block stands for
        // all later accesses of its mode. Accesses by two threads do the same for the rest of their epoch.
        history.retain(|old| old.mode != mode || old.who.block != who.block || old.who.epoch == who.epoch);
        let alike = || history.iter().filter(|old| old.mode == mode);
        if alike().count() < 2 && alike().all(|old| old.who.block == who.block && old.who.iteration != who.iteration) {
            history.push(new);
        }
        Ok(())
    }
}
