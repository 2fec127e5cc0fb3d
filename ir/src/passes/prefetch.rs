//! Marks the contiguous CPU accesses for which memory should be asked for in advance, as the hardware would be late.
//!
//! There are two cases:
//!
//! - A loop that index-set splitting has rid of its checks and masks does very little with each vector, as in
//!   `y[i] += a * x[i]`. It waits for memory, so it prefetches what it loads and what it stores.
//! - A block that copies a tile to shared memory reads the array in bursts and out of order, which the hardware does
//!   not foresee. Its loads prefetch what a later tile, or the next block, is likely to want.
//!
//! A prefetch cannot fault and changes no memory, so it may reach past the end of the array.

use super::Outcome;
use crate::analysis::affine::displaced;
use crate::{AccessKind, KernelIr, Module, Op, Prefetch, Region, Storage, TailStrategy};

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    let module = &kernel.module;
    kernel.body.walk_mut(&mut |stmt| {
        if let Op::Lanes(tail) = stmt.op {
            mark(module, &mut stmt.regions[0], tail);
        }
    });
    Ok(None)
}

/// Marks the accesses in the body of one lanes loop.
fn mark(module: &Module, body: &mut Region, tail: TailStrategy) {
    let copies_tile = fills_shared(module, body);
    body.walk_mut(&mut |stmt| {
        let (Op::Load(buffer) | Op::Store(buffer)) = stmt.op else { return };
        let is_contiguous = stmt.attributes.access.is_some_and(|access| access.full == AccessKind::Contiguous);
        if !is_contiguous || !matches!(module.buffer(buffer).storage, Storage::Array { .. }) {
            return;
        }
        // Of neighbours such as `x[i - 1]`, `x[i]` and `x[i + 1]`, one is enough.
        if tail == TailStrategy::Exact && displaced(module, stmt.index()[0]).1 == 0 {
            stmt.attributes.prefetch = Some(Prefetch::Stream);
        } else if copies_tile && matches!(stmt.op, Op::Load(_)) {
            stmt.attributes.prefetch = Some(Prefetch::Tile);
        }
    });
}

/// Returns whether the lanes store to a local from outside their loop, which is what shared memory has become.
fn fills_shared(module: &Module, body: &Region) -> bool {
    let is_own = |buffer| body.any(&|stmt| matches!(stmt.op, Op::Declare(declared) if declared == buffer));
    body.any(&|stmt| matches!(stmt.op, Op::Store(to) if module.buffer(to).storage == Storage::Local && !is_own(to)))
}
