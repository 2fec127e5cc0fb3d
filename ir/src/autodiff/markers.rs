//! Reads and removes the markers by which code steers its derivative: `detach`, `follow` and `probe`.
//!
//! A `follow` or a `probe` belongs to the derivative of one level. To any other derivative, a `follow` is just its first
//! operand. A `detach` holds for every level, so it stays until the outermost derivative has been taken.

use crate::builder::{Builder, Rewrite, rewrite};
use crate::{Module, Op, Pure, Region, Stmt, Value};

/// Returns whether a `follow` or a `probe` with these operands belongs to `level`.
pub(super) fn is_of_level(module: &Module, args: &[Value], level: u8) -> bool {
    args.last().and_then(|&own| module.as_const(own)).is_some_and(|own| own.as_float() == f64::from(level))
}

/// Returns `region` without the markers that only the derivative of `level` needs. Its probes give 0.
pub(super) fn remove(module: &mut Module, region: &Region, level: u8) -> Region {
    rewrite(module, region, &mut Remove(level))
}

struct Remove(u8);

impl Rewrite for Remove {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        match stmt.op {
            Op::Pure(Pure::Detach) if self.0 == 0 => vec![args[0]],
            Op::Pure(Pure::Follow) if is_of_level(b, args, self.0) => vec![args[0]],
            Op::Pure(Pure::Probe) if is_of_level(b, args, self.0) => b.zeros(&b.types(&stmt.results)),
            _ => b.copy_stmt(self, stmt, args),
        }
    }
}
