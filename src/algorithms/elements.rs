//! Fills and copies whole arrays, visiting the elements in the order in which they lie in memory.

use super::same_shape;
use crate::prelude::*;
use crate::{Layout, Result};

/// Sets every element to `value`.
///
/// # Errors
/// If the array is on another device.
pub fn fill<T: KernelValue, const N: usize>(on: &impl Launcher, array: &mut Array<T, N>, value: T) -> Result<()> {
    in_kernels!(called::fill(array, value));
    fill_elements(on, Order::of(array.layout()), array, value)
}

/// Copies every element. The arrays may differ in layout, so this also converts one to another.
///
/// # Errors
/// If the arrays differ in shape, or one is on another device.
pub fn copy<T: KernelValue, const N: usize>(
    on: &impl Launcher,
    from: &Array<T, N>,
    to: &mut Array<T, N>,
) -> Result<()> {
    in_kernels!(called::copy(from, to));
    same_shape("copy", ("from", from.shape()), ("to", to.shape()))?;
    copy_elements(on, Order::of(to.layout()), from, to)
}

/// The same functions as another kernel calls them.
mod called {
    use super::{Order, copy_elements, fill_elements};
    use crate::compiler::Compiler;
    use crate::prelude::*;

    #[kernel]
    pub fn fill<T: KernelValue, const N: usize>(array: &mut Array<T, N>, value: T) {
        fill_elements(Order(Compiler::axes(array)), array, value);
    }

    #[kernel]
    #[track_caller]
    pub fn copy<T: KernelValue, const N: usize>(from: &Array<T, N>, to: &mut Array<T, N>) {
        let given = from.shape();
        let room = to.shape();
        assert!(given == room, "`copy` needs arrays of one shape, but `from` has {given:?} and `to` has {room:?}");
        copy_elements(Order(Compiler::axes(to)), from, to);
    }
}

/// The axes of an array from the slowest in memory to the fastest. A loop that takes them in that
/// order touches neighbouring addresses from neighbouring threads.
#[derive(Clone, Copy, KernelValue)]
pub(super) struct Order<const N: usize>(pub [usize; N]);

impl<const N: usize> Order<N> {
    pub fn of(layout: Layout<N>) -> Self {
        Self(layout.axes())
    }
}

#[func]
impl<const N: usize> Order<N> {
    /// Returns the extents to loop over.
    pub fn extents(self, shape: [usize; N]) -> [usize; N] {
        self.0.map(|axis| shape[axis])
    }

    /// Returns the element that an iteration of that loop stands for.
    pub fn index(self, iteration: [usize; N]) -> [usize; N] {
        let mut index = iteration;
        #[unroll]
        for k in 0..N {
            index[self.0[k]] = iteration[k];
        }
        index
    }
}

#[kernel]
fn fill_elements<T: KernelValue, const N: usize>(#[comptime] order: Order<N>, array: &mut Array<T, N>, value: T) {
    for at in ndrange(order.extents(array.shape())) {
        array[order.index(at)] = value;
    }
}

#[kernel]
fn copy_elements<T: KernelValue, const N: usize>(
    #[comptime] order: Order<N>,
    from: &Array<T, N>,
    to: &mut Array<T, N>,
) {
    for at in ndrange(order.extents(to.shape())) {
        to[order.index(at)] = from[order.index(at)];
    }
}
