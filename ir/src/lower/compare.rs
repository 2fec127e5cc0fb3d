//! Lowers comparisons of tuples, arrays, structs and enums, as std and `#[derive]` define them.
//!
//! The parts are compared in order, and the first pair that differs decides. The code has no branches: `(a, b) < (c,
//! d)` becomes `select(a == c, b < d, a < c)`.

use std::ops::Range;

use quadrille_syntax::Operator;

use super::value::{Place, Val};
use super::{Flow, Lowerer};
use crate::{Record, Scalar, Value, limits};

impl Lowerer<'_> {
    /// Returns `left op right`. A struct or an enum must derive the comparison, unless `structural` is set. A pattern
    /// sets it, because a pattern compares the fields whatever the type's `impl` does.
    pub(super) fn compare(&mut self, op: Operator, left: Val, right: Val, structural: bool) -> Flow<Value> {
        let sides = [left.auto_deref(), right.auto_deref()];
        if (sides[0].array_len().is_none() || sides[0].array_len() != sides[1].array_len())
            && let [Some(a), Some(b)] = [0, 1].map(|k| self.shape(&sides[k]).filter(|shape| shape.len() == 1))
        {
            return self.compare_slices(op, &sides, [a[0], b[0]], structural);
        }
        let (left, right) = match (self.data(left)?, self.data(right)?) {
            (Val::Scalar(a), Val::Scalar(b)) => return self.arithmetic(op, a, b),
            (left, right) => (Place::Value(left), Place::Value(right)),
        };
        let count = |place: &Place| place.field_count().or(place.array_len().map(|len| len as usize));
        let Some(count) = count(&left).filter(|&parts| count(&right) == Some(parts) && left.record() == right.record())
        else {
            return Err(self.no_overload(op, false, &[left, right]));
        };
        if matches!(op, Operator::Eq | Operator::Ne) && self.needs_loop([&left, &right]) {
            return self.compare_in_loop(op, [&left, &right], count as u64, structural);
        }
        let Some(record) = left.record() else { return self.compare_parts(op, [&left, &right], 0..count, structural) };
        let (name, derived) = match op {
            Operator::Eq | Operator::Ne => ("PartialEq", record.derives_eq),
            _ => ("PartialOrd", record.derives_ord),
        };
        if !structural && !derived {
            let error = self.refuse(format!("the `{name}` of `{}` is not known to this comparison", record.name));
            let help = "derive it beside `KernelValue`, or put `#[func]` on the `impl` and compare the values directly";
            return Err(error.help(help).into());
        }
        if record == Record::REVERSE {
            self.compare_parts(op, [&right, &left], 0..count, structural)
        } else if record.is_enum {
            self.compare_variants(op, [&left, &right], record, structural)
        } else {
            self.compare_parts(op, [&left, &right], 0..count, structural)
        }
    }

    /// Compares two slices in a loop. If no pair of their items differs, their lengths decide.
    fn compare_slices(
        &mut self,
        op: Operator,
        sides: &[Place; 2],
        [a, b]: [Value; 2],
        structural: bool,
    ) -> Flow<Value> {
        let count = self.b.min(a, b);
        let result = self.block(None, |this, exit| {
            this.counted_loop(count, |this, k| {
                let a = this.item(&sides[0], k).and_then(|item| this.read(&item))?;
                let b = this.item(&sides[1], k).and_then(|item| this.read(&item))?;
                let differ = this.compare(Operator::Ne, a.clone(), b.clone(), true)?;
                let decided = this.compare(op, a, b, structural)?;
                this.when(differ, |this| this.jump(exit, decided.into()).map(drop))
            })?;
            this.arithmetic(op, a, b).map(Val::from)
        })?;
        self.scalar(result)
    }

    /// Compares the fields or items `parts` of both sides. The first pair that differs decides.
    fn compare_parts(
        &mut self,
        op: Operator,
        sides: [&Place; 2],
        parts: Range<usize>,
        structural: bool,
    ) -> Flow<Value> {
        let mut result = self.b.constant(matches!(op, Operator::Eq | Operator::Le | Operator::Ge));
        for k in parts.rev() {
            let a = self.part(sides[0], k)?;
            let b = self.part(sides[1], k)?;
            let a = self.read(&a)?;
            let b = self.read(&b)?;
            let decided = self.compare(op, a.clone(), b.clone(), structural)?;
            result = match op {
                Operator::Eq => self.b.and(decided, result),
                Operator::Ne => self.b.or(decided, result),
                _ => {
                    let equal = self.compare(Operator::Eq, a, b, true)?;
                    self.b.select(equal, result, decided)
                }
            };
        }
        Ok(result)
    }

    /// Returns whether both sides are arrays that are too large for registers, and one of them is not a constant.
    fn needs_loop(&self, sides: [&Place; 2]) -> bool {
        let [Place::Value(left), Place::Value(right)] = sides else { return false };
        let is_large = |side: &Val| side.ty(&self.b).is_some_and(|ty| ty.scalar_count() > limits::IN_REGISTERS);
        let is_known = || left.is_constant(&self.b) && right.is_constant(&self.b);
        sides[0].array_len().is_some() && is_large(left) && is_large(right) && !is_known()
    }

    /// Returns `==` or `!=` of two large arrays that have `len` items, by a loop over the items.
    fn compare_in_loop(&mut self, op: Operator, sides: [&Place; 2], len: u64, structural: bool) -> Flow<Value> {
        let left = Place::Memory(self.array_memory(sides[0])?);
        let right = Place::Memory(self.array_memory(sides[1])?);
        let initial = self.b.constant(op == Operator::Eq);
        let result = self.mutable("comparison", initial.into())?;
        let count = self.b.constant(len);
        self.counted_loop(count, |this, k| {
            let a = this.item(&left, k).and_then(|item| this.read(&item))?;
            let b = this.item(&right, k).and_then(|item| this.read(&item))?;
            let holds = this.compare(op, a, b, structural)?;
            let so_far = this.read(&result).and_then(|so_far| this.scalar(so_far))?;
            let both = if op == Operator::Eq { this.b.and(so_far, holds) } else { this.b.or(so_far, holds) };
            this.write(&result, &both.into())
        })?;
        self.read(&result).and_then(|result| self.scalar(result))
    }

    /// Compares two values of one enum: by their variants and, if those are the same, by their fields.
    fn compare_variants(&mut self, op: Operator, sides: [&Place; 2], record: &Record, structural: bool) -> Flow<Value> {
        let a = self.variant_number(sides[0], record)?;
        let b = self.variant_number(sides[1], record)?;
        let mut result = if matches!(op, Operator::Eq | Operator::Ne) {
            self.arithmetic(op, a, b)?
        } else {
            let signed = record.variants.iter().any(|variant| variant.discriminant < 0);
            let ty = if signed { Scalar::I64 } else { Scalar::U64 };
            let a = self.discriminant(a, record, ty);
            let b = self.discriminant(b, record, ty);
            self.arithmetic(op, a, b)?
        };
        for variant in (0..record.variants.len()).filter(|&variant| !record.fields(variant).is_empty()) {
            let first = self.is_variant(a, variant);
            let second = self.is_variant(b, variant);
            let both = self.b.and(first, second);
            if self.b.as_bits(both) != Some(0) {
                let compare = |this: &mut Self| this.compare_parts(op, sides, record.fields(variant), structural);
                let may_dangle = sides.iter().any(|side| self.may_dangle(side));
                let fields = if may_dangle { self.and_then(both, compare)? } else { compare(self)? };
                result = self.b.select(both, fields, result);
            }
        }
        Ok(result)
    }
}
