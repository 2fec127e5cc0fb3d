//! Bounds the entries of an iteration's log from the counts of its loops, so that the log need not be measured.

use rustc_hash::FxHashMap;

use super::Plan;
use crate::autodiff::formula::Formula;
use crate::autodiff::structure::SerialLoop;
use crate::builder::Builder;
use crate::{Def, Module, Pure, Region, Scalar, Stmt, Value};

/// A bound on the entries that stands for "too many to be of use".
const UNBOUNDED: u64 = 1 << 31;

/// Returns a value that the entries of one iteration do not exceed, if the host can compute one.
pub(in crate::autodiff) fn most_entries(module: &mut Module, plan: &Plan, primal: &Region) -> Option<Value> {
    let mut bounds = Bounds { b: Builder::new(module, Default::default()), plan, counters: FxHashMap::default() };
    let most = bounds.entries(&primal.stmts, false)?;
    (bounds.b.as_bits(most) != Some(UNBOUNDED)).then_some(most)
}

/// Builds upper bounds, which stop growing at [`UNBOUNDED`]. The statements that it builds are thrown away.
struct Bounds<'a, 'm> {
    b: Builder<'m>,
    plan: &'a Plan,
    /// The number of rounds of the loop that each counter belongs to.
    counters: FxHashMap<Value, Value>,
}

impl Bounds<'_, '_> {
    fn capped(&mut self, op: Pure, operands: [Value; 2]) -> Value {
        let result = self.b.pure(op, &operands);
        self.b.with(Pure::Min, result, UNBOUNDED)
    }

    fn entries(&mut self, stmts: &[Stmt], is_in_loop: bool) -> Option<Value> {
        let own = if is_in_loop { stmts.iter().filter(|stmt| self.plan.logs(stmt)).count() } else { 0 };
        let mut total = self.b.constant(own as u64);
        for stmt in stmts.iter().filter(|stmt| stmt.any(&|inner| self.plan.logs(inner))) {
            if let Some(serial) = SerialLoop::of(&self.b, stmt) {
                let rounds = self.upper(serial.count?, 16)?;
                self.counters.extend(serial.counter.map(|counter| (counter, rounds)));
                let each = self.entries(serial.body, true)?;
                let all = self.capped(Pure::Mul, [rounds, each]);
                total = self.capped(Pure::Add, [total, all]);
                continue;
            }
            for region in &stmt.regions {
                let inner = self.entries(&region.stmts, is_in_loop)?;
                total = self.capped(Pure::Add, [total, inner]);
            }
        }
        Some(total)
    }

    /// Returns a bound on a count, by following it for at most `depth` operations. A difference is taken not to wrap. If
    /// it does, the log's own bounds check finds that.
    fn upper(&mut self, value: Value, depth: u32) -> Option<Value> {
        if !self.b.ty(value).is_unsigned() {
            return None;
        }
        if Formula::of(&self.b, value).is_some() {
            let wide = self.b.cast(value, Scalar::U64);
            return Some(self.b.with(Pure::Min, wide, UNBOUNDED));
        }
        let Def::Pure(op, args) = self.b.def(value).clone() else { return self.counters.get(&value).copied() };
        let depth = depth.checked_sub(1)?;
        let mut upper = |k: usize| self.upper(args[k], depth);
        let (op, operands) = match op {
            Pure::Add | Pure::Mul | Pure::Max => (op, [upper(0)?, upper(1)?]),
            Pure::Select => (Pure::Max, [upper(1)?, upper(2)?]),
            Pure::Min | Pure::AtMost | Pure::And => return upper(1).or_else(|| upper(0)),
            Pure::Rem => return upper(1),
            Pure::Cast(_) if self.b.ty(args[0]) == Scalar::Bool => return Some(self.b.constant(1u64)),
            Pure::Sub | Pure::Div | Pure::Shr | Pure::Cast(_) => return self.upper(args[0], depth),
            _ => return None,
        };
        Some(self.capped(op, operands))
    }
}
