//! Lowers the built-in methods of floats, and the `%` of floats.
//!
//! Everything here is built from operations that IEEE 754 defines exactly, so every device gives the same bits.

use half::f16;
use quadrille_syntax::builtin::{FloatMethod, FloatOperation};

use super::{Flow, Lowerer};
use crate::builder::Builder;
use crate::{Const, Pure, Rmw, Scalar, Value};

impl Lowerer<'_> {
    /// Returns a constant of the same type as `like`, whose value is `double` for an `f64` and otherwise `single`.
    fn float(&mut self, like: Value, single: f32, double: f64) -> Value {
        let ty = self.b.ty(like);
        self.b.constant(Const::float(ty, if ty == Scalar::F64 { double } else { single.into() }))
    }

    /// Returns `a.min(b)` or `a.max(b)`, for any type of number. For two equal `f16`s, such as -0 and +0, it gives `a`,
    /// as the crate `half` does.
    pub(super) fn extreme(&mut self, op: Rmw, a: Value, b: Value) -> Value {
        let extreme = self.b.combine(op, a, b);
        if self.b.ty(a) != Scalar::F16 {
            return extreme;
        }
        let equal = self.b.eq(a, b);
        self.b.select(equal, a, extreme)
    }

    /// Lowers a method of floats that is one operation of the IR, and returns its result.
    pub(super) fn float_operation(&mut self, method: FloatOperation, args: &[Value]) -> Value {
        use FloatOperation as M;
        let op = match method {
            M::Abs => Pure::Abs,
            M::Floor => Pure::Floor,
            M::Ceil => Pure::Ceil,
            M::Trunc => Pure::Trunc,
            M::RoundTiesEven => Pure::RoundEven,
            M::CopySign => Pure::CopySign,
            M::MulAdd => Pure::MulAdd,
            M::ToBits => Pure::Bitcast(self.b.ty(args[0]).unsigned()),
            M::FromF32 | M::FromF32Const => Pure::Cast(Scalar::F16),
            M::ToF32 | M::ToF32Const => Pure::Cast(Scalar::F32),
            M::ToF64Const => Pure::Cast(Scalar::F64),
        };
        self.b.pure(op, args)
    }

    /// Lowers any other method of floats, and returns its result. The receiver is `args[0]`.
    pub(super) fn float_method(&mut self, method: FloatMethod, args: &[Value]) -> Flow<Value> {
        use FloatMethod as M;
        let x = args[0];
        let ty = self.b.ty(args[0]);
        let zero = self.b.int(ty, 0);
        let one = self.b.int(ty, 1);
        let infinity = self.float(x, f32::INFINITY, f64::INFINITY);
        let least_normal = match ty {
            Scalar::F16 => self.b.constant(f16::MIN_POSITIVE),
            _ => self.float(x, f32::MIN_POSITIVE, f64::MIN_POSITIVE),
        };
        let size = self.b.pure(Pure::Abs, &[x]);
        Ok(match method {
            M::Sqrt => self.relaxed(Pure::Sqrt, args),
            M::Recip => self.relaxed(Pure::Div, &[one, x]),
            M::Fract => {
                let whole = self.b.pure(Pure::Trunc, &[x]);
                self.b.sub(x, whole)
            }
            M::Round => {
                let whole = self.b.pure(Pure::Trunc, &[size]);
                let half = self.float(x, 0.5, 0.5);
                let fraction = self.b.sub(size, whole);
                let next = self.b.add(whole, one);
                let up = self.b.le(half, fraction);
                let rounded = self.b.select(up, next, whole);
                self.b.pure(Pure::CopySign, &[rounded, x])
            }
            M::Signum => {
                let nan = self.b.ne(x, x);
                let sign = self.b.pure(Pure::CopySign, &[one, x]);
                self.b.select(nan, x, sign)
            }
            M::ToDegrees => {
                let factor = self.float(x, 1f32.to_degrees(), 1f64.to_degrees());
                self.b.mul(x, factor)
            }
            M::ToRadians => {
                let factor = self.float(x, 1f32.to_radians(), 1f64.to_radians());
                self.b.mul(x, factor)
            }
            M::NextUp => self.next_up(x),
            M::NextDown => {
                let opposite = self.b.pure(Pure::Neg, &[x]);
                let next = self.next_up(opposite);
                self.b.pure(Pure::Neg, &[next])
            }
            M::Midpoint => {
                let y = args[1];
                // Halving first would round a denormal, and adding first can overflow.
                let half = self.float(x, 0.5, 0.5);
                let sum = self.b.add(x, y);
                let small = self.b.mul(sum, half);
                let halves = [self.b.mul(x, half), self.b.mul(y, half)];
                let large = self.b.add(halves[0], halves[1]);
                let size = self.b.pure(Pure::Abs, &[sum]);
                let finite = self.b.lt(size, infinity);
                self.b.select(finite, small, large)
            }
            M::IsNan => self.b.ne(x, x),
            M::IsFinite => self.b.lt(size, infinity),
            M::IsInfinite => self.b.eq(size, infinity),
            M::IsNormal => {
                let above = self.b.le(least_normal, size);
                let below = self.b.lt(size, infinity);
                self.b.and(above, below)
            }
            M::IsSubnormal => {
                let above = self.b.lt(zero, size);
                let below = self.b.lt(size, least_normal);
                self.b.and(above, below)
            }
            M::IsSignNegative | M::IsSignPositive => {
                let bits = self.b.pure(Pure::Bitcast(ty.signed()), &[x]);
                let negative = self.b.with(Pure::Lt, bits, 0);
                if method == M::IsSignNegative { negative } else { self.b.not(negative) }
            }
            M::DivEuclid | M::RemEuclid if ty == Scalar::F16 => return Err(self.unavailable(method.name())),
            M::RemEuclid => {
                let y = args[1];
                let rest = self.remainder(x, y);
                let period = self.b.pure(Pure::Abs, &[y]);
                let negative = self.b.lt(rest, zero);
                let raised = self.b.add(rest, period);
                self.b.select(negative, raised, rest)
            }
            M::DivEuclid => {
                let y = args[1];
                let ratio = self.b.div(x, y);
                let rest = self.float_remainder(x, y);
                let quotient = self.b.pure(Pure::Trunc, &[ratio]);
                let step = self.b.pure(Pure::CopySign, &[one, y]);
                let negative = self.b.lt(rest, zero);
                let moved = self.b.sub(quotient, step);
                self.b.select(negative, moved, quotient)
            }
        })
    }

    /// Returns the least float that is greater than `x`, by stepping its bits.
    fn next_up(&mut self, x: Value) -> Value {
        let ty = self.b.ty(x);
        let zero = self.float(x, 0.0, 0.0);
        let infinity = self.float(x, f32::INFINITY, f64::INFINITY);
        let bits = self.b.pure(Pure::Bitcast(ty.unsigned()), &[x]);
        let size = self.b.pure(Pure::Abs, &[x]);
        let size_bits = self.b.pure(Pure::Bitcast(ty.unsigned()), &[size]);
        let inwards = self.b.with(Pure::Sub, bits, 1);
        let outwards = self.b.with(Pure::Add, size_bits, 1);
        let negative = self.b.lt(x, zero);
        let moves = self.b.lt(x, infinity);
        let next = self.b.select(negative, inwards, outwards);
        let next = self.b.pure(Pure::Bitcast(ty), &[next]);
        self.b.select(moves, next, x)
    }

    /// Returns `x % y`, which is exact.
    pub(super) fn float_remainder(&mut self, x: Value, y: Value) -> Value {
        if let (Some(a), Some(b)) = (self.b.as_const(x), self.b.as_const(y)) {
            return self.b.constant(Const::float(a.ty(), a.as_float() % b.as_float()));
        }
        if self.b.ty(x) == Scalar::F16 {
            let x = self.b.cast(x, Scalar::F32);
            let y = self.b.cast(y, Scalar::F32);
            let rest = self.float_remainder(x, y);
            return self.b.cast(rest, Scalar::F16);
        }
        let zero = self.float(x, 0.0, 0.0);
        let infinity = self.float(x, f32::INFINITY, f64::INFINITY);
        let ty = self.b.ty(x);
        let whole = self.float(x, f32::EPSILON.recip(), f64::EPSILON.recip());
        let b = &mut self.b;
        let dividend = b.pure(Pure::Abs, &[x]);
        let divisor = b.pure(Pure::Abs, &[y]);
        // A small quotient is either right or too large by 1, and in both cases the fused remainder is exact. A large
        // quotient needs long division.
        let ratio = b.div(dividend, divisor);
        let quotient = b.pure(Pure::Trunc, &[ratio]);
        let opposite = b.pure(Pure::Neg, &[divisor]);
        let rest = b.pure(Pure::MulAdd, &[quotient, opposite, dividend]);
        let overshot = b.lt(rest, zero);
        let raised = b.add(rest, divisor);
        let rest = b.select(overshot, raised, rest);
        let small = b.lt(ratio, whole);
        let finite = b.lt(divisor, infinity);
        let usual = b.and(small, finite);
        let rest =
            b.branch(usual, &[ty], |b, usual| vec![if usual { rest } else { long_division(b, dividend, divisor) }]);
        b.pure(Pure::CopySign, &[rest[0], x])
    }
}

/// Returns the remainder of two floats that are not negative, one bit at a time. Every doubling, halving and
/// subtraction in it is exact.
fn long_division(b: &mut Builder, dividend: Value, divisor: Value) -> Value {
    let ty = b.ty(dividend);
    let zero = b.constant(Const::float(ty, 0.0));
    let half = b.constant(Const::float(ty, 0.5));
    let infinity = b.constant(Const::float(ty, f64::INFINITY));
    let nan = b.constant(Const::float(ty, f64::NAN));
    let finite = b.lt(dividend, infinity);
    let nonzero = b.lt(zero, divisor);
    let defined = b.and(finite, nonzero);
    // A NaN ends both loops at once.
    let dividend = b.select(defined, dividend, nan);
    let can_double = |b: &mut Builder, multiple: &[Value]| {
        let double = b.add(multiple[0], multiple[0]);
        b.le(double, dividend)
    };
    let multiple = b.repeat_while(&[divisor], can_double, |b, multiple| vec![b.add(multiple[0], multiple[0])])[0];
    b.repeat_while(
        &[dividend, multiple],
        |b, state| b.le(divisor, state[0]),
        |b, state| {
            let fits = b.le(state[1], state[0]);
            let less = b.sub(state[0], state[1]);
            vec![b.select(fits, less, state[0]), b.mul(state[1], half)]
        },
    )[0]
}
