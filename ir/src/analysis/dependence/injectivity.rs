//! The injectivity test, which proves that no two iterations of a parallel loop access the same element.
//!
//! That is so if the element tells which iteration accessed it. Each of the loop's indices must be recoverable from
//! some axis, by the same steps at every access. For `a[(i + first) * 3 + 1]`, the steps are to divide by 3 and to
//! subtract `first`.
//!
//! Indices wrap, so each step must undo its operation on all 64-bit words, or else on the words that can occur:
//!
//! - A sum and a product by an odd number lose nothing.
//! - A product by an even number loses the top bits. The search counts the bits that are left, and the loop's index
//!   must fit in those. Nothing is left of `i * 65536 * 65536 * 65536 * 65536`.
//! - `high * scale + low` can be taken apart if `low` is below `scale`. Unless `scale` is a power of two, an interval
//!   must also show that the sum does not wrap.

use std::cell::RefCell;

use super::ITERATION_BITS;
use crate::analysis::affine::Linear;
use crate::analysis::{Interval, Loops, Numbering};
use crate::{LaunchParam, Module, Scalar, Stmt, Value};

/// How many operations deep an index is followed.
const DEPTH: u32 = 8;

/// One step from an array's index towards a loop's index. The step's operand is the same in every iteration.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Subtract(Value),
    Add(Value),
    SubtractFrom(Value),
    /// Undoes a product that may have wrapped. The top bits are not recovered.
    Unwrap(Scale),
    /// Takes the `high` of `high * scale + low`.
    Quotient(Scale),
    /// Takes the `low` of `high * scale + low`.
    Remainder(Scale),
}

/// A factor that is the same in every iteration.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Scale {
    Constant(u64),
    Invariant(Value),
}

/// The loop index that a search tries to recover, and how much the search has left to work with.
#[derive(Clone, Copy)]
struct Goal {
    /// The loop's index.
    id: Value,
    /// How many low bits of the value at hand follow from the array's index.
    bits: u32,
    /// How many more operations may be followed.
    depth: u32,
}

impl Goal {
    /// Returns the goal for the operand of a product by `factor`. The product may wrap, which loses top bits.
    fn behind(self, factor: u64) -> Self {
        Self { bits: self.bits.saturating_sub(factor.trailing_zeros()), ..self }
    }
}

/// Works out how to get a loop's index back from an array's index.
pub(super) struct Injectivity<'m> {
    module: &'m Module,
    /// The indices of the parallel loop, then its block and its thread.
    ids: &'m [Value],
    /// Tells which values differ between the threads in question, or change over time.
    loops: Loops,
    numbering: &'m Numbering,
    /// The arguments that have been assumed to be small, if that is allowed.
    small: Option<RefCell<Vec<LaunchParam>>>,
}

impl<'m> Injectivity<'m> {
    /// Prepares proofs about threads that have the same values of `fixed`, which are parameters of the loop.
    pub fn new(
        module: &'m Module,
        parallel: &'m Stmt,
        numbering: &'m Numbering,
        fixed: &[Value],
        may_assume: bool,
    ) -> Self {
        let loops = Loops::of_loop(parallel, fixed);
        Self { module, ids: &parallel.regions[0].params, loops, numbering, small: may_assume.then(RefCell::default) }
    }

    /// Returns the arguments that the proofs since the last call need to be small.
    pub fn take_assumptions(&self) -> Vec<LaunchParam> {
        self.small.as_ref().map(RefCell::take).unwrap_or_default()
    }

    /// Returns whether the value of `id` can be recovered from an element, whichever of `indices` is used to access it.
    pub fn determines(&self, indices: &[&[Value]], id: Value) -> bool {
        let goal = Goal { id, bits: u64::BITS, depth: DEPTH };
        (0..indices[0].len()).any(|axis| {
            let first = self.steps(indices[0][axis], goal);
            first.is_some() && indices[1..].iter().all(|index| self.steps(index[axis], goal) == first)
        })
    }

    /// Returns the value number of `value`, if it is invariant.
    fn invariant(&self, value: Value) -> Option<Value> {
        self.loops.is_invariant(value).then(|| self.numbering.of(value))
    }

    fn as_scale(&self, value: Value) -> Option<Scale> {
        self.module.as_bits(value).map(Scale::Constant).or_else(|| self.invariant(value).map(Scale::Invariant))
    }

    /// Returns the steps from `value` to the goal, with the last one first.
    fn steps(&self, value: Value, goal: Goal) -> Option<Vec<Step>> {
        if value == goal.id {
            return (goal.bits >= ITERATION_BITS || self.interval(value, DEPTH).1 >> goal.bits == 0).then(Vec::new);
        }
        let goal = Goal { depth: goal.depth.checked_sub(1)?, ..goal };
        match Linear::of(self.module, value)? {
            Linear::Sum(a, b) => self.of_sum(value, [a, b], goal).or_else(|| self.of_sum(value, [b, a], goal)),
            Linear::Difference(a, b) => match self.invariant(b) {
                Some(b) => self.after(Step::Add(b), a, goal),
                None => self.after(Step::SubtractFrom(self.invariant(a)?), b, goal),
            },
            Linear::Scaled(a, factor) => {
                let factor = factor.cast_unsigned();
                let scale = Scale::Constant(factor);
                if factor.is_power_of_two() {
                    self.after(Step::Quotient(scale), a, goal.behind(factor))
                } else if factor != 0 && self.is_exact(value, goal) {
                    self.after(Step::Quotient(scale), a, Goal { bits: u64::BITS, ..goal })
                } else {
                    self.after(Step::Unwrap(scale), a, goal.behind(factor))
                }
            }
            // The other factor could be 0.
            Linear::Product(..) => None,
        }
    }

    /// Returns the steps that begin with `step`, which leads to `inner`.
    fn after(&self, step: Step, inner: Value, goal: Goal) -> Option<Vec<Step>> {
        let mut steps = self.steps(inner, goal)?;
        steps.push(step);
        Some(steps)
    }

    /// Returns the steps through `sum`, which is `a + b`, either by taking it apart as digits or by subtracting `b`.
    fn of_sum(&self, sum: Value, [a, b]: [Value; 2], goal: Goal) -> Option<Vec<Step>> {
        self.of_digits(sum, [a, b], goal).or_else(|| self.after(Step::Subtract(self.invariant(b)?), a, goal))
    }

    /// Returns the steps through `sum`, if it has the form `high * scale + low` with `low` below `scale`.
    fn of_digits(&self, sum: Value, [product, low]: [Value; 2], goal: Goal) -> Option<Vec<Step>> {
        let (high, scale) = self.scaled(product).filter(|&(_, scale)| self.is_below(low, scale))?;
        let [for_high, for_low] = match scale {
            Scale::Constant(factor) if factor.is_power_of_two() => [goal.behind(factor), goal],
            _ if self.is_position([high, low], scale, goal) || (self.is_natural(scale) && self.is_exact(sum, goal)) => {
                [Goal { bits: u64::BITS, ..goal }; 2]
            }
            _ => return None,
        };
        self.after(Step::Quotient(scale), high, for_high).or_else(|| self.after(Step::Remainder(scale), low, for_low))
    }

    /// Returns whether two of the loop's indices are the digits of a row-major position. Such a position is below the
    /// loop's count, so it does not wrap.
    fn is_position(&self, [high, low]: [Value; 2], scale: Scale, goal: Goal) -> bool {
        let extent = |index| self.loops.bound(index).filter(|_| self.ids.contains(&index));
        let is_scale = extent(low).and_then(|extent| self.as_scale(extent)) == Some(scale);
        high != low && extent(high).is_some() && is_scale && goal.bits > ITERATION_BITS
    }

    fn is_natural(&self, scale: Scale) -> bool {
        match scale {
            Scale::Constant(factor) => factor.cast_signed() >= 0,
            Scale::Invariant(value) => self.interval(value, DEPTH).is_natural(),
        }
    }

    /// Returns whether nothing wraps in `value`, and the bits that are left hold it with its sign.
    fn is_exact(&self, value: Value, goal: Goal) -> bool {
        let Interval(least, most) = self.interval(value, DEPTH);
        let size = least.unsigned_abs().max(most.unsigned_abs());
        size.checked_ilog2().map_or(0, |log| log + 1) < goal.bits
    }

    /// Returns the interval of `value`, given the bounds of the loops and that the arguments are small.
    fn interval(&self, value: Value, depth: u32) -> Interval {
        Interval::of_value(self.module, value, depth, &|value, depth| {
            if let (Some(launch_param), Scalar::U64, Some(small)) =
                (self.module.as_input(value), self.module.ty(value), &self.small)
            {
                small.borrow_mut().push(launch_param);
                return Interval::SMALL;
            }
            let bound = self.loops.bound(value).zip(depth.checked_sub(1));
            let counted = bound.map_or(Interval::ANY, |(bound, depth)| self.interval(bound, depth).below());
            let iterations = Interval(0, (1 << ITERATION_BITS) - 1);
            if self.ids.contains(&value) { counted.intersection(iterations) } else { counted }
        })
    }

    /// Returns the factors of a product, of which the second does not change.
    fn scaled(&self, value: Value) -> Option<(Value, Scale)> {
        match Linear::of(self.module, value)? {
            Linear::Scaled(a, factor) => Some((a, Scale::Constant(factor.cast_unsigned()))),
            Linear::Product(a, b) => self.as_scale(b).map(|scale| (a, scale)).or_else(|| Some((b, self.as_scale(a)?))),
            Linear::Sum(..) | Linear::Difference(..) => None,
        }
    }

    /// Returns whether `value` is a constant or a loop counter that is less than `limit`.
    fn is_below(&self, value: Value, limit: Scale) -> bool {
        let bound = match self.module.as_bits(value) {
            Some(value) => value.checked_add(1).map(Scale::Constant),
            None => self.loops.bound(value).and_then(|bound| self.as_scale(bound)),
        };
        match (bound, limit) {
            (Some(Scale::Constant(bound)), Scale::Constant(limit)) => bound <= limit,
            _ => bound == Some(limit),
        }
    }
}
