//! `let`, `match` and their patterns.

use std::rc::Rc;

use quadrille_syntax::{Arm, Expr, ExprKind, Operator, Passing, Pattern, Span, Variable};

use super::index::SELECTED;
use super::value::{Memory, Place, Val};
use super::{Flow, Lowerer, Stop};
use crate::{Scalar, Value};

impl Lowerer<'_> {
    /// Binds a pattern, and returns whether it matched.
    pub(super) fn let_binding(&mut self, pattern: &Pattern, source: &Expr) -> Flow<Value> {
        let place = self.place(source)?;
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
        self.bind(pattern, &place, Passing::Value)?;
        Ok(matched)
    }

    pub(super) fn match_arms(&mut self, place: &Place, arms: &[Arm], span: Span) -> Flow<Val> {
        let Some((arm, rest)) = arms.split_first() else {
            self.b.stop();
            return Err(Stop::Diverged);
        };
        // rustc has shown that some arm matches, so the last one needs no test.
        let mut matched = if rest.is_empty() { self.b.constant(true) } else { self.test(&arm.pattern, place)? };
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

    /// The patterns of a tuple or an array, each with the place that it matches.
    fn parts<'p>(
        &mut self,
        before: &'p [Pattern],
        after: &'p [Pattern],
        place: &Place,
    ) -> Flow<Vec<(&'p Pattern, Place)>> {
        let count = place.field_count().or(place.array_len().map(|len| len as usize));
        let Some(count) = count.filter(|&count| count >= before.len() + after.len()) else {
            return Err(self.unsupported("this pattern"));
        };
        let numbered = before.iter().enumerate().chain((count - after.len()..).zip(after));
        numbered.map(|(k, pattern)| Ok((pattern, self.part(place, k)?))).collect()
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
            Pattern::Parts(before, after) => {
                for (pattern, part) in self.parts(before, after, &place.clone().auto_deref())? {
                    let part = self.test(pattern, &part)?;
                    matched = self.b.and(matched, part);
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
        self.binary(op, found, other)
    }

    /// Defines the variables of a pattern. `default` is Rust's default binding mode.
    pub(super) fn bind(&mut self, pattern: &Pattern, place: &Place, default: Passing) -> Flow<()> {
        match pattern {
            Pattern::Any | Pattern::Equal(_) | Pattern::Range(..) | Pattern::Or(_) => Ok(()),
            Pattern::Bind { variable, mutable, passing, inner } => {
                let value = match if *passing == Passing::Value && !mutable { default } else { *passing } {
                    Passing::Value => self.read(place)?,
                    passing => self.borrow(place.clone(), passing)?,
                };
                self.bind_variable(*variable, value, *mutable)?;
                self.bind(inner, place, default)
            }
            Pattern::Deref(inner) => {
                let referent = place.referent().ok_or_else(|| self.unsupported("this pattern"))?;
                self.bind(inner, &referent, Passing::Value)
            }
            Pattern::Parts(before, after) => {
                // Behind a reference there is no temporary, so both kinds of borrow are the same.
                let default = if place.referent().is_some() { Passing::Shared } else { default };
                let parts = self.parts(before, after, &place.clone().auto_deref())?;
                parts.iter().try_for_each(|(pattern, part)| self.bind(pattern, part, default))
            }
        }
    }

    fn bind_variable(&mut self, variable: Variable, value: Val, mutable: bool) -> Flow<()> {
        let name = self.variable_name(variable);
        let place = match &value {
            Val::Grid(grid) => {
                grid.name.get_or_init(|| name);
                Place::Value(value)
            }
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
