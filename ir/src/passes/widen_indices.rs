//! Computes an index in 64 bits where the kernel takes it through 32, if that cannot change its value.
//!
//! ```text
//! (j as i32 - 1) as usize          →          j - 1
//! ```
//!
//! The second form is affine, so neighbouring lanes are known to reach neighbouring elements. The [`Ranges`] must show
//! that no step of the first form wraps. They mostly do, since the loops of a small launch have at most 2³⁰ iterations.

use rustc_hash::FxHashSet;

use super::Outcome;
use crate::analysis::{Divergence, Interval, Ranges, Variation};
use crate::builder::{Builder, Rewrite};
use crate::{Def, KernelIr, Module, Op, Pure, Scalar, Stmt, Value};

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    let module = &kernel.module;
    let ranges = std::cell::LazyCell::new(|| Ranges::new(kernel));
    let mut exact = FxHashSet::default();
    kernel.body.walk(&mut |stmt| {
        if matches!(stmt.op, Op::Lanes(_)) && stmt.any(&|inner| widens(module, inner)) {
            let lanes = Divergence::in_lanes(module, &stmt.regions[0]);
            stmt.walk(&mut |inner| {
                if is_exact(module, &ranges, &lanes, &exact, inner) {
                    exact.insert(inner.results[0]);
                }
            });
        }
    });
    let acts = kernel.body.any(&|stmt| widens(module, stmt) && exact.contains(&stmt.args[0]));
    Ok(acts.then(|| kernel.rewritten(&mut Widen { exact })))
}

/// Returns whether a statement casts an integer of 32 bits to 64.
fn widens(module: &Module, stmt: &Stmt) -> bool {
    matches!(stmt.op, Op::Pure(Pure::Cast(to)) if to.is_wide_int() && is_half(module.ty(stmt.args[0])))
}

fn is_half(ty: Scalar) -> bool {
    matches!(ty, Scalar::I32 | Scalar::U32)
}

/// Returns whether a statement computes an affine index in 32 bits, and does not wrap. `exact` holds the results of
/// the earlier statements that do so.
fn is_exact(module: &Module, ranges: &Ranges, lanes: &Divergence, exact: &FxHashSet<Value>, stmt: &Stmt) -> bool {
    let (&Op::Pure(op), &[result]) = (&stmt.op, &stmt.results[..]) else { return false };
    let fits = |interval: Interval| is_half(module.ty(result)) && interval.within(Interval::of_type(module.ty(result)));
    match (op, &stmt.args[..]) {
        (Pure::Cast(_), &[from]) => {
            (exact.contains(&from) || matches!(lanes.of(from), Variation::Affine(_))) && fits(ranges.of(from))
        }
        (Pure::Add | Pure::Sub | Pure::Mul, &[a, b]) => {
            let has_index = |(index, other)| exact.contains(&index) && lanes.is_uniform(other);
            [(a, b), (b, a)].into_iter().any(has_index) && fits(ranges.of(a).combined(op, ranges.of(b)))
        }
        _ => false,
    }
}

struct Widen {
    exact: FxHashSet<Value>,
}

impl Widen {
    /// Builds the old integer `value` as a `u64`, with its sign.
    fn wide(&self, b: &mut Builder, value: Value) -> Value {
        match b.def(value).clone() {
            Def::Pure(Pure::Cast(_), args) if self.exact.contains(&value) => self.wide(b, args[0]),
            Def::Pure(op, args) if self.exact.contains(&value) => {
                let args = [self.wide(b, args[0]), self.wide(b, args[1])];
                b.pure(op, &args)
            }
            _ => b.cast(b.new_value(value), Scalar::U64),
        }
    }
}

impl Rewrite for Widen {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        if !(widens(b, stmt) && self.exact.contains(&stmt.args[0])) {
            return b.copy_stmt(self, stmt, args);
        }
        let wide = self.wide(b, stmt.args[0]);
        vec![b.cast(wide, b.ty(stmt.results[0]))]
    }
}
