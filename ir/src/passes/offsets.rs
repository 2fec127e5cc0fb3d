//! Replaces each index by an offset in scalars. This is the only place that knows array layouts.
//!
//! An offset is a sum with a term for each loop, from the outermost, and then a constant. So what a
//! loop does not change can move out of it, and neighbouring accesses differ only by their constants.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::builder::{Builder, Rewrite, rewrite};
use crate::{ArrayLayout, Buffer, Def, Module, Op, Pure, Region, Register, Scalar, Stmt, Storage, Value};

/// How many operations deep an index is taken apart.
const DEPTH: u32 = 4;
/// The level of constants, which come last.
const CONSTANT: u32 = u32::MAX;

pub(crate) fn run(module: &mut Module, body: &Region) -> Region {
    rewrite(module, body, &mut Offsets::default())
}

#[derive(Default)]
struct Offsets {
    /// The loops around the current statement.
    loops: u32,
    /// For each old value, how many loops are around the innermost one in which it changes.
    levels: FxHashMap<Value, u32>,
}

/// A sum of new values, by their levels.
type Terms = BTreeMap<u32, Value>;

impl Rewrite for Offsets {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        let level = match stmt.op {
            Op::Pure(_) => stmt.args.iter().map(|&arg| self.level(arg)).max().unwrap_or(0),
            _ => self.loops,
        };
        self.levels.extend(stmt.results.iter().map(|&result| (result, level)));
        if let Some((buffer, operands)) = stmt.op.access() {
            let offset = self.offset(b, buffer, stmt.index());
            return b.copy_stmt(self, stmt, &[&args[..operands], &[offset]].concat());
        }
        let repeats = u32::from(matches!(stmt.op, Op::For | Op::Loop | Op::Parallel(_) | Op::Repeat(_)));
        self.loops += repeats;
        self.levels.extend(stmt.regions.iter().flat_map(|region| &region.params).map(|&param| (param, self.loops)));
        let results = b.copy_stmt(self, stmt, args);
        self.loops -= repeats;
        results
    }
}

/// [`ArrayLayout::room`] of the array that a buffer is in.
pub(crate) fn room(b: &mut Builder, buffer: Buffer) -> Value {
    let len = b.buffer(buffer).shape_registers().fold(b.constant(1u64), |len, extent| {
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

impl Offsets {
    fn level(&self, value: Value) -> u32 {
        self.levels.get(&value).copied().unwrap_or(0)
    }

    /// Adds `factor` times the old value `index`.
    fn add_index(&self, b: &mut Builder, terms: &mut Terms, index: Value, factor: i64, depth: u32) {
        let parts = match b.def(index) {
            Def::Pure(op, args) if depth > 0 => match (op, b.as_bits(args[args.len() - 1])) {
                (Pure::Add, _) => vec![(args[0], factor), (args[1], factor)],
                (Pure::Sub, _) => vec![(args[0], factor), (args[1], factor.wrapping_neg())],
                (Pure::Mul, Some(by)) => vec![(args[0], factor.wrapping_mul(by.cast_signed()))],
                _ => Vec::new(),
            },
            _ => Vec::new(),
        };
        if parts.is_empty() {
            let term = b.with(Pure::Mul, b.new_value(index), factor);
            add_term(b, terms, self.level(index), term);
        }
        parts.into_iter().for_each(|(part, factor)| self.add_index(b, terms, part, factor, depth - 1));
    }

    /// The row-major position of an old index, given as pairs with its extents.
    fn position(&self, b: &mut Builder, axes: &[(Value, Value)]) -> Terms {
        axes.iter().fold(Terms::new(), |position, &(at, extent)| {
            let mut position = scaled(b, position, extent);
            self.add_index(b, &mut position, at, 1, DEPTH);
            position
        })
    }

    fn offset(&self, b: &mut Builder, buffer: Buffer, index: &[Value]) -> Value {
        self.terms(b, buffer, index).into_values().fold(b.zero, |sum, term| b.add(sum, term))
    }

    fn terms(&self, b: &mut Builder, buffer: Buffer, index: &[Value]) -> Terms {
        let data = b.buffer(buffer).clone();
        let Storage::Array { base, layout, element, channel } = data.storage else {
            let axes: Vec<_> = index.iter().zip(data.dims).map(|(&at, dim)| (at, b.constant(dim))).collect();
            return self.position(b, &axes);
        };
        let extent = |b: &mut Builder, axis: u8| b.input(Scalar::U64, Register(base.0 + 1 + u32::from(axis)));
        let axes: Vec<_> = layout.order.iter().map(|&axis| (index[usize::from(axis)], extent(b, axis))).collect();
        let mut which = self.position(b, &axes);
        let size = data.ty.bytes();
        let mut within = Terms::from([(CONSTANT, b.constant(channel.offset / size))]);
        for (&at, (_, stride)) in index[axes.len()..].iter().zip(channel.axes) {
            self.add_index(b, &mut within, at, (stride / size).cast_signed(), DEPTH);
        }
        if layout.planar {
            let plane = room(b, buffer);
            within = scaled(b, within, plane);
        } else {
            let scalars = b.constant(element / size);
            which = scaled(b, which, scalars);
        }
        within.into_iter().for_each(|(level, term)| add_term(b, &mut which, level, term));
        which
    }
}
