//! Decides whether a loop is parallel, serial or unrolled, and lowers the serial and the unrolled loops.
//!
//! A `for` is parallel if it is in a kernel's own body, is not inside a parallel loop, and neither it nor a loop around
//! it is marked `#[serial]`. `parallel.rs` lowers those. A loop that is marked `#[unroll]` is lowered once for each
//! item, so its item is a constant.
//!
//! A `for` that is marked `#[repeat]`, or that calls a kernel, is a *repeat*. It is a serial loop, and the loops inside
//! it are the parallel ones.

use quadrille_syntax::{Expr, For, Span};

use super::control::completed;
use super::iter::Iter;
use super::value::Val;
use super::{Flow, Lowerer, Stop};
use crate::source::Fact;
use crate::{Op, Scalar, Value, limits};

impl Lowerer<'_> {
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

    /// Lowers a `loop`. It never returns `Ok`, since control leaves only by a break to a label around the loop.
    pub(super) fn endless_loop(&mut self, body: &Expr, serial: Option<&Expr>) -> Flow<Val> {
        let loc = self.b.loc;
        let serial = self.is_marked_serial(serial)?;
        self.b.open(&[]);
        completed(self.inside(serial, |this| this.value(body)))?;
        let region = self.b.close(&[]);
        self.b.loc = loc;
        self.b.add_stmt(Op::Loop, &[], vec![region], &[]);
        self.b.stop();
        Err(Stop::Diverged)
    }

    /// Lowers a `for` loop of any kind.
    pub(super) fn for_loop(&mut self, each: &For, span: Span) -> Flow<()> {
        let serial = self.is_marked_serial(each.serial.as_ref())?;
        let items = self.value(&each.items)?;
        self.at(span);
        let iter = self.iterator(items)?;
        let nested = self.parallel.is_some() || !self.is_in_kernel() || self.is_serial;
        if each.block_dim.is_some() && (nested || each.unroll) {
            let error = self.refuse("`#[block_dim]` needs a parallel loop, and this one is serial");
            return Err(error.note("only the outermost `for` of a kernel is parallel").into());
        }
        if each.repeat && (self.parallel.is_some() || !self.is_in_kernel()) {
            let error = self.refuse("`#[repeat]` needs parallel loops inside it, and here every loop is serial");
            return Err(error.help("move it out of the parallel loop or the helper, or remove the attribute").into());
        }
        let is_serial = nested || serial || each.repeat || (each.block_dim.is_none() && self.calls_kernel(each)?);
        if each.independent && (each.unroll || (is_serial && !serial && !self.is_serial)) {
            let error = self.refuse("`#[independent]` needs a parallel loop, and this one is serial");
            return Err(error.note("only the outermost `for` of a kernel is parallel").into());
        }
        if each.unroll {
            self.inside(serial, |this| this.unrolled_loop(each, &iter))
        } else if is_serial {
            self.inside(serial, |this| this.serial_loop(each, &iter))
        } else {
            self.parallel_loop(each, &iter)
        }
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

    fn serial_loop(&mut self, each: &For, iter: &Iter) -> Flow<()> {
        let Some([first, rest @ ..]) = iter.extents(self) else {
            return self.counted_loop(iter.count, |this, k| this.iteration(each, iter, k));
        };
        // If an inner axis is empty, the first axis may be far too long to count through, so it is capped at the number
        // of items.
        let is_short = self.b.as_bits(*first).is_some_and(|extent| extent <= limits::UNROLL);
        let first = if is_short { *first } else { self.b.min(*first, iter.count) };
        self.nested_loops(each, &[&[first], rest].concat(), &[])
    }

    /// Lowers an `ndrange` as one loop for each of `extents`, so that its indices need no divisions. `index` holds the
    /// counters of the loops that are already open.
    fn nested_loops(&mut self, each: &For, extents: &[Value], index: &[Value]) -> Flow<()> {
        match extents.split_first() {
            Some((&extent, rest)) => {
                self.counted_loop(extent, |this, at| this.nested_loops(each, rest, &[index, &[at]].concat()))
            }
            None => self.run_body(each, Val::array(index.iter().map(|&at| at.into()))),
        }
    }

    /// Lowers the body of a `for` for item `k`.
    pub(super) fn iteration(&mut self, each: &For, iter: &Iter, k: Value) -> Flow<()> {
        let item = self.nth(iter, k)?;
        self.run_body(each, item)
    }

    /// Binds the pattern of a `for` to `item`, and lowers its body.
    pub(super) fn run_body(&mut self, each: &For, item: Val) -> Flow<()> {
        self.bind_value(&each.pattern, item)?;
        self.value(&each.body).map(drop)
    }

    fn unrolled_loop(&mut self, each: &For, iter: &Iter) -> Flow<()> {
        let count = self.known(iter.count, "the number of iterations of an `#[unroll]` loop")?;
        self.unrolled = self.unrolled.saturating_add(count);
        let limits = [(count, limits::UNROLL, ""), (self.unrolled, limits::UNROLL_TOTAL, " in all")];
        if let Some((count, limit, scope)) = limits.into_iter().find(|&(count, limit, _)| count > limit) {
            let error = self.refuse(format!("`#[unroll]` over {count} iterations{scope} is past the limit of {limit}"));
            return Err(error.help("remove `#[unroll]`, or unroll a short inner loop").into());
        }
        (0..count).try_for_each(|k| {
            let k = self.b.constant(k);
            self.iteration(each, iter, k)
        })
    }

    /// Emits a serial loop that runs `body(k)` for each `k` below `count`.
    pub(super) fn counted_loop(&mut self, count: Value, body: impl FnOnce(&mut Self, Value) -> Flow<()>) -> Flow<()> {
        // The body is skipped, because the items of an empty array have no type to lower it with.
        if self.b.as_bits(count) == Some(0) {
            return Ok(());
        }
        let loc = self.b.loc;
        let counter = self.b.open(&[Scalar::U64])[0];
        completed(body(self, counter))?;
        let region = self.b.close(&[]);
        self.b.loc = loc;
        self.b.add_stmt(Op::For, &[count], vec![region], &[]);
        Ok(())
    }
}
