//! Bounds on 64-bit integers, which show where 32 bits give the same result.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::host::{Operand, Step};
use crate::schedule::{Schedule, Stage};
use crate::{Const, Def, Exit, Label, Module, Op, Pure, Region, Register, Scalar, Stmt, Value, limits};

/// How many operations deep a condition is followed into the arm of a select.
const DEPTH: u32 = 5;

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

    /// Whether `other` holds all of it.
    pub fn within(self, other: Self) -> bool {
        other.0 <= self.0 && self.1 <= other.1
    }

    /// Its bounds after an addition, a subtraction or a multiplication.
    pub fn combined(self, op: Pure, other: Self) -> Self {
        let apply = match op {
            Pure::Add => i64::checked_add,
            Pure::Sub => i64::checked_sub,
            _ => i64::checked_mul,
        };
        let corners = [self.0, self.1].into_iter().flat_map(|a| [other.0, other.1].map(|b| apply(a, b)));
        corners.map(|corner| corner.map_or(Self::ANY, |at| Self(at, at))).reduce(Self::union).unwrap_or(Self::ANY)
    }

    fn union(self, other: Self) -> Self {
        Self(self.0.min(other.0), self.1.max(other.1))
    }

    fn is_natural(self) -> bool {
        self.0 >= 0
    }

    /// The values that are less than one of it, as a `u64`.
    pub(crate) fn below(self) -> Self {
        if self.is_natural() { Self(0, (self.1 - 1).max(0)) } else { Self::ANY }
    }

    pub(crate) fn of_type(ty: Scalar) -> Self {
        if ty.is_float() || ty.bits() == 64 { Self::ANY } else { Self(ty.min_value() as i64, ty.max_value() as i64) }
    }

    pub(crate) fn of_const(constant: Const) -> Self {
        if constant.ty().is_float() { Self::ANY } else { Self(constant.as_int() as i64, constant.as_int() as i64) }
    }

    /// The result of `op`, whose last operand has type `ty`.
    pub(crate) fn of_pure(op: Pure, ty: Scalar, args: &[Self]) -> Self {
        let (all, unwrapped) = match op {
            Pure::Cast(to) => (Self::of_type(to), if ty.is_float() { Self::ANY } else { args[0] }),
            Pure::Bitcast(to) => (Self::of_type(to), Self::ANY),
            Pure::Eq | Pure::Ne | Pure::Lt | Pure::Le => (Self(0, 1), Self::ANY),
            _ => (Self::of_type(ty), if ty.is_int() { Self::of_int(op, ty, args) } else { Self::ANY }),
        };
        if unwrapped.within(all) { unwrapped } else { all }
    }

    /// The same of integers, unless it wraps.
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
            Pure::Div if natural => Self(0, a.1 / b.0.max(1)),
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

/// The intervals of one stage's values. Each holds wherever its value is computed, in a lane that is active.
pub struct Intervals<'m> {
    module: &'m Module,
    registers: FxHashMap<Register, Interval>,
    values: FxHashMap<Value, Interval>,
    /// The threads in a group, and the most groups.
    grid: [i64; 2],
    /// The results of each block.
    blocks: FxHashMap<Label, SmallVec<[Value; 2]>>,
}

impl<'m> Intervals<'m> {
    /// Finds the interval of each integer value in `stage`.
    pub fn new(schedule: &'m Schedule, stage: &Stage) -> Self {
        let module = schedule.module();
        let host = schedule.host();
        let grid = [stage.threads.into(), stage.max_groups() as i64];
        let mut registers: FxHashMap<_, _> = host.small().map(|register| (register, Interval::SMALL)).collect();
        registers.insert(Register::GROUPS, Interval::SMALL);
        for step in &host.steps {
            let Step::Compute(result, op, operands) = step else { continue };
            let typed = operands.iter().map(|operand| match *operand {
                Operand::Const(constant) => (constant.ty(), Interval::of_const(constant)),
                Operand::Register(ty, register) => (ty, *registers.get(&register).unwrap_or(&Interval::of_type(ty))),
            });
            let (types, args): (Vec<_>, Vec<_>) = typed.unzip();
            registers.entry(*result).or_insert(Interval::of_pure(*op, types[types.len() - 1], &args));
        }
        let mut this = Self { module, registers, grid, values: FxHashMap::default(), blocks: FxHashMap::default() };
        this.region(&stage.body, &[]);
        this
    }

    /// The interval of an integer or a `bool`. That of a float means nothing.
    pub fn of(&self, value: Value) -> Interval {
        let known = match self.module.def(value) {
            Def::Const(constant) => return Interval::of_const(*constant),
            Def::Input(register) => self.registers.get(register),
            _ => self.values.get(&value),
        };
        known.copied().unwrap_or(Interval::of_type(self.module.ty(value)))
    }

    fn region(&mut self, region: &Region, receivers: &[Value]) {
        region.stmts.iter().for_each(|stmt| self.stmt(stmt));
        let receivers = match region.exit {
            Exit::Break(label, _) => self.blocks[&label].clone(),
            _ => receivers.into(),
        };
        for (&value, receiver) in region.exit.values().iter().zip(receivers) {
            let interval = self.of(value);
            self.values.entry(receiver).and_modify(|known| *known = known.union(interval)).or_insert(interval);
        }
    }

    fn stmt(&mut self, stmt: &Stmt) {
        let found = match stmt.op {
            Op::Pure(op) => Some((stmt.results[0], self.pure(op, &stmt.args, |arg| self.of(arg)))),
            Op::Thread => Some((stmt.results[0], Interval(0, self.grid[0] - 1))),
            Op::Group => Some((stmt.results[0], Interval(0, self.grid[1] - 1))),
            Op::For => Some((stmt.regions[0].params[0], self.of(stmt.args[0]).below())),
            Op::Lanes(_) => Some((stmt.regions[0].params[0], self.of(stmt.args[1]).below())),
            _ => None,
        };
        self.values.extend(found);
        if let Op::Block(label) = stmt.op {
            self.blocks.insert(label, stmt.results.clone());
        }
        let receivers = if matches!(stmt.op, Op::If | Op::Block(_)) { &stmt.results[..] } else { &[] };
        stmt.regions.iter().for_each(|region| self.region(region, receivers));
    }

    fn pure(&self, op: Pure, args: &[Value], of: impl Fn(Value) -> Interval) -> Interval {
        let mut intervals: SmallVec<[Interval; 3]> = args.iter().map(|&arg| of(arg)).collect();
        // This is how a range's count is written.
        if let (Pure::Select, Def::Pure(order @ (Pure::Lt | Pure::Le), ends)) = (op, self.module.def(args[0]))
            && self.module.ty(ends[0]) == Scalar::U64
            && let Interval(0.., most) = self.of(ends[1])
        {
            let span = Interval(i64::from(*order == Pure::Lt).min(most), most);
            intervals[1] = self.given(args[1], (ends[1], ends[0]), span, DEPTH);
        }
        Interval::of_pure(op, self.module.ty(args[args.len() - 1]), &intervals)
    }

    /// The interval of `value`, where the difference of `ends` lies in `span`.
    fn given(&self, value: Value, ends: (Value, Value), span: Interval, depth: u32) -> Interval {
        match (self.module.def(value), self.of(value)) {
            _ if self.module.operands(Pure::Sub, value) == Some(ends) => span,
            (Def::Pure(op, args), known) if depth > 0 && !known.is_natural() && *op != Pure::Select => {
                self.pure(*op, args, |arg| self.given(arg, ends, span, depth - 1))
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
