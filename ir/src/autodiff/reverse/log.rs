//! Keeps the values that the loops of a replay overwrite, so that memory can be taken back to an earlier *mark*.
//!
//! Each iteration of a parallel loop has its own log, which is a stack. An entry holds the saved value, and a word that
//! says which scalar of which buffer it belongs to. A block's threads also log their barriers. They take back the
//! entries between two barriers together, as a scalar may pass from one thread to another at a barrier.

use rustc_hash::FxHashMap;

use super::replay::{Logged, Restore};
use super::{Plan, Reverser};
use crate::autodiff::formula::Formula;
use crate::autodiff::structure::SerialLoop;
use crate::builder::Builder;
use crate::{Buffer, Def, Module, Op, Pure, Region, Scalar, Stmt, Value};

/// A bound on the entries that stands for "too many to be of use".
const UNBOUNDED: u64 = 1 << 31;

/// The log of one iteration.
pub(in crate::autodiff) struct Log {
    /// The kinds of writes. An entry's word holds the position in this list plus 1, or 0 for a barrier.
    restores: Vec<Restore>,
    /// The buffer of the words, and then one for each type of saved value.
    columns: Vec<Buffer>,
    /// The leading index of the iteration's entries, if the buffers hold those of many.
    row: Option<Value>,
    /// The variables that count the entries, and the barriers among them.
    len: Buffer,
    barriers: Option<Buffer>,
}

impl Reverser<'_> {
    fn restores_in_loops(&self, primal: &Region) -> Vec<Restore> {
        let mut restores = Vec::new();
        primal.walk(&mut |stmt| {
            if let Op::For | Op::Loop = stmt.op {
                stmt.walk(&mut |inner| restores.extend(self.restore_of(inner)));
            }
        });
        restores.sort_unstable();
        restores.dedup();
        restores
    }

    /// Returns the types of the columns that the log needs, or `None` if no log is needed.
    pub fn log_columns(&self, module: &Module, primal: &Region) -> Option<Vec<Scalar>> {
        let restores = self.restores_in_loops(primal);
        let is_loop_with_barrier =
            |stmt: &Stmt| matches!(stmt.op, Op::For | Op::Loop) && stmt.any(&|inner| matches!(inner.op, Op::Barrier));
        let is_needed = !restores.is_empty() || (self.plan.undoes_barriers && primal.any(&is_loop_with_barrier));
        let mut types = vec![Scalar::U64];
        for restore in restores {
            let ty = restore.saved_type(module.buffer(restore.buffer).ty);
            types.extend((!types[1..].contains(&ty)).then_some(ty));
        }
        is_needed.then_some(types)
    }

    /// Starts an empty log in buffers of the types that [`Reverser::log_columns`] has given.
    pub fn start_log(&mut self, b: &mut Builder, primal: &Region, columns: Vec<Buffer>, row: Option<Value>) {
        let mut counter = |name| {
            let variable = b.local(name, Scalar::U64, &[]);
            b.store(variable, &[], b.zero);
            variable
        };
        let len = counter("entries");
        let barriers = self.plan.undoes_barriers.then(|| counter("barriers"));
        self.log = Some(Log { restores: self.restores_in_loops(primal), columns, row, len, barriers });
    }
}

/// Returns the extents of all the axes of a buffer.
pub(super) fn extents(b: &mut Builder, buffer: Buffer) -> Vec<Value> {
    let dims = b.buffer(buffer).dims.clone();
    let mut extents = b.shape(buffer);
    extents.extend(dims.into_iter().map(|dim| b.constant(dim)));
    extents
}

fn count_up(b: &mut Builder, variable: Buffer) -> Value {
    let old = b.load(variable, &[]);
    let new = b.with(Pure::Add, old, 1);
    b.store(variable, &[], new);
    old
}

impl Log {
    fn index(&self, entry: Value) -> Vec<Value> {
        self.row.into_iter().chain([entry]).collect()
    }

    /// Returns the bits of a word that tell the kind of its entry.
    fn kind_bits(&self) -> u32 {
        usize::BITS - self.restores.len().leading_zeros()
    }

    fn kind(&self, restore: Restore) -> u64 {
        1 + self.restores.iter().position(|&own| own == restore).expect("the log has every kind of write") as u64
    }

    fn column(&self, module: &Module, restore: Restore) -> Buffer {
        let ty = restore.saved_type(module.buffer(restore.buffer).ty);
        *self.columns[1..].iter().find(|&&own| module.buffer(own).ty == ty).expect("the log has every type")
    }

    pub(super) fn push(&self, b: &mut Builder, restore: Restore, saved: Value, index: &[Value]) {
        let extents = extents(b, restore.buffer);
        let position = b.row_major(index.iter().copied().zip(extents));
        let shifted = b.with(Pure::Shl, position, self.kind_bits());
        let word = b.with(Pure::Or, shifted, self.kind(restore));
        let entry = self.index(count_up(b, self.len));
        b.store(self.columns[0], &entry, word);
        b.store(self.column(b, restore), &entry, saved);
    }

    pub(super) fn push_barrier(&self, b: &mut Builder) {
        let entry = self.index(count_up(b, self.len));
        b.store(self.columns[0], &entry, b.zero);
        self.barriers.into_iter().for_each(|barriers| _ = count_up(b, barriers));
    }

    /// Returns the mark of this point. Its second value, if it has one, is the same in all the threads of a block.
    pub(super) fn mark(&self, b: &mut Builder) -> Vec<Value> {
        [self.len].into_iter().chain(self.barriers).map(|variable| b.load(variable, &[])).collect()
    }

    /// Takes back the entries after `mark`, which one loop has `logged`.
    pub(super) fn rewind(&self, b: &mut Builder, logged: &Logged, mark: &[Value]) {
        let restores = &logged.restores;
        if let Some(barriers) = self.barriers.filter(|_| logged.has_barriers) {
            let now = b.load(barriers, &[]);
            let passed = b.sub(now, mark[1]);
            b.for_each(passed, |b, _| {
                let done = b.begin_block();
                b.forever(&[], |b, _| {
                    let kind = self.pop(b, restores);
                    let is_barrier = b.with(Pure::Eq, kind, 0);
                    b.when(is_barrier, |b| b.break_to(done.label, &[]));
                    Vec::new()
                });
                b.end_block(done, &[]);
                b.effect(Op::Barrier, &[]);
            });
            b.store(barriers, &[], mark[1]);
        }
        let len = b.load(self.len, &[]);
        let count = b.sub(len, mark[0]);
        b.for_each(count, |b, _| _ = self.pop(b, restores));
    }

    /// Takes back the last entry, and returns its kind.
    fn pop(&self, b: &mut Builder, restores: &[Restore]) -> Value {
        let len = b.load(self.len, &[]);
        let last = b.with(Pure::Sub, len, 1);
        b.store(self.len, &[], last);
        let entry = self.index(last);
        let word = b.load(self.columns[0], &entry);
        let kind = b.with(Pure::And, word, (1u64 << self.kind_bits()) - 1);
        let position = b.with(Pure::Shr, word, self.kind_bits());
        for &restore in restores {
            let is_own = b.with(Pure::Eq, kind, self.kind(restore));
            b.when(is_own, |b| {
                let extents = extents(b, restore.buffer);
                let index = b.unflatten(position, &extents);
                let saved = b.load(self.column(b, restore), &entry);
                restore.apply(b, saved, &index);
            });
        }
        kind
    }
}

impl Plan {
    /// Returns whether a statement adds an entry to the log, if it is inside a loop.
    pub fn logs(&self, stmt: &Stmt) -> bool {
        self.undone.contains(&stmt.loc.access()) || (self.undoes_barriers && matches!(stmt.op, Op::Barrier))
    }
}

/// Returns a value that the entries of one iteration do not exceed, if the host can compute one.
pub(in crate::autodiff) fn most_entries(module: &mut Module, plan: &Plan, primal: &Region) -> Option<Value> {
    let mut bounds = Bounds { b: Builder::new(module, Default::default()), plan, counters: FxHashMap::default() };
    let most = bounds.entries(&primal.stmts, false)?;
    (bounds.b.as_bits(most) != Some(UNBOUNDED)).then_some(most)
}

/// Builds upper bounds, which stop growing at [`UNBOUNDED`]. The statements that it builds are thrown away.
struct Bounds<'a, 'm> {
    b: Builder<'m>,
    plan: &'a Plan,
    /// The number of rounds of the loop that each counter belongs to.
    counters: FxHashMap<Value, Value>,
}

impl Bounds<'_, '_> {
    fn capped(&mut self, op: Pure, operands: [Value; 2]) -> Value {
        let result = self.b.pure(op, &operands);
        self.b.with(Pure::Min, result, UNBOUNDED)
    }

    fn entries(&mut self, stmts: &[Stmt], is_in_loop: bool) -> Option<Value> {
        let own = if is_in_loop { stmts.iter().filter(|stmt| self.plan.logs(stmt)).count() } else { 0 };
        let mut total = self.b.constant(own as u64);
        for stmt in stmts.iter().filter(|stmt| stmt.any(&|inner| self.plan.logs(inner))) {
            if let Some(serial) = SerialLoop::of(&self.b, stmt) {
                let rounds = self.upper(serial.count?, 16)?;
                self.counters.extend(serial.counter.map(|counter| (counter, rounds)));
                let each = self.entries(serial.body, true)?;
                let all = self.capped(Pure::Mul, [rounds, each]);
                total = self.capped(Pure::Add, [total, all]);
                continue;
            }
            for region in &stmt.regions {
                let inner = self.entries(&region.stmts, is_in_loop)?;
                total = self.capped(Pure::Add, [total, inner]);
            }
        }
        Some(total)
    }

    /// Returns a bound on a count, by following it for at most `depth` operations. A difference is taken not to wrap. If
    /// it does, the log's own bounds check finds that.
    fn upper(&mut self, value: Value, depth: u32) -> Option<Value> {
        if !self.b.ty(value).is_unsigned() {
            return None;
        }
        if Formula::of(&self.b, value).is_some() {
            let wide = self.b.cast(value, Scalar::U64);
            return Some(self.b.with(Pure::Min, wide, UNBOUNDED));
        }
        let Def::Pure(op, args) = self.b.def(value).clone() else { return self.counters.get(&value).copied() };
        let depth = depth.checked_sub(1)?;
        let mut upper = |k: usize| self.upper(args[k], depth);
        let (op, operands) = match op {
            Pure::Add | Pure::Mul | Pure::Max => (op, [upper(0)?, upper(1)?]),
            Pure::Select => (Pure::Max, [upper(1)?, upper(2)?]),
            Pure::Min | Pure::AtMost | Pure::And => return upper(1).or_else(|| upper(0)),
            Pure::Rem => return upper(1),
            Pure::Cast(_) if self.b.ty(args[0]) == Scalar::Bool => return Some(self.b.constant(1u64)),
            Pure::Sub | Pure::Div | Pure::Shr | Pure::Cast(_) => return self.upper(args[0], depth),
            _ => return None,
        };
        Some(self.capped(op, operands))
    }
}
