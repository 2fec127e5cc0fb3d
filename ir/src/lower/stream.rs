//! Lowers the iterators that give their items one after another, and the methods that every iterator has.
//!
//! A [`Stream`] is a state and up to two closures, which `src/support/standard` writes in the language. `next` takes
//! one item from the state. `each` is a loop over all the items, so that `for x in a.iter().filter(test)` becomes the
//! loop that one would write by hand:
//!
//! ```text
//! each = |(items, test), way, body| for x in items.along(way) { if test(&x) { body(x) } }
//! ```
//!
//! Here `body` is the body of the user's loop, and `way` is the [`Way`] of that loop. So the loop over `items` is
//! parallel if the user's loop is.

use std::rc::Rc;

use quadrille_syntax::builtin::{Methods, SequenceMethod};
use quadrille_syntax::{Call, ExprKind, Operator, Passing, Span};

use super::closure::{Body, Callable};
use super::iter::Iter;
use super::loops::{Order, Way};
use super::range::{Bounds, is_range};
use super::value::{Place, Val};
use super::{Flow, Lowerer, Stop};
use crate::source::Describe;
use crate::{Record, Rmw, Scalar, Type};

/// An iterator that is not an [`Iter`].
#[derive(Clone)]
pub(super) struct Stream {
    pub state: Val,
    /// The closure that takes an item from the state. Without it, the state is a user's iterator or a reference to any
    /// iterator.
    pub next: Option<Val>,
    /// The closure that loops over the items. Without it, a loop calls `next`.
    pub each: Option<Val>,
    /// Whether no item depends on those before it, so that the items can be visited backwards or in parallel.
    pub is_stateless: bool,
    pub is_reversed: bool,
}

impl Stream {
    /// Returns the stream that takes its items from `state` by the closure `next`.
    pub fn new(state: Val, next: Option<Val>) -> Self {
        Self { state, next, each: None, is_stateless: false, is_reversed: false }
    }

    /// Returns whether the two streams differ only in their states.
    pub fn is_like(&self, other: &Self) -> bool {
        self.next.is_some() == other.next.is_some() && self.is_reversed == other.is_reversed
    }
}

impl From<Stream> for Val {
    fn from(stream: Stream) -> Self {
        Self::Stream(Rc::new(stream))
    }
}

/// Returns whether `place` holds an iterator.
pub(super) fn is_iterator(place: &Place) -> bool {
    match place.any_option() {
        Place::Value(Val::Iter(_) | Val::Stream(_)) => true,
        Place::Cell(cell) => is_iterator(&cell.example()),
        place => place.record().is_some_and(|record| record.impls.next.is_some() || is_range(Some(record))),
    }
}

impl Lowerer<'_> {
    /// Returns the [`Iter`] or the [`Stream`] that `into_iter` makes of `value`.
    pub(super) fn sequence(&mut self, value: Val) -> Flow<Val> {
        let place = value.auto_deref();
        let iter = match (&value, Bounds::of(&value)) {
            (Val::Iter(_) | Val::Stream(_), _) => return Ok(value),
            (_, Some(bounds)) => self.range_items(bounds)?,
            _ if is_iterator(&place) => return Ok(Stream::new(value, None).into()),
            _ if let Some(record) = place.record() => {
                if record != Record::OPTION {
                    return self.own_items(value, record, None);
                }
                let option =
                    if let Val::Ref(_) = value { self.borrow_payload(&place, Passing::Mutable)? } else { value };
                return self.option_items(&Place::Value(option));
            }
            _ => self.array_items(place, matches!(value, Val::Ref(_)))?,
        };
        Ok(Val::Iter(Rc::new(iter)))
    }

    /// Returns what the user's `into_iter` makes of `value`, which is a `record` or a reference to one. Lowering does not tell `&`
    /// from `&mut`, so it needs `passing` if both have an `impl`.
    pub(super) fn own_items(&mut self, value: Val, record: &Record, passing: Option<Passing>) -> Flow<Val> {
        let tree = match (record.impls.into_iter, passing, &value) {
            ([_, shared, _], Some(Passing::Shared), _) => shared,
            ([_, _, mutable], Some(Passing::Mutable), _) => mutable,
            ([_, Some(_), Some(_)], None, Val::Ref(_)) => {
                let error = self.refuse(format!("a kernel cannot tell which `into_iter` of `{}` this is", record.name));
                return Err(error.help("call `iter` or `iter_mut`").into());
            }
            ([_, shared, mutable], None, Val::Ref(_)) => shared.or(mutable),
            ([owned, ..], ..) => owned,
        };
        let iterator = self.call_func(tree.ok_or_else(|| self.not_iterable(record, "Iterator"))?, vec![value])?;
        self.sequence(iterator)
    }

    /// Returns the iterator over the payload of an `Option`.
    fn option_items(&mut self, option: &Place) -> Flow<Val> {
        let is_some = self.variant_number(option, Record::OPTION)?;
        let payload = self.field(option, 1).and_then(|payload| self.read(&payload))?;
        let count = self.b.cast(is_some, Scalar::U64);
        Ok(Val::Iter(Rc::new(self.repeated(payload, count))))
    }

    fn not_iterable(&self, record: &Record, name: &str) -> Stop {
        let error = self.refuse(format!("`{}` has no `impl {name}` that is a `#[func]`", record.name));
        let help = format!(
            "put `#[func]` on the `impl` and its bounds on the struct, or loop over a method that returns `impl {name}`"
        );
        error.help(help).into()
    }

    /// Lowers a call of one of std's methods of iterators, which takes its receiver as `passing` says.
    pub(super) fn iterator_call(&mut self, call: &Call, describe: Describe, passing: Passing, span: Span) -> Flow<Val> {
        use ExprKind::{Deref, Field, Index, Variable};
        // A method may use up an iterator that nothing else can see, so such an iterator needs no position.
        let is_place = matches!(call.args[0].kind, Variable(_) | Deref(..) | Field(..) | Index(..));
        let is_in_std = self.current_unit().is_of_std();
        let receiver = (call.method && is_place).then_some(passing);
        let mut args = self.arguments(&call.args, receiver, |this, place, passing| match place {
            Place::Value(value) if is_in_std => Ok(value),
            _ => this.pass(place, passing),
        })?;
        self.at(span);
        if passing == Passing::Value {
            args[0] = self.data(args[0].clone())?;
        }
        self.iterator_method(&call.name, describe, args)
    }

    /// Lowers the method `name` of the iterator `args[0]`, whose body `describe` gives.
    pub(super) fn iterator_method(&mut self, name: &str, describe: Describe, args: Vec<Val>) -> Flow<Val> {
        if let Some(method) = Methods::named(name).counted
            && let Val::Iter(iter) = self.sequence(args[0].clone())?
            && let Some(result) = self.counted_method(method, &iter, &args[1..])?
        {
            return Ok(result);
        }
        self.call_func(describe, args)
    }

    /// Lowers a built-in method of iterators.
    pub(super) fn sequence_method(&mut self, method: SequenceMethod, receiver: &Val) -> Flow<Val> {
        match method {
            SequenceMethod::IntoIter if Bounds::of(receiver).is_some() => Ok(receiver.clone()),
            SequenceMethod::IntoIter => self.sequence(receiver.clone()),
            SequenceMethod::Len => match self.data(receiver.clone()).and_then(|iterator| self.sequence(iterator))? {
                Val::Iter(iter) => Ok(iter.count.into()),
                _ => Err(self.refuse("a kernel does not know the `len` of this iterator").help("use `count`").into()),
            },
        }
    }

    /// Returns `iterator.rev()`.
    pub(super) fn reversed(&mut self, iterator: Val) -> Flow<Val> {
        Ok(match self.sequence(iterator)? {
            Val::Iter(iter) => Val::Iter(Rc::new(self.backwards(&iter))),
            Val::Stream(stream) => Stream { is_reversed: !stream.is_reversed, ..(*stream).clone() }.into(),
            other => other,
        })
    }

    /// Returns the way in which `stream` gives the items that are wanted in the way `way`.
    fn own_way(&mut self, stream: &Stream, way: Way) -> Flow<Way> {
        let way = Way { back: way.back != stream.is_reversed, ..way };
        if way.back && stream.next.is_some() && !stream.is_stateless {
            let error = self.refuse("a kernel cannot go backwards through an iterator that counts or remembers items");
            return Err(error.help("put `rev` directly after the range or the `iter`").into());
        }
        Ok(way)
    }

    /// Takes an item from the iterator in `place`, from its end if `back` is set. Returns an `Option` of that item.
    pub(super) fn next(&mut self, place: &Place, back: bool) -> Flow<Val> {
        let place = self.settle(place.clone(), Passing::Mutable)?.auto_deref();
        match (&place, place.record()) {
            (Place::Choice(condition, options), _) => {
                self.branch(*condition, |this, truth| this.next(&options[usize::from(!truth)], back))
            }
            (_, record) if is_range(record) => self.next_of_range(&place, back),
            (_, Some(record)) => {
                let (next, name) = match back {
                    true => (record.impls.next_back, "DoubleEndedIterator"),
                    false => (record.impls.next, "Iterator"),
                };
                self.call_func(next.ok_or_else(|| self.not_iterable(record, name))?, vec![Val::reference(place)])
            }
            (Place::Cell(cell), _) if let Place::Value(Val::Stream(stream)) = cell.example() => {
                let way = self.own_way(&stream, Way { back, order: Order::Serial })?;
                let state = self.whole_field(&place, 0)?;
                let Some(next) = &stream.next else { return self.next(&state, way.back) };
                let args = vec![Val::reference(self.settle(state, Passing::Mutable)?), self.way_value(way)];
                self.apply(next, args)
            }
            (Place::Cell(cell), _) if let Val::Iter(iter) = self.read_cell(cell)? => {
                self.some_if(iter.nonempty, |this| {
                    let rest = this.without_one(&iter, back).parts();
                    for (k, part) in rest[..Iter::POSITION].iter().enumerate() {
                        this.whole_field(&place, k).and_then(|cell| this.write(&cell, part))?;
                    }
                    this.nth(&iter, if back { iter.last } else { this.b.zero })
                })
            }
            _ => {
                let error = self.refuse("a kernel cannot advance this iterator");
                Err(error.help("keep it in a `let mut` variable of its own").into())
            }
        }
    }

    /// Lowers `body` for the items of an iterator of any kind.
    pub(super) fn each(&mut self, iterator: Val, way: Way, body: Body) -> Flow<()> {
        let stream = match self.sequence(iterator)? {
            Val::Stream(stream) => stream,
            Val::Iter(iter) => return self.visit(&iter, way, None, |this, item| body(this, item)),
            _ => return Err(self.unsupported("a loop over this value")),
        };
        if let Some(each) = &stream.each {
            let way = self.own_way(&stream, way)?;
            let args = vec![stream.state.clone(), self.way_value(way), Val::Callable(Rc::new(Callable::Body(body)))];
            return self.apply(each, args).map(drop);
        }
        if way.order == Order::Unrolled {
            return Err(self.not_constant("the number of iterations of an `#[unroll]` loop"));
        }
        let place = self.mutable("iterator", Val::Stream(stream))?;
        let step = |this: &mut Self, exit: usize| {
            let next = this.next(&place, way.back)?;
            let item = this.payload_or_jump(next, exit, &Val::unit())?;
            body(this, item)
        };
        self.block(None, |this, exit| this.forever(|this| step(this, exit))).map(drop)
    }

    /// Returns the payload of an `Option`. For a `None`, it breaks out of the block `exit` with `result`.
    fn payload_or_jump(&mut self, option: Val, exit: usize, result: &Val) -> Flow<Val> {
        let option = Place::Value(option);
        let is_some = self.variant_number(&option, Record::OPTION)?;
        let is_none = self.b.not(is_some);
        self.when(is_none, |this| this.jump(exit, result.clone()).map(drop))?;
        self.field(&option, 1).and_then(|payload| self.read(&payload))
    }

    /// Returns the sum of the items if `op` is `Add`, and otherwise their product. `result` is its type.
    pub(super) fn total(&mut self, op: Operator, iterator: Val, result: &Type) -> Flow<Val> {
        self.total_until(op, iterator, result, None)
    }

    /// Does the work of [`Self::total`]. With an `exit`, the items are `Option`s, and a `None` breaks out of that
    /// block.
    fn total_until(&mut self, op: Operator, iterator: Val, result: &Type, exit: Option<usize>) -> Flow<Val> {
        let ty = match result {
            Type::Scalar(ty) => *ty,
            Type::Tuple(fields, Some(record)) if *record == Record::OPTION && matches!(fields[1], Type::Scalar(_)) => {
                return self.block(None, |this, exit| {
                    let total = this.total_until(op, iterator, &fields[1], Some(exit))?;
                    Ok(this.option(true, total))
                });
            }
            Type::Tuple(_, Some(record)) if record.module == "core" => {
                let error = self.refuse(format!("a kernel cannot add up or multiply `{}`s like these", record.name));
                return Err(error.help("use `try_fold`").into());
            }
            Type::Tuple(_, record) => {
                return Err(self.needs_func_for(if op == Operator::Add { "Sum" } else { "Product" }, *record));
            }
            Type::Array(..) => return Err(self.unsupported("a sum or a product of arrays")),
        };
        // The crate `half` accumulates in `f32`, and rounds only the total.
        let wide = if ty == Scalar::F16 { Scalar::F32 } else { ty };
        let initial = if op == Operator::Add { self.b.constant(Rmw::Add.identity(wide)) } else { self.b.int(wide, 1) };
        let total = self.mutable("accumulator", initial.into())?;
        let so_far = total.clone();
        let include = move |this: &mut Lowerer, mut item: Val| {
            if let Some(exit) = exit {
                let none = this.option(false, Val::Absent);
                item = this.payload_or_jump(item, exit, &none)?;
            }
            let old = this.read(&so_far).and_then(|old| this.scalar(old))?;
            let item = this.scalar(item)?;
            let item = this.b.cast(item, wide);
            let new = this.arithmetic(op, old, item)?;
            this.write(&so_far, &new.into())
        };
        self.each(iterator, Way { back: false, order: Order::Serial }, Rc::new(include))?;
        self.read(&total).and_then(|total| self.scalar(total)).map(|total| self.b.cast(total, ty).into())
    }
}
