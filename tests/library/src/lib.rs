//! What the conformance suite calls across crates.

#![forbid(unsafe_code)]

use quadrille::prelude::*;

const PRIVATE: u32 = 3;

#[func]
fn private(x: u32) -> u32 {
    x * PRIVATE
}

/// `3 x + 1`
#[func]
pub fn plain(x: u32) -> u32 {
    private(x) + 1
}

/// `x²`
#[func]
pub fn generic<T: Number>(x: T) -> T {
    x * x
}

/// A type that can be doubled.
#[func]
pub trait Twice {
    /// `2 x`
    fn twice(&self) -> Self;
}

#[func]
impl Twice for u32 {
    fn twice(&self) -> u32 {
        self + self
    }
}

/// A type that has a kernel.
pub struct Filler;

impl Filler {
    const VALUE: f64 = 7.0;

    /// Fills an array with sevens.
    #[kernel]
    pub fn fill<T: Number>(x: &mut Array<T>) {
        for i in 0..x.len() {
            x[i] = T::from_f64(Self::VALUE);
        }
    }
}
