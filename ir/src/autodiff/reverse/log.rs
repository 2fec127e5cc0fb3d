//! Keeps the values that the loops of a replay overwrite, so that memory can be taken back to an earlier *mark*.
//!
//! Each iteration of a parallel loop has its own log, which is a stack. It is a table with a column of words, and a column
//! for each type of saved value. The writes of one stretch of straight code make a *record*, such as this one for the
//! three parts of `v[i]` and for `count[j]`:
//!
//! ```text
//! words            f32      u32
//!                  v[i].x   count[j]
//! j                v[i].y
//! i, and the kind  v[i].z
//! ```
//!
//! The *kind* tells which stretch of code that was. A block's threads also log their barriers, whose kind is 0. They take
//! back the records between two barriers together, as a scalar may pass from one thread to another at a barrier.

use rustc_hash::FxHashMap;

use super::replay::{Logged, Restore, Write};
use super::{Plan, Reverser};
use crate::builder::Builder;
use crate::{Buffer, Module, Op, Pure, Region, Scalar, Stmt, Value};

/// The log of one iteration.
pub(in crate::autodiff) struct Log {
    /// The low bits of a record's last word, which hold its kind.
    kind_bits: u32,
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
    pub fn start_log(&mut self, b: &mut Builder, columns: Vec<Buffer>, row: Option<Value>) {
        let mut counter = |name| {
            let variable = b.local(name, Scalar::U64, &[]);
            b.store(variable, &[], b.zero);
            variable
        };
        let len = counter("entries");
        let barriers = self.plan.undoes_barriers.then(|| counter("barriers"));
        let kind_bits = self.plan.undone.iter().max().map_or(1, |last| last.ilog2() + 1);
        self.log = Some(Log { kind_bits, columns, row, len, barriers });
    }
}

/// Returns the extents of all the axes of a buffer.
pub(super) fn extents(b: &mut Builder, buffer: Buffer) -> Vec<Value> {
    let dims = b.buffer(buffer).dims.clone();
    let mut extents = b.shape(buffer);
    extents.extend(dims.into_iter().map(|dim| b.constant(dim)));
    extents
}

/// Returns the bits that an index on an axis of this `extent` takes in a word. Taking those apart needs no division.
fn width(b: &mut Builder, extent: Value) -> Value {
    let all = b.constant(u64::from(u64::BITS));
    let last = b.with(Pure::Sub, extent, 1);
    let unused = b.pure(Pure::LeadingZeros, &[last]);
    b.sub(all, unused)
}

fn count_up(b: &mut Builder, variable: Buffer, by: u64) -> Value {
    let old = b.load(variable, &[]);
    let new = b.with(Pure::Add, old, by);
    b.store(variable, &[], new);
    old
}

/// Where the parts of a record lie.
struct Record {
    /// What each word holds, from the last: parts of old indices, each with the extent of its axis.
    words: Vec<Vec<(Value, Value)>>,
    /// For each write, its word, its column, and its entry there.
    places: Vec<(usize, Buffer, u64)>,
    entries: u64,
}

impl Log {
    /// Returns the index of the entry that lies `offset` after `first`.
    fn index(&self, b: &mut Builder, first: Value, offset: u64) -> Vec<Value> {
        self.row.into_iter().chain([b.with(Pure::Add, first, offset)]).collect()
    }

    /// Lays out the record of some writes. It has no more entries than there are writes.
    fn record(&self, b: &mut Builder, writes: &[Write]) -> Record {
        let mut record = Record { words: Vec::new(), places: Vec::new(), entries: 0 };
        for Write { restore, index, .. } in writes {
            let parts = index.iter().copied().zip(extents(b, restore.buffer));
            let parts: Vec<(Value, Value)> = parts.filter(|part| b.as_bits(part.0).is_none()).collect();
            let word = record.words.iter().position(|own| *own == parts).unwrap_or(record.words.len());
            record.words.extend((word == record.words.len()).then_some(parts));
            let ty = restore.saved_type(b.buffer(restore.buffer).ty);
            let column =
                *self.columns[1..].iter().find(|&&own| b.buffer(own).ty == ty).expect("the log has every type");
            let entry = record.places.iter().filter(|place| place.1 == column).count() as u64;
            record.places.push((word, column, entry));
            record.entries = record.entries.max(entry + 1).max(record.words.len() as u64);
        }
        record
    }

    /// Adds the record of some writes, each of which has `saved` a value.
    pub(super) fn push(&self, b: &mut Builder, writes: &[Write], saved: &[Value]) {
        let record = self.record(b, writes);
        let first = count_up(b, self.len, record.entries);
        // The last word comes first, as its bounds check covers the whole record.
        for (k, parts) in record.words.iter().enumerate() {
            let mut word = b.zero;
            for &(at, extent) in parts {
                let width = width(b, extent);
                let shifted = b.pure(Pure::Shl, &[word, width]);
                word = b.or(shifted, b.new_value(at));
            }
            if k == 0 {
                let shifted = b.with(Pure::Shl, word, self.kind_bits);
                word = b.with(Pure::Or, shifted, writes[0].number);
            }
            let entry = self.index(b, first, record.entries - 1 - k as u64);
            b.store(self.columns[0], &entry, word);
        }
        for (&(_, column, entry), &saved) in record.places.iter().zip(saved) {
            let entry = self.index(b, first, entry);
            b.store(column, &entry, saved);
        }
    }

    pub(super) fn push_barrier(&self, b: &mut Builder) {
        let first = count_up(b, self.len, 1);
        let entry = self.index(b, first, 0);
        b.store(self.columns[0], &entry, b.zero);
        self.barriers.into_iter().for_each(|barriers| _ = count_up(b, barriers, 1));
    }

    /// Returns the mark of this point. Its second value, if it has one, is the same in all the threads of a block.
    pub(super) fn mark(&self, b: &mut Builder) -> Vec<Value> {
        [self.len].into_iter().chain(self.barriers).map(|variable| b.load(variable, &[])).collect()
    }

    /// Takes back the records after `mark`, which one loop has `logged`.
    pub(super) fn rewind(&self, b: &mut Builder, logged: &Logged, mark: &[Value]) {
        if let Some(barriers) = self.barriers.filter(|_| logged.has_barriers) {
            let now = b.load(barriers, &[]);
            let passed = b.sub(now, mark[1]);
            b.for_each(passed, |b, _| {
                let done = b.begin_block();
                b.forever(&[], |b, _| {
                    let kind = self.pop(b, &logged.records);
                    let is_barrier = b.with(Pure::Eq, kind, 0);
                    b.when(is_barrier, |b| b.break_to(done.label, &[]));
                    Vec::new()
                });
                b.end_block(done, &[]);
                b.effect(Op::Barrier, &[]);
            });
            b.store(barriers, &[], mark[1]);
        }
        let done = b.begin_block();
        b.forever(&[], |b, _| {
            let len = b.load(self.len, &[]);
            let is_back = b.le(len, mark[0]);
            b.when(is_back, |b| b.break_to(done.label, &[]));
            self.pop(b, &logged.records);
            Vec::new()
        });
        b.end_block(done, &[]);
    }

    /// Takes back the last record, which is one of `records` or else a barrier's, and returns its kind.
    fn pop(&self, b: &mut Builder, records: &[Vec<Write>]) -> Value {
        let len = b.load(self.len, &[]);
        let last = b.with(Pure::Sub, len, 1);
        b.store(self.len, &[], last);
        let entry = self.index(b, last, 0);
        let word = b.load(self.columns[0], &entry);
        let kind = b.with(Pure::And, word, (1u64 << self.kind_bits) - 1);
        let rest = b.with(Pure::Shr, word, self.kind_bits);
        // This test also keeps the words, with their bounds checks, from ever being dead code.
        let is_write = b.lt(b.zero, kind);
        b.when(is_write, |b| bisect(b, records, kind, &|b, writes| self.restore(b, writes, len, rest)));
        kind
    }

    /// Undoes the writes of the record that ends at `len`. `last_word` lacks the kind.
    fn restore(&self, b: &mut Builder, writes: &[Write], len: Value, last_word: Value) {
        let record = self.record(b, writes);
        let first = b.with(Pure::Sub, len, record.entries);
        b.store(self.len, &[], first);
        let mut parts = FxHashMap::default();
        for (k, own) in record.words.iter().enumerate() {
            let entry = self.index(b, first, record.entries - 1 - k as u64);
            let mut word = if k == 0 { last_word } else { b.load(self.columns[0], &entry) };
            for &(at, extent) in own.iter().rev() {
                let width = width(b, extent);
                let higher = b.pure(Pure::Shr, &[word, width]);
                let shifted = b.pure(Pure::Shl, &[higher, width]);
                parts.insert((k, at), b.xor(word, shifted));
                word = higher;
            }
        }
        for (write, &(word, column, entry)) in writes.iter().zip(&record.places).rev() {
            let index: Vec<Value> = write.index.iter().map(|&at| *parts.get(&(word, at)).unwrap_or(&at)).collect();
            let entry = self.index(b, first, entry);
            let saved = b.load(column, &entry);
            write.restore.apply(b, saved, &index);
        }
    }
}

/// Builds `visit` for the one of `records` that has this `kind`. Their kinds must be in ascending order.
fn bisect(b: &mut Builder, records: &[Vec<Write>], kind: Value, visit: &dyn Fn(&mut Builder, &[Write])) {
    match records.split_at(records.len() / 2) {
        (_, []) => {}
        ([], [only]) => visit(b, only),
        (low, high) => {
            let is_low = b.with(Pure::Lt, kind, high[0][0].number);
            b.branch(is_low, &[], |b, is_low| {
                bisect(b, if is_low { low } else { high }, kind, visit);
                Vec::new()
            });
        }
    }
}

impl Plan {
    /// Returns whether a statement can add an entry to the log, if it is inside a loop.
    pub fn logs(&self, stmt: &Stmt) -> bool {
        self.undone.contains(&stmt.loc.access()) || (self.undoes_barriers && matches!(stmt.op, Op::Barrier))
    }
}
