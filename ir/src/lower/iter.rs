//! Represents iterators, and lowers the methods that adapt them.
//!
//! A kernel's iterator has no position. It is a count of items and a way to compute item `k`, so that a parallel loop
//! can give any item to any thread. For example, `(0..n).rev()` has `n` items, and its item `k` is `n - 1 - k`. Code
//! that would leave an iterator partly used, and go on with it later, is refused.

use std::rc::Rc;

use quadrille_syntax::builtin::{IterAdapter, RangeMethod};

use super::value::{Place, Val};
use super::{Flow, Lowerer, Stop};
use crate::{Pure, Scalar, Stmt, Value, limits};

/// The sequence that an [`Iter`] takes its items from.
#[derive(Clone)]
pub(super) enum Items {
    /// The integers from a start to an end. The end is included if the flag is set.
    Range(Value, Value, bool),
    /// The indices of an `ndrange` of these extents.
    Indices(Vec<Value>),
    /// The items of a Rust array or a slice, by reference if the flag is set.
    Array(Place, bool),
    /// Each item of another iterator, paired with its number.
    Enumerate(Rc<Iter>),
    /// Pairs of the items of two iterators.
    Zip(Rc<Iter>, Rc<Iter>),
    /// The values that the items of another iterator refer to.
    Copied(Rc<Iter>),
    /// The results of a function for the items of another iterator.
    Map(Rc<Iter>, Val),
}

/// An iterator. Its item `k` is at position `first + k * step` of `items`, in wrapping arithmetic.
#[derive(Clone)]
pub(super) struct Iter {
    pub items: Items,
    /// The number of items. It saturates for a range over all of a 64-bit type, which no loop can finish.
    pub count: Value,
    /// Whether there are any items.
    nonempty: Value,
    /// The `k` of the last item, which is exact even if `count` has saturated. It means nothing if there are no items.
    last: Value,
    first: Value,
    step: Value,
}

impl Iter {
    /// Returns whether computing an item runs the user's code.
    fn calls(&self) -> bool {
        match &self.items {
            Items::Range(..) | Items::Indices(_) | Items::Array(..) => false,
            Items::Enumerate(inner) | Items::Copied(inner) => inner.calls(),
            Items::Zip(first, second) => first.calls() || second.calls(),
            Items::Map(..) => true,
        }
    }

    /// Returns the values that decide which items a range has.
    pub fn bounds(&self) -> Vec<Value> {
        let ends = if let Items::Range(start, end, _) = self.items { vec![start, end] } else { Vec::new() };
        [ends, vec![self.count, self.first, self.step]].concat()
    }

    /// Returns the extents of an `ndrange` that has not been adapted, and `None` for any other iterator.
    pub fn extents(&self, this: &Lowerer) -> Option<&[Value]> {
        let plain = this.b.as_bits(self.first) == Some(0) && this.b.as_bits(self.step) == Some(1);
        match &self.items {
            Items::Indices(extents) if plain => Some(extents),
            _ => None,
        }
    }
}

impl Lowerer<'_> {
    /// Returns the iterator over the first `count` positions of `items`, in order.
    fn counted(&mut self, items: Items, count: Value) -> Iter {
        let nonempty = self.b.with(Pure::Ne, count, 0);
        let last = self.b.with(Pure::Sub, count, 1);
        Iter { items, count, nonempty, last, first: self.b.constant(0u64), step: self.b.constant(1u64) }
    }

    /// Returns the value of `start..end`, or of `start..=end` if `inclusive` is set.
    pub(super) fn range(&mut self, start: Value, end: Value, inclusive: bool) -> Val {
        let items = Items::Range(start, end, inclusive);
        let from = self.convert(start, Scalar::U64);
        let to = self.convert(end, Scalar::U64);
        let zero = self.b.constant(0u64);
        let span = self.b.sub(to, from);
        let iter = if inclusive {
            let nonempty = self.b.le(start, end);
            let below_all = self.b.with(Pure::Min, span, u64::MAX - 1);
            let count = self.b.with(Pure::Add, below_all, 1);
            let count = self.b.select(nonempty, count, zero);
            Iter { nonempty, last: span, ..self.counted(items, count) }
        } else if self.b.ty(start).is_unsigned() && from == zero {
            self.counted(items, to)
        } else {
            let nonempty = self.b.lt(start, end);
            let count = self.b.select(nonempty, span, zero);
            let last = self.b.with(Pure::Sub, span, 1);
            Iter { nonempty, last, ..self.counted(items, count) }
        };
        Val::Iter(Rc::new(iter))
    }

    /// Returns the value of `ndrange(extents)`, after a check that its count fits in 64 bits.
    pub(super) fn ndrange(&mut self, extents: Vec<Value>) -> Flow<Val> {
        if extents.len() > limits::RANK {
            return Err(self.refuse(format!("an `ndrange` has at most {} axes", limits::RANK)).into());
        }
        let mut count = self.b.constant(1u64);
        let mut fits = self.b.constant(true);
        let mut empty = self.b.constant(false);
        for (axis, &extent) in extents.iter().enumerate() {
            if axis > 0 {
                let high = self.b.pure(Pure::MulHigh, &[count, extent]);
                let exact = self.b.with(Pure::Eq, high, 0);
                fits = self.b.and(fits, exact);
            }
            let zero = self.b.with(Pure::Eq, extent, 0);
            count = self.b.mul(count, extent);
            empty = self.b.or(empty, zero);
        }
        let ok = self.b.or(fits, empty);
        self.require(ok, "the number of iterations of an `ndrange` overflows 64 bits")?;
        Ok(Val::Iter(Rc::new(self.counted(Items::Indices(extents), count))))
    }

    /// Returns the refusal of an iterator that Rust would leave partly used. `which` describes the iterator.
    pub(super) fn iterator_has_no_position(&self, which: &str) -> Stop {
        let error = self.refuse(format!("a kernel cannot advance an iterator {which}, as it keeps no position in it"));
        error.help("make the iterator where it is used, or loop with a `let mut` index").into()
    }

    /// Returns the iterator that a `for` loop makes of `value`, as `into_iter` would.
    pub(super) fn iterator(&mut self, value: Val) -> Flow<Rc<Iter>> {
        let (place, by_reference) = match value {
            Val::Iter(iter) if matches!(iter.items, Items::Range(start, ..) if !self.b.ty(start).is_int()) => {
                return Err(self.unsupported("a loop over a range that is not of integers"));
            }
            Val::Iter(iter) => return Ok(iter),
            Val::Ref(_) => match Place::Value(value).auto_deref() {
                Place::Value(Val::Iter(_)) => return Err(self.iterator_has_no_position("behind a reference")),
                place => (place, true),
            },
            _ => (Place::Value(value), false),
        };
        let count = self.first_extent(&place).ok_or_else(|| self.unsupported("a loop over this value"))?;
        Ok(Rc::new(self.counted(Items::Array(place, by_reference), count)))
    }

    /// Lowers a method that makes another iterator from `iter`. `args` are the arguments after the receiver.
    pub(super) fn adapt(&mut self, method: IterAdapter, iter: &Rc<Iter>, args: &[Val]) -> Flow<Val> {
        let adapted = match method {
            IterAdapter::IntoIter => (**iter).clone(),
            IterAdapter::Rev => {
                let span = self.b.mul(iter.last, iter.step);
                let first = self.b.add(iter.first, span);
                let step = self.b.pure(Pure::Neg, &[iter.step]);
                Iter { first, step, ..(**iter).clone() }
            }
            IterAdapter::StepBy => self.step_by(iter, &args[0])?,
            IterAdapter::Copied | IterAdapter::Cloned => self.counted(Items::Copied(iter.clone()), iter.count),
            IterAdapter::Map => self.counted(Items::Map(iter.clone(), args[0].clone()), iter.count),
            IterAdapter::Enumerate => self.counted(Items::Enumerate(iter.clone()), iter.count),
            IterAdapter::Zip => {
                let other = self.iterator(args[0].clone())?;
                let count = self.b.min(iter.count, other.count);
                self.counted(Items::Zip(iter.clone(), other), count)
            }
        };
        Ok(Val::Iter(Rc::new(adapted)))
    }

    fn step_by(&mut self, iter: &Iter, stride: &Val) -> Flow<Iter> {
        if iter.calls() {
            let error = self.refuse("`step_by` after `map` is not supported in a kernel");
            return Err(error.help("put it before `map`").into());
        }
        let stride = self.scalar(stride.clone())?;
        let moves = self.b.with(Pure::Ne, stride, 0);
        self.require(moves, "the step of `step_by` is zero")?;
        if self.b.as_bits(stride) == Some(1) {
            return Ok(iter.clone());
        }
        // The `last` of an empty iterator has wrapped. With zero in its place, later passes can see that the dividend
        // is small, and divide in 32 bits.
        let zero = self.b.zero;
        let last = self.b.select(iter.nonempty, iter.last, zero);
        let last = self.b.div(last, stride);
        let step = self.b.mul(iter.step, stride);
        let may_overflow = matches!(iter.items, Items::Range(.., true)) && self.b.as_const(stride).is_none();
        let capped = if may_overflow { self.b.with(Pure::Min, last, u64::MAX - 1) } else { last };
        let count = self.b.with(Pure::Add, capped, 1);
        let count = self.b.select(iter.nonempty, count, zero);
        Ok(Iter { last, step, count, ..iter.clone() })
    }

    /// Lowers a method of ranges. Returns `None` if `iter` is not a range.
    pub(super) fn range_method(&mut self, method: RangeMethod, iter: &Iter, args: &[Val]) -> Flow<Option<Val>> {
        let Items::Range(start, end, inclusive) = iter.items else { return Ok(None) };
        match method {
            RangeMethod::Contains => {
                let value = self.scalar(args[0].clone())?;
                let above = self.b.le(start, value);
                let below = self.b.pure(if inclusive { Pure::Le } else { Pure::Lt }, &[value, end]);
                Ok(Some(self.b.and(above, below).into()))
            }
        }
    }

    /// Returns item `k` of one side of a `zip`. std may take extra items from the longer side and drop them, and does
    /// not promise how many. So a side that may be the longer is refused if computing its items changes anything.
    fn zipped(&mut self, side: &Iter, other: &Iter, k: Value) -> Flow<Val> {
        let no_longer = self.b.le(side.count, other.count);
        if !side.calls() || side.count == other.count || self.b.as_bits(no_longer) == Some(1) {
            return self.nth(side, k);
        }
        let first_own = self.b.next_buffer();
        let first_stmt = self.b.open_stmts().len();
        let item = self.nth(side, k)?;
        let log = self.b.log;
        let changes = |stmt: &Stmt| stmt.op.written().is_some_and(|buffer| buffer < first_own || Some(buffer) == log);
        let mut added = self.b.open_stmts().iter().skip(first_stmt);
        if added.any(|stmt| changes(stmt) || stmt.regions.iter().any(|region| region.any(&changes))) {
            let error =
                self.refuse("a `map` that changes something cannot be zipped with a shorter iterator in a kernel");
            return Err(error.help("put the `map` after the `zip`").into());
        }
        Ok(item)
    }

    /// Returns item `k` of `iter`. The caller knows that `k` is less than the count.
    pub(super) fn nth(&mut self, iter: &Iter, k: Value) -> Flow<Val> {
        let offset = self.b.mul(k, iter.step);
        let position = self.b.add(iter.first, offset);
        Ok(match &iter.items {
            &Items::Range(start, end, inclusive) => {
                let ty = self.b.ty(start);
                let from = self.convert(start, Scalar::U64);
                let to = self.convert(end, Scalar::U64);
                let wide = self.b.add(from, position);
                let item = self.b.cast(wide, ty);
                if item != wide && self.b.as_const(item).is_none() {
                    self.widened.insert(item, wide);
                }
                if ty.is_unsigned() || self.b.as_const(start).is_some_and(|start| start.as_int() >= 0) {
                    let within = self.b.pure(if inclusive { Pure::Le } else { Pure::Lt }, &[wide, to]);
                    self.b.assume(within);
                }
                item.into()
            }
            Items::Indices(extents) => {
                let index = self.b.unflatten(position, extents);
                for (&at, &extent) in index.iter().zip(extents) {
                    let within = self.b.lt(at, extent);
                    self.b.assume(within);
                }
                Val::array(index.into_iter().map(Val::from))
            }
            Items::Array(array, by_reference) => {
                let item = self.item(array, position)?;
                if *by_reference { Val::Ref(Rc::new(item)) } else { self.read(&item)? }
            }
            Items::Enumerate(inner) => Val::tuple([position.into(), self.nth(inner, position)?]),
            Items::Zip(first, second) => {
                Val::tuple([self.zipped(first, second, position)?, self.zipped(second, first, position)?])
            }
            Items::Copied(inner) => self.nth(inner, position).and_then(|item| self.data(item))?,
            Items::Map(inner, function) => {
                self.nth(inner, position).and_then(|item| self.apply(function, vec![item]))?
            }
        })
    }
}
