//! Lowers structs and enums, which are together called *records*.
//!
//! A struct is the tuple of its fields. An enum is a tuple of its tag and then the fields of all its variants side by
//! side, so that each scalar has one type whatever the variant. For example, `enum Shape { Point, Square(f32),
//! Grid(u32) }` is `(u8, f32, u32)`. A [`Record`] supplies the names.

use std::rc::Rc;

use quadrille_syntax::builtin::Builtin;
use quadrille_syntax::{Expr, Passing, Path, Struct};

use super::builtin::builtin_of;
use super::value::{Place, Val};
use super::{Flow, Lowerer};
use crate::source::Fact;
use crate::{Pure, Record, Scalar, Type, Value};

impl Val {
    /// Returns an `Option` that has `payload` if `is_some` holds.
    pub fn option(is_some: Value, payload: Self) -> Self {
        Self::Tuple(Rc::new([is_some.into(), payload]), Some(Record::OPTION))
    }
}

impl Lowerer<'_> {
    /// Returns a value of the struct or the enum `ty`, with this variant and these fields. The fields of the other
    /// variants are zeros.
    pub(super) fn construct(&mut self, ty: &Type, variant: usize, fields: Vec<Val>) -> Flow<Val> {
        let Type::Tuple(types, Some(record)) = ty else { return Err(self.unsupported("this type")) };
        if !record.is_enum {
            return Ok(Val::Tuple(fields.into(), Some(record)));
        }
        let mut all: Vec<Val> = types.iter().map(|ty| self.constant(ty, &[])).collect();
        all.splice(record.fields(variant), fields);
        all[0] = self.b.int(record.tag(), variant as i128).into();
        Ok(Val::Tuple(all.into(), Some(record)))
    }

    /// Returns an `Option` that has this tag and this payload.
    pub(super) fn option(&mut self, is_some: bool, payload: Val) -> Val {
        Val::option(self.b.constant(is_some), payload)
    }

    /// Returns `Some(payload())` if `condition` holds, and otherwise `None`.
    pub(super) fn some_if(&mut self, condition: Value, mut payload: impl FnMut(&mut Self) -> Flow<Val>) -> Flow<Val> {
        Ok(match self.branch(condition, |this, truth| if truth { payload(this) } else { Ok(Val::Absent) })? {
            Val::Absent => self.option(false, Val::Absent),
            payload => Val::option(condition, payload),
        })
    }

    /// Returns whether the field of a variant may hold a reference. In a value of another variant, that reference can
    /// lead to an element that does not exist, as in the `None` from `get`. So it must be followed only under a branch.
    pub(super) fn may_dangle(&self, field: &Place) -> bool {
        match field {
            Place::Memory(_) => false,
            Place::Value(value) => value.ty(&self.b).is_none(),
            Place::Choice(_, options) => options.iter().any(|option| self.may_dangle(option)),
            Place::Cell(_) => true,
        }
    }

    /// Returns the value of `option.as_ref()`, or of `option.as_mut()` if `passing` is `Mutable`.
    pub(super) fn borrow_payload(&mut self, option: &Place, passing: Passing) -> Flow<Val> {
        let is_some = self.variant_number(option, Record::OPTION)?;
        Ok(match self.field_for(option, 1, passing)? {
            Place::Value(Val::Absent) => self.option(false, Val::Absent),
            payload => Val::option(is_some, Val::reference(payload)),
        })
    }

    /// Lowers `S { x: a, ..base }`. The fields are evaluated in the order in which they are written.
    pub(super) fn struct_literal(&mut self, literal: &Struct) -> Flow<Val> {
        let fact = self.fact(literal.ty).clone();
        let loc = self.b.loc;
        let (Fact::Record(record) | Fact::Type(Type::Tuple(_, Some(record)))) = fact else {
            return Err(self.unsupported("a literal of this type"));
        };
        let variant = self.find_variant(record, &literal.variant)?;
        let mut written = Vec::new();
        for (name, value) in &literal.fields {
            written.push((name, self.value(value)?));
        }
        let base = literal.base.as_ref().map(|base| self.place(base)).transpose()?.map(Place::auto_deref);
        self.b.loc = loc;
        let mut fields = Vec::new();
        for (name, position) in record.variants[variant].fields.iter().zip(record.fields(variant)) {
            fields.push(match (written.iter().find(|(own, _)| own == name), &base) {
                (Some((_, value)), _) => value.clone(),
                (None, Some(base)) => self.field(base, position).and_then(|field| self.read(&field))?,
                (None, None) => return Err(self.unsupported("a literal that lacks a field")),
            });
        }
        match &fact {
            Fact::Type(ty) => self.construct(ty, variant, fields),
            _ => Ok(Val::Tuple(fields.into(), Some(record))),
        }
    }

    /// Returns the number of the variant of `record` that `path` means.
    pub(super) fn find_variant(&self, record: &Record, path: &Path) -> Flow<usize> {
        let resolved = match path.slot.map(|slot| self.fact(slot)) {
            _ if record.variants.len() == 1 => Some(0),
            Some(Fact::Variant(variant)) => *variant,
            // The tag is an enum's first scalar.
            Some(Fact::Constant(_, scalars)) => Some(scalars[0].bits() as usize),
            Some(fact) if builtin_of(fact) == Some(Builtin::None) => Some(0),
            _ => None,
        };
        resolved.or_else(|| record.variant(path.name.as_ref()?)).ok_or_else(|| {
            let error = self.refuse(format!("the kernel cannot tell which variant of `{}` this is", record.name));
            let help = format!("write it as `{}::Variant`, or bound the type parameters by `KernelValue`", record.name);
            error.help(help).into()
        })
    }

    /// Returns the place of the field `name`, which is a number for a tuple. The place may be a cell.
    pub(super) fn named_field(&mut self, place: &Place, name: &str, passing: Passing) -> Flow<Place> {
        let Some(record) = place.record() else {
            return name.parse().map_err(|_| self.unsupported("this field")).and_then(|k| self.whole_field(place, k));
        };
        if let Some(k) = record.components.and_then(|items| items.names().iter().position(|own| *own == name)) {
            return self.field(place, 0).and_then(|items| self.part(&items, k));
        }
        let is_own = !record.is_enum && (!record.derefs || record.shows(name, self.current_unit().module));
        match record.field(0, name).filter(|_| is_own) {
            Some(k) => self.whole_field(place, k),
            None => self
                .call_deref(place.clone(), record, passing)
                .and_then(|inner| self.named_field(&inner, name, passing)),
        }
    }

    /// Returns the number of the variant that `place` holds. A tag that is out of range counts as the last variant.
    pub(super) fn variant_number(&mut self, place: &Place, record: &Record) -> Flow<Value> {
        if record.variants.len() == 1 {
            return Ok(self.b.constant(false));
        }
        // An `Option` that has never had a payload is `None`.
        if matches!(place, Place::Cell(_))
            && record == Record::OPTION
            && matches!(self.field(place, 1)?, Place::Value(Val::Absent))
        {
            return Ok(self.b.constant(false));
        }
        let tag = self.field(place, 0).and_then(|tag| self.read(&tag)).and_then(|tag| self.scalar(tag))?;
        Ok(if record.tag() == Scalar::Bool {
            tag
        } else {
            self.b.with(Pure::Min, tag, record.variants.len() as u64 - 1)
        })
    }

    /// Returns whether `number`, which [`Self::variant_number`] gave, is that of `variant`.
    pub(super) fn is_variant(&mut self, number: Value, variant: usize) -> Value {
        match (self.b.ty(number), variant) {
            (Scalar::Bool, 0) => self.b.not(number),
            (Scalar::Bool, _) => number,
            _ => self.b.with(Pure::Eq, number, variant as u64),
        }
    }

    /// Returns what `as ty` makes of the variant that has this number.
    pub(super) fn discriminant(&mut self, number: Value, record: &Record, ty: Scalar) -> Value {
        let first = record.variants[0].discriminant;
        let wide = self.b.cast(number, ty);
        let mut result = self.b.with(Pure::Add, wide, first);
        for (k, variant) in record.variants.iter().enumerate() {
            if variant.discriminant != first + k as i128 {
                let here = self.is_variant(number, k);
                let own = self.b.int(ty, variant.discriminant);
                result = self.b.select(here, own, result);
            }
        }
        result
    }

    /// Lowers `operand as to`, where the operand is a scalar or an enum.
    pub(super) fn cast(&mut self, operand: &Expr, to: Scalar) -> Flow<Value> {
        let place = Place::Value(self.with_literals(to, |this| this.value(operand))?);
        if let Some(record) = place.record() {
            let number = self.variant_number(&place, record)?;
            return Ok(self.discriminant(number, record, to));
        }
        let value = self.read(&place).and_then(|value| self.scalar(value))?;
        Ok(self.convert(value, to))
    }
}
