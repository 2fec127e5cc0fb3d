//! Defines [`SharedArray`], an array in a block's shared memory.
//!
//! The type exists so that rustc can check kernels that use it. It holds no elements on the host, and in a kernel its
//! methods are built-ins.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

use quadrille_runtime::{InKernel, Placeholder, slice_in_kernels};

use crate::__private::{Builtin, Call, host_call, never};
use crate::KernelValue;

/// An array that the threads of a [`block`](crate::block) share. It exists only in kernels, where
/// it is indexed like an [`Array`](crate::Array).
///
/// Before a launch, the sum of a loop's shared arrays is compared with the device's limit. Over
/// 48 KiB the runtime opts in by itself, and over the limit the call returns
/// [`Error::SharedMemoryExceeded`](crate::Error::SharedMemoryExceeded).
#[derive(Debug)]
pub struct SharedArray<T: KernelValue, const N: usize = 1> {
    shape: [usize; N],
    element: PhantomData<T>,
}

impl<T: KernelValue, const N: usize> SharedArray<T, N> {
    /// Declares an array, whose shape must be a constant. Every scalar of it starts as zero, each time that the
    /// declaration is reached. The compiler leaves out the clearing if it proves that the block writes first.
    pub fn new(shape: [usize; N]) -> Self {
        Self { shape, element: PhantomData }
    }

    #[doc(hidden)]
    pub fn new_in_kernel(_: [usize; N]) -> Call<Builtin<T>, Self> {
        never()
    }

    /// Returns the extent of each axis, as constants.
    pub fn shape(&self) -> [usize; N] {
        self.shape
    }

    /// Returns the number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Returns whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }
}

impl<T: KernelValue, I: InKernel<N>, const N: usize> Index<I> for SharedArray<T, N> {
    type Output = I::Output<T>;

    fn index(&self, _: I) -> &Self::Output {
        host_call("a `SharedArray`")
    }
}

impl<T: KernelValue, I: InKernel<N>, const N: usize> IndexMut<I> for SharedArray<T, N> {
    fn index_mut(&mut self, _: I) -> &mut Self::Output {
        host_call("a `SharedArray`")
    }
}

slice_in_kernels!(SharedArray);

impl<T: KernelValue, const N: usize> Placeholder for SharedArray<T, N> {
    fn placeholder() -> Self {
        Self::new([0; N])
    }
}

impl<T: KernelValue, const N: usize> quadrille_runtime::OwnedByKernel for SharedArray<T, N> {}
