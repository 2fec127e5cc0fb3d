//! The CPU's loops over the threads of a block.

use crate::builder::Builder;
use crate::{Fill, Module, Op, Pure, Region, Scalar, Stmt, Value};

/// A loop over `start..end`, which is not reversed, as lanes or one at a time.
pub(super) fn range(b: &mut Builder, lanes: bool, start: Value, end: Value, body: impl FnOnce(&mut Builder, Value)) {
    if lanes {
        in_lanes(b, Fill::Any, start, end, body);
    } else {
        let count = b.sub(end, start);
        b.for_each(count, |b, k| {
            let index = b.add(start, k);
            body(b, index);
        });
    }
}

pub(super) fn in_lanes(b: &mut Builder, fill: Fill, start: Value, end: Value, body: impl FnOnce(&mut Builder, Value)) {
    let index = b.open(&[Scalar::U64])[0];
    body(b, index);
    let region = b.close(&[]);
    b.add_stmt(Op::Lanes(fill), &[start, end], vec![region], &[]);
}

/// Cuts `live` threads into rows of `len`. From row `first` on, `body` takes each row's number, its
/// first thread and its length.
pub(super) fn rows(b: &mut Builder, live: Value, len: u64, first: u64, body: impl FnOnce(&mut Builder, [Value; 3])) {
    let (size, first) = (b.constant(len), b.constant(first));
    let count = b.div_ceil(live, size);
    range(b, false, first, count, |b, row| {
        let start = b.mul(row, size);
        let left = b.sub(live, start);
        let whole = b.as_bits(live).is_some_and(|live| live.is_multiple_of(len));
        let len = if whole { size } else { b.min(left, size) };
        body(b, [row, start, len]);
    });
}

/// The length of the rows that a segment sees its threads in, if they fill whole vectors of `width`.
/// Run a row at a time, `thread / len` is uniform and `thread % len` is contiguous.
pub(super) fn row_len(module: &Module, segment: &Region, width: u32) -> Option<u64> {
    let mut found = None;
    segment.walk(&mut |stmt: &Stmt| {
        if matches!(stmt.op, Op::Pure(Pure::Div | Pure::Rem)) && stmt.args[0] == segment.params[0] {
            found = found.or(module.as_bits(stmt.args[1]).filter(|&len| len > 0 && len.is_multiple_of(width.into())));
        }
    });
    found
}
