//! A kernel as it is interpreted. Names, types and modifiers are all resolved at load.

use std::ops::Range;

use crate::memory::Space;

/// An index into a thread's values: registers, special registers and constants alike. Each value is
/// zero above the width of its register.
pub type Slot = usize;

/// These take the first slots, in this order.
pub const SPECIAL_REGISTERS: [&str; 18] = [
    "%tid.x",
    "%tid.y",
    "%tid.z",
    "%ntid.x",
    "%ntid.y",
    "%ntid.z",
    "%ctaid.x",
    "%ctaid.y",
    "%ctaid.z",
    "%nctaid.x",
    "%nctaid.y",
    "%nctaid.z",
    "%laneid",
    "%lanemask_eq",
    "%lanemask_lt",
    "%lanemask_le",
    "%lanemask_gt",
    "%lanemask_ge",
];
pub const LANE: Slot = 12;

#[derive(Default)]
pub struct Kernel {
    pub name: String,
    /// Where each parameter lies in the parameter space.
    pub params: Vec<Range<usize>>,
    pub max_threads: Option<u64>,
    pub local_bytes: usize,
    /// What each slot holds when a thread starts.
    pub slots: Vec<u64>,
    pub code: Vec<Instruction>,
    /// The line of PTX that each instruction came from.
    pub lines: Vec<usize>,
    /// The instruction at each label.
    pub labels: Vec<usize>,
}

pub type Computation = Box<dyn Fn(&mut [u64]) + Send>;

pub enum Instruction {
    /// Anything that touches only slots.
    Compute(Computation),
    Branch {
        predicate: Slot,
        when: bool,
        label: usize,
    },
    Switch {
        index: Slot,
        labels: Box<[usize]>,
    },
    Load(Box<Transfer>),
    Store(Box<Transfer>),
    Atomic(Box<Atomic>),
    Barrier(Option<Box<Reduction>>),
    Warp(Box<WarpOperation>),
    SetCondition {
        condition: Slot,
        value: Slot,
    },
    Exit,
    Trap,
}

pub struct Address {
    /// `None` if it is generic.
    pub space: Option<Space>,
    pub base: Slot,
    pub offset: u64,
    /// The sum wraps at the width of the base.
    pub mask: u64,
}

pub struct Transfer {
    pub address: Address,
    /// The bytes of one element.
    pub size: usize,
    pub signed: bool,
    pub non_coherent: bool,
    /// The slot of each element with the mask of its register, or `None` if it is left out.
    pub elements: Vec<Option<(Slot, u64)>>,
}

/// Makes the new value from the old one, two operands, and the space that it is in.
pub type Update = Box<dyn Fn(u64, [u64; 2], Space) -> u64 + Send>;

pub struct Atomic {
    pub address: Address,
    pub size: usize,
    /// The first element of a vector is aligned to the whole.
    pub alignment: usize,
    pub old: Slot,
    pub operands: [Slot; 2],
    pub update: Update,
}

pub struct Reduction {
    pub result: Slot,
    pub predicate: Slot,
    /// Makes the result from the number of true predicates and the number of threads.
    pub reduce: fn(u64, u64) -> u64,
}

pub struct WarpOperation {
    pub mask: Slot,
    pub exchange: Exchange,
}

pub enum Exchange {
    Nothing,
    Shuffle {
        mode: Shuffle,
        result: Slot,
        in_range: Slot,
        value: Slot,
        lane: Slot,
        bounds: Slot,
    },
    Reduce {
        result: Slot,
        value: Slot,
        combine: Update,
    },
    /// `tally` makes the result from the ballot and the mask.
    Vote {
        result: Slot,
        predicate: Slot,
        tally: fn(u64, u64) -> u64,
    },
}

#[derive(Clone, Copy)]
pub enum Shuffle {
    Up,
    Down,
    Butterfly,
    Index,
}
