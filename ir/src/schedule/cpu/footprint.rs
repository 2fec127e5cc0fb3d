//! Measures the memory that a loop needs for each SIMD lane.
//!
//! Each lane has a copy of the local arrays of an iteration, and of the variables that the loop reduces into. So 16
//! lanes would turn a local of 16 MB into 256 MB on every thread. Lanes across blocks also copy what a block holds.

use rustc_hash::FxHashSet;

use crate::schedule::LoopTask;
use crate::schedule::blocks::BlockBody;
use crate::{Module, Op, Region};

/// The most bytes of local arrays in all the lanes together. Lanes that work in more than a core's cache gain nothing.
const LOCAL_BYTES: u64 = 2 << 20;

/// The bytes that one lane needs.
#[derive(Clone, Copy)]
pub(super) struct Footprint {
    locals: u64,
    block: u64,
}

impl Footprint {
    /// Measures a lane that runs one iteration of `body`.
    pub fn of(module: &Module, body: &Region) -> Self {
        let mut buffers = FxHashSet::default();
        body.walk(&mut |stmt| match stmt.op {
            Op::Declare(buffer) => _ = buffers.insert(buffer),
            // With a constant index, only that scalar has an accumulator.
            Op::Update(buffer, _) if module.as_bits(stmt.args[1]).is_none() => _ = buffers.insert(buffer),
            _ => {}
        });
        Self { locals: buffers.into_iter().map(|buffer| module.buffer(buffer).bytes()).sum(), block: 0 }
    }

    /// Measures a lane that runs a whole block of `dim` threads. The block holds its shared arrays, and what each
    /// thread keeps across barriers.
    pub fn of_block(self, module: &Module, task: &LoopTask, block: Option<&BlockBody>, dim: u64) -> Self {
        let kept = block.iter().flat_map(|block| &block.per_thread).map(|&buffer| module.buffer(buffer).bytes());
        Self { block: task.info.shared.bytes() + kept.sum::<u64>() * dim, ..self }
    }

    /// Returns whether `width` such lanes take at most `limit` bytes.
    pub fn fits(self, width: u32, limit: u64) -> bool {
        let width = u64::from(width);
        self.locals * width <= LOCAL_BYTES && (self.locals + self.block) * width <= limit
    }
}
