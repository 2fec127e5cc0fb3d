//! The outer loop of an algorithm whose code would grow with the cube of the size.

use crate::func;

/// The size up to which a square matrix is kept in registers.
const MAX_UNROLLED: usize = 6;

pub(super) struct Steps<const N: usize>;

#[func]
impl<const N: usize> Steps<N> {
    /// Calls `step` with each of `0..N`.
    ///
    /// For a small `N` that is a constant, so the compiler unrolls the loops that it bounds as well. For a large one
    /// that would take seconds to compile, and overflow the registers anyway.
    pub fn run(mut step: impl FnMut(usize)) {
        if N <= MAX_UNROLLED {
            #[unroll]
            for k in 0..N {
                step(k);
            }
        } else {
            // The compiler would unroll a `for`.
            let mut k = 0;
            while k < N {
                step(k);
                k += 1;
            }
        }
    }
}
