//! Gives the derivative of each pure operation. Both modes use it, as each only multiplies by partial derivatives.
//!
//! A derivative of zero wins over a partial derivative that is infinite or NaN. The builder computes both arms of a
//! small `if` and selects one, so the arm that was not taken would otherwise spoil the result with `0 * NaN`.

use crate::builder::Builder;
use crate::{Const, Pure, Scalar, Value};

/// How derivatives are computed.
#[derive(Clone, Copy)]
pub(super) struct Arithmetic {
    /// Whether the kernel has `fast_math`.
    pub is_fast: bool,
    /// Whether the code will be differentiated again.
    pub is_inner: bool,
}

impl Arithmetic {
    fn op(self, b: &mut Builder, op: Pure, args: [Value; 2]) -> Value {
        let is_fast = self.is_fast && b.ty(args[0]) != Scalar::F16;
        b.pure(if is_fast { op.fast() } else { op }, &args)
    }

    pub fn add(self, b: &mut Builder, first: Value, second: Value) -> Value {
        self.op(b, Pure::Add, [first, second])
    }

    /// Returns whether a product of the derivative `d` and `factor` has to count as zero.
    fn vanishes(self, b: &mut Builder, d: Value, factor: Value) -> Value {
        if b.as_const(factor).is_some_and(|factor| factor.as_float().is_finite()) {
            return b.constant(false);
        }
        let is_zero = b.with(Pure::Eq, d, 0);
        if !self.is_inner {
            return is_zero;
        }
        // A `d` that is zero can still have a derivative, which needs the factor.
        let infinity = Const::float(b.ty(d), f64::INFINITY);
        let infinity = b.constant(infinity);
        let size = b.pure(Pure::Abs, &[factor]);
        let is_finite = b.lt(size, infinity);
        let is_wild = b.not(is_finite);
        b.and(is_zero, is_wild)
    }

    /// Returns the derivative `d` times `factor`.
    pub fn times(self, b: &mut Builder, d: Value, factor: Value) -> Value {
        let vanishes = self.vanishes(b, d, factor);
        let zero = b.zeros(&b.types(&[d]))[0];
        let factor = b.select(vanishes, zero, factor);
        self.op(b, Pure::Mul, [d, factor])
    }

    /// Returns `d` times the partial derivative of `op` by its operand `k`, in the type of `d`. The operation has given
    /// `result` for `args`, and must depend on that operand.
    pub fn through(self, b: &mut Builder, op: Pure, args: &[Value], result: Value, k: usize, d: Value) -> Value {
        let ty = b.ty(d);
        let one = b.int(ty, 1);
        match (op.exact(), k) {
            (Pure::Neg, _) | (Pure::Sub, 1) => b.pure(Pure::Neg, &[d]),
            (Pure::Mul | Pure::MulAdd, 0 | 1) => self.times(b, d, args[1 - k]),
            (Pure::Div, _) => {
                let factor = match (k, self.is_fast) {
                    (0, _) => self.op(b, Pure::Div, [one, args[1]]),
                    (_, true) => {
                        let reciprocal = self.op(b, Pure::Div, [one, args[1]]);
                        self.op(b, Pure::Mul, [result, reciprocal])
                    }
                    (_, false) => b.div(result, args[1]),
                };
                let product = self.times(b, d, factor);
                if k == 0 { product } else { b.pure(Pure::Neg, &[product]) }
            }
            (Pure::Sqrt, _) => {
                let reciprocal = self.op(b, Pure::Div, [one, result]);
                let half = b.constant(Const::float(ty, 0.5));
                let factor = self.op(b, Pure::Mul, [half, reciprocal]);
                self.times(b, d, factor)
            }
            (Pure::Abs | Pure::CopySign, _) => args.iter().fold(d, |d, &arg| {
                let sign = b.pure(Pure::CopySign, &[one, arg]);
                self.op(b, Pure::Mul, [d, sign])
            }),
            (Pure::Min | Pure::Max, _) => {
                let is_first = b.eq(result, args[0]);
                only_if(b, is_first, k == 0, d)
            }
            (Pure::Select, _) => only_if(b, args[0], k == 1, d),
            (Pure::Probe, _) => b.int(ty, 0),
            (Pure::Add | Pure::Sub | Pure::MulAdd | Pure::Fence | Pure::Follow | Pure::Cast(_), _) => d,
            (op, _) => unreachable!("{op:?} has no derivative"),
        }
    }
}

/// Returns `d` if `condition` is as `wanted`, and otherwise zero.
pub(super) fn only_if(b: &mut Builder, condition: Value, wanted: bool, d: Value) -> Value {
    let zero = b.zeros(&b.types(&[d]))[0];
    if wanted { b.select(condition, d, zero) } else { b.select(condition, zero, d) }
}
