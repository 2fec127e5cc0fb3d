//! Arithmetic on 64-bit integers, done in 32 bits where that gives the same result. Indices are 64
//! bits wide, which halves a vector's lanes and doubles a GPU's instructions and registers.
//!
//! The low half of a sum or a product needs only the low halves of its operands, so it is always
//! built as well. LLVM drops whichever form nothing uses.

use inkwell::IntPredicate;
use inkwell::values::{BasicValue, InstructionOpcode as Code, PointerValue};
use quadrille_ir::analysis::{Interval, Variation};
use quadrille_ir::{Buffer, Def, Pure, Scalar, Storage, Value, limits};

use super::llvm::V;
use super::{Emitter, Val};

/// What both an `i32` and a `u32` hold.
pub(super) const NATURAL: Interval = Interval(0, i32::MAX as i64);
/// What can be taken from an offset in a small buffer, and leave an `i32`.
const DISPLACEMENT: Interval = Interval(-(1 << 26), 1 << 30);

impl<'c> Emitter<'c, '_> {
    /// Whether every offset in a buffer is an `i32`.
    pub(super) fn is_small(&self, buffer: Buffer) -> bool {
        match self.module.buffer(buffer) {
            data if matches!(data.storage, Storage::Array { .. }) => self.small_arrays,
            data => data.bytes().saturating_mul(self.width.into()) <= limits::SMALL_BYTES,
        }
    }

    /// The low half of a 64-bit integer. It is a vector unless the value is uniform.
    pub(super) fn low(&mut self, value: Value) -> V<'c> {
        match (self.lows.get(&value).copied(), self.get(value)) {
            (Some(low), _) => low,
            (_, Val::Affine { base, stride }) => self.spread(base, stride, Scalar::U32),
            (_, Val::Scalar(wide) | Val::Vector(wide)) => {
                self.ll.cast(Code::Trunc, wide, self.ll.ty_like(Scalar::U32, wide))
            }
        }
    }

    /// The result of an operation on 64-bit integers, if their low halves are enough for it.
    pub(super) fn narrowed(&mut self, op: Pure, args: &[Value], result: Value) -> Option<Val<'c>> {
        let ll = self.ll;
        let (ty, to) = (self.module.ty(args[args.len() - 1]), self.module.ty(result));
        let is_wide = |ty: Scalar| ty.is_int() && ty.bits() == 64;
        let varies = self.divergence.of(result) == Variation::Varying;
        if !(varies || self.platform.narrows_scalars()) || ty.is_float() || !(is_wide(ty) || is_wide(to)) {
            return None;
        }
        let operand = |this: &mut Self, arg| {
            let own = if is_wide(this.module.ty(arg)) { this.low(arg) } else { this.whole(arg) };
            if varies && ll.lanes(own) == 1 { ll.splat(own, this.width) } else { own }
        };
        let lows: Vec<V> = args.iter().map(|&arg| operand(self, arg)).collect();
        let all = |bounds| args.iter().all(|&arg| self.intervals.of(arg).within(bounds));
        let shifts_little = self.intervals.of(args[args.len() - 1]).within(Interval(0, 31));
        let low = match op {
            Pure::Cast(_) if !is_wide(ty) => self.operate(Pure::Cast(Scalar::U32), ty, &lows),
            Pure::Cast(_) | Pure::AtMost if is_wide(to) => lows[0],
            Pure::Cast(_) if to.is_int() || all(NATURAL) || (ty.is_signed() && all(Interval::I32)) => {
                self.operate(op, Scalar::I32, &lows)
            }
            Pure::Add | Pure::Sub | Pure::Mul | Pure::Neg | Pure::And | Pure::Or | Pure::Xor | Pure::Select => {
                self.operate(op, Scalar::U32, &lows)
            }
            Pure::Shl if shifts_little => self.operate(op, Scalar::U32, &lows),
            Pure::Shr if shifts_little && all(Interval::U32) => self.operate(op, Scalar::U32, &lows),
            Pure::Div | Pure::Rem | Pure::Min | Pure::Max if all(Interval::U32) => self.operate(op, Scalar::U32, &lows),
            Pure::Eq | Pure::Ne | Pure::Lt | Pure::Le => self.operate(op, self.comparable(ty, args)?, &lows),
            _ => return None,
        };
        let own = self.intervals.of(result);
        let val = |value| if varies { Val::Vector(value) } else { Val::Scalar(value) };
        if !is_wide(to) {
            return Some(val(low));
        }
        // An idle lane holds garbage, which must not become poison.
        if let (false, Pure::Add | Pure::Sub | Pure::Mul, Some(made)) = (varies, op, low.as_instruction_value())
            && own.within(Interval::I32)
            && all(Interval::I32)
        {
            let _ = made.set_no_signed_wrap_flag(true);
            let _ = made.set_no_unsigned_wrap_flag(own.within(NATURAL) && all(NATURAL));
        }
        self.lows.insert(result, low);
        own.within(Interval::U32).then(|| val(ll.cast(Code::ZExt, low, ll.ty_like(to, low))))
    }

    /// A value as a scalar if it is uniform, and otherwise as a vector.
    pub(super) fn whole(&mut self, value: Value) -> V<'c> {
        if self.divergence.is_uniform(value) { self.scalar(value) } else { self.vector(value) }
    }

    /// The 32-bit type in which the low halves of two integers of `ty` compare as they do.
    fn comparable(&self, ty: Scalar, args: &[Value]) -> Option<Scalar> {
        let a = self.intervals.of(args[0]);
        let b = self.intervals.of(args[1]);
        let both = |bounds| a.within(bounds) && b.within(bounds);
        // A `u64` that has gone below 0 is greater than the other, and so is its low half.
        let stays_above = |any: Interval, bound: Interval| {
            bound.within(Interval::U32) && any.within(Interval(bound.1 - Interval::U32.1, Interval::U32.1))
        };
        match ty.is_signed() {
            signed if both(NATURAL) || (signed && both(Interval::I32)) => Some(Scalar::I32),
            true => both(Interval::U32).then_some(Scalar::U32),
            false => (stays_above(a, b) || stays_above(b, a)).then_some(Scalar::U32),
        }
    }

    /// The address of a uniform offset. Its last terms are added to the address, where a constant
    /// becomes part of the instruction, and the rest can leave the loop.
    pub(super) fn place(&mut self, buffer: Buffer, offset: Value) -> PointerValue<'c> {
        if !(self.platform.narrows_scalars() && self.is_small(buffer)) {
            let offset = self.scalar(offset);
            return self.address(buffer, offset);
        }
        let ll = self.ll;
        let mut rest = offset;
        let mut terms = Vec::new();
        let mut taken = Interval(0, 0);
        // A value from before a loop has a lesser handle than the loop's own.
        let leaves_loop = |first, last| self.loop_start.is_some_and(|start| first < start && start <= last);
        while let Some((first, last)) = self.module.operands(Pure::Add, rest)
            && let more = taken.combined(Pure::Add, self.intervals.of(last))
            && more.within(DISPLACEMENT)
            && (self.module.as_const(last).is_some() || leaves_loop(first, last))
        {
            terms.push(last);
            (rest, taken) = (first, more);
        }
        let extension = if self.intervals.of(rest).within(NATURAL) { Code::ZExt } else { Code::SExt };
        let start = ll.cast(extension, self.low(rest), ll.ty(Scalar::U64, 1));
        let start = self.address(buffer, start);
        terms.into_iter().rev().fold(start, |address, term| {
            let term = self.scalar(term);
            self.advance(buffer, address, term)
        })
    }

    /// What one lane holds of a `u64`. A sum is made again from its operands, so that a fault's
    /// message does not keep its 64-bit vector in use.
    pub(super) fn recomputed(&mut self, value: Value, lane: V<'c>, depth: u32) -> V<'c> {
        match self.module.def(value) {
            Def::Pure(op @ (Pure::Add | Pure::Sub | Pure::Mul | Pure::Cast(_)), args)
                if depth > 0 && self.lows.contains_key(&value) =>
            {
                let operands: Vec<V> = args.iter().map(|&arg| self.recomputed(arg, lane, depth - 1)).collect();
                self.operate(*op, self.module.ty(args[0]), &operands)
            }
            _ => {
                let val = self.get(value);
                self.lane(val, lane)
            }
        }
    }

    /// `i as f32`. Few CPUs convert vectors of 64-bit integers, and nearly every index fits in 32.
    pub(super) fn index_to_float(&self, base: V<'c>, stride: V<'c>, from: Scalar, to: Scalar) -> V<'c> {
        let fits = self.ll.icmp(IntPredicate::ULT, base, self.ll.int(Scalar::U64, 1 << 30));
        self.usually(fits, to, |fits| {
            let ty = if fits { Scalar::I32 } else { from };
            self.convert(self.spread(base, stride, ty), ty, to)
        })
    }

    /// `x as usize`, for the same reason.
    pub(super) fn float_to_index(&self, floats: V<'c>, from: Scalar, to: Scalar) -> V<'c> {
        let ll = self.ll;
        let narrow = self.convert(floats, from, Scalar::I32);
        let [least, most] = [i32::MIN, i32::MAX]
            .map(|end| ll.icmp(IntPredicate::EQ, narrow, ll.int_like(Scalar::I32, end.into(), narrow)));
        let fits = ll.not(ll.any(self.active_where(ll.binary(Code::Or, least, most))));
        self.usually(fits, to, |fits| match (fits, to.is_signed()) {
            (false, _) => self.convert(floats, from, to),
            (true, true) => self.convert(narrow, Scalar::I32, to),
            (true, false) => {
                let natural = self.operate(Pure::Max, Scalar::I32, &[narrow, narrow.get_type().const_zero()]);
                self.convert(natural, Scalar::U32, to)
            }
        })
    }

    /// The vector of `ty` that `build` makes, given a condition that is all but certain to hold.
    fn usually(&self, condition: V<'c>, ty: Scalar, build: impl Fn(bool) -> V<'c>) -> V<'c> {
        let ll = self.ll;
        let vector = self.ll.ty(ty, self.width);
        let result = ll.alloca(vector);
        let arms = [ll.block(), ll.block()];
        let after = ll.block();
        ll.expect(ll.branch(condition, arms[0], arms[1]));
        for (arm, holds) in arms.into_iter().zip([true, false]) {
            ll.position(arm);
            ll.store(result, build(holds));
            ll.jump(after);
        }
        ll.position(after);
        ll.load(vector, result)
    }
}
