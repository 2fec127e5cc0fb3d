//! Moves the checks out of simple serial loops in scalar CPU code, so that LLVM can vectorise those loops.
//! It does so too where a loop keeps storing one element, which LLVM can then hold in a register.
//! On a GPU it does so for any innermost loop, which can then be unrolled, so that its loads overlap.
//!
//! ```text
//! for j in 0..n {                       check min(n - 1, x.len()) < x.len()
//!     check j < x.len()          →      for j in 0..n { x[j] = 0.0 }
//!     x[j] = 0.0
//! }
//! ```
//!
//! Each index changes by a constant, so the first iteration that would fail can be worked out in advance. The checks are
//! made for that iteration, or for the last if none fails. The fault is then the very one that the loop would have had.

use super::Outcome;
use crate::analysis::{Divergence, Loops, Variation};
use crate::builder::{Builder, Rewrite};
use crate::{Def, FaultKind, Form, KernelIr, Module, Op, Pure, Stmt, Value};

/// The fewest constant iterations that are worth vectors.
const LEAST_TRIPS: u64 = 8;

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    // A faulted thread still makes its block's uniform loads, so the check of one must not come to depend on another's.
    let has_barriers = kernel.body.any(&|stmt| stmt.op.gathers_block());
    let mut pass = Hoist(match kernel.form {
        Form::Cpu if kernel.grid.inner_vectors => |module, stmt| is_simple(module, stmt) || accumulates(module, stmt),
        Form::Cpu => accumulates,
        _ if has_barriers => |module, stmt| countable_checks(module, stmt) == 1,
        _ => |module, stmt| countable_checks(module, stmt) > 0,
    });
    let acts = kernel.body.any(&|stmt| pass.0(&kernel.module, stmt));
    Ok(acts.then(|| kernel.rewritten(&mut pass)))
}

/// Returns whether a statement is a loop that LLVM is likely to vectorise.
pub(crate) fn vectorises(module: &Module, stmt: &Stmt) -> bool {
    !stmt.any(&|inner| matches!(inner.op, Op::Check(_))) && is_simple(module, stmt)
}

/// Returns whether a statement is a loop whose vectors would add floats in another order than its iterations do.
pub(crate) fn reorders_sum(module: &Module, stmt: &Stmt) -> bool {
    stmt.results.iter().any(|&sum| module.ty(sum).is_float()) && is_simple(module, stmt)
}

/// Returns whether a statement is a loop with no branch that only streams through memory and sums. Each of its checks
/// must compare a value that counts up with an invariant value.
pub(crate) fn is_simple(module: &Module, stmt: &Stmt) -> bool {
    let (Op::For, [body]) = (&stmt.op, &stmt.regions[..]) else { return false };
    let Some(next) = body.exit.yielded().filter(|_| body.stmts.iter().all(|inner| inner.regions.is_empty())) else {
        return false;
    };
    let sums = body.params[1..].iter().zip(next).all(|(&carried, &next)| {
        let op = if module.ty(next).is_float() { Pure::FastAdd } else { Pure::Add };
        match module.def(next) {
            Def::Pure(Pure::FastMulAdd, args) => args[2] == carried && !args[..2].contains(&carried),
            _ => module.operands(op, next).is_some_and(|(a, b)| (a == carried) != (b == carried)),
        }
    });
    if !sums || module.as_bits(stmt.args[0]).is_some_and(|trips| trips < LEAST_TRIPS) {
        return false;
    }
    let lanes = Divergence::in_lanes(module, body);
    let counts = |value| lanes.of(value) == Variation::Affine(Some(1));
    let loops = Loops::of_loop(stmt, &[]);
    let streams = body.stmts.iter().all(|inner| match inner.op {
        Op::Pure(_) => true,
        Op::Load(_) => counts(inner.args[0]) || lanes.is_uniform(inner.args[0]),
        Op::Store(_) => counts(inner.args[1]),
        Op::Check(_) => step_of_check(module, &lanes, &loops, inner) == Some(1),
        _ => false,
    });
    streams && body.any(&|inner| inner.op.access().is_some() && counts(inner.index()[0]))
}

/// Returns the number of checks in an innermost loop, if every iteration makes them all, and each compares a value that
/// counts up or down with an invariant value. For any other statement it returns 0.
fn countable_checks(module: &Module, stmt: &Stmt) -> usize {
    let (Op::For, [body]) = (&stmt.op, &stmt.regions[..]) else { return 0 };
    let is_other = |inner: &Stmt| {
        !matches!(inner.op, Op::Pure(_) | Op::Load(_) | Op::Store(_) | Op::Assume | Op::Cold | Op::If | Op::Block(_))
    };
    let is_check = |inner: &&Stmt| matches!(inner.op, Op::Check(_));
    let is_plain = body.stmts.iter().all(|inner| is_check(&inner) || !inner.any(&is_other));
    let checks = || body.stmts.iter().filter(is_check);
    if !is_plain || checks().next().is_none() || body.exit.yielded().is_none() || !stmt.escapes().is_empty() {
        return 0;
    }
    let lanes = Divergence::in_lanes(module, body);
    let loops = Loops::of_loop(stmt, &[]);
    if checks().all(|check| step_of_check(module, &lanes, &loops, check).is_some()) { checks().count() } else { 0 }
}

/// Returns whether a loop's checks can be hoisted, and it stores the same element in every iteration.
fn accumulates(module: &Module, stmt: &Stmt) -> bool {
    countable_checks(module, stmt) > 0 && {
        let loops = Loops::of_loop(stmt, &[]);
        stmt.any(&|inner| matches!(inner.op, Op::Store(_)) && loops.is_invariant(inner.index()[0]))
    }
}

/// Returns how much the index of a check grows in each iteration, if its first failure can be worked out from that.
fn step_of_check(module: &Module, lanes: &Divergence, loops: &Loops, check: &Stmt) -> Option<i64> {
    loops.counters_of_all(module, &check.args)?;
    let (at, end) = module.operands(Pure::Lt, check.args[0])?;
    let Variation::Affine(Some(step @ (-1 | 1..))) = lanes.of(at) else { return None };
    // A longer step could jump over the end and wrap, unless the end is far from 2⁶⁴, as an extent is.
    let Op::Check(site) = check.op else { return None };
    let cannot_wrap =
        step.abs() == 1 || (step < 1 << 32 && matches!(module.sites[site.0 as usize].kind, FaultKind::Bounds { .. }));
    (lanes.is_uniform(end) && module.ty(at).is_unsigned() && cannot_wrap).then_some(step)
}

/// Returns how many iterations pass the check `index < end` before one fails it, if `index` grows by `step` in each.
fn passing_iterations(b: &mut Builder, index: Value, step: i64, end: Value) -> Value {
    if step < 0 {
        let starts_inside = b.lt(index, end);
        let down_to_zero = b.with(Pure::Add, index, 1);
        return b.select(starts_inside, down_to_zero, b.zero);
    }
    let step = b.constant(step.unsigned_abs());
    let first = b.min(index, end);
    let room = b.sub(end, first);
    b.div_ceil(room, step)
}

/// Hoists the checks of the loops that pass its test.
struct Hoist(fn(&Module, &Stmt) -> bool);

impl Rewrite for Hoist {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        if !self.0(b, stmt) {
            return b.copy_stmt(self, stmt, args);
        }
        let body = &stmt.regions[0];
        let lanes = Divergence::in_lanes(b, body);
        let runs = b.with(Pure::Ne, args[0], 0);
        // The checks are made for the first iteration that fails one, or else for the last.
        b.when(runs, |b| {
            let at = |counter| [&[counter], &args[1..]].concat();
            b.inline(&mut Part::Arithmetic, body, &at(b.zero));
            let mut decisive = b.with(Pure::Sub, args[0], 1);
            for check in body.stmts.iter().filter(|inner| matches!(inner.op, Op::Check(_))) {
                let Some((index, end)) = b.operands(Pure::Lt, check.args[0]) else { continue };
                let Variation::Affine(Some(step)) = lanes.of(index) else { continue };
                let index = b.new_value(index);
                let end = b.new_value(end);
                let passing = passing_iterations(b, index, step, end);
                decisive = b.min(decisive, passing);
            }
            b.inline(&mut Part::Checks, body, &at(decisive));
        });
        b.loc = stmt.loc;
        b.copy_stmt(&mut Part::Work, stmt, args)
    }
}

/// The part of a simple loop's body that a rewrite copies.
enum Part {
    /// Only the arithmetic.
    Arithmetic,
    /// The arithmetic and the checks.
    Checks,
    /// Everything but the checks.
    Work,
}

impl Rewrite for Part {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        match (&stmt.op, &*self) {
            (Op::Check(_), Self::Arithmetic | Self::Work) | (Op::Assume, Self::Arithmetic | Self::Checks) => Vec::new(),
            (Op::Load(_) | Op::Store(_), Self::Arithmetic | Self::Checks) => b.zeros(&b.types(&stmt.results)),
            _ => b.copy_stmt(self, stmt, args),
        }
    }
}
