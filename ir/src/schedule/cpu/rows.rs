//! Copies the rows of an array into memory in which the lanes lie side by side.
//!
//! In `for env in 0..envs { .. mass[[env, i, j]] .. }`, a row-major `mass` makes every access a gather. But only
//! iteration `env` reaches row `env`, as [`ParallelLoop::own_rows`](crate::ParallelLoop::own_rows) says. So the iteration
//! can copy its row to a local buffer, work there, and copy the row back. The lanes' copies of a local are interleaved,
//! which makes each access one vector.
//!
//! The copying is a transposition, and pays if the row's scalars are used several times. It can pay even if the
//! environment is the fastest axis. A row's scalars then lie far apart, and with 1,024 environments they all compete for
//! one set of the cache.

use super::estimate::Cost;
use crate::builder::{Builder, Rewrite, rewrite};
use crate::passes::dead_code;
use crate::passes::linearize::room;
use crate::schedule::LoopTask;
use crate::{Access, Buffer, LaunchParam, Module, Op, OwnRow, Pure, Region, Scalar, Stmt, Storage, Value};

/// The scalars that each lane moves at once.
const STEP: u64 = Access::MAX_SPAN as u64;
/// The least bytes in a scalar that can be transposed.
const LEAST_BYTES: u64 = 4;
/// The estimated cycles of moving a scalar in one direction: for each lane if it is transposed, and otherwise for all.
const TRANSPOSING_CYCLES: f64 = 1.2;
const COPYING_CYCLES: f64 = 6.0;
/// The most bytes of all the copies in all the lanes, so that they stay in a core's cache.
const MAX_BYTES: u64 = 384 << 10;

/// The row of an array that an iteration has to itself. In each plane of the array, it is some *runs* of neighbouring
/// scalars. A row-major array has one plane with one run.
#[derive(Clone, Copy, Debug)]
pub(super) struct Row {
    /// One of the array's buffers. An offset in it can reach any scalar of the array.
    pub buffer: Buffer,
    /// The launch parameter that holds the extent of the rows' axis, and the scalars between neighbours on that axis.
    extent: LaunchParam,
    pitch: u64,
    planes: u64,
    runs: u64,
    run_len: u64,
    is_written: bool,
}

impl Row {
    /// Describes an own row. It returns `None` if some other extent is not known, or if it cannot be
    /// copied.
    pub fn new(
        module: &Module,
        task: &LoopTask,
        OwnRow { buffer, axis, len }: OwnRow,
        known: impl Fn(LaunchParam) -> Option<u64>,
    ) -> Option<Self> {
        let data = module.buffer(buffer);
        let Storage::Array { layout, element, .. } = &data.storage else { return None };
        let extents: Vec<LaunchParam> = data.shape_params().collect();
        let product = |axes: &[u8]| {
            axes.iter().try_fold(1u64, |product, &own| product.checked_mul(known(extents[usize::from(own)])?))
        };
        let position = layout.order.iter().position(|&own| own == axis)?;
        let scalars = element / data.ty.bytes();
        let [planes, each] = if layout.planar { [scalars, 1] } else { [1, scalars] };
        let writes = |stmt: &Stmt| stmt.op.written().is_some_and(|own| module.buffer(own).base() == data.base());
        // In a plane of scalars of another size, a row's bytes are those of other elements, which a fused loop may be storing.
        let is_mixed = module.buffers().any(|(_, own)| own.base() == data.base() && own.ty.bytes() != data.ty.bytes());
        if layout.planar && is_mixed && task.body().any(&writes) {
            return None;
        }
        let pitch = product(&layout.order[position + 1..])?.checked_mul(each)?;
        Some(Self {
            buffer,
            extent: extents[usize::from(axis)],
            pitch,
            planes,
            runs: product(&layout.order[..position])?,
            run_len: pitch.checked_mul(len)?,
            is_written: task.body().any(&writes),
        })
    }

    /// Returns whether the accesses to `buffer` go to the row's copy.
    fn holds(self, module: &Module, buffer: Buffer) -> bool {
        let [own, other] = [self.buffer, buffer].map(|buffer| module.buffer(buffer));
        own.base() == other.base() && own.ty.bytes() == other.ty.bytes()
    }

    fn len(self) -> u64 {
        self.planes.saturating_mul(self.runs).saturating_mul(self.run_len)
    }
}

/// Returns code without the marks that `linearize` has put on the offsets of rows, or `None` if it has none.
pub(super) fn unmarked(module: &mut Module, task: &Region) -> Option<Region> {
    struct Unmark;
    impl Rewrite for Unmark {
        fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
            if let Op::Pure(Pure::InRow) = stmt.op { vec![args[0]] } else { b.copy_stmt(self, stmt, args) }
        }
    }
    task.any(&|stmt| matches!(stmt.op, Op::Pure(Pure::InRow))).then(|| {
        let mut plain = rewrite(module, task, &mut Unmark);
        dead_code::remove(module, &mut plain);
        plain
    })
}

/// Returns the `rows` that are worth copying, given the `cost` of the `marked` loop in `width` lanes without copies.
/// Together they take at most `limit` bytes.
pub(super) fn worthwhile(
    module: &Module,
    marked: &LoopTask,
    rows: &[Row],
    cost: &Cost,
    width: u32,
    limit: u64,
) -> Vec<Row> {
    let mut gains = Vec::new();
    for &row in rows {
        let data = module.buffer(row.buffer);
        let lacks_mark = |stmt: &Stmt| {
            stmt.op.access().is_some_and(|(own, _)| row.holds(module, own))
                && module.operands(Pure::InRow, stmt.index()[0]).is_none()
        };
        let each = if row.run_len > 1 { TRANSPOSING_CYCLES } else { COPYING_CYCLES / f64::from(width) };
        let copying = each * row.len() as f64 * if row.is_written { 2.0 } else { 1.0 };
        let gain = data.base().map_or(0.0, |array| cost.gain_of_copy(array)) - copying;
        let bytes = row.len().saturating_mul(data.ty.bytes() * u64::from(width));
        if gain > 0.0 && bytes > 0 && data.ty.bytes() >= LEAST_BYTES && !marked.body().any(&lacks_mark) {
            gains.push((gain, bytes, row));
        }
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
            (row, b.local(&data.name, data.ty, &[row.len()]))
        };
        let this = Self { iteration, each: rows.iter().map(declare).collect() };
        this.each.iter().for_each(|&(row, copy)| this.transfer(b, row, copy, true));
        this
    }

    /// Builds the code that copies back the rows which may have changed.
    pub fn write_back(&self, b: &mut Builder) {
        self.each.iter().filter(|(row, _)| row.is_written).for_each(|&(row, copy)| self.transfer(b, row, copy, false));
    }

    /// Builds the loops that move a row `inwards` to its copy, or back. A run's last step may overlap the one before it.
    fn transfer(&self, b: &mut Builder, row: Row, copy: Buffer, inwards: bool) {
        let span = STEP.min(row.run_len);
        let plane_len = room(b, row.buffer);
        let extent = b.input(Scalar::U64, row.extent);
        let run_pitch = b.with(Pure::Mul, extent, row.pitch);
        b.each_index(&[row.planes, row.runs, row.run_len.div_ceil(span)], &[], &mut |b, index| {
            let &[plane, run, step] = index else { unreachable!("there are three loops") };
            let within = b.with(Pure::Mul, step, span);
            let within =
                if row.run_len.is_multiple_of(span) { within } else { b.with(Pure::Min, within, row.run_len - span) };
            let [runs, run_len] = [row.runs, row.run_len].map(|extent| b.constant(extent));
            let plane_start = b.mul(plane, plane_len);
            let run_start = b.mul(run, run_pitch);
            let in_run = b.row_major([(self.iteration, extent), (within, run_len)]);
            let in_plane = b.add(run_start, in_run);
            let in_copy = b.row_major([(plane, runs), (run, runs), (within, run_len)]);
            let mut ends = [(row.buffer, b.add(plane_start, in_plane)), (copy, in_copy)];
            ends.rotate_left(usize::from(!inwards));
            let [from, to] =
                ends.map(|(buffer, first)| (buffer, Vec::from_iter((0..span).map(|k| b.with(Pure::Add, first, k)))));
            let scalars: Vec<Value> = from.1.iter().map(|&at| b.load(from.0, &[at])).collect();
            to.1.into_iter().zip(scalars).for_each(|(at, scalar)| b.store(to.0, &[at], scalar));
        });
    }

    /// Builds what a statement of the marked loop becomes, and returns its results. It returns `None` if the statement
    /// stays as it is.
    pub fn stmt(&self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Option<Vec<Value>> {
        if let Op::Pure(Pure::InRow) = stmt.op {
            return Some(vec![args[0]]);
        }
        let (buffer, _) = stmt.op.access()?;
        let &(_, copy) = self.each.iter().find(|(row, _)| row.holds(b, buffer))?;
        let offset = b.new_value(b.operands(Pure::InRow, stmt.index()[0]).expect("the offsets of a row are marked").1);
        let [own, copied] = [buffer, copy].map(|buffer| Pure::Bitcast(b.buffer(buffer).ty));
        if let Op::Store(_) = stmt.op {
            let value = b.pure(copied, &args[..1]);
            b.store(copy, &[offset], value);
            return Some(Vec::new());
        }
        let value = b.load(copy, &[offset]);
        Some(vec![b.pure(own, &[value])])
    }
}
