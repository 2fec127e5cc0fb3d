//! Marks the CPU loads for which memory should be asked for in advance, as the hardware would be late.
//!
//! There are two cases:
//!
//! - A block that copies a tile to shared memory reads the array in bursts and out of order, which the hardware does not
//!   foresee. Its loads prefetch what a later tile, or the next block, is likely to want.
//! - A load with a mask does not seem to train the hardware's prefetcher. Without help, `y[i] = x[i].sin()` takes three times
//!   as long on a Zen 5 once its arrays have outgrown the second-level cache.
//!
//! Loads with no mask are left to the hardware: with prefetches, a long dot product takes 30% longer there.
//!
//! A prefetch cannot fault and changes no memory, so it may reach past the end of the array.

use rustc_hash::FxHashSet;

use super::Outcome;
use crate::analysis::affine::displaced;
use crate::{AccessKind, Buffer, KernelIr, Module, Op, Region, Stmt, Storage, TailStrategy, Value};

/// An array, with the root of an index into it. Neighbours such as `x[i]` and `x[i + 1]` are in one stream.
type Stream = (Buffer, Value);

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    let module = &kernel.module;
    kernel.body.walk_mut(&mut |stmt| {
        let (Op::Lanes(tail), Some(body)) = (&stmt.op, stmt.regions.first_mut()) else { return };
        if fills_shared(module, body) {
            body.walk_mut(&mut |stmt| stmt.attributes.prefetch = stream_of(module, stmt).is_some());
        } else if *tail != TailStrategy::Single {
            mark_masked(module, body, &mut FxHashSet::default());
        }
    });
    Ok(None)
}

/// Returns the stream of a contiguous load from an array.
fn stream_of(module: &Module, stmt: &Stmt) -> Option<Stream> {
    let Op::Load(buffer) = stmt.op else { return None };
    let is_array = matches!(module.buffer(buffer).storage, Storage::Array { .. });
    (is_array && stmt.attributes.access?.full == AccessKind::Contiguous)
        .then(|| (buffer, displaced(module, stmt.index()[0]).0))
}

/// Marks the first load of each stream that has not been `seen`, if it has a mask. An inner loop is left alone, as it may have
/// more streams than the cache has room for.
fn mark_masked(module: &Module, region: &mut Region, seen: &mut FxHashSet<Stream>) {
    for stmt in region.stmts.iter_mut().filter(|stmt| !stmt.op.is_loop()) {
        let is_first = stream_of(module, stmt).is_some_and(|stream| seen.insert(stream));
        stmt.attributes.prefetch = is_first && stmt.attributes.access.is_some_and(|access| access.always_masked);
        stmt.regions.iter_mut().for_each(|inner| mark_masked(module, inner, seen));
    }
}

/// Returns whether the lanes store to a local from outside their loop, which is what shared memory has become.
fn fills_shared(module: &Module, body: &Region) -> bool {
    let is_own = |buffer| body.any(&|stmt| matches!(stmt.op, Op::Declare(declared) if declared == buffer));
    body.any(&|stmt| matches!(stmt.op, Op::Store(to) if module.buffer(to).storage == Storage::Local && !is_own(to)))
}
