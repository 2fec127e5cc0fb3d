//! The loops of the factorisations, which are unrolled for a small matrix and stay loops for a large one.

use crate::func;

/// The size of the largest square matrix that has factorisations.
pub(super) const MAX_SIZE: usize = 64;
/// The size up to which code that grows with the cube of the size is unrolled.
const MAX_UNROLLED: usize = 6;
/// The size up to which a square matrix can be kept in registers.
const MAX_IN_REGISTERS: usize = 12;

/// The loops over the rows or the columns of an `N` x `N` matrix.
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

    /// Calls `step` with each `p` and `q` for which `p < q < N`, in order. It unrolls where [`run`](Self::run) does.
    pub fn pairs(mut step: impl FnMut(usize, usize)) {
        Self::run(|p| {
            if N <= MAX_UNROLLED {
                #[unroll]
                for q in p + 1..N {
                    step(p, q);
                }
            } else {
                for q in p + 1..N {
                    step(p, q);
                }
            }
        });
    }

    /// Calls `step` with each of `start..end`, where `step` is little code.
    ///
    /// The loop is unrolled if the matrix can be kept in registers, and its bounds must then be constants.
    pub fn over(start: usize, end: usize, mut step: impl FnMut(usize)) {
        if N <= MAX_IN_REGISTERS {
            #[unroll]
            for k in start..end {
                step(k);
            }
        } else {
            for k in start..end {
                step(k);
            }
        }
    }
}
