//! Chooses the claims of one loop. Each costs an atomic, so there are as few as can be.
//!
//! ```text
//! let d = x[b] - x[a];          // claims x[b] and then x[a], each for reading and updating
//! x[a] += 0.5 * d;              // claims nothing, and needs no atomic
//! x[b] -= 0.5 * d;
//! ```
//!
//! - The scalars of an element that are always accessed together share a word of the shadow, called a *column*. So
//!   those two claims cover all the components of two vectors.
//! - The first access to a scalar in one of the [`Runs`] claims for the whole run.
//! - An access claims nothing if the claims on the way to it cover it.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::runs::{Runs, Suspect};
use crate::analysis::{Dependence, Meetings, Numbers};
use crate::race::Modes;
use crate::{Buffer, ClaimedAccess, LaunchParam, Mode, Module, Op, Stmt, Trust};

/// Which of an element's words in the shadow stands for a scalar.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Column {
    Fixed(u64),
    /// Each scalar of the buffer has a column, and these start here.
    From(u64),
}

pub(super) struct Claim {
    pub modes: Modes,
    pub column: Column,
    /// Its position in [`ArrayClaims::accesses`].
    pub number: u64,
}

/// The claims on one array.
pub(super) struct ArrayClaims {
    /// Any one of its buffers.
    pub buffer: Buffer,
    pub columns: u64,
    /// Every mode in which it is claimed.
    pub modes: Modes,
    /// The accesses that each claim is made for.
    pub accesses: Vec<Vec<ClaimedAccess>>,
}

/// The claims of one loop.
#[derive(Default)]
pub(super) struct Claims {
    /// The arrays that are claimed, by the launch parameter of their address.
    pub arrays: BTreeMap<LaunchParam, ArrayClaims>,
    made: FxHashMap<*const Stmt, Claim>,
    /// For each access that may race, the modes in which its scalar has been claimed by the time that it runs.
    held: FxHashMap<*const Stmt, Modes>,
    /// The updates whose scalars no other thread can write.
    owned: FxHashSet<*const Stmt>,
}

/// A word of the shadow: its array, the value numbers that choose its element, and its column.
type Word = (LaunchParam, Numbers, Column);

impl Claims {
    pub fn new(module: &Module, parallel: &Stmt, dependence: &Dependence, conflicts: &Meetings) -> Self {
        let mut this = Self::default();
        if conflicts.is_empty() {
            return this;
        }
        let Runs { suspects, parents } = Runs::new(module, parallel, conflicts, |_| false);
        let words = this.assign_words(module, dependence, &suspects);
        let mut in_run: FxHashMap<(usize, &Word), Vec<&Stmt>> = FxHashMap::default();
        for (suspect, word) in suspects.iter().zip(&words) {
            let accesses = in_run.entry((suspect.run, word)).or_default();
            if accesses.iter().all(|own| Mode::of(&own.op) != Mode::of(&suspect.stmt.op)) {
                accesses.push(suspect.stmt);
            }
        }
        // The accesses for which each word has been claimed so far in each run, one for each mode.
        let mut claimed: FxHashMap<(usize, &Word), Vec<&Stmt>> = FxHashMap::default();
        let modes_of = |accesses: &[&Stmt]| accesses.iter().map(|own| Mode::of(&own.op)).collect::<Modes>();
        for (Suspect { stmt, array, run, .. }, word) in suspects.iter().zip(&words) {
            let mut path = std::iter::successors(Some(*run), |&run| parents[run]);
            let mut accesses = path.find_map(|run| claimed.get(&(run, word))).cloned().unwrap_or_default();
            let held = modes_of(&accesses);
            accesses.extend(in_run[&(*run, word)].iter().filter(|own| !held.has(Mode::of(&own.op))));
            let modes = modes_of(&accesses);
            let array = this.arrays.get_mut(array).expect("each array has columns");
            if modes != held && !held.conflicting().includes(array.modes) {
                let describe = |own: &&Stmt| ClaimedAccess {
                    mode: Mode::of(&own.op),
                    number: own.loc.access(),
                    location: module.location(own.loc),
                };
                this.made.insert(*stmt, Claim { modes, column: word.2, number: array.accesses.len() as u64 });
                array.accesses.push(accesses.iter().map(describe).collect());
            }
            claimed.insert((*run, word), accesses);
            this.held.insert(*stmt, modes);
            let is_alone = modes.conflicting().includes(array.modes) && dependence.info().block_dim.is_none();
            if is_alone && matches!(stmt.op, Op::Update(..)) && modes.conflicting().has(Mode::Update) {
                this.owned.insert(*stmt);
            }
        }
        if dependence.info().trust != Trust::Nothing {
            this.arrays.clear();
            this.made.clear();
        }
        this
    }

    /// Gives the arrays their columns, and returns the word of each suspect.
    fn assign_words(&mut self, module: &Module, dependence: &Dependence, suspects: &[Suspect]) -> Vec<Word> {
        let numbering = dependence.numbering();
        let is_varying = |suspect: &&Suspect| module.element_of(suspect.stmt).1.is_none();
        let varying: FxHashSet<Buffer> = suspects.iter().filter(is_varying).map(|suspect| suspect.buffer).collect();
        // A group is the accesses of one run to one element in one mode. Scalars that are in the same groups are alike.
        let mut groups = FxHashMap::default();
        let mut memberships: FxHashMap<(Buffer, Option<u64>), Vec<usize>> = FxHashMap::default();
        for Suspect { stmt, buffer, array, run, .. } in suspects {
            let (element, offset) = module.element_of(stmt);
            let next = groups.len();
            let group = *groups.entry((array, run, numbering.of_all(element), Mode::of(&stmt.op))).or_insert(next);
            let own = memberships.entry((*buffer, offset)).or_default();
            if let Err(at) = own.binary_search(&group) {
                own.insert(at, group);
            }
        }
        let mut columns: FxHashMap<Result<&[usize], Buffer>, Column> = FxHashMap::default();
        let word = |&Suspect { stmt, buffer, array, .. }: &Suspect| {
            let empty = || ArrayClaims { buffer, columns: 0, modes: Modes::default(), accesses: Vec::new() };
            let claims = self.arrays.entry(array).or_insert_with(empty);
            claims.modes = claims.modes | Mode::of(&stmt.op).into();
            let (element, offset) = module.element_of(stmt);
            let (key, index, column, width) = match varying.contains(&buffer) {
                true => (Err(buffer), stmt.index(), Column::From(claims.columns), module.buffer(buffer).scalar_count()),
                false => (Ok(&memberships[&(buffer, offset)][..]), element, Column::Fixed(claims.columns), 1),
            };
            claims.columns += if columns.contains_key(&key) { 0 } else { width };
            (array, numbering.of_all(index), *columns.entry(key).or_insert(column))
        };
        suspects.iter().map(word).collect()
    }

    /// Returns the claim that comes just before `access`, if one does.
    pub fn made_by(&self, access: &Stmt) -> Option<&Claim> {
        self.made.get(&std::ptr::from_ref(access))
    }

    /// Returns whether it would be a race for another iteration to store the scalar of `access`.
    pub fn excludes_stores(&self, access: &Stmt) -> bool {
        self.held.get(&std::ptr::from_ref(access)).is_some_and(|modes| modes.conflicting().has(Mode::Write))
    }

    /// Returns whether an update can be a plain load and store.
    pub fn owns(&self, update: &Stmt) -> bool {
        self.owned.contains(&std::ptr::from_ref(update))
    }

    pub fn owns_updates(&self) -> bool {
        !self.owned.is_empty()
    }
}
