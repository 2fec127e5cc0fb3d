//! Lowers closures, and functions that are passed as values.
//!
//! A closure has no form in the IR. Lowering keeps it as its tree and the places of the variables that it captures, and
//! inlines it at each call. A closure that is chosen at run time is a branch around the calls of each candidate.

use std::rc::Rc;

use quadrille_syntax::builtin::Builtin;
use quadrille_syntax::{Passing, SlotIndex, Variable};

use super::builtin::builtin_of;
use super::method::Subject;
use super::value::{Place, Val};
use super::{Activation, Flow, Lowerer, Unit};
use crate::source::{Describe, Fact};

/// A value that can be called.
pub(super) enum Callable {
    /// A closure: the function that holds it, its number there, and the places of the variables that it captures.
    Closure(Rc<Unit>, usize, Vec<(Variable, Place)>),
    Func(Describe),
    Builtin(Builtin),
    /// A method that a path names: the function that holds the path, the path's slot, and the method's name.
    Method(Rc<Unit>, SlotIndex, String),
    /// The body of a loop over a stream.
    Body(Body),
}

/// Lowers the body of a loop, for one item.
pub(super) type Body = Rc<dyn Fn(&mut Lowerer, Val) -> Flow<()>>;

impl Callable {
    /// Returns whether it is a closure in one of std's methods.
    pub fn is_of_std(&self) -> bool {
        matches!(self, Self::Closure(unit, ..) if unit.is_of_std())
    }

    /// Returns whether it owns variables that a call could change.
    pub fn has_state(&self) -> bool {
        let Self::Closure(unit, position, captures) = self else { return false };
        unit.function.closures[*position].moves && captures.iter().any(|(_, place)| !matches!(place, Place::Value(_)))
    }

    /// Returns numbers that are equal for two callables only if they run the same code.
    pub fn key(&self) -> Vec<usize> {
        match self {
            Self::Closure(unit, position, _) => vec![0, Rc::as_ptr(unit).addr(), *position],
            Self::Func(describe) => vec![1, *describe as usize],
            Self::Builtin(builtin) => builtin.name().bytes().map(usize::from).collect(),
            Self::Method(unit, slot, _) => vec![2, Rc::as_ptr(unit).addr(), slot.0 as usize],
            Self::Body(body) => vec![3, Rc::as_ptr(body).addr()],
        }
    }
}

/// Returns whether a value or a part of it is callable or a [`Val::Field`], which a plain clone would not copy.
fn shares_state(value: &Val) -> bool {
    match value {
        Val::Callable(_) | Val::Field(_) => true,
        Val::Tuple(fields, _) => fields.iter().any(shares_state),
        // Every item has to be searched, because an item that is `None` does not show what the others hold.
        Val::Array(items, None) => !matches!(items.first(), Some(Val::Scalar(_))) && items.iter().any(shares_state),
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

    /// Returns what `clone` makes of a value. The closures in an iterator get their own copies of their state.
    pub(super) fn cloned(&mut self, value: &Val) -> Flow<Val> {
        if let Val::Grid(grid) = value {
            let source = Place::Value(value.clone());
            return self.local_array(&grid.shape, &grid.element.ty, |this, at| {
                this.known_element(&source, at).and_then(|element| this.read(&element))
            });
        }
        match value.parts().filter(|_| value.ty(&self.b).is_none()) {
            Some(parts) => Ok(value.with_parts(parts.iter().map(|part| self.cloned(part)).collect::<Flow<_>>()?)),
            None => self.owned(value),
        }
    }

    /// Returns a copy of a value. Each `move` closure in the copy gets its own copies of the variables that it
    /// captures.
    pub(super) fn owned(&mut self, value: &Val) -> Flow<Val> {
        let callable = match value {
            _ if !shares_state(value) => return Ok(value.clone()),
            Val::Tuple(fields, record) => {
                return Ok(Val::Tuple(fields.iter().map(|field| self.owned(field)).collect::<Flow<_>>()?, *record));
            }
            Val::Array(items, _) => {
                return Ok(Val::Array(items.iter().map(|item| self.owned(item)).collect::<Flow<_>>()?, None));
            }
            Val::Field(memory) => return self.load(memory),
            Val::Callable(callable) => callable,
            _ => return Ok(value.clone()),
        };
        let Callable::Closure(unit, position, captures) = &**callable else { return Ok(value.clone()) };
        let mut captures = captures.clone();
        for (variable, place) in captures.iter_mut().filter(|_| unit.function.closures[*position].moves) {
            *place = match &*place {
                Place::Memory(_) | Place::Cell(_) => {
                    let value = self.read(place)?;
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
        let callable = match callee.auto_deref() {
            Place::Value(Val::Callable(callable)) => callable,
            Place::Choice(condition, options) => {
                let option = |truth: bool| Val::reference(options[usize::from(!truth)].clone());
                return self.branch(condition, |this, truth| this.apply(&option(truth), args.clone()));
            }
            _ => return Err(self.unsupported("calling this")),
        };
        match &*callable {
            Callable::Func(describe) => self.call_func(*describe, args),
            Callable::Builtin(builtin) => self.builtin(*builtin, &args),
            Callable::Method(unit, slot, name) => self.apply_method(&unit.slots[slot.0 as usize], name, args),
            Callable::Body(body) => args.into_iter().try_for_each(|item| body(self, item)).map(|()| Val::unit()),
            Callable::Closure(unit, position, captures) => {
                let closure = &unit.function.closures[*position];
                let loc = self.b.loc;
                let mut variables = vec![None; unit.function.variables.len()];
                captures.iter().for_each(|(variable, place)| variables[variable.0 as usize] = Some(place.clone()));
                let unit = unit.clone();
                self.calls.push(Activation { unit, variables, args: vec![], closure: Some(*position), caller: None });
                let result = self.run(closure.params.iter(), args, &closure.body);
                self.b.loc = loc;
                result.and_then(|result| self.coerce(result, closure.referents.as_deref()))
            }
        }
    }

    /// Lowers a call of the method `name`, which rustc has resolved to `callee`.
    fn apply_method(&mut self, callee: &Fact, name: &str, mut args: Vec<Val>) -> Flow<Val> {
        match callee {
            Fact::Func(describe) => self.call_func(*describe, args),
            Fact::OfIterator(describe, passing) => {
                if *passing == Passing::Value {
                    args[0] = self.data(args[0].clone())?;
                }
                self.iterator_method(name, *describe, args)
            }
            Fact::Method(ty, own) => self.built_in_method(name, &args, Subject { ty, name: own }),
            Fact::Constructor(ty, variant) => self.construct(ty, *variant, args),
            Fact::Constant(ty, scalars) => Ok(self.constant(ty, scalars)),
            Fact::HostOnly(reason) => Err(self.refuse(reason).into()),
            other => self.builtin(builtin_of(other).ok_or_else(|| self.unsupported("this call"))?, &args),
        }
    }
}
