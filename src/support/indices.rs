//! Makes an index a `usize` where nothing else decides its type. `macros/src/parse/inference.rs` explains why.

use std::marker::PhantomData;

use quadrille_runtime::{Coordinate, Position};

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
