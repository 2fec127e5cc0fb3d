//! Maps each type of key to bits that, as an unsigned number, sort in the key's own order.

use crate::prelude::*;

/// What a [`RadixSort`](super::RadixSort) can sort by: any integer or float. It is sealed.
///
/// Floats are in the order of `total_cmp`: -0 is below +0, and a NaN is at the end that its sign says.
pub trait SortKey: KernelValue + Radix {}

#[func]
pub trait Radix: Copy {
    /// Returns 32 of those bits, starting at bit `shift`.
    fn bits_from(self, shift: u32) -> u32;
}

macro_rules! integers {
    ($($ty:ident: $unsigned:ident),*) => {$(
        impl SortKey for $ty {}

        #[func]
        impl Radix for $ty {
            fn bits_from(self, shift: u32) -> u32 {
                ((self ^ $ty::MIN) as $unsigned >> shift) as u32
            }
        }
    )*};
}

macro_rules! floats {
    ($($ty:ty: $signed:ident),*) => {$(
        impl SortKey for $ty {}

        #[func]
        impl Radix for $ty {
            fn bits_from(self, shift: u32) -> u32 {
                // The magnitude of a negative float grows the wrong way.
                let bits = self.to_bits() as $signed;
                (if bits < 0 { bits ^ $signed::MAX } else { bits }).bits_from(shift)
            }
        }
    )*};
}

integers!(u8: u8, u16: u16, u32: u32, u64: u64, usize: usize, i8: u8, i16: u16, i32: u32, i64: u64, isize: usize);
floats!(f16: i16, f32: i32, f64: i64);
