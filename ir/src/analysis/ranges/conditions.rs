//! What is known at one point of the code, from the branches, loops and checks around it.
//!
//! Inside `for i in 0..n.min(m)`, the analysis knows that `i < min(n, m)`. From that it proves `i < n`, and also
//! `i / 2 < m`. Proofs are about the order of `u64`s, since that is what a bounds check asks.

use rustc_hash::FxHashMap;

use super::Interval;
use crate::{Def, Module, Pure, Scalar, Value};

/// How many steps a proof may chain. It bounds the time of each proof, at some loss of reach.
const DEPTH: u32 = 4;
/// How many of the latest bounds on a value a proof chains through.
const BOUNDS: usize = 4;

/// Something that has been learnt about a value, noted so that it can be forgotten again.
enum Entry {
    Truth(Value),
    Bound(Value),
}

/// The known conditions, in the order in which they were learnt, so that leaving a region can forget its own.
#[derive(Default)]
pub(crate) struct Conditions {
    truths: FxHashMap<Value, bool>,
    /// The values that each `u64` does not exceed, and whether it is strictly below each of them.
    bounds: FxHashMap<Value, Vec<(Value, bool)>>,
    log: Vec<Entry>,
}

impl Conditions {
    /// Returns the current position in the log, to pass to [`Conditions::forget`] later.
    pub fn mark(&self) -> usize {
        self.log.len()
    }

    /// Forgets everything that was learnt since `mark`.
    pub fn forget(&mut self, mark: usize) {
        for entry in self.log.drain(mark..) {
            match entry {
                Entry::Truth(value) => drop(self.truths.remove(&value)),
                Entry::Bound(value) => drop(self.bounds.get_mut(&value).and_then(Vec::pop)),
            }
        }
    }

    /// Notes that `condition` is `truth`, but nothing that follows from it. Returns whether that is news.
    pub fn learn_only(&mut self, condition: Value, truth: bool) -> bool {
        let is_new = !self.truths.contains_key(&condition);
        if is_new {
            self.truths.insert(condition, truth);
            self.log.push(Entry::Truth(condition));
        }
        is_new
    }

    /// Notes that `condition` is `truth`, and what follows from that.
    pub fn learn(&mut self, module: &Module, condition: Value, truth: bool) {
        if module.as_const(condition).is_some() || !self.learn_only(condition, truth) {
            return;
        }
        let Def::Pure(op, args) = module.def(condition) else { return };
        match (op, truth) {
            (Pure::Not, _) => self.learn(module, args[0], !truth),
            (Pure::And, true) | (Pure::Or, false) => args.iter().for_each(|&part| self.learn(module, part, truth)),
            (Pure::Lt | Pure::Le, true) => self.learn_order(module, args[0], args[1], *op == Pure::Lt),
            (Pure::Lt | Pure::Le, false) => self.learn_order(module, args[1], args[0], *op == Pure::Le),
            _ => {}
        }
    }

    /// Notes that `a < b`, or that `a <= b` unless `strict`.
    pub fn learn_order(&mut self, module: &Module, a: Value, b: Value, strict: bool) {
        if module.ty(a) == Scalar::U64 {
            self.bounds.entry(a).or_default().push((b, strict));
            self.log.push(Entry::Bound(a));
        }
    }

    /// Returns what `condition` is known to be here, without looking at its operands.
    pub fn truth(&self, condition: Value) -> Option<bool> {
        self.truths.get(&condition).copied()
    }

    /// Returns what `condition` is certain to be here, if that can be proved.
    pub fn decide(&self, module: &Module, condition: Value) -> Option<bool> {
        let proved = || match module.def(condition) {
            Def::Pure(op @ (Pure::Lt | Pure::Le), args) if module.ty(args[0]) == Scalar::U64 => {
                let strict = *op == Pure::Lt;
                let holds = self.proves_order(module, args[0], args[1], strict);
                (holds || self.proves_order(module, args[1], args[0], !strict)).then_some(holds)
            }
            _ => None,
        };
        self.truth(condition).or_else(proved)
    }

    /// Returns whether `a < b`, or `a <= b` unless `strict`, is certain for two `u64`s.
    pub fn proves_order(&self, module: &Module, a: Value, b: Value, strict: bool) -> bool {
        // A fact that was stated in just this form counts however long ago that was.
        let is_stated = self.bounds.get(&a).into_iter().flatten().any(|&(bound, gap)| bound == b && (gap || !strict));
        is_stated || self.is_ordered(module, a, b, strict, DEPTH)
    }

    fn latest_bounds(&self, value: Value) -> impl Iterator<Item = (Value, bool)> {
        self.bounds.get(&value).into_iter().flatten().rev().take(BOUNDS).copied()
    }

    /// Tries to prove `a < b`, or `a <= b` unless `strict`, in at most `depth` steps.
    fn is_ordered(&self, module: &Module, a: Value, b: Value, strict: bool, depth: u32) -> bool {
        let is_at_most = |most: u64, limit: u64| most < limit || (most == limit && !strict);
        let by_constants = match module.as_bits(b) {
            Some(limit) => is_at_most(module.as_bits(a).unwrap_or_else(|| self.upper_bound(module, a, depth)), limit),
            None => module.as_bits(a).is_some_and(|most| is_at_most(most, 0)),
        };
        if by_constants || (a == b && !strict) {
            return true;
        }
        let Some(depth) = depth.checked_sub(1) else { return false };
        let is_below = |value| self.is_ordered(module, value, b, strict, depth);
        self.latest_bounds(a).any(|(bound, gap)| self.is_ordered(module, bound, b, strict && !gap, depth))
            || match module.def(a) {
                Def::Pure(Pure::Min | Pure::And, args) => is_below(args[0]) || is_below(args[1]),
                Def::Pure(Pure::Div | Pure::Rem | Pure::Shr, args) => is_below(args[0]),
                Def::Pure(Pure::Sub, args) => {
                    self.is_ordered(module, args[1], args[0], false, depth) && is_below(args[0])
                }
                _ => false,
            }
    }

    /// Returns a number that a `u64` does not exceed.
    fn upper_bound(&self, module: &Module, value: Value, depth: u32) -> u64 {
        let interval = self.interval(module, value, depth);
        if interval.is_natural() { interval.1.cast_unsigned() } else { u64::MAX }
    }

    fn interval(&self, module: &Module, value: Value, depth: u32) -> Interval {
        Interval::of_value(module, value, depth, &|value, depth| {
            let stated = self.latest_bounds(value).filter(|_| depth > 0).map(|(bound, strict)| {
                match self.interval(module, bound, depth - 1) {
                    bound if strict => bound.below(),
                    Interval(0.., most) => Interval(0, most),
                    _ => Interval::ANY,
                }
            });
            stated.fold(Interval::ANY, Interval::intersection)
        })
    }
}
