//! The methods of integers, as they behave in release builds.

use quadrille_syntax::Operator;

use super::value::Val;
use super::{Flow, Lowerer};
use crate::builder::Builder;
use crate::{Pure, Scalar, Value};

impl Lowerer<'_> {
    pub(super) fn int_method(&mut self, name: &str, args: &[Value]) -> Flow<Option<Val>> {
        let op = match name.split_once('_').map(|(_, op)| op) {
            Some("add") => Some(Pure::Add),
            Some("sub") => Some(Pure::Sub),
            Some("mul") => Some(Pure::Mul),
            _ => None,
        };
        let result = match (args, op) {
            (&[a, b], Some(op)) if name.starts_with("overflowing_") => {
                let (result, overflowed) = self.b.overflowing(op, a, b);
                return Ok(Some(Val::tuple([result.into(), overflowed.into()])));
            }
            (&[a, b], Some(op)) if name.starts_with("saturating_") => Some(self.saturating(op, a, b)),
            (&[a, b], Some(op)) => Some(self.b.pure(op, &[a, b])),
            (&[a, b], None) => self.int_binary(name, a, b)?,
            (&[a], _) => self.int_unary(name, a)?,
            _ => None,
        };
        Ok(result.map(Val::from))
    }

    fn is_negative(&mut self, a: Value) -> Value {
        self.b.with(Pure::Lt, a, 0)
    }

    fn magnitude(&mut self, a: Value) -> Value {
        let negative = self.is_negative(a);
        let opposite = self.b.pure(Pure::Neg, &[a]);
        self.b.select(negative, opposite, a)
    }

    fn count_bits(&mut self, op: Pure, a: Value, inverted: bool) -> Value {
        let a = if inverted { self.b.not(a) } else { a };
        let count = self.b.pure(op, &[a]);
        self.b.cast(count, Scalar::U32)
    }

    fn int_unary(&mut self, name: &str, a: Value) -> Flow<Option<Value>> {
        let ty = self.b.ty(a);
        Ok(Some(match name {
            "abs" => self.negate(a).map(|_| self.magnitude(a))?,
            "wrapping_abs" => self.magnitude(a),
            "unsigned_abs" => {
                let size = self.magnitude(a);
                self.b.cast(size, ty.unsigned())
            }
            "wrapping_neg" => self.b.pure(Pure::Neg, &[a]),
            "signum" => {
                let capped = self.b.with(Pure::Min, a, 1);
                self.b.with(Pure::Max, capped, -1)
            }
            "is_negative" => self.is_negative(a),
            "is_positive" => {
                let zero = self.b.int(ty, 0);
                self.b.lt(zero, a)
            }
            "cast_signed" => self.b.cast(a, ty.signed()),
            "cast_unsigned" => self.b.cast(a, ty.unsigned()),
            "count_ones" | "count_zeros" => self.count_bits(Pure::CountOnes, a, name == "count_zeros"),
            "leading_zeros" | "leading_ones" => self.count_bits(Pure::LeadingZeros, a, name == "leading_ones"),
            "trailing_zeros" | "trailing_ones" => self.count_bits(Pure::TrailingZeros, a, name == "trailing_ones"),
            "reverse_bits" => self.b.pure(Pure::ReverseBits, &[a]),
            "swap_bytes" => (0..ty.bytes()).fold(self.b.int(ty, 0), |swapped, k| {
                let shifted = self.b.with(Pure::Shr, a, 8 * k);
                let byte = self.b.with(Pure::And, shifted, 0xFF);
                let moved = self.b.with(Pure::Shl, byte, 8 * (ty.bytes() - 1 - k));
                self.b.or(swapped, moved)
            }),
            "is_power_of_two" => {
                let ones = self.b.pure(Pure::CountOnes, &[a]);
                self.b.with(Pure::Eq, ones, 1)
            }
            "next_power_of_two" => {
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
                power
            }
            "ilog2" => {
                let zero = self.b.int(ty, 0);
                let positive = self.b.lt(zero, a);
                self.require(positive, "the argument of `ilog2` is not positive")?;
                let top = self.b.int(Scalar::U32, (ty.bits() - 1).into());
                let zeros = self.count_bits(Pure::LeadingZeros, a, false);
                self.b.sub(top, zeros)
            }
            "ilog10" => {
                let zero = self.b.int(ty, 0);
                let positive = self.b.lt(zero, a);
                self.require(positive, "the argument of `ilog10` is not positive")?;
                (1..=ty.max_value().ilog10()).fold(self.b.int(Scalar::U32, 0), |digits, power| {
                    let power = self.b.int(ty, 10i128.pow(power));
                    let reached = self.b.le(power, a);
                    let reached = self.b.cast(reached, Scalar::U32);
                    self.b.add(digits, reached)
                })
            }
            "saturating_neg" | "saturating_abs" => {
                let negatable = self.b.with(Pure::Max, a, ty.min_value() + 1);
                if name == "saturating_abs" { self.magnitude(negatable) } else { self.b.pure(Pure::Neg, &[negatable]) }
            }
            "isqrt" => self.isqrt(a)?,
            _ => return Ok(None),
        }))
    }

    fn isqrt(&mut self, a: Value) -> Flow<Value> {
        let negative = self.is_negative(a);
        let ok = self.b.not(negative);
        self.require(ok, "the argument of `isqrt` is negative")?;
        let wide = self.b.cast(a, Scalar::U64);
        let float = self.b.cast(a, Scalar::F64);
        // Rounding can make the float root one too great, and never too small.
        let root = self.b.pure(Pure::Sqrt, &[float]);
        let root = self.b.cast(root, Scalar::U32);
        let root = self.b.cast(root, Scalar::U64);
        let square = self.b.mul(root, root);
        let over = self.b.lt(wide, square);
        let excess = self.b.cast(over, Scalar::U64);
        let root = self.b.sub(root, excess);
        let ty = self.b.ty(a);
        Ok(self.b.cast(root, ty))
    }

    fn int_binary(&mut self, name: &str, a: Value, b: Value) -> Flow<Option<Value>> {
        let ty = self.b.ty(a);
        let same = self.b.cast(b, ty);
        Ok(Some(match name {
            "wrapping_add_signed" | "wrapping_add_unsigned" => self.b.add(a, same),
            "wrapping_sub_signed" | "wrapping_sub_unsigned" => self.b.sub(a, same),
            "wrapping_shl" => self.b.pure(Pure::Shl, &[a, same]),
            "wrapping_shr" => self.b.pure(Pure::Shr, &[a, same]),
            "wrapping_div" | "wrapping_rem" => {
                let op = if name == "wrapping_div" { Pure::Div } else { Pure::Rem };
                self.check_divisor(op, b)?;
                self.b.pure(op, &[a, b])
            }
            "div_euclid" | "rem_euclid" | "wrapping_div_euclid" | "wrapping_rem_euclid" => self.euclid(name, a, b)?,
            "wrapping_pow" => self.power(a, b).0,
            "pow" => {
                let (power, overflowed) = self.power(a, b);
                self.forbid_overflow(overflowed, "attempt to raise to a power with overflow").map(|()| power)?
            }
            "rotate_left" | "rotate_right" => {
                let bits = self.b.cast(a, ty.unsigned());
                let by = self.b.cast(b, ty.unsigned());
                let back = self.b.pure(Pure::Neg, &[by]);
                let (left, right) = if name == "rotate_left" { (by, back) } else { (back, by) };
                let high = self.b.pure(Pure::Shl, &[bits, left]);
                let low = self.b.pure(Pure::Shr, &[bits, right]);
                let rotated = self.b.or(high, low);
                self.b.cast(rotated, ty)
            }
            "abs_diff" => {
                let high = self.b.max(a, b);
                let low = self.b.min(a, b);
                let difference = self.b.sub(high, low);
                self.b.cast(difference, ty.unsigned())
            }
            "div_ceil" | "next_multiple_of" => {
                self.check_divisor(if name == "div_ceil" { Pure::Div } else { Pure::Rem }, b)?;
                let quotient = self.b.div_ceil(a, b);
                if name == "div_ceil" { quotient } else { self.arithmetic(Operator::Mul, quotient, b)? }
            }
            "is_multiple_of" => {
                let by_zero = self.b.with(Pure::Eq, b, 0);
                let rest = self.b.rem(a, b);
                let rest = self.b.select(by_zero, a, rest);
                self.b.with(Pure::Eq, rest, 0)
            }
            "midpoint" => {
                let common = self.b.and(a, b);
                let differing = self.b.xor(a, b);
                let half = self.b.with(Pure::Shr, differing, 1);
                let floor = self.b.add(common, half);
                let negative = self.is_negative(floor);
                let negative = self.b.cast(negative, ty);
                let towards_zero = self.b.and(negative, differing);
                self.b.add(floor, towards_zero)
            }
            _ => return Ok(None),
        }))
    }

    fn euclid(&mut self, name: &str, a: Value, b: Value) -> Flow<Value> {
        let divides = name.contains("div");
        if name.starts_with("wrapping") {
            self.check_divisor(if divides { Pure::Div } else { Pure::Rem }, b)?;
        } else {
            self.arithmetic(if divides { Operator::Div } else { Operator::Rem }, a, b)?;
        }
        let quotient = self.b.div(a, b);
        let rest = self.b.rem(a, b);
        let (exact, adjusted) = if divides {
            let up = self.b.with(Pure::Add, quotient, 1);
            let down = self.b.with(Pure::Sub, quotient, 1);
            let negative = self.is_negative(b);
            (quotient, self.b.select(negative, up, down))
        } else {
            let period = self.magnitude(b);
            (rest, self.b.add(rest, period))
        };
        let negative = self.is_negative(rest);
        Ok(self.b.select(negative, adjusted, exact))
    }

    /// The wrapped power, by squaring, and whether it wrapped. A constant exponent needs no loop.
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
