//! Declares `row` and `slice`, which give views of an array and exist only in kernels.
//!
//! The host's copy of a `#[func]` that uses them imports these traits, so that it compiles. The methods panic if they
//! run on the host.

#![allow(missing_docs, reason = "the manual describes them")]

use std::ops::Range;

use quadrille_runtime::host_call;

use crate::{Array, KernelValue, SharedArray};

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

macro_rules! views {
    ($($array:ident)*) => {$(
        impl<T: KernelValue, const N: usize> Slices for $array<T, N> {}
        views!($array: 2 3 4 5 6 7 8);
    )*};
    ($array:ident: $($rank:literal)*) => {$(
        impl<T: KernelValue> Rows for $array<T, $rank> {
            type Row = $array<T, { $rank - 1 }>;
        }
    )*};
}

views!(Array SharedArray);

pub(super) mod shadows {
    use quadrille_syntax::declare_builtin_methods;

    use super::{Rows, Slices};

    pub trait RowMethods: Rows {
        declare_builtin_methods!(RowMethods);
    }

    impl<A: Rows> RowMethods for A {}

    pub trait SubRangeMethods: Slices {
        declare_builtin_methods!(SubRangeMethods);
    }

    impl<A: Slices> SubRangeMethods for A {}
}
