//! Calls. A `#[func]` is inlined; anything else is built in, or refused.

use std::rc::Rc;

use quadrille_syntax::{Call, Expr, ExprKind, Function, Passing, Span};

use super::value::{Place, Val};
use super::{Activation, Flow, Lowerer, Unit};
use crate::source::{Describe, Fact};
use crate::{CompileError, limits};

impl Lowerer<'_> {
    pub(super) fn unit(&mut self, describe: Describe) -> Result<Rc<Unit>, CompileError> {
        if let Some(unit) = self.units.get(&(describe as usize)) {
            return Ok(unit.clone());
        }
        let source = describe();
        let Some(function) = Function::decode(source.tree) else {
            return Err(CompileError::Internal("a function was built by another version of the macros".to_owned()));
        };
        let files = function.files.iter().map(|path| self.b.add_file(path)).collect();
        let unit = Rc::new(Unit { function, slots: source.slots, files });
        self.units.insert(describe as usize, unit.clone());
        Ok(unit)
    }

    pub(super) fn call(&mut self, call: &Call, span: Span) -> Flow<Val> {
        let caller = self.current_unit().clone();
        match &caller.slots[call.callee.0 as usize] {
            Fact::Func(describe) => {
                let unit = self.unit(*describe)?;
                // The maths library's free functions stand for methods that take `self`.
                let receiver = call.method.then(|| unit.function.receiver.unwrap_or(Passing::Value));
                let args = self.arguments(&call.args, receiver)?;
                self.at(span);
                self.check_call(&unit, &args)?;
                let result = self.keeping_exact(unit.function.exact, args, |this, args| this.inline(&unit, args));
                self.at(span);
                result
            }
            Fact::Builtin(name) => {
                let args = self.arguments(&call.args, None)?;
                self.at(span);
                self.builtin(name, &args)
            }
            Fact::Method(subject, subject_name) => {
                let changes = matches!(call.name.as_str(), "swap" | "fill" | "iter_mut");
                let borrows = matches!(call.name.as_str(), "len" | "is_empty" | "shape" | "iter" | "into_iter");
                let passing = if changes {
                    Passing::Mutable
                } else if borrows {
                    Passing::Shared
                } else {
                    Passing::Value
                };
                let receiver = (call.method && call.name != "into_iter").then_some(passing);
                let args = self.arguments(&call.args, receiver)?;
                self.at(span);
                let result = self.method(&call.name, &args, subject, subject_name)?;
                result.ok_or_else(|| self.refuse(format!("`{}` is not available in kernels", call.name)).into())
            }
            Fact::HostOnly(reason) => Err(self.refuse(reason).into()),
            _ => Err(self.unsupported("this call")),
        }
    }

    /// Evaluates arguments in order. The first is adjusted to how a method takes its `receiver`.
    fn arguments(&mut self, args: &[Expr], receiver: Option<Passing>) -> Flow<Vec<Val>> {
        let argument = |(k, arg): (usize, &Expr)| match (receiver.filter(|_| k == 0), &arg.kind) {
            (Some(Passing::Value), _) => self.place(arg).and_then(|place| self.read(&place.auto_deref())),
            (Some(passing), _) => self.place(arg).and_then(|place| self.borrow(place, passing)),
            (None, ExprKind::Borrow(passing, operand)) => {
                self.place(operand).and_then(|place| self.borrow(place, *passing))
            }
            (None, _) => self.value(arg),
        };
        args.iter().enumerate().map(argument).collect()
    }

    fn check_call(&self, unit: &Rc<Unit>, args: &[Val]) -> Flow<()> {
        let name = &unit.function.name;
        if self.calls.iter().any(|call| Rc::ptr_eq(&call.unit, unit)) {
            let error = self.refuse(format!("`{name}` is recursive, and a kernel has no call stack"));
            return Err(error.help("write it as a loop").into());
        }
        if self.calls.len() > limits::CALL_DEPTH {
            return Err(self.refuse(format!("calls nest more than {} deep", limits::CALL_DEPTH)).into());
        }
        let mut params = unit.function.params.iter().zip(args);
        match params.find(|(param, arg)| param.comptime && !arg.is_constant(&self.b)) {
            Some((param, _)) => Err(self.not_constant(&format!("the argument `{}` of `{name}`", param.name))),
            None => Ok(()),
        }
    }

    pub(super) fn inline(&mut self, unit: &Rc<Unit>, args: Vec<Val>) -> Flow<Val> {
        self.calls.push(Activation { unit: unit.clone(), variables: vec![None; unit.function.variables.len()] });
        self.at(unit.function.span);
        let mut params = unit.function.params.iter().zip(args);
        let bound = params.try_for_each(|(param, arg)| self.bind(&param.pattern, &Place::Value(arg), Passing::Value));
        let result = bound.and_then(|()| self.value(&unit.function.body));
        self.calls.pop();
        result
    }
}
