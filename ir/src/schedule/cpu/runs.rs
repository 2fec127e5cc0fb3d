//! Cuts a loop into *runs*: stretches in which nothing that depends on the index alone changes course.
//!
//! Within a run a bounds check always passes, a test for the border always gives the same answer, and
//! `(i + 1) % n` or `i as i32` just counts up. So a run has a copy of the body that is rid of those, and
//! needs no mask. The vector in which a run ends goes through the body as it is.

use rustc_hash::FxHashMap;

use crate::builder::{Builder, Rewrite};
use crate::schedule::threads::{in_lanes, repays_copy};
use crate::{Fill, Op, Pure, Region, Scalar, Stmt, Value};

/// The least constant divisor whose runs are long enough, in vectors.
const LEAST_PERIOD: u64 = 4;

/// A loop over `start..end` in lanes.
pub(super) fn lanes(b: &mut Builder, width: u32, start: Value, end: Value, body: impl FnOnce(&mut Builder, Value)) {
    let loc = b.loc;
    let index = b.open(&[Scalar::U64])[0];
    body(b, index);
    let body = b.close(&[]);
    b.loc = loc;
    if !repays_copy(b, &body) {
        return drop(b.add_stmt(Op::Lanes(Fill::Masked), &[start, end], vec![body], &[]));
    }
    let one_run = |b: &mut Builder, first: Value| {
        let left = b.sub(end, first);
        let width = b.constant(u64::from(width));
        let mut run = Run::new(b, &body, first, left, width);
        let spare = b.rem(run.len, width);
        let whole = b.sub(run.len, spare);
        let middle = b.add(first, whole);
        let middle = b.at_most(middle, end);
        b.loc = loc;
        in_lanes(b, Fill::Whole, first, middle, |b, index| {
            run.steps = b.sub(index, first);
            b.inline(&mut run, &body, &[index]);
        });
        let none = b.eq(whole, b.zero);
        let left = b.sub(end, middle);
        let some = b.ne(spare, b.zero);
        let size = b.min(left, width);
        let cut = b.or(none, some);
        let size = b.select(cut, size, b.zero);
        let next = b.add(middle, size);
        let next = b.at_most(next, end);
        b.loc = loc;
        in_lanes(b, Fill::Single, middle, next, |b, index| drop(b.inline(&mut (), &body, &[index])));
        next
    };
    b.repeat_while(&[start], |b, first| b.lt(first[0], end), |b, first| vec![one_run(b, first[0])]);
}

/// What a value of the body does in a run. Each holds the value in the run's first iteration.
#[derive(Clone, Copy)]
enum Course {
    Stays(Value),
    /// It goes up by 1 in each iteration, wrapping.
    Counts(Value),
}

struct Run {
    /// The values that the body defines, and the course of those that have one.
    courses: FxHashMap<Value, Option<Course>>,
    /// The iterations in the run, which may be 0.
    len: Value,
    width: Value,
    /// In the copy of the body, the iterations since the first.
    steps: Value,
}

impl Run {
    /// Builds the code that finds the run which starts at `first`.
    fn new(b: &mut Builder, body: &Region, first: Value, most: Value, width: Value) -> Self {
        let courses = FxHashMap::from_iter([(body.params[0], Some(Course::Counts(first)))]);
        let mut run = Self { courses, len: most, width, steps: b.zero };
        let always = b.constant(true);
        run.survey(b, body, always);
        run
    }

    fn course(&self, value: Value) -> Option<Course> {
        self.courses.get(&value).copied().unwrap_or(Some(Course::Stays(value)))
    }

    /// `reached` is false if the run cannot get to the region.
    fn survey(&mut self, b: &mut Builder, region: &Region, reached: Value) {
        for stmt in &region.stmts {
            let args: Option<Vec<Course>> = stmt.args.iter().map(|&arg| self.course(arg)).collect();
            let params = stmt.regions.iter().flat_map(|region| &region.params);
            self.courses.extend(params.chain(&stmt.results).map(|&value| (value, None)));
            match (&stmt.op, args, stmt.args.first().and_then(|&arg| self.course(arg))) {
                (&Op::Pure(op), Some(args), _) => {
                    let course = self.follow(b, op, &args, reached);
                    self.courses.insert(stmt.results[0], course);
                }
                (Op::Check(_), _, Some(Course::Stays(ok))) => self.require(b, reached, ok),
                (Op::If, _, Some(Course::Stays(condition))) => {
                    for (arm, taken) in stmt.regions.iter().zip([condition, b.not(condition)]) {
                        let reached = b.and(reached, taken);
                        self.survey(b, arm, reached);
                    }
                }
                _ => stmt.regions.iter().for_each(|region| self.survey(b, region, reached)),
            }
        }
    }

    /// There is no run unless `condition` holds, or it is not `reached`.
    fn require(&mut self, b: &mut Builder, reached: Value, condition: Value) {
        let skipped = b.not(reached);
        let fine = b.or(skipped, condition);
        self.len = b.select(fine, self.len, b.zero);
    }

    /// Ends the run before a count from `from` reaches `to`.
    fn stop_at(&mut self, b: &mut Builder, from: Value, to: Value) {
        let distance = b.sub(to, from);
        let distance = b.cast(distance, b.ty(from).unsigned());
        let distance = b.cast(distance, Scalar::U64);
        self.len = b.min(self.len, distance);
    }

    /// Ends the run before a count wraps.
    fn keep_order(&mut self, b: &mut Builder, count: Value) {
        let ty = b.ty(count);
        let last = b.int(ty, ty.max_value());
        self.stop_at(b, count, last);
    }

    /// Keeps a count on its side of `bound`.
    fn keep_side(&mut self, b: &mut Builder, count: Value, bound: Value) {
        let ty = b.ty(count);
        let before = b.le(count, bound);
        let last = b.int(ty, ty.max_value());
        let end = b.select(before, bound, last);
        self.stop_at(b, count, end);
    }

    fn follow(&mut self, b: &mut Builder, op: Pure, args: &[Course], reached: Value) -> Option<Course> {
        use Course::{Counts, Stays};
        use Pure::*;
        let firsts: Vec<Value> = args.iter().map(|&(Stays(first) | Counts(first))| first).collect();
        // What is not an index is left where it is, for LLVM to move if that pays.
        if firsts.iter().any(|&first| b.ty(first).is_float()) {
            return None;
        }
        let ty = b.ty(firsts[firsts.len() - 1]);
        let result = b.pure(op, &firsts);
        match (op, args) {
            _ if args.iter().all(|arg| matches!(arg, Stays(_))) => return Some(Stays(result)),
            (Add | Sub, [Counts(_), Stays(_)]) | (Add, [Stays(_), Counts(_)]) => {}
            (Select, [Stays(_), Counts(_), Counts(_)]) => {}
            (Cast(to), &[Counts(count)]) if to.is_int() && to.bits() > ty.bits() => self.keep_order(b, count),
            (Cast(to), _) if to.is_int() => {}
            (Eq | Ne | Lt | Le, &[Counts(count), Stays(bound)] | &[Stays(bound), Counts(count)]) => {
                self.keep_side(b, count, bound);
                return Some(Stays(result));
            }
            (Eq | Ne | Lt | Le, _) => {
                firsts.iter().for_each(|&count| self.keep_order(b, count));
                return Some(Stays(result));
            }
            (Min | Max, &[Counts(count), Stays(bound)] | &[Stays(bound), Counts(count)]) => {
                let chosen = b.eq(result, count);
                self.keep_side(b, count, bound);
                self.require(b, reached, chosen);
            }
            (Select, &[Stays(chosen), Counts(_), Stays(_)]) => self.require(b, reached, chosen),
            (Select, &[Stays(other), Stays(_), Counts(_)]) => {
                let chosen = b.not(other);
                self.require(b, reached, chosen);
            }
            (Div | Rem, &[Counts(count), Stays(period)]) if self.is_long(b, period) => {
                let rest = b.rem(count, period);
                let zero = b.int(ty, 0);
                let natural = b.le(zero, count);
                let positive = b.lt(zero, period);
                let plain = b.and(natural, positive);
                self.require(b, reached, plain);
                self.keep_order(b, count);
                self.stop_at(b, rest, period);
                return Some(if op == Div { Stays(result) } else { Counts(result) });
            }
            _ => return None,
        }
        Some(Counts(result))
    }

    fn is_long(&self, b: &Builder, period: Value) -> bool {
        b.as_bits(period).zip(b.as_bits(self.width)).is_none_or(|(period, width)| period >= LEAST_PERIOD * width)
    }
}

/// Builds the run's copy of the body.
impl Rewrite for Run {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        let subject = if let Op::Check(_) = stmt.op { stmt.args.first() } else { stmt.results.first() };
        match (&stmt.op, subject.and_then(|&value| self.course(value))) {
            (Op::Check(_), Some(Course::Stays(_))) => Vec::new(),
            (Op::Pure(_), Some(Course::Stays(first))) => vec![first],
            (Op::Pure(_), Some(Course::Counts(first))) => {
                let steps = b.cast(self.steps, b.ty(first));
                vec![b.add(first, steps)]
            }
            _ => b.copy_stmt(self, stmt, args),
        }
    }
}
