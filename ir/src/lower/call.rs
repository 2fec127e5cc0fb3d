//! Lowers calls.
//!
//! The slot of a call says what rustc resolved it to. A `#[func]` is inlined here, unless it is one of the maths
//! library's, which go to `maths.rs`. A built-in goes to `builtin.rs` or `method.rs`, and any other function is
//! refused.

use std::rc::Rc;

use quadrille_syntax::{Call, Expr, ExprKind, Function, Passing, Pattern, Span};

use super::builtin::builtin_of;
use super::coercion::wrapper;
use super::method::Subject;
use super::value::{Place, Val};
use super::{Activation, Flow, Lowerer, Unit};
use crate::source::{Describe, Fact, Query};
use crate::{CompileError, limits};

impl Unit {
    /// Returns whether this is an exact function of the library, such as `sin`.
    pub(super) fn is_library(&self) -> bool {
        self.function.exact && !self.function.kernel
    }

    /// Returns whether this stands for a function of std's. Its lines mean nothing to the user, so it shows none.
    pub(super) fn is_of_std(&self) -> bool {
        self.module.starts_with("quadrille::__private")
    }

    /// Returns whether this only passes a call on, or gives its derivative. It shows no lines either.
    pub(super) fn is_of_rules(&self) -> bool {
        self.module.starts_with("quadrille::autodiff")
            || (self.module.starts_with("quadrille::") && self.module.ends_with("::rules"))
    }
}

impl Lowerer<'_> {
    /// Returns the function that `describe` gives. Each function is decoded only once.
    pub(super) fn unit(&mut self, describe: Describe) -> Result<Rc<Unit>, CompileError> {
        if let Some(unit) = self.units.get(&(describe as usize)) {
            return Ok(unit.clone());
        }
        let source = describe();
        let Some(function) = Function::decode(source.tree) else {
            return Err(CompileError::Internal("a function was built by another version of the macros".to_owned()));
        };
        let files = function.files.iter().map(|path| self.b.add_file(path)).collect();
        let unit = Rc::new(Unit { function, module: source.module, slots: source.slots, files });
        self.units.insert(describe as usize, unit.clone());
        Ok(unit)
    }

    /// Evaluates the arguments of a call, lowers the call, and returns its result.
    pub(super) fn call(&mut self, call: &Call, span: Span) -> Flow<Val> {
        let caller = self.current_unit().clone();
        let callee = match &caller.slots[call.callee.0 as usize] {
            Fact::ByName(find) => &find(&call.name),
            callee => callee,
        };
        let receiver = match callee {
            Fact::Func(describe) => self.unit(*describe)?.function.receiver,
            Fact::Method(ty, name) => return self.method_call(call, Subject { ty, name }, span),
            Fact::OfIterator(describe, passing) => return self.iterator_call(call, *describe, *passing, span),
            Fact::HostOnly(reason) => return Err(self.refuse(reason).into()),
            Fact::Builtin(_) if let Some(result) = self.exchange_variables(call, callee, span)? => return Ok(result),
            _ => None,
        };
        let unit = if let Fact::Func(describe) = callee { Some(self.unit(*describe)?) } else { None };
        let owner = unit.as_ref().and_then(|unit| unit.function.params.first()?.referents.as_deref());
        let mut args = self.arguments(&call.args, receiver.filter(|_| call.method), |this, place, passing| {
            let inner = owner.map(|owner| this.coerce_place(place.clone(), owner, Some(passing))).transpose()?;
            this.pass(inner.flatten().unwrap_or(place), passing)
        })?;
        // A method of floats, such as `sin`, is a free function of the maths library.
        if call.method && receiver.is_none() && unit.is_some() && wrapper(&args[0].auto_deref()).is_some() {
            args[0] = Val::reference(self.deref_fully(args[0].auto_deref(), Passing::Shared)?);
        }
        self.at(span);
        if let Some(builtin) = builtin_of(callee) {
            return self.builtin(builtin, &args);
        }
        match callee {
            Fact::Func(describe) => self.call_func(*describe, args),
            Fact::Record(record) => Ok(Val::Tuple(args.into(), Some(record))),
            Fact::Constructor(ty, variant) => self.construct(ty, *variant, args),
            Fact::Query(Query::IsGpu) => Ok(self.b.constant(self.options.is_gpu).into()),
            Fact::Query(Query::Assume) => {
                let condition = self.scalar(args[0].clone())?;
                self.b.assume(condition);
                Ok(Val::unit())
            }
            Fact::Query(Query::Derivative(function)) => self.derivative_function(*function, &args),
            Fact::Query(Query::AxisOrder) => self.axis_order(&args[0].auto_deref()),
            Fact::Constant(ty, scalars) => Ok(self.constant(ty, scalars)),
            _ => Err(self.unsupported("this call")),
        }
    }

    /// Evaluates the arguments of a call in order. With a `receiver`, the first argument is evaluated as a place, and
    /// `pass` turns that place into the value that the method takes.
    pub(super) fn arguments(
        &mut self,
        args: &[Expr],
        receiver: Option<Passing>,
        pass: impl Fn(&mut Self, Place, Passing) -> Flow<Val>,
    ) -> Flow<Vec<Val>> {
        let argument = |(k, arg): (usize, &Expr)| match (receiver.filter(|_| k == 0), &arg.kind) {
            (Some(passing), _) => self.place_for(arg, passing).and_then(|place| pass(self, place, passing)),
            (None, ExprKind::Borrow(passing, operand)) => self.place_for(operand, *passing).map(Val::reference),
            (None, _) => self.value(arg),
        };
        args.iter().enumerate().map(argument).collect()
    }

    /// Returns what a method gets for a receiver in `place`: a copy of the value, or a reference to it.
    pub(super) fn pass(&mut self, place: Place, passing: Passing) -> Flow<Val> {
        match passing {
            Passing::Value => self.read(&place.auto_deref()),
            Passing::Shared | Passing::Mutable => Ok(Val::reference(place)),
        }
    }

    /// Inlines a `#[func]` or a kernel at the current line, and returns its result.
    pub(super) fn call_func(&mut self, describe: Describe, args: Vec<Val>) -> Flow<Val> {
        let unit = self.unit(describe)?;
        let loc = self.b.loc;
        self.check_call(&unit, &args)?;
        let params = unit.function.params.iter().zip(args);
        let args: Vec<Val> =
            params.map(|(param, arg)| self.coerce(arg, param.referents.as_deref())).collect::<Flow<_>>()?;
        if unit.function.uniform {
            self.require_uniform(&unit.function, &args);
        }
        let enters_library = unit.function.library && self.calls.last().is_some_and(|call| !call.unit.function.library);
        if unit.function.library {
            self.library_files.extend(&unit.files);
        }
        let start = self.b.position();
        let result = self.keeping_exact(unit.function.exact, args, |this, args| {
            if unit.is_library() { this.call_exact(&unit, args) } else { this.inline(&unit, args) }
        });
        self.b.loc = loc;
        if enters_library {
            // A device that lacks `f64` is to refuse the user's call, and not a line of the library's.
            self.b.relocate_doubles(start, |loc| self.library_files.contains(&loc.file));
        }
        result.and_then(|result| self.coerce(result, unit.function.referents.as_deref()))
    }

    /// Refuses a call that recurses without end or is too deep, that calls a kernel from the wrong place, or that
    /// passes a run-time value to a `#[comptime]` parameter.
    fn check_call(&self, unit: &Rc<Unit>, args: &[Val]) -> Flow<()> {
        let name = &unit.function.name;
        self.check_recursion(unit, args)?;
        if self.calls.len() > limits::CALL_DEPTH {
            let error = self.refuse(format!("calls nest more than {} deep", limits::CALL_DEPTH));
            return Err(error.help("if they are recursive, write them as a loop").into());
        }
        if unit.function.kernel && (self.parallel.is_some() || !self.is_in_kernel()) {
            let error = self.refuse(format!("`{name}` is a kernel, so it can be called only at a kernel's top level"));
            let help = match self.parallel {
                Some(_) => "make it a `#[func]`, or move the call out of the parallel loop",
                None => "make its caller a `#[kernel]` too",
            };
            return Err(error.help(help).into());
        }
        let mut params = unit.function.params.iter().zip(args);
        match params.find(|(param, arg)| param.comptime && !arg.is_constant(&self.b)) {
            Some((param, _)) => Err(self.not_constant(&format!("the argument `{}` of `{name}`", param.name))),
            None => Ok(()),
        }
    }

    /// Returns whether this point is in a kernel's own body, rather than in a `#[func]` or a closure.
    pub(super) fn is_in_kernel(&self) -> bool {
        self.calls.last().is_some_and(|call| call.unit.function.kernel && call.closure.is_none())
    }

    /// Lowers the body of `unit` with its parameters bound to `args`, and returns its result. It does not check the
    /// call.
    pub(super) fn inline(&mut self, unit: &Rc<Unit>, args: Vec<Val>) -> Flow<Val> {
        let function = &unit.function;
        let variables = vec![None; unit.function.variables.len()];
        // Faults inside the maths library name the line of the user's call, because the library's lines would mean
        // nothing to the user.
        let hidden = unit.is_library() || self.calls.iter().any(|call| call.unit.is_library());
        let is_called = !self.calls.is_empty();
        let caller = (is_called && (function.track_caller || hidden)).then_some(self.b.loc);
        self.calls.push(Activation { unit: unit.clone(), variables, args: args.clone(), closure: None, caller });
        self.at(function.span);
        self.run(function.params.iter().map(|param| &param.pattern), args, &function.body)
    }

    /// Binds the parameters of the call that the caller has just pushed on [`Lowerer::calls`], lowers its body, and
    /// pops the call.
    pub(super) fn run<'p>(
        &mut self,
        params: impl Iterator<Item = &'p Pattern>,
        args: Vec<Val>,
        body: &Expr,
    ) -> Flow<Val> {
        let bound = params.zip(args).try_for_each(|(param, arg)| self.bind_value(param, arg));
        let result = bound.and_then(|()| self.value(body));
        self.calls.pop();
        result
    }
}
