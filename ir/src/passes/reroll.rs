//! Loop rerolling. It makes a loop of a very long run of statements that repeat with other constants.
//!
//! ```text
//! %a = mul %x, 0.5; %b = add %a, 1.0          %y = for 5000, %x |%k, %old| {
//! %c = mul %b, 0.5; %d = add %c, 4.0     →        %a = mul %old, 0.5; %t = load @constants[%k]
//! .. and 4,998 more ..                            %b = add %a, %t; yield %b }
//! ```
//!
//! LLVM's time grows faster than the length of straight code, and a processor gains nothing from code that is longer
//! than its cache. Such runs come from `#[unroll]`, which has by now given the constants that the kernel needed. The
//! loop runs the same operations in the same order.
//!
//! A *round* is one copy of the statements that repeat. Each operand must come from its own round, from the round before
//! or from outside the run, or else be a constant. Only the last round's results may be used after the run.

use rustc_hash::FxHashMap;

use super::Outcome;
use crate::builder::{Builder, Rewrite};
use crate::{Const, KernelIr, Module, Op, Pure, Region, Scalar, Stmt, Storage, Value};

/// The fewest statements, and the fewest rounds, of a run that becomes a loop.
const LEAST_STMTS: usize = 512;
const LEAST_ROUNDS: usize = 64;
/// The most statements in a round.
const MAX_PERIOD: usize = 256;

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    let mut pass = Reroll::default();
    let mut search = |region: &Region| pass.search(&kernel.module, region);
    kernel.body.walk(&mut |stmt| stmt.regions.iter().for_each(&mut search));
    search(&kernel.body);
    Ok((!pass.runs.is_empty()).then(|| kernel.rewritten(&mut pass)))
}

/// Statements that repeat.
struct Run {
    /// The round before the loop's first, which stays as it is, and then the loop's rounds.
    stmts: Vec<Stmt>,
    period: usize,
}

#[derive(Default)]
struct Reroll {
    /// For each statement that a loop replaces, the run that it starts, if it starts one.
    runs: FxHashMap<*const Stmt, Option<Run>>,
}

/// The statements of a region, with where their results are defined and last used.
struct Code<'a> {
    module: &'a Module,
    stmts: &'a [Stmt],
    defined: FxHashMap<Value, usize>,
    last_use: FxHashMap<Value, usize>,
}

impl Code<'_> {
    /// Returns whether statement `at` does what the statement `period` before it does, but for constants.
    fn repeats(&self, at: usize, period: usize) -> bool {
        let [earlier, later] = [at - period, at].map(|position| &self.stmts[position]);
        let is_same_op = match (&earlier.op, &later.op) {
            (Op::Pure(a), Op::Pure(b)) => a == b,
            (Op::Load(a), Op::Load(b)) | (Op::Store(a), Op::Store(b)) => a == b,
            (Op::Check(a), Op::Check(b)) => a == b,
            _ => false,
        };
        let follows = |(&a, &b): (&Value, &Value)| match (self.defined.get(&a), self.defined.get(&b)) {
            _ if self.module.ty(a) != self.module.ty(b) => false,
            (Some(&first), Some(&second)) if a != b => second == first + period && at - second <= period,
            _ => a == b || (self.module.as_const(a).is_some() && self.module.as_const(b).is_some()),
        };
        is_same_op
            && earlier.args.len() == later.args.len()
            && earlier.args.iter().zip(&later.args).all(follows)
            && earlier.results.iter().all(|result| self.last_use.get(result).is_none_or(|&used| used <= at))
    }

    /// Returns how many statements from `start` on repeat the round before them, in whole rounds.
    fn repeated(&self, start: usize, period: usize) -> usize {
        (start..self.stmts.len()).take_while(|&at| self.repeats(at, period)).count() / period * period
    }
}

impl Reroll {
    fn search(&mut self, module: &Module, region: &Region) {
        let stmts = &region.stmts[..];
        if stmts.len() < LEAST_STMTS {
            return;
        }
        let mut code = Code { module, stmts, defined: FxHashMap::default(), last_use: FxHashMap::default() };
        for (at, stmt) in stmts.iter().enumerate() {
            code.defined.extend(stmt.results.iter().map(|&result| (result, at)));
            stmt.uses(&mut |value| _ = code.last_use.insert(value, at));
        }
        code.last_use.extend(region.exit.values().iter().map(|&value| (value, stmts.len())));

        // A run is long, so it is enough to look for one at some of the statements.
        let mut free = 0;
        for probe in (0..stmts.len()).step_by(LEAST_STMTS / 4) {
            let found = (1..=MAX_PERIOD.min(probe.saturating_sub(free))).find_map(|period| {
                let start = (free + period..=probe).rev().take_while(|&at| code.repeats(at, period)).last()?;
                let len = code.repeated(start, period);
                (len >= LEAST_STMTS.max(LEAST_ROUNDS * period)).then_some((start, len, period))
            });
            let Some((start, len, period)) = found else { continue };
            free = start + len;
            self.runs.extend(stmts[start..free].iter().map(|stmt| (std::ptr::from_ref(stmt), None)));
            self.runs.insert(&stmts[start], Some(Run { stmts: stmts[start - period..free].to_vec(), period }));
        }
    }
}

impl Rewrite for Reroll {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        match self.runs.get(&std::ptr::from_ref(stmt)) {
            None => return b.copy_stmt(self, stmt, args),
            Some(run) => run.iter().for_each(|run| run.build(b)),
        }
        b.new_values(&stmt.results)
    }
}

impl Run {
    /// Builds the loop. It carries all the results of a round, and dead-code elimination drops those that are not needed.
    fn build(&self, b: &mut Builder) {
        let rounds: Vec<&[Stmt]> = self.stmts.chunks(self.period).collect();
        let results = |round: &[Stmt]| round.iter().flat_map(|stmt| stmt.results.iter().copied()).collect::<Vec<_>>();
        let before = results(rounds[0]);
        let initial = b.new_values(&before);
        let count = b.constant(rounds.len() as u64 - 1);
        let last = b.for_loop(count, &initial, |b, counter, carried| {
            b.replace(&before, carried);
            for (position, stmt) in rounds[1].iter().enumerate() {
                b.loc = stmt.loc;
                let operand = |k: usize| {
                    let constants = rounds[1..].iter().map(|round| b.as_const(round[position].args[k]));
                    match constants.collect::<Option<Vec<Const>>>() {
                        Some(constants) => constant_of_round(b, &constants, counter),
                        None => b.new_value(stmt.args[k]),
                    }
                };
                let args: Vec<Value> = (0..stmt.args.len()).map(operand).collect();
                let new = b.copy_stmt(&mut (), stmt, &args);
                b.replace(&stmt.results, &new);
            }
            b.new_values(&results(rounds[1]))
        });
        b.replace(&results(rounds[rounds.len() - 1]), &last);
    }
}

/// Builds the one of `constants` that round `counter` has.
fn constant_of_round(b: &mut Builder, constants: &[Const], counter: Value) -> Value {
    let first = constants[0];
    let step = constants[1].bits().wrapping_sub(first.bits());
    let is_linear = (0..).zip(constants).all(|(k, own)| own.bits() == first.bits().wrapping_add(step.wrapping_mul(k)));
    if is_linear && step == 0 {
        b.constant(first)
    } else if is_linear && first.ty() == Scalar::U64 {
        let scaled = b.with(Pure::Mul, counter, step);
        b.with(Pure::Add, scaled, first.bits())
    } else {
        let table = b.add_buffer("constants", first.ty(), &[constants.len() as u64], Storage::Table(constants.into()));
        b.load(table, &[counter])
    }
}
