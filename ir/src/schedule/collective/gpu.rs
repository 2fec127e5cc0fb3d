//! Builds collectives for a GPU. A subgroup uses only shuffles and votes. A block first combines within each subgroup,
//! and then combines the subgroups' totals through scratch memory.

use super::subgroup::{Subgroup, from_bits, shuffle, to_bits};
use super::{identity, operation};
use crate::builder::Builder;
use crate::{Buffer, Collective, CollectiveKind as Kind, Op, Pure, Rmw, Scalar, Scope, Value};

/// The most totals that each thread loads for itself, rather than sharing the work with its subgroup.
const LOADED: u64 = 8;

/// A thread of a block that is launched with whole subgroups.
pub struct Member {
    pub thread: Value,
    /// Whether the thread has an iteration.
    pub present: Value,
    /// The number of lanes in a subgroup.
    pub width: u32,
    /// The number of subgroups in the block.
    pub subgroups: u64,
}

impl Member {
    /// Builds a collective, and returns its results. `barrier` must build a barrier at which the block learns of
    /// faults.
    pub fn run(
        &self,
        b: &mut Builder,
        collective: Collective,
        args: &[Value],
        mut barrier: impl FnMut(&mut Builder),
    ) -> Vec<Value> {
        let kind = collective.kind;
        let Scope::Block(scratch) = collective.scope else { return self.in_subgroup(b, kind, args) };
        if args.is_empty() {
            barrier(b);
        }
        let words = if kind == Kind::First { 1 } else { self.subgroups };
        let batches = args.chunks((b.buffer(scratch).scalar_count() / words) as usize);
        let batch = |values: &[Value]| {
            let starts = (0..).map(|k| k * words);
            let own: Vec<Value> = values
                .iter()
                .zip(starts.clone())
                .map(|(&value, at)| self.publish(b, kind, value, scratch, at))
                .collect();
            barrier(b);
            let results: Vec<Value> =
                own.iter().zip(starts).map(|(&own, at)| self.gather(b, kind, own, scratch, at)).collect();
            // Scratch is free again. Nothing can have faulted since the last barrier.
            b.effect(Op::Barrier, &[]);
            results
        };
        batches.flat_map(batch).collect()
    }

    fn subgroup(&self, b: &mut Builder) -> Subgroup {
        Subgroup { lane: b.with(Pure::Rem, self.thread, self.width), width: self.width }
    }

    /// Returns `value`, or the identity of `op` in a missing thread.
    fn contribution(&self, b: &mut Builder, op: Rmw, value: Value) -> Value {
        let nothing = identity(b, op, b.ty(value));
        b.select(self.present, value, nothing)
    }

    fn reduce(&self, b: &mut Builder, kind: Kind, value: Value) -> Value {
        let op = operation(kind, b.ty(value));
        let own = self.contribution(b, op, value);
        self.subgroup(b).reduce(b, op, own)
    }

    fn in_subgroup(&self, b: &mut Builder, kind: Kind, args: &[Value]) -> Vec<Value> {
        match (kind, args) {
            (Kind::Shuffle, [values @ .., lane]) => {
                let from_lane = |&value: &Value| {
                    let zero = b.zeros(&b.types(&[value]))[0];
                    let own = b.select(self.present, value, zero);
                    shuffle(b, own, *lane)
                };
                values.iter().map(from_lane).collect()
            }
            (Kind::Ballot, &[condition]) => {
                let vote = b.and(condition, self.present);
                vec![b.value(Op::Ballot, &[vote], Scalar::U64)]
            }
            _ => args.iter().map(|&value| self.reduce(b, kind, value)).collect(),
        }
    }

    /// Leaves the subgroup's total in scratch, and returns the thread's result within the subgroup.
    fn publish(&self, b: &mut Builder, kind: Kind, value: Value, scratch: Buffer, start: u64) -> Value {
        let subgroup = self.subgroup(b);
        let (total, own, leads) = match kind {
            Kind::First => (value, value, b.with(Pure::Eq, self.thread, 0)),
            Kind::Scan { inclusive } => {
                let addend = self.contribution(b, Rmw::Add, value);
                let sum = subgroup.scan(b, addend);
                let own = if inclusive { sum } else { subgroup.addend_below(b, sum, 1) };
                (sum, own, b.with(Pure::Eq, subgroup.lane, self.width - 1))
            }
            _ => {
                let total = self.reduce(b, kind, value);
                (total, total, b.with(Pure::Eq, subgroup.lane, 0))
            }
        };
        let number = b.with(Pure::Div, self.thread, self.width);
        let bits = to_bits(b, total);
        let at = b.with(Pure::Add, number, start);
        let word = b.cast(bits, Scalar::U64);
        b.when(leads, |b| b.store(scratch, &[at], word));
        own
    }

    /// Returns the thread's result, from its `own` result within the subgroup and the subgroups' totals in scratch.
    fn gather(&self, b: &mut Builder, kind: Kind, own: Value, scratch: Buffer, start: u64) -> Value {
        let ty = b.ty(own);
        let scans = matches!(kind, Kind::Scan { .. });
        let op = operation(kind, ty);
        let counted = if scans { b.with(Pure::Div, self.thread, self.width) } else { b.constant(self.subgroups) };
        let total_of = |b: &mut Builder, number: Value| {
            let within = b.with(Pure::Min, number, self.subgroups - 1);
            let at = b.with(Pure::Add, within, start);
            let word = b.load(scratch, &[at]);
            let counts = b.lt(number, counted);
            let total = from_bits(b, word, ty);
            let nothing = identity(b, op, ty);
            b.select(counts, total, nothing)
        };
        // A scan of floats adds the totals in turn. Each subgroup then starts from exactly the sum at which the
        // previous subgroup ends, so the scan cannot decrease from one subgroup to the next.
        let total = if kind == Kind::First || self.subgroups <= LOADED || (scans && ty.is_float()) {
            let first = total_of(b, b.zero);
            let others = if kind == Kind::First { 0..0 } else { 1..self.subgroups };
            others.fold(first, |total, number| {
                let number = b.constant(number);
                let next = total_of(b, number);
                b.combine(op, total, next)
            })
        } else {
            let subgroup = self.subgroup(b);
            let mut part = total_of(b, subgroup.lane);
            // Narrow subgroups can outnumber their own lanes.
            for first in (0..self.subgroups).step_by(self.width as usize).skip(1) {
                let number = b.with(Pure::Add, subgroup.lane, first);
                let next = total_of(b, number);
                part = b.combine(op, part, next);
            }
            let total = subgroup.reduce(b, op, part);
            // Lanes could differ in the bits of a NaN, or by reassociation.
            if ty.is_float() { shuffle(b, total, b.zero) } else { total }
        };
        if scans { b.add(total, own) } else { total }
    }
}
