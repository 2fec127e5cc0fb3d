//! Builds collectives for the CPU, as loops over the buffers that hold a value for each thread.

use super::{identity, operation};
use crate::builder::Builder;
use crate::schedule::threads::{range, rows};
use crate::{Buffer, Collective, CollectiveKind as Kind, Pure, Rmw, Scalar, Scope, Value};

/// The most floats that are added one after another. NumPy has the same limit.
const SUMMED_IN_TURN: u64 = 16;

/// The threads of one block.
pub struct Block {
    /// How many threads a whole block has.
    pub dim: u64,
    /// How many threads have an iteration.
    pub live: Value,
    /// Whether SIMD lanes run across the threads.
    pub in_lanes: bool,
    /// How many running totals a reduction over the block keeps. This does not depend on what the lanes run across.
    pub totals: u64,
}

impl Block {
    /// Builds a collective, which may change its `operands`. It returns the results if they are
    /// uniform, and otherwise leaves them in `results`.
    pub fn run(&self, b: &mut Builder, collective: Collective, operands: &[Buffer], results: &[Buffer]) -> Vec<Value> {
        let kind = collective.kind;
        if collective.is_uniform() {
            let each = |&from| if kind == Kind::First { b.load(from, &[b.zero]) } else { self.total(b, kind, from) };
            return operands.iter().map(each).collect();
        }
        for (&from, &to) in operands.iter().zip(results) {
            match (collective.scope, kind) {
                (Scope::Subgroup(width), Kind::Shuffle) => self.shuffle(b, from, operands[results.len()], to, width),
                (Scope::Subgroup(width), _) => self.subgroup_totals(b, kind, from, to, width),
                _ => self.scan(b, from, to, kind == Kind::Scan { inclusive: true }),
            }
        }
        Vec::new()
    }

    /// Gives each thread the value of the lane that it names in `lanes`, or zero if that lane is missing.
    fn shuffle(&self, b: &mut Builder, from: Buffer, lanes: Buffer, to: Buffer, width: u32) {
        range(b, self.in_lanes, b.zero, self.live, |b, thread| {
            let first = b.with(Pure::And, thread, -i128::from(width));
            let lane = b.load(lanes, &[thread]);
            let lane = b.cast(lane, Scalar::U64);
            let source = b.add(first, lane);
            let exists = b.lt(source, self.live);
            let source = b.select(exists, source, thread);
            let value = b.load(from, &[source]);
            let zero = b.zeros(&b.types(&[value]))[0];
            let value = b.select(exists, value, zero);
            b.store(to, &[thread], value);
        });
    }

    /// Gives each thread the reduction or the ballot of its subgroup.
    fn subgroup_totals(&self, b: &mut Builder, kind: Kind, from: Buffer, to: Buffer, width: u32) {
        let ty = b.buffer(to).ty;
        rows(b, self.live, width.into(), 0, |b, [_, first, len]| {
            let total = fold(b, operation(kind, ty), ty, len, |b, lane| {
                let thread = b.add(first, lane);
                let value = b.load(from, &[thread]);
                if kind != Kind::Ballot {
                    return value;
                }
                let bit = b.cast(value, ty);
                b.pure(Pure::Shl, &[bit, lane])
            });
            range(b, self.in_lanes, b.zero, len, |b, lane| {
                let thread = b.add(first, lane);
                b.store(to, &[thread], total);
            });
        });
    }

    /// Returns the reduction of `from` over the block. It sees the threads as rows of `totals`, and combines every row
    /// into the first, which SIMD lanes can do. It then reduces that row.
    fn total(&self, b: &mut Builder, kind: Kind, from: Buffer) -> Value {
        let ty = b.buffer(from).ty;
        let op = operation(kind, ty);
        let combine_row = |b: &mut Builder, first: Value, len: Value| {
            range(b, self.in_lanes, b.zero, len, |b, column| {
                let thread = b.add(first, column);
                let value = b.load(from, &[thread]);
                b.modify(from, &[column], op, value);
            });
        };
        // A long chain of additions would lose digits, so the upper half of a large block joins the lower half first.
        let mut live = self.live;
        let mut span = self.dim.next_power_of_two();
        while op == Rmw::Add && ty.is_float() && span > SUMMED_IN_TURN * self.totals {
            span /= 2;
            let lower = b.with(Pure::Min, live, span);
            let upper = b.sub(live, lower);
            combine_row(b, lower, upper);
            live = lower;
        }
        rows(b, live, self.totals, 1, |b, [_, first, len]| combine_row(b, first, len));
        let len = b.with(Pure::Min, live, self.totals);
        fold(b, op, ty, len, |b, column| b.load(from, &[column]))
    }

    fn scan(&self, b: &mut Builder, from: Buffer, to: Buffer, inclusive: bool) {
        let nothing = identity(b, Rmw::Add, b.buffer(from).ty);
        b.for_loop(self.live, &[nothing], |b, thread, earlier| {
            let value = b.load(from, &[thread]);
            let sum = b.add(earlier[0], value);
            b.store(to, &[thread], if inclusive { sum } else { earlier[0] });
            vec![sum]
        });
    }
}

/// Builds a serial loop that combines `count` items by `op`, and returns the total.
fn fold(b: &mut Builder, op: Rmw, ty: Scalar, count: Value, item: impl FnOnce(&mut Builder, Value) -> Value) -> Value {
    let nothing = identity(b, op, ty);
    b.for_loop(count, &[nothing], |b, k, total| {
        let item = item(b, k);
        vec![b.combine(op, total[0], item)]
    })[0]
}
