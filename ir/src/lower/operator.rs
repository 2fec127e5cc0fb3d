//! Lowers Rust's operators and casts on numbers and `bool`s.
//!
//! They have the checks of a release build, so a division by zero faults and an addition wraps. The checking device
//! also asks for the overflow checks of a debug build. `overload.rs` decides whether an operator is one of these or a
//! `#[func]`.

use quadrille_syntax::Operator;

use super::value::{Memory, Place, Val};
use super::{Flow, Lowerer};
use crate::{Op, Pure, Rmw, Scalar, Value};

impl Lowerer<'_> {
    /// Returns `a op b` for two scalars, after the checks that Rust makes. `op` may be a comparison.
    pub(super) fn arithmetic(&mut self, op: Operator, a: Value, b: Value) -> Flow<Value> {
        let ty = self.b.ty(a);
        self.check_overflow(op, a, b)?;
        let b = if matches!(op, Operator::Shl | Operator::Shr) { self.b.cast(b, ty) } else { b };
        let (op, args) = match op {
            Operator::Rem if ty.is_float() && self.b.ty(b) == ty => return Ok(self.remainder(a, b)),
            Operator::Add => (Pure::Add, [a, b]),
            Operator::Sub => (Pure::Sub, [a, b]),
            Operator::Mul => (Pure::Mul, [a, b]),
            Operator::Div => (Pure::Div, [a, b]),
            Operator::Rem => (Pure::Rem, [a, b]),
            Operator::BitAnd => (Pure::And, [a, b]),
            Operator::BitOr => (Pure::Or, [a, b]),
            Operator::BitXor => (Pure::Xor, [a, b]),
            Operator::Shl => (Pure::Shl, [a, b]),
            Operator::Shr => (Pure::Shr, [a, b]),
            Operator::Eq => (Pure::Eq, [a, b]),
            Operator::Ne => (Pure::Ne, [a, b]),
            Operator::Lt => (Pure::Lt, [a, b]),
            Operator::Le => (Pure::Le, [a, b]),
            Operator::Gt => (Pure::Lt, [b, a]),
            Operator::Ge => (Pure::Le, [b, a]),
        };
        if op.result(&self.b.types(&args)).is_none() {
            return Err(self.unsupported("an overloaded operator"));
        }
        if ty.is_int() && matches!(op, Pure::Div | Pure::Rem) {
            self.check_divisor(op, b)?;
            self.check_quotient(op, a, b)?;
        }
        Ok(self.block_arithmetic(op, args[0], args[1]).unwrap_or_else(|| self.relaxed(op, &args)))
    }

    /// Emits the overflow check that a debug build makes for `a op b`, if the options ask for overflow checks.
    pub(super) fn check_overflow(&mut self, op: Operator, a: Value, b: Value) -> Flow<()> {
        let ty = self.b.ty(a);
        let (overflowed, message) = match op {
            _ if !self.options.overflow_checks || !ty.is_int() => return Ok(()),
            Operator::Add => (self.b.overflowing(Pure::Add, a, b).1, "attempt to add with overflow"),
            Operator::Sub => (self.b.overflowing(Pure::Sub, a, b).1, "attempt to subtract with overflow"),
            Operator::Mul => (self.b.overflowing(Pure::Mul, a, b).1, "attempt to multiply with overflow"),
            Operator::Shl | Operator::Shr => {
                let width = self.b.constant(u64::from(ty.bits()));
                let amount = self.b.cast(b, Scalar::U64);
                (self.b.le(width, amount), "attempt to shift with overflow")
            }
            _ => return Ok(()),
        };
        self.forbid_overflow(overflowed, message)
    }

    /// Emits a check that faults with `message` if `overflowed` holds, if the options ask for overflow checks.
    pub(super) fn forbid_overflow(&mut self, overflowed: Value, message: &'static str) -> Flow<()> {
        let ok = self.b.not(overflowed);
        if self.options.overflow_checks { self.require(ok, message) } else { Ok(()) }
    }

    /// Returns `-a`.
    pub(super) fn negate(&mut self, a: Value) -> Flow<Value> {
        let ty = self.b.ty(a);
        if ty.is_signed() {
            let least = self.b.with(Pure::Eq, a, ty.min_value());
            self.forbid_overflow(least, "attempt to negate with overflow")?;
        }
        Ok(self.b.pure(Pure::Neg, &[a]))
    }

    /// Emits a check that the divisor of `op`, which is `Div` or `Rem`, is not zero.
    pub(super) fn check_divisor(&mut self, op: Pure, divisor: Value) -> Flow<()> {
        let nonzero = self.b.with(Pure::Ne, divisor, 0);
        let message = match op {
            Pure::Div => "attempt to divide by zero",
            _ => "attempt to calculate the remainder with a divisor of zero",
        };
        self.require(nonzero, message)
    }

    /// Emits a check that a signed division is not `MIN / -1`, which overflows.
    fn check_quotient(&mut self, op: Pure, a: Value, divisor: Value) -> Flow<()> {
        let ty = self.b.ty(a);
        if !ty.is_signed() {
            return Ok(());
        }
        let above_least = self.b.with(Pure::Ne, a, ty.min_value());
        let not_minus_one = self.b.with(Pure::Ne, divisor, -1);
        let fits = self.b.or(above_least, not_minus_one);
        let message = match op {
            Pure::Div => "attempt to divide with overflow",
            _ => "attempt to calculate the remainder with overflow",
        };
        self.require(fits, message)
    }

    /// Returns `value as to`.
    pub(super) fn convert(&mut self, value: Value, to: Scalar) -> Value {
        match self.widened.get(&value) {
            _ if self.b.ty(value) == to => value,
            Some(&wide) if to.is_int() && to.bits() == 64 => self.b.cast(wide, to),
            _ => self.b.cast(value, to),
        }
    }

    /// Lowers `place op= operand`, and returns `()`. If other iterations can reach the place, `+=`, `-=`, `&=`, `|=`
    /// and `^=` become one update, which later passes make atomic or turn into a reduction. The pass
    /// `recognize-updates` finds the other operators' updates.
    pub(super) fn update(&mut self, place: &Place, op: Operator, operand: Value) -> Flow<Val> {
        let combining = match op {
            Operator::Add => Some(Rmw::Add),
            Operator::Sub => Some(Rmw::Sub),
            Operator::BitAnd => Some(Rmw::And),
            Operator::BitOr => Some(Rmw::Or),
            Operator::BitXor => Some(Rmw::Xor),
            _ => None,
        };
        self.change(place, &|this, memory| {
            let is_contended = memory.buffers.iter().any(|&buffer| this.is_contended(buffer));
            match combining {
                None if is_contended && op == Operator::Div && this.b.ty(operand).is_signed() => {
                    this.divide_in_place(memory, operand)?;
                }
                Some(rmw) if is_contended => {
                    let buffer = this.cell(memory, operand)?;
                    this.b.effect(Op::Update(buffer, rmw), &[&[operand], &memory.index[..]].concat());
                }
                _ => {
                    let old = this.load(memory).and_then(|old| this.scalar(old))?;
                    let new = this.arithmetic(op, old, operand)?;
                    this.store(memory, &new.into())?;
                }
            }
            Ok(Val::unit())
        })
    }

    /// Lowers `/=` on a signed integer that other iterations can reach. Its check for overflow needs the old value,
    /// which only an atomic can give without a race.
    fn divide_in_place(&mut self, memory: &Memory, divisor: Value) -> Flow<()> {
        let buffer = self.cell(memory, divisor)?;
        self.check_divisor(Pure::Div, divisor)?;
        let args = [&[divisor], &memory.index[..]].concat();
        let old = self.b.value(Op::Atomic(buffer, Rmw::Div), &args, self.b.ty(divisor));
        self.check_quotient(Pure::Div, old, divisor)
    }
}
