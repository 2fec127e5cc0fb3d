//! Lowers calls of the built-in free functions, such as `mem::swap` and `atomic::add`.
//!
//! `syntax/src/builtin/table.rs` lists the built-ins. The functions of `block` and `subgroup` are lowered in
//! `collective/`, and `method.rs` lowers the built-in methods. rustc has checked the number and the types of the
//! arguments, so the code here indexes them freely.

use quadrille_syntax::builtin::{AtomicFn, Builtin, GeneralFn};
use quadrille_syntax::{Call, ExprKind, Operator, Passing, Span};

use super::value::{Memory, Place, Val};
use super::{Flow, Lowerer};
use crate::passes::check_reductions::not_a_reduction;
use crate::source::Fact;
use crate::{Op, Pure, Rmw, Storage, Value};

/// Returns the built-in function that a fact names, if it names one.
pub(super) fn builtin_of(fact: &Fact) -> Option<Builtin> {
    if let Fact::Builtin(name) = fact { Builtin::named(name) } else { None }
}

impl Lowerer<'_> {
    /// Lowers a call of a built-in function, and returns its result.
    pub(super) fn builtin(&mut self, builtin: Builtin, args: &[Val]) -> Flow<Val> {
        match builtin {
            Builtin::General(function) => self.general_function(function, args),
            Builtin::Atomic(AtomicFn::Load) => self.atomic_load(&args[0].auto_deref()).map(Val::from),
            Builtin::Atomic(function) => {
                let operands = self.each_scalar(&args[1..])?;
                self.change(&args[0].auto_deref(), &|this, memory| {
                    let old = this.atomic(function, memory, &operands)?;
                    Ok(if function == AtomicFn::Store { Val::unit() } else { old.into() })
                })
            }
            Builtin::Block(function) => self.block_function(function, args),
            Builtin::Subgroup(function) => self.subgroup_function(function, args),
            Builtin::Identity => self.data(args[0].clone()),
            Builtin::None => Ok(self.option(false, Val::Absent)),
            Builtin::SwapReferences => {
                let error = self.refuse("a kernel can swap two references only if variables hold them");
                Err(error.help("write `mem::swap(&mut a, &mut b)`").into())
            }
        }
    }

    /// Lowers `mem::swap(&mut a, &mut b)` of two references, or `mem::replace(&mut a, b)`. These change the variables
    /// themselves, even if they hold references. Returns `None`, having done nothing, for any other call.
    pub(super) fn exchange_variables(&mut self, call: &Call, callee: &Fact, span: Span) -> Flow<Option<Val>> {
        let borrowed = |k: usize| match call.args.get(k).map(|arg| &arg.kind) {
            Some(ExprKind::Borrow(Passing::Mutable, operand)) => Some(&**operand),
            _ => None,
        };
        match (builtin_of(callee), borrowed(0), borrowed(1)) {
            (Some(Builtin::SwapReferences), Some(first), Some(second)) => {
                let first = self.whole_place(first, Passing::Mutable)?;
                let second = self.whole_place(second, Passing::Mutable)?;
                self.at(span);
                let [a, b] = [self.read(&first)?, self.read(&second)?];
                self.write(&first, &b)?;
                self.write(&second, &a).map(|()| Some(Val::unit()))
            }
            (Some(Builtin::General(GeneralFn::Replace)), Some(target), _) => {
                let mut place = self.whole_place(target, Passing::Mutable)?;
                let value = self.value(&call.args[1])?;
                self.at(span);
                // `&mut r` is also a reference to what `r` refers to, by coercion.
                if !matches!(value, Val::Ref(_)) {
                    place = self.settle(place, Passing::Mutable)?.auto_deref();
                }
                let old = self.read(&place)?;
                self.write(&place, &value).map(|()| Some(old))
            }
            _ => Ok(None),
        }
    }

    fn general_function(&mut self, function: GeneralFn, args: &[Val]) -> Flow<Val> {
        let extreme = |this: &mut Self, op| match args {
            &[Val::Scalar(a), Val::Scalar(b)] if this.b.ty(a).is_int() => Ok(this.b.pure(op, &[a, b]).into()),
            _ => {
                let is_reversed = this.compare(Operator::Lt, args[1].clone(), args[0].clone(), false)?;
                this.branch(is_reversed, |_, truth| Ok(args[usize::from(truth == (op == Pure::Min))].clone()))
            }
        };
        match function {
            GeneralFn::NdRange => self.ndrange(&args[0].parts().unwrap_or_default()),
            GeneralFn::Some => Ok(self.option(true, args[0].clone())),
            GeneralFn::Swap => self.swap(&args[0].auto_deref(), &args[1].auto_deref()),
            GeneralFn::Replace => {
                let place = args[0].auto_deref();
                let old = self.read(&place)?;
                self.write(&place, &args[1]).map(|()| old)
            }
            GeneralFn::Min => extreme(self, Pure::Min),
            GeneralFn::Max => extreme(self, Pure::Max),
            GeneralFn::ColdPath => {
                self.b.effect(Op::Cold, &[]);
                Ok(Val::unit())
            }
        }
    }

    /// Loads a number atomically. A place that no other iteration can change gets a plain load.
    fn atomic_load(&mut self, place: &Place) -> Flow<Value> {
        let is_common =
            |this: &Self, buffer| matches!(this.b.buffer(buffer).storage, Storage::Array { .. } | Storage::Shared(_));
        match place {
            Place::Memory(memory) if self.parallel.is_some() && is_common(self, memory.buffers[0]) => {
                let buffer = memory.buffers[0];
                Ok(self.b.value(Op::AtomicLoad(buffer), &memory.index, self.b.buffer(buffer).ty))
            }
            Place::Choice(condition, options) => {
                let load =
                    |this: &mut Self, truth: bool| this.atomic_load(&options[usize::from(!truth)]).map(Val::from);
                self.branch(*condition, load).and_then(|value| self.scalar(value))
            }
            _ => self.read(place).and_then(|value| self.scalar(value)),
        }
    }

    /// Applies an atomic function to the number in `memory`, and returns the old value. Memory that no other iteration
    /// can reach gets a plain load and store.
    fn atomic(&mut self, function: AtomicFn, memory: &Memory, operands: &[Value]) -> Flow<Value> {
        let buffer = self.cell(memory, operands[0])?;
        if self.is_outer(buffer) {
            return Err(not_a_reduction(&self.b, buffer, self.b.loc).into());
        }
        let ty = self.b.ty(operands[0]);
        let contended = self.is_contended(buffer);
        let index = &memory.index[..];
        let (op, operand) = match function {
            AtomicFn::Add => (Rmw::Add, operands[0]),
            AtomicFn::Sub => (Rmw::Add, self.b.pure(Pure::Neg, operands)),
            AtomicFn::Min => (Rmw::Min, operands[0]),
            AtomicFn::Max => (Rmw::Max, operands[0]),
            AtomicFn::And => (Rmw::And, operands[0]),
            AtomicFn::Or => (Rmw::Or, operands[0]),
            AtomicFn::Xor => (Rmw::Xor, operands[0]),
            AtomicFn::Mul => (Rmw::Mul, operands[0]),
            AtomicFn::Load => unreachable!("a load changes nothing"),
            AtomicFn::Swap | AtomicFn::Store => (Rmw::Swap, operands[0]),
            AtomicFn::CompareExchange => {
                return Ok(match contended {
                    true => self.b.value(Op::CompareExchange(buffer), &[operands, index].concat(), ty),
                    false => self.b.exchange(buffer, index, operands[0], operands[1]),
                });
            }
        };
        Ok(match contended {
            true => self.b.value(Op::Atomic(buffer, op), &[&[operand], index].concat(), ty),
            false => self.b.modify(buffer, index, op, operand),
        })
    }
}
