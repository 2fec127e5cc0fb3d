//! Index-set splitting. It cuts a loop into *stretches*, in which nothing that depends on the index alone changes
//! course.
//!
//! Take `y[i] = if i > 0 { x[(i + 1) % n] } else { 0.0 }`. From `i = 1` to `n - 2`, the test for the border is always
//! true, `(i + 1) % n` just counts up, and both bounds checks pass. So that stretch runs a copy of the body that has
//! none of these, and needs no mask. The vector in which a stretch ends goes through the body as it is.
//!
//! The stretches are found at run time. Scalar code evaluates the body's index arithmetic for the first iteration, and
//! works out how far each comparison keeps its answer. A check that would fail ends the stretch, so the fault comes from
//! the body as it is.
//!
//! The scheduler marks the loops that are worth a second copy of their body with [`TailStrategy::Split`].

use rustc_hash::FxHashMap;

use super::Outcome;
use crate::builder::{Builder, Rewrite};
use crate::{KernelIr, Op, Pure, Region, Scalar, Stmt, TailStrategy, Value};

/// The least constant divisor whose stretches are long enough, in vectors.
const LEAST_PERIOD: u64 = 4;

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    let has_work = kernel.body.any(&|stmt| matches!(stmt.op, Op::Lanes(TailStrategy::Split)));
    Ok(has_work.then(|| kernel.rewritten(&mut Split { width: kernel.grid.width })))
}

struct Split {
    width: u32,
}

impl Rewrite for Split {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        let Op::Lanes(TailStrategy::Split) = stmt.op else { return b.copy_stmt(self, stmt, args) };
        split(b, self.width, [args[0], args[1]], &stmt.regions[0]);
        Vec::new()
    }
}

/// Builds a loop over `start..end`, a stretch at a time. `body` is a region of the old code.
fn split(b: &mut Builder, width: u32, [start, end]: [Value; 2], body: &Region) {
    let loc = b.loc;
    let one_stretch = |b: &mut Builder, first: Value| {
        let left = b.sub(end, first);
        let width = b.constant(u64::from(width));
        let mut stretch = Stretch::new(b, body, first, left, width);
        let spare = b.rem(stretch.len, width);
        let whole = b.sub(stretch.len, spare);
        let middle = b.add(first, whole);
        let middle = b.at_most(middle, end);
        b.loc = loc;
        b.lanes(TailStrategy::Exact, first, middle, |b, index| {
            stretch.steps = b.sub(index, first);
            b.inline(&mut stretch, body, &[index]);
        });
        // If the stretch is empty or ends inside a vector, the next vector goes through the body as it is.
        let none = b.eq(whole, b.zero);
        let left = b.sub(end, middle);
        let some = b.ne(spare, b.zero);
        let size = b.min(left, width);
        let cut = b.or(none, some);
        let size = b.select(cut, size, b.zero);
        let next = b.add(middle, size);
        let next = b.at_most(next, end);
        b.loc = loc;
        b.lanes(TailStrategy::Single, middle, next, |b, index| drop(b.inline(&mut (), body, &[index])));
        next
    };
    b.repeat_while(&[start], |b, first| b.lt(first[0], end), |b, first| vec![one_stretch(b, first[0])]);
}

/// How a value of the body changes within a stretch. Each variant holds the value in the stretch's first iteration.
#[derive(Clone, Copy)]
enum Evolution {
    /// It stays the same.
    Constant(Value),
    /// It goes up by 1 in each iteration, wrapping.
    Counting(Value),
}

/// One stretch of a loop, and what the body's values do in it.
struct Stretch {
    /// The values that the body defines, and the evolution of those that have one.
    evolutions: FxHashMap<Value, Option<Evolution>>,
    /// The number of iterations in the stretch, which may be 0.
    len: Value,
    width: Value,
    /// In the stretch's copy of the body, the number of iterations since the first.
    steps: Value,
}

impl Stretch {
    /// Builds the code that finds the stretch which starts at `first`.
    fn new(b: &mut Builder, body: &Region, first: Value, most: Value, width: Value) -> Self {
        let evolutions = FxHashMap::from_iter([(body.params[0], Some(Evolution::Counting(first)))]);
        let mut stretch = Self { evolutions, len: most, width, steps: b.zero };
        let always = b.constant(true);
        stretch.survey(b, body, always);
        stretch
    }

    /// Returns the evolution of `value`, if it has one. A value from outside the body is constant.
    fn evolution(&self, b: &Builder, value: Value) -> Option<Evolution> {
        self.evolutions.get(&value).copied().unwrap_or(Some(Evolution::Constant(b.new_value(value))))
    }

    /// Finds the evolutions of a region's values, and shortens the stretch so that they hold. `reached` is false at run
    /// time if the stretch cannot get to the region.
    fn survey(&mut self, b: &mut Builder, region: &Region, reached: Value) {
        for stmt in &region.stmts {
            let args: Option<Vec<Evolution>> = stmt.args.iter().map(|&arg| self.evolution(b, arg)).collect();
            let params = stmt.regions.iter().flat_map(|region| &region.params);
            self.evolutions.extend(params.chain(&stmt.results).map(|&value| (value, None)));
            match (&stmt.op, args, stmt.args.first().and_then(|&arg| self.evolution(b, arg))) {
                (&Op::Pure(op), Some(args), _) => {
                    let evolution = self.follow(b, op, &args, reached);
                    self.evolutions.insert(stmt.results[0], evolution);
                }
                (Op::Check(_), _, Some(Evolution::Constant(ok))) => self.require(b, reached, ok),
                (Op::If, _, Some(Evolution::Constant(condition))) => {
                    for (arm, taken) in stmt.regions.iter().zip([condition, b.not(condition)]) {
                        let reached = b.and(reached, taken);
                        self.survey(b, arm, reached);
                    }
                }
                _ => stmt.regions.iter().for_each(|region| self.survey(b, region, reached)),
            }
        }
    }

    /// Makes the stretch empty if the code is `reached` and `condition` does not hold.
    fn require(&mut self, b: &mut Builder, reached: Value, condition: Value) {
        let skipped = b.not(reached);
        let fine = b.or(skipped, condition);
        self.len = b.select(fine, self.len, b.zero);
    }

    /// Ends the stretch before a value that counts up from `from` reaches `to`.
    fn stop_at(&mut self, b: &mut Builder, from: Value, to: Value) {
        let distance = b.sub(to, from);
        let distance = b.cast(distance, b.ty(from).unsigned());
        let distance = b.cast(distance, Scalar::U64);
        self.len = b.min(self.len, distance);
    }

    /// Ends the stretch before the counting value `count` wraps.
    fn keep_order(&mut self, b: &mut Builder, count: Value) {
        let ty = b.ty(count);
        let last = b.int(ty, ty.max_value());
        self.stop_at(b, count, last);
    }

    /// Ends the stretch before the counting value `count` reaches `bound`, or before it wraps if it is already past.
    fn keep_side(&mut self, b: &mut Builder, count: Value, bound: Value) {
        let ty = b.ty(count);
        let before = b.le(count, bound);
        let last = b.int(ty, ty.max_value());
        let end = b.select(before, bound, last);
        self.stop_at(b, count, end);
    }

    /// Returns the evolution of `op`'s result, if it has one, and shortens the stretch so that the evolution holds.
    fn follow(&mut self, b: &mut Builder, op: Pure, args: &[Evolution], reached: Value) -> Option<Evolution> {
        use Evolution::{Constant, Counting};
        use Pure::*;
        let firsts: Vec<Value> = args.iter().map(|&(Constant(first) | Counting(first))| first).collect();
        // Float arithmetic is no index, so it is left where it is, for LLVM to move if that pays.
        if firsts.iter().any(|&first| b.ty(first).is_float()) {
            return None;
        }
        let ty = b.ty(firsts[firsts.len() - 1]);
        let result = b.pure(op, &firsts);
        match (op, args) {
            _ if args.iter().all(|arg| matches!(arg, Constant(_))) => return Some(Constant(result)),
            (Add | Sub, [Counting(_), Constant(_)]) | (Add, [Constant(_), Counting(_)]) => {}
            (Select, [Constant(_), Counting(_), Counting(_)]) => {}
            (Cast(to), &[Counting(count)]) if to.is_int() && to.bits() > ty.bits() => self.keep_order(b, count),
            (Cast(to), _) if to.is_int() => {}
            (Eq | Ne | Lt | Le, &[Counting(count), Constant(bound)] | &[Constant(bound), Counting(count)]) => {
                self.keep_side(b, count, bound);
                return Some(Constant(result));
            }
            (Eq | Ne | Lt | Le, _) => {
                firsts.iter().for_each(|&count| self.keep_order(b, count));
                return Some(Constant(result));
            }
            (Min | Max, &[Counting(count), Constant(bound)] | &[Constant(bound), Counting(count)]) => {
                let chosen = b.eq(result, count);
                self.keep_side(b, count, bound);
                self.require(b, reached, chosen);
            }
            (Select, &[Constant(chosen), Counting(_), Constant(_)]) => self.require(b, reached, chosen),
            (Select, &[Constant(other), Constant(_), Counting(_)]) => {
                let chosen = b.not(other);
                self.require(b, reached, chosen);
            }
            (Div | Rem, &[Counting(count), Constant(period)]) if self.is_long(b, period) => {
                let rest = b.rem(count, period);
                let zero = b.int(ty, 0);
                let natural = b.le(zero, count);
                let positive = b.lt(zero, period);
                let plain = b.and(natural, positive);
                self.require(b, reached, plain);
                self.keep_order(b, count);
                self.stop_at(b, rest, period);
                return Some(if op == Div { Constant(result) } else { Counting(result) });
            }
            _ => return None,
        }
        Some(Counting(result))
    }

    /// Returns whether a division by `period` gives stretches that are long enough. An unknown period is assumed to.
    fn is_long(&self, b: &Builder, period: Value) -> bool {
        b.as_bits(period).zip(b.as_bits(self.width)).is_none_or(|(period, width)| period >= LEAST_PERIOD * width)
    }
}

/// Builds the stretch's copy of the body.
impl Rewrite for Stretch {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        let subject = if let Op::Check(_) = stmt.op { stmt.args.first() } else { stmt.results.first() };
        match (&stmt.op, subject.and_then(|&value| self.evolution(b, value))) {
            (Op::Check(_), Some(Evolution::Constant(_))) => Vec::new(),
            (Op::Pure(_), Some(Evolution::Constant(first))) => vec![first],
            (Op::Pure(_), Some(Evolution::Counting(first))) => {
                let steps = b.cast(self.steps, b.ty(first));
                vec![b.add(first, steps)]
            }
            _ => b.copy_stmt(self, stmt, args),
        }
    }
}
