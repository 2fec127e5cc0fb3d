//! Dispatches on the form of an expression, and lowers the simplest forms: literals, constants and declarations.
//!
//! [`Lowerer::value`] has an arm for each form of the syntax tree, so it is the place to find out where a form is
//! lowered.

use std::rc::Rc;

use quadrille_syntax::builtin::Builtin;
use quadrille_syntax::{Expr, ExprKind, Number, SlotIndex, Variable};

use super::builtin::builtin_of;
use super::closure::Callable;
use super::value::{Place, Val};
use super::{Flow, Lowerer};
use crate::source::Fact;
use crate::{Const, Scalar, Type, Value, limits};

impl Lowerer<'_> {
    /// Lowers an expression, and returns its value.
    pub(super) fn value(&mut self, expr: &Expr) -> Flow<Val> {
        self.at(expr.span);
        self.count_expression()?;
        match &expr.kind {
            ExprKind::Bool(truth) => Ok(self.b.constant(*truth).into()),
            ExprKind::Number(number, slot) => self.number(number, *slot),
            ExprKind::Constant(slot) => self.named_constant(*slot),
            ExprKind::Variable(_) | ExprKind::Deref(..) | ExprKind::Field(..) | ExprKind::Index(..) => {
                let place = self.place(expr)?;
                self.read(&place)
            }
            ExprKind::Discard => Err(self.unsupported("`_` as a value")),
            ExprKind::Tuple(fields) => Ok(Val::tuple(self.values(fields)?)),
            ExprKind::Struct(literal) => self.struct_literal(literal),
            ExprKind::Array(items) => Ok(Val::array(self.values(items)?)),
            ExprKind::Repeat(item, slot) => {
                let ty = self.slot_type(*slot)?;
                let item = self.value(item)?;
                self.generate(&ty, |this, _| this.owned(&item))
            }
            ExprKind::Range(start, end, is_inclusive) => self.range(start.as_deref(), end.as_deref(), *is_inclusive),
            ExprKind::Neg(operand, slot) => self.unary(false, operand, *slot, expr.span),
            ExprKind::Not(operand, slot) => self.unary(true, operand, *slot, expr.span),
            ExprKind::Binary(op, left, right, slot) => self.binary(*op, [left, right], *slot, expr.span),
            ExprKind::Cast(operand, slot) => {
                self.scalar_type(*slot).and_then(|to| self.cast(operand, to)).map(Val::from)
            }
            ExprKind::Borrow(passing, operand) => self.borrow(operand, *passing),
            ExprKind::Assign(target, source) => self.assign(target, source).map(|()| Val::unit()),
            ExprKind::Update(op, target, source, slot) => self.compound(*op, [target, source], *slot, expr.span),
            ExprKind::Closure(position) => self.closure(*position as usize),
            ExprKind::Method(slot, name) => {
                Ok(Val::Callable(Rc::new(Callable::Method(self.current_unit().clone(), *slot, name.clone()))))
            }
            ExprKind::Apply(callee, args) => {
                // The closure is borrowed rather than copied, because a call can change the variables that it owns.
                let callee = Val::reference(self.place(callee)?);
                let args = self.arguments(args, None, Self::pass)?;
                self.at(expr.span);
                let unit = self.current_unit().clone();
                let referents = unit.function.referents_in_bounds.as_deref();
                let args = args.into_iter().map(|arg| self.coerce(arg, referents)).collect::<Flow<_>>()?;
                self.apply(&callee, args)
            }
            ExprKind::Call(call) => self.call(call, expr.span),
            ExprKind::Let(pattern, source) => self.let_binding(pattern, source).map(|()| Val::unit()),
            ExprKind::LetElse(pattern, source, otherwise) => {
                self.let_else(pattern, [source, otherwise], expr.span).map(|()| Val::unit())
            }
            ExprKind::Declare(variable, slot) => {
                let name = self.variable_name(*variable);
                let place = match self.fact(*slot).clone() {
                    Fact::Type(ty) => Place::Memory(self.allocate(&name, &ty)?),
                    _ => Place::Cell(self.variable_cell(&name, Val::Absent)),
                };
                self.define(*variable, place);
                Ok(Val::unit())
            }
            ExprKind::Sequence(steps) => steps.iter().try_fold(Val::unit(), |_, step| self.value(step)),
            ExprKind::Labelled(label, body) => self.labelled(*label, body),
            ExprKind::Break(label, result) => {
                let result = self.value(result)?;
                self.at(expr.span);
                self.leave(*label, result)
            }
            ExprKind::If(condition, then, otherwise) => self.conditional([condition, then, otherwise], expr.span),
            ExprKind::Match(scrutinee, arms) => self.match_on(scrutinee, arms, expr.span),
            ExprKind::Loop(body, serial) => self.endless_loop(body, serial.as_deref()),
            ExprKind::Message(message) => self.message(message, expr.span),
            ExprKind::For(each) => self.for_loop(each, expr.span).map(|()| Val::unit()),
        }
    }

    /// Lowers expressions in order, and returns their values.
    pub(super) fn values(&mut self, exprs: &[Expr]) -> Flow<Vec<Val>> {
        exprs.iter().map(|expr| self.value(expr)).collect()
    }

    /// Lowers an expression that gives a number or a `bool`, and returns that scalar.
    pub(super) fn scalar_of(&mut self, expr: &Expr) -> Flow<Value> {
        let value = self.value(expr)?;
        self.scalar(value)
    }

    /// Counts one more expression, and refuses a kernel that has grown past a limit.
    fn count_expression(&mut self) -> Flow<()> {
        self.expressions += 1;
        let (what, limit) = match () {
            () if self.expressions > limits::EXPRESSIONS => ("expressions", limits::EXPRESSIONS),
            () if self.b.added > limits::OPERATIONS => ("operations", limits::OPERATIONS),
            () if self.b.depth() > limits::NESTING + 1 => {
                let message =
                    format!("branches and loops nest more than {} deep once helpers are inlined", limits::NESTING);
                return Err(self.refuse(message).into());
            }
            () => return Ok(()),
        };
        let error = self.refuse(format!(
            "the kernel has more than {limit} {what} once its helpers are inlined and its loops unrolled"
        ));
        Err(error.help("unroll less, or call a helper from a loop rather than many times").into())
    }

    /// Binds a variable of the current call to `place`.
    pub(super) fn define(&mut self, variable: Variable, place: Place) {
        self.activation().variables[variable.0 as usize] = Some(place);
    }

    pub(super) fn variable_name(&self, variable: Variable) -> String {
        self.current_unit().function.variables[variable.0 as usize].clone()
    }

    fn slot_type(&self, slot: SlotIndex) -> Flow<Type> {
        match self.fact(slot) {
            Fact::Type(ty) => Ok(ty.clone()),
            _ => Err(self.unsupported("this type")),
        }
    }

    fn scalar_type(&self, slot: SlotIndex) -> Flow<Scalar> {
        match self.slot_type(slot)? {
            Type::Scalar(ty) => Ok(ty),
            _ => Err(self.unsupported("a cast to a type that is not a number")),
        }
    }

    /// Runs `lower` with `ty` as the type of the literals that take theirs from their context.
    pub(super) fn with_literals<T>(&mut self, ty: Scalar, lower: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.literal_type, ty);
        let result = lower(self);
        self.literal_type = outer;
        result
    }

    fn number(&mut self, number: &Number, slot: Option<SlotIndex>) -> Flow<Val> {
        let ty = slot.map_or(Ok(self.literal_type), |slot| self.scalar_type(slot))?;
        let constant = match *number {
            Number::Int(bits) => Const::from_bits(if ty.is_int() { ty } else { Scalar::I32 }, bits),
            Number::Float(single, _) if ty == Scalar::F32 => single.into(),
            Number::Float(_, double) => double.into(),
        };
        Ok(self.b.constant(constant).into())
    }

    /// Returns the constant of type `ty` that has these scalars, in the order of declaration. Missing scalars are
    /// zeros.
    pub(super) fn constant(&mut self, ty: &Type, scalars: &[Const]) -> Val {
        let mut scalars = scalars.iter().copied();
        Val::assemble(ty, &mut |ty| self.b.constant(scalars.next().unwrap_or(Const::int(ty, 0))))
    }

    /// Returns the value of a path that is not a variable: a constant, a static, a const generic or a function.
    pub(super) fn named_constant(&mut self, slot: SlotIndex) -> Flow<Val> {
        Ok(match &self.current_unit().clone().slots[slot.0 as usize] {
            Fact::Constant(ty, scalars) => self.constant(ty, scalars),
            Fact::Borrowed(ty, scalars) => Val::reference(Place::Value(self.constant(ty, scalars))),
            Fact::Func(describe) => Val::Callable(Rc::new(Callable::Func(*describe))),
            Fact::Constructor(..) => {
                Val::Callable(Rc::new(Callable::Method(self.current_unit().clone(), slot, String::new())))
            }
            Fact::HostOnly(reason) => return Err(self.refuse(reason).into()),
            other => match builtin_of(other).ok_or_else(|| self.unsupported("this constant"))? {
                Builtin::None => self.option(false, Val::Absent),
                function => Val::Callable(Rc::new(Callable::Builtin(function))),
            },
        })
    }
}
