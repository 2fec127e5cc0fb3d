//! Replaces each index by an offset in scalars. This is the only place that knows array layouts.

use crate::builder::{Builder, Rewrite, rewrite};
use crate::{Buffer, Module, Pure, Region, Register, Scalar, Stmt, Storage, Value};

pub(crate) fn run(module: &mut Module, body: &Region) -> Region {
    rewrite(module, body, &mut Offsets)
}

struct Offsets;

impl Rewrite for Offsets {
    fn stmt(&mut self, b: &mut Builder, stmt: &Stmt, args: &[Value]) -> Vec<Value> {
        let Some((buffer, operands)) = stmt.op.access() else { return b.copy_stmt(self, stmt, args) };
        let offset = offset(b, buffer, &args[operands..]);
        b.copy_stmt(self, stmt, &[&args[..operands], &[offset]].concat())
    }
}

/// The row-major position of an index, given as pairs with its extents.
fn position(b: &mut Builder, axes: &[(Value, Value)]) -> Value {
    axes.iter().fold(b.constant(0u64), |position, &(at, extent)| {
        let row = b.mul(position, extent);
        b.add(row, at)
    })
}

fn offset(b: &mut Builder, buffer: Buffer, index: &[Value]) -> Value {
    let data = b.buffer(buffer).clone();
    let Storage::Array { base, layout, element, channel } = data.storage else {
        let axes: Vec<_> = index.iter().zip(data.dims).map(|(&at, dim)| (at, b.constant(dim))).collect();
        return position(b, &axes);
    };
    let extent = |b: &mut Builder, axis: u8| b.input(Scalar::U64, Register(base.0 + 1 + u32::from(axis)));
    let axes: Vec<_> = layout.order.iter().map(|&axis| (index[usize::from(axis)], extent(b, axis))).collect();
    let (which, size) = (position(b, &axes), data.ty.bytes());
    let mut within = b.constant(channel.offset / size);
    for (&at, (_, stride)) in index[axes.len()..].iter().zip(channel.axes) {
        let step = b.with(Pure::Mul, at, stride / size);
        within = b.add(within, step);
    }
    if layout.planar {
        let plane = axes.iter().fold(within, |plane, &(_, extent)| b.mul(plane, extent));
        b.add(plane, which)
    } else {
        let start = b.with(Pure::Mul, which, element / size);
        b.add(start, within)
    }
}
