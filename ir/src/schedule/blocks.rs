//! Builds the code of one block of a parallel loop, for the CPU and for GPUs alike.
//!
//! It works out the loop's indices from the numbers of the block and the thread, and splits the body at its barriers.

use rustc_hash::FxHashMap;

use super::LoopTask;
use super::divisors::Divisors;
use super::segments;
use crate::builder::Builder;
use crate::{Buffer, CompileError, Module, Op, Pure, Region, Scalar, Stmt, Value};

/// The code of one block. What each thread does for itself stands in [`Op::Threads`] statements. Only uniform values
/// and the `per_thread` buffers pass from one such statement to the next.
pub(super) struct BlockBody {
    /// The code, which takes the block's number.
    pub region: Region,
    /// Buffers that each thread has a copy of, for as long as the block runs. They are not declared.
    pub per_thread: Vec<Buffer>,
    /// The per-thread buffer that holds each operand of an [`Op::Collective`], and each result that varies.
    pub cells: FxHashMap<Value, Buffer>,
}

/// Builds the code of one block of `dim` threads.
pub(super) fn block_body(
    module: &mut Module,
    task: &LoopTask,
    dim: u64,
    divisors: &Divisors,
) -> Result<BlockBody, CompileError> {
    let mut b = Builder::new(module, task.loc());
    let ids = b.open(&[Scalar::U64; 2]);
    let block = ids[0];
    let thread = if dim == 1 { b.constant(0u64) } else { ids[1] };
    let index = indices(&mut b, task, dim, [block, thread], divisors);
    b.inline(&mut (), task.body(), &[index, vec![block, thread]].concat());
    let mut region = b.close(&[]);
    if region.any(&|stmt| stmt.op.gathers_block()) {
        return segments::split(module, &region);
    }
    region.params.remove(0);
    let threads = Stmt { regions: vec![region], ..Stmt::new(Op::Threads, &[], &[], task.loc()) };
    Ok(BlockBody {
        region: Region { params: vec![block], stmts: vec![threads], ..Region::default() },
        per_thread: Vec::new(),
        cells: FxHashMap::default(),
    })
}

/// Builds the loop's indices. The indices that the language calls uniform are computed from the block's number alone.
fn indices(b: &mut Builder, task: &LoopTask, dim: u64, [block, thread]: [Value; 2], divisors: &Divisors) -> Vec<Value> {
    let (outer, inner, extents) = match task.info.uniform_axes() {
        Some((axes, blocks)) => {
            let which = b.with(Pure::Div, block, blocks);
            let (outer, inner) = task.stmt.args[1..].split_at(axes);
            (divisors.unflatten(b, which, outer), b.with(Pure::Rem, block, blocks), inner)
        }
        None => (Vec::new(), block, &task.stmt.args[1..]),
    };
    let first = b.with(Pure::Mul, inner, dim);
    let flat = b.add(first, thread);
    [outer, divisors.unflatten(b, flat, extents)].concat()
}

/// Returns how many threads of a block have an iteration to run.
pub(super) fn live_threads(b: &mut Builder, task: &LoopTask, dim: u64, count: Value, block: Value) -> Value {
    if task.info.whole_blocks {
        return b.constant(dim);
    }
    let first = b.with(Pure::Mul, block, dim);
    let left = b.sub(count, first);
    b.with(Pure::Min, left, dim)
}
