//! The operations that the threads of a block, or of each of its subgroups, do together.

use crate::{Buffer, Rmw};

/// An operation that every thread of a block must reach. It gives a result for each value that it
/// takes, and treats each alike. Missing threads contribute nothing.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Collective {
    /// What the user calls it.
    pub name: &'static str,
    /// What it computes.
    pub kind: CollectiveKind,
    /// The threads that it spans.
    pub scope: Scope,
}

/// What a [`Collective`] computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CollectiveKind {
    /// `[values.., lane]`: the values of a lane of the subgroup, which is a `u32` below the width.
    Shuffle,
    /// `[condition]`: a `u64` with a bit for each lane of the subgroup.
    Ballot,
    /// `[values..]`: those of all the threads, combined in any fixed order.
    Reduce(Rmw),
    /// `[values..]`: those of the block's first thread.
    First,
    /// `[values..]`: the sums over the block's earlier threads, and this one if `inclusive`.
    Scan {
        /// Whether a thread's own value counts.
        inclusive: bool,
    },
}

/// The threads that a [`Collective`] spans.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    /// Each subgroup of this width. No memory is ordered.
    Subgroup(u32),
    /// The block, for which it is also a barrier. A GPU goes through these shared `u64`s.
    Block(Buffer),
}

impl Collective {
    /// The narrowest subgroup of any GPU. Scratch is sized for it, so is the same on every device.
    pub(crate) const NARROWEST: u64 = 32;

    /// Whether every thread of the block gets the same results.
    pub(crate) fn is_uniform(&self) -> bool {
        self.is_barrier() && !matches!(self.kind, CollectiveKind::Scan { .. })
    }

    /// Whether it orders the block's memory.
    pub(crate) fn is_barrier(&self) -> bool {
        matches!(self.scope, Scope::Block(_))
    }

    /// How many consecutive threads, of a block of `dim`, act together.
    pub(crate) fn span(&self, dim: u64) -> u64 {
        match self.scope {
            Scope::Subgroup(width) => width.into(),
            Scope::Block(_) => dim,
        }
    }
}
