//! Represents the iterators whose items can be counted, and lowers the methods that adapt them.
//!
//! Such an iterator is a count of items and a way to compute item `k`, so that a parallel loop can give any item to any
//! thread. For example, `(0..n).rev()` has `n` items, and its item `k` is `n - 1 - k`. `stream.rs` has the other
//! iterators, such as a `filter`.

use std::rc::Rc;

use quadrille_syntax::builtin::CountedMethod;

use super::range::Bounds;
use super::value::{Place, Val};
use super::{Flow, Lowerer};
use crate::{Pure, Scalar, Stmt, Value, limits};

/// What the items of an [`Iter`] are, and what its sources are.
#[derive(Clone, Copy, PartialEq)]
enum Items {
    /// The integers of a range.
    Range,
    /// The indices of an `ndrange`. Each axis is an extent, or an iterator over a range.
    Indices,
    /// The elements of the array that a reference leads to, by reference if the flag is set.
    Array(bool),
    /// One value, again and again.
    Repeat,
    /// Each item of another iterator, paired with its number.
    Enumerate,
    /// Pairs of the items of two iterators.
    Zip,
    /// The values that the items of another iterator refer to.
    Copied,
    /// The results for the items of another iterator, of a function that is the second source.
    Map,
}

/// An iterator. Its item `k` is at position `first + k * step` of its sources, in wrapping arithmetic.
#[derive(Clone)]
pub(super) struct Iter {
    items: Items,
    sources: Rc<[Val]>,
    /// Whether it never ends, as `1..` does not.
    pub is_endless: bool,
    /// The number of items. It saturates for a range over all of a 64-bit type, which no loop can finish.
    pub count: Value,
    /// Whether there are any items.
    pub nonempty: Value,
    /// The `k` of the last item, which is exact even if `count` has saturated. It means nothing if there are no items.
    pub last: Value,
    first: Value,
    step: Value,
}

impl Iter {
    /// The number of the [parts](Self::parts) that say which positions are left. They come before the sources.
    pub const POSITION: usize = 4;

    /// Returns the values that the iterator is made of.
    pub fn parts(&self) -> Rc<[Val]> {
        let scalars = [self.count, self.nonempty, self.last, self.first, self.step];
        scalars.into_iter().map(Val::from).chain(self.sources.iter().cloned()).collect()
    }

    /// Returns an iterator of the same kind that has other parts.
    pub fn with_parts(&self, parts: &[Val]) -> Self {
        use Val::Scalar as S;
        let [S(count), S(nonempty), S(last), S(first), S(step), ref sources @ ..] = *parts else { return self.clone() };
        Self { sources: sources.into(), count, nonempty, last, first, step, ..*self }
    }

    /// Returns whether the two iterators differ only in their parts.
    pub fn is_like(&self, other: &Self) -> bool {
        self.items == other.items && self.is_endless == other.is_endless
    }

    /// Returns whether computing an item runs the user's code.
    pub fn calls(&self) -> bool {
        self.sources.iter().enumerate().any(|(k, source)| match source {
            Val::Iter(inner) => inner.calls(),
            Val::Callable(callable) => !callable.is_of_std(),
            _ => self.items == Items::Map && k == 1,
        })
    }

    /// Returns the extents of an `ndrange` that has not been adapted, and `None` for any other iterator.
    pub fn extents(&self, this: &mut Lowerer) -> Option<Vec<Value>> {
        let is_plain = this.b.as_bits(self.first) == Some(0) && this.b.as_bits(self.step) == Some(1);
        let extents = (self.items == Items::Indices && is_plain).then(|| extents(&self.sources))?;
        (this.product(&extents) == self.count).then_some(extents)
    }
}

/// Returns the number of indices on each axis of an `ndrange`.
fn extents(axes: &[Val]) -> Vec<Value> {
    let extent = |axis: &Val| match axis {
        Val::Iter(range) => Some(range.count),
        Val::Scalar(extent) => Some(*extent),
        _ => None,
    };
    axes.iter().filter_map(extent).collect()
}

impl Lowerer<'_> {
    /// Returns the iterator over the first `count` positions of `sources`, in order.
    fn counted(&mut self, items: Items, sources: impl Into<Rc<[Val]>>, count: Value) -> Iter {
        let nonempty = self.b.with(Pure::Ne, count, 0);
        let last = self.b.with(Pure::Sub, count, 1);
        let step = self.b.constant(1u64);
        Iter { items, sources: sources.into(), is_endless: false, count, nonempty, last, first: self.b.zero, step }
    }

    /// Returns the iterator that gives `item` `count` times.
    pub(super) fn repeated(&mut self, item: Val, count: Value) -> Iter {
        self.counted(Items::Repeat, [Val::tuple([item])], count)
    }

    /// Returns the product of some extents.
    pub(super) fn product(&mut self, extents: &[Value]) -> Value {
        let one = self.b.constant(1u64);
        extents.iter().fold(one, |product, &extent| self.b.mul(product, extent))
    }

    /// Returns the iterator over a range.
    pub(super) fn range_items(&mut self, bounds: Bounds) -> Flow<Iter> {
        let Some(start) = bounds.start.filter(|&start| self.b.ty(start).is_int()) else {
            return Err(self.unsupported("a loop over a range that is not of integers"));
        };
        let sources = [bounds.value()];
        let Some(end) = bounds.end else {
            let count = self.b.constant(u64::MAX);
            return Ok(Iter { is_endless: true, ..self.counted(Items::Range, sources, count) });
        };
        let from = self.convert(start, Scalar::U64);
        let to = self.convert(end, Scalar::U64);
        let zero = self.b.zero;
        let span = self.b.sub(to, from);
        Ok(if bounds.is_inclusive {
            let nonempty = self.b.le(start, end);
            let below_all =
                if self.b.ty(start).is_wide_int() { self.b.with(Pure::Min, span, u64::MAX - 1) } else { span };
            let count = self.b.with(Pure::Add, below_all, 1);
            let count = self.b.select(nonempty, count, zero);
            Iter { nonempty, last: span, ..self.counted(Items::Range, sources, count) }
        } else if self.b.ty(start).is_unsigned() && from == zero {
            self.counted(Items::Range, sources, to)
        } else {
            let nonempty = self.b.lt(start, end);
            let count = self.b.select(nonempty, span, zero);
            let last = self.b.with(Pure::Sub, span, 1);
            Iter { nonempty, last, ..self.counted(Items::Range, sources, count) }
        })
    }

    /// Returns the iterator over the elements of an array, in row-major order.
    pub(super) fn array_items(&mut self, mut place: Place, by_reference: bool) -> Flow<Iter> {
        let shape = self.shape(&place).ok_or_else(|| self.unsupported("a loop over this value"))?;
        // One copy in memory serves every item, and a reference to an item can then outlive the loop.
        if let Place::Value(array @ Val::Array(items, None)) = &place
            && by_reference
            && !matches!(items.first(), None | Some(Val::Scalar(_)))
            && array.ty(&self.b).is_some()
        {
            place = Place::Value(Val::Array(items.clone(), Some(Rc::new(self.freeze(array)?))));
        }
        let count = self.product(&shape);
        Ok(self.counted(Items::Array(by_reference), [Val::Ref(Rc::new(place))], count))
    }

    /// Returns the value of `ndrange(axes)`, after a check that its count fits in 64 bits.
    pub(super) fn ndrange(&mut self, axes: &[Val]) -> Flow<Val> {
        if axes.len() > limits::RANK {
            return Err(self.refuse(format!("an `ndrange` has at most {} axes", limits::RANK)).into());
        }
        let mut axis = |axis: &Val| match Bounds::of(axis) {
            Some(bounds) => self.range_items(bounds).map(|range| Val::Iter(Rc::new(range))),
            None => Ok(axis.clone()),
        };
        let axes = axes.iter().map(&mut axis).collect::<Flow<Vec<Val>>>()?;
        let mut count = self.b.constant(1u64);
        let mut fits = self.b.constant(true);
        let mut empty = self.b.constant(false);
        for (axis, extent) in extents(&axes).into_iter().enumerate() {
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
        Ok(Val::Iter(Rc::new(self.counted(Items::Indices, axes, count))))
    }

    /// Lowers a method of `iter`, and returns its result. `args` are the arguments after the receiver. Returns `None`
    /// if the method has to go through the items, because it must run the user's code for those that it passes over.
    pub(super) fn counted_method(&mut self, method: CountedMethod, iter: &Rc<Iter>, args: &[Val]) -> Flow<Option<Val>> {
        use CountedMethod as M;
        let own = Val::Iter(iter.clone());
        let over = |this: &mut Self, items, sources: &[Val]| Iter {
            is_endless: iter.is_endless,
            ..this.counted(items, sources, iter.count)
        };
        let adapted = match method {
            M::StepBy | M::Skip | M::Count | M::Last if iter.calls() => return Ok(None),
            M::Count => return Ok(Some(iter.count.into())),
            M::Last => return self.item_if(iter.nonempty, iter, iter.last).map(Some),
            M::Fuse => return Ok(Some(own)),
            M::Rev => self.backwards(iter),
            M::StepBy => self.step_by(iter, &args[0])?,
            M::Skip => {
                let wanted = self.scalar(args[0].clone())?;
                let skipped = if iter.is_endless { wanted } else { self.b.min(wanted, iter.count) };
                let offset = self.b.mul(skipped, iter.step);
                let count = if iter.is_endless { iter.count } else { self.b.sub(iter.count, skipped) };
                Iter {
                    first: self.b.add(iter.first, offset),
                    is_endless: iter.is_endless,
                    ..self.first_of(iter, count)
                }
            }
            M::Take => {
                let wanted = self.scalar(args[0].clone())?;
                let count = self.b.min(wanted, iter.count);
                self.first_of(iter, count)
            }
            M::Copied => over(self, Items::Copied, &[own]),
            M::Map => over(self, Items::Map, &[own, args[0].clone()]),
            M::Enumerate => over(self, Items::Enumerate, &[own]),
            M::Zip => {
                let Val::Iter(other) = self.sequence(args[0].clone())? else { return Ok(None) };
                let count = self.b.min(iter.count, other.count);
                let is_endless = iter.is_endless && other.is_endless;
                Iter { is_endless, ..self.counted(Items::Zip, [own, Val::Iter(other)], count) }
            }
        };
        Ok(Some(Val::Iter(Rc::new(adapted))))
    }

    /// Returns the iterator over the first `count` items of `iter`.
    fn first_of(&mut self, iter: &Iter, count: Value) -> Iter {
        Iter { first: iter.first, step: iter.step, ..self.counted(iter.items, iter.sources.clone(), count) }
    }

    /// Returns `iter.rev()`.
    pub(super) fn backwards(&mut self, iter: &Iter) -> Iter {
        let span = self.b.mul(iter.last, iter.step);
        let first = self.b.add(iter.first, span);
        let step = self.b.pure(Pure::Neg, &[iter.step]);
        Iter { first, step, ..iter.clone() }
    }

    /// Returns what is left of an iterator that has items, after its first has been taken, or its last if `back` is
    /// set.
    pub(super) fn without_one(&mut self, iter: &Iter, back: bool) -> Iter {
        let first = if back { iter.first } else { self.b.add(iter.first, iter.step) };
        let count = self.b.with(Pure::Sub, iter.count, 1);
        let nonempty = self.b.with(Pure::Ne, iter.last, 0);
        Iter { first, count, nonempty, last: self.b.with(Pure::Sub, iter.last, 1), ..iter.clone() }
    }

    fn step_by(&mut self, iter: &Iter, stride: &Val) -> Flow<Iter> {
        let stride = self.scalar(stride.clone())?;
        let moves = self.b.with(Pure::Ne, stride, 0);
        self.require(moves, "the step of `step_by` is zero")?;
        let step = self.b.mul(iter.step, stride);
        if self.b.as_bits(stride) == Some(1) || iter.is_endless {
            return Ok(Iter { step, ..iter.clone() });
        }
        // The `last` of an empty iterator has wrapped. With zero in its place, later passes can see that the dividend
        // is small, and divide in 32 bits.
        let zero = self.b.zero;
        let last = self.b.select(iter.nonempty, iter.last, zero);
        let last = self.b.div(last, stride);
        let is_inclusive = iter.sources.first().and_then(Bounds::of).is_some_and(|bounds| bounds.is_inclusive);
        let may_overflow = is_inclusive && self.b.as_const(stride).is_none();
        let capped = if may_overflow { self.b.with(Pure::Min, last, u64::MAX - 1) } else { last };
        let count = self.b.with(Pure::Add, capped, 1);
        let count = self.b.select(iter.nonempty, count, zero);
        Ok(Iter { last, step, count, ..iter.clone() })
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
        let is_older = |buffer| self.cells.origin(buffer) < first_own || Some(buffer) == log;
        let changes = |stmt: &Stmt| stmt.op.written().is_some_and(is_older);
        let mut added = self.b.open_stmts().iter().skip(first_stmt);
        if added.any(|stmt| changes(stmt) || stmt.regions.iter().any(|region| region.any(&changes))) {
            let error =
                self.refuse("a `map` that changes something cannot be zipped with a shorter iterator in a kernel");
            return Err(error.help("put the `map` after the `zip`").into());
        }
        Ok(item)
    }

    /// Returns an `Option` that has item `k` of `iter` if `exists` holds.
    pub(super) fn item_if(&mut self, exists: Value, iter: &Iter, k: Value) -> Flow<Val> {
        self.some_if(exists, |this| this.nth(iter, k))
    }

    /// Returns item `k` of `iter`. The caller knows that `k` is less than the count.
    pub(super) fn nth(&mut self, iter: &Iter, k: Value) -> Flow<Val> {
        let offset = self.b.mul(k, iter.step);
        let position = self.b.add(iter.first, offset);
        Ok(match (iter.items, &iter.sources[..]) {
            (Items::Range, [range]) => self.range_item(range, position)?.into(),
            (Items::Indices, axes) => {
                let index = self.index_at(position, &extents(axes));
                self.ndrange_item(iter, &index)?
            }
            (Items::Array(by_reference), [Val::Ref(array)]) => {
                let index = match self.grid_shape(array).filter(|shape| shape.len() != 1) {
                    Some(shape) => self.index_at(position, &shape),
                    None => vec![position],
                };
                let item = self.known_element(array, &index)?;
                if by_reference { Val::Ref(Rc::new(item)) } else { self.read(&item)? }
            }
            (Items::Repeat, [Val::Tuple(item, _)]) => item[0].clone(),
            (Items::Enumerate, [Val::Iter(inner)]) => Val::tuple([position.into(), self.nth(inner, position)?]),
            (Items::Zip, [Val::Iter(first), Val::Iter(second)]) => {
                Val::tuple([self.zipped(first, second, position)?, self.zipped(second, first, position)?])
            }
            (Items::Copied, [Val::Iter(inner)]) => self.nth(inner, position).and_then(|item| self.data(item))?,
            (Items::Map, [Val::Iter(inner), function]) => {
                self.nth(inner, position).and_then(|item| self.apply(function, vec![item]))?
            }
            _ => return Err(self.unsupported("this iterator")),
        })
    }

    /// Returns the index whose row-major position in `shape` is `position`.
    fn index_at(&mut self, position: Value, shape: &[Value]) -> Vec<Value> {
        let index = self.b.unflatten(position, shape);
        for (&at, &extent) in index.iter().zip(shape) {
            let within = self.b.lt(at, extent);
            self.b.assume(within);
        }
        index
    }

    /// Returns the item of an `ndrange` that is `steps` from its start along each axis.
    pub(super) fn ndrange_item(&mut self, ndrange: &Iter, steps: &[Value]) -> Flow<Val> {
        let index = ndrange.sources.iter().zip(steps).map(|(axis, &k)| match axis {
            Val::Iter(range) => self.nth(range, k),
            _ => Ok(k.into()),
        });
        Ok(Val::Array(index.collect::<Flow<_>>()?, None))
    }

    fn range_item(&mut self, range: &Val, position: Value) -> Flow<Value> {
        let Some(bounds @ Bounds { start: Some(start), .. }) = Bounds::of(range) else {
            return Err(self.unsupported("this iterator"));
        };
        let ty = self.b.ty(start);
        let from = self.convert(start, Scalar::U64);
        let to = bounds.end.map(|end| self.convert(end, Scalar::U64));
        let wide = self.b.add(from, position);
        let item = self.b.cast(wide, ty);
        let Some(to) = to else { return Ok(item) };
        if item != wide && self.b.as_const(item).is_none() {
            self.widened.insert(item, wide);
        }
        if ty.is_unsigned() || self.b.as_const(start).is_some_and(|start| start.as_int() >= 0) {
            let within = self.b.pure(bounds.below(), &[wide, to]);
            self.b.assume(within);
        }
        Ok(item)
    }
}
