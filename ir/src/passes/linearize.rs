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

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Outcome, own_rows};
use crate::analysis::{Loops, Ranges, affine};
use crate::builder::{Builder, Rewrite};
use crate::{ArrayLayout, Buffer, KernelIr, LaunchParam, Op, OwnRow, ParallelLoop, Pure, Scalar, Stmt, Storage, Value};

/// How many operations deep an index is taken apart.
const DEPTH: u32 = 4;
/// The level of constants, which come last.
const CONSTANT: u32 = u32::MAX;

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    let mut rows_of_loops = FxHashMap::default();
    let ranges = OnceCell::new();
    kernel.body.walk(&mut |stmt| {
        if matches!(stmt.op, Op::Parallel(_)) && !kernel.host.is_gpu {
            let rows =
                own_rows::find(&kernel.module, stmt, &|value| ranges.get_or_init(|| Ranges::new(kernel)).of(value));
            rows_of_loops.insert(std::ptr::from_ref(stmt), rows);
        }
    });
    let mut pass = Linearize { loops: Loops::new(&kernel.body), rows_of_loops, rows: BTreeMap::new(), iteration: None };
    Ok(Some(kernel.rewritten(&mut pass)))
}

struct Linearize {
    loops: Loops,
    /// For each parallel loop on the CPU, the arrays of which each iteration has a row.
    rows_of_loops: FxHashMap<*const Stmt, BTreeMap<LaunchParam, OwnRow>>,
    /// The same for the current loop, and the old value of its index.
    rows: BTreeMap<LaunchParam, OwnRow>,
    iteration: Option<Value>,
}

/// A sum of new values, by the level of the loop in which each changes.
type Terms = BTreeMap<u32, Value>;

impl Rewrite for Linearize {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        if let Op::Parallel(info) = &stmt.op
            && let Some(rows) = self.rows_of_loops.remove(&std::ptr::from_ref(stmt))
        {
            self.rows = rows;
            self.iteration = stmt.regions[0].params.first().copied();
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
        if let Some(&row) = b.buffer(buffer).base().and_then(|array| self.rows.get(&array))
            && b.buffer(row.buffer).ty.bytes() == b.buffer(buffer).ty.bytes()
        {
            let within = self.offset(b, buffer, stmt.index(), Some(row));
            offset = b.pure(Pure::InRow, &[offset, within]);
        }
        b.copy_stmt(self, stmt, &[&args[..operands], &[offset]].concat())
    }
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
        self.add_terms(b, terms, affine::terms(b, index, depth), factor);
    }

    fn add_terms(&self, b: &mut Builder, terms: &mut Terms, old: Vec<(Value, i64)>, factor: i64) {
        for (value, own_factor) in old {
            let term = b.with(Pure::Mul, b.new_value(value), factor.wrapping_mul(own_factor));
            add_term(b, terms, self.loops.level(value), term);
        }
    }

    /// Returns the terms of the row-major position of an old index. `axes` pairs each part of the index with its
    /// extent. The part at the place `own` is counted from the start of the iteration's row.
    fn position(&self, b: &mut Builder, axes: &[(Value, Value)], own: Option<usize>) -> Terms {
        axes.iter().enumerate().fold(Terms::new(), |position, (place, &(at, extent))| {
            let mut position = scaled(b, position, extent);
            match self.iteration.filter(|_| own == Some(place)) {
                Some(iteration) => self.add_terms(b, &mut position, own_rows::split(b, at, iteration).1, 1),
                None => self.add_index(b, &mut position, at, 1),
            }
            position
        })
    }

    /// Returns the offset of an old index. With a `row`, it is the offset in a copy of that row, whose planes have no
    /// padding.
    fn offset(&self, b: &mut Builder, buffer: Buffer, index: &[Value], row: Option<OwnRow>) -> Value {
        self.terms(b, buffer, index, row).into_values().fold(b.zero, |sum, term| b.add(sum, term))
    }

    fn terms(&self, b: &mut Builder, buffer: Buffer, index: &[Value], row: Option<OwnRow>) -> Terms {
        let data = b.buffer(buffer).clone();
        let Storage::Array { base, layout, element, channel } = data.storage else {
            let axes: Vec<_> = index.iter().zip(data.dims).map(|(&at, dim)| (at, b.constant(dim))).collect();
            return self.position(b, &axes, None);
        };
        let extent = |b: &mut Builder, axis: u8| match row {
            Some(row) if row.axis == axis => b.constant(row.len),
            _ => b.input(Scalar::U64, LaunchParam(base.0 + 1 + u32::from(axis))),
        };
        let axes: Vec<_> = layout.order.iter().map(|&axis| (index[usize::from(axis)], extent(b, axis))).collect();
        let own = row.and_then(|row| layout.order.iter().position(|&axis| axis == row.axis));
        // `which` is the position of the element in the array, and `within` is that of the scalar in the element.
        let mut which = self.position(b, &axes, own);
        let size = data.ty.bytes();
        let mut within = Terms::from([(CONSTANT, b.constant(channel.offset / size))]);
        for (&at, (_, stride)) in index[layout.order.len()..].iter().zip(channel.axes) {
            self.add_index(b, &mut within, at, (stride / size).cast_signed());
        }
        if layout.planar {
            let plane = match row {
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
