//! Lowers operator expressions, by choosing between a `#[func]` and the built-in operator.
//!
//! The slot of an operator says whether rustc resolved it to an `impl` that has `#[func]`, which is then inlined.
//! Otherwise the operands must be numbers, or values whose comparison is derived. An operator has no slot if the macros
//! could see that its operands are numbers.

use quadrille_syntax::{Expr, Operator, Overload, Passing, Span};

use super::value::{Place, Val};
use super::{Flow, Lowerer, Stop};
use crate::Record;
use crate::source::{Describe, Fact, Operands};

impl Lowerer<'_> {
    /// Returns the `#[func]` that implements the operator of `slot`, if there is one.
    fn overload(&self, slot: Overload) -> Option<Describe> {
        if let Fact::Func(describe) = self.fact(slot?) { Some(*describe) } else { None }
    }

    /// Returns whether rustc saw operands of the kind `wanted`. An operator without a slot has numbers, which are of
    /// every kind.
    pub(super) fn has_operands(&self, slot: Overload, wanted: Operands) -> bool {
        slot.is_none_or(|slot| matches!(self.fact(slot), Fact::Operator(operands) if *operands == wanted))
    }

    /// Lowers `!operand` if `not` is set, and otherwise `-operand`.
    pub(super) fn unary(&mut self, not: bool, operand: &Expr, slot: Overload, span: Span) -> Flow<Val> {
        let operand = self.value(operand)?;
        self.at(span);
        if let Some(describe) = self.overload(slot) {
            return self.call_func(describe, vec![operand]);
        }
        match self.data(operand)? {
            Val::Scalar(a) if not => Ok(self.b.not(a).into()),
            Val::Scalar(a) => self.negate(a).map(Val::from),
            other => Err(self.needs_func(if not { "Not" } else { "Neg" }, &[Place::Value(other)])),
        }
    }

    /// Lowers `left op right`, and returns its result.
    pub(super) fn binary(&mut self, op: Operator, [left, right]: [&Expr; 2], slot: Overload, span: Span) -> Flow<Val> {
        let left = self.value(left)?;
        let right = self.value(right)?;
        self.at(span);
        match self.overload(slot) {
            Some(describe) if op.compares() => self.compare_by(describe, op, [left, right]),
            Some(describe) => self.call_func(describe, vec![left, right]),
            None if op.compares() => {
                let sides = [&left, &right].map(|side| side.auto_deref());
                let is_guess = slot.is_none() && sides.iter().any(|side| side.record().is_some());
                if is_guess || !self.has_operands(slot, Operands::Alike) {
                    return Err(self.no_overload(op, false, &sides));
                }
                self.compare(op, left, right, false).map(Val::from)
            }
            None => match (self.data(left)?, self.data(right)?) {
                (Val::Scalar(a), Val::Scalar(b)) => self.arithmetic(op, a, b).map(Val::from),
                (left, right) => Err(self.no_overload(op, false, &[Place::Value(left), Place::Value(right)])),
            },
        }
    }

    /// Lowers a comparison by a `#[func]`. That is the operator's own method, or else the `eq` or the `partial_cmp`
    /// from which std's provided method works out the result.
    fn compare_by(&mut self, describe: Describe, op: Operator, operands: [Val; 2]) -> Flow<Val> {
        let result = self.call_func(describe, operands.map(|operand| Val::reference(Place::Value(operand))).into())?;
        Ok(match (self.unit(describe)?.function.name.as_str(), op) {
            ("eq", Operator::Ne) => self.scalar(result).map(|equal| self.b.not(equal))?.into(),
            ("partial_cmp", _) => {
                let result = Place::Value(result);
                let ordered = self.variant_number(&result, Record::OPTION)?;
                let ordering = self.field(&result, 1)?;
                let number = self.variant_number(&ordering, Record::ORDERING)?;
                let equal = self.b.int(Record::ORDERING.tag(), 1);
                let holds = self.arithmetic(op, number, equal)?;
                self.b.and(ordered, holds).into()
            }
            _ => result,
        })
    }

    /// Lowers `target op= source`. Rust evaluates the source first only if both sides have primitive types, and so does
    /// this. A reference and a type parameter do not count as primitive.
    pub(super) fn compound(
        &mut self,
        op: Operator,
        [target, source]: [&Expr; 2],
        slot: Overload,
        span: Span,
    ) -> Flow<Val> {
        if let Some(describe) = self.overload(slot) {
            let args = vec![Val::reference(self.place_for(target, Passing::Mutable)?), self.value(source)?];
            self.at(span);
            return self.call_func(describe, args);
        }
        let early = (!self.has_operands(slot, Operands::Primitive)).then(|| self.place_for(target, Passing::Mutable));
        let early = early.transpose()?;
        let operand = self.value(source).and_then(|operand| self.data(operand))?;
        let place = early.map_or_else(|| self.place_for(target, Passing::Mutable), Ok)?;
        self.at(span);
        match operand {
            Val::Scalar(operand) if place.record().is_none() => self.update(&place, op, operand),
            operand => Err(self.no_overload(op, true, &[place, Place::Value(operand)])),
        }
    }

    /// Returns the place of `base[index]`, by inlining an `impl` of `Index` or `IndexMut`. A fault inside the `impl`
    /// calls `base` by `name`.
    pub(super) fn index_by(&mut self, describe: Describe, base: Place, index: Val, name: String) -> Flow<Place> {
        let outer = self.indexed.replace(name);
        let result = self.call_func(describe, vec![Val::reference(base), index]);
        self.indexed = outer;
        Ok(Place::Value(result?).auto_deref())
    }

    /// Returns the refusal of an operator whose `impl` is not a `#[func]`.
    pub(super) fn no_overload(&self, op: Operator, assigns: bool, operands: &[Place]) -> Stop {
        let name = match op {
            Operator::Eq | Operator::Ne => "PartialEq".to_owned(),
            _ if op.compares() => "PartialOrd".to_owned(),
            _ => format!("{op:?}{}", if assigns { "Assign" } else { "" }),
        };
        self.needs_func(&name, operands)
    }

    /// Returns the refusal of an `impl` of the trait `name`, for the first struct or enum among `operands`.
    pub(super) fn needs_func(&self, name: &str, operands: &[Place]) -> Stop {
        self.needs_func_for(name, operands.iter().find_map(Place::record))
    }

    /// Returns the refusal of an `impl` of the trait `name` for `operand`, because the `impl` is not a `#[func]`.
    pub(super) fn needs_func_for(&self, name: &str, operand: Option<&Record>) -> Stop {
        match operand {
            Some(record) => {
                let error = self.refuse(format!("this `impl` of `{name}`, on `{}`, is not a `#[func]`", record.name));
                error.help("put `#[func]` on the `impl`").into()
            }
            None => self.unsupported(&format!("`{name}` on these values")),
        }
    }
}
