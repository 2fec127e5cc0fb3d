//! Builds the adjoint of a list of statements, and of each statement that is neither a loop nor a collective.

use std::collections::BTreeMap;

use super::Reverser;
use super::needs::Level;
use super::replay::{Trail, add_branch, extend_yield};
use crate::autodiff::activity::depends_on;
use crate::autodiff::structure::SerialLoop;
use crate::builder::Builder;
use crate::{Buffer, Op, Pure, Rmw, Stmt, Storage, Value};

/// The adjoint of each old value, as far as it has been summed. One that is missing is zero.
pub(in crate::autodiff) type Adjoints = BTreeMap<Value, Value>;

pub(super) fn has_barrier(stmt: &Stmt) -> bool {
    stmt.any(&|inner| matches!(inner.op, Op::Barrier))
}

impl Reverser<'_> {
    /// Adds `d` to the adjoint of the old `value`, if that is active.
    pub(super) fn add(&self, b: &mut Builder, adjoints: &mut Adjoints, value: Value, d: Value) {
        if self.context.activity.of(b, value) {
            let sum = adjoints.get(&value).map_or(d, |&old| self.context.arithmetic.add(b, old, d));
            adjoints.insert(value, sum);
        }
    }

    /// Replays `stmts` and goes back through them, which leaves the memory as it was. `adjoints` has those of the values
    /// that are used afterwards. Returns the adjoints of the values from outside.
    pub fn reverse(&mut self, b: &mut Builder, stmts: &[Stmt], mut adjoints: Adjoints) -> Adjoints {
        // Going forwards again over a barrier must start at a barrier, where every thread has come back equally far.
        let align = |b: &mut Builder, stmt: &Stmt| {
            if !stmt.regions.is_empty() && has_barrier(stmt) {
                b.loc = stmt.loc;
                b.effect(Op::Barrier, &[]);
            }
        };
        let mut trails = Vec::new();
        for stmt in stmts {
            let mut undos = Vec::new();
            align(b, stmt);
            self.replay(b, stmt, &mut Trail::Values(&mut undos));
            self.declare_twin(b, stmt);
            trails.push(undos);
        }
        for (stmt, undos) in stmts.iter().zip(trails).rev() {
            align(b, stmt);
            b.loc = stmt.loc;
            if !matches!(stmt.op, Op::Barrier) {
                self.undo(b, &undos);
            }
            align(b, stmt);
            self.adjoint(b, stmt, &mut adjoints);
            align(b, stmt);
        }
        adjoints
    }

    /// Does the same for an arm of a branch, or for one round of a loop.
    pub(super) fn reverse_inner(&mut self, b: &mut Builder, stmts: &[Stmt], adjoints: Adjoints) -> Adjoints {
        self.at_level(Level::body(self.level.depth + 1), |this| this.reverse(b, stmts, adjoints))
    }

    pub(super) fn at_level<T>(&mut self, level: Level, build: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.level, level);
        let built = build(self);
        self.level = outer;
        built
    }

    /// If `stmt` declares a buffer, makes that last until the way back, and declares its twin as zeros.
    fn declare_twin(&mut self, b: &mut Builder, stmt: &Stmt) {
        let (Op::Declare(buffer) | Op::DeclareShared(buffer)) = stmt.op else { return };
        self.lasts.insert(buffer, true);
        let Some(twin) = self.context.twin(b, buffer) else { return };
        if let Op::DeclareShared(_) = stmt.op {
            return b.effect(Op::DeclareShared(twin), &[]);
        }
        b.effect(Op::Declare(twin), &[]);
        let data = b.buffer(twin).clone();
        let zero = b.int(data.ty, 0);
        b.each_index(&data.dims, &[], &mut |b, index| b.store(twin, index, zero));
    }

    /// Adds the adjoint of a statement that has been replayed, and whose writes have been undone.
    pub fn adjoint(&mut self, b: &mut Builder, stmt: &Stmt, adjoints: &mut Adjoints) {
        b.loc = stmt.loc;
        let given: Vec<Option<Value>> = stmt.results.iter().map(|result| adjoints.remove(result)).collect();
        let args = b.new_values(&stmt.args);
        match stmt.op {
            Op::Barrier => b.effect(Op::Barrier, &[]),
            _ if !self.context.activity.is_in(b, stmt) => {}
            Op::Pure(op) if let Some(d) = given[0] => {
                let result = b.new_value(stmt.results[0]);
                for (k, &old) in stmt.args.iter().enumerate() {
                    if depends_on(b, stmt, k, self.context.activity.level) && self.context.activity.of(b, old) {
                        let share = self.context.arithmetic.through(b, op, &args, result, k, d);
                        let share = b.cast(share, b.ty(old));
                        self.add(b, adjoints, old, share);
                    }
                }
            }
            Op::If => self.reverse_branch(b, stmt, args[0], &given, adjoints),
            Op::Collective(collective) => self.reverse_collective(b, collective, stmt, &given, adjoints),
            _ if let Some(serial) = SerialLoop::of(b, stmt) => self.reverse_loop(b, stmt, &serial, &given, adjoints),
            Op::Load(buffer) | Op::AtomicLoad(buffer) => {
                if let Some((twin, d)) = self.context.twin(b, buffer).zip(given[0]) {
                    self.accumulate(b, buffer, twin, &args, d);
                }
            }
            _ if let Some(buffer) = stmt.op.written()
                && let Some(twin) = self.context.twin(b, buffer) =>
            {
                let d = self.reverse_write(b, stmt, buffer, twin, &args);
                self.add(b, adjoints, stmt.args[0], d);
            }
            _ => {}
        }
    }

    fn accumulate(&self, b: &mut Builder, buffer: Buffer, twin: Buffer, index: &[Value], d: Value) {
        let is_shared = matches!(b.buffer(buffer).storage, Storage::Shared(_));
        if is_shared || self.context.sharing.common.contains(&buffer) {
            b.effect(Op::Update(twin, Rmw::Add), &[&[d], index].concat());
        } else {
            let old = b.load(twin, index);
            let sum = self.context.arithmetic.add(b, old, d);
            b.store(twin, index, sum);
        }
    }

    /// Adds the adjoint of a write, and returns the adjoint of the value that it has written.
    fn reverse_write(&mut self, b: &mut Builder, stmt: &Stmt, buffer: Buffer, twin: Buffer, args: &[Value]) -> Value {
        let index = &args[1..];
        let ty = b.ty(args[0]);
        let zero = b.int(ty, 0);
        let take = |b: &mut Builder| b.modify(twin, index, Rmw::Swap, zero);
        let sharing = &self.context.sharing;
        match (&stmt.op, self.context.extremes.get(&buffer).copied().zip(self.context.iteration)) {
            (&(Op::Update(_, op) | Op::Atomic(_, op)), Some((extreme, _))) if extreme.is_product => {
                let d = b.load(twin, index);
                let partial = extreme.partial(b, op, args);
                self.context.arithmetic.times(b, d, partial)
            }
            (_, Some((extreme, iteration))) => {
                let is_elected = extreme.is_elected(b, iteration, args);
                b.branch(is_elected, &[ty], |b, is_elected| vec![if is_elected { take(b) } else { zero }])[0]
            }
            (&(Op::Update(_, op) | Op::Atomic(_, op)), _) => {
                let d = b.load(twin, index);
                if op == Rmw::Sub { b.pure(Pure::Neg, &[d]) } else { d }
            }
            // If all the threads of a block store one result, only one of them may take its adjoint.
            _ if sharing.colliding_in_block.contains(&buffer) && self.context.activity.of(b, stmt.args[0]) => {
                let d = b.value(Op::Atomic(twin, Rmw::Swap), &[&[zero], index].concat(), ty);
                // A store makes the race check notice another block.
                if sharing.colliding.contains(&buffer) {
                    b.store(twin, index, zero);
                }
                d
            }
            _ => take(b),
        }
    }

    fn reverse_branch(
        &mut self,
        b: &mut Builder,
        stmt: &Stmt,
        condition: Value,
        given: &[Option<Value>],
        adjoints: &mut Adjoints,
    ) {
        let [(mut then, first), (mut otherwise, second)] = [0, 1].map(|arm| {
            let region = &stmt.regions[arm];
            b.open(&[]);
            let mut own = Adjoints::new();
            for (&value, d) in region.exit.values().iter().zip(given) {
                d.iter().for_each(|&d| self.add(b, &mut own, value, d));
            }
            let own = self.reverse_inner(b, &region.stmts, own);
            (b.close(&[]), own)
        });
        let mut outer: Vec<Value> = first.keys().chain(second.keys()).copied().collect();
        outer.sort_unstable();
        outer.dedup();
        let zeros = b.zeros(&b.types(&outer));
        for (region, own) in [(&mut then, first), (&mut otherwise, second)] {
            let shares: Vec<Value> =
                outer.iter().zip(&zeros).map(|(value, zero)| *own.get(value).unwrap_or(zero)).collect();
            extend_yield(region, &shares);
        }
        b.loc = stmt.loc;
        for (value, share) in outer.into_iter().zip(add_branch(b, condition, [then, otherwise])) {
            self.add(b, adjoints, value, share);
        }
    }
}
