//! Emits pure operations. No operation may give LLVM's *poison*, since idle lanes compute on garbage.

use inkwell::values::{BasicValue, FastMathFlags, InstructionOpcode as Code};
use inkwell::{FloatPredicate, IntPredicate};
use quadrille_ir::analysis::Variation;
use quadrille_ir::{Const, NarrowOperation, Pure, Scalar, Value};

use super::llvm::V;
use super::{Emitter, Val};

impl<'c> Emitter<'c, '_> {
    pub(super) fn pure(&mut self, op: Pure, args: &[Value], result: Value, narrow: Option<NarrowOperation>) -> Val<'c> {
        if let Some(narrowed) = narrow.and_then(|narrow| self.narrowed(op, args, result, narrow)) {
            return narrowed;
        }
        if let Some(reciprocal) = self.reciprocal(op, args) {
            let dividend = self.whole(args[0]);
            let factor = self.ll.constant(reciprocal, self.ll.lanes(dividend));
            let product = self.float_operation(Pure::FastMul, &[dividend, factor]);
            return if self.divergence.is_uniform(args[0]) { Val::Scalar(product) } else { Val::Vector(product) };
        }
        let ty = self.module.ty(args[args.len() - 1]);
        let vals = self.get_all(args);
        match (self.divergence.of(result), op, vals[0]) {
            (Variation::Uniform, ..) => {
                let args: Vec<V> = args.iter().map(|&arg| self.scalar(arg)).collect();
                Val::Scalar(self.operate(op, ty, &args))
            }
            (Variation::Affine(_), ..) => self.affine(op, &vals),
            (_, Pure::Cast(to), Val::Affine { base, stride }) if to.is_int() => {
                Val::Vector(self.spread(base, stride, to))
            }
            (_, Pure::Cast(to), Val::Affine { base, stride })
                if self.stride_of(args[0]).is_some_and(|stride| (0..1 << 16).contains(&stride)) =>
            {
                Val::Vector(self.index_to_float(base, stride, ty, to))
            }
            (_, Pure::Cast(to), Val::Vector(floats)) if ty.is_float() && to.is_int() && to.bits() == 64 => {
                Val::Vector(self.float_to_index(floats, ty, to))
            }
            (_, Pure::Select, Val::Scalar(condition)) => {
                Val::Vector(self.ll.select(condition, self.widen(vals[1]), self.widen(vals[2])))
            }
            _ => Val::Vector(self.operate(op, ty, &vals.iter().map(|&val| self.widen(val)).collect::<Vec<_>>())),
        }
    }

    /// Returns the reciprocal of the constant divisor of a fast division, unless the reciprocal would overflow or lose
    /// digits.
    fn reciprocal(&self, op: Pure, args: &[Value]) -> Option<Const> {
        let divisor = self.module.as_const(*args.get(1)?).filter(|_| op == Pure::FastDiv)?;
        match (divisor.ty(), divisor.as_float().recip()) {
            (Scalar::F32, factor) if (factor as f32).is_normal() => Some((factor as f32).into()),
            (Scalar::F64, factor) if factor.is_normal() => Some(factor.into()),
            _ => None,
        }
    }

    /// Emits an operation whose result is affine, by working on the bases and the strides of its operands.
    fn affine(&self, op: Pure, args: &[Val<'c>]) -> Val<'c> {
        let parts = |val: Val<'c>| match val {
            Val::Affine { base, stride } => (base, stride),
            Val::Scalar(base) => (base, self.ll.int(Scalar::U64, 0)),
            Val::Vector(_) => unreachable!("an affine value has no varying operand"),
        };
        let apply = |a, b| self.operate(op, Scalar::U64, &[a, b]);
        let (base, stride) = match (op, args) {
            (Pure::Add | Pure::Sub, &[a, b]) => (apply(parts(a).0, parts(b).0), apply(parts(a).1, parts(b).1)),
            (_, &[a, Val::Scalar(factor)] | &[Val::Scalar(factor), a]) => {
                (apply(parts(a).0, factor), apply(parts(a).1, factor))
            }
            _ => parts(args[0]),
        };
        Val::Affine { base, stride }
    }

    /// Emits `op` on operands that are scalars or vectors. The last operand has type `ty`.
    pub(super) fn operate(&self, op: Pure, ty: Scalar, args: &[V<'c>]) -> V<'c> {
        let ll = self.ll;
        match op {
            Pure::Select => ll.select(args[0], args[1], args[2]),
            Pure::Bitcast(to) => ll.bitcast(args[0], ll.ty_like(to, args[0])),
            Pure::Cast(to) => self.convert(args[0], ty, to),
            _ if ty == Scalar::F16 => self.half_operation(op, args),
            _ if ty.is_float() => self.float_operation(op, args),
            _ => self.int_operation(op, ty, args[0], args[args.len() - 1]),
        }
    }

    fn float_operation(&self, op: Pure, args: &[V<'c>]) -> V<'c> {
        let ll = self.ll;
        let a = args[0];
        let b = args[args.len() - 1];
        let result = match op.exact() {
            Pure::Add => ll.binary(Code::FAdd, a, b),
            Pure::Sub => ll.binary(Code::FSub, a, b),
            Pure::Mul => ll.binary(Code::FMul, a, b),
            Pure::Div => ll.binary(Code::FDiv, a, b),
            Pure::Sqrt => ll.intrinsic("sqrt", args),
            // Without flags, LLVM leaves all arithmetic as it is.
            Pure::Fence if !self.may_reorder => return a,
            Pure::Fence => return self.platform.opaque(ll, a),
            Pure::Neg => return ll.fneg(a),
            Pure::Eq => return ll.fcmp(FloatPredicate::OEQ, a, b),
            Pure::Ne => return ll.fcmp(FloatPredicate::UNE, a, b),
            Pure::Lt => return ll.fcmp(FloatPredicate::OLT, a, b),
            Pure::Le => return ll.fcmp(FloatPredicate::OLE, a, b),
            Pure::Abs => return ll.intrinsic("fabs", args),
            Pure::Floor => return ll.intrinsic("floor", args),
            Pure::Ceil => return ll.intrinsic("ceil", args),
            Pure::Trunc => return ll.intrinsic("trunc", args),
            Pure::RoundEven => return ll.intrinsic("roundeven", args),
            Pure::Min => return ll.intrinsic("minimumnum", args),
            Pure::Max => return ll.intrinsic("maximumnum", args),
            Pure::CopySign => return ll.intrinsic("copysign", args),
            Pure::MulAdd => ll.intrinsic(if op == Pure::MulAdd { "fma" } else { "fmuladd" }, args),
            _ => unreachable!("{op:?} of floats"),
        };
        if let Some(instruction) = result.as_instruction_value().filter(|_| op != op.exact() && self.may_reorder) {
            // Never `nnan` or `ninf`: a simulation that blows up must be able to notice. Nor `afn` or `arcp`, which
            // give NaN for some finite quotients. The module `approximate` does their work.
            let flags = FastMathFlags::AllowReassoc | FastMathFlags::AllowContract;
            instruction.set_fast_math_flags(flags).expect("float arithmetic takes flags");
        }
        result
    }

    fn int_operation(&self, op: Pure, ty: Scalar, a: V<'c>, b: V<'c>) -> V<'c> {
        let ll = self.ll;
        let signed = ty.is_signed();
        let constant = |value| ll.int_like(ty, value, a);
        let no = ll.int(Scalar::Bool, 0);
        let amount = || ll.and(b, constant(i128::from(ty.bits()) - 1));
        match op {
            Pure::Neg => ll.binary(Code::Sub, constant(0), a),
            Pure::Not => ll.binary(Code::Xor, a, constant(-1)),
            Pure::CountOnes => ll.intrinsic("ctpop", &[a]),
            Pure::LeadingZeros => ll.intrinsic("ctlz", &[a, no]),
            Pure::TrailingZeros => ll.intrinsic("cttz", &[a, no]),
            Pure::ReverseBits => ll.intrinsic("bitreverse", &[a]),
            Pure::Add => ll.binary(Code::Add, a, b),
            Pure::Sub => ll.binary(Code::Sub, a, b),
            Pure::Mul => ll.binary(Code::Mul, a, b),
            Pure::MulHigh => self.multiply_high(ty, a, b),
            Pure::Div | Pure::Rem => self.divide(op, ty, a, b),
            Pure::And => ll.and(a, b),
            Pure::Or => ll.binary(Code::Or, a, b),
            Pure::Xor => ll.binary(Code::Xor, a, b),
            Pure::Shl => ll.binary(Code::Shl, a, amount()),
            Pure::Shr => ll.binary(if signed { Code::AShr } else { Code::LShr }, a, amount()),
            Pure::AtMost | Pure::InRow => a,
            Pure::Detach | Pure::Follow | Pure::Probe => unreachable!("the verifier allows no {op:?} in a stage"),
            Pure::Min => ll.intrinsic(if signed { "smin" } else { "umin" }, &[a, b]),
            Pure::Max => ll.intrinsic(if signed { "smax" } else { "umax" }, &[a, b]),
            Pure::Eq => ll.icmp(IntPredicate::EQ, a, b),
            Pure::Ne => ll.icmp(IntPredicate::NE, a, b),
            Pure::Lt => ll.icmp(if signed { IntPredicate::SLT } else { IntPredicate::ULT }, a, b),
            Pure::Le => ll.icmp(if signed { IntPredicate::SLE } else { IntPredicate::ULE }, a, b),
            _ => unreachable!("{op:?} of integers"),
        }
    }

    fn multiply_high(&self, ty: Scalar, a: V<'c>, b: V<'c>) -> V<'c> {
        let ll = self.ll;
        let lanes = self.ll.lanes(a);
        let double = if ty.bits() == 64 { ll.context.i128_type() } else { ll.context.i64_type() };
        let double = if lanes == 1 { double.into() } else { double.vec_type(lanes).into() };
        let extend = |value| ll.cast(if ty.is_signed() { Code::SExt } else { Code::ZExt }, value, double);
        let product = ll.binary(Code::Mul, extend(a), extend(b));
        ll.cast(Code::Trunc, ll.binary(Code::LShr, product, extend(ll.int_like(ty, ty.bits().into(), a))), a.get_type())
    }

    /// Emits `value as to`.
    pub(super) fn convert(&self, value: V<'c>, from: Scalar, to: Scalar) -> V<'c> {
        let code = match (from.is_float(), to.is_float()) {
            _ if from == Scalar::F16 => return self.convert(self.half_to_single(value), Scalar::F32, to),
            _ if to == Scalar::F16 => return self.single_to_half(self.convert(value, from, Scalar::F32)),
            (true, false) => return self.saturate(value, from, to),
            (true, true) if from.bits() < to.bits() => Code::FPExt,
            (true, true) => Code::FPTrunc,
            (false, true) if from.is_signed() => Code::SIToFP,
            (false, true) => Code::UIToFP,
            (false, false) if from.bits() > to.bits() => Code::Trunc,
            (false, false) if from.is_signed() => Code::SExt,
            (false, false) => Code::ZExt,
        };
        self.ll.cast(code, value, self.ll.ty_like(to, value))
    }

    /// Converts a float to an integer as Rust's `as` does. LLVM's own saturating conversion goes lane by lane on x86.
    fn saturate(&self, value: V<'c>, from: Scalar, to: Scalar) -> V<'c> {
        let ll = self.ll;
        if let Some(converted) = self.platform.saturate(ll, value, from, to) {
            return converted;
        }
        let lanes = ll.lanes(value);
        let value = ll.freeze(value);
        let float = |bound| ll.constant(Const::int(from, bound), lanes);
        let int = |bound| ll.constant(Const::int(to, bound), lanes);
        let plain = ll.cast(if to.is_signed() { Code::FPToSI } else { Code::FPToUI }, value, ll.ty(to, lanes));
        let result = ll.select(ll.fcmp(FloatPredicate::OGE, value, float(to.min_value())), plain, int(to.min_value()));
        let result =
            ll.select(ll.fcmp(FloatPredicate::OGE, value, float(to.max_value() + 1)), int(to.max_value()), result);
        if to.is_signed() { ll.select(ll.fcmp(FloatPredicate::UNO, value, value), int(0), result) } else { result }
    }
}
