//! Decides whether a loop is parallel, serial or unrolled, and lowers the serial and the unrolled loops.
//!
//! A `for` is parallel if it is in a kernel's own body, is not inside a parallel loop, and neither it nor a loop around
//! it is marked `#[serial]`. `parallel.rs` lowers those. A loop that is marked `#[unroll]` is lowered once for each
//! item, so its item is a constant. So is a loop over references or over structs of arrays.
//!
//! A `for` that is marked `#[repeat]`, or that calls a kernel, is a *repeat*. It is a serial loop, and the loops inside
//! it are the parallel ones. So is a `for` over a Rust array, and one whose items depend on those before them.

use std::rc::Rc;

use quadrille_syntax::{Expr, ExprKind, For, Pattern, Span};

use super::closure::Callable;
use super::iter::Iter;
use super::value::{Place, Val};
use super::{Flow, Lowerer, Stop};
use crate::source::Fact;
use crate::{Op, Record, Scalar, Storage, Value, limits};

/// The order of a loop's iterations.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Order {
    Serial,
    Unrolled,
    Parallel,
    /// They are parallel, and the user has promised that they do not race.
    Independent,
}

/// How a loop visits the items of an iterator.
#[derive(Clone, Copy)]
pub(super) struct Way {
    /// Whether it starts from the last item.
    pub back: bool,
    pub order: Order,
}

/// What an iterator takes its items from.
#[derive(Default)]
struct Sources {
    /// Whether the items have to come in turn, or come from a thread's own memory.
    are_in_turn: bool,
    /// Whether they come from a Rust array of references, or of structs of arrays.
    are_handles: bool,
}

impl Lowerer<'_> {
    /// Returns the constant `u8` by which code in the language hands `way` on. Its lowest bit is `back`.
    pub(super) fn way_value(&mut self, way: Way) -> Val {
        self.b.int(Scalar::U8, 2 * way.order as i128 + i128::from(way.back)).into()
    }

    /// Returns the way that a constant stands for.
    pub(super) fn way_of(&mut self, value: &Val) -> Flow<Way> {
        let bits = self.scalar(value.clone()).and_then(|bits| self.known(bits, "the way of a loop"))?;
        let order = [Order::Serial, Order::Unrolled, Order::Parallel, Order::Independent][bits as usize / 2 % 4];
        Ok(Way { back: bits % 2 == 1, order })
    }

    /// Returns whether a loop has `#[serial]` with a true condition. The condition must be a constant.
    fn is_marked_serial(&mut self, condition: Option<&Expr>) -> Flow<bool> {
        let Some(condition) = condition else { return Ok(false) };
        let condition = self.scalar_of(condition)?;
        Ok(self.known(condition, "the condition of `#[serial]`")? != 0)
    }

    /// Runs `lower` for the inside of a loop. If `serial` is set, every loop in there is serial too.
    fn inside<T>(&mut self, serial: bool, lower: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.is_serial;
        self.is_serial |= serial;
        let result = lower(self);
        self.is_serial = outer;
        result
    }

    /// Returns whether a loop at this point can be parallel.
    pub(super) fn is_at_top_level(&self) -> bool {
        self.parallel.is_none() && self.is_in_kernel() && !self.is_serial
    }

    /// Lowers a `loop`. It never returns `Ok`, since control leaves only by a break to a label around the loop.
    pub(super) fn endless_loop(&mut self, body: &Expr, serial: Option<&Expr>) -> Flow<Val> {
        let loc = self.b.loc;
        let serial = self.is_marked_serial(serial)?;
        self.b.loc = loc;
        self.inside(serial, |this| this.forever(|this| this.value(body).map(drop)))
    }

    /// Emits a loop that runs `body` until that breaks out.
    pub(super) fn forever(&mut self, mut body: impl FnMut(&mut Self) -> Flow<()>) -> Flow<Val> {
        let region = self.loop_region(&[], |this, _| body(this))?;
        self.b.add_stmt(Op::Loop, &[], vec![region], &[]);
        self.b.stop();
        Err(Stop::Diverged)
    }

    /// Lowers a `for` loop of any kind.
    pub(super) fn for_loop(&mut self, each: &For, span: Span) -> Flow<()> {
        let serial = self.is_marked_serial(each.serial.as_ref())?;
        let items = self.value(&each.items)?;
        self.at(span);
        let (items, way) = match items {
            Val::Tuple(fields, Some(record)) if record == Record::DIRECTED => {
                (self.sequence(fields[0].clone())?, self.way_of(&fields[1])?)
            }
            items => {
                let passing = match (&each.items.kind, each.passing.map(|slot| self.fact(slot))) {
                    (ExprKind::Borrow(passing, _), _) | (_, Some(Fact::Passing(passing))) => Some(*passing),
                    _ => None,
                };
                let items = match items
                    .auto_deref()
                    .record()
                    .filter(|record| record.impls.into_iter.iter().any(Option::is_some))
                {
                    Some(record) => self.own_items(items, record, passing)?,
                    None => self.sequence(items)?,
                };
                let order = self.order(each, &items, serial)?;
                (items, Way { back: false, order })
            }
        };
        let dim =
            each.block_dim.as_ref().filter(|_| !serial && !each.repeat).map(|dim| self.block_dim(dim)).transpose()?;
        self.at(span);
        if let Val::Iter(iter) = &items {
            return self.inside(serial, |this| this.visit(iter, way, dim, |this, item| this.run_body(each, item)));
        }
        // The body runs inside the closures of a stream, and belongs to this call.
        let each = each.clone();
        let depth = self.calls.len();
        let body = move |this: &mut Lowerer, item: Val| {
            let loc = this.b.loc;
            let inner = this.calls.split_off(depth);
            let outcome = this.run_body(&each, item);
            this.calls.extend(inner);
            this.b.loc = loc;
            outcome
        };
        self.inside(serial, |this| this.each(items, way, Rc::new(body)))
    }

    /// Returns the order of a `for` over `items`, and refuses attributes that do not fit it.
    fn order(&mut self, each: &For, items: &Val, serial: bool) -> Flow<Order> {
        let mut sources = Sources::default();
        self.survey(items, &mut sources);
        let is_nested = !self.is_at_top_level();
        let is_marked = each.block_dim.is_some() || each.independent;
        let needs_parallel = |this: &Self, attribute: &str| {
            let error = this.refuse(format!("`#[{attribute}]` needs a parallel loop, and this one is serial"));
            Err(match sources.are_in_turn && !is_nested {
                true => error.note("this iterator gives its items in turn"),
                false => error.note("only the outermost `for` of a kernel is parallel"),
            }
            .into())
        };
        if each.block_dim.is_some() && (is_nested || each.unroll || sources.are_in_turn) {
            return needs_parallel(self, "block_dim");
        }
        if each.block_dim.is_some() && !matches!(items, Val::Iter(_)) {
            let error = self.refuse("`#[block_dim]` needs a loop in which each thread has one item");
            return Err(error.help("loop over a range, and test the item with an `if`").into());
        }
        if each.repeat && (self.parallel.is_some() || !self.is_in_kernel()) {
            let error = self.refuse("`#[repeat]` needs parallel loops inside it, and here every loop is serial");
            return Err(error.help("move it out of the parallel loop or the helper, or remove the attribute").into());
        }
        let is_serial = is_nested
            || serial
            || each.repeat
            || sources.are_in_turn
            || (each.block_dim.is_none() && self.calls_kernel(each)?);
        if each.independent && (each.unroll || (is_serial && !serial && !self.is_serial)) {
            return needs_parallel(self, "independent");
        }
        let is_counted =
            matches!(items, Val::Iter(iter) if self.b.as_bits(iter.count).is_some_and(|count| count <= limits::UNROLL));
        if each.unroll || (sources.are_handles && is_counted && !is_marked) {
            return Ok(Order::Unrolled);
        }
        if is_serial {
            return Ok(Order::Serial);
        }
        if matches!(each.pattern, Pattern::Any) && each.holds_for && each.block_dim.is_none() {
            let error = self
                .refuse("this `for _` is the kernel's outermost loop, so its repetitions would run at once and race");
            let help =
                "mark it `#[repeat]` to repeat the parallel loops inside it, or `#[serial]` to run it on one thread";
            return Err(error.help(help).into());
        }
        Ok(if each.independent { Order::Independent } else { Order::Parallel })
    }

    /// Adds to `sources` what the iterators and the arrays in `value` show.
    fn survey(&self, value: &Val, sources: &mut Sources) {
        match value {
            Val::Iter(iter) if iter.is_endless => sources.are_in_turn = true,
            Val::Stream(stream) if !stream.is_stateless => sources.are_in_turn = true,
            Val::Tuple(_, Some(record)) if *record == Record::RANGE_FROM || record.impls.next.is_some() => {
                sources.are_in_turn = true;
            }
            Val::Array(..) | Val::Stored(_) => {
                sources.are_in_turn = true;
                sources.are_handles |= value.ty(&self.b).is_none();
            }
            Val::Grid(grid) => sources.are_in_turn |= !self.is_on_device(&grid.element.buffers),
            Val::Ref(place) => self.survey_place(place, sources),
            Val::Callable(callable) => {
                if let (Callable::Closure(.., captures), true) = (&**callable, callable.is_of_std()) {
                    captures.iter().for_each(|(_, place)| self.survey_place(place, sources));
                }
            }
            // The count of a `zip` or a `take` shows whether it ends.
            Val::Iter(iter) => iter.parts().iter().for_each(|part| match part {
                Val::Iter(inner) if inner.is_endless => {}
                Val::Tuple(..) => {}
                part => self.survey(part, sources),
            }),
            _ => value.parts().iter().flat_map(|parts| parts.iter()).for_each(|part| self.survey(part, sources)),
        }
    }

    fn survey_place(&self, place: &Place, sources: &mut Sources) {
        match place {
            Place::Value(value) => self.survey(value, sources),
            Place::Choice(_, options) => options.iter().for_each(|option| self.survey_place(option, sources)),
            Place::Memory(_) | Place::Cell(_) => sources.are_in_turn = true,
        }
    }

    /// Returns whether the buffers are those of an `Array`.
    pub(super) fn is_on_device(&self, buffers: &[crate::Buffer]) -> bool {
        buffers.iter().all(|&buffer| matches!(self.b.buffer(buffer).storage, Storage::Array { .. }))
    }

    /// Returns whether the body of a `for` calls a kernel.
    fn calls_kernel(&mut self, each: &For) -> Flow<bool> {
        let unit = self.current_unit().clone();
        for fact in &unit.slots[each.slots.start as usize..each.slots.end as usize] {
            if let Fact::Func(describe) = fact
                && self.unit(*describe)?.function.kernel
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Lowers `body` for the items of `iter`. A parallel loop has blocks of `dim` threads, if that is given.
    pub(super) fn visit(
        &mut self,
        iter: &Iter,
        way: Way,
        dim: Option<u64>,
        mut body: impl FnMut(&mut Self, Val) -> Flow<()>,
    ) -> Flow<()> {
        let iter = &if way.back { self.backwards(iter) } else { iter.clone() };
        let extents = iter.extents(self).filter(|extents| !extents.is_empty() && way.order != Order::Unrolled);
        let is_grid = extents.is_some();
        let mut run = |this: &mut Self, at: &[Value]| {
            let item = if is_grid { this.ndrange_item(iter, at) } else { this.nth(iter, at[0]) };
            item.and_then(|item| body(this, item))
        };
        let mut extents = extents.unwrap_or(vec![iter.count]);
        match way.order {
            Order::Unrolled => self.unrolled_loop(iter.count, |this, k| run(this, &[k])),
            Order::Parallel | Order::Independent if self.parallel.is_none() => {
                self.parallel_loop(iter.count, &extents, dim, way.order == Order::Independent, run)
            }
            _ => {
                // If an inner axis is empty, the first axis may be far too long to count through, so it is capped at
                // the number of items.
                if is_grid && self.b.as_bits(extents[0]).is_none_or(|extent| extent > limits::UNROLL) {
                    extents[0] = self.b.min(extents[0], iter.count);
                }
                self.each_index(&extents, &[], &mut run)
            }
        }
    }

    /// Emits one serial loop for each of `extents`, so that the indices that `body` gets need no divisions. `index`
    /// holds the counters of the loops that are already open.
    pub(super) fn each_index(
        &mut self,
        extents: &[Value],
        index: &[Value],
        body: &mut dyn FnMut(&mut Self, &[Value]) -> Flow<()>,
    ) -> Flow<()> {
        let Some((&extent, rest)) = extents.split_first() else { return body(self, index) };
        self.counted_loop(extent, |this, at| this.each_index(rest, &[index, &[at]].concat(), body))
    }

    /// Binds the pattern of a `for` to `item`, and lowers its body.
    fn run_body(&mut self, each: &For, item: Val) -> Flow<()> {
        self.bind_value(&each.pattern, item)?;
        self.value(&each.body).map(drop)
    }

    fn unrolled_loop(&mut self, count: Value, mut body: impl FnMut(&mut Self, Value) -> Flow<()>) -> Flow<()> {
        let count = self.known(count, "the number of iterations of an `#[unroll]` loop")?;
        self.unrolled = self.unrolled.saturating_add(count);
        let limits = [(count, limits::UNROLL, ""), (self.unrolled, limits::UNROLL_TOTAL, " in all")];
        if let Some((count, limit, scope)) = limits.into_iter().find(|&(count, limit, _)| count > limit) {
            let error = self.refuse(format!("`#[unroll]` over {count} iterations{scope} is past the limit of {limit}"));
            return Err(error.help("remove `#[unroll]`, or unroll a short inner loop").into());
        }
        (0..count).try_for_each(|k| {
            let k = self.b.constant(k);
            body(self, k)
        })
    }

    /// Emits a serial loop that runs `body(k)` for each `k` below `count`.
    pub(super) fn counted_loop(
        &mut self,
        count: Value,
        mut body: impl FnMut(&mut Self, Value) -> Flow<()>,
    ) -> Flow<()> {
        // The body is skipped, because the items of an empty array have no type to lower it with.
        if self.b.as_bits(count) != Some(0) {
            let region = self.loop_region(&[Scalar::U64], |this, counter| body(this, counter[0]))?;
            self.b.add_stmt(Op::For, &[count], vec![region], &[]);
        }
        Ok(())
    }
}
