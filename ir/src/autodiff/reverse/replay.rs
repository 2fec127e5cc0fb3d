//! Replays statements of the primal, and undoes what they have written.
//!
//! Outside a loop, what a write has overwritten is just a value, which a branch hands on with its results. Inside a
//! loop it goes to the [`Log`](super::Log).
//!
//! An update that other threads may make too cannot be undone by storing the old value, because the threads come back
//! in another order. It is undone by flipping the bits that it has flipped, which gives the same in any order.

use super::needs::Reason;
use super::{Hook, Reverser};
use crate::autodiff::structure::SerialLoop;
use crate::builder::Builder;
use crate::{Buffer, Exit, Op, Pure, Region, Rmw, Scalar, Stmt, Value};

/// A way to take back a write.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Restore {
    pub buffer: Buffer,
    /// Whether the saved value holds the bits to flip, rather than the value to store.
    pub flips: bool,
}

/// One step of going back.
pub(super) struct Undo {
    step: Step,
    /// Whether the step is to be taken, and then what it needs.
    values: Vec<Value>,
}

enum Step {
    /// It needs the saved value and the index.
    Restore(Restore),
    Barrier,
    /// It needs the mark to go back to.
    Rewind(Logged),
}

/// What a loop adds to the log.
pub(super) struct Logged {
    /// The writes of each kind of record.
    pub records: Vec<Vec<Write>>,
    pub has_barriers: bool,
}

/// A write of the primal that is logged.
pub(super) struct Write {
    pub number: u32,
    pub restore: Restore,
    /// Its index, in the primal's values.
    pub index: Vec<Value>,
}

/// Where the steps that undo a replay go.
pub(super) enum Trail<'a> {
    Values(&'a mut Vec<Undo>),
    /// They go to the log. This has the values that have been saved for its next record.
    Log(Vec<Value>),
}

/// Cuts `stmts` into stretches of straight code. A barrier, a branch or a loop is a stretch of its own.
fn stretches(stmts: &[Stmt]) -> impl Iterator<Item = &[Stmt]> {
    let is_straight = |stmt: &Stmt| stmt.regions.is_empty() && !matches!(stmt.op, Op::Barrier);
    stmts.chunk_by(move |first, second| is_straight(first) && is_straight(second))
}

fn bits(b: &mut Builder, value: Value) -> Value {
    let ty = b.ty(value);
    if ty.is_float() { b.pure(Pure::Bitcast(ty.unsigned()), &[value]) } else { value }
}

/// Changes a scalar atomically to what `change` makes of it. Returns the first load, the old value and the new one.
fn change_atomically(
    b: &mut Builder,
    buffer: Buffer,
    index: &[Value],
    change: impl Fn(&mut Builder, Value) -> Value,
) -> [Value; 3] {
    let ty = b.buffer(buffer).ty;
    let first = b.value(Op::AtomicLoad(buffer), index, ty);
    let done = b.begin_block();
    b.forever(&[first], |b, seen| {
        let new = change(b, seen[0]);
        let found = b.value(Op::CompareExchange(buffer), &[&[seen[0], new], index].concat(), ty);
        let [before, after] = [seen[0], found].map(|own| bits(b, own));
        let is_stored = b.eq(before, after);
        b.when(is_stored, |b| b.break_to(done.label, &[seen[0], new]));
        vec![found]
    });
    let both = b.end_block(done, &[first, first]);
    [first, both[0], both[1]]
}

impl Restore {
    /// Returns the type of the saved value.
    pub fn saved_type(self, ty: Scalar) -> Scalar {
        if self.flips && ty.is_float() { ty.unsigned() } else { ty }
    }

    pub fn apply(self, b: &mut Builder, saved: Value, index: &[Value]) {
        let ty = b.buffer(self.buffer).ty;
        if !self.flips {
            b.store(self.buffer, index, saved);
        } else if ty.is_float() {
            change_atomically(b, self.buffer, index, |b, old| {
                let old = bits(b, old);
                let new = b.xor(old, saved);
                b.pure(Pure::Bitcast(ty), &[new])
            });
        } else {
            b.effect(Op::Update(self.buffer, Rmw::Xor), &[&[saved], index].concat());
        }
    }
}

impl Reverser<'_> {
    /// Replays `stmts` and undoes nothing. `hook` sees each write and each barrier.
    pub fn replay_only(&mut self, b: &mut Builder, stmts: &[Stmt], hook: Option<Hook>) {
        self.hook = hook;
        self.replay_all(b, stmts, &mut Trail::Values(&mut Vec::new()));
    }

    pub(super) fn replay_all(&mut self, b: &mut Builder, stmts: &[Stmt], trail: &mut Trail) {
        for stretch in stretches(stmts) {
            stretch.iter().for_each(|stmt| self.replay(b, stmt, trail));
            if let (Trail::Log(saved), Some(log)) = (&mut *trail, &self.log)
                && !saved.is_empty()
            {
                log.push(b, &self.writes(stretch), &std::mem::take(saved));
            }
        }
    }

    /// Returns the writes among `stmts` that the replay at hand has to take back.
    fn writes(&self, stmts: &[Stmt]) -> Vec<Write> {
        let write = |stmt: &Stmt| {
            let restore = self
                .restore_of(stmt)
                .filter(|own| self.replays(stmt) && self.lasts.get(&own.buffer) != Some(&false))?;
            Some(Write { number: stmt.loc.access(), restore, index: stmt.index().to_vec() })
        };
        stmts.iter().filter_map(write).collect()
    }

    pub(super) fn replay(&mut self, b: &mut Builder, stmt: &Stmt, trail: &mut Trail) {
        b.loc = stmt.loc;
        let args = b.new_values(&stmt.args);
        if let Some(hook) = self.hook.as_ref().filter(|_| stmt.op.written().is_some() || matches!(stmt.op, Op::Barrier))
        {
            hook(b, self.context, stmt, &args, matches!(trail, Trail::Log(_)));
        }
        let results = match stmt.op {
            Op::Assume => return,
            Op::If => self.replay_branch(b, stmt, args[0], trail),
            _ if let Some(serial) = SerialLoop::of(b, stmt) => self.replay_loop(b, stmt, &serial, trail),
            _ if self.context.activity.is_probed(b, stmt) => {
                let ty = b.ty(args[0]);
                vec![b.int(ty, 1)]
            }
            // Any value that the element has had will do.
            Op::Peek(buffer) => vec![b.value(Op::AtomicLoad(buffer), &args, b.buffer(buffer).ty)],
            Op::Load(buffer) | Op::AtomicLoad(buffer) => {
                let value = b.load(buffer, &args);
                self.note_load(stmt, value);
                vec![value]
            }
            _ if let Some(buffer) = stmt.op.written() => {
                self.replay_write(b, stmt, buffer, &args, trail);
                // The adjoint of a loop whose atomics give it results runs in order, and has no atomics.
                b.zeros(&b.types(&stmt.results))
            }
            _ => {
                match (&stmt.op, trail) {
                    (Op::Declare(buffer) | Op::DeclareShared(buffer), _) => _ = self.lasts.insert(*buffer, false),
                    (Op::Barrier, Trail::Values(undos)) if self.plan.undoes_barriers => {
                        undos.push(Undo { step: Step::Barrier, values: vec![b.constant(true)] });
                    }
                    (Op::Barrier, Trail::Log(_)) if self.plan.undoes_barriers => {
                        self.log.iter().for_each(|log| log.push_barrier(b));
                    }
                    _ => {}
                }
                b.copy_stmt(&mut (), stmt, &args)
            }
        };
        b.replace(&stmt.results, &results);
    }

    fn note_load(&mut self, stmt: &Stmt, value: Value) {
        self.reasons.insert(value, Reason::Load(stmt.loc.access(), self.level));
    }

    /// Returns whether the replay at hand makes a write.
    pub(super) fn replays(&self, stmt: &Stmt) -> bool {
        self.plan.replayed.contains(&(stmt.loc.access(), self.level))
    }

    /// Returns how a write is taken back.
    pub(super) fn restore_of(&self, stmt: &Stmt) -> Option<Restore> {
        let buffer = stmt.op.written().filter(|_| self.plan.undone.contains(&stmt.loc.access()))?;
        let flips = !matches!(stmt.op, Op::Store(_)) && self.context.sharing.contended.contains(&buffer);
        Some(Restore { buffer, flips })
    }

    fn replay_write(&mut self, b: &mut Builder, stmt: &Stmt, buffer: Buffer, args: &[Value], trail: &mut Trail) {
        if !self.replays(stmt) {
            return;
        }
        let index = &args[1..];
        let saved = match stmt.op {
            Op::Update(_, op) | Op::Atomic(_, op) if self.context.sharing.contended.contains(&buffer) => {
                let [first, old, new] = change_atomically(b, buffer, index, |b, old| b.combine(op, old, args[0]));
                self.note_load(stmt, first);
                let [old, new] = [old, new].map(|own| bits(b, own));
                b.xor(old, new)
            }
            Op::Update(_, op) | Op::Atomic(_, op) => {
                let old = b.modify(buffer, index, op, args[0]);
                self.note_load(stmt, old);
                old
            }
            _ => b.modify(buffer, index, Rmw::Swap, args[0]),
        };
        let lasts = self.lasts.get(&buffer) != Some(&false);
        match (self.restore_of(stmt).filter(|_| lasts), trail) {
            (Some(restore), Trail::Values(undos)) => {
                undos.push(Undo { step: Step::Restore(restore), values: [&[b.constant(true), saved], index].concat() });
            }
            (Some(_), Trail::Log(record)) => record.push(saved),
            (None, _) => {}
        }
    }

    fn replay_branch(&mut self, b: &mut Builder, stmt: &Stmt, condition: Value, trail: &mut Trail) -> Vec<Value> {
        let mut undos = [Vec::new(), Vec::new()];
        let mut arms = [0, 1].map(|arm| {
            b.open(&[]);
            let mut own =
                if let Trail::Log(_) = trail { Trail::Log(Vec::new()) } else { Trail::Values(&mut undos[arm]) };
            self.replay_all(b, &stmt.regions[arm].stmts, &mut own);
            b.close(&b.new_values(stmt.regions[arm].exit.values()))
        });
        // Each arm yields what its own steps need, and zeros for those of the other.
        for (arm, undos) in undos.iter().enumerate() {
            let values: Vec<Value> = undos.iter().flat_map(|undo| undo.values.clone()).collect();
            extend_yield(&mut arms[arm], &values);
            extend_yield(&mut arms[1 - arm], &b.zeros(&b.types(&values)));
        }
        b.loc = stmt.loc;
        let mut results = add_branch(b, condition, arms);
        let mut handed = results.split_off(stmt.results.len()).into_iter();
        if let Trail::Values(outer) = trail {
            let hand_on = |undo: Undo| Undo { values: handed.by_ref().take(undo.values.len()).collect(), ..undo };
            outer.extend(undos.into_iter().flatten().map(hand_on));
        }
        results
    }

    /// Returns what a loop adds to the log in the replay at hand, if it adds anything.
    pub(super) fn logged_in(&self, stmt: &Stmt) -> Option<Logged> {
        let mut own = Vec::new();
        let mut records = Vec::new();
        let mut has_barriers = false;
        stmt.walk(&mut |inner| match inner.op {
            Op::Declare(buffer) | Op::DeclareShared(buffer) => own.push(buffer),
            Op::Barrier => has_barriers = self.plan.undoes_barriers,
            _ => records
                .extend(inner.regions.iter().flat_map(|region| stretches(&region.stmts)).map(|own| self.writes(own))),
        });
        records.iter_mut().for_each(|writes| writes.retain(|write| !own.contains(&write.restore.buffer)));
        records.retain(|writes| !writes.is_empty());
        records.sort_by_key(|writes| writes[0].number);
        (self.log.is_some() && (has_barriers || !records.is_empty())).then_some(Logged { records, has_barriers })
    }

    fn replay_loop(&mut self, b: &mut Builder, stmt: &Stmt, serial: &SerialLoop, trail: &mut Trail) -> Vec<Value> {
        if let (Trail::Values(undos), Some(logged), Some(log)) = (trail, self.logged_in(stmt), &self.log) {
            undos.push(Undo { step: Step::Rewind(logged), values: [&[b.constant(true)], &log.mark(b)[..]].concat() });
        }
        let initial: Vec<Value> = serial.carried.iter().map(|own| b.new_value(own.initial)).collect();
        let Some((stop, results)) = serial.stop else {
            let count = b.new_value(stmt.args[0]);
            self.trips.insert(stmt, count);
            return b.for_loop(count, &initial, |b, counter, state| self.replay_round(b, serial, counter, state));
        };
        let done = b.begin_block();
        b.forever(&[&[b.zero], &initial[..]].concat(), |b, state| {
            let next = self.replay_round(b, serial, state[0], &state[1..]);
            b.loc = stmt.loc;
            let trips = b.with(Pure::Add, state[0], 1);
            let stops = stop.map_or(b.constant(true), |stop| b.new_value(stop));
            b.when(stops, |b| b.break_to(done.label, &[&b.new_values(results)[..], &[trips]].concat()));
            [&[trips], &next[..]].concat()
        });
        let types = b.types(&[results, &[b.zero]].concat());
        let unreached = b.zeros(&types);
        let mut results = b.end_block(done, &unreached);
        self.trips.insert(stmt, results.pop().expect("the number of rounds comes last"));
        results
    }

    /// Gives the parameters of a loop's body their values for one round.
    pub(super) fn enter_round(b: &mut Builder, serial: &SerialLoop, counter: Value, state: &[Value]) {
        b.replace(serial.counter.as_slice(), &[counter]);
        serial.carried.iter().zip(state).for_each(|(own, &value)| b.replace(&[own.param], &[value]));
    }

    /// Replays one round of a loop, and returns the carried values of the next.
    pub(super) fn replay_round(
        &mut self,
        b: &mut Builder,
        serial: &SerialLoop,
        counter: Value,
        state: &[Value],
    ) -> Vec<Value> {
        Self::enter_round(b, serial, counter, state);
        self.replay_all(b, serial.body, &mut Trail::Log(Vec::new()));
        serial.carried.iter().map(|own| b.new_value(own.next)).collect()
    }

    /// Takes the steps that undo a replay.
    pub(super) fn undo(&mut self, b: &mut Builder, undos: &[Undo]) {
        for Undo { step, values } in undos.iter().rev() {
            b.when(values[0], |b| match step {
                Step::Restore(restore) => restore.apply(b, values[1], &values[2..]),
                Step::Barrier => b.effect(Op::Barrier, &[]),
                Step::Rewind(logged) => self.log.iter().for_each(|log| log.rewind(b, logged, &values[1..])),
            });
        }
    }
}

pub(super) fn extend_yield(region: &mut Region, values: &[Value]) {
    if let Exit::Yield(yielded) = &mut region.exit {
        yielded.extend(values);
    }
}

/// Adds an `if` of two regions that yield, and returns its results.
pub(super) fn add_branch(b: &mut Builder, condition: Value, [then, otherwise]: [Region; 2]) -> Vec<Value> {
    let types = b.types(then.exit.values());
    b.add_if(condition, then, otherwise, &types)
}
