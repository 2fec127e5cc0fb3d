//! Lets a struct that derives `KernelArgs` hold slices, ranges and references to values.
//!
//! A kernel can make such a struct, to gather what its helpers need. The host has nothing of the kind on a device, so a
//! launch that passes the struct is refused.

use std::ops::Range;
use std::slice;

use quadrille_ir::Record;

use crate::launch::{Arguments, Fields, Member};
use crate::types::{KernelValue, Placeholder};

/// A type that is not a value, and that only a kernel can own.
pub trait OwnedByKernel: Placeholder {}

/// The kinds of [`Member`] that only a kernel can make.
pub struct InKernelOnly<const KIND: u8>;

macro_rules! members {
    ($($kind:literal [$($generics:tt)*] $ty:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Member<InKernelOnly<$kind>> for $ty {
            fn add<'a>(&'a self, arguments: &mut Arguments<'a>) {
                arguments.add_record(Record::KERNEL_ONLY);
            }

            fn list<'a>(&'a self, _: &str, _: &mut Fields<'a>) {}

            fn list_mut<'a>(&'a mut self, _: &str, _: &mut Fields<'a>) {}
        }
    )*};
}

members! {
    0 [T: KernelValue] &T;
    0 [T: KernelValue] &mut T;
    0 [T: KernelValue] &[T];
    0 [T: KernelValue] &mut [T];
    0 [T: KernelValue] Option<&T>;
    0 [T: KernelValue] Option<&[T]>;
    0 [T: KernelValue] Range<T>;
    0 [T: KernelValue] slice::Iter<'_, T>;
    1 [A: OwnedByKernel] A;
    2 [A: OwnedByKernel] &A;
    2 [A: OwnedByKernel] &mut A;
}
