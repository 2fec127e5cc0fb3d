//! Loads an integer variable once, where serial code and the parallel loops after it read the same value.
//!
//! A variable that a repeat changes stays in memory, so each use of it is a load. The analyses could then not see that
//! the two uses of `half` in `for i in 0..half { x[i] += x[i + half] }` are one number, and the loop would be checked
//! for races at run time.
//!
//! ```text
//! %count: u64 = load @half                    %count: u64 = load @half
//! parallel %count |%i: u64| {          →      parallel %count |%i: u64| {
//!   %half: u64 = load @half                     %other: u64 = add %i, %count
//!   %other: u64 = add %i, %half
//! ```
//!
//! A value is forgotten before any statement that may write its buffer. Only the loads that always run are remembered.

use rustc_hash::FxHashMap;

use super::Outcome;
use crate::builder::{Builder, Rewrite};
use crate::{Buffer, KernelIr, Op, Stmt, Storage, Value};

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    let has_repeat = kernel.body.stmts.iter().any(|stmt| matches!(stmt.op, Op::Repeat(_)));
    Ok(has_repeat.then(|| kernel.rewritten(&mut Reuse { loaded: FxHashMap::default(), always_runs: true })))
}

struct Reuse {
    /// What each scalar is known to hold, by its buffer and its offset.
    loaded: FxHashMap<Buffer, FxHashMap<u64, Value>>,
    /// Whether the code at hand is directly in the kernel's body or in a repeat.
    always_runs: bool,
}

impl Rewrite for Reuse {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        if let Op::Load(buffer) = stmt.op
            && b.buffer(buffer).storage == Storage::Local
            && b.buffer(buffer).ty.is_int()
            && let Some(offset) = b.fixed_offset(buffer, args)
        {
            let known = self.loaded.get(&buffer).and_then(|scalars| scalars.get(&offset)).copied();
            let value = known.unwrap_or_else(|| b.copy_stmt(self, stmt, args)[0]);
            if self.always_runs {
                self.loaded.entry(buffer).or_default().insert(offset, value);
            }
            return vec![value];
        }
        if !self.always_runs {
            return b.copy_stmt(self, stmt, args);
        }
        stmt.walk(&mut |inner| match inner.op {
            Op::Declare(buffer) => drop(self.loaded.remove(&buffer)),
            _ => drop(inner.op.written().and_then(|buffer| self.loaded.remove(&buffer))),
        });
        if let Op::Repeat(_) = stmt.op {
            return b.copy_stmt(&mut Self { loaded: self.loaded.clone(), always_runs: true }, stmt, args);
        }
        self.always_runs = false;
        let results = b.copy_stmt(self, stmt, args);
        self.always_runs = true;
        results
    }
}
