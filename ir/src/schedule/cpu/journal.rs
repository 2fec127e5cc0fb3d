//! The layout of a *journal*, in which a CPU thread lists updates of floats that are to take effect later, in order.
//!
//! A journal is an array of `u64`s. Each entry has two words: a place, and then the bits of the operand. The place is
//! the scalar's offset in its array, with the number of the [`Scatter::target`] in the bits from [`TARGET_SHIFT`] up.

use super::Scatter;
use crate::builder::Builder;
use crate::schedule::{Launch, Stage};
use crate::{LaunchParam, Loc, Module, Pure};

/// The word that holds the position of the next entry.
pub const NEXT: usize = 0;
/// The word that holds the position at which the journal is full.
pub const END: usize = 1;
/// The word that holds an `extern "C"` function. A stage calls it with the journal's address when the journal is full,
/// and it must empty the journal.
pub const WHEN_FULL: usize = 2;
/// A word for that function's own use.
pub const CONTEXT: usize = 3;
/// The position of the first entry.
pub const ENTRIES: usize = 4;
/// The words of an entry.
pub const ENTRY_WORDS: usize = 2;
/// The bits of a place that hold the offset.
pub const TARGET_SHIFT: u32 = 46;

/// Builds the stage that applies a journal's updates to the arrays of `scatters`, and empties the journal.
pub(super) fn replay(module: &mut Module, scatters: &[&Scatter], loc: Loc) -> Stage {
    let mut builder = Builder::new(module, loc);
    let b = &mut builder;
    let journal = b.add_words("journal", LaunchParam::JOURNAL);
    let [at_next, first] = [NEXT, ENTRIES].map(|word| b.constant(word as u64));
    let next = b.load(journal, &[at_next]);
    b.store(journal, &[at_next], first);
    let words = b.sub(next, first);
    let entries = b.with(Pure::Div, words, ENTRY_WORDS as u64);
    b.for_each(entries, |b, entry| {
        let start = b.with(Pure::Mul, entry, ENTRY_WORDS as u64);
        let [place, bits] = [ENTRIES, ENTRIES + 1].map(|word| {
            let at = b.with(Pure::Add, start, word as u64);
            b.load(journal, &[at])
        });
        let offset = b.with(Pure::And, place, (1u64 << TARGET_SHIFT) - 1);
        let target = b.with(Pure::Shr, place, TARGET_SHIFT);
        for scatter in scatters {
            let ty = scatter.identity.ty();
            let is_own =
                if scatters.len() == 1 { b.constant(true) } else { b.with(Pure::Eq, target, scatter.target.0) };
            b.when(is_own, |b| {
                let bits = b.cast(bits, ty.unsigned());
                let operand = b.pure(Pure::Bitcast(ty), &[bits]);
                b.modify(scatter.buffer, &[offset], scatter.op, operand);
            });
        }
    });
    Stage { launch: Launch::Replay, ..Stage::once(builder.finish(), 1) }
}
