//! The threads of a block, in a loop that has `#[block_dim(n)]`.
//!
//! Iteration `k`, counted from 0, is thread `k % n` of block `k / n`. In a partial last block, the missing threads run
//! nothing and hold up no barrier. These functions panic on the host.
//!
//! A value is *uniform* if every thread of the block sees the same value. A barrier may stand only under conditions
//! that are uniform, as [`sync`] explains.
//!
//! [`broadcast`], [`sum`], [`min`], [`max`] and the scans are *collectives*, which pass values between the threads.
//! Each is also a [`sync`], and follows its rule. Missing threads contribute nothing. A loop's collectives share a
//! small scratch array, which counts as shared memory.

#![expect(unused_variables, reason = "kernels use the arguments")]

use crate::__private::host_call;
use crate::KernelValue;

/// Returns the number of this thread in its block.
pub fn thread_idx() -> usize {
    host_call("`block::thread_idx`")
}

/// Returns the number of this block.
pub fn idx() -> usize {
    host_call("`block::idx`")
}

/// Returns the loop's `block_dim`, as a constant.
pub fn dim() -> usize {
    host_call("`block::dim`")
}

/// Returns the number of threads in this block, which is [`dim`], or fewer in a partial last block. The result counts
/// as uniform.
pub fn thread_count() -> usize {
    host_call("`block::thread_count`")
}

/// Waits for the whole block, and orders its accesses to shared and global memory.
///
/// Every condition around it must be the same for the whole block, as must that of any earlier
/// `continue`, `break` or `return`. Otherwise the kernel is refused.
pub fn sync() {
    host_call("`block::sync`")
}

/// Returns thread 0's `value` in every thread. The result counts as uniform.
pub fn broadcast<T: KernelValue>(value: T) -> T {
    host_call("`block::broadcast`")
}

/// Returns the sum of every thread's `value`, which counts as uniform.
///
/// It takes numbers, and tuples, arrays and structs of them, scalar by scalar. Integers wrap. Floats
/// are added in an order that is fixed for a device.
pub fn sum<T: KernelValue>(value: T) -> T {
    host_call("`block::sum`")
}

/// Returns the least of every thread's `value`, scalar by scalar, which counts as uniform. A NaN is ignored.
pub fn min<T: KernelValue>(value: T) -> T {
    host_call("`block::min`")
}

/// Returns the greatest of every thread's `value`, scalar by scalar, which counts as uniform. A NaN is ignored.
pub fn max<T: KernelValue>(value: T) -> T {
    host_call("`block::max`")
}

/// Returns the sum of `value` over this thread and those before it. It takes what [`sum`] does.
///
/// If no `value` is negative, the sums never fall from one thread to the next, for floats too.
pub fn scan<T: KernelValue>(value: T) -> T {
    host_call("`block::scan`")
}

/// Returns the sum of `value` over the threads before this one, which is zero in thread 0.
pub fn exclusive_scan<T: KernelValue>(value: T) -> T {
    host_call("`block::exclusive_scan`")
}
