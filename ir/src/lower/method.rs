//! Lowers calls of built-in methods, such as `x.abs()` and `values.iter()`.
//!
//! `syntax/src/builtin/table.rs` sorts the methods into families, and one name can be in several of them. This file
//! evaluates the receiver, picks the family that fits it, and hands the call to the function that lowers that family.
//! Each of those functions has one `match` with an arm for every method.

use quadrille_syntax::builtin::{GeneralMethod, GridMethod, IterAdapter, IterConsumer, Methods, NumberMethod};
use quadrille_syntax::{Call, Span};

use super::value::{Place, Val};
use super::{Flow, Lowerer, Stop};
use crate::{Pure, Rmw, Type, Value};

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
        if matches!(methods.consumer, Some(IterConsumer::Any | IterConsumer::All)) && self.is_captured(&call.args[0]) {
            return Err(self.iterator_has_no_position("that a closure captures"));
        }
        // `into_iter` gives values or references, according to what it is called on. So its receiver is not adjusted.
        let adjusts = call.method && methods.adapter != Some(IterAdapter::IntoIter);
        let passing = adjusts.then(|| methods.receiver());
        let args = self.arguments(&call.args, passing, |this, place, passing| match place.clone().auto_deref() {
            // An iterator stays behind any reference that it is behind, so that the method can refuse it.
            Place::Value(Val::Iter(_)) => this.read(&place),
            _ => this.pass(place, passing),
        })?;
        self.at(span);
        self.method(methods, &args, subject)?.ok_or_else(|| self.unavailable(&call.name))
    }

    /// Lowers the one of `methods` that fits the receiver, which is `args[0]`. Returns `None` if none fits.
    fn method(&mut self, methods: Methods, args: &[Val], subject: Subject) -> Flow<Option<Val>> {
        let Methods { general, number, float_operation, float, int, grid, slice, range, adapter, consumer } = methods;
        let Some((receiver, rest)) = args.split_first() else { return Ok(None) };
        let place = receiver.auto_deref();
        if let Some(method) = general
            && let Some(result) = self.general_method(method, args, subject)?
        {
            return Ok(Some(result));
        }
        if let Place::Value(Val::Iter(iter)) = &place {
            return match (range, adapter, consumer) {
                (Some(method), ..) => self.range_method(method, iter, rest),
                _ if matches!(receiver, Val::Ref(_)) => Err(self.iterator_has_no_position("behind a reference")),
                (_, Some(method), _) => self.adapt(method, iter, rest).map(Some),
                (_, _, Some(method)) => self.consume(method, iter, rest, subject.ty).map(Some),
                (None, None, None) => Ok(None),
            };
        }
        if let Some(method) = grid
            && let Some(shape) = self.grid_shape(&place)
        {
            return Ok(Some(self.grid_method(method, shape)));
        }
        if let Some(len) = self.first_extent(&place) {
            return slice.map(|method| self.slice_method(method, args, len, subject.ty)).transpose();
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
            M::AsRef | M::AsMut => self.borrow_payload(&place)?,
            M::Expect => first.clone(),
            M::Row | M::RowMut => {
                let index = self.scalar(args[1].clone())?;
                Val::reference(self.row(&place, index)?)
            }
            M::Slice | M::SliceMut => Val::reference(self.range_index(&place, &args[1], "array")?),
            M::NewSharedArray => {
                let extents = self.scalars(first.clone())?;
                let shape = extents.iter().map(|&extent| self.known(extent, "the shape of a `SharedArray`"));
                Val::Grid(self.shared_array(shape.collect::<Flow<_>>()?, subject.ty, subject.name)?)
            }
            M::FullLocalArray => self.local_array(first, subject.ty, &args[1])?,
            M::ArrayFromFn => self.generate(subject.ty, |this, k| this.apply(first, vec![k.into()]))?,
            M::Clone => self.read(&place)?,
            M::From | M::Into | M::FromF64 | M::FromI64 | M::FromNumber | M::ToF64 | M::ToI64 => match *subject.ty {
                Type::Tuple(_, Some(record)) => return Err(self.needs_func_for("From", Some(record))),
                _ if place.record().is_some() => return Err(self.needs_func("From", &[place])),
                Type::Scalar(to) => self.scalar(first.clone()).map(|value| self.convert(value, to))?.into(),
                _ => return Ok(None),
            },
            M::FromBits => {
                let Type::Scalar(to) = *subject.ty else { return Ok(None) };
                let bits = self.scalar(first.clone())?;
                self.b.pure(Pure::Bitcast(to), &[bits]).into()
            }
        }))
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

    fn grid_method(&mut self, method: GridMethod, shape: Vec<Value>) -> Val {
        let one = self.b.constant(1u64);
        let len = shape.iter().fold(one, |len, &extent| self.b.mul(len, extent));
        match method {
            GridMethod::Shape => Val::array(shape.into_iter().map(Val::from)),
            GridMethod::Len => len.into(),
            GridMethod::IsEmpty => self.b.with(Pure::Eq, len, 0).into(),
        }
    }
}
