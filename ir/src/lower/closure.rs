//! Lowers closures, and functions that are passed as values.
//!
//! A closure has no form in the IR. Lowering keeps it as its tree and the places of the variables that it captures, and
//! inlines it at each call. That is why a closure cannot be chosen at run time or stored in memory.

use std::rc::Rc;

use quadrille_syntax::builtin::Builtin;
use quadrille_syntax::{Expr, ExprKind, Variable};

use super::value::{Place, Val};
use super::{Activation, Flow, Lowerer, Unit};
use crate::source::Describe;

/// A value that can be called.
pub(super) enum Callable {
    /// A closure: the function that holds it, its number there, and the places of the variables that it captures.
    Closure(Rc<Unit>, usize, Vec<(Variable, Place)>),
    Func(Describe),
    Builtin(Builtin),
}

/// Returns whether a value is callable, or has a callable part.
fn holds_closure(value: &Val) -> bool {
    match value {
        Val::Callable(_) => true,
        Val::Tuple(fields, _) => fields.iter().any(holds_closure),
        // Every item has to be searched, because an item that is `None` does not show what the others hold.
        Val::Array(items, None) => !matches!(items.first(), Some(Val::Scalar(_))) && items.iter().any(holds_closure),
        _ => false,
    }
}

impl Lowerer<'_> {
    /// Returns the value of the current function's closure at `position`, which captures its variables now.
    pub(super) fn closure(&mut self, position: usize) -> Flow<Val> {
        let call = self.activation();
        let captured = call.unit.function.closures[position].captures.iter();
        let captures = captured.filter_map(|&variable| Some((variable, call.variables[variable.0 as usize].clone()?)));
        let closure = Callable::Closure(call.unit.clone(), position, captures.collect());
        self.owned(&Val::Callable(Rc::new(closure)))
    }

    /// Returns whether `expr` is a variable that the current closure captures, or a part of such a variable.
    pub(super) fn is_captured(&self, expr: &Expr) -> bool {
        match (&expr.kind, self.calls.last()) {
            (ExprKind::Field(base, _) | ExprKind::Deref(base) | ExprKind::Index(base, ..), _) => self.is_captured(base),
            (ExprKind::Variable(variable), Some(Activation { unit, closure: Some(number), .. })) => {
                unit.function.closures[*number].captures.contains(variable)
            }
            _ => false,
        }
    }

    /// Returns a copy of a value. Each `move` closure in the copy gets its own copies of the variables that it
    /// captures.
    pub(super) fn owned(&mut self, value: &Val) -> Flow<Val> {
        let callable = match value {
            _ if !holds_closure(value) => return Ok(value.clone()),
            Val::Tuple(fields, record) => {
                return Ok(Val::Tuple(fields.iter().map(|field| self.owned(field)).collect::<Flow<_>>()?, *record));
            }
            Val::Array(items, _) => {
                return Ok(Val::Array(items.iter().map(|item| self.owned(item)).collect::<Flow<_>>()?, None));
            }
            Val::Callable(callable) => callable,
            _ => return Ok(value.clone()),
        };
        let Callable::Closure(unit, position, captures) = &**callable else { return Ok(value.clone()) };
        let mut captures = captures.clone();
        for (variable, place) in captures.iter_mut().filter(|_| unit.function.closures[*position].moves) {
            *place = match &*place {
                Place::Memory(memory) => {
                    let value = self.load(memory)?;
                    self.mutable(&unit.function.variables[variable.0 as usize], value)?
                }
                Place::Value(value) => Place::Value(self.owned(value)?),
                Place::Choice(..) => continue,
            };
        }
        Ok(Val::Callable(Rc::new(Callable::Closure(unit.clone(), *position, captures))))
    }

    /// Inlines a call of `callee` at the current line, and returns its result. `callee` may be behind references.
    pub(super) fn apply(&mut self, callee: &Val, args: Vec<Val>) -> Flow<Val> {
        let Place::Value(Val::Callable(callable)) = callee.auto_deref() else {
            return Err(self.unsupported("calling this"));
        };
        match &*callable {
            Callable::Func(describe) => self.call_func(*describe, args),
            Callable::Builtin(builtin) => self.builtin(*builtin, &args),
            Callable::Closure(unit, position, captures) => {
                let closure = &unit.function.closures[*position];
                let loc = self.b.loc;
                let mut variables = vec![None; unit.function.variables.len()];
                captures.iter().for_each(|(variable, place)| variables[variable.0 as usize] = Some(place.clone()));
                let unit = unit.clone();
                self.calls.push(Activation { unit, variables, args: vec![], closure: Some(*position), caller: None });
                let result = self.run(closure.params.iter(), args, &closure.body);
                self.b.loc = loc;
                result.and_then(|result| self.check_referents(&result, closure.referents.as_deref()).map(|()| result))
            }
        }
    }
}
