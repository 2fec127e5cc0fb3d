//! Makes a `for` of a `while` that steps an integer towards a bound.
//!
//! ```text
//! let mut i = n;                      for k in 0..n {
//! while i > 0 {                           let i = n - k;
//!     i -= 1;                  →          x[i - 1] = ..
//!     x[i] = ..                       }
//! }
//! ```
//!
//! The later passes know far more about a `for`. They move its checks out, align its lanes, and share it among a subgroup.
//!
//! The count is the number of times that the comparison holds, provided that the integer cannot wrap around on its way past
//! the bound. Any other way out of the loop stays as it is.

use std::cell::LazyCell;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Outcome;
use crate::analysis::{Interval, Ranges};
use crate::builder::{Builder, Rewrite};
use crate::{Def, Exit, KernelIr, Label, Module, Op, Pure, Region, Scalar, Stmt, Value};

/// How many operations deep a step or a condition is followed.
const DEPTH: u32 = 8;

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    if !kernel.body.any(&|stmt| matches!(stmt.op, Op::Loop)) {
        return Ok(None);
    }
    let search = Search::new(kernel);
    let ranges = LazyCell::new(|| Ranges::new(kernel));
    let mut counted = FxHashMap::default();
    kernel.body.walk(&mut |stmt| {
        let counter = Some(stmt).filter(|stmt| matches!(stmt.op, Op::Loop)).and_then(|stmt| search.counter(stmt));
        let counter = counter.filter(|own| !own.can_wrap(kernel.module.ty(own.bound), || ranges.of(own.bound)));
        counted.extend(counter.map(|counter| (std::ptr::from_ref(stmt), counter)));
    });
    drop(ranges);
    Ok((!counted.is_empty()).then(|| kernel.rewritten(&mut Count { counted, answers: FxHashMap::default() })))
}

/// How a loop's counter must compare with its bound for the loop to go on.
#[derive(Clone, Copy, PartialEq)]
enum Test {
    Before,
    NotPast,
    Unequal,
}

/// The carried integer that ends a loop.
struct Counter {
    /// Its position among the carried values.
    position: usize,
    step: i128,
    test: Test,
    bound: Value,
    /// The comparison, and what it gives while the loop goes on.
    comparison: Value,
    goes_on: bool,
    /// The number of statements up to and including the `if` that leaves the loop.
    header: usize,
}

impl Counter {
    /// Returns whether the last step could leave the range of `ty`, given the range of the bound.
    fn can_wrap(&self, ty: Scalar, bound: impl FnOnce() -> Interval) -> bool {
        let overshoot = self.step.abs() - i128::from(self.test != Test::NotPast);
        match (self.test, overshoot) {
            (_, 0) => false,
            (Test::Unequal, _) => true,
            _ => {
                let Interval(least, most) = bound();
                let [least, most] = [least, most].map(i128::from);
                // The interval of a `u64` that may be huge starts below 0.
                let is_known = ty.min_value() <= least;
                !is_known
                    || if self.step > 0 {
                        most + overshoot > ty.max_value()
                    } else {
                        least - overshoot < ty.min_value()
                    }
            }
        }
    }
}

struct Search<'k> {
    module: &'k Module,
    /// The values that can become each result of a block or an `if`.
    sources: FxHashMap<Value, Vec<Value>>,
}

impl<'k> Search<'k> {
    fn new(kernel: &'k KernelIr) -> Self {
        let mut sources: FxHashMap<Value, Vec<Value>> = FxHashMap::default();
        let mut blocks: FxHashMap<Label, &[Value]> = FxHashMap::default();
        kernel.body.walk(&mut |stmt| {
            if let Op::Block(label) = stmt.op {
                blocks.insert(label, &stmt.results);
            }
            for region in &stmt.regions {
                let results = match region.exit {
                    Exit::Break(label, _) => blocks[&label],
                    _ if matches!(stmt.op, Op::Block(_) | Op::If) => &stmt.results,
                    _ => continue,
                };
                results
                    .iter()
                    .zip(region.exit.values())
                    .for_each(|(&to, &from)| sources.entry(to).or_default().push(from));
            }
        });
        Self { module: &kernel.module, sources }
    }

    /// Returns the constant by which `value` exceeds `start`, if there is one.
    fn distance(&self, value: Value, start: Value, depth: u32) -> Option<i128> {
        let further = |value| self.distance(value, start, depth.checked_sub(1)?);
        match self.module.def(value) {
            _ if value == start => Some(0),
            Def::Pure(Pure::Add, args) => Some(further(args[0])? + self.module.as_const(args[1])?.as_int()),
            Def::Pure(Pure::Sub, args) => Some(further(args[0])? - self.module.as_const(args[1])?.as_int()),
            _ => {
                let (&first, others) = self.sources.get(&value)?.split_first()?;
                further(first).filter(|&own| others.iter().all(|&other| other == first || further(other) == Some(own)))
            }
        }
    }

    /// Returns the counter of a `loop`, if it has one.
    fn counter(&self, stmt: &Stmt) -> Option<Counter> {
        let body = &stmt.regions[0];
        let next = body.exit.yielded()?;
        let first = body.stmts.iter().position(|own| !matches!(own.op, Op::Pure(_)))?;
        let mut changing = FxHashSet::from_iter(body.params.iter().copied());
        for own in &body.stmts[..first] {
            changing.extend(own.args.iter().any(|arg| changing.contains(arg)).then_some(own.results[0]));
        }
        let (header, condition, holds) = self.exit(body, first)?;
        let mut conditions = Vec::new();
        self.implied(condition, holds, DEPTH, &mut conditions);
        conditions.into_iter().find_map(|(comparison, goes_on)| {
            let Def::Pure(op @ (Pure::Lt | Pure::Le | Pure::Eq | Pure::Ne), args) = self.module.def(comparison) else {
                return None;
            };
            let side = args.iter().position(|arg| body.params.contains(arg))?;
            let position = body.params.iter().position(|&param| param == args[side])?;
            let bound =
                Some(args[1 - side]).filter(|bound| !changing.contains(bound) && self.module.ty(*bound).is_int())?;
            let step =
                self.distance(next[position], args[side], DEPTH).filter(|step| (1..1 << 16).contains(&step.abs()))?;
            let test = match (op, goes_on) {
                (Pure::Ne, true) | (Pure::Eq, false) => Test::Unequal,
                (Pure::Eq | Pure::Ne, _) => return None,
                // The counter must step towards the bound.
                _ if ((side == 0) == goes_on) != (step > 0) => return None,
                _ if (*op == Pure::Lt) == goes_on => Test::Before,
                _ => Test::NotPast,
            };
            Some(Counter { position, step, test, bound, comparison, goes_on, header })
        })
    }

    /// Looks at the `first` statement of a loop's `body` that is not pure. It returns the length of the header, and a condition
    /// with what it must give for the loop to go on. The condition is computed before that statement.
    fn exit(&self, body: &Region, first: usize) -> Option<(usize, Value, bool)> {
        let leaves = |arm: &Region| {
            matches!(arm.exit, Exit::Break(..)) && arm.stmts.iter().all(|own| matches!(own.op, Op::Pure(_)))
        };
        let branch = Some(&body.stmts[first]).filter(|own| matches!(own.op, Op::If))?;
        if let Some(arm) = branch.regions.iter().position(leaves) {
            return Some((first + 1, branch.args[0], arm == 1));
        }
        // This is `a && b`, where `b` has a load or a check.
        let otherwise = &branch.regions[1];
        let second = body.stmts.get(first + 1).filter(|own| matches!(own.op, Op::If) && leaves(&own.regions[1]))?;
        let is_and = otherwise.stmts.is_empty()
            && branch.results[..] == second.args[..]
            && otherwise.exit.yielded().is_some_and(|values| self.module.as_bits(values[0]) == Some(0));
        is_and.then_some((first + 2, branch.args[0], true))
    }

    /// Adds to `found` the conditions that are known if `condition` gives `holds`, each with what it gives.
    fn implied(&self, condition: Value, holds: bool, depth: u32, found: &mut Vec<(Value, bool)>) {
        match (self.module.def(condition), holds, depth) {
            (Def::Pure(Pure::Not, args), _, 1..) => self.implied(args[0], !holds, depth - 1, found),
            (Def::Pure(Pure::And, args), true, 1..) | (Def::Pure(Pure::Or, args), false, 1..) => {
                args.iter().for_each(|&arg| self.implied(arg, holds, depth - 1, found));
            }
            _ => found.push((condition, holds)),
        }
    }
}

struct Count {
    counted: FxHashMap<*const Stmt, Counter>,
    /// The comparisons whose results are known in the code that is being built.
    answers: FxHashMap<Value, bool>,
}

/// Returns how many steps a `counter` takes from `start` before its test fails.
fn count(b: &mut Builder, counter: &Counter, start: Value, bound: Value) -> Value {
    let [low, high] = if counter.step > 0 { [start, bound] } else { [bound, start] };
    let distance = b.sub(high, low);
    let distance = b.cast(distance, b.ty(start).unsigned());
    let distance = b.cast(distance, Scalar::U64);
    let step = b.constant(counter.step.unsigned_abs() as u64);
    let (runs, count) = match counter.test {
        Test::Unequal => return distance,
        Test::Before if counter.step.abs() == 1 => (b.lt(low, high), distance),
        Test::Before => (b.lt(low, high), b.div_ceil(distance, step)),
        Test::NotPast => {
            let further = b.div(distance, step);
            (b.le(low, high), b.with(Pure::Add, further, 1))
        }
    };
    b.select(runs, count, b.zero)
}

impl Rewrite for Count {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        if let Some(&answer) = stmt.results.first().and_then(|result| self.answers.get(result)) {
            let comparison = b.copy_stmt(self, stmt, args)[0];
            let fact = if answer { comparison } else { b.not(comparison) };
            b.assume(fact);
            return vec![b.constant(answer)];
        }
        let Some(counter) = self.counted.remove(&std::ptr::from_ref(stmt)) else {
            return b.copy_stmt(self, stmt, args);
        };
        let body = &stmt.regions[0];
        let header = &body.stmts[..counter.header];
        b.replace(&body.params, args);
        b.inline_stmts(&mut (), &header[..header.iter().take_while(|own| matches!(own.op, Op::Pure(_))).count()]);
        b.loc = stmt.loc;
        let mut others = args.to_vec();
        let start = others.remove(counter.position);
        let count = count(b, &counter, start, b.new_value(counter.bound));
        let params = |b: &mut Builder, steps: Value, others: &[Value]| {
            let steps = b.cast(steps, b.ty(start));
            let distance = b.with(Pure::Mul, steps, counter.step);
            let mut all = others.to_vec();
            all.insert(counter.position, b.add(start, distance));
            all
        };
        self.answers.insert(counter.comparison, counter.goes_on);
        let others = b.for_loop(count, &others, |b, steps, others| {
            let params = params(b, steps, others);
            let mut next = b.inline(self, body, &params);
            if b.is_reachable() {
                next.remove(counter.position);
            }
            next
        });
        if !b.is_reachable() {
            return Vec::new();
        }
        // The header runs once more, and leaves the loop.
        self.answers.insert(counter.comparison, !counter.goes_on);
        let params = params(b, count, &others);
        b.replace(&body.params, &params);
        b.inline_stmts(self, header);
        b.stop();
        Vec::new()
    }
}
