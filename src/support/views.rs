//! Declares the methods of arrays that exist only in kernels, such as `row` and `iter`.
//!
//! The host's copy of a `#[func]` imports these traits, so that it compiles. The methods panic if they run on the host.

#![allow(missing_docs, reason = "the manual describes them")]

use std::ops::Range;
use std::slice;

use quadrille_runtime::{Position, host_call};

use crate::{Array, KernelValue, LocalArray, SharedArray};

pub trait Rows {
    type Row;

    fn row(&self, _: usize) -> &Self::Row {
        host_call("`row` of an array")
    }

    fn row_mut(&mut self, _: usize) -> &mut Self::Row {
        host_call("`row_mut` of an array")
    }
}

pub trait Slices {
    fn slice(&self, _: Range<usize>) -> &Self {
        host_call("`slice` of an array")
    }

    fn slice_mut(&mut self, _: Range<usize>) -> &mut Self {
        host_call("`slice_mut` of an array")
    }
}

pub trait Axes {
    type View;

    fn index_axis(&self, _: usize, _: usize) -> &Self::View {
        host_call("`index_axis` of an array")
    }

    fn index_axis_mut(&mut self, _: usize, _: usize) -> &mut Self::View {
        host_call("`index_axis_mut` of an array")
    }
}

pub trait Whole<T: 'static, const N: usize> {
    fn iter(&self) -> slice::Iter<'_, T> {
        host_call("`iter` of an array")
    }

    fn iter_mut(&mut self) -> slice::IterMut<'_, T> {
        host_call("`iter_mut` of an array")
    }

    fn get<I: Position<N>>(&self, _: I) -> Option<&I::Output<T>> {
        host_call("`get` of an array")
    }

    fn get_mut<I: Position<N>>(&mut self, _: I) -> Option<&mut I::Output<T>> {
        host_call("`get_mut` of an array")
    }

    fn fill(&mut self, _: T) {
        host_call("`fill` of an array")
    }

    fn copy_from(&mut self, _: &(impl Elements<T, N> + ?Sized)) {
        host_call("`copy_from` of an array")
    }
}

/// An array of any kind that has rank `N` and elements of type `T`.
#[diagnostic::on_unimplemented(message = "`{Self}` is not an array of `{T}` that has rank {N}")]
pub trait Elements<T, const N: usize> {
    /// Returns the shape, and the elements in row-major order.
    fn on_host(&self) -> ([usize; N], &[T]) {
        host_call("reading an array")
    }
}

impl<T> Elements<T, 1> for [T] {
    fn on_host(&self) -> ([usize; 1], &[T]) {
        ([self.len()], self)
    }
}

impl<T, const LEN: usize> Elements<T, 1> for [T; LEN] {
    fn on_host(&self) -> ([usize; 1], &[T]) {
        ([LEN], self)
    }
}

impl<T, const N: usize, A: Elements<T, N> + ?Sized> Elements<T, N> for &A {
    fn on_host(&self) -> ([usize; N], &[T]) {
        A::on_host(self)
    }
}

impl<T, const N: usize, A: Elements<T, N> + ?Sized> Elements<T, N> for &mut A {
    fn on_host(&self) -> ([usize; N], &[T]) {
        A::on_host(self)
    }
}

macro_rules! views {
    ($($array:ident)*) => {$(
        impl<T: KernelValue, const N: usize> Slices for $array<T, N> {}
        impl<T: KernelValue, const N: usize> Whole<T, N> for $array<T, N> {}
        impl<T: KernelValue, const N: usize> Elements<T, N> for $array<T, N> {}
        views!(Rows::Row for $array: 2 3 4 5 6 7 8);
        views!(Axes::View for $array: 2 3 4 5 6 7 8);
    )*};
    ($name:ident::$view:ident for $array:ident: $($rank:literal)*) => {$(
        impl<T: KernelValue> $name for $array<T, $rank> {
            type $view = $array<T, { $rank - 1 }>;
        }
    )*};
}

views!(Array SharedArray);
views!(Axes::View for LocalArray: 2 3 4 5 6 7 8);

/// What a call of `fill` or `copy_from` gives in the host's copy of a `#[func]`.
pub struct Outcome<R>(pub R);

impl Outcome<crate::Result<()>> {
    /// Returns `()`, as the call does in a kernel.
    #[track_caller]
    pub fn without_result(self) {
        self.0.expect("a `#[func]` that runs on the host has no way to return this error");
    }
}

/// The fallback for a call that is not on an `Array`.
pub trait NotAResult<R> {
    fn without_result(self) -> R;
}

impl<R> NotAResult<R> for Outcome<R> {
    #[inline(always)]
    fn without_result(self) -> R {
        self.0
    }
}

pub(super) mod shadows {
    use quadrille_syntax::declare_builtin_methods;

    use super::{Axes, Rows, Slices};

    pub trait AxisMethods: Axes {
        declare_builtin_methods!(AxisMethods);
    }

    impl<A: Axes> AxisMethods for A {}

    pub trait RowMethods: Rows {
        declare_builtin_methods!(RowMethods);
    }

    impl<A: Rows> RowMethods for A {}

    pub trait SubRangeMethods: Slices {
        declare_builtin_methods!(SubRangeMethods);
    }

    impl<A: Slices> SubRangeMethods for A {}
}
