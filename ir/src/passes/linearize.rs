//! Linearisation. It replaces the index of each access, which has a value for each axis, by one offset in scalars.
//!
//! For a row-major matrix of `Vec3`s with `n` columns:
//!
//! ```text
//! m[[i, j + 1]].y          →          offset (i * n * 3) + (j * 3) + 4
//! ```
//!
//! The offset is a sum with one term for each loop, from the outermost to the innermost, and then a constant. So LLVM
//! can move what a loop does not change out of it, and neighbouring accesses differ only by their constants.
//!
//! Regrouping the sum is exact, since sums and products of words obey the usual laws even when they wrap.
//!
//! An offset no longer shows that an iteration stays in its own row of an array, which the CPU's scheduler wants to know.
//! So the pass lists such arrays, and marks each of their offsets with the offset that it has in a copy of the row.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Outcome;
use crate::analysis::{Loops, affine};
use crate::builder::{Builder, Rewrite};
use crate::{
    ArrayLayout, Buffer, BufferData, KernelIr, LaunchParam, Module, Op, ParallelLoop, Pure, Scalar, Stmt, Storage,
    Value,
};

/// How many operations deep an index is taken apart.
const DEPTH: u32 = 4;
/// The level of constants, which come last.
const CONSTANT: u32 = u32::MAX;

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    let mut pass = Linearize { loops: Loops::new(&kernel.body), is_gpu: kernel.host.is_gpu, rows: BTreeMap::new() };
    Ok(Some(kernel.rewritten(&mut pass)))
}

struct Linearize {
    loops: Loops,
    is_gpu: bool,
    /// The arrays of which each iteration of the current loop has a row, each with a buffer and the axis of the rows.
    rows: BTreeMap<LaunchParam, (Buffer, u8)>,
}

/// A sum of new values, by the level of the loop in which each changes.
type Terms = BTreeMap<u32, Value>;

impl Rewrite for Linearize {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        if let Op::Parallel(info) = &stmt.op
            && !self.is_gpu
        {
            self.rows = own_rows(b, stmt);
            let body = b.copy_body(self, &stmt.regions[0]);
            let own_rows = std::mem::take(&mut self.rows).into_values().collect();
            b.loc = stmt.loc;
            return b.add_stmt(
                Op::Parallel(Arc::new(ParallelLoop { own_rows, ..(**info).clone() })),
                args,
                vec![body],
                &[],
            );
        }
        let Some((buffer, operands)) = stmt.op.access() else { return b.copy_stmt(self, stmt, args) };
        let mut offset = self.offset(b, buffer, stmt.index(), None);
        if let Some(&(_, axis)) = b.buffer(buffer).base().and_then(|array| self.rows.get(&array)) {
            let within = self.offset(b, buffer, stmt.index(), Some(axis));
            offset = b.pure(Pure::InRow, &[offset, within]);
        }
        b.copy_stmt(self, stmt, &[&args[..operands], &[offset]].concat())
    }
}

/// Returns the [`ParallelLoop::own_rows`] of a loop. Only a heavy loop with one axis and no blocks has any. An array that
/// has one axis, or whose scalars differ in size, is left out.
fn own_rows(module: &Module, parallel: &Stmt) -> BTreeMap<LaunchParam, (Buffer, u8)> {
    let body = &parallel.regions[0];
    let (&[iteration], true) = (&body.params[..], body.is_heavy(module)) else { return BTreeMap::new() };
    let mut arrays = BTreeMap::new();
    body.walk(&mut |stmt| {
        let Some((buffer, _)) = stmt.op.access() else { return };
        let BufferData { ty, storage: Storage::Array { base, layout, .. }, .. } = module.buffer(buffer) else { return };
        let all = || if layout.order.len() > 1 { layout.order.to_vec() } else { Vec::new() };
        let (first, axes) = arrays.entry(*base).or_insert_with(|| (buffer, all()));
        let is_plain = matches!(stmt.op, Op::Load(_) | Op::Store(_)) && ty.bytes() == module.buffer(*first).ty.bytes();
        axes.retain(|&axis| is_plain && stmt.index()[usize::from(axis)] == iteration);
    });
    arrays.into_iter().filter_map(|(array, (buffer, axes))| Some((array, (buffer, *axes.first()?)))).collect()
}

/// Builds [`ArrayLayout::room`] of the array that a buffer is in.
pub(crate) fn room(b: &mut Builder, buffer: Buffer) -> Value {
    let len = b.buffer(buffer).shape_params().fold(b.constant(1u64), |len, extent| {
        let extent = b.input(Scalar::U64, extent);
        b.mul(len, extent)
    });
    if !matches!(&b.buffer(buffer).storage, Storage::Array { layout, .. } if layout.planar) {
        return len;
    }
    let padded = b.with(Pure::Add, len, ArrayLayout::PLANE_STEP - 1);
    let steps = b.with(Pure::Div, padded, ArrayLayout::PLANE_STEP);
    let odd = b.with(Pure::Or, steps, 1);
    b.with(Pure::Mul, odd, ArrayLayout::PLANE_STEP)
}

/// Adds `term` to the sum for its `level`. A constant always goes to the level [`CONSTANT`].
fn add_term(b: &mut Builder, terms: &mut Terms, level: u32, term: Value) {
    let level = match b.as_const(term) {
        Some(_) => CONSTANT,
        None if level == CONSTANT => 0,
        None => level,
    };
    let sum = terms.get(&level).map_or(term, |&earlier| b.add(earlier, term));
    terms.insert(level, sum);
}

fn scaled(b: &mut Builder, terms: Terms, factor: Value) -> Terms {
    let mut result = Terms::new();
    for (level, term) in terms {
        let term = b.mul(term, factor);
        add_term(b, &mut result, level, term);
    }
    result
}

impl Linearize {
    /// Adds `factor` times the old value `index` to `terms`.
    fn add_index(&self, b: &mut Builder, terms: &mut Terms, index: Value, factor: i64) {
        // A constant that is added does not count towards the depth, so that neighbours are taken apart alike.
        let depth = DEPTH + u32::from(affine::displaced(b, index).0 != index);
        for (value, own_factor) in affine::terms(b, index, depth) {
            let term = b.with(Pure::Mul, b.new_value(value), factor.wrapping_mul(own_factor));
            add_term(b, terms, self.loops.level(value), term);
        }
    }

    /// Returns the terms of the row-major position of an old index. `axes` pairs each part of the index with its
    /// extent.
    fn position(&self, b: &mut Builder, axes: &[(Value, Value)]) -> Terms {
        axes.iter().fold(Terms::new(), |position, &(at, extent)| {
            let mut position = scaled(b, position, extent);
            self.add_index(b, &mut position, at, 1);
            position
        })
    }

    /// Returns the offset of an old index. With `row_axis`, it is the offset in a copy that lacks this axis, and whose
    /// planes have no padding.
    fn offset(&self, b: &mut Builder, buffer: Buffer, index: &[Value], row_axis: Option<u8>) -> Value {
        self.terms(b, buffer, index, row_axis).into_values().fold(b.zero, |sum, term| b.add(sum, term))
    }

    fn terms(&self, b: &mut Builder, buffer: Buffer, index: &[Value], row_axis: Option<u8>) -> Terms {
        let data = b.buffer(buffer).clone();
        let Storage::Array { base, layout, element, channel } = data.storage else {
            let axes: Vec<_> = index.iter().zip(data.dims).map(|(&at, dim)| (at, b.constant(dim))).collect();
            return self.position(b, &axes);
        };
        let extent = |b: &mut Builder, axis: u8| b.input(Scalar::U64, LaunchParam(base.0 + 1 + u32::from(axis)));
        let kept = layout.order.iter().filter(|&&axis| Some(axis) != row_axis);
        let axes: Vec<_> = kept.map(|&axis| (index[usize::from(axis)], extent(b, axis))).collect();
        // `which` is the position of the element in the array, and `within` is that of the scalar in the element.
        let mut which = self.position(b, &axes);
        let size = data.ty.bytes();
        let mut within = Terms::from([(CONSTANT, b.constant(channel.offset / size))]);
        for (&at, (_, stride)) in index[layout.order.len()..].iter().zip(channel.axes) {
            self.add_index(b, &mut within, at, (stride / size).cast_signed());
        }
        if layout.planar {
            let plane = match row_axis {
                Some(_) => axes[1..].iter().fold(axes[0].1, |plane, axis| b.mul(plane, axis.1)),
                None => room(b, buffer),
            };
            within = scaled(b, within, plane);
        } else {
            let scalars = b.constant(element / size);
            which = scaled(b, which, scalars);
        }
        within.into_iter().for_each(|(level, term)| add_term(b, &mut which, level, term));
        which
    }
}
