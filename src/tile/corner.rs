//! Works on a panel's *corner*: the small square in which the panel's rows meet the diagonal.
//!
//! Every thread keeps the whole corner in registers and does the same work on it, which costs less than waiting for one
//! thread to do that work.

use super::panels::{Panel, ROWS, Registers};
use crate::{Float, KernelValue, func};

/// An upper triangle.
#[derive(Clone, Copy, KernelValue)]
pub(super) struct Corner<T: Float> {
    panel: Panel,
    entries: [Registers<T>; ROWS],
}

#[func]
impl<T: Float> Corner<T> {
    /// Reads the corner of `panel`. `entry` takes a row and a column of the corner itself.
    #[track_caller]
    pub fn read(panel: Panel, entry: impl Fn(usize, usize) -> T) -> Self {
        let mut entries = [[T::ZERO; ROWS]; ROWS];
        each_entry(panel, |r, c| entries[r][c] = entry(r, c));
        Self { panel, entries }
    }

    #[track_caller]
    pub fn write(self, mut write: impl FnMut([usize; 2], T)) {
        each_entry(self.panel, |r, c| write([self.panel.top + r, self.panel.top + c], self.entries[r][c]));
    }

    /// Returns the Cholesky factor. `accept` takes the row of the whole matrix and its pivot, and returns the pivot to
    /// use.
    #[track_caller]
    pub fn factor(self, mut accept: impl FnMut(usize, T) -> T) -> Self {
        let mut u = self.entries;
        each_entry(self.panel, |r, c| {
            #[unroll]
            for k in 0..r {
                u[r][c] = (-u[k][r]).mul_add(u[k][c], u[r][c]);
            }
            if r == c {
                u[r][r] = accept(self.panel.top + r, u[r][r]).sqrt();
            } else {
                u[r][c] *= u[r][r].recip();
            }
        });
        Self { entries: u, ..self }
    }

    /// Returns the `x` for which its transpose times `x` is `b`.
    pub fn substitute(self, b: Registers<T>) -> Registers<T> {
        let mut x = b;
        #[unroll]
        for r in 0..self.panel.height {
            #[unroll]
            for k in 0..r {
                x[r] = (-self.entries[k][r]).mul_add(x[k], x[r]);
            }
            x[r] *= self.entries[r][r].recip();
        }
        x
    }
}

#[func]
#[track_caller]
#[__kernel_only]
fn each_entry(panel: Panel, mut visit: impl FnMut(usize, usize)) {
    #[unroll]
    for r in 0..panel.height {
        #[unroll]
        for c in r..panel.height {
            visit(r, c);
        }
    }
}
