//! Helps rustc with the type of an index.
//!
//! It makes an index a `usize` where nothing else decides its type, as `macros/src/parse/inference.rs` explains. In generic
//! code, it also leaves an index unwrapped for a type that may have only the bound `Index<I>`.

use std::marker::PhantomData;
use std::ops::{Deref, Index};

use quadrille_runtime::{At, Coordinate, Position};

use super::Slot;
use crate::{Array, KernelValue, LocalArray, SharedArray, Vector};

/// An array, or a reference to one.
pub trait UsualIndex {
    /// The type that its index has, unless the program says otherwise.
    type Index;
}

macro_rules! usual_indices {
    ($([$($generics:tt)*] $ty:ty => $index:ty;)*) => {$(
        impl<$($generics)*> UsualIndex for $ty {
            type Index = $index;
        }
    )*};
    ($($array:ident)*) => {$(
        usual_indices!([T: KernelValue] $array<T> => usize;);
        usual_indices!($array: 2 3 4 5 6 7 8);
    )*};
    ($array:ident: $($rank:literal)*) => {
        usual_indices!($([T: KernelValue] $array<T, $rank> => [usize; $rank];)*);
    };
}

usual_indices!(Array SharedArray LocalArray);
usual_indices! {
    [T] [T] => usize;
    [T] Vec<T> => usize;
    [T, const N: usize] [T; N] => usize;
    [A: UsualIndex + ?Sized] &A => A::Index;
    [A: UsualIndex + ?Sized] &mut A => A::Index;
}

/// Stands for the type that is being indexed.
pub struct Indexed<A: ?Sized>(PhantomData<A>);

impl<A: ?Sized> Indexed<A> {
    /// The only value.
    pub const NEW: Self = Self(PhantomData);

    /// Tells rustc which type is being indexed.
    pub fn of(_: &A) -> Self {
        Self::NEW
    }
}

/// rustc looks for a method of `Indexed` along the same steps as it looks for an `impl` of `Index`.
impl<A: Deref + ?Sized> Deref for Indexed<A> {
    type Target = Indexed<A::Target>;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &Indexed::NEW
    }
}

/// A type that is indexed by [`At`].
pub trait TakesAt {}

impl<T> TakesAt for [T] {}
impl<T> TakesAt for Vec<T> {}
impl<T, const N: usize> TakesAt for [T; N] {}
impl<T: KernelValue, const N: usize> TakesAt for Array<T, N> {}
impl<T: KernelValue, const N: usize> TakesAt for SharedArray<T, N> {}
impl<T: KernelValue, const N: usize> TakesAt for LocalArray<T, N> {}

impl<A: TakesAt + ?Sized> Indexed<A> {
    /// Wraps an index.
    #[inline(always)]
    pub fn own_index<I>(&self, index: I) -> At<I> {
        At::new(index)
    }

    /// Does the same in the checked copy, and ties a slot to the `impl` that takes the index.
    pub fn tied_index<I>(&self, _: Slot<()>, index: I) -> At<I> {
        At::new(index)
    }
}

/// The fallback for any other type that can be indexed, such as a type parameter.
pub trait TakesIndex<A: ?Sized, I> {
    /// Returns the index as it is.
    #[inline(always)]
    fn own_index(&self, index: I) -> I {
        index
    }

    /// Does the same in the checked copy, and ties a slot to the `impl` that takes the index.
    fn tied_index(&self, _: Slot<(A, I)>, index: I) -> I
    where
        A: Sized,
    {
        index
    }
}

impl<A: Index<I> + ?Sized, I> TakesIndex<A, I> for Indexed<A> {}

/// An index for a value of type `A`.
pub struct IndexOf<A: ?Sized, I>(I, PhantomData<A>);

/// Pairs an index with the type that it is for.
#[inline(always)]
pub fn index_of<A: ?Sized, I>(_: Indexed<A>, index: I) -> IndexOf<A, I> {
    IndexOf(index, PhantomData)
}

impl<A: UsualIndex<Index = I> + ?Sized, I> IndexOf<A, I> {
    /// Returns the index. rustc chooses this method if the index can have the usual type, and then gives it that type.
    #[inline(always)]
    pub fn usual_if_open(self) -> I {
        self.0
    }
}

/// The fallback for an index that has another type.
pub trait AsWritten<I> {
    /// Returns the index.
    fn usual_if_open(self) -> I;
}

impl<A: ?Sized, I> AsWritten<I> for IndexOf<A, I> {
    #[inline(always)]
    fn usual_if_open(self) -> I {
        self.0
    }
}

#[diagnostic::do_not_recommend]
impl<I: Coordinate, const N: usize> Position<N> for Vector<I, N> {
    type Output<T> = T;

    #[track_caller]
    fn select<T>(self, elements: &[T], shape: [usize; N]) -> &T {
        (*self.as_ref()).select(elements, shape)
    }

    #[track_caller]
    fn select_mut<T>(self, elements: &mut [T], shape: [usize; N]) -> &mut T {
        (*self.as_ref()).select_mut(elements, shape)
    }

    fn is_within(&self, shape: [usize; N]) -> bool {
        self.as_ref().is_within(shape)
    }
}
