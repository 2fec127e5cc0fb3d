//! Bounds-check elimination. It removes a check that cannot fail, and moves a check that cannot change out of its loop.
//!
//! ```text
//! for j in 0..x.len() {                 if x.len() != 0 {
//!     check j < x.len()                     check k < y.len()
//!     check k < y.len()          →          for j in 0..x.len() { x[j] = y[k] }
//!     x[j] = y[k]                       }
//! }
//! ```
//!
//! The first check goes, because the [`Conditions`] around it prove it. The second is invariant, and the first
//! iteration is certain to reach it. So it is made once, ahead of the loop, unless the loop does not run at all.
//!
//! A check that has moved can fault before stores that used to come first. That is allowed, as a fault leaves the
//! arrays unspecified. It never moves ahead of a print, or of a break that could have skipped it.
//!
//! An iteration must report its first fault. So the checks that come before a moved check are made ahead of the loop too,
//! for the first iteration. If one of those depends on a load, the invariant check stays in the loop.

use rustc_hash::FxHashSet;

use super::Outcome;
use super::conditional::Conditional;
use crate::analysis::{Conditions, Loops};
use crate::builder::{Builder, Rewrite, rewrite};
use crate::{KernelIr, Module, Op, Pure, Region, Stmt, Value};

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    Ok(Some(eliminate(&mut kernel.module, &kernel.body)))
}

/// Runs the pass on a region that takes and yields nothing.
pub(crate) fn eliminate(module: &mut Module, body: &Region) -> Region {
    rewrite(module, body, &mut Eliminate { loops: Loops::new(body), conditions: Conditions::default() })
}

struct Eliminate {
    loops: Loops,
    conditions: Conditions,
}

impl Conditional for Eliminate {
    fn conditions(&mut self) -> &mut Conditions {
        &mut self.conditions
    }
}

impl Rewrite for Eliminate {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        let early = if let Op::For = stmt.op { self.invariant_checks(b, stmt) } else { Vec::new() };
        if early.is_empty() {
            return self.copy(b, stmt, args);
        }
        // The first iteration's checks go ahead of the loop, which makes the same checks inside it redundant.
        let runs = b.with(Pure::Ne, args[0], 0);
        let runs = self.conditions.truth(runs).map_or(runs, |truth| b.constant(truth));
        let types = b.types(&stmt.results);
        self.branch(b, runs, &types, |this, b, runs| {
            if !runs {
                return args[1..].to_vec();
            }
            let first = [&[b.zero], &args[1..]].concat();
            b.replace(&stmt.regions[0].params, &first);
            b.inline_stmts(this, &early);
            b.loc = stmt.loc;
            this.copy(b, stmt, args)
        })
    }
}

impl Eliminate {
    /// Returns the invariant checks that every iteration starts with, and the pure statements and checks before them.
    fn invariant_checks(&self, module: &Module, for_loop: &Stmt) -> Vec<Stmt> {
        let body = &for_loop.regions[0];
        let in_range = Some((body.params[0], for_loop.args[0]));
        // A check's details may differ between iterations, but they must be known before the first.
        let mut unknown = FxHashSet::<Value>::default();
        let mut early = Vec::new();
        let mut needed = 0;
        for stmt in &body.stmts {
            let is_known = !stmt.args.iter().any(|arg| unknown.contains(arg));
            match stmt.op {
                Op::Pure(_) if is_known => early.push(stmt.clone()),
                Op::Check(_) if module.operands(Pure::Lt, stmt.args[0]) == in_range => {}
                Op::Check(_) if is_known => {
                    early.push(stmt.clone());
                    if !self.loops.changes_in(stmt.args[0], body) {
                        needed = early.len();
                    }
                }
                _ if stmt.any(&|inner| matches!(inner.op, Op::Check(_))) => break,
                _ if !stmt.escapes().is_empty() || module.can_print(stmt) => break,
                _ => unknown.extend(&stmt.results),
            }
        }
        early.truncate(needed);
        early
    }
}
