//! Replaces a division by an extent of a small loop with a multiplication, whose factor the host works out. A division
//! takes a GPU some twenty instructions.

use rustc_hash::FxHashMap;

use super::LoopTask;
use crate::builder::Builder;
use crate::{HostProgram, Module, Pure, Scalar, Value};

/// The factor and the shift that divide by each extent, both as `u32`s.
///
/// For an extent `d` with `2^(s - 1) < d <= 2^s`, the factor is `2^(31 + s) / d + 1` and the shift is `s`. If `n` is
/// below `2^31`, then `n / d` is the high half of `2 n` times the factor, shifted right by `s`.
#[derive(Default)]
pub(super) struct Divisors(FxHashMap<Value, [Value; 2]>);

impl Divisors {
    pub fn new(module: &mut Module, host: &mut HostProgram, task: &LoopTask) -> Self {
        let extents: Vec<Value> =
            task.stmt.args[2..].iter().copied().filter(|&extent| module.as_input(extent).is_some()).collect();
        let [one, bits, half] = [1u64, 64, 1 << 31].map(|number| module.constant(number));
        let small = host.is_small();
        let mut compute = |op, args: &[Value]| {
            let ty = if let Pure::Cast(to) = op { to } else { Scalar::U64 };
            host.compute(module, op, args, ty)
        };
        let factors = extents.into_iter().filter(|_| small).map(|extent| {
            let below = compute(Pure::Sub, &[extent, one]);
            let zeros = compute(Pure::LeadingZeros, &[below]);
            let shift = compute(Pure::Sub, &[bits, zeros]);
            let power = compute(Pure::Shl, &[half, shift]);
            let quotient = compute(Pure::Div, &[power, extent]);
            let factor = compute(Pure::Add, &[quotient, one]);
            (extent, [factor, shift].map(|wide| compute(Pure::Cast(Scalar::U32), &[wide])))
        });
        Self(factors.collect())
    }

    /// Does what [`Builder::unflatten`] does. If there are divisors, `flat` must be below `2^31`.
    pub fn unflatten(&self, b: &mut Builder, flat: Value, extents: &[Value]) -> Vec<Value> {
        let Some((last, outer @ [_, ..])) = extents.split_last() else { return b.unflatten(flat, extents) };
        let (quotient, rest) = match self.0.get(last) {
            Some(&[factor, shift]) => {
                let narrow = b.cast(flat, Scalar::U32);
                let double = b.add(narrow, narrow);
                let high = b.pure(Pure::MulHigh, &[double, factor]);
                let quotient = b.pure(Pure::Shr, &[high, shift]);
                let quotient = b.cast(quotient, Scalar::U64);
                let quotient = b.at_most(quotient, flat);
                let whole = b.mul(quotient, *last);
                let rest = b.sub(flat, whole);
                (quotient, b.at_most(rest, *last))
            }
            None => (b.div(flat, *last), b.rem(flat, *last)),
        };
        [self.unflatten(b, quotient, outer), vec![rest]].concat()
    }
}
