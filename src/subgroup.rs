//! The threads of a warp or a wave, in a loop that has `#[block_dim(n)]`.
//!
//! Thread `t` of a [`block`](crate::block) is lane `t % size()` of subgroup `t / size()`. All but
//! [`size`] and [`lane`] follow the rule of [`block::sync`](crate::block::sync): the whole block must
//! reach them. They order no memory, and need no shared memory.
//!
//! A block's last subgroup may lack some lanes. Those contribute nothing, and a shuffle from one
//! gives zeros. A shuffle from a lane past [`size`] gives the thread's own value. These functions
//! panic on the host.

#![expect(unused_variables, reason = "kernels use the arguments")]

use crate::__private::host_call;
use crate::KernelValue;

/// Returns the device's [`Limits::subgroup_size`](crate::Limits::subgroup_size), as a constant. It can be used anywhere
/// in a kernel, so also in `#[block_dim]`.
pub fn size() -> usize {
    host_call("`subgroup::size`")
}

/// Returns the number of this thread in its subgroup.
pub fn lane() -> usize {
    host_call("`subgroup::lane`")
}

/// Returns the `value` of `lane`, which each thread chooses for itself.
pub fn shuffle<T: KernelValue>(value: T, lane: usize) -> T {
    host_call("`subgroup::shuffle`")
}

/// Returns the `value` of the lane `delta` above this one.
pub fn shuffle_down<T: KernelValue>(value: T, delta: usize) -> T {
    host_call("`subgroup::shuffle_down`")
}

/// Returns the `value` of the lane `lane() ^ mask`.
pub fn shuffle_xor<T: KernelValue>(value: T, mask: usize) -> T {
    host_call("`subgroup::shuffle_xor`")
}

/// Returns the `value` of `lane`, in every lane that names it.
pub fn broadcast<T: KernelValue>(value: T, lane: usize) -> T {
    host_call("`subgroup::broadcast`")
}

/// Returns a mask whose bit `k` is lane `k`'s `condition`.
pub fn ballot(condition: bool) -> u64 {
    host_call("`subgroup::ballot`")
}

/// Returns whether `condition` holds in some lane.
pub fn any(condition: bool) -> bool {
    host_call("`subgroup::any`")
}

/// Returns whether `condition` holds in every lane.
pub fn all(condition: bool) -> bool {
    host_call("`subgroup::all`")
}

/// Returns the sum of every lane's `value`. It takes what [`block::sum`](crate::block::sum) does.
pub fn sum<T: KernelValue>(value: T) -> T {
    host_call("`subgroup::sum`")
}

/// Returns the least of every lane's `value`, scalar by scalar. A NaN is ignored.
pub fn min<T: KernelValue>(value: T) -> T {
    host_call("`subgroup::min`")
}

/// Returns the greatest of every lane's `value`, scalar by scalar. A NaN is ignored.
pub fn max<T: KernelValue>(value: T) -> T {
    host_call("`subgroup::max`")
}
