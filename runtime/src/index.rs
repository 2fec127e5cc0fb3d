//! Indexing as kernels do it. The macros wrap every index in [`At`], which host code never writes,
//! so `array[i]` type-checks in a kernel and nowhere else.

use std::ops::{Index, IndexMut};

use crate::{Array, KernelValue};

/// An index that stands in a kernel.
#[derive(Clone, Copy, Debug)]
pub struct At<I>(pub I);

/// An index of `N` axes.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an index for an array of rank {N}",
    note = "an index is a `usize`, or `[i, j, ..]` with one for each axis; convert others with `as usize`"
)]
pub trait Position<const N: usize> {
    /// The index on each axis.
    fn axes(self) -> [usize; N];
}

impl Position<1> for usize {
    #[inline]
    fn axes(self) -> [usize; 1] {
        [self]
    }
}

#[diagnostic::do_not_recommend]
impl<const N: usize> Position<N> for [usize; N] {
    fn axes(self) -> [usize; N] {
        self
    }
}

/// An index of `N` axes that stands in a kernel.
#[diagnostic::on_unimplemented(
    message = "an array on a device can be indexed only in a `#[kernel]` or a `#[func]`",
    note = "on the host, read it with `to_vec()`"
)]
pub trait InKernel<const N: usize> {}

impl<I: Position<N>, const N: usize> InKernel<N> for At<I> {}

/// What a function that has a meaning only in kernels does if the host calls it.
#[track_caller]
pub fn host_call(what: &str) -> ! {
    panic!("{what} has a meaning only inside a kernel, and was called on the host")
}

impl<T: KernelValue, I: InKernel<N>, const N: usize> Index<I> for Array<T, N> {
    type Output = T;

    fn index(&self, _: I) -> &T {
        host_call("a `#[func]` that indexes an `Array`")
    }
}

impl<T: KernelValue, I: InKernel<N>, const N: usize> IndexMut<I> for Array<T, N> {
    fn index_mut(&mut self, _: I) -> &mut T {
        host_call("a `#[func]` that indexes an `Array`")
    }
}

impl<T, I: Position<1>> Index<At<I>> for [T] {
    type Output = T;

    #[inline]
    #[track_caller]
    fn index(&self, at: At<I>) -> &T {
        &self[at.0.axes()[0]]
    }
}

impl<T, I: Position<1>> IndexMut<At<I>> for [T] {
    #[inline]
    #[track_caller]
    fn index_mut(&mut self, at: At<I>) -> &mut T {
        &mut self[at.0.axes()[0]]
    }
}
