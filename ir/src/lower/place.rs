//! Lowers expressions as places, and lowers assignments.
//!
//! A *place* is what Rust calls a place expression: something that can be read, written or borrowed, such as `x`, `*p`
//! or `a[i].y`. Finding a place emits its bounds checks, but loads nothing. So `a[i].y = 1` stores one field, and does
//! not touch the rest of the element.

use quadrille_syntax::{Expr, ExprKind, Overload, Passing, Span};

use super::coercion::wrapper;
use super::range::Bounds;
use super::value::{Place, Val};
use super::{Flow, Lowerer};
use crate::source::{Fact, Operands};

impl Lowerer<'_> {
    /// Returns the place of an expression that is only read.
    pub(super) fn place(&mut self, expr: &Expr) -> Flow<Place> {
        self.place_for(expr, Passing::Shared)
    }

    /// Returns the place of an expression. If `passing` is `Mutable`, a temporary is put in memory so that it can
    /// change, and indexing uses `IndexMut`.
    pub(super) fn place_for(&mut self, expr: &Expr, passing: Passing) -> Flow<Place> {
        self.whole_place(expr, passing).and_then(|place| self.settle(place, passing))
    }

    /// Does what [`Self::place_for`] does, but leaves a cell as it is, so that the reference in it can be replaced.
    pub(super) fn whole_place(&mut self, expr: &Expr, passing: Passing) -> Flow<Place> {
        match &expr.kind {
            ExprKind::Variable(variable) => {
                self.at(expr.span);
                let place = self.activation().variables[variable.0 as usize].clone();
                place.ok_or_else(|| self.unsupported("this use of a variable"))
            }
            ExprKind::Deref(operand, slot) => {
                let place = self.place_for(operand, passing)?;
                let Some(record) = wrapper(&place) else { return self.dereference(&place) };
                self.at(expr.span);
                // No part of an array's element is a reference.
                let is_stored = matches!((&operand.kind, &place), (ExprKind::Field(..) | ExprKind::Index(..), Place::Memory(memory))
                    if self.is_on_device(&memory.buffers));
                match slot.map(|slot| self.fact(slot)) {
                    Some(Fact::Passing(Passing::Shared | Passing::Mutable)) => Ok(place),
                    None if !is_stored => self.dereference(&place),
                    _ => self.call_deref(place, record, passing),
                }
            }
            ExprKind::Field(base, name) => {
                let base = self.place_for(base, passing)?.auto_deref();
                self.at(expr.span);
                self.named_field(&base, name, passing)
            }
            ExprKind::Index(base, index, slot) => self.indexed_place([base, index], *slot, passing, expr.span),
            _ if passing == Passing::Mutable => match self.value(expr)? {
                value @ (Val::Ref(_) | Val::Callable(_)) => Ok(Place::Value(value)),
                value => self.mutable("temporary", value),
            },
            _ => self.value(expr).map(Place::Value),
        }
    }

    /// Returns the place `*place`. Lowering collapses a reference to a reference into one reference, so `place` may
    /// hold no reference any more, and is then returned as it is.
    pub(super) fn dereference(&mut self, place: &Place) -> Flow<Place> {
        match (place.referent(), place.record()) {
            (Some(referent), _) => Ok(referent),
            (None, Some(record)) if record.derefs => Err(self.no_deref(record)),
            _ => Ok(place.clone()),
        }
    }

    /// Returns the value of `&operand` or `&mut operand`.
    pub(super) fn borrow(&mut self, operand: &Expr, passing: Passing) -> Flow<Val> {
        let place = self.place_for(operand, passing)?;
        let changeable = |referent: Place| matches!(referent.any_option(), Place::Memory(_));
        if passing == Passing::Mutable && place.referent().is_some_and(changeable) {
            let error = self.refuse("a `&mut` to a reference is not supported in a kernel");
            return Err(error.help("leave out the `&mut`, or write `&mut *`").into());
        }
        Ok(Val::reference(place))
    }

    /// Returns the place of `base[index]`.
    fn indexed_place(
        &mut self,
        [base, index]: [&Expr; 2],
        slot: Overload,
        passing: Passing,
        span: Span,
    ) -> Flow<Place> {
        let mut place = self.place_for(base, passing)?.auto_deref();
        let index = self.value(index)?;
        self.at(span);
        let name = self.place_name(base);
        let overload = match slot.map(|slot| self.fact(slot)) {
            Some(&Fact::Index(_, Some(mutable))) if passing == Passing::Mutable => Some(mutable),
            Some(&Fact::Index(shared, _)) if passing != Passing::Mutable => Some(shared),
            _ => None,
        };
        if self.has_operands(slot, Operands::Primitive) {
            place = self.deref_fully(place, passing)?;
        }
        match (overload, place.record()) {
            (Some(describe), _) => self.index_by(describe, place, index, name),
            (None, Some(record)) if record.derefs => Err(self.no_deref(record)),
            (None, Some(_)) => {
                Err(self.needs_func(if passing == Passing::Mutable { "IndexMut" } else { "Index" }, &[place]))
            }
            _ => match Bounds::of(&index) {
                Some(bounds) => self.sub_range(&place, bounds, &name),
                None => self.scalars(index).and_then(|index| self.index(&place, &index, &name)),
            },
        }
    }

    /// Returns the name that a fault uses for the array that `expr` gives, such as `body.joints`.
    fn place_name(&self, expr: &Expr) -> String {
        let (root, path) = self.path(expr);
        self.indexed.clone().filter(|_| root == "self").unwrap_or(root + &path)
    }

    /// Returns the variable that `expr` starts from, and the text of the fields and indices that follow it.
    fn path(&self, expr: &Expr) -> (String, String) {
        let longer = |base: &Expr, step: &str| {
            let (root, path) = self.path(base);
            (root, path + step)
        };
        match &expr.kind {
            ExprKind::Variable(variable) => (self.variable_name(*variable), String::new()),
            ExprKind::Deref(base, _) => self.path(base),
            ExprKind::Field(base, name) => longer(base, &format!(".{name}")),
            ExprKind::Index(base, ..) => longer(base, "[..]"),
            ExprKind::Constant(_) => ("constant".to_owned(), String::new()),
            _ => ("array".to_owned(), String::new()),
        }
    }

    /// Lowers `target = source`.
    pub(super) fn assign(&mut self, target: &Expr, source: &Expr) -> Flow<()> {
        let value = self.value(source)?;
        self.assign_value(target, value)
    }

    /// Stores `value` in `target`, which may be `_` or a tuple or an array of targets.
    fn assign_value(&mut self, target: &Expr, value: Val) -> Flow<()> {
        match &target.kind {
            ExprKind::Discard => Ok(()),
            ExprKind::Tuple(parts) | ExprKind::Array(parts) => parts.iter().enumerate().try_for_each(|(k, part)| {
                let place = self.part(&Place::Value(value.clone()), k)?;
                let value = self.read(&place)?;
                self.assign_value(part, value)
            }),
            _ => {
                let place = self.whole_place(target, Passing::Mutable)?;
                self.write(&place, &value)
            }
        }
    }
}
