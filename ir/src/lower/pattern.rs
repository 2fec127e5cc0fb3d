//! Tests whether a place matches a pattern, and binds the pattern's variables.
//!
//! These are two separate walks over the pattern. [`Lowerer::test`] gives a `bool`, and binds nothing. The caller
//! branches on that `bool`, and calls [`Lowerer::bind`] where the pattern has matched.

use std::ops::Range;
use std::rc::Rc;

use quadrille_syntax::{Expr, Operator, Passing, Path, Pattern, Variable};

use super::index::SELECTED;
use super::value::{Place, Val};
use super::{Flow, Lowerer};
use crate::source::Fact;
use crate::{Pure, Scalar, Type, Value};

/// The patterns directly inside another pattern, each with the place that it matches.
type Parts<'p> = Vec<(&'p Pattern, Place)>;

/// Returns whether testing `pattern` may have to read what it is matched with.
fn looks_inside(pattern: &Pattern) -> bool {
    match pattern {
        Pattern::Any | Pattern::Bind { .. } | Pattern::Deref(_) | Pattern::Typed(..) | Pattern::Parts(..) => {
            pattern.children().into_iter().any(looks_inside)
        }
        _ => true,
    }
}

impl Lowerer<'_> {
    /// Returns the number of the variant that the pattern of a tuple, a struct or an enum names, and the pattern's
    /// parts. `default` is Rust's default binding mode.
    fn fields<'p>(&mut self, pattern: &'p Pattern, place: &Place, default: Passing) -> Flow<(usize, Parts<'p>)> {
        let ends = |before: &'p [Pattern], after: &'p [Pattern], all: Range<usize>| {
            let last = all.end.checked_sub(after.len()).filter(|&last| last >= all.start + before.len())?;
            Some((all.start..).zip(before).chain((last..).zip(after)).collect::<Vec<_>>())
        };
        let (variant, numbered) = match (pattern, place.record()) {
            (Pattern::Parts(before, after), None) => {
                (0, place.field_count().and_then(|len| ends(before, after, 0..len)))
            }
            (Pattern::Numbered(path, before, after), Some(record)) => {
                let variant = self.find_variant(record, path)?;
                (variant, ends(before, after, record.fields(variant)))
            }
            (Pattern::Unit(path), Some(record)) => (self.find_variant(record, path)?, Some(Vec::new())),
            (Pattern::Named(path, fields), Some(record)) => {
                let variant = self.find_variant(record, path)?;
                (variant, fields.iter().map(|(name, field)| Some((record.field(variant, name)?, field))).collect())
            }
            _ => (0, None),
        };
        let mut numbered = numbered.ok_or_else(|| self.unsupported("this pattern"))?;
        numbered.retain(|(_, part)| !matches!(part, Pattern::Any));
        let mut field = |(k, part): (usize, &'p Pattern)| {
            let may_change =
                |&(.., passing): &(Variable, bool, Passing)| default != Passing::Value || passing == Passing::Mutable;
            let is_changed = matches!(place.any_option(), Place::Cell(_)) && part.bindings().iter().any(may_change);
            Ok((part, self.field_for(place, k, if is_changed { Passing::Mutable } else { Passing::Shared })?))
        };
        Ok((variant, numbered.into_iter().map(&mut field).collect::<Flow<_>>()?))
    }

    /// Returns the parts of the pattern of an array or a slice. The caller knows that `place` has enough items.
    fn items<'p>(&mut self, before: &'p [Pattern], after: &'p [Pattern], place: &Place) -> Flow<Parts<'p>> {
        let len = self.first_extent(place).ok_or_else(|| self.unsupported("this pattern"))?;
        let mut parts = Vec::new();
        for (k, part) in (0u64..).zip(before) {
            let at = self.b.constant(k);
            parts.push((part, self.known_item(place, at)?));
        }
        let after = match after {
            [Pattern::Rest(rest), after @ ..] => {
                let start = self.b.constant(before.len() as u64);
                let count = self.b.with(Pure::Sub, len, (before.len() + after.len()) as u64);
                let is_value = self.b.as_const(count).is_some();
                parts.push((rest, self.known_range(place, [start, count], "array", is_value)?));
                after
            }
            _ => after,
        };
        for (from_end, part) in (1..=after.len() as u64).rev().zip(after) {
            let at = self.b.with(Pure::Sub, len, from_end);
            parts.push((part, self.known_item(place, at)?));
        }
        Ok(parts)
    }

    fn known_item(&mut self, place: &Place, at: Value) -> Flow<Place> {
        let skipped = self.b.constant(false);
        self.guard_sub_range(skipped, place, at)?;
        self.item(place, at)
    }

    /// Returns whether `matched` holds and all the parts match.
    fn test_parts(&mut self, mut matched: Value, parts: &Parts) -> Flow<Value> {
        for (pattern, part) in parts {
            if self.b.as_bits(matched) != Some(0) {
                let part = self.test(pattern, part)?;
                matched = self.b.and(matched, part);
            }
        }
        Ok(matched)
    }

    /// Returns whether a path in a pattern is a constant that has to be compared, rather than a variant.
    fn is_compared(&self, path: &Path) -> bool {
        match path.slot.map(|slot| self.fact(slot)) {
            Some(Fact::Constant(Type::Tuple(_, Some(record)), scalars)) if record.is_enum => {
                !record.fields(scalars[0].bits() as usize).is_empty()
            }
            Some(Fact::Variant(_) | Fact::Builtin(_)) | None => false,
            Some(_) => true,
        }
    }

    /// Returns a `bool` that says whether `place` matches `pattern`.
    pub(super) fn test(&mut self, pattern: &Pattern, place: &Place) -> Flow<Value> {
        let mut matched = self.b.constant(true);
        match pattern {
            Pattern::Any => {}
            Pattern::Bind { inner, .. } | Pattern::Deref(inner) | Pattern::Typed(inner, _) | Pattern::Rest(inner) => {
                return self.test(inner, place);
            }
            Pattern::Equal(expected) => return self.compare_with(Operator::Eq, place, expected),
            Pattern::Unit(path @ Path { slot: Some(slot), .. }) if self.is_compared(path) => {
                let found = self.read(&place.clone().auto_deref())?;
                let expected = self.named_constant(*slot)?;
                return self.compare(Operator::Eq, found, expected, true);
            }
            Pattern::Range(start, end, inclusive) => {
                for (op, bound) in [(Operator::Ge, start), (if *inclusive { Operator::Le } else { Operator::Lt }, end)]
                {
                    if let Some(bound) = bound {
                        let within = self.compare_with(op, place, bound)?;
                        matched = self.b.and(matched, within);
                    }
                }
            }
            Pattern::Slice(before, after) => {
                let place = place.clone().auto_deref();
                let len = self.first_extent(&place).ok_or_else(|| self.unsupported("this pattern"))?;
                let items = pattern.children().into_iter().filter(|item| !matches!(item, Pattern::Rest(_)));
                let needed = self.b.constant(items.count() as u64);
                let fits = if after.is_some() { self.b.le(needed, len) } else { self.b.eq(needed, len) };
                // The items of a slice that is too short must not be read.
                return self.and_then(fits, |this| {
                    let parts = this.items(before, after.as_deref().unwrap_or_default(), &place)?;
                    this.test_parts(matched, &parts)
                });
            }
            Pattern::Parts(..) | Pattern::Numbered(..) | Pattern::Named(..) | Pattern::Unit(_) => {
                let place = place.clone().auto_deref();
                let (variant, parts) = self.fields(pattern, &place, Passing::Value)?;
                if let Some(record) = place.record() {
                    let number = self.variant_number(&place, record)?;
                    matched = self.is_variant(number, variant);
                    if parts.iter().any(|(pattern, part)| looks_inside(pattern) && self.may_dangle(part)) {
                        let always = self.b.constant(true);
                        return self.and_then(matched, |this| this.test_parts(always, &parts));
                    }
                }
                return self.test_parts(matched, &parts);
            }
            Pattern::Or(options) => {
                matched = self.b.constant(false);
                for option in options {
                    let option = self.test(option, place)?;
                    matched = self.b.or(matched, option);
                }
            }
        }
        Ok(matched)
    }

    /// Returns `place op other`, where `other` is a literal or a constant in a pattern.
    fn compare_with(&mut self, op: Operator, place: &Place, other: &Expr) -> Flow<Value> {
        let found = self.read(&place.clone().auto_deref())?;
        let ty = if let Val::Scalar(value) = found { self.b.ty(value) } else { Scalar::I32 };
        let other = self.with_literals(ty, |this| this.value(other))?;
        self.compare(op, found, other, true)
    }

    /// Defines the variables of a pattern that `place` matches. `default` is Rust's default binding mode.
    pub(super) fn bind(&mut self, pattern: &Pattern, place: &Place, default: Passing) -> Flow<()> {
        match pattern {
            Pattern::Any | Pattern::Equal(_) | Pattern::Range(..) | Pattern::Unit(_) => Ok(()),
            Pattern::Or(options) => {
                let bindings = pattern.bindings();
                let variables: Vec<Variable> = bindings.iter().map(|binding| binding.0).collect();
                if !variables.is_empty() {
                    let values = Place::Value(self.try_alternatives(&variables, options, place, default)?);
                    for (k, (variable, mutable, _)) in bindings.into_iter().enumerate() {
                        let value = self.field(&values, k).and_then(|value| self.read(&value))?;
                        self.bind_variable(variable, value, mutable)?;
                    }
                }
                Ok(())
            }
            Pattern::Bind { variable, mutable, passing, inner } => {
                let value = match if *passing == Passing::Value && !mutable { default } else { *passing } {
                    Passing::Value => self.read(place)?,
                    _ => Val::reference(place.clone()),
                };
                self.bind_variable(*variable, value, *mutable)?;
                self.bind(inner, place, default)
            }
            Pattern::Rest(inner) => self.bind(inner, place, default),
            Pattern::Deref(inner) => {
                let referent = self.dereference(place)?;
                self.bind(inner, &referent, Passing::Value)
            }
            Pattern::Typed(inner, referents) => {
                let coerced = match (place, place.referent()) {
                    (Place::Value(value), _) => Some(self.coerce(value.clone(), Some(referents))?),
                    (_, Some(referent)) => self.coerce_place(referent, referents, None)?.map(Val::reference),
                    (_, None) => None,
                };
                self.bind(inner, &coerced.map_or_else(|| place.clone(), Place::Value), default)
            }
            Pattern::Parts(..) | Pattern::Slice(..) | Pattern::Numbered(..) | Pattern::Named(..) => {
                // Lowering tells `&` from `&mut` only to put a temporary in memory. A place behind a reference is no
                // temporary, so `Shared` serves for both.
                let default = if place.referent().is_some() { Passing::Shared } else { default };
                let place = place.clone().auto_deref();
                let parts = match pattern {
                    Pattern::Slice(before, after) => {
                        self.items(before, after.as_deref().unwrap_or_default(), &place)?
                    }
                    _ => self.fields(pattern, &place, default)?.1,
                };
                parts.iter().try_for_each(|(pattern, part)| self.bind(pattern, part, default))
            }
        }
    }

    /// Binds the first of `options` that matches, and returns the tuple of the values that it gives to `variables`.
    fn try_alternatives(
        &mut self,
        variables: &[Variable],
        options: &[Pattern],
        place: &Place,
        default: Passing,
    ) -> Flow<Val> {
        let option = &options[0];
        let rest = &options[1..];
        let matched = if rest.is_empty() { self.b.constant(true) } else { self.test(option, place)? };
        self.branch(matched, |this, truth| {
            if !truth {
                return this.try_alternatives(variables, rest, place, default);
            }
            this.bind(option, place, default)?;
            let bound =
                variables.iter().filter_map(|variable| this.activation().variables[variable.0 as usize].clone());
            let bound: Vec<Place> = bound.collect();
            Ok(Val::Tuple(bound.iter().map(|place| this.read(place)).collect::<Flow<_>>()?, None))
        })
    }

    /// Defines a variable that starts as `value`. An array that has no name yet takes the variable's name.
    fn bind_variable(&mut self, variable: Variable, value: Val, mutable: bool) -> Flow<()> {
        let name = self.variable_name(variable);
        let place = match &value {
            Val::Grid(grid) => {
                if grid.name.set(name.clone()).is_ok() {
                    grid.element.buffers.iter().for_each(|&buffer| self.b.buffer_mut(buffer).name.clone_from(&name));
                }
                Place::Value(value)
            }
            _ if mutable => self.mutable(&name, value)?,
            // This one copy in memory serves every later index that is not a constant. If there is no such index, a
            // later pass removes the copy.
            Val::Array(items, None) if items.len() > SELECTED && value.ty(&self.b).is_some() => {
                Place::Value(Val::Array(items.clone(), Some(Rc::new(self.freeze(&value)?))))
            }
            _ => Place::Value(value),
        };
        self.define(variable, place);
        Ok(())
    }
}
