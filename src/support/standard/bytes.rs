//! Gives kernels the conversions between numbers and their bytes. Every device is little-endian.

use crate::{KernelValue, func};

/// A number that has `N` bytes.
#[func]
pub trait Bytes<const N: usize>: KernelValue {
    /// Returns a word whose low bytes are the number's.
    fn to_word(self) -> u64;
    /// Returns the number whose bytes are the low bytes of `word`.
    fn from_word(word: u64) -> Self;
}

macro_rules! bytes {
    ($($len:literal: $($int:ident)* $(, $float:ident/$bits:ident)?;)*) => {$(
        $(#[func]
        impl Bytes<$len> for $int {
            fn to_word(self) -> u64 { self as u64 }
            fn from_word(word: u64) -> Self { word as Self }
        })*

        $(#[func]
        impl Bytes<$len> for $float {
            fn to_word(self) -> u64 { self.to_bits() as u64 }
            fn from_word(word: u64) -> Self { Self::from_bits(word as $bits) }
        })?
    )*};
}

bytes! {
    1: u8 i8;
    2: u16 i16;
    4: u32 i32, f32/u32;
    8: u64 i64 usize isize, f64/u64;
}

std_methods! {
    ByteMethods<N>, impl[T: Bytes<N>, const N: usize] for T:

    fn to_le_bytes(self) -> [u8; N] { std::array::from_fn(|k| (self.to_word() >> (8 * k)) as u8) }
    fn to_be_bytes(self) -> [u8; N] { std::array::from_fn(|k| self.to_le_bytes()[N - 1 - k]) }
    fn to_ne_bytes(self) -> [u8; N] { self.to_le_bytes() }
    fn from_le_bytes(bytes: [u8; N]) -> Self { T::from_be_bytes(std::array::from_fn(|k| bytes[N - 1 - k])) }
    fn from_be_bytes(bytes: [u8; N]) -> Self {
        T::from_word(bytes.into_iter().fold(0, |word, byte| word << 8 | byte as u64))
    }
    fn from_ne_bytes(bytes: [u8; N]) -> Self { T::from_le_bytes(bytes) }
}
