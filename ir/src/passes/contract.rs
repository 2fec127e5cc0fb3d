//! Contraction. It joins a fast multiplication with the fast addition that alone uses its product.
//!
//! ```text
//! %p: f32 = fast_mul %x, %dt
//! %r: f32 = fast_add %y, %p          →      %r: f32 = fast_mul_add %x, %dt, %y
//! ```
//!
//! LLVM could do this, but it would decide for each copy of a loop's body by itself. The last iterations of a loop would
//! then get other bits than the rest, and scalar code other bits than vectors. So the pass decides once, before the
//! scheduler makes any copy, and the CPU's back end computes each operation as it stands.

use rustc_hash::FxHashMap;

use super::Outcome;
use crate::builder::{Builder, Rewrite};
use crate::{Def, KernelIr, Module, Op, Pure, Stmt, Value};

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    if !kernel.body.any(&|stmt| matches!(stmt.op, Op::Pure(Pure::FastMul))) {
        return Ok(None);
    }
    let mut uses = FxHashMap::default();
    kernel.body.stmts.iter().for_each(|stmt| stmt.uses(&mut |value| *uses.entry(value).or_default() += 1));
    Ok(Some(kernel.rewritten(&mut Contract { uses })))
}

struct Contract {
    uses: FxHashMap<Value, u32>,
}

/// An old value that is added or subtracted.
#[derive(Clone, Copy)]
struct Term {
    value: Value,
    is_negated: bool,
}

impl Contract {
    /// Returns the factors of a term, if it is a product that has no other use. The first factor takes the sign.
    fn factors(&self, module: &Module, term: Term) -> Option<(Term, Value)> {
        match module.def(term.value) {
            _ if self.uses[&term.value] > 1 => None,
            Def::Pure(Pure::FastMul, args) => Some((Term { value: args[0], ..term }, args[1])),
            Def::Pure(Pure::Neg, args) => self.factors(module, Term { value: args[0], is_negated: !term.is_negated }),
            _ => None,
        }
    }
}

impl Rewrite for Contract {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        let Op::Pure(op @ (Pure::FastAdd | Pure::FastSub)) = stmt.op else { return b.copy_stmt(self, stmt, args) };
        let left = Term { value: stmt.args[0], is_negated: false };
        let right = Term { value: stmt.args[1], is_negated: op == Pure::FastSub };
        let split = |(product, rest)| Some((self.factors(b, product)?, rest));
        let Some(((first, second), rest)) = [(left, right), (right, left)].into_iter().find_map(split) else {
            return b.copy_stmt(self, stmt, args);
        };
        let [first, rest] = [first, rest].map(|Term { value, is_negated }| {
            let value = b.new_value(value);
            if is_negated { b.pure(Pure::Neg, &[value]) } else { value }
        });
        vec![b.pure(Pure::FastMulAdd, &[first, b.new_value(second), rest])]
    }
}
