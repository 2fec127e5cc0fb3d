//! The small kernels that the runtime launches for itself on a GPU. Most of them stop the work that is queued behind a
//! fault.

/// The name of the kernel that takes an address and [`CARRIED_WORDS`] `u64`s, and stores them there. A module has it if a
/// stage has more parameters than a driver takes.
pub const CARRIER: &str = "carry_arguments";
/// How many words one launch of the [`CARRIER`] stores. It leaves room for a driver's own parameters.
pub const CARRIED_WORDS: usize = 448;

/// One of the runtime's own kernels. Every parameter is a `u64`.
#[derive(Clone, Copy, Debug)]
pub enum Builtin {
    /// `(record, to, from, vectors, bytes, threads)` copies `bytes` unless the record has a fault. The first
    /// `vectors` pieces of 16 bytes must be aligned. `threads` counts the threads of the whole grid.
    Copy,
    /// `(record, to, from, run_bytes, bytes, to_stride, from_stride, threads)` copies `bytes` in runs of `run_bytes`,
    /// unless the record has a fault. A stride is the distance from the start of one run to the start of the next.
    CopyRuns,
    /// `(record)` makes a fault in the record stop even a stage that has the same sequence number.
    Seal,
    /// `(record, flag)` does what `Seal` does. If the byte at `flag` is 0, it also stops every stage until `Resume`.
    Pause,
    /// `(record, flag)` undoes the `Pause` that had the same `flag`.
    Resume,
    /// `(record, other, before, words)` copies the record `other` to `record`, if `record` is empty and `other` has a
    /// fault whose sequence number is less than `before`.
    Inherit,
    /// `(record, sequence number)` empties the record if it has inherited the fault with that sequence number.
    Disown,
    /// `(to, words..)` stores its [`Builtin::STORED_WORDS`] words at an address. It alone takes no record.
    Store,
}

impl Builtin {
    /// Every built-in kernel, in the order of their discriminants.
    pub const ALL: [Self; 8] =
        [Self::Copy, Self::CopyRuns, Self::Seal, Self::Pause, Self::Resume, Self::Inherit, Self::Disown, Self::Store];
    /// How many words one launch of [`Builtin::Store`] stores.
    pub const STORED_WORDS: usize = 64;

    /// Returns the name of the kernel's function.
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Copy => "quadrille_copy",
            Self::CopyRuns => "quadrille_copy_runs",
            Self::Seal => "quadrille_seal",
            Self::Pause => "quadrille_pause",
            Self::Resume => "quadrille_resume",
            Self::Inherit => "quadrille_inherit",
            Self::Disown => "quadrille_disown",
            Self::Store => "quadrille_store",
        }
    }

    /// Returns the number of threads in each of the kernel's blocks.
    pub fn threads(self) -> u32 {
        if let Self::Copy | Self::CopyRuns = self { 128 } else { 1 }
    }
}
