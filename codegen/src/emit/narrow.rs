//! Emits 64-bit integer arithmetic in 32 bits, where the pass `narrow` has found that this gives the same result.
//!
//! If a result may not fit, both its low half and the whole 64 bits are built. LLVM drops whichever form nothing uses.

use inkwell::IntPredicate;
use inkwell::values::{BasicValue, InstructionOpcode as Code, PointerValue};
use quadrille_ir::analysis::affine;
use quadrille_ir::{Buffer, Def, Narrow, NarrowOperation, Pure, Scalar, Stmt, Value};

use super::llvm::V;
use super::{Emitter, Val};

impl<'c> Emitter<'c, '_> {
    /// Returns the low half of a 64-bit integer. It is a vector unless the value is uniform.
    pub(super) fn low(&mut self, value: Value) -> V<'c> {
        match (self.lows.get(&value).copied(), self.get(value)) {
            (Some(low), _) => low,
            (_, Val::Affine { base, stride }) => self.spread(base, stride, Scalar::U32),
            (_, Val::Scalar(wide) | Val::Vector(wide)) => {
                self.ll.cast(Code::Trunc, wide, self.ll.ty_like(Scalar::U32, wide))
            }
        }
    }

    /// Builds an operation on the low halves of its operands. It returns the result, unless that needs all 64 bits.
    pub(super) fn narrowed(
        &mut self,
        op: Pure,
        args: &[Value],
        result: Value,
        narrow: NarrowOperation,
    ) -> Option<Val<'c>> {
        let ll = self.ll;
        let from = self.module.ty(args[args.len() - 1]);
        let to = self.module.ty(result);
        let varies = !self.divergence.is_uniform(result);
        let operand = |this: &mut Self, arg| {
            let own = if this.module.ty(arg).is_wide_int() { this.low(arg) } else { this.whole(arg) };
            if varies && ll.lanes(own) == 1 { ll.splat(own, this.width) } else { own }
        };
        let lows: Vec<V> = args.iter().map(|&arg| operand(self, arg)).collect();
        let low = match op {
            Pure::Cast(_) if !from.is_wide_int() => self.operate(Pure::Cast(narrow.ty), from, &lows),
            Pure::Cast(_) | Pure::AtMost if to.is_wide_int() => lows[0],
            _ => self.operate(op, narrow.ty, &lows),
        };
        let val = |value| if varies { Val::Vector(value) } else { Val::Scalar(value) };
        if !to.is_wide_int() {
            self.narrow_comparisons.extend((op == Pure::Lt).then_some((result, narrow)));
            return Some(val(low));
        }
        if let Some(made) = low.as_instruction_value().filter(|_| narrow.no_signed_wrap) {
            let _ = made.set_no_signed_wrap_flag(true);
            let _ = made.set_no_unsigned_wrap_flag(narrow.no_unsigned_wrap);
        }
        self.lows.insert(result, low);
        narrow.fits.then(|| val(ll.cast(Code::ZExt, low, ll.ty_like(to, low))))
    }

    /// Returns `value` as a scalar if it is uniform, and otherwise as a vector.
    pub(super) fn whole(&mut self, value: Value) -> V<'c> {
        if self.divergence.is_uniform(value) { self.scalar(value) } else { self.vector(value) }
    }

    /// Returns the address of an access whose offset is uniform.
    pub(super) fn place(&mut self, buffer: Buffer, access: &Stmt) -> PointerValue<'c> {
        let offset = access.index()[0];
        let Some(Narrow::Offset { terms, signed, scaled }) = access.attributes.narrow else {
            let offset = self.scalar(offset);
            return self.address(buffer, offset);
        };
        let ll = self.ll;
        let (start, terms) = affine::split_last_terms(self.module, offset, terms.into());
        let (start, factor) = affine::scaled_index(self.module, start).filter(|_| scaled).unwrap_or((start, 1));
        let start = ll.cast(if signed { Code::SExt } else { Code::ZExt }, self.low(start), ll.ty(Scalar::U64, 1));
        let start = self.address(buffer, ll.binary(Code::Mul, start, ll.int(Scalar::U64, factor)));
        terms.into_iter().fold(start, |address, term| {
            let term = self.scalar(term);
            self.advance(buffer, address, term)
        })
    }

    /// Returns what one lane holds of a `u64`. Narrowed arithmetic is computed again from its operands, up to `depth`
    /// deep, so that a fault's message does not keep the 64-bit vector in use.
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

    /// Emits `i as f32` for an affine index. Few CPUs convert vectors of 64-bit integers, and nearly every index fits
    /// in 32 bits.
    pub(super) fn index_to_float(&self, base: V<'c>, stride: V<'c>, from: Scalar, to: Scalar) -> V<'c> {
        let fits = self.ll.icmp(IntPredicate::ULT, base, self.ll.int(Scalar::U64, 1 << 30));
        let convert = |ty| self.convert(self.spread(base, stride, ty), ty, to);
        self.ll.usually(fits, |fits| vec![convert(if fits { Scalar::I32 } else { from })])[0]
    }

    /// Emits `x as usize` for a vector of floats. It goes through 32 bits where it can, as few CPUs convert vectors to
    /// 64-bit integers.
    pub(super) fn float_to_index(&self, floats: V<'c>, from: Scalar, to: Scalar) -> V<'c> {
        let ll = self.ll;
        let narrow = self.convert(floats, from, Scalar::I32);
        let [least, most] = [i32::MIN, i32::MAX]
            .map(|end| ll.icmp(IntPredicate::EQ, narrow, ll.int_like(Scalar::I32, end.into(), narrow)));
        let fits = ll.not(ll.any(self.active_where(ll.binary(Code::Or, least, most))));
        let convert = |fits| match (fits, to.is_signed()) {
            (false, _) => self.convert(floats, from, to),
            (true, true) => self.convert(narrow, Scalar::I32, to),
            (true, false) => {
                let natural = self.operate(Pure::Max, Scalar::I32, &[narrow, narrow.get_type().const_zero()]);
                self.convert(natural, Scalar::U32, to)
            }
        };
        ll.usually(fits, |fits| vec![convert(fits)])[0]
    }
}
