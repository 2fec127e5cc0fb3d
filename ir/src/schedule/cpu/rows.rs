//! Copies the rows of an array into memory in which the lanes lie side by side.
//!
//! In `for env in 0..envs { .. mass[[env, i, j]] .. }`, a row-major `mass` makes every access a gather. But only
//! iteration `env` reaches row `env`, as [`ParallelLoop::own_rows`](crate::ParallelLoop::own_rows) says. So the iteration
//! can copy its row to a local buffer, work there, and copy the row back. The lanes' copies of a local are interleaved,
//! which makes each access one vector. The copying is a transposition, and pays if the row's scalars are used several
//! times.

use rustc_hash::FxHashMap;

use super::estimate::Cost;
use crate::analysis::affine::Linear;
use crate::builder::Builder;
use crate::schedule::LoopTask;
use crate::{Access, Buffer, LaunchParam, Module, Op, Pure, Stmt, Value};

/// The scalars that each lane moves at once.
const STEP: u64 = Access::MAX_SPAN as u64;
/// The least bytes in a scalar that can be transposed.
const LEAST_BYTES: u64 = 4;
/// The estimated cycles of moving one scalar of one lane, in one direction.
const COPY_CYCLES: f64 = 1.2;
/// The most bytes of all the copies in all the lanes, so that they stay in a core's cache.
const MAX_BYTES: u64 = 384 << 10;

/// The row of an array that each iteration copies.
#[derive(Clone, Copy, Debug)]
pub(super) struct Row {
    /// One of the array's buffers. An offset in it can reach any scalar of the array.
    pub buffer: Buffer,
    len: u64,
    is_written: bool,
}

/// Returns the `rows` that are worth copying, given the `cost` of the loop in `width` lanes without copies. Together
/// they take at most `limit` bytes.
pub(super) fn worthwhile(
    module: &Module,
    task: &LoopTask,
    rows: &[(Buffer, u64)],
    cost: &Cost,
    width: u32,
    limit: u64,
) -> Vec<Row> {
    let mut gains = Vec::new();
    for &(buffer, len) in rows {
        let data = module.buffer(buffer);
        let writes = |stmt: &Stmt| stmt.op.written().is_some_and(|own| module.buffer(own).base() == data.base());
        let row = Row { buffer, len, is_written: task.body().any(&writes) };
        let copying = COPY_CYCLES * len as f64 * if row.is_written { 2.0 } else { 1.0 };
        let gain = data.base().map_or(0.0, |array| cost.strided_per_iteration(array)) - copying;
        let bytes = len.saturating_mul(data.ty.bytes() * u64::from(width));
        gains.extend((gain > 0.0 && len >= STEP && data.ty.bytes() >= LEAST_BYTES).then_some((gain, bytes, row)));
    }
    gains.sort_by(|a, b| (b.0 / b.1 as f64).total_cmp(&(a.0 / a.1 as f64)));
    let mut room = limit.min(MAX_BYTES);
    gains.retain(|&(_, bytes, _)| room.checked_sub(bytes).map(|left| room = left).is_some());
    gains.into_iter().map(|(.., row)| row).collect()
}

/// The copies of one iteration.
pub(super) struct Copies {
    iteration: Value,
    /// Each row with its copy.
    each: Vec<(Row, Buffer)>,
}

impl Copies {
    /// Builds the code that copies in the `rows` of an `iteration`.
    pub fn new(b: &mut Builder, rows: &[Row], iteration: Value) -> Self {
        let declare = |&row: &Row| {
            let data = b.buffer(row.buffer).clone();
            (row, b.local(&data.name, data.ty, &[row.len]))
        };
        let this = Self { iteration, each: rows.iter().map(declare).collect() };
        this.each.iter().for_each(|&(row, copy)| this.transfer(b, row, copy, true));
        this
    }

    /// Builds the code that copies back the rows which may have changed.
    pub fn write_back(&self, b: &mut Builder) {
        self.each.iter().filter(|(row, _)| row.is_written).for_each(|&(row, copy)| self.transfer(b, row, copy, false));
    }

    /// Builds a loop that moves a row `inwards` to its copy, or back. The last step may overlap the step before it.
    fn transfer(&self, b: &mut Builder, row: Row, copy: Buffer, inwards: bool) {
        let start = b.with(Pure::Mul, self.iteration, row.len);
        let steps = b.constant(row.len.div_ceil(STEP));
        b.for_each(steps, |b, step| {
            let within = b.with(Pure::Mul, step, STEP);
            let within = if row.len.is_multiple_of(STEP) { within } else { b.with(Pure::Min, within, row.len - STEP) };
            let mut ends = [(row.buffer, b.add(start, within)), (copy, within)];
            ends.rotate_left(usize::from(!inwards));
            let [from, to] = ends.map(|(buffer, first)| (buffer, [0, 1, 2, 3].map(|k| b.with(Pure::Add, first, k))));
            let scalars = from.1.map(|at| b.load(from.0, &[at]));
            to.1.into_iter().zip(scalars).for_each(|(at, scalar)| b.store(to.0, &[at], scalar));
        });
    }

    /// Builds a load or a store in a copy, and returns its results. It returns `None` for any other statement.
    pub fn access(&self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Option<Vec<Value>> {
        let (buffer, operands) = stmt.op.access()?;
        let array: LaunchParam = b.buffer(buffer).base()?;
        let &(row, copy) = self.each.iter().find(|(row, _)| b.buffer(row.buffer).base() == Some(array))?;
        // The last term is zero, unless the iteration's number also indexes an axis inside the row.
        let (rest, factor) = self.separate(b, args[operands], &mut FxHashMap::default());
        let excess = b.with(Pure::Mul, self.iteration, factor.wrapping_sub(row.len.cast_signed()));
        let offset = b.add(rest, excess);
        let [own, copied] = [buffer, copy].map(|buffer| Pure::Bitcast(b.buffer(buffer).ty));
        if let Op::Store(_) = stmt.op {
            let value = b.pure(copied, &args[..1]);
            b.store(copy, &[offset], value);
            return Some(Vec::new());
        }
        let value = b.load(copy, &[offset]);
        Some(vec![b.pure(own, &[value])])
    }

    /// Writes `value` as `rest + factor * iteration`, and returns `rest` and `factor`.
    fn separate(&self, b: &mut Builder, value: Value, known: &mut FxHashMap<Value, (Value, i64)>) -> (Value, i64) {
        if value <= self.iteration || known.contains_key(&value) {
            let plain = if value == self.iteration { (b.zero, 1) } else { (value, 0) };
            return known.get(&value).copied().unwrap_or(plain);
        }
        let parts = match Linear::of(b, value) {
            Some(Linear::Sum(first, second)) => {
                let [first, second] = [first, second].map(|term| self.separate(b, term, known));
                (b.add(first.0, second.0), first.1.wrapping_add(second.1))
            }
            Some(Linear::Scaled(term, by)) => match self.separate(b, term, known) {
                (_, 0) => (value, 0),
                (rest, factor) => (b.with(Pure::Mul, rest, by), factor.wrapping_mul(by)),
            },
            _ => (value, 0),
        };
        *known.entry(value).or_insert(parts)
    }
}
