//! Dispatches on the form of an expression, as a value or as a place.

use std::rc::Rc;

use quadrille_syntax::{Expr, ExprKind, Number, Passing, Slot, Variable};

use super::memory::TAKEN_APART;
use super::value::{Memory, Place, Val};
use super::{Flow, Lowerer};
use crate::source::Fact;
use crate::{Const, Scalar, Type, Value, limits};

impl Lowerer<'_> {
    pub(super) fn value(&mut self, expr: &Expr) -> Flow<Val> {
        self.at(expr.span);
        self.count_expression()?;
        match &expr.kind {
            ExprKind::Bool(truth) => Ok(self.b.constant(*truth).into()),
            ExprKind::Number(number, slot) => self.number(number, *slot),
            ExprKind::Constant(slot) => match &self.current_unit().clone().slots[slot.0 as usize] {
                Fact::Constant(ty, scalars) => Ok(self.constant(ty, scalars)),
                Fact::Borrowed(ty, scalars) => Ok(Val::Ref(Rc::new(Place::Value(self.constant(ty, scalars))))),
                _ => Err(self.unsupported("this constant")),
            },
            ExprKind::Variable(_) | ExprKind::Deref(_) | ExprKind::Field(..) | ExprKind::Index(..) => {
                let place = self.place(expr)?;
                self.read(&place)
            }
            ExprKind::Discard => Err(self.unsupported("`_` as a value")),
            ExprKind::Tuple(fields) => Ok(Val::Tuple(self.values(fields)?.into())),
            ExprKind::Array(items) => Ok(Val::array(self.values(items)?)),
            ExprKind::Repeat(item, slot) => self.repeated(item, *slot),
            ExprKind::Range(start, end, inclusive) => {
                let (start, end) = (self.scalar_of(start)?, self.scalar_of(end)?);
                Ok(self.range(start, end, *inclusive))
            }
            ExprKind::Neg(operand) => {
                let operand = self.scalar_of(operand)?;
                self.at(expr.span);
                self.negate(operand).map(Val::from)
            }
            ExprKind::Not(operand) => self.scalar_of(operand).map(|a| self.b.not(a).into()),
            ExprKind::Binary(op, left, right) => {
                let (left, right) = (self.value(left)?, self.value(right)?);
                self.at(expr.span);
                self.binary(*op, left, right).map(Val::from)
            }
            ExprKind::Cast(operand, slot) => {
                let to = self.scalar_type(*slot)?;
                let value = self.with_literals(to, |this| this.scalar_of(operand))?;
                Ok(self.convert(value, to).into())
            }
            ExprKind::Borrow(passing, operand) => {
                let place = self.place(operand)?;
                if place.referent().is_some() && self.grid_shape(&place.clone().auto_deref()).is_none() {
                    return Err(self
                        .refuse("a reference to a reference is not supported in a kernel")
                        .help("leave out the `&`")
                        .into());
                }
                self.borrow(place, *passing)
            }
            ExprKind::Assign(target, source) => self.assign(target, source).map(|()| Val::unit()),
            ExprKind::Update(op, target, source) => {
                let operand = self.scalar_of(source)?;
                let place = self.place(target)?;
                self.at(expr.span);
                self.update(&place, *op, operand)
            }
            ExprKind::Call(call) => self.call(call, expr.span),
            ExprKind::Let(pattern, source) => self.let_binding(pattern, source).map(Val::from),
            ExprKind::Declare(variable, slot) => {
                let (name, ty) = (self.variable_name(*variable), self.slot_type(*slot)?);
                let memory = self.allocate(&name, &ty)?;
                self.define(*variable, Place::Memory(memory));
                Ok(Val::unit())
            }
            ExprKind::Sequence(steps) => steps.iter().try_fold(Val::unit(), |_, step| self.value(step)),
            ExprKind::Labelled(label, body) => self.labelled(*label, body),
            ExprKind::Break(label, result) => {
                let result = self.value(result)?;
                self.at(expr.span);
                self.leave(*label, result)
            }
            ExprKind::If(condition, then, otherwise) => {
                let condition = self.scalar_of(condition)?;
                self.at(expr.span);
                self.branch(condition, |this, truth| this.value(if truth { then } else { otherwise }))
            }
            ExprKind::Match(scrutinee, arms) => {
                let place = self.place(scrutinee)?;
                self.match_arms(&place, arms, expr.span)
            }
            ExprKind::Loop(body, serial) => self.endless_loop(body, serial.as_deref()),
            ExprKind::Message(message) => self.message(message, expr.span),
            ExprKind::For(each) => self.for_loop(each, expr.span).map(|()| Val::unit()),
        }
    }

    pub(super) fn place(&mut self, expr: &Expr) -> Flow<Place> {
        match &expr.kind {
            ExprKind::Variable(variable) => {
                self.at(expr.span);
                let place = self.activation().variables[variable.0 as usize].clone();
                place.ok_or_else(|| self.unsupported("this use of a variable"))
            }
            ExprKind::Deref(reference) => {
                let place = self.place(reference)?;
                // A reference to an array handle is kept once, however many the source took.
                let handle = self.grid_shape(&place).is_some().then(|| place.clone());
                place.referent().or(handle).ok_or_else(|| self.unsupported("this dereference"))
            }
            ExprKind::Field(base, k) => {
                let base = self.place(base)?.auto_deref();
                self.field(&base, *k as usize)
            }
            ExprKind::Index(base, index) => {
                let (place, index) = (self.place(base)?.auto_deref(), self.value(index)?);
                self.at(expr.span);
                let index = self.scalars(index)?;
                self.index(&place, &index, &self.place_name(base))
            }
            _ => self.value(expr).map(Place::Value),
        }
    }

    pub(super) fn values(&mut self, exprs: &[Expr]) -> Flow<Vec<Val>> {
        exprs.iter().map(|expr| self.value(expr)).collect()
    }

    pub(super) fn scalar_of(&mut self, expr: &Expr) -> Flow<Value> {
        let value = self.value(expr)?;
        self.scalar(value)
    }

    fn count_expression(&mut self) -> Flow<()> {
        self.expressions += 1;
        let (what, limit) = match () {
            () if self.expressions > limits::EXPRESSIONS => ("expressions", limits::EXPRESSIONS),
            () if self.b.added > limits::OPERATIONS => ("operations", limits::OPERATIONS),
            () => return Ok(()),
        };
        let error = self.refuse(format!(
            "the kernel has more than {limit} {what} once its helpers are inlined and its loops unrolled"
        ));
        Err(error.help("unroll less, or call a helper from a loop rather than many times").into())
    }

    pub(super) fn define(&mut self, variable: Variable, place: Place) {
        self.activation().variables[variable.0 as usize] = Some(place);
    }

    pub(super) fn variable_name(&self, variable: Variable) -> String {
        self.current_unit().function.variables[variable.0 as usize].clone()
    }

    /// What a fault calls the array that an expression gives.
    fn place_name(&self, expr: &Expr) -> String {
        match &expr.kind {
            ExprKind::Variable(variable) => self.variable_name(*variable),
            ExprKind::Deref(base) => self.place_name(base),
            ExprKind::Field(base, k) => format!("{}.{k}", self.place_name(base)),
            ExprKind::Index(base, _) => format!("{}[..]", self.place_name(base)),
            ExprKind::Constant(_) => "constant".to_owned(),
            _ => "array".to_owned(),
        }
    }

    fn slot_type(&self, slot: Slot) -> Flow<Type> {
        match &self.current_unit().slots[slot.0 as usize] {
            Fact::Type(ty) => Ok(ty.clone()),
            _ => Err(self.unsupported("this type")),
        }
    }

    fn scalar_type(&self, slot: Slot) -> Flow<Scalar> {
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

    fn number(&mut self, number: &Number, slot: Option<Slot>) -> Flow<Val> {
        let ty = slot.map_or(Ok(self.literal_type), |slot| self.scalar_type(slot))?;
        let constant = match *number {
            Number::Int(bits) => Const::from_bits(if ty.is_int() { ty } else { Scalar::I32 }, bits),
            Number::Float(single, _) if ty == Scalar::F32 => single.into(),
            Number::Float(_, double) => double.into(),
        };
        Ok(self.b.constant(constant).into())
    }

    pub(super) fn constant(&mut self, ty: &Type, scalars: &[Const]) -> Val {
        let mut scalars = scalars.iter().copied();
        Val::assemble(ty, &mut |ty| self.b.constant(scalars.next().unwrap_or(Const::int(ty, 0))))
    }

    fn repeated(&mut self, item: &Expr, slot: Slot) -> Flow<Val> {
        let (ty, item) = (self.slot_type(slot)?, self.value(item)?);
        match ty {
            Type::Array(_, len) if len > 0 && ty.scalar_count().max(len) <= TAKEN_APART => {
                Ok(Val::array((0..len).map(|_| item.clone())))
            }
            _ => {
                let memory = self.allocate("array", &ty)?;
                self.fill(&memory, &item)?;
                Ok(Val::Stored(Rc::new(Memory { frozen: true, ..memory })))
            }
        }
    }

    /// A reference to a place. One to a reference is that reference, as a coercion would make it.
    pub(super) fn borrow(&mut self, place: Place, passing: Passing) -> Flow<Val> {
        let place = match place.auto_deref() {
            Place::Value(temporary) if passing == Passing::Mutable => self.mutable("temporary", temporary)?,
            place => place,
        };
        Ok(Val::Ref(Rc::new(place)))
    }

    fn assign(&mut self, target: &Expr, source: &Expr) -> Flow<()> {
        if self.reduce_extreme(target, source)? {
            return Ok(());
        }
        let value = self.value(source)?;
        self.assign_value(target, value)
    }

    pub(super) fn assign_value(&mut self, target: &Expr, value: Val) -> Flow<()> {
        match &target.kind {
            ExprKind::Discard => Ok(()),
            ExprKind::Tuple(parts) | ExprKind::Array(parts) => parts.iter().enumerate().try_for_each(|(k, part)| {
                let place = self.part(&Place::Value(value.clone()), k)?;
                let value = self.read(&place)?;
                self.assign_value(part, value)
            }),
            _ => {
                let place = self.place(target)?;
                self.write(&place, &value)
            }
        }
    }
}
