//! Defines [`ndrange`], which loops over several axes at once.
//!
//! The iterator here runs only on the host. In a kernel, `ndrange` is a built-in.

use std::ops::{Range, RangeInclusive};

use crate::{Int, Number};

/// Returns an iterator over every index of a box, in row-major order. Each axis is an extent or a range. In a kernel's
/// outermost loop, all the indices run in parallel.
///
/// ```
/// let indices: Vec<_> = quadrille::ndrange([2, 2]).collect();
/// assert_eq!(indices, [[0, 0], [0, 1], [1, 0], [1, 1]]);
///
/// let offsets: Vec<_> = quadrille::ndrange([-1..=0, 3..=4]).collect();
/// assert_eq!(offsets, [[-1, 3], [-1, 4], [0, 3], [0, 4]]);
/// ```
pub fn ndrange<const N: usize, A: Axis>(axes: [A; N]) -> NdRange<N, A::Index> {
    let ends = axes.map(A::ends);
    let any = A::Index::ZERO;
    let [first, last] = [0, 1].map(|end| ends.map(|ends| ends.map_or(any, |ends| ends[end])));
    NdRange { first, last, next: ends.iter().all(Option::is_some).then_some(first) }
}

/// An axis of an [`ndrange`]: a `usize` for the indices below it, or a range of integers.
#[diagnostic::on_unimplemented(message = "an axis of `ndrange` is a `usize` or a range of integers, and not `{Self}`")]
pub trait Axis {
    /// The type of the indices.
    type Index: Int;

    /// Returns the first index and the last, or `None` if the axis is empty.
    fn ends(self) -> Option<[Self::Index; 2]>;
}

impl Axis for usize {
    type Index = usize;

    fn ends(self) -> Option<[usize; 2]> {
        (0..self).ends()
    }
}

impl<T: Int> Axis for Range<T> {
    type Index = T;

    fn ends(self) -> Option<[T; 2]> {
        (self.start < self.end).then(|| [self.start, self.end - T::ONE])
    }
}

impl<T: Int> Axis for RangeInclusive<T> {
    type Index = T;

    fn ends(self) -> Option<[T; 2]> {
        (!self.is_empty()).then(|| [*self.start(), *self.end()])
    }
}

/// What [`ndrange`] returns.
#[derive(Clone, Debug)]
pub struct NdRange<const N: usize, T = usize> {
    first: [T; N],
    last: [T; N],
    next: Option<[T; N]>,
}

impl<const N: usize, T: Int> Iterator for NdRange<N, T> {
    type Item = [T; N];

    fn next(&mut self) -> Option<[T; N]> {
        let current = self.next?;
        self.next = (0..N).rev().find(|&axis| current[axis] < self.last[axis]).map(|moved| {
            let mut next = current;
            next[moved] += T::ONE;
            next[moved + 1..].copy_from_slice(&self.first[moved + 1..]);
            next
        });
        Some(current)
    }
}

impl<const N: usize, T: Int> quadrille_runtime::Placeholder for NdRange<N, T> {
    fn placeholder() -> Self {
        Self { first: [T::ZERO; N], last: [T::ZERO; N], next: None }
    }
}
