//! What is known at a point of a region: the pure operations already computed, the conditions that
//! hold, and from those the order of indices.

use rustc_hash::FxHashMap;

use super::Builder;
use crate::{Def, Pure, Scalar, Value};

/// How many steps a proof may chain. It bounds the time of each, at some loss of reach.
const DEPTH: u32 = 4;
/// How many of the latest bounds on a value a proof chains through.
const BOUNDS: usize = 4;

enum Entry {
    Computed(Def),
    Truth(Value),
    Bound(Value),
}

/// Facts in the order in which they were learnt, so that leaving a region can forget its own.
#[derive(Default)]
pub(super) struct Facts {
    computed: FxHashMap<Def, Value>,
    truths: FxHashMap<Value, bool>,
    /// The values that a `u64` does not exceed, and whether it is strictly below each.
    bounds: FxHashMap<Value, Vec<(Value, bool)>>,
    log: Vec<Entry>,
}

impl Facts {
    pub fn mark(&self) -> usize {
        self.log.len()
    }

    pub fn forget(&mut self, mark: usize) {
        for entry in self.log.drain(mark..) {
            match entry {
                Entry::Computed(def) => drop(self.computed.remove(&def)),
                Entry::Truth(value) => drop(self.truths.remove(&value)),
                Entry::Bound(value) => drop(self.bounds.get_mut(&value).and_then(Vec::pop)),
            }
        }
    }

    pub fn computed(&self, def: &Def) -> Option<Value> {
        self.computed.get(def).copied()
    }

    pub fn remember(&mut self, def: Def, value: Value) {
        self.computed.insert(def.clone(), value);
        self.log.push(Entry::Computed(def));
    }

    pub fn truth(&self, condition: Value) -> Option<bool> {
        self.truths.get(&condition).copied()
    }

    pub fn set_truth(&mut self, condition: Value, truth: bool) {
        if self.truth(condition).is_none() {
            self.truths.insert(condition, truth);
            self.log.push(Entry::Truth(condition));
        }
    }

    /// Whether just this order has been learnt, however long ago.
    fn states(&self, a: Value, b: Value, strict: bool) -> bool {
        self.bounds.get(&a).into_iter().flatten().any(|&(bound, gap)| bound == b && (gap || !strict))
    }

    fn bounds(&self, value: Value) -> impl Iterator<Item = (Value, bool)> {
        self.bounds.get(&value).into_iter().flatten().rev().take(BOUNDS).copied()
    }
}

impl Builder<'_> {
    /// Notes that `condition` is `truth` for the rest of the open region.
    pub fn learn(&mut self, condition: Value, truth: bool) {
        if !self.is_reachable() || self.as_const(condition).is_some() || self.facts.truth(condition).is_some() {
            return;
        }
        self.facts.set_truth(condition, truth);
        let Def::Pure(op, args) = self.def(condition).clone() else { return };
        match (op, truth) {
            (Pure::Not, _) => self.learn(args[0], !truth),
            (Pure::And, true) | (Pure::Or, false) => args.iter().for_each(|&part| self.learn(part, truth)),
            (Pure::Lt | Pure::Le, true) => self.learn_order(args[0], args[1], op == Pure::Lt),
            (Pure::Lt | Pure::Le, false) => self.learn_order(args[1], args[0], op == Pure::Le),
            _ => {}
        }
    }

    /// Notes that `a < b`, or `a <= b` unless `strict`.
    pub fn learn_order(&mut self, a: Value, b: Value, strict: bool) {
        if self.use_ranges && self.ty(a) == Scalar::U64 {
            self.facts.bounds.entry(a).or_default().push((b, strict));
            self.facts.log.push(Entry::Bound(a));
        }
    }

    /// Whether `a < b`, or `a <= b` unless `strict`, is certain for two `u64`s.
    pub(super) fn proves_order(&self, a: Value, b: Value, strict: bool) -> bool {
        self.facts.states(a, b, strict) || self.ordered(a, b, strict, DEPTH)
    }

    fn ordered(&self, a: Value, b: Value, strict: bool, depth: u32) -> bool {
        if a == b && !strict {
            return true;
        }
        let most = self.upper_bound(a, depth);
        let least = self.as_bits(b).unwrap_or(0);
        if most < least || (most == least && !strict) {
            return true;
        }
        let Some(depth) = depth.checked_sub(1) else { return false };
        let below = |value| self.ordered(value, b, strict, depth);
        self.facts.bounds(a).any(|(bound, gap)| self.ordered(bound, b, strict && !gap, depth))
            || match self.def(a) {
                Def::Pure(Pure::Min | Pure::And, args) => below(args[0]) || below(args[1]),
                Def::Pure(Pure::Div | Pure::Rem | Pure::Shr, args) => below(args[0]),
                Def::Pure(Pure::Sub, args) => self.ordered(args[1], args[0], false, depth) && below(args[0]),
                _ => false,
            }
    }

    /// A number that an unsigned value does not exceed.
    fn upper_bound(&self, value: Value, depth: u32) -> u64 {
        let limit = self.ty(value).max_value() as u64;
        if let Some(bits) = self.as_bits(value) {
            return bits;
        }
        let Some(depth) = depth.checked_sub(1) else { return limit };
        let of = |value| self.upper_bound(value, depth);
        let divisor = |value| self.as_bits(value).filter(|&divisor| divisor > 0);
        let computed = match self.def(value) {
            Def::Pure(op, args) => match op {
                Pure::Add => of(args[0]).checked_add(of(args[1])),
                Pure::Mul => of(args[0]).checked_mul(of(args[1])),
                Pure::Min | Pure::And => Some(of(args[0]).min(of(args[1]))),
                Pure::Div => Some(of(args[0]) / divisor(args[1]).unwrap_or(1)),
                Pure::Rem => divisor(args[1]).map(|divisor| divisor - 1),
                Pure::Select => Some(of(args[1]).max(of(args[2]))),
                Pure::Cast(_) if !self.ty(args[0]).is_signed() && !self.ty(args[0]).is_float() => Some(of(args[0])),
                _ => None,
            },
            _ => None,
        };
        let stated = self.facts.bounds(value).map(|(bound, strict)| of(bound).saturating_sub(strict.into()));
        stated.chain(computed).fold(limit, u64::min)
    }
}
