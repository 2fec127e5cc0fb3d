//! Replaces each call of a maths function by the function's body.
//!
//! Lowering leaves `x.sin()` as one statement, `%y: f32 = call sin %x`. That keeps its output short enough to read,
//! and lets a pass that comes before this one treat a sine as a sine. The passes after it see only arithmetic.
//!
//! A function has no effect but its results, so its body can stand wherever its call did. The statements take the line
//! of the call, as the lines of the maths library would mean nothing to its user. A call that repeats an earlier one
//! gets the earlier results. Derivatives make many such calls, as that of a sine is a cosine.

use rustc_hash::FxHashMap;

use super::Outcome;
use crate::builder::{Builder, Rewrite};
use crate::{Callee, Function, KernelIr, Loc, Op, Region, Stmt, Value};

/// The earlier results that stand for those of a call.
type Repeats = FxHashMap<*const Stmt, Vec<Value>>;

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    let functions = std::mem::take(&mut kernel.module.functions);
    let mut repeats = Repeats::default();
    find_repeats(&kernel.body, &mut FxHashMap::default(), &mut repeats);
    let mut pass = Expand { functions: &functions, repeats: &repeats, call: None };
    Ok((!functions.is_empty()).then(|| kernel.rewritten(&mut pass)))
}

/// Finds the calls of `region` that repeat an earlier one. `made` has the results of the calls that are visible.
fn find_repeats<'a>(region: &'a Region, made: &mut FxHashMap<(Callee, &'a [Value]), &'a [Value]>, found: &mut Repeats) {
    let mut own = Vec::new();
    for stmt in &region.stmts {
        stmt.regions.iter().for_each(|inner| find_repeats(inner, made, found));
        let Op::Call(callee) = stmt.op else { continue };
        let call = (callee, &stmt.args[..]);
        if let Some(results) = made.get(&call) {
            found.insert(stmt, results.to_vec());
        } else {
            made.insert(call, &stmt.results);
            own.push(call);
        }
    }
    own.iter().for_each(|call| _ = made.remove(call));
}

struct Expand<'a> {
    functions: &'a [Function],
    repeats: &'a Repeats,
    /// The line of the call that is being expanded.
    call: Option<Loc>,
}

impl Rewrite for Expand<'_> {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        b.loc = self.call.unwrap_or(stmt.loc);
        let Op::Call(callee) = stmt.op else { return b.copy_stmt(self, stmt, args) };
        if let Some(results) = self.repeats.get(&std::ptr::from_ref(stmt)) {
            return b.new_values(results);
        }
        let mut inner = Expand { call: Some(b.loc), ..*self };
        b.inline(&mut inner, &self.functions[callee.0 as usize].body, args)
    }
}
