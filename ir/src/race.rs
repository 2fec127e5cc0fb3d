//! What a data race is, and how the run-time check records the accesses that could make one.
//!
//! Two iterations *conflict* if they access the same scalar in [`Mode`]s that conflict. Where the compiler cannot rule
//! that out, an iteration *claims* the scalar before it accesses it. A claim is noted in a 64-bit word of the *shadow*,
//! which is device memory that the runtime lends to the kernel. The pass `check-races` builds that code.

use std::ops::{BitAnd, BitOr};

use serde::{Deserialize, Serialize};

use crate::{Location, Op};

/// How an access uses a scalar. The modes that conflict with the most come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// A plain store.
    Write,
    /// A plain load.
    Read,
    /// An update such as `+=`, or an atomic that can change the scalar.
    Update,
    /// An atomic load.
    AtomicRead,
}

impl Mode {
    const ALL: [Self; 4] = [Self::Write, Self::Read, Self::Update, Self::AtomicRead];

    /// Returns the mode of an operation that accesses memory.
    pub fn of(op: &Op) -> Self {
        match op {
            Op::Load(_) => Self::Read,
            Op::AtomicLoad(_) => Self::AtomicRead,
            Op::Store(_) => Self::Write,
            _ => Self::Update,
        }
    }

    /// Returns whether the access can change the scalar.
    pub fn changes(self) -> bool {
        matches!(self, Self::Write | Self::Update)
    }

    /// Returns whether two iterations race if they access one scalar in these modes.
    ///
    /// Two stores do not, as either may win. Two updates do not, as they may take effect in either order.
    pub fn conflicts_with(self, other: Self) -> bool {
        let is_seen_by = |one, other| one == Self::Write || (one == Self::Update && other == Self::Read);
        self != other && (is_seen_by(self, other) || is_seen_by(other, self))
    }

    /// Returns what an iteration does to an element, for a message.
    pub(crate) fn verb(self) -> &'static str {
        match self {
            Self::Read => "reads it",
            Self::Write => "writes it",
            Self::AtomicRead => "reads it atomically",
            Self::Update => "updates it",
        }
    }
}

/// A set of [`Mode`]s, with one bit for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Modes(pub u8);

impl Modes {
    pub const BITS: u32 = Mode::ALL.len() as u32;
    pub const ALL: Self = Self((1 << Self::BITS) - 1);

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn has(self, mode: Mode) -> bool {
        !(self & mode.into()).is_empty()
    }

    pub fn includes(self, other: Self) -> bool {
        self & other == other
    }

    pub fn iter(self) -> impl Iterator<Item = Mode> {
        Mode::ALL.into_iter().filter(move |&mode| self.has(mode))
    }

    /// Returns the modes that conflict with at least one of these.
    pub fn conflicting(self) -> Self {
        Self::ALL.iter().filter(|&other| self.iter().any(|own| own.conflicts_with(other))).collect()
    }
}

impl From<Mode> for Modes {
    fn from(mode: Mode) -> Self {
        Self(1 << mode as u8)
    }
}

impl FromIterator<Mode> for Modes {
    fn from_iter<I: IntoIterator<Item = Mode>>(modes: I) -> Self {
        modes.into_iter().fold(Self::default(), |all, mode| all | mode.into())
    }
}

impl BitOr for Modes {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Modes {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

/// Where the fields of a claim lie in its word. From the lowest bit up, they are:
///
/// 1. the modes of the *owner*, which is the iteration that claimed the scalar first;
/// 2. the modes of all the other iterations;
/// 3. the number of the owner's claim, in [`RaceSite::claims`];
/// 4. the number of another iteration's claim;
/// 5. the number of the owner.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ClaimLayout {
    /// The width of a claim's number.
    pub claim_bits: u32,
}

impl ClaimLayout {
    pub(crate) const OTHER_MODES: u32 = Modes::BITS;
    pub(crate) const OWNER_CLAIM: u32 = 2 * Modes::BITS;

    pub(crate) fn other_claim(self) -> u32 {
        Self::OWNER_CLAIM + self.claim_bits
    }

    pub(crate) fn owner(self) -> u32 {
        self.other_claim() + self.claim_bits
    }

    /// Returns the greatest number that a claim can have.
    pub(crate) fn last_claim(self) -> u64 {
        (1 << self.claim_bits) - 1
    }
}

/// One of the accesses that a claim is made for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClaimedAccess {
    /// How it uses the scalar.
    pub mode: Mode,
    /// Its [`Loc::access`](crate::Loc::access).
    pub number: u32,
    /// Its line. A cache does not keep this, because an edit above the kernel changes it.
    #[serde(skip)]
    pub location: Location,
}

/// The fault site of the run-time check on one array in one loop.
///
/// The details of its check are the word that was found, the word of the claim that failed, and the element's index.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RaceSite {
    /// The array's name.
    pub array: String,
    /// The number of its axes.
    pub rank: usize,
    /// The position of the loop among the kernel's parallel loops.
    pub loop_number: usize,
    /// Whether claims are made by blocks, rather than by iterations.
    pub by_blocks: bool,
    /// How the words are laid out.
    pub layout: ClaimLayout,
    /// The accesses that each claim is made for.
    pub claims: Vec<Vec<ClaimedAccess>>,
}

impl RaceSite {
    /// Returns the cause in one line. Details that are all 0 say that the loop's iterations cannot all be numbered.
    pub(crate) fn message(&self, details: &[u64]) -> String {
        let Self { array, rank, layout, .. } = self;
        let (found, own) = (details[0], details[1]);
        if own == 0 {
            return format!("the loop has too many iterations for its accesses to `{array}` to be checked for races");
        }
        let accesses = |word: u64, at: u32| &self.claims[(word >> at & layout.last_claim()) as usize];
        let who = if self.by_blocks { "block" } else { "iteration" };
        let own_number = own >> layout.owner();
        let owner = found >> layout.owner();
        let conflicting = Modes(own as u8 & Modes::ALL.0).conflicting();
        let (other, other_accesses) = if owner != own_number && !(Modes(found as u8) & conflicting).is_empty() {
            (format!("{who} {owner}"), accesses(found, ClaimLayout::OWNER_CLAIM))
        } else {
            (format!("another {who}"), accesses(found, layout.other_claim()))
        };
        let own_accesses = accesses(own, ClaimLayout::OWNER_CLAIM);
        let mut pairs = own_accesses.iter().flat_map(|second| other_accesses.iter().map(move |first| (first, second)));
        let pair = pairs.find(|(first, second)| first.mode.conflicts_with(second.mode));
        let (first, second) = pair.unwrap_or((&other_accesses[0], &own_accesses[0]));
        describe(
            array,
            &details[2..2 + rank],
            [(other, first.mode, &first.location), (format!("{who} {own_number}"), second.mode, &second.location)],
        )
    }
}

/// Returns the message of a race on `array[index]`, given who made each of the two accesses, how and where.
pub(crate) fn describe(array: &str, index: &[u64], accesses: [(String, Mode, &Location); 2]) -> String {
    let [first, second] = accesses.map(|(who, mode, location)| format!("{who} {} at {location}", mode.verb()));
    format!("data race on `{array}` at {index:?}: {first}, and {second}")
}
