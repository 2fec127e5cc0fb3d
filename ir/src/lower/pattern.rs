//! `let`, `match` and their patterns.

use std::ops::Range;
use std::rc::Rc;

use quadrille_syntax::{Arm, Expr, ExprKind, Operator, Passing, Pattern, Span, Variable};

use super::index::SELECTED;
use super::value::{Memory, Place, Val};
use super::{Flow, Lowerer, Stop};
use crate::{Scalar, Value};

/// How what these patterns match is used.
fn passing_for<'p>(patterns: impl IntoIterator<Item = &'p Pattern>) -> Passing {
    let changes = patterns.into_iter().flat_map(Pattern::bindings).any(|(.., passing)| passing == Passing::Mutable);
    if changes { Passing::Mutable } else { Passing::Shared }
}

impl Lowerer<'_> {
    /// Binds a pattern, and returns whether it matched.
    pub(super) fn let_binding(&mut self, pattern: &Pattern, source: &Expr) -> Flow<Value> {
        let place = self.place_for(source, passing_for([pattern]))?;
        if let (Pattern::Bind { variable, mutable: true, inner, .. }, Place::Value(Val::Stored(memory))) =
            (pattern, &place)
            && matches!((&source.kind, &**inner), (ExprKind::Repeat(..), Pattern::Any))
        {
            // Nothing else refers to a large `[x; N]`, so the variable takes over its memory.
            let name = self.variable_name(*variable);
            memory.buffers.iter().for_each(|&buffer| self.b.buffer_mut(buffer).name.clone_from(&name));
            self.define(*variable, Place::Memory(Memory { frozen: false, ..(**memory).clone() }));
            return Ok(self.b.constant(true));
        }
        let matched = self.test(pattern, &place)?;
        if self.b.as_bits(matched) != Some(0) {
            self.bind(pattern, &place, Passing::Value)?;
        }
        Ok(matched)
    }

    /// Binds a pattern that always matches.
    pub(super) fn bind_value(&mut self, pattern: &Pattern, value: Val) -> Flow<()> {
        let changes = passing_for([pattern]) == Passing::Mutable;
        let place = if changes { self.mutable("temporary", value)? } else { Place::Value(value) };
        self.bind(pattern, &place, Passing::Value)
    }

    pub(super) fn match_on(&mut self, scrutinee: &Expr, arms: &[Arm], span: Span) -> Flow<Val> {
        let place = self.place_for(scrutinee, passing_for(arms.iter().map(|arm| &arm.pattern)))?;
        self.match_arms(&place, arms, span)
    }

    fn match_arms(&mut self, place: &Place, arms: &[Arm], span: Span) -> Flow<Val> {
        let Some((arm, rest)) = arms.split_first() else {
            self.b.stop();
            return Err(Stop::Diverged);
        };
        let mut matched = self.test(&arm.pattern, place)?;
        // rustc has shown that some arm matches, so the last one is taken unless it never can be.
        if rest.is_empty() && self.b.as_const(matched).is_none() {
            matched = self.b.constant(true);
        }
        if let Some(guard) = &arm.guard {
            let passed = self.branch(matched, |this, truth| match truth {
                true => this.bind(&arm.pattern, place, Passing::Value).and_then(|()| this.value(guard)),
                false => Ok(this.b.constant(false).into()),
            })?;
            matched = self.scalar(passed)?;
        }
        self.at(span);
        self.branch(matched, |this, truth| match truth {
            true => this.bind(&arm.pattern, place, Passing::Value).and_then(|()| this.value(&arm.body)),
            false => this.match_arms(place, rest, span),
        })
    }

    /// The variant that a pattern of several parts is of, and each part with the place that it matches.
    fn parts<'p>(&mut self, pattern: &'p Pattern, place: &Place) -> Flow<(usize, Vec<(&'p Pattern, Place)>)> {
        let ends = |before: &'p [Pattern], after: &'p [Pattern], all: Range<usize>| {
            let last = all.end.checked_sub(after.len()).filter(|&last| last >= all.start + before.len())?;
            Some((all.start..).zip(before).chain((last..).zip(after)).collect::<Vec<_>>())
        };
        let (variant, numbered) = match (pattern, place.record()) {
            (Pattern::Parts(before, after), _) => {
                let count = place.field_count().or(place.array_len().map(|len| len as usize));
                (0, count.and_then(|count| ends(before, after, 0..count)))
            }
            (Pattern::Numbered(name, before, after), Some(record)) => {
                let variant = self.find_variant(record, name)?;
                (variant, ends(before, after, record.fields(variant)))
            }
            (Pattern::Unit(name), Some(record)) if record.is_enum || record.field_count() == 0 => {
                (self.find_variant(record, name)?, Some(Vec::new()))
            }
            (Pattern::Unit(name), _) => {
                let error = self.refuse(format!("`{name}` is named like a variant, but is a constant"));
                return Err(error.help("give it a name in capitals").into());
            }
            (Pattern::Named(name, fields), Some(record)) => {
                let variant = self.find_variant(record, name)?;
                (variant, fields.iter().map(|(name, field)| Some((record.field(variant, name)?, field))).collect())
            }
            _ => (0, None),
        };
        let numbered = numbered.ok_or_else(|| self.unsupported("this pattern"))?;
        Ok((variant, numbered.into_iter().map(|(k, part)| Ok((part, self.part(place, k)?))).collect::<Flow<_>>()?))
    }

    fn test(&mut self, pattern: &Pattern, place: &Place) -> Flow<Value> {
        let mut matched = self.b.constant(true);
        match pattern {
            Pattern::Any => {}
            Pattern::Bind { inner, .. } | Pattern::Deref(inner) => return self.test(inner, place),
            Pattern::Equal(expected) => return self.compare_with(Operator::Eq, place, expected),
            Pattern::Range(start, end, inclusive) => {
                for (op, bound) in [(Operator::Ge, start), (if *inclusive { Operator::Le } else { Operator::Lt }, end)]
                {
                    if let Some(bound) = bound {
                        let within = self.compare_with(op, place, bound)?;
                        matched = self.b.and(matched, within);
                    }
                }
            }
            Pattern::Parts(..) | Pattern::Numbered(..) | Pattern::Named(..) | Pattern::Unit(_) => {
                let place = place.clone().auto_deref();
                let (variant, parts) = self.parts(pattern, &place)?;
                if let Some(record) = place.record() {
                    let number = self.variant_number(&place, record)?;
                    matched = self.is_variant(number, variant);
                }
                for (pattern, part) in parts {
                    if self.b.as_bits(matched) != Some(0) {
                        let part = self.test(pattern, &part)?;
                        matched = self.b.and(matched, part);
                    }
                }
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

    fn compare_with(&mut self, op: Operator, place: &Place, other: &Expr) -> Flow<Value> {
        let found = self.read(&place.clone().auto_deref())?;
        let ty = if let Val::Scalar(value) = found { self.b.ty(value) } else { Scalar::I32 };
        let other = self.with_literals(ty, |this| this.value(other))?;
        self.compare(op, found, other, true)
    }

    /// Defines the variables of a pattern. `default` is Rust's default binding mode.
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
            Pattern::Deref(inner) => {
                let referent = self.dereference(place)?;
                self.bind(inner, &referent, Passing::Value)
            }
            Pattern::Parts(..) | Pattern::Numbered(..) | Pattern::Named(..) => {
                // Behind a reference there is no temporary, so both kinds of borrow are the same.
                let default = if place.referent().is_some() { Passing::Shared } else { default };
                let (_, parts) = self.parts(pattern, &place.clone().auto_deref())?;
                parts.iter().try_for_each(|(pattern, part)| self.bind(pattern, part, default))
            }
        }
    }

    /// The values that the first alternative that matches gives to `variables`.
    fn try_alternatives(
        &mut self,
        variables: &[Variable],
        options: &[Pattern],
        place: &Place,
        default: Passing,
    ) -> Flow<Val> {
        let (option, rest) = (&options[0], &options[1..]);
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

    fn bind_variable(&mut self, variable: Variable, value: Val, mutable: bool) -> Flow<()> {
        let name = self.variable_name(variable);
        let place = match &value {
            Val::Grid(grid) => {
                if grid.name.set(name.clone()).is_ok() {
                    grid.element.buffers.iter().for_each(|&buffer| self.b.buffer_mut(buffer).name.clone_from(&name));
                }
                Place::Value(value)
            }
            Val::Callable(_) => Place::Value(self.owned(&value)?),
            _ if mutable => self.mutable(&name, value)?,
            // One copy here serves every later index that is not a constant. If there is none, it goes.
            Val::Array(items, None) if items.len() > SELECTED && value.ty(&self.b).is_some() => {
                Place::Value(Val::Array(items.clone(), Some(Rc::new(self.freeze(&value)?))))
            }
            _ => Place::Value(value),
        };
        self.define(variable, place);
        Ok(())
    }
}
