//! The threads of a block, in a loop that has `#[block_dim(n)]`.
//!
//! Iteration `k`, counted from 0, is thread `k % n` of block `k / n`. In a partial last block, the
//! missing threads run nothing and hold up no barrier. These functions panic on the host.

use crate::__private::host_call;
use crate::KernelValue;

/// The number of this thread in its block.
pub fn thread_idx() -> usize {
    host_call("`block::thread_idx`")
}

/// The number of this block.
pub fn idx() -> usize {
    host_call("`block::idx`")
}

/// The loop's `block_dim`, as a constant.
pub fn dim() -> usize {
    host_call("`block::dim`")
}

/// Waits for the whole block, and orders its accesses to shared and global memory.
///
/// Every condition around it must be the same for the whole block, as must that of any earlier
/// `continue`, `break` or `return`. Otherwise the kernel is refused.
pub fn sync() {
    host_call("`block::sync`")
}

/// Thread 0's `value`, which counts as uniform. It follows the rule of [`sync`], and adds 8 bytes
/// to the loop's shared memory.
pub fn broadcast<T: KernelValue>(#[expect(unused_variables, reason = "kernels use it")] value: T) -> T {
    host_call("`block::broadcast`")
}
