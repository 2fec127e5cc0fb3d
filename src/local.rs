//! Defines [`LocalArray`], an array that belongs to one thread.
//!
//! The code here runs only on the host. In a kernel, the array's methods are built-ins.

use std::ops::{Deref, DerefMut, Index, IndexMut};
use std::slice;

use quadrille_runtime::{At, Placeholder, Position};

use crate::__private::{Builtin, Call, Elements, Takes, never};
use crate::KernelValue;

/// A thread's own array, like `[T; N]` but with a shape that is chosen at JIT time. It is indexed
/// like an [`Array`](crate::Array), and a `#[func]` takes it by reference.
///
/// It works on the host too, so a `#[func]` that uses one is still plain Rust there.
///
/// ```
/// use quadrille::prelude::*;
///
/// #[func]
/// fn fibonacci(n: usize) -> u64 {
///     let mut known = LocalArray::<u64>::full([n + 1], 1);
///     for k in 2..=n {
///         known[k] = known[k - 1] + known[k - 2];
///     }
///     known[n]
/// }
///
/// assert_eq!(fibonacci(10), 89);
/// ```
#[derive(Clone, Debug)]
pub struct LocalArray<T: KernelValue, const N: usize = 1> {
    shape: [usize; N],
    elements: Vec<T>,
}

impl<T: KernelValue, const N: usize> LocalArray<T, N> {
    /// Returns an array in which every element is `value`. In a kernel, its shape must be a constant.
    pub fn full(shape: [usize; N], value: T) -> Self {
        Self { shape, elements: vec![value; shape.iter().product()] }
    }

    #[doc(hidden)]
    pub fn full_in_kernel(_: [usize; N], _: T) -> Call<Builtin<T>, Self> {
        never()
    }

    #[doc(hidden)]
    pub fn clone_in_kernel(&self) -> Call<Builtin, Self, Takes<&Self>> {
        never()
    }

    /// Returns the extent of each axis, as constants.
    pub fn shape(&self) -> [usize; N] {
        self.shape
    }

    /// Returns the number of elements.
    pub fn len(&self) -> usize {
        self.elements.len()
    }

    /// Returns whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.elements.is_empty()
    }

    /// Returns an iterator over the elements, in row-major order.
    pub fn iter(&self) -> slice::Iter<'_, T> {
        self.elements.iter()
    }

    /// Returns an iterator that can change the elements, in row-major order.
    pub fn iter_mut(&mut self) -> slice::IterMut<'_, T> {
        self.elements.iter_mut()
    }

    /// Returns the element at `index`, or `None` if that is out of bounds.
    pub fn get<I: Position<N>>(&self, index: I) -> Option<&I::Output<T>> {
        index.is_within(self.shape).then(|| index.select(&self.elements, self.shape))
    }

    /// Returns the same element as [`get`](Self::get), mutably.
    pub fn get_mut<I: Position<N>>(&mut self, index: I) -> Option<&mut I::Output<T>> {
        index.is_within(self.shape).then(|| index.select_mut(&mut self.elements, self.shape))
    }

    /// Sets every element to `value`.
    pub fn fill(&mut self, value: T) {
        self.elements.fill(value);
    }

    /// Copies the elements of an array or a slice that has the same shape.
    ///
    /// # Panics
    /// If the shapes differ, which in a kernel is a fault.
    #[track_caller]
    pub fn copy_from(&mut self, source: &(impl Elements<T, N> + ?Sized)) {
        let (shape, elements) = source.on_host();
        assert!(shape == self.shape, "the arrays of `copy_from` differ in shape");
        self.elements.copy_from_slice(elements);
    }
}

impl<T: KernelValue, const N: usize> Elements<T, N> for LocalArray<T, N> {
    fn on_host(&self) -> ([usize; N], &[T]) {
        (self.shape, &self.elements)
    }
}

impl<T: KernelValue> Deref for LocalArray<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.elements
    }
}

impl<T: KernelValue> DerefMut for LocalArray<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.elements
    }
}

impl<'a, T: KernelValue, const N: usize> IntoIterator for &'a LocalArray<T, N> {
    type Item = &'a T;
    type IntoIter = slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a, T: KernelValue, const N: usize> IntoIterator for &'a mut LocalArray<T, N> {
    type Item = &'a mut T;
    type IntoIter = slice::IterMut<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter_mut()
    }
}

impl<T: KernelValue> LocalArray<T, 2> {
    /// Returns the elements whose first index is `i`.
    ///
    /// # Panics
    /// If there is no such row, which in a kernel is a fault.
    #[track_caller]
    pub fn row(&self, i: usize) -> &[T] {
        &self.elements[self.row_range(i)]
    }

    /// Returns the same elements as [`row`](Self::row), mutably.
    #[track_caller]
    pub fn row_mut(&mut self, i: usize) -> &mut [T] {
        let range = self.row_range(i);
        &mut self.elements[range]
    }

    #[doc(hidden)]
    pub fn row_in_kernel(&self, _: usize) -> Call<Builtin, &[T], Takes<&Self>> {
        never()
    }

    #[doc(hidden)]
    pub fn row_mut_in_kernel(&mut self, _: usize) -> Call<Builtin, &mut [T], Takes<&mut Self>> {
        never()
    }

    #[track_caller]
    fn row_range(&self, i: usize) -> std::ops::Range<usize> {
        let [rows, columns] = self.shape;
        assert!(i < rows, "row {i} is out of bounds for an array whose shape is {:?}", self.shape);
        i * columns..(i + 1) * columns
    }
}

macro_rules! indexed_by {
    ($([$($generics:tt)*] $index:ty as $position:ty, $rank:tt, |$at:ident| $unwrapped:expr;)*) => {$(
        impl<T: KernelValue, $($generics)*> Index<$index> for LocalArray<T, $rank> {
            type Output = <$position as Position<$rank>>::Output<T>;

            #[track_caller]
            fn index(&self, $at: $index) -> &Self::Output {
                $unwrapped.select(&self.elements, self.shape)
            }
        }

        impl<T: KernelValue, $($generics)*> IndexMut<$index> for LocalArray<T, $rank> {
            #[track_caller]
            fn index_mut(&mut self, $at: $index) -> &mut Self::Output {
                $unwrapped.select_mut(&mut self.elements, self.shape)
            }
        }
    )*};
}

indexed_by! {
    [I: Position<N>, const N: usize] At<I> as I, N, |at| at.0;
    [const N: usize] [usize; N] as [usize; N], N, |at| at;
    [] usize as usize, 1, |at| at;
}

impl<T: KernelValue, const N: usize> Placeholder for LocalArray<T, N> {
    fn placeholder() -> Self {
        Self::full([0; N], T::placeholder())
    }
}

impl<T: KernelValue, const N: usize> quadrille_runtime::OwnedByKernel for LocalArray<T, N> {}
