//! Brings accesses to neighbouring scalars together, by moving them below the checks that stand between them.
//!
//! A check is a branch, and a GPU's back end makes one wide access only of accesses that no branch separates.
//!
//! ```text
//! check 4 * i < n                          check 4 * i < n
//! load x[4 * i]                            check 4 * i + 1 < n
//! check 4 * i + 1 < n            →         load x[4 * i]
//! load x[4 * i + 1]                        load x[4 * i + 1]
//! ```
//!
//! The accesses keep their order, and so do the checks. An access only moves down, so it still follows its own check. A
//! store may now be left out because a later check fails, but after a fault the arrays' contents are unspecified.

use rustc_hash::FxHashSet;

use super::Outcome;
use crate::analysis::affine;
use crate::{Buffer, KernelIr, Module, Op, Region, Stmt, Storage, Value, limits};

/// The most statements that are searched for a neighbour. It bounds the time of the pass.
const WINDOW: usize = 128;

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    gather(&kernel.module, &mut kernel.body);
    Ok(None)
}

fn gather(module: &Module, region: &mut Region) {
    for at in 0..region.stmts.len() {
        region.stmts[at].regions.iter_mut().for_each(|inner| gather(module, inner));
        let (earlier, [access, ..]) = region.stmts.split_at_mut(at) else { continue };
        let Some(place) = Place::of(module, access) else { continue };
        let can_move =
            |stmt: &&Stmt| matches!(stmt.op, Op::Pure(_) | Op::Load(_) | Op::Store(_) | Op::Check(_) | Op::Assume);
        let is_neighbour = |stmt: &Stmt| Place::of(module, stmt).is_some_and(|other| other.is_beside(&place));
        let window = earlier.iter().rev().take(WINDOW).take_while(can_move).count();
        if let Some(first) = (at - window..at).find(|&other| is_neighbour(&earlier[other])) {
            sink_accesses(&mut earlier[first..]);
        }
    }
}

/// Where a plain load or store reaches global or shared memory.
struct Place {
    /// All that two neighbours have in common: the buffer, the direction and the root of the offset.
    origin: (Buffer, bool, Value),
    /// The bytes that are added to the root.
    displacement: i64,
}

impl Place {
    fn of(module: &Module, stmt: &Stmt) -> Option<Self> {
        let (Op::Load(buffer) | Op::Store(buffer)) = stmt.op else { return None };
        let data = module.buffer(buffer);
        let (root, scalars) = affine::displaced(module, stmt.index()[0]);
        matches!(data.storage, Storage::Array { .. } | Storage::Shared(_)).then(|| Self {
            origin: (buffer, stmt.op.written().is_some(), root),
            displacement: scalars.wrapping_mul(data.ty.bytes().cast_signed()),
        })
    }

    /// Returns whether one wide access could hold both places.
    fn is_beside(&self, other: &Self) -> bool {
        let wide = |place: &Self| place.displacement.div_euclid(limits::WIDE_BYTES.cast_signed());
        self.origin == other.origin && wide(self) == wide(other)
    }
}

/// Moves the accesses, and what is computed from them, below all the checks. It does nothing if a check needs a load.
fn sink_accesses(stmts: &mut [Stmt]) {
    let Some(last_check) = stmts.iter().rposition(|stmt| matches!(stmt.op, Op::Check(_))) else { return };
    let stmts = &mut stmts[..=last_check];
    let mut sunk = FxHashSet::default();
    let sinks =
        |stmt: &Stmt, sunk: &FxHashSet<_>| stmt.op.access().is_some() || stmt.args.iter().any(|arg| sunk.contains(arg));
    for stmt in &*stmts {
        if sinks(stmt, &sunk) {
            if matches!(stmt.op, Op::Check(_)) {
                return;
            }
            sunk.extend(stmt.results.iter().copied());
        }
    }
    stmts.sort_by_key(|stmt| sinks(stmt, &sunk));
}
