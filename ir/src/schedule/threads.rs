//! Builds the loops of a CPU stage: the loops whose iterations are SIMD lanes, and the loops over the threads of a
//! block.

use rustc_hash::FxHashSet;

use crate::analysis::{Divergence, Variation};
use crate::builder::Builder;
use crate::{Module, Op, Pure, Region, Scalar, Stmt, Storage, TailStrategy, Value};

/// The most operations in a body that is compiled twice.
pub(super) const COPIED: usize = 300;

/// Builds a loop over `start..end`, as SIMD lanes or one index at a time. `start` must not exceed `end`.
pub(super) fn range(b: &mut Builder, lanes: bool, start: Value, end: Value, body: impl FnOnce(&mut Builder, Value)) {
    if lanes {
        in_lanes(b, TailStrategy::Epilogue, start, end, body);
    } else {
        let count = b.sub(end, start);
        b.for_each(count, |b, k| {
            let index = b.add(start, k);
            body(b, index);
        });
    }
}

/// Builds a loop in lanes, with a `tail` strategy that needs a second copy of the body. If that copy is not worth its
/// cost, the loop is [`TailStrategy::Masked`] instead.
pub(super) fn in_lanes(
    b: &mut Builder,
    tail: TailStrategy,
    start: Value,
    end: Value,
    body: impl FnOnce(&mut Builder, Value),
) {
    let loc = b.loc;
    let index = b.open(&[Scalar::U64])[0];
    body(b, index);
    let region = b.close(&[]);
    let tail = if is_small(b, &region, tail) && repays_copy(b, &region, tail) { tail } else { TailStrategy::Masked };
    b.loc = loc;
    b.add_stmt(Op::Lanes(tail), &[start, end], vec![region], &[]);
}

/// Returns whether a body is small enough to be compiled twice. The copy that `split-index-sets` makes of a stencil has
/// little left of its checks and of its arithmetic on indices, so those count for a sixth.
fn is_small(module: &Module, body: &Region, tail: TailStrategy) -> bool {
    let is_stencil = tail == TailStrategy::Split && !body.any(&|stmt| stmt.op.is_loop());
    let mut indexing = 0;
    body.walk(&mut |stmt| {
        let is_on_integers = stmt.args.iter().all(|&arg| !module.ty(arg).is_float());
        indexing += usize::from(is_stencil && is_on_integers && matches!(stmt.op, Op::Pure(_) | Op::Check(_)));
    });
    body.size() - indexing + indexing / 6 <= COPIED
}

/// Returns whether enough of a lanes loop's time goes on masks and indices to repay compiling its body twice.
fn repays_copy(module: &Module, body: &Region, tail: TailStrategy) -> bool {
    /// Returns the weight of the operations that would gain, and the weight of all operations. Operations in loops
    /// weigh more.
    fn weigh(module: &Module, lanes: &Divergence, indices: &FxHashSet<Value>, region: &Region) -> [u64; 2] {
        let weights = region.stmts.iter().map(|stmt| {
            let on_index =
                stmt.args.iter().any(|arg| matches!(lanes.of(*arg), Variation::Affine(_)) || indices.contains(arg));
            let own = match stmt.op {
                Op::Pure(Pure::Div | Pure::Rem) if on_index => 16,
                Op::Pure(_) => u64::from(on_index && lanes.of(stmt.results[0]) == Variation::Varying),
                _ => u64::from(
                    stmt.op
                        .access()
                        .is_some_and(|(buffer, _)| on_index || module.buffer(buffer).storage == Storage::Lanes),
                ),
            };
            let repeats = if matches!(stmt.op, Op::For | Op::Loop) { 16 } else { 1 };
            let inside = stmt
                .regions
                .iter()
                .map(|inner| weigh(module, lanes, indices, inner).map(|weight| weight.saturating_mul(repeats)));
            inside.fold([own, 1], add)
        });
        weights.fold([0, 0], add)
    }
    fn add(a: [u64; 2], b: [u64; 2]) -> [u64; 2] {
        [a[0].saturating_add(b[0]), a[1].saturating_add(b[1])]
    }
    let lanes = Divergence::in_lanes(module, body);
    // An index that has been cast or clamped is not affine, but it counts up in a stretch.
    let mut indices = FxHashSet::from_iter(body.params.iter().copied().filter(|_| tail == TailStrategy::Split));
    body.walk(&mut |stmt| {
        use Pure::*;
        let is_known = |arg: &Value| indices.contains(arg) || lanes.is_uniform(*arg);
        let counts = matches!(stmt.op, Op::Pure(Add | Sub | Cast(_) | Min | Max | Select | Rem | Lt | Le | Eq | Ne));
        if counts && stmt.args.iter().all(is_known) && !module.ty(stmt.results[0]).is_float() {
            indices.extend(Some(stmt.results[0]).filter(|&result| !lanes.is_uniform(result)));
        }
    });
    let [gain, all] = weigh(module, &lanes, &indices, body);
    gain >= all / 16
}

/// Cuts `live` threads into rows of `len`. From row `first` on, `body` takes each row's number, its
/// first thread and its length.
pub(super) fn rows(b: &mut Builder, live: Value, len: u64, first: u64, body: impl FnOnce(&mut Builder, [Value; 3])) {
    let size = b.constant(len);
    let first = b.constant(first);
    let count = b.div_ceil(live, size);
    range(b, false, first, count, |b, row| {
        let start = b.mul(row, size);
        let left = b.sub(live, start);
        let whole = b.as_bits(live).is_some_and(|live| live.is_multiple_of(len));
        let len = if whole { size } else { b.min(left, size) };
        body(b, [row, start, len]);
    });
}

/// Returns the constant `len` by which a segment divides the thread's number, if it is a multiple of `width`. If the
/// threads then run a row of `len` at a time, `thread / len` is uniform and `thread % len` is contiguous.
pub(super) fn row_len(module: &Module, segment: &Region, width: u32) -> Option<u64> {
    let mut found = None;
    segment.walk(&mut |stmt: &Stmt| {
        if matches!(stmt.op, Op::Pure(Pure::Div | Pure::Rem)) && stmt.args[0] == segment.params[0] {
            found = found.or(module.as_bits(stmt.args[1]).filter(|&len| len > 0 && len.is_multiple_of(width.into())));
        }
    });
    found
}
