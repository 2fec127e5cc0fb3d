//! Marks the CPU loads for which memory should be asked for in advance, as the hardware would be late.
//!
//! A block that copies a tile to shared memory reads the array in bursts and out of order, which the hardware does not
//! foresee. Its loads prefetch what a later tile, or the next block, is likely to want. A loop that runs straight through
//! its arrays is left to the hardware: with prefetches, a long dot product takes 30% longer on a Zen 5.
//!
//! A prefetch cannot fault and changes no memory, so it may reach past the end of the array.

use super::Outcome;
use crate::{AccessKind, KernelIr, Module, Op, Region, Storage};

pub(super) fn run(kernel: &mut KernelIr) -> Outcome {
    let module = &kernel.module;
    kernel.body.walk_mut(&mut |stmt| {
        if matches!(stmt.op, Op::Lanes(_)) && fills_shared(module, &stmt.regions[0]) {
            mark(module, &mut stmt.regions[0]);
        }
    });
    Ok(None)
}

/// Marks the contiguous loads from arrays in the body of one lanes loop.
fn mark(module: &Module, body: &mut Region) {
    body.walk_mut(&mut |stmt| {
        let Op::Load(buffer) = stmt.op else { return };
        stmt.attributes.prefetch = matches!(module.buffer(buffer).storage, Storage::Array { .. })
            && stmt.attributes.access.is_some_and(|access| access.full == AccessKind::Contiguous);
    });
}

/// Returns whether the lanes store to a local from outside their loop, which is what shared memory has become.
fn fills_shared(module: &Module, body: &Region) -> bool {
    let is_own = |buffer| body.any(&|stmt| matches!(stmt.op, Op::Declare(declared) if declared == buffer));
    body.any(&|stmt| matches!(stmt.op, Op::Store(to) if module.buffer(to).storage == Storage::Local && !is_own(to)))
}
