//! Divides vectors of integers. No CPU has an instruction for that, and LLVM would divide one lane at a time.
//!
//! The quotient of two 32-bit integers is the quotient of their `f64`s, with its fraction cut off. A quotient that is not whole is
//! further from an integer than an `f64` rounds.

use inkwell::IntPredicate;
use inkwell::values::{BasicValue, InstructionOpcode as Code};
use quadrille_ir::{Pure, Scalar};

use super::Emitter;
use super::llvm::V;

impl<'c> Emitter<'c, '_> {
    /// Emits [`Pure::Div`] or [`Pure::Rem`] of integers.
    pub(super) fn divide(&self, op: Pure, ty: Scalar, a: V<'c>, b: V<'c>) -> V<'c> {
        let ll = self.ll;
        let by_instruction = || {
            let code = match (op, ty.is_signed()) {
                (Pure::Div, true) => Code::SDiv,
                (Pure::Div, false) => Code::UDiv,
                (_, true) => Code::SRem,
                (_, false) => Code::URem,
            };
            ll.binary(code, a, self.safe_divisor(ty, a, b))
        };
        // LLVM multiplies by the inverse of a constant.
        if ll.lanes(a) == 1 || b.is_const() {
            return by_instruction();
        }
        if ty.bits() < 64 {
            return self.through_floats(op, ty, a, b);
        }
        let least_large = ll.int_like(ty, 1 << 31, a);
        let is_large = ll.icmp(IntPredicate::UGE, ll.binary(Code::Or, a, b), least_large);
        let narrowed = || {
            let [a, b] = [a, b].map(|wide| self.convert(wide, ty, Scalar::I32));
            self.convert(self.through_floats(op, Scalar::I32, a, b), Scalar::U32, ty)
        };
        ll.usually(ll.not(ll.any(self.active_where(is_large))), |fits| {
            vec![if fits { narrowed() } else { by_instruction() }]
        })[0]
    }

    fn through_floats(&self, op: Pure, ty: Scalar, a: V<'c>, b: V<'c>) -> V<'c> {
        let ll = self.ll;
        let b = self.safe_divisor(ty, a, b);
        let [dividend, divisor] = [a, b].map(|int| self.convert(int, ty, Scalar::F64));
        let cut = if ty.is_signed() { Code::FPToSI } else { Code::FPToUI };
        let quotient = ll.cast(cut, ll.binary(Code::FDiv, dividend, divisor), a.get_type());
        if op == Pure::Div { quotient } else { ll.binary(Code::Sub, a, ll.binary(Code::Mul, quotient, b)) }
    }

    /// Returns the divisor `b`, or 1 wherever `a / b` would panic in Rust.
    fn safe_divisor(&self, ty: Scalar, a: V<'c>, b: V<'c>) -> V<'c> {
        let ll = self.ll;
        let is = |value, constant| ll.icmp(IntPredicate::EQ, value, ll.int_like(ty, constant, value));
        let mut faults = is(b, 0);
        if ty.is_signed() {
            faults = ll.binary(Code::Or, faults, ll.and(is(a, ty.min_value()), is(b, -1)));
        }
        ll.select(faults, ll.int_like(ty, 1, b), b)
    }
}
