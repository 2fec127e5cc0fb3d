//! Compares vectors component by component, and works with the resulting vectors of `bool`.

use std::array::from_fn;

use super::public::Vector;
use crate::{Number, func};

macro_rules! comparisons {
    ($($method:ident $op:tt)*) => {
        #[func]
        impl<T: Number, const N: usize> Vector<T, N> {$(
            #[doc = concat!("`", stringify!($op), "` on each pair of components.")]
            pub fn $method(self, rhs: Self) -> Vector<bool, N> {
                Vector(from_fn(|i| self.0[i] $op rhs.0[i]))
            }
        )*}
    };
}

comparisons!(cmpeq == cmpne != cmplt < cmple <= cmpgt > cmpge >=);

#[func]
impl<const N: usize> Vector<bool, N> {
    /// All false.
    pub const FALSE: Self = Self([false; N]);
    /// All true.
    pub const TRUE: Self = Self([true; N]);

    /// Returns whether some component is true.
    pub fn any(self) -> bool {
        self.reduce(|a, b| a | b)
    }

    /// Returns whether every component is true.
    pub fn all(self) -> bool {
        self.reduce(|a, b| a & b)
    }

    /// Returns an integer whose bit `i` is component `i`.
    pub fn bitmask(self) -> u32 {
        const { assert!(N <= 32, "`bitmask` takes a vector of up to 32 components") };
        Vector::<u32, N>(from_fn(|i| (self.0[i] as u32) << i)).reduce(|a, b| a | b)
    }

    /// Returns the component at `index`.
    #[track_caller]
    pub fn test(self, index: usize) -> bool {
        self.0[index]
    }

    /// Replaces the component at `index`.
    #[track_caller]
    pub fn set(&mut self, index: usize, value: bool) {
        self.0[index] = value;
    }

    /// Returns the index of the first true component, or 0.
    pub(super) fn first(self) -> usize {
        let mut first = 0;
        #[unroll]
        for i in (0..N).rev() {
            first = if self.0[i] { i } else { first };
        }
        first
    }
}

impl<const N: usize> Default for Vector<bool, N> {
    fn default() -> Self {
        Self::FALSE
    }
}
