//! Lowers the built-in methods of integers.
//!
//! Each behaves as std's does in a release build. Where a debug build would panic on overflow, only the checking device
//! reports a fault.

use quadrille_syntax::Operator;
use quadrille_syntax::builtin::IntMethod;

use super::value::Val;
use super::{Flow, Lowerer};
use crate::builder::Builder;
use crate::{Pure, Scalar, Value};

impl Lowerer<'_> {
    /// Lowers a method of integers, and returns its result. The receiver is `args[0]`.
    pub(super) fn int_method(&mut self, method: IntMethod, args: &[Value]) -> Flow<Val> {
        use IntMethod as M;
        let a = args[0];
        let ty = self.b.ty(a);
        // `b` is the second operand of the methods that have one, and `same` is `b` in the type of `a`.
        let b = args.get(1).copied().unwrap_or(a);
        let same = self.b.cast(b, ty);
        Ok(Val::from(match method {
            M::WrappingAdd | M::WrappingAddSigned | M::WrappingAddUnsigned => self.b.add(a, same),
            M::WrappingSub | M::WrappingSubSigned | M::WrappingSubUnsigned => self.b.sub(a, same),
            M::WrappingMul => self.b.mul(a, b),
            M::WrappingDiv => self.check_divisor(Pure::Div, b).map(|()| self.b.div(a, b))?,
            M::WrappingRem => self.check_divisor(Pure::Rem, b).map(|()| self.b.rem(a, b))?,
            M::WrappingNeg => self.b.pure(Pure::Neg, &[a]),
            M::WrappingShl => self.b.pure(Pure::Shl, &[a, same]),
            M::WrappingShr => self.b.pure(Pure::Shr, &[a, same]),
            M::OverflowingAdd => return Ok(self.overflowing(Pure::Add, a, b)),
            M::OverflowingSub => return Ok(self.overflowing(Pure::Sub, a, b)),
            M::OverflowingMul => return Ok(self.overflowing(Pure::Mul, a, b)),
            M::SaturatingAdd => self.saturating(Pure::Add, a, b),
            M::SaturatingSub => self.saturating(Pure::Sub, a, b),
            M::SaturatingMul => self.saturating(Pure::Mul, a, b),
            M::SaturatingNeg | M::SaturatingAbs => {
                let negatable = self.b.with(Pure::Max, a, ty.min_value() + 1);
                if method == M::SaturatingAbs {
                    self.magnitude(negatable)
                } else {
                    self.b.pure(Pure::Neg, &[negatable])
                }
            }

            // The operator is lowered first only for its checks.
            M::DivEuclid => self.arithmetic(Operator::Div, a, b).map(|_| self.euclid(Pure::Div, a, b))?,
            M::RemEuclid => self.arithmetic(Operator::Rem, a, b).map(|_| self.euclid(Pure::Rem, a, b))?,
            M::WrappingDivEuclid => self.check_divisor(Pure::Div, b).map(|()| self.euclid(Pure::Div, a, b))?,
            M::WrappingRemEuclid => self.check_divisor(Pure::Rem, b).map(|()| self.euclid(Pure::Rem, a, b))?,
            M::DivCeil => self.check_divisor(Pure::Div, b).map(|()| self.b.div_ceil(a, b))?,
            M::NextMultipleOf => {
                self.check_divisor(Pure::Rem, b)?;
                let quotient = self.b.div_ceil(a, b);
                self.arithmetic(Operator::Mul, quotient, b)?
            }
            M::IsMultipleOf => {
                let by_zero = self.b.with(Pure::Eq, b, 0);
                let rest = self.b.rem(a, b);
                let rest = self.b.select(by_zero, a, rest);
                self.b.with(Pure::Eq, rest, 0)
            }
            M::Midpoint => self.int_midpoint(a, b),

            M::Abs => self.negate(a).map(|_| self.magnitude(a))?,
            M::WrappingAbs => self.magnitude(a),
            M::UnsignedAbs => {
                let size = self.magnitude(a);
                self.b.cast(size, ty.unsigned())
            }
            M::AbsDiff => {
                let high = self.b.max(a, b);
                let low = self.b.min(a, b);
                let difference = self.b.sub(high, low);
                self.b.cast(difference, ty.unsigned())
            }
            M::Signum => {
                let capped = self.b.with(Pure::Min, a, 1);
                self.b.with(Pure::Max, capped, -1)
            }
            M::IsNegative => self.is_negative(a),
            M::IsPositive => self.is_positive(a),
            M::CastSigned => self.b.cast(a, ty.signed()),
            M::CastUnsigned => self.b.cast(a, ty.unsigned()),

            M::WrappingPow => self.power(a, b).0,
            M::Pow => {
                let (power, overflowed) = self.power(a, b);
                self.forbid_overflow(overflowed, "attempt to raise to a power with overflow").map(|()| power)?
            }
            M::Isqrt => self.isqrt(a)?,
            M::Ilog2 => self.ilog2(a)?,
            M::Ilog10 => self.ilog10(a)?,
            M::IsPowerOfTwo => {
                let ones = self.b.pure(Pure::CountOnes, &[a]);
                self.b.with(Pure::Eq, ones, 1)
            }
            M::NextPowerOfTwo => self.next_power_of_two(a)?,

            M::CountOnes | M::CountZeros => self.count_bits(Pure::CountOnes, a, method == M::CountZeros),
            M::LeadingZeros | M::LeadingOnes => self.count_bits(Pure::LeadingZeros, a, method == M::LeadingOnes),
            M::TrailingZeros | M::TrailingOnes => self.count_bits(Pure::TrailingZeros, a, method == M::TrailingOnes),
            M::RotateLeft | M::RotateRight => self.rotate(a, b, method == M::RotateLeft),
            M::ReverseBits => self.b.pure(Pure::ReverseBits, &[a]),
            M::SwapBytes => self.swap_bytes(a),
        }))
    }

    fn is_positive(&mut self, a: Value) -> Value {
        let ty = self.b.ty(a);
        let zero = self.b.int(ty, 0);
        self.b.lt(zero, a)
    }

    fn is_negative(&mut self, a: Value) -> Value {
        self.b.with(Pure::Lt, a, 0)
    }

    /// Returns the absolute value of `a`, which wraps for the least value.
    fn magnitude(&mut self, a: Value) -> Value {
        let negative = self.is_negative(a);
        let opposite = self.b.pure(Pure::Neg, &[a]);
        self.b.select(negative, opposite, a)
    }

    /// Returns the count `op` of the bits of `a`, or of `!a` if `inverted` is set, as a `u32`.
    fn count_bits(&mut self, op: Pure, a: Value, inverted: bool) -> Value {
        let a = if inverted { self.b.not(a) } else { a };
        let count = self.b.pure(op, &[a]);
        self.b.cast(count, Scalar::U32)
    }

    fn rotate(&mut self, a: Value, amount: Value, leftwards: bool) -> Value {
        let ty = self.b.ty(a);
        let bits = self.b.cast(a, ty.unsigned());
        let by = self.b.cast(amount, ty.unsigned());
        let back = self.b.pure(Pure::Neg, &[by]);
        let high = self.b.pure(Pure::Shl, &[bits, if leftwards { by } else { back }]);
        let low = self.b.pure(Pure::Shr, &[bits, if leftwards { back } else { by }]);
        let rotated = self.b.or(high, low);
        self.b.cast(rotated, ty)
    }

    fn swap_bytes(&mut self, a: Value) -> Value {
        let ty = self.b.ty(a);
        (0..ty.bytes()).fold(self.b.int(ty, 0), |swapped, k| {
            let shifted = self.b.with(Pure::Shr, a, 8 * k);
            let byte = self.b.with(Pure::And, shifted, 0xFF);
            let moved = self.b.with(Pure::Shl, byte, 8 * (ty.bytes() - 1 - k));
            self.b.or(swapped, moved)
        })
    }

    fn next_power_of_two(&mut self, a: Value) -> Flow<Value> {
        let ty = self.b.ty(a);
        let below = self.b.with(Pure::Sub, a, 1);
        let all = self.b.int(ty, -1);
        let one = self.b.int(ty, 1);
        let zeros = self.b.pure(Pure::LeadingZeros, &[below]);
        let mask = self.b.pure(Pure::Shr, &[all, zeros]);
        let small = self.b.le(a, one);
        let power = self.b.add(mask, one);
        let power = self.b.select(small, one, power);
        let wrapped = self.b.with(Pure::Eq, power, 0);
        self.forbid_overflow(wrapped, "attempt to find the next power of two with overflow")?;
        Ok(power)
    }

    fn ilog2(&mut self, a: Value) -> Flow<Value> {
        let ty = self.b.ty(a);
        let positive = self.is_positive(a);
        self.require(positive, "the argument of `ilog2` is not positive")?;
        let top = self.b.int(Scalar::U32, (ty.bits() - 1).into());
        let zeros = self.count_bits(Pure::LeadingZeros, a, false);
        Ok(self.b.sub(top, zeros))
    }

    /// Returns the logarithm by counting the powers of ten that `a` has reached.
    fn ilog10(&mut self, a: Value) -> Flow<Value> {
        let ty = self.b.ty(a);
        let positive = self.is_positive(a);
        self.require(positive, "the argument of `ilog10` is not positive")?;
        Ok((1..=ty.max_value().ilog10()).fold(self.b.int(Scalar::U32, 0), |digits, power| {
            let power = self.b.int(ty, 10i128.pow(power));
            let reached = self.b.le(power, a);
            let reached = self.b.cast(reached, Scalar::U32);
            self.b.add(digits, reached)
        }))
    }

    fn isqrt(&mut self, a: Value) -> Flow<Value> {
        let negative = self.is_negative(a);
        let ok = self.b.not(negative);
        self.require(ok, "the argument of `isqrt` is negative")?;
        let wide = self.b.cast(a, Scalar::U64);
        // Some devices lack `f64`. One step of Newton's takes an `f32`'s root to the answer, or to 1 more.
        let float = self.b.cast(a, Scalar::F32);
        let guess = self.b.pure(Pure::Sqrt, &[float]);
        let root = self.b.cast(guess, Scalar::U32);
        let root = self.b.cast(root, Scalar::U64);
        let square = self.b.mul(root, root);
        let remainder = self.b.sub(wide, square);
        let remainder = self.b.cast(remainder, Scalar::I64);
        let remainder = self.b.cast(remainder, Scalar::F32);
        let slope = self.b.add(guess, guess);
        let step = self.b.pure(Pure::Div, &[remainder, slope]);
        let step = self.b.pure(Pure::RoundEven, &[step]);
        let step = self.b.cast(step, Scalar::I32);
        let step = self.b.cast(step, Scalar::U64);
        let root = self.b.add(root, step);
        let root = self.b.with(Pure::Min, root, u32::MAX);
        let square = self.b.mul(root, root);
        let over = self.b.lt(wide, square);
        let excess = self.b.cast(over, Scalar::U64);
        let root = self.b.sub(root, excess);
        let ty = self.b.ty(a);
        Ok(self.b.cast(root, ty))
    }

    /// Returns `(a + b) / 2` rounded towards zero, without overflow.
    fn int_midpoint(&mut self, a: Value, b: Value) -> Value {
        let ty = self.b.ty(a);
        let common = self.b.and(a, b);
        let differing = self.b.xor(a, b);
        let half = self.b.with(Pure::Shr, differing, 1);
        let floor = self.b.add(common, half);
        let negative = self.is_negative(floor);
        let negative = self.b.cast(negative, ty);
        let towards_zero = self.b.and(negative, differing);
        self.b.add(floor, towards_zero)
    }

    /// Returns the Euclidean quotient if `op` is `Div`, and otherwise the Euclidean remainder. The caller checks `b`.
    fn euclid(&mut self, op: Pure, a: Value, b: Value) -> Value {
        let quotient = self.b.div(a, b);
        let rest = self.b.rem(a, b);
        let (exact, adjusted) = if op == Pure::Div {
            let up = self.b.with(Pure::Add, quotient, 1);
            let down = self.b.with(Pure::Sub, quotient, 1);
            let negative = self.is_negative(b);
            (quotient, self.b.select(negative, up, down))
        } else {
            let period = self.magnitude(b);
            (rest, self.b.add(rest, period))
        };
        let negative = self.is_negative(rest);
        self.b.select(negative, adjusted, exact)
    }

    /// Returns `base` to the power `exponent`, wrapped, and whether it wrapped. It works by repeated squaring, which is
    /// unrolled for a constant exponent.
    fn power(&mut self, base: Value, exponent: Value) -> (Value, Value) {
        let step = |b: &mut Builder, state: &[Value]| {
            let &[power, base, exponent, wrapped] = state else { unreachable!("the state has four values") };
            let bit = b.with(Pure::And, exponent, 1);
            let rest = b.with(Pure::Shr, exponent, 1);
            let odd = b.with(Pure::Ne, bit, 0);
            let more = b.with(Pure::Ne, rest, 0);
            let product = b.overflowing(Pure::Mul, power, base);
            let square = b.overflowing(Pure::Mul, base, base);
            let used = [b.and(odd, product.1), b.and(more, square.1)];
            vec![
                b.select(odd, product.0, power),
                square.0,
                rest,
                used.into_iter().fold(wrapped, |any, wraps| b.or(any, wraps)),
            ]
        };
        let ty = self.b.ty(base);
        let mut state = vec![self.b.int(ty, 1), base, exponent, self.b.constant(false)];
        while self.b.as_bits(state[2]).is_some_and(|left| left > 0) {
            state = step(&mut self.b, &state);
        }
        if self.b.as_const(state[2]).is_none() {
            state = self.b.repeat_while(&state, |b, state| b.with(Pure::Ne, state[2], 0), step);
        }
        (state[0], state[3])
    }

    /// Returns the tuple of the wrapped result and whether it wrapped.
    fn overflowing(&mut self, op: Pure, a: Value, b: Value) -> Val {
        let (result, overflowed) = self.b.overflowing(op, a, b);
        Val::tuple([result.into(), overflowed.into()])
    }

    fn saturating(&mut self, op: Pure, a: Value, b: Value) -> Value {
        let ty = self.b.ty(a);
        let (result, overflowed) = self.b.overflowing(op, a, b);
        let a_negative = self.is_negative(a);
        let b_negative = self.is_negative(b);
        let downwards = match op {
            Pure::Add => b_negative,
            Pure::Sub => self.b.not(b_negative),
            _ => self.b.xor(a_negative, b_negative),
        };
        let least = self.b.int(ty, ty.min_value());
        let greatest = self.b.int(ty, ty.max_value());
        let limit = self.b.select(downwards, least, greatest);
        self.b.select(overflowed, limit, result)
    }
}
