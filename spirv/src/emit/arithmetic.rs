//! Emits pure operations. SPIR-V leaves a result undefined more often than the IR does, so shifts, divisions and conversions are
//! guarded first.

use quadrille_ir::{Const, Pure, Scalar};
use quadrille_targets::Fma;
use rspirv::spirv::{Capability, Decoration, FPFastMathMode, GlslStd450Op as Glsl, Op};

use crate::builder::{Builder, V, ids, is_narrow};
use crate::formulas::{Node, Routine};

impl Builder {
    pub fn pure(&mut self, op: Pure, args: &[V]) -> V {
        let ty = args[args.len() - 1].ty;
        match op {
            Pure::Select => self.op(Op::Select, ty, args),
            Pure::Bitcast(to) => self.bitcast(args[0], to),
            Pure::Cast(to) => self.cast(args[0], to),
            // A fast operation merges only with another fast one, so a fence needs no instruction.
            Pure::Fence | Pure::AtMost | Pure::InRow => args[0],
            _ if ty == Scalar::Bool => self.on_bools(op, args),
            _ if ty == Scalar::F16 => self.on_halves(op, args),
            _ if ty.is_float() => self.on_floats(op, args),
            _ => self.on_ints(op, args[0], args[args.len() - 1]),
        }
    }

    /// Emits an operation whose second operand is a number.
    pub fn with(&mut self, op: Pure, a: V, b: impl Into<i128>) -> V {
        let b = self.int(a.ty, b);
        self.pure(op, &[a, b])
    }

    pub fn select(&mut self, condition: V, a: V, b: V) -> V {
        self.pure(Pure::Select, &[condition, a, b])
    }

    pub fn bitcast(&mut self, value: V, to: Scalar) -> V {
        if self.ty(value.ty) == self.ty(to) { value.typed(to) } else { self.op(Op::Bitcast, to, &[value]) }
    }

    /// Returns the unsigned integer as which memory holds a value.
    pub fn encode(&mut self, value: V) -> V {
        if value.ty == Scalar::Bool { self.cast(value, Scalar::U8) } else { self.bitcast(value, value.ty.unsigned()) }
    }

    /// Undoes [`Builder::encode`].
    pub fn decode(&mut self, bits: V, ty: Scalar) -> V {
        if ty == Scalar::Bool { self.with(Pure::Ne, bits, 0) } else { self.bitcast(bits, ty) }
    }

    /// Emits `value as to`.
    pub fn cast(&mut self, value: V, to: Scalar) -> V {
        let from = value.ty;
        let code = match (from.is_float(), to.is_float()) {
            _ if from == to => return value,
            _ if from == Scalar::F16 => {
                let single = self.call(Routine::HalfToSingle, &[value]);
                return self.cast(single, to);
            }
            _ if to == Scalar::F16 => {
                let single = self.cast(value, Scalar::F32);
                return self.call(Routine::SingleToHalf, &[single]);
            }
            _ if from == Scalar::Bool => {
                let [one, zero] = [1, 0].map(|number| self.int(to, number));
                return self.select(value, one, zero);
            }
            (true, false) => return self.saturate(value, to),
            (false, false) if from.bits() == to.bits() => return value.typed(to),
            _ if is_narrow(from) => {
                let word = self.extend(value);
                return self.cast(word, to);
            }
            _ if is_narrow(to) => {
                let word = self.cast(value, Scalar::U32);
                return self.with(Pure::And, word, to.unsigned().max_value()).typed(to);
            }
            (true, true) => Op::FConvert,
            (false, true) if from.is_signed() => Op::ConvertSToF,
            (false, true) => Op::ConvertUToF,
            (false, false) if from.is_signed() && from.bits() < to.bits() => Op::SConvert,
            (false, false) => Op::UConvert,
        };
        self.op(code, to, &[value])
    }

    /// Returns a narrow integer as a 32-bit one of the same sign.
    fn extend(&mut self, value: V) -> V {
        if !value.ty.is_signed() {
            return value.typed(Scalar::U32);
        }
        let [offset, count] = [0, value.ty.bits()].map(|number| self.int(Scalar::U32, number));
        self.op(Op::BitFieldSExtract, Scalar::I32, &[value, offset, count])
    }

    /// Converts a float to an integer as Rust's `as` does.
    fn saturate(&mut self, value: V, to: Scalar) -> V {
        let [least, past, zero] = [to.min_value(), to.max_value() + 1, 0].map(|bound| self.int(value.ty, bound));
        let is_under = self.pure(Pure::Lt, &[value, least]);
        let is_over = self.pure(Pure::Le, &[past, value]);
        let is_below_end = self.pure(Pure::Lt, &[value, past]);
        let safe = self.select(is_below_end, value, zero);
        let safe = self.select(is_under, least, safe);
        let code = if to.is_signed() { Op::ConvertFToS } else { Op::ConvertFToU };
        let plain = self.op(code, if is_narrow(to) { Scalar::U32 } else { to }, &[safe]);
        let plain = self.cast(plain, to);
        let greatest = self.int(to, to.max_value());
        self.select(is_over, greatest, plain)
    }

    /// Calls the function of a routine. The first call adds that function to the module.
    fn call(&mut self, routine: Routine, args: &[V]) -> V {
        let key = (routine, args[0].ty);
        let (function, ty) = self.routines.get(&key).copied().unwrap_or_else(|| {
            let types: Vec<Scalar> = args.iter().map(|arg| arg.ty).collect();
            let function = self.function(&types, |b, params| b.evaluate(routine, &types, params));
            *self.routines.entry(key).or_insert(function)
        });
        self.value(Op::FunctionCall, ty, ids([function].into_iter().chain(args.iter().map(|arg| arg.id))))
    }

    fn evaluate(&mut self, routine: Routine, types: &[Scalar], params: &[V]) -> V {
        let mut values: Vec<V> = Vec::new();
        for node in routine.formula(types).0 {
            values.push(match node {
                Node::Param(position) => params[position],
                Node::Const(constant) => self.constant(constant),
                Node::Pure(Pure::FastDiv, args) => self.op(Op::FDiv, Scalar::F32, &[values[args[0]], values[args[1]]]),
                Node::Pure(op, args) => self.pure(op, &Vec::from_iter(args.iter().map(|&arg| values[arg]))),
            });
        }
        values[values.len() - 1]
    }

    fn on_bools(&mut self, op: Pure, args: &[V]) -> V {
        let code = match op {
            Pure::Not => Op::LogicalNot,
            Pure::And => Op::LogicalAnd,
            Pure::Or => Op::LogicalOr,
            Pure::Xor | Pure::Ne => Op::LogicalNotEqual,
            Pure::Eq => Op::LogicalEqual,
            _ => {
                let numbers = [args[0], args[1]].map(|arg| self.cast(arg, Scalar::U32));
                return self.pure(op, &numbers);
            }
        };
        self.op(code, Scalar::Bool, args)
    }

    fn on_halves(&mut self, op: Pure, args: &[V]) -> V {
        let bits = args[0].typed(Scalar::U16);
        match op {
            Pure::Neg => self.with(Pure::Xor, bits, 0x8000).typed(Scalar::F16),
            Pure::Abs => self.with(Pure::And, bits, 0x7fff).typed(Scalar::F16),
            Pure::CopySign => self.copy_sign(args[0], args[1]),
            _ => {
                let singles: Vec<V> = args.iter().map(|&arg| self.cast(arg, Scalar::F32)).collect();
                let result = self.on_floats(op.exact(), &singles);
                if result.ty == Scalar::Bool { result } else { self.cast(result, Scalar::F16) }
            }
        }
    }

    fn copy_sign(&mut self, a: V, b: V) -> V {
        let [size, sign] = [a, b].map(|float| self.encode(float));
        let size = self.with(Pure::And, size, a.ty.signed().max_value());
        let sign = self.with(Pure::And, sign, a.ty.signed().min_value());
        let bits = self.pure(Pure::Or, &[size, sign]);
        self.bitcast(bits, a.ty)
    }

    fn on_floats(&mut self, op: Pure, args: &[V]) -> V {
        let ty = args[0].ty;
        let result = match op {
            Pure::Add | Pure::FastAdd => self.op(Op::FAdd, ty, args),
            Pure::Sub | Pure::FastSub => self.op(Op::FSub, ty, args),
            Pure::Mul | Pure::FastMul => self.op(Op::FMul, ty, args),
            Pure::Neg => self.op(Op::FNegate, ty, args),
            Pure::Eq => self.op(Op::FOrdEqual, Scalar::Bool, args),
            Pure::Ne => self.op(Op::FUnordNotEqual, Scalar::Bool, args),
            Pure::Lt => self.op(Op::FOrdLessThan, Scalar::Bool, args),
            Pure::Le => self.op(Op::FOrdLessThanEqual, Scalar::Bool, args),
            Pure::Abs => self.glsl(Glsl::FAbs, args),
            Pure::Floor => self.glsl(Glsl::Floor, args),
            Pure::Ceil => self.glsl(Glsl::Ceil, args),
            // Lavapipe's instruction leaves an `f64` above 2^24 as it is.
            Pure::Trunc if ty == Scalar::F64 => {
                let size = self.glsl(Glsl::FAbs, args);
                let whole = self.glsl(Glsl::Floor, &[size]);
                self.copy_sign(whole, args[0])
            }
            Pure::Trunc => self.glsl(Glsl::Trunc, args),
            Pure::RoundEven if ty == Scalar::F64 => self.call(Routine::RoundEven, args),
            Pure::RoundEven => self.glsl(Glsl::RoundEven, args),
            Pure::Min | Pure::Max => self.extreme(op, args[0], args[1]),
            Pure::CopySign => self.copy_sign(args[0], args[1]),
            Pure::FastMulAdd => self.glsl(Glsl::Fma, args),
            Pure::MulAdd => self.mul_add(args),
            Pure::FastDiv if ty == Scalar::F32 => self.call(Routine::FastQuotient, args),
            Pure::FastSqrt if ty == Scalar::F32 => self.glsl(Glsl::Sqrt, args),
            Pure::Div | Pure::FastDiv => self.exactly([Routine::FusedQuotient, Routine::Quotient], args),
            Pure::Sqrt | Pure::FastSqrt => self.exactly([Routine::FusedRoot, Routine::Root], args),
            _ => unreachable!("{op:?} of floats"),
        };
        if matches!(op, Pure::FastAdd | Pure::FastSub | Pure::FastMul) {
            // NaN and infinity keep working, so that a simulation that blows up can notice.
            let flags = FPFastMathMode::ALLOW_CONTRACT | FPFastMathMode::ALLOW_REASSOC;
            self.decorate(result.id, Decoration::FPFastMathMode, Some(flags.into()));
        }
        result
    }

    fn mul_add(&mut self, args: &[V]) -> V {
        match self.features.fma {
            Fma::Emulated => self.call(Routine::MulAdd, args),
            Fma::Probed => self.glsl(Glsl::Fma, args),
            Fma::Promised => {
                self.require_from("SPV_KHR_fma", Capability::FMAKHR);
                self.op(Op::FmaKHR, args[0].ty, args)
            }
        }
    }

    /// Emits a correctly rounded quotient or root, by the quick routine if that can take the operands.
    fn exactly(&mut self, [quick, general]: [Routine; 2], args: &[V]) -> V {
        if args[0].ty != Scalar::F32 || self.features.fma == Fma::Emulated {
            return self.call(general, args);
        }
        let mut is_quick = self.constant(true.into());
        for &arg in args {
            let size = if quick == Routine::FusedRoot { arg } else { self.pure(Pure::Abs, &[arg]) };
            let is_moderate = self.call(Routine::IsModerate, &[size]);
            is_quick = self.pure(Pure::And, &[is_quick, is_moderate]);
        }
        self.choose(is_quick, Scalar::F32, |b, is_quick| b.call(if is_quick { quick } else { general }, args))
    }

    /// Emits `min` or `max` of floats. Vulkan's own do not order the zeros.
    fn extreme(&mut self, op: Pure, a: V, b: V) -> V {
        let is_passed = self.pure(Pure::Lt, &if op == Pure::Min { [b, a] } else { [a, b] });
        let is_nan = self.pure(Pure::Ne, &[a, a]);
        let takes_second = self.pure(Pure::Or, &[is_passed, is_nan]);
        let chosen = self.select(takes_second, b, a);
        let bits = [a, b].map(|float| self.encode(float));
        let merged = self.pure(if op == Pure::Min { Pure::Or } else { Pure::And }, &bits);
        let merged = self.bitcast(merged, a.ty);
        let are_equal = self.pure(Pure::Eq, &[a, b]);
        self.select(are_equal, merged, chosen)
    }

    fn on_ints(&mut self, op: Pure, a: V, b: V) -> V {
        let ty = a.ty;
        let by_sign = |signed, unsigned| if ty.is_signed() { signed } else { unsigned };
        let (code, result) = match op {
            Pure::CountOnes | Pure::LeadingZeros | Pure::TrailingZeros | Pure::ReverseBits => {
                return self.on_bits(op, a);
            }
            Pure::MulHigh => return self.mul_high(a, b),
            _ if is_narrow(ty) => return self.on_narrow(op, a, b),
            Pure::Neg => return self.op(Op::SNegate, ty, &[a]),
            Pure::Not => return self.op(Op::Not, ty, &[a]),
            Pure::Div | Pure::Rem => return self.divide(op, a, b),
            Pure::Shl | Pure::Shr => {
                let amount = self.with(Pure::And, b, ty.bits() - 1);
                let right = by_sign(Op::ShiftRightArithmetic, Op::ShiftRightLogical);
                return self.op(if op == Pure::Shl { Op::ShiftLeftLogical } else { right }, ty, &[a, amount]);
            }
            Pure::Min | Pure::Max => {
                let is_less = self.pure(Pure::Lt, &[a, b]);
                return if op == Pure::Min { self.select(is_less, a, b) } else { self.select(is_less, b, a) };
            }
            Pure::Add => (Op::IAdd, ty),
            Pure::Sub => (Op::ISub, ty),
            Pure::Mul => (Op::IMul, ty),
            Pure::And => (Op::BitwiseAnd, ty),
            Pure::Or => (Op::BitwiseOr, ty),
            Pure::Xor => (Op::BitwiseXor, ty),
            Pure::Eq => (Op::IEqual, Scalar::Bool),
            Pure::Ne => (Op::INotEqual, Scalar::Bool),
            Pure::Lt => (by_sign(Op::SLessThan, Op::ULessThan), Scalar::Bool),
            Pure::Le => (by_sign(Op::SLessThanEqual, Op::ULessThanEqual), Scalar::Bool),
            _ => unreachable!("{op:?} of integers"),
        };
        self.op(code, result, &[a, b])
    }

    /// Emits an operation on narrow integers as one on 32 bits.
    fn on_narrow(&mut self, op: Pure, a: V, b: V) -> V {
        let b = if matches!(op, Pure::Shl | Pure::Shr) { self.with(Pure::And, b, a.ty.bits() - 1) } else { b };
        let words = [a, b].map(|operand| self.extend(operand));
        let result = self.on_ints(op, words[0], words[1]);
        if result.ty == Scalar::Bool { result } else { self.cast(result, a.ty) }
    }

    /// Emits a quotient or a remainder. A divisor that would panic in Rust counts as 1.
    fn divide(&mut self, op: Pure, a: V, b: V) -> V {
        let ty = a.ty;
        let mut faults = self.with(Pure::Eq, b, 0);
        if ty.is_signed() {
            let is_least = self.with(Pure::Eq, a, ty.min_value());
            let negates = self.with(Pure::Eq, b, -1);
            let overflows = self.pure(Pure::And, &[is_least, negates]);
            faults = self.pure(Pure::Or, &[faults, overflows]);
        }
        let one = self.int(ty, 1);
        let divisor = self.select(faults, one, b);
        if !ty.is_signed() {
            return self.op(if op == Pure::Div { Op::UDiv } else { Op::UMod }, ty, &[a, divisor]);
        }
        let quotient = self.op(Op::SDiv, ty, &[a, divisor]);
        if op == Pure::Div {
            return quotient;
        }
        // Vulkan leaves `OpSRem` of a negative number undefined.
        let product = self.pure(Pure::Mul, &[quotient, divisor]);
        self.pure(Pure::Sub, &[a, product])
    }

    fn mul_high(&mut self, a: V, b: V) -> V {
        if a.ty.is_wide_int() {
            return self.call(Routine::MulHigh, &[a, b]);
        }
        let wide = [a, b].map(|factor| self.cast(factor, Scalar::U64));
        let product = self.pure(Pure::Mul, &wide);
        let high = self.with(Pure::Shr, product, a.ty.bits());
        self.cast(high, a.ty)
    }

    /// Emits an operation that counts or reverses bits, which Vulkan has only on 32 bits.
    fn on_bits(&mut self, op: Pure, a: V) -> V {
        let width = a.ty.bits();
        let routine = match op {
            Pure::CountOnes => Routine::CountOnes,
            Pure::LeadingZeros => Routine::LeadingZeros,
            Pure::ReverseBits => Routine::ReverseBits,
            _ => {
                let below = self.with(Pure::Sub, a, 1);
                let others = self.pure(Pure::Not, &[a]);
                let trailing = self.pure(Pure::And, &[below, others]);
                return self.on_bits(Pure::CountOnes, trailing);
            }
        };
        if width == 64 {
            return self.call(routine, &[a]);
        }
        let word = self.cast(a.typed(a.ty.unsigned()), Scalar::U32);
        let result = match routine {
            Routine::CountOnes => self.op(Op::BitCount, Scalar::U32, &[word]),
            Routine::LeadingZeros => {
                let highest = self.glsl(Glsl::FindUMsb, &[word]);
                let last = self.constant(Const::int(Scalar::U32, i128::from(width) - 1));
                self.pure(Pure::Sub, &[last, highest])
            }
            _ => {
                let reversed = self.op(Op::BitReverse, Scalar::U32, &[word]);
                self.with(Pure::Shr, reversed, 32 - width)
            }
        };
        self.cast(result, a.ty)
    }
}
