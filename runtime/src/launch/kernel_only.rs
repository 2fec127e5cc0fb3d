//! Lets a struct that derives `KernelArgs` hold slices, ranges and references to values, and `Option`s, arrays and
//! tuples of those.
//!
//! A kernel can make such a struct, to gather what its helpers need. The host has nothing of the kind on a device, so a
//! launch that passes the struct is refused.

use std::ops::{Range, RangeInclusive};
use std::slice;

use quadrille_ir::Record;

use crate::launch::{Arguments, Fields, Member};
use crate::types::{KernelValue, Placeholder};

/// A type that is not a value, and that only a kernel can own.
pub trait OwnedByKernel: Placeholder {}

/// The kinds of [`Member`] that only a kernel can make. `Row` keeps the rows of the table below apart.
pub struct InKernelOnly<Row>(Row);

macro_rules! members {
    ($($row:ty: [$($generics:tt)*] $ty:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Member<InKernelOnly<$row>> for $ty {
            fn add<'a>(&'a self, arguments: &mut Arguments<'a>) {
                arguments.add_record(Record::KERNEL_ONLY);
            }

            fn list<'a>(&'a self, _: &str, _: &mut Fields<'a>) {}

            fn list_mut<'a>(&'a mut self, _: &str, _: &mut Fields<'a>) {}
        }
    )*};
}

members! {
    [(); 0]: [T: KernelValue] &T;
    [(); 0]: [T: KernelValue] &mut T;
    [(); 0]: [T: KernelValue] &[T];
    [(); 0]: [T: KernelValue] &mut [T];
    [(); 0]: [T: KernelValue] Range<T>;
    [(); 0]: [T: KernelValue] RangeInclusive<T>;
    [(); 0]: [T: KernelValue] slice::Iter<'_, T>;
    [(); 0]: [T: KernelValue] slice::IterMut<'_, T>;
    [(); 1]: [A: OwnedByKernel] A;
    [K; 2]: [K, M: Member<InKernelOnly<K>>] &M;
    [K; 2]: [K, M: Member<InKernelOnly<K>>] &mut M;
    [K; 2]: [K, M: Member<InKernelOnly<K>>] Option<M>;
    [K; 2]: [K, M: Member<InKernelOnly<K>>, const N: usize] [M; N];
    // A tuple gets its kind from its first field that is not a value.
    [K; 2]: [K, M: Member<InKernelOnly<K>>, B: Placeholder] (M, B);
    [K; 2]: [K, M: Member<InKernelOnly<K>>, B: Placeholder, C: Placeholder] (M, B, C);
    [K; 3]: [K, A: KernelValue, M: Member<InKernelOnly<K>>] (A, M);
    [K; 3]: [K, A: KernelValue, M: Member<InKernelOnly<K>>, C: Placeholder] (A, M, C);
    [K; 4]: [K, A: KernelValue, B: KernelValue, M: Member<InKernelOnly<K>>] (A, B, M);
}
