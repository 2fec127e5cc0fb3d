//! The types that let rustc check indexing in a kernel.
//!
//! The macros wrap every index in a kernel in [`At`], which host code never writes. Arrays implement `Index` only for
//! such indices, so `array[i]` type-checks in a kernel and nowhere else.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut, Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

/// An index in a kernel. `By` is chosen by the implementation of `Index` that takes the index, and is `()` unless that
/// implementation is a `#[func]`.
#[derive(Clone, Copy, Debug)]
pub struct At<I, By = ()>(pub I, PhantomData<By>);

impl<I, By> At<I, By> {
    /// Wraps an index.
    #[inline]
    pub const fn new(index: I) -> Self {
        Self(index, PhantomData)
    }
}

/// An index of `N` axes.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an index for an array of rank {N}",
    note = "an index is an integer, or `[i, j, ..]` or an integer vector with one for each axis"
)]
pub trait Position<const N: usize> {
    /// What the index selects from elements of type `T`: an element, or a slice.
    type Output<T>: ?Sized;

    /// Selects from `elements`, which are in row-major order.
    fn select<T>(self, elements: &[T], shape: [usize; N]) -> &Self::Output<T>;

    /// Selects mutably from `elements`, which are in row-major order.
    fn select_mut<T>(self, elements: &mut [T], shape: [usize; N]) -> &mut Self::Output<T>;

    /// Returns whether the index is in bounds for an array of this shape.
    fn is_within(&self, shape: [usize; N]) -> bool;
}

/// An integer that can be an index on one axis.
pub trait Coordinate: Copy {
    /// Returns the index as a `usize`. A negative one becomes larger than any extent.
    fn position(self) -> usize;
}

macro_rules! coordinates {
    ($($ty:ty)*) => {$(
        impl Coordinate for $ty {
            #[inline]
            fn position(self) -> usize {
                self as usize
            }
        }
    )*};
}

coordinates!(u8 u16 u32 u64 usize i8 i16 i32 i64 isize);

#[diagnostic::do_not_recommend]
impl<I: Coordinate> Position<1> for I {
    type Output<T> = T;

    #[inline]
    #[track_caller]
    fn select<T>(self, elements: &[T], _: [usize; 1]) -> &T {
        &elements[self.position()]
    }

    #[inline]
    #[track_caller]
    fn select_mut<T>(self, elements: &mut [T], _: [usize; 1]) -> &mut T {
        &mut elements[self.position()]
    }

    fn is_within(&self, [len]: [usize; 1]) -> bool {
        self.position() < len
    }
}

#[diagnostic::do_not_recommend]
impl<I: Coordinate, const N: usize> Position<N> for [I; N] {
    type Output<T> = T;

    #[track_caller]
    fn select<T>(self, elements: &[T], shape: [usize; N]) -> &T {
        &elements[row_major(self.map(I::position), shape)]
    }

    #[track_caller]
    fn select_mut<T>(self, elements: &mut [T], shape: [usize; N]) -> &mut T {
        &mut elements[row_major(self.map(I::position), shape)]
    }

    fn is_within(&self, shape: [usize; N]) -> bool {
        self.iter().zip(shape).all(|(at, extent)| at.position() < extent)
    }
}

macro_rules! ranges {
    ($($range:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl Position<1> for $range {
            type Output<T> = [T];

            #[track_caller]
            fn select<T>(self, elements: &[T], _: [usize; 1]) -> &[T] {
                &elements[self]
            }

            #[track_caller]
            fn select_mut<T>(self, elements: &mut [T], _: [usize; 1]) -> &mut [T] {
                &mut elements[self]
            }

            fn is_within(&self, [len]: [usize; 1]) -> bool {
                [(); usize::MAX][..len].get(self.clone()).is_some()
            }
        }
    )*};
}

ranges!(Range<usize>, RangeInclusive<usize>, RangeFrom<usize>, RangeTo<usize>, RangeToInclusive<usize>, RangeFull);

/// Returns the row-major position of an index, and panics if the index is out of bounds.
#[track_caller]
fn row_major<const N: usize>(index: [usize; N], shape: [usize; N]) -> usize {
    let within = index.iter().zip(shape).all(|(&at, extent)| at < extent);
    assert!(within, "index {index:?} is out of bounds for an array whose shape is {shape:?}");
    index.iter().zip(shape).fold(0, |position, (at, extent)| position * extent + at)
}

/// An index of `N` axes that stands in a kernel.
#[diagnostic::on_unimplemented(
    message = "an array on a device can be indexed only in a `#[kernel]` or a `#[func]`",
    note = "on the host, read it with `to_vec()`"
)]
pub trait InKernel<const N: usize> {
    /// What the index selects from elements of type `T`: an element, or a slice.
    type Output<T>: ?Sized;
}

impl<I: Position<N>, const N: usize> InKernel<N> for At<I> {
    type Output<T> = I::Output<T>;
}

/// Panics because the host has called something that has a meaning only in a kernel. `what` names it.
#[track_caller]
pub fn host_call(what: &str) -> ! {
    panic!("{what} has a meaning only inside a kernel, and was called on the host")
}

impl<T, I: Position<1>> Index<At<I>> for [T] {
    type Output = I::Output<T>;

    #[inline]
    #[track_caller]
    fn index(&self, at: At<I>) -> &Self::Output {
        at.0.select(self, [self.len()])
    }
}

impl<T, I: Position<1>> IndexMut<At<I>> for [T] {
    #[inline]
    #[track_caller]
    fn index_mut(&mut self, at: At<I>) -> &mut Self::Output {
        at.0.select_mut(self, [self.len()])
    }
}

/// Lets an array that only kernels can read stand for a slice there, and be iterated over. This macro,
/// `KernelValue` and `host_call` must be in scope where it is used.
#[doc(hidden)]
#[macro_export]
macro_rules! slice_in_kernels {
    ($array:ident) => {
        /// In a kernel, an array of rank 1 can stand wherever a slice is wanted. On the host this panics.
        impl<T: KernelValue> ::core::ops::Deref for $array<T> {
            type Target = [T];

            #[track_caller]
            fn deref(&self) -> &[T] {
                host_call(concat!("using a whole `", stringify!($array), "` as a slice"))
            }
        }

        impl<T: KernelValue> ::core::ops::DerefMut for $array<T> {
            #[track_caller]
            fn deref_mut(&mut self) -> &mut [T] {
                host_call(concat!("using a whole `", stringify!($array), "` as a slice"))
            }
        }

        slice_in_kernels!(@loops $array:
            &'a $array<T, N> => Iter,
            &'a &$array<T, N> => Iter,
            &'a &mut $array<T, N> => Iter,
            &'a mut $array<T, N> => IterMut,
            &'a mut &mut $array<T, N> => IterMut
        );
    };
    (@loops $array:ident: $($reference:ty => $iterator:ident),*) => {$(
        /// In a kernel, `for x in &a` visits the elements in row-major order. On the host this panics.
        impl<'a, T: KernelValue, const N: usize> IntoIterator for $reference {
            type Item = <Self::IntoIter as Iterator>::Item;
            type IntoIter = ::core::slice::$iterator<'a, T>;

            #[track_caller]
            fn into_iter(self) -> Self::IntoIter {
                host_call(concat!("a loop over a whole `", stringify!($array), "`"))
            }
        }
    )*};
}

pub(crate) use slice_in_kernels;
