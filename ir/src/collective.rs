//! The operations that the threads of a block, or of each of its subgroups, do together.

use crate::{Buffer, Rmw};

/// An operation that every thread of a block must reach. It gives one result for each value that it takes, and treats
/// all the values in the same way. Missing threads contribute nothing.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Collective {
    /// The name of the function that the user called.
    pub name: &'static str,
    /// What it computes.
    pub kind: CollectiveKind,
    /// The threads that it spans.
    pub scope: Scope,
}

/// What a [`Collective`] computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CollectiveKind {
    /// `[values.., lane]`: the values that another lane of the subgroup holds. `lane` is a `u32` below the width.
    Shuffle,
    /// `[condition]`: a `u64` with a bit for each lane of the subgroup.
    Ballot,
    /// `[values..]`: the values of all the threads, combined in any fixed order.
    Reduce(Rmw),
    /// `[values..]`: the values of the block's first thread.
    First,
    /// `[values..]`: the sums over the block's earlier threads, and over this thread too if `inclusive`.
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
    /// The whole block, for which the collective is also a barrier. A GPU exchanges values through this buffer of
    /// shared `u64`s.
    Block(Buffer),
}

impl Collective {
    /// Returns whether every thread of the block gets the same results.
    pub(crate) fn is_uniform(&self) -> bool {
        self.is_barrier() && !matches!(self.kind, CollectiveKind::Scan { .. })
    }

    /// Returns whether the collective orders the block's memory.
    pub(crate) fn is_barrier(&self) -> bool {
        matches!(self.scope, Scope::Block(_))
    }

    /// Returns how many consecutive threads act together in a block of `dim` threads.
    pub(crate) fn span(&self, dim: u64) -> u64 {
        match self.scope {
            Scope::Subgroup(width) => width.into(),
            Scope::Block(_) => dim,
        }
    }
}
