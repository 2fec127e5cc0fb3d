//! The arithmetic of bounds: what an operation can give, if its operands lie in known intervals.

use smallvec::SmallVec;

use crate::{Const, Def, Module, Pure, Scalar, Value, limits};

/// How many operations deep a condition is followed into the arm of a select.
const GUARDED_DEPTH: u32 = 5;

/// The least and the greatest value of 64 bits, read as an `i64` whatever their type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval(pub i64, pub i64);

impl Interval {
    /// Any value.
    pub const ANY: Self = Self(i64::MIN, i64::MAX);
    /// The values of an `i32`.
    pub const I32: Self = Self(i32::MIN as i64, i32::MAX as i64);
    /// The values of a `u32`.
    pub const U32: Self = Self(0, u32::MAX as i64);
    pub(crate) const SMALL: Self = Self(0, limits::SMALL_COUNT as i64);

    /// Returns whether every value of this interval lies in `other`.
    pub fn within(self, other: Self) -> bool {
        other.0 <= self.0 && self.1 <= other.1
    }

    /// Returns the interval of `self op other`, where `op` is an addition, a subtraction or a multiplication.
    pub fn combined(self, op: Pure, other: Self) -> Self {
        let apply = match op {
            Pure::Add => i64::checked_add,
            Pure::Sub => i64::checked_sub,
            _ => i64::checked_mul,
        };
        let corners = [self.0, self.1].into_iter().flat_map(|a| [other.0, other.1].map(|b| apply(a, b)));
        corners.map(|corner| corner.map_or(Self::ANY, |at| Self(at, at))).reduce(Self::union).unwrap_or(Self::ANY)
    }

    /// Returns the values that are in both. If there are none, the code cannot be reached, and it returns `self`.
    pub(crate) fn intersection(self, other: Self) -> Self {
        let both = Self(self.0.max(other.0), self.1.min(other.1));
        if both.0 <= both.1 { both } else { self }
    }

    pub(super) fn union(self, other: Self) -> Self {
        Self(self.0.min(other.0), self.1.max(other.1))
    }

    /// Returns whether no value of the interval is negative.
    pub(crate) fn is_natural(self) -> bool {
        self.0 >= 0
    }

    /// Returns the interval of a `u64` that is less than some value of this interval.
    pub(crate) fn below(self) -> Self {
        if self.is_natural() { Self(0, (self.1 - 1).max(0)) } else { Self::ANY }
    }

    pub(crate) fn of_type(ty: Scalar) -> Self {
        if ty.is_float() || ty.bits() == 64 { Self::ANY } else { Self(ty.min_value() as i64, ty.max_value() as i64) }
    }

    pub(crate) fn of_const(constant: Const) -> Self {
        if constant.ty().is_float() { Self::ANY } else { Self(constant.as_int() as i64, constant.as_int() as i64) }
    }

    /// Returns the interval of `value`, following the operations that compute it at most `depth` deep.
    ///
    /// `known` gives whatever else the caller knows of each value on the way. It is told how much depth is left.
    pub(crate) fn of_value(module: &Module, value: Value, depth: u32, known: &impl Fn(Value, u32) -> Self) -> Self {
        let computed = match module.def(value) {
            Def::Const(constant) => return Self::of_const(*constant),
            Def::Pure(op, args) if depth > 0 && module.ty(value).is_int() => {
                Self::of_operation(module, *op, args, &mut |arg| Self::of_value(module, arg, depth - 1, known))
            }
            _ => Self::of_type(module.ty(value)),
        };
        computed.intersection(known(value, depth))
    }

    /// Returns the interval of `op`'s result, given a function that returns the interval of any value.
    pub(crate) fn of_operation(module: &Module, op: Pure, args: &[Value], of: &mut dyn FnMut(Value) -> Self) -> Self {
        let mut intervals: SmallVec<[Self; 3]> = args.iter().map(|&arg| of(arg)).collect();
        // The count of `start..end` is `if start < end { end - start } else { 0 }`. That difference cannot wrap.
        if let (Pure::Select, Def::Pure(order @ (Pure::Lt | Pure::Le), ends)) = (op, module.def(args[0]))
            && module.ty(ends[0]) == Scalar::U64
            && let Self(0.., most) = of(ends[1])
        {
            let span = Self(i64::from(*order == Pure::Lt).min(most), most);
            let difference = Difference { ends: (ends[1], ends[0]), span };
            intervals[1] = difference.interval_of(module, args[1], of, GUARDED_DEPTH);
        }
        Self::of_pure(op, module.ty(args[args.len() - 1]), &intervals)
    }

    /// Returns the interval of `op`'s result, given the intervals of its operands. The last operand has type `ty`.
    pub(crate) fn of_pure(op: Pure, ty: Scalar, args: &[Self]) -> Self {
        let (all, unwrapped) = match op {
            Pure::Cast(to) => (Self::of_type(to), if ty.is_float() { Self::ANY } else { args[0] }),
            Pure::Bitcast(to) => (Self::of_type(to), Self::ANY),
            Pure::Eq | Pure::Ne | Pure::Lt | Pure::Le => (Self(0, 1), Self::ANY),
            _ => (Self::of_type(ty), if ty.is_int() { Self::of_int(op, ty, args) } else { Self::ANY }),
        };
        if unwrapped.within(all) { unwrapped } else { all }
    }

    /// Returns the interval that the result of the integer operation `op` has if it does not wrap.
    fn of_int(op: Pure, ty: Scalar, args: &[Self]) -> Self {
        let a = args[0];
        let b = args[args.len() - 1];
        let unsigned = ty.is_unsigned();
        let natural = a.is_natural() && b.is_natural();
        let shifts = b.within(Self(0, i64::from(ty.bits()) - 1));
        let least = args.iter().filter(|arg| arg.is_natural()).map(|arg| arg.1).min();
        match op {
            Pure::Add | Pure::Sub | Pure::Mul => a.combined(op, b),
            Pure::Neg => Self(0, 0).combined(Pure::Sub, a),
            Pure::Select => args[1].union(b),
            Pure::Shl if shifts && b.0 == b.1 && b.0 < 63 => a.combined(Pure::Mul, Self(1 << b.0, 1 << b.0)),
            Pure::Shr if a.is_natural() => Self(0, if shifts { a.1 >> b.0 } else { a.1 }),
            Pure::Shr if unsigned && shifts && b.0 > 0 => Self(0, (u64::MAX >> b.0).cast_signed()),
            Pure::Div if natural => Self(0, a.1 / b.0.max(1)),
            Pure::Div if unsigned && b.0 > 1 => Self(0, (u64::MAX / b.0.cast_unsigned()).cast_signed()),
            Pure::Rem if (unsigned || natural) && b.is_natural() => b.below(),
            Pure::Rem if a.is_natural() => Self(0, a.1),
            Pure::Min if natural || !unsigned => Self(a.0.min(b.0), a.1.min(b.1)),
            Pure::Max if natural || !unsigned => Self(a.0.max(b.0), a.1.max(b.1)),
            Pure::Min | Pure::AtMost | Pure::And => least.map_or(Self::ANY, |least| Self(0, least)),
            Pure::Or | Pure::Xor if natural => Self(0, a.1.saturating_add(b.1)),
            _ => Self::ANY,
        }
    }
}

/// What the condition of a select says about its first arm: the difference of `ends` lies in `span`.
struct Difference {
    ends: (Value, Value),
    span: Interval,
}

impl Difference {
    /// Returns the interval of `value` in that arm.
    fn interval_of(
        &self,
        module: &Module,
        value: Value,
        of: &mut dyn FnMut(Value) -> Interval,
        depth: u32,
    ) -> Interval {
        match (module.def(value), of(value)) {
            _ if module.operands(Pure::Sub, value) == Some(self.ends) => self.span,
            (Def::Pure(op, args), known) if depth > 0 && !known.is_natural() && *op != Pure::Select => {
                Interval::of_operation(module, *op, args, &mut |arg| self.interval_of(module, arg, of, depth - 1))
            }
            (_, known) => known,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_result_lies_in_its_interval() {
        use Pure::*;
        let ends = [i64::MIN, -(1 << 40), -3, -1, 0, 1, 2, 7, 63, 64, 1 << 31, 1 << 40, i64::MAX];
        let intervals =
            || ends.into_iter().flat_map(|a| ends.into_iter().filter(move |&b| a <= b).map(move |b| Interval(a, b)));
        let members = |interval| ends.into_iter().filter(move |&at| Interval(at, at).within(interval));
        for op in [Add, Sub, Mul, Div, Rem, And, Or, Xor, Shl, Shr, Min, Max] {
            for (ty, first) in [Scalar::U64, Scalar::I64, Scalar::U32, Scalar::I8]
                .into_iter()
                .flat_map(|ty| intervals().map(move |a| (ty, a)))
            {
                let exists = |interval: &Interval| interval.within(Interval::of_type(ty));
                for second in intervals().filter(exists).filter(|_| exists(&first)) {
                    let bounds = Interval::of_pure(op, ty, &[first, second]);
                    for (a, b) in members(first).flat_map(|a| members(second).map(move |b| (a, b))) {
                        let result = op.eval(&[a, b].map(|arg| Const::int(ty, arg.into())));
                        assert!(Interval::of_const(result).within(bounds), "{op:?} of {a} and {b} as {ty}");
                    }
                }
            }
        }
    }
}
