//! Differentiates a minimum, a maximum or a product that many iterations contribute to.
//!
//! No iteration knows its share of such a result, so earlier passes of the loop find that out. They work in two arrays
//! of the same shape as the updated one: a *result*, and a *tally* of integers.
//!
//! - For a minimum, the first pass finds the result. The second leaves in the tally the first iteration that has
//!   contributed that value, unless the element had it already. The derivative passes through that one alone.
//! - For a product, the result is the product of the factors that are not zero, and the tally counts the others. That
//!   gives each factor the product of all the rest. The element's old value counts as a factor.

use super::context::Iteration;
use super::partials::only_if;
use crate::builder::Builder;
use crate::{Buffer, Op, Pure, Rmw, Value};

/// One buffer that a loop gathers minima, maxima or products in.
#[derive(Clone, Copy)]
pub(super) struct Extreme {
    pub buffer: Buffer,
    pub is_product: bool,
    pub result: Buffer,
    pub tally: Buffer,
}

/// Returns the factor that an update by `value` multiplies with.
fn factor(b: &mut Builder, op: Rmw, value: Value) -> Value {
    let ty = b.ty(value);
    let one = b.int(ty, 1);
    if op == Rmw::Div { b.div(one, value) } else { value }
}

impl Extreme {
    /// Returns what a factor adds to the result and to the tally.
    fn parts(self, b: &mut Builder, factor: Value) -> [Value; 2] {
        let ty = b.ty(factor);
        let one = b.int(ty, 1);
        let is_zero = b.with(Pure::Eq, factor, 0);
        [b.select(is_zero, one, factor), b.cast(is_zero, ty.unsigned())]
    }

    /// Gives the result and the tally their first values at `index`. The tally starts as zeros.
    pub fn start(self, b: &mut Builder, index: &[Value]) {
        let old = b.load(self.buffer, index);
        if !self.is_product {
            return b.store(self.result, index, old);
        }
        let [result, tally] = self.parts(b, old);
        b.store(self.result, index, result);
        b.store(self.tally, index, tally);
    }

    /// Does the first pass's part of an update, whose arguments are `args`.
    pub fn gather(self, b: &mut Builder, op: Rmw, args: &[Value]) {
        if !self.is_product {
            return b.effect(Op::Update(self.result, op), args);
        }
        let factor = factor(b, op, args[0]);
        let [result, tally] = self.parts(b, factor);
        b.effect(Op::Update(self.result, Rmw::Mul), &[&[result], &args[1..]].concat());
        b.effect(Op::Update(self.tally, Rmw::Add), &[&[tally], &args[1..]].concat());
    }

    /// Returns what stands for an iteration in the tally, and whether it has contributed the result.
    fn ticket(self, b: &mut Builder, iteration: Iteration, args: &[Value]) -> [Value; 2] {
        let ty = b.buffer(self.tally).ty;
        let number = b.with(Pure::Min, iteration.number, ty.max_value() - 1);
        let number = b.cast(number, ty);
        let result = b.load(self.result, &args[1..]);
        [b.not(number), b.eq(args[0], result)]
    }

    /// Does the second pass's part of an update, which only a minimum or a maximum has.
    pub fn elect(self, b: &mut Builder, iteration: Iteration, args: &[Value]) {
        let [ticket, ties] = self.ticket(b, iteration, args);
        b.when(ties, |b| {
            let old = b.load(self.buffer, &args[1..]);
            let is_new = b.ne(old, args[0]);
            b.when(is_new, |b| b.effect(Op::Update(self.tally, Rmw::Max), &[&[ticket], &args[1..]].concat()));
        });
    }

    /// Returns whether an update of a minimum or a maximum belongs to the iteration that has been elected.
    pub fn is_elected(self, b: &mut Builder, iteration: Iteration, args: &[Value]) -> Value {
        let [ticket, ties] = self.ticket(b, iteration, args);
        let elected = b.load(self.tally, &args[1..]);
        let is_own = b.eq(elected, ticket);
        b.and(ties, is_own)
    }

    /// Returns the partial derivative of a product by the operand of one of its updates.
    pub fn partial(self, b: &mut Builder, op: Rmw, args: &[Value]) -> Value {
        let factor = factor(b, op, args[0]);
        let [own, own_zeros] = self.parts(b, factor);
        let result = b.load(self.result, &args[1..]);
        let zeros = b.load(self.tally, &args[1..]);
        let rest = b.div(result, own);
        let has_no_other_zero = b.eq(zeros, own_zeros);
        let rest = only_if(b, has_no_other_zero, true, rest);
        if op != Rmw::Div {
            return rest;
        }
        let square = b.mul(factor, factor);
        let size = b.mul(rest, square);
        b.pure(Pure::Neg, &[size])
    }
}
