//! Replaces each call of a maths function by the function's body.
//!
//! Lowering leaves `x.sin()` as one statement, `%y: f32 = call sin %x`. That keeps its output short enough to read,
//! and lets a pass that comes before this one treat a sine as a sine. The passes after it see only arithmetic.
//!
//! A function has no effect but its results, so its body can stand wherever its call did. The statements take the line
//! of the call, as the lines of the maths library would mean nothing to its user.

use super::Outcome;
use crate::builder::{Builder, Rewrite};
use crate::{Function, KernelIr, Loc, Op, Stmt, Value};

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    let functions = std::mem::take(&mut kernel.module.functions);
    Ok((!functions.is_empty()).then(|| kernel.rewritten(&mut Expand { functions: &functions, call: None })))
}

struct Expand<'a> {
    functions: &'a [Function],
    /// The line of the call that is being expanded.
    call: Option<Loc>,
}

impl Rewrite for Expand<'_> {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        b.loc = self.call.unwrap_or(stmt.loc);
        let Op::Call(callee) = stmt.op else { return b.copy_stmt(self, stmt, args) };
        let mut inner = Expand { functions: self.functions, call: Some(b.loc) };
        b.inline(&mut inner, &self.functions[callee.0 as usize].body, args)
    }
}
