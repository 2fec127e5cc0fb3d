//! Lowers calls of built-in methods, such as `x.abs()` and `values.iter()`.
//!
//! `syntax/src/builtin/table.rs` sorts the methods into families, and one name can be in several of them. This file
//! evaluates the receiver, picks the family that fits it, and hands the call to the function that lowers that family.
//! Each of those functions has one `match` with an arm for every method.

use quadrille_syntax::builtin::{GeneralMethod, Methods, NumberMethod, SequenceMethod};
use quadrille_syntax::{Call, Operator, Passing, Span};

use super::memory::TAKEN_APART;
use super::range::{Bounds, is_range};
use super::stream::{Stream, is_iterator};
use super::value::{Place, Val};
use super::{Flow, Lowerer, Stop};
use crate::{Pure, Record, Rmw, Type, Value};

/// The type that a method needs and that its arguments do not show, such as the result of `sum` or the element of a new
/// `SharedArray`. It is `()` for most methods.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub ty: &'a Type,
    /// The type's name in Rust, for messages.
    pub name: &'static str,
}

impl Lowerer<'_> {
    /// Lowers a call of a built-in method or associated function, and returns its result.
    pub(super) fn method_call(&mut self, call: &Call, subject: Subject, span: Span) -> Flow<Val> {
        let methods = Methods::named(&call.name);
        // These do one thing for a value and another for a reference to it, so their receivers are not adjusted.
        let is_exact = methods.sequence == Some(SequenceMethod::IntoIter)
            || methods.general.is_some_and(|own| own.traits() == ["Internals"] && methods.receiver() == Passing::Value);
        let passing = (call.method && !is_exact).then(|| methods.receiver());
        let args = self.arguments(&call.args, passing, |this, place, passing| match place {
            // std's methods get an iterator by value if nothing else can see it, and take at most one item from it.
            Place::Value(value) if methods.general == Some(GeneralMethod::Pull) && !matches!(value, Val::Ref(_)) => {
                this.mutable("iterator", value).map(Val::reference)
            }
            _ if matches!(methods.general, Some(GeneralMethod::Clone | GeneralMethod::Into))
                || is_iterator(&place.clone().auto_deref()) =>
            {
                this.pass(place, passing)
            }
            _ => this.deref_fully(place, passing).and_then(|place| this.pass(place, passing)),
        })?;
        self.at(span);
        self.built_in_method(&call.name, &args, subject)
    }

    /// Lowers the built-in method `name`, whose receiver is `args[0]`.
    pub(super) fn built_in_method(&mut self, name: &str, args: &[Val], subject: Subject) -> Flow<Val> {
        self.method(Methods::named(name), args, subject)?.ok_or_else(|| self.unavailable(name))
    }

    /// Lowers the one of `methods` that fits the receiver, which is `args[0]`. Returns `None` if none fits.
    fn method(&mut self, methods: Methods, args: &[Val], subject: Subject) -> Flow<Option<Val>> {
        let Methods { general, number, float_operation, float, int, array, range, sequence, counted: _ } = methods;
        let Some((receiver, rest)) = args.split_first() else { return Ok(None) };
        let place = receiver.auto_deref();
        if let Some(method) = general
            && let Some(result) = self.general_method(method, args, subject)?
        {
            return Ok(Some(result));
        }
        if let Some(method) = range.filter(|_| is_range(place.record()))
            && let Some(bounds) = Bounds::of(&self.read(&place)?)
        {
            return self.range_method(method, bounds, rest).map(Some);
        }
        if let Some(method) = sequence.filter(|_| array.is_none() || is_iterator(&place)) {
            return self.sequence_method(method, receiver).map(Some);
        }
        if let Some(shape) = self.shape(&place) {
            return array.map(|method| self.array_method(method, args, &shape, subject.ty)).transpose();
        }
        if let Some(record) = place.record().filter(|record| record.derefs) {
            return Err(self.no_deref(record));
        }
        let args = self.each_scalar(args)?;
        if let Some(method) = number {
            return self.number_method(method, &args).map(|result| Some(result.into()));
        }
        if !self.b.ty(args[0]).is_float() {
            return int.map(|method| self.int_method(method, &args)).transpose();
        }
        if let Some(method) = float_operation {
            return Ok(Some(self.float_operation(method, &args).into()));
        }
        float.map(|method| self.float_method(method, &args).map(Val::from)).transpose()
    }

    /// Returns the refusal of a method that is not built in for its receiver.
    pub(super) fn unavailable(&self, name: &str) -> Stop {
        self.refuse(format!("`{name}` is not available in kernels")).into()
    }

    /// Lowers a method whose name alone says what it does. Returns `None` for a conversion that is not built in.
    fn general_method(&mut self, method: GeneralMethod, args: &[Val], subject: Subject) -> Flow<Option<Val>> {
        use GeneralMethod as M;
        let first = &args[0];
        let place = first.auto_deref();
        Ok(Some(match method {
            M::AsRef => self.borrow_payload(&place, Passing::Shared)?,
            M::AsMut => self.borrow_payload(&place, Passing::Mutable)?,
            M::Expect | M::Disguise => first.clone(),
            M::Only => Val::option(self.scalar(args[1].clone())?, first.clone()),
            M::Forward => Stream::new(first.clone(), Some(args[1].clone())).into(),
            M::Stream => {
                let is_stateless =
                    args[1].is_constant(&self.b) && self.scalar(args[1].clone())? == self.b.constant(true);
                Stream {
                    each: Some(args[3].clone()),
                    is_stateless,
                    ..Stream::new(first.clone(), Some(args[2].clone()))
                }
                .into()
            }
            M::State => Val::reference(self.field_for(&place, 0, Passing::Mutable)?),
            M::Pull => self.way_of(&args[1]).and_then(|way| self.next(&place, way.back))?,
            M::Along => Val::Tuple(args.into(), Some(Record::DIRECTED)),
            M::Reversed => self.reversed(first.clone())?,
            M::IsShort | M::IsCounted => {
                let holds = match place {
                    Place::Value(value) if let Val::Iter(iter) = self.sequence(value.clone())? => {
                        let is_short = self.b.as_bits(iter.count).is_some_and(|count| count <= TAKEN_APART);
                        method == M::IsCounted || (is_short && !iter.calls())
                    }
                    _ => false,
                };
                self.b.constant(holds).into()
            }
            M::Snapshot => self.snapshot(first)?,
            M::AddUp => self.total(Operator::Add, first.clone(), subject.ty)?,
            M::MultiplyUp => self.total(Operator::Mul, first.clone(), subject.ty)?,
            M::IndexAxis | M::IndexAxisMut => {
                let args = self.each_scalar(&args[1..])?;
                Val::reference(self.index_axis(&place, args[0], args[1])?)
            }
            M::Row | M::RowMut => {
                let index = self.scalar(args[1].clone())?;
                Val::reference(self.row(&place, index)?)
            }
            M::Slice | M::SliceMut => {
                let Some(bounds) = Bounds::of(&args[1]) else { return Ok(None) };
                Val::reference(self.sub_range(&place, bounds, "array")?)
            }
            M::NewSharedArray => {
                let extents = self.scalars(first.clone())?;
                let shape = extents.iter().map(|&extent| self.known(extent, "the shape of a `SharedArray`"));
                Val::Grid(self.shared_array(shape.collect::<Flow<_>>()?, subject.ty, subject.name)?)
            }
            M::FullLocalArray => {
                let extents = self.scalars(first.clone())?;
                self.local_array(&extents, subject.ty, |_, _| Ok(args[1].clone()))?
            }
            M::ArrayFromFn => self.generate(subject.ty, |this, k| this.apply(first, vec![k.into()]))?,
            M::Clone => self.read(&place).and_then(|value| self.cloned(&value))?,
            M::From | M::Into | M::FromF64 | M::FromI64 | M::FromNumber | M::ToF64 | M::ToI64 => match *subject.ty {
                Type::Tuple(_, Some(record)) => return Err(self.needs_func_for("From", Some(record))),
                _ if place.record().is_some() => return Err(self.needs_func("From", &[place])),
                Type::Scalar(to) => self.scalar(first.clone()).map(|value| self.convert(value, to))?.into(),
                // Only std can convert between a tuple and an array, and it keeps the items.
                Type::Array(..) if let Val::Tuple(items, None) = first => Val::Array(items.clone(), None),
                Type::Tuple(ref fields, None) if matches!(first, Val::Array(..) | Val::Stored(_)) => {
                    let item = |k: usize| {
                        let index = self.b.constant(k as u64);
                        self.item(&place, index).and_then(|item| self.read(&item))
                    };
                    Val::Tuple((0..fields.len()).map(item).collect::<Flow<_>>()?, None)
                }
                _ => return Ok(None),
            },
            M::FromBits => {
                let Type::Scalar(to) = *subject.ty else { return Ok(None) };
                let bits = self.scalar(first.clone())?;
                self.b.pure(Pure::Bitcast(to), &[bits]).into()
            }
        }))
    }

    /// Returns a value that reads as `value` does, in which each reference to a number leads to a copy of that number.
    fn snapshot(&mut self, value: &Val) -> Flow<Val> {
        match (value, value.auto_deref()) {
            (Val::Ref(_), Place::Memory(memory)) if matches!(memory.ty, Type::Scalar(_)) => {
                self.load(&memory).map(|number| Val::reference(Place::Value(number)))
            }
            (Val::Ref(_), Place::Value(inner)) => {
                self.snapshot(&inner).map(|inner| Val::reference(Place::Value(inner)))
            }
            (Val::Tuple(parts, None), _) => {
                Ok(value.with_parts(parts.iter().map(|part| self.snapshot(part)).collect::<Flow<_>>()?))
            }
            _ => Ok(value.clone()),
        }
    }

    fn number_method(&mut self, method: NumberMethod, args: &[Value]) -> Flow<Value> {
        let x = args[0];
        Ok(match method {
            NumberMethod::Min => self.extreme(Rmw::Min, x, args[1]),
            NumberMethod::Max => self.extreme(Rmw::Max, x, args[1]),
            NumberMethod::Clamp => {
                let low = args[1];
                let high = args[2];
                let ordered = self.b.le(low, high);
                self.require(ordered, "the bounds of `clamp` are reversed, or NaN")?;
                let under = self.b.lt(x, low);
                let over = self.b.lt(high, x);
                let raised = self.b.select(under, low, x);
                self.b.select(over, high, raised)
            }
        })
    }
}
