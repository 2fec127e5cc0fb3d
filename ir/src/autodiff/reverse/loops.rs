//! Builds the adjoint of a serial loop, which runs its rounds from the last to the first.
//!
//! A round's adjoint may need the *state* that the round began with: the carried values, and the log's mark. A loop that
//! only accumulates needs none. Any other is taken in *stretches* of rounds, from the last stretch to the first. Each
//! stretch is replayed with a checkpoint for every round, and then gone through backwards.
//!
//! The state at the start of stretch `m` is kept in the slot whose number is the count of ones in `m`. While stretch
//! `0b1011` is at work, the slots so hold the stretches `0`, `0b1000`, `0b1010` and `0b1011`. The one before stretch
//! `0b1000` is reached by replaying from `0`, which fills the slots again. So a loop of any length needs a fixed number of
//! slots, and `n` stretches are replayed about `log2(n) / 2` times each.

use std::collections::BTreeSet;

use super::Reverser;
use super::needs::{Level, Reason};
use super::sweep::{Adjoints, has_barrier};
use crate::autodiff::structure::SerialLoop;
use crate::builder::Builder;
use crate::{Buffer, CollectiveKind, Op, Pure, Stmt, Value};

/// The slots for the starts of stretches. A loop that needs more would run for years.
const SLOTS: u64 = 44;
/// A state of up to so many scalars is small, and gets long stretches.
const SMALL_STATE: usize = 16;

/// Returns the rounds of a stretch, which is a power of two.
fn stretch_len(is_gpu: bool, scalars: usize) -> u64 {
    match (is_gpu, scalars <= SMALL_STATE) {
        (false, true) => 256,
        (false, false) | (true, true) => 32,
        (true, false) => 8,
    }
}

/// The variables in which the adjoints of a loop are summed.
struct Sums {
    /// For each value that a round passes on or ends the loop with: that old value, and the variable of its adjoint.
    passed: Vec<(Value, Buffer)>,
    /// The same for the values from outside the loop.
    outer: Vec<(Value, Buffer)>,
    /// The values from outside that have got a share.
    touched: BTreeSet<Value>,
}

fn variable(b: &mut Builder, like: Value, first: Option<Value>) -> Buffer {
    let ty = b.ty(like);
    let variable = b.local("adjoint", ty, &[]);
    let first = first.unwrap_or_else(|| b.int(ty, 0));
    b.store(variable, &[], first);
    variable
}

impl Reverser<'_> {
    /// Adds the adjoint of a loop whose results have the `given` adjoints.
    pub(super) fn reverse_loop(
        &mut self,
        b: &mut Builder,
        stmt: &Stmt,
        serial: &SerialLoop,
        given: &[Option<Value>],
        adjoints: &mut Adjoints,
    ) {
        let mut passed = Vec::new();
        for (k, own) in serial.carried.iter().enumerate() {
            passed.push((own.next, variable(b, own.next, if serial.stop.is_some() { None } else { given[k] })));
        }
        for (&result, &d) in serial.stop.iter().flat_map(|stop| stop.1).zip(given) {
            passed.extend(d.map(|d| (result, variable(b, result, Some(d)))));
        }
        let outer =
            self.active_from_outside(b, stmt).into_iter().map(|value| (value, variable(b, value, None))).collect();
        let mut sums = Sums { passed, outer, touched: BTreeSet::new() };

        let count = self.trips[&std::ptr::from_ref(stmt)];
        if self.needs_state(stmt) {
            self.reverse_in_stretches(b, stmt, serial, count, &mut sums);
        } else {
            let unknown: Vec<Buffer> =
                serial.carried.iter().map(|own| b.local("state", b.ty(own.param), &[])).collect();
            let last = b.with(Pure::Sub, count, 1);
            b.for_each(count, |b, back| {
                let state: Vec<Value> = unknown.iter().map(|&variable| b.load(variable, &[])).collect();
                self.reasons.extend(state.iter().map(|&value| (value, Reason::Carried(stmt))));
                let counter = b.sub(last, back);
                let counter = b.at_most(counter, last);
                self.reverse_round(b, stmt, serial, counter, &state, &mut sums);
            });
        }

        let initial = serial.carried.iter().zip(&sums.passed).filter(|(own, _)| self.context.activity.of(b, own.param));
        let initial: Vec<(Value, Buffer)> = initial.map(|(own, passed)| (own.initial, passed.1)).collect();
        for (value, variable) in sums.outer.into_iter().filter(|own| sums.touched.contains(&own.0)).chain(initial) {
            let d = b.load(variable, &[]);
            self.add(b, adjoints, value, d);
        }
    }

    fn active_from_outside(&self, b: &Builder, stmt: &Stmt) -> BTreeSet<Value> {
        let mut values = BTreeSet::new();
        stmt.uses(&mut |value| values.extend(self.context.activity.of(b, value).then_some(value)));
        stmt.walk(&mut |inner| {
            let params = inner.regions.iter().flat_map(|region| &region.params);
            inner.results.iter().chain(params).for_each(|value| _ = values.remove(value));
        });
        values
    }

    fn needs_state(&self, stmt: &Stmt) -> bool {
        let level = Level::checkpoints(self.level.depth + 1);
        let is_read_by_later_round = |inner: &Stmt| self.plan.replayed.contains(&(inner.loc.access(), level));
        self.plan.carried.contains(&std::ptr::from_ref(stmt)) || stmt.any(&is_read_by_later_round)
    }

    fn reverse_round(
        &mut self,
        b: &mut Builder,
        stmt: &Stmt,
        serial: &SerialLoop,
        counter: Value,
        state: &[Value],
        sums: &mut Sums,
    ) {
        Self::enter_round(b, serial, counter, state);
        let mut adjoints = Adjoints::new();
        for (k, &(value, variable)) in sums.passed.iter().enumerate() {
            if serial.carried.get(k).is_none_or(|own| self.context.activity.of(b, own.param)) {
                let d = b.load(variable, &[]);
                self.add(b, &mut adjoints, value, d);
            }
        }
        let adjoints = self.reverse_inner(b, serial.body, adjoints);
        b.loc = stmt.loc;
        for (k, &(value, variable)) in sums.passed.iter().enumerate() {
            let d = serial.carried.get(k).and_then(|own| adjoints.get(&own.param)).copied();
            let d = d.unwrap_or_else(|| b.zeros(&b.types(&[value]))[0]);
            b.store(variable, &[], d);
        }
        for &(value, variable) in &sums.outer {
            let Some(&d) = adjoints.get(&value) else { continue };
            let old = b.load(variable, &[]);
            let sum = self.context.arithmetic.add(b, old, d);
            b.store(variable, &[], sum);
            sums.touched.insert(value);
        }
        if has_barrier(stmt) {
            b.effect(Op::Barrier, &[]);
        }
    }

    fn reverse_in_stretches(
        &mut self,
        b: &mut Builder,
        stmt: &Stmt,
        serial: &SerialLoop,
        count: Value,
        sums: &mut Sums,
    ) {
        let level = Level::checkpoints(self.level.depth + 1);
        let logged = self.at_level(level, |this| this.logged_in(stmt));
        let has_barrier = has_barrier(stmt);
        let carried = serial.carried.len();
        let with_mark = |this: &Self, b: &mut Builder, values: &[Value]| {
            if has_barrier {
                b.effect(Op::Barrier, &[]);
            }
            let mark = this.log.as_ref().filter(|_| logged.is_some()).map(|log| log.mark(b));
            [values, &mark.unwrap_or_default()].concat()
        };
        let save = |b: &mut Builder, slots: &[Buffer], slot: Value, state: &[Value]| {
            slots.iter().zip(state).for_each(|(&slots, &value)| b.store(slots, &[slot], value));
        };
        // It takes the memory back to the state in a slot, and returns the carried values of that state.
        let restore = |this: &mut Self, b: &mut Builder, slots: &[Buffer], slot: Value| {
            let mut state: Vec<Value> = slots.iter().map(|&slots| b.load(slots, &[slot])).collect();
            this.make_uniform(b, stmt, serial, &mut state);
            if let Some((log, logged)) = this.log.as_ref().zip(logged.as_ref()) {
                log.rewind(b, logged, &state[carried..]);
            }
            if has_barrier {
                b.effect(Op::Barrier, &[]);
            }
            state[..carried].to_vec()
        };

        let initial: Vec<Value> = serial.carried.iter().map(|own| b.new_value(own.initial)).collect();
        let first_state = with_mark(self, b, &initial);
        let most = serial.count.and_then(|count| b.as_bits(b.new_value(count)));
        let usual_len = stretch_len(self.context.options.is_gpu, first_state.len());
        let is_short = most.is_some_and(|most| most <= usual_len);
        let len = most.filter(|_| is_short).unwrap_or(usual_len).max(1);
        let mut slots = |count: u64| -> Vec<Buffer> {
            first_state.iter().map(|&value| b.local("checkpoints", b.ty(value), &[count])).collect()
        };
        let starts = slots(if is_short { 1 } else { SLOTS });
        let rounds = slots(len);
        save(b, &starts, b.zero, &first_state);
        let len = b.constant(len);
        let stretches = if is_short { b.constant(1u64) } else { b.div_ceil(count, len) };
        let slot_of = |b: &mut Builder, stretch: Value| {
            let ones = b.pure(Pure::CountOnes, &[stretch]);
            b.with(Pure::Min, ones, SLOTS - 1)
        };
        // It returns the first round of a stretch, and the number of its rounds.
        let rounds_of = |b: &mut Builder, stretch: Value| {
            let first = b.mul(stretch, len);
            let left = b.sub(count, first);
            (first, b.min(left, len))
        };

        b.for_each(stretches, |b, back| {
            let after = b.sub(stretches, back);
            let stretch = b.with(Pure::Sub, after, 1);
            let is_first_visit = b.with(Pure::Eq, back, 0);
            let kept = b.and(after, stretch);
            let from = b.select(is_first_visit, b.zero, kept);
            let slot = slot_of(b, from);
            let state = restore(self, b, &starts, slot);
            let replayed = b.sub(after, from);
            b.for_loop(replayed, &state, |b, k, state| {
                let stretch = b.add(from, k);
                let slot = slot_of(b, stretch);
                let whole = with_mark(self, b, state);
                save(b, &starts, slot, &whole);
                let (first, count) = rounds_of(b, stretch);
                b.for_loop(count, state, |b, k, state| {
                    let whole = with_mark(self, b, state);
                    save(b, &rounds, k, &whole);
                    let counter = b.add(first, k);
                    self.at_level(level, |this| this.replay_round(b, serial, counter, state))
                })
            });
            b.loc = stmt.loc;
            let (first, count) = rounds_of(b, stretch);
            let last = b.with(Pure::Sub, count, 1);
            b.for_each(count, |b, back| {
                let k = b.sub(last, back);
                let state = restore(self, b, &rounds, k);
                let counter = b.add(first, k);
                self.reverse_round(b, stmt, serial, counter, &state, sums);
            });
        });
    }

    /// A state that has been in a thread's own slots no longer counts as uniform. If the loop needs all the threads of
    /// its block, this broadcasts the parts of `state` that were uniform.
    fn make_uniform(&mut self, b: &mut Builder, stmt: &Stmt, serial: &SerialLoop, state: &mut [Value]) {
        let Some(divergence) = self.divergence.filter(|_| stmt.any(&|inner| inner.op.gathers_block())) else { return };
        let carried = serial.carried.iter().map(|own| divergence.is_uniform(own.param));
        for (value, _) in state.iter_mut().zip(carried.chain([false, true])).filter(|own| own.1) {
            *value = self.context.collective(b, CollectiveKind::First, None, *value);
        }
    }
}
