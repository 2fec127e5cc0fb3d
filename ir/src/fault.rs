//! The ways in which a running kernel can fault.

use crate::{Location, Message, RaceSite, Value};

/// The layout of a fault record, in `u64` words.
pub mod record {
    /// One more than the site of the fault, or 0 if there is none.
    pub const SITE: usize = 0;
    /// GPU only: the sequence number of the launch that the record describes.
    pub const FIRST: usize = 1;
    /// GPU only: the sequence number of the latest launch that faulted.
    pub const LATEST: usize = 2;
    /// GPU only: a bit that marks [`LATEST`] as no fault, but a pause of the rounds that follow a break.
    pub const PAUSED: u64 = 1 << 62;
    /// The first of the details of the check that failed.
    pub const DETAILS: usize = 3;
    /// The most details that a check can have, unless it is a panic that shows large values.
    pub const FEW_DETAILS: usize = 2 * crate::limits::RANK;
    /// The length of a record.
    pub const WORDS: usize = DETAILS + crate::limits::PANIC_SCALARS as usize;

    /// Returns how many words of a record a fault at one of `sites` can fill.
    pub fn words_for(sites: &[super::FaultSite]) -> usize {
        let shown =
            sites.iter().map(|site| if let super::FaultKind::Message(text) = site.kind { text.scalars } else { 0 });
        DETAILS + shown.fold(FEW_DETAILS, usize::max)
    }
}

/// The shape of an array in a fault's message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shape {
    /// The shape is known at JIT time. The details of the check are the index.
    Fixed(Vec<u64>),
    /// Only the rank is known. The details of the check are the index, then the shape.
    Dynamic(usize),
    /// Only the rank is known, and a row was asked for. The details of the check are the row, then the shape.
    Row(usize),
    /// The index has a signed type, and is otherwise described by this shape.
    Signed(Box<Shape>),
}

/// What went wrong.
#[derive(Clone, Debug)]
pub enum FaultKind {
    /// An index was out of bounds for the named array.
    Bounds(String, Shape),
    /// A range was reversed or out of bounds for the named array. The details of the check are its start,
    /// its end and the length.
    Range(String),
    /// Something else that panics in Rust, with the message.
    Panic(&'static str),
    /// A `panic!` or a failed assertion. The details of the check are the scalars that it shows.
    Message(Message),
    /// Two iterations of a parallel loop raced.
    Race(RaceSite),
    /// An exact sum had too many terms, in the parallel loop that has this number.
    Terms(usize),
}

/// A place where a kernel can fault.
#[derive(Clone, Debug)]
pub struct FaultSite {
    /// What can go wrong.
    pub kind: FaultKind,
    /// The line of the check.
    pub location: Location,
}

/// What the code after a check may conclude from the check's having passed.
pub(crate) enum Lesson {
    /// Nothing may be concluded.
    Nothing,
    /// The very same condition holds.
    Condition,
    /// The condition holds, and so does all that follows from it.
    Consequences,
}

impl FaultSite {
    /// Returns what later code may conclude from a check at this site, which reports these `details`.
    ///
    /// A GPU thread that has faulted still runs its block's uniform loads. So only a check that is as uniform as its
    /// index may stand in for the check of such a load.
    pub(crate) fn lesson(&self, details: &[Value]) -> Lesson {
        match self.kind {
            FaultKind::Bounds(..) => Lesson::Consequences,
            FaultKind::Panic(_) => Lesson::Condition,
            FaultKind::Message(_) if details.is_empty() => Lesson::Condition,
            FaultKind::Message(_) | FaultKind::Range(_) | FaultKind::Race(_) | FaultKind::Terms(_) => Lesson::Nothing,
        }
    }

    /// Returns whether two sites of checks that lowering has made give the same message, at the same line.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        self.location == other.location
            && match (&self.kind, &other.kind) {
                (FaultKind::Bounds(name, shape), FaultKind::Bounds(own, like)) => name == own && shape == like,
                (FaultKind::Range(name), FaultKind::Range(own)) => name == own,
                (FaultKind::Panic(text), FaultKind::Panic(own)) => text == own,
                _ => false,
            }
    }

    /// Returns the cause in one line, given the details of the check that failed.
    pub fn message(&self, details: &[u64]) -> String {
        match &self.kind {
            FaultKind::Panic(message) => (*message).to_owned(),
            FaultKind::Message(message) => message.text(details),
            FaultKind::Terms(_) => {
                "an element gets more than the 2^34 terms that `deterministic=on` can add".to_owned()
            }
            FaultKind::Race(site) => site.message(details),
            FaultKind::Range(name) => {
                let start = details[0];
                let end = details[1];
                let len = details[2];
                let problem = if start > end { "reversed" } else { "out of bounds" };
                format!("range {start}..{end} is {problem} for `{name}`, whose length is {len}")
            }
            FaultKind::Bounds(name, shape) => shape.message(name, details, i128::from),
        }
    }
}

impl Shape {
    /// Returns the message for an index that is out of bounds. `read` gives the number that the bits of an index mean.
    fn message(&self, name: &str, details: &[u64], read: fn(u64) -> i128) -> String {
        let shape = match self {
            Self::Signed(shape) => return shape.message(name, details, |bits| bits.cast_signed().into()),
            Self::Row(rank) => {
                let shape = &details[1..=*rank];
                return format!("row {} is out of bounds for `{name}`, whose shape is {shape:?}", details[0]);
            }
            Self::Fixed(shape) => &shape[..],
            Self::Dynamic(rank) => &details[*rank..2 * rank],
        };
        let index: Vec<i128> = details[..shape.len()].iter().copied().map(read).collect();
        format!("index {index:?} is out of bounds for `{name}`, whose shape is {shape:?}")
    }
}
