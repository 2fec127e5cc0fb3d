//! Reduces a whole array to its sum, its least element or its greatest element.
//!
//! The language's own reductions do the work, so these functions need no scratch memory.

use super::elements::Order;
use super::one_element;
use crate::Result;
use crate::prelude::*;

/// Leaves the sum of `values` in the only element of `result`. The sum of an empty array is 0.
///
/// Integers wrap, which `check` reports. Floats are added in an order that is fixed for a device, a shape and a layout,
/// and the error does not grow with their number.
///
/// # Errors
/// If `result` does not have one element, or an array is on another device.
pub fn sum<T: Number, const N: usize>(on: &impl Launcher, values: &Array<T, N>, result: &mut Array<T>) -> Result<()> {
    in_kernels!(called::sum(values, result));
    one_element("sum", "result", result.len())?;
    reduce(on, Order::of(values.layout()), values, result, Reduction::Sum, T::ZERO)
}

/// Leaves the least of `values` in the only element of `result`.
///
/// A NaN is ignored. For an empty array the result is infinity, or the greatest integer.
///
/// # Errors
/// It fails as [`sum`] does.
pub fn min<T: Number, const N: usize>(on: &impl Launcher, values: &Array<T, N>, result: &mut Array<T>) -> Result<()> {
    in_kernels!(called::min(values, result));
    one_element("min", "result", result.len())?;
    reduce(on, Order::of(values.layout()), values, result, Reduction::Min, T::from_f64(f64::INFINITY))
}

/// Leaves the greatest of `values` in the only element of `result`.
///
/// A NaN is ignored. For an empty array the result is negative infinity, or the least integer.
///
/// # Errors
/// It fails as [`sum`] does.
pub fn max<T: Number, const N: usize>(on: &impl Launcher, values: &Array<T, N>, result: &mut Array<T>) -> Result<()> {
    in_kernels!(called::max(values, result));
    one_element("max", "result", result.len())?;
    reduce(on, Order::of(values.layout()), values, result, Reduction::Max, T::from_f64(f64::NEG_INFINITY))
}

/// The same functions as another kernel calls them.
mod called {
    use super::{Order, Reduction, reduce};
    use crate::compiler::Compiler;
    use crate::prelude::*;

    #[kernel]
    #[track_caller]
    pub fn sum<T: Number, const N: usize>(values: &Array<T, N>, result: &mut Array<T>) {
        assert!(result.len() == 1, "`sum` needs `result` to have 1 element, but it has {}", result.len());
        reduce(Order(Compiler::axes(values)), values, result, Reduction::Sum, T::ZERO);
    }

    #[kernel]
    #[track_caller]
    pub fn min<T: Number, const N: usize>(values: &Array<T, N>, result: &mut Array<T>) {
        assert!(result.len() == 1, "`min` needs `result` to have 1 element, but it has {}", result.len());
        reduce(Order(Compiler::axes(values)), values, result, Reduction::Min, T::from_f64(f64::INFINITY));
    }

    #[kernel]
    #[track_caller]
    pub fn max<T: Number, const N: usize>(values: &Array<T, N>, result: &mut Array<T>) {
        assert!(result.len() == 1, "`max` needs `result` to have 1 element, but it has {}", result.len());
        reduce(Order(Compiler::axes(values)), values, result, Reduction::Max, T::from_f64(f64::NEG_INFINITY));
    }
}

#[derive(Clone, Copy, KernelValue)]
enum Reduction {
    Sum,
    Min,
    Max,
}

#[kernel]
fn reduce<T: Number, const N: usize>(
    #[comptime] order: Order<N>,
    values: &Array<T, N>,
    result: &mut Array<T>,
    #[comptime] reduction: Reduction,
    #[comptime] identity: T,
) {
    let mut so_far = identity;
    for at in ndrange(order.extents(values.shape())) {
        let value = values[order.index(at)];
        match reduction {
            Reduction::Sum => so_far += value,
            Reduction::Min => so_far = so_far.min(value),
            Reduction::Max => so_far = so_far.max(value),
        }
    }
    result[0] = so_far;
}
