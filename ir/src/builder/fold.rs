//! Simplifies pure operations as they are built. No rule changes a result, so float arithmetic is folded only when all
//! its operands are constants.

use smallvec::SmallVec;

use super::Builder;
use crate::{Const, Def, Pure, Scalar, Value};

impl Builder<'_> {
    /// Returns a simpler value for `op` of `args`, if there is one. It may also move a constant operand to the right.
    pub(super) fn fold(&mut self, op: Pure, args: &mut [Value]) -> Option<Value> {
        let known: Option<SmallVec<[Const; 3]>> = args.iter().map(|&arg| self.as_const(arg)).collect();
        if let Some(known) = known {
            return Some(self.constant(op.eval(&known)));
        }
        match *args {
            [a] => self.fold_unary(op, a),
            [a, b] if !self.ty(a).is_float() => {
                use Pure::*;
                let commutes = matches!(op, Add | Mul | And | Or | Xor | Min | Max | Eq | Ne);
                if commutes && self.as_const(a).is_some() {
                    args.copy_from_slice(&[b, a]);
                }
                self.fold_binary(op, args[0], args[1])
            }
            [condition, a, b] if op == Pure::Select => self.fold_select(condition, a, b),
            _ => None,
        }
    }

    /// Returns whether a fast operation gave `value`. An update by such a value is fast too, which lets `sum += a * b`
    /// fuse.
    pub(super) fn is_fast(&self, value: Value) -> bool {
        match self.def(value) {
            Def::Pure(Pure::Neg, args) => self.is_fast(args[0]),
            Def::Pure(op, _) => op.exact() != *op,
            _ => false,
        }
    }

    fn fold_unary(&mut self, op: Pure, a: Value) -> Option<Value> {
        match (op, self.def(a)) {
            (Pure::Cast(to) | Pure::Bitcast(to), _) if to == self.ty(a) => Some(a),
            (Pure::Not, Def::Pure(Pure::Not, inner)) => Some(inner[0]),
            (Pure::Cast(to), Def::Pure(Pure::Cast(via), inner)) => {
                let source = inner[0];
                let from = self.ty(inner[0]);
                let is_exact =
                    via.bits() >= from.bits() && (from.is_int() && via.is_int() || from.is_float() && via.is_float());
                // Generic code converts floats through `f64`, which some GPUs lack.
                let is_between_floats = is_exact && from.is_float() && to.is_float();
                if is_between_floats { Some(self.cast(source, to)) } else { (is_exact && to == from).then_some(source) }
            }
            _ => None,
        }
    }

    fn fold_binary(&mut self, op: Pure, a: Value, b: Value) -> Option<Value> {
        use Pure::*;
        let ty = self.ty(a);
        let constant = self.as_const(b);
        let is = |value| constant == Some(Const::int(ty, value));
        match op {
            Add | Sub | Or | Xor | Shl | Shr if is(0) => Some(a),
            Mul | And if is(0) => Some(b),
            Mul | Div if is(1) => Some(a),
            Rem if is(1) => Some(self.int(ty, 0)),
            And if is(-1) => Some(a),
            Or if is(-1) => Some(b),
            And | Or | Min | Max if a == b => Some(a),
            Max if is(ty.min_value()) => Some(a),
            Min if is(ty.min_value()) => Some(b),
            Eq | Le if a == b => Some(self.constant(true)),
            Ne | Lt if a == b => Some(self.constant(false)),
            Lt if is(ty.min_value()) => Some(self.constant(false)),
            Sub => match self.operands(Add, a)? {
                (kept, taken) | (taken, kept) if taken == b => Some(kept),
                _ => None,
            },
            // `(x + c) + d` becomes `x + (c + d)`.
            Add if constant.is_some() => {
                let (inner, first) = self.operands(Add, a)?;
                self.as_const(first)?;
                let sum = self.add(first, b);
                Some(self.add(inner, sum))
            }
            _ => None,
        }
    }

    fn fold_select(&mut self, condition: Value, a: Value, b: Value) -> Option<Value> {
        if let Some(truth) = self.as_bits(condition) {
            return Some(if truth != 0 { a } else { b });
        }
        match (self.ty(a), self.as_bits(a), self.as_bits(b)) {
            _ if a == b => Some(a),
            (Scalar::Bool, _, Some(0)) => Some(self.and(condition, a)),
            (Scalar::Bool, Some(1), _) => Some(self.or(condition, b)),
            _ => None,
        }
    }
}
