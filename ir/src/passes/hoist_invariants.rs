//! Moves a branch that only computes out of a loop, if it gives the same in every iteration.
//!
//! ```text
//! for k in 0..points {                        if points > 0 {
//!     let yaw = yaws[env];                        let (sin, cos) = yaws[env].sin_cos();
//!     let (sin, cos) = yaw.sin_cos();    →        for k in 0..points { .. }
//!     ..                                      }
//! }
//! ```
//!
//! LLVM moves invariant arithmetic by itself, but not a branch, and `sin` has one for huge angles. The loads and checks that
//! the branch needs move with it. Those must come before any other check or effect of an iteration, so the first iteration
//! would have made them, and in the same order.

use rustc_hash::FxHashSet;

use super::Outcome;
use crate::builder::{Builder, Rewrite};
use crate::{KernelIr, Module, Op, Pure, Region, Stmt, Storage, Value};

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    let acts = kernel.body.any(&|stmt| !invariants(&kernel.module, stmt).is_empty());
    Ok(acts.then(|| kernel.rewritten(&mut Hoist { moved: FxHashSet::default() })))
}

/// Returns whether a statement is an `if` with no effect.
fn is_pure_branch(stmt: &Stmt) -> bool {
    matches!(stmt.op, Op::If) && stmt.regions.iter().all(Region::only_computes)
}

/// Returns the statements to move out of a loop, in order. There are none unless one is a branch.
fn invariants<'s>(module: &Module, stmt: &'s Stmt) -> Vec<&'s Stmt> {
    let (Op::For | Op::Lanes(_), [body]) = (&stmt.op, &stmt.regions[..]) else { return Vec::new() };
    if !body.stmts.iter().any(is_pure_branch) {
        return Vec::new();
    }
    let mut written = FxHashSet::default();
    body.walk(&mut |own| written.extend(own.op.written().map(|buffer| module.buffer(buffer).base())));
    let is_unchanged = |buffer| match module.buffer(buffer).storage {
        Storage::Array { base, .. } => !written.contains(&Some(base)),
        _ => matches!(module.buffer(buffer).storage, Storage::Table(_)),
    };
    let mut changing = FxHashSet::from_iter(body.params.iter().copied());
    let mut is_first = true;
    let mut found = Vec::new();
    for own in &body.stmts {
        let can_move = match own.op {
            Op::Pure(_) => true,
            Op::Load(buffer) => is_first && is_unchanged(buffer),
            Op::Check(_) => is_first,
            _ => is_pure_branch(own),
        };
        let mut moves = can_move;
        if can_move {
            own.uses(&mut |value| moves &= !changing.contains(&value));
        }
        if moves {
            found.push(own);
        } else {
            changing.extend(&own.results);
            is_first &= matches!(own.op, Op::Pure(_) | Op::Load(_)) || is_pure_branch(own);
        }
    }
    found.truncate(found.iter().rposition(|own| is_pure_branch(own)).map_or(0, |last| last + 1));
    found
}

struct Hoist {
    /// The statements that have been built ahead of their loops.
    moved: FxHashSet<*const Stmt>,
}

impl Rewrite for Hoist {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        if self.moved.remove(&std::ptr::from_ref(stmt)) {
            return b.new_values(&stmt.results);
        }
        let invariants = invariants(b, stmt);
        if invariants.is_empty() {
            return b.copy_stmt(self, stmt, args);
        }
        let (runs, unchanged) = match stmt.op {
            Op::For => (b.with(Pure::Ne, args[0], 0), &args[1..]),
            _ => (b.lt(args[0], args[1]), &[][..]),
        };
        b.branch(runs, &b.types(&stmt.results), |b, runs| {
            if !runs {
                return unchanged.to_vec();
            }
            invariants.iter().for_each(|own| b.inline_stmts(&mut (), std::slice::from_ref(own)));
            if !b.is_reachable() {
                return Vec::new();
            }
            self.moved.extend(invariants.iter().map(|&own| std::ptr::from_ref(own)));
            b.loc = stmt.loc;
            b.copy_stmt(self, stmt, args)
        })
    }
}
