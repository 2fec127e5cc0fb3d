//! How a matrix is cut up. A thread keeps one column of a *panel* of rows in registers, and
//! neighbouring threads have neighbouring columns. So an access is either the same word for a whole
//! subgroup or consecutive words, which suits a GPU's memory banks and the CPU's vectors alike.
//!
//! A function that hands a closure on is `#[__kernel_only]`, so that rustc does not also build its callees for the host.

use crate::{Float, KernelValue, block, func};

/// The most rows of a panel.
pub(super) const ROWS: usize = 8;
/// Rows that fill no whole panel go into lower ones, so that no access needs a guard.
const HEIGHTS: [usize; 4] = [ROWS, 4, 2, 1];

/// A value for each row of a panel. Those past its height are never used.
pub(super) type Registers<T> = [T; ROWS];

/// Consecutive rows.
#[derive(Clone, Copy, KernelValue)]
pub(crate) struct Panel {
    pub top: usize,
    /// The number of rows, which is a constant.
    pub height: usize,
}

#[func]
impl Panel {
    /// Calls `visit` on each row that has an entry in column `j`, with its place in the panel.
    /// For an `upper` triangle, `j` is at least `top`.
    #[track_caller]
    pub fn each_row(self, j: usize, upper: bool, mut visit: impl FnMut(usize, usize)) {
        #[unroll]
        for r in 0..self.height {
            if !upper || r == 0 || self.top + r <= j {
                visit(r, self.top + r);
            }
        }
    }

    /// Returns, for each row `r` of the panel, the sum of `left(r, k) * right(k)` over `0..depth`. Each `right(k)` is
    /// read once for all the rows.
    #[track_caller]
    pub fn dot<T: Float>(
        self,
        depth: usize,
        left: impl Fn(usize, usize) -> T,
        right: impl Fn(usize) -> T,
    ) -> Registers<T> {
        let mut sums = [T::ZERO; ROWS];
        for k in 0..depth {
            let right = right(k);
            #[unroll]
            for r in 0..self.height {
                sums[r] = left(r, k).mul_add(right, sums[r]);
            }
        }
        sums
    }
}

/// Calls `visit` on the panels of `rows`, from the top: on every `step`th of each height, from the
/// `first`. `capacity` is the tile's rows, which rule out some heights at JIT time.
#[func]
#[track_caller]
#[__kernel_only]
pub(super) fn each_panel(rows: usize, capacity: usize, (first, step): (usize, usize), mut visit: impl FnMut(Panel)) {
    #[unroll]
    for height in HEIGHTS {
        if height <= capacity {
            let (skipped, count) = match height {
                ROWS => (0, rows / ROWS),
                _ => (rows / (2 * height) * 2, rows / height % 2),
            };
            for number in (first..count).step_by(step) {
                // The product comes last, so that the compiler sees a multiple of the height, as wide loads need.
                visit(Panel { top: at_most(skipped + number, capacity / height - 1) * height, height });
            }
        }
    }
}

/// The argument that makes [`each_panel`] visit every panel.
pub(super) const ALL: (usize, usize) = (0, 1);

/// Calls `visit` on this thread's share of `start..end`.
#[func]
#[track_caller]
#[__kernel_only]
pub(crate) fn own_share(start: usize, end: usize, mut visit: impl FnMut(usize)) {
    for j in (start + block::thread_idx()..end).step_by(block::thread_count()) {
        visit(j);
    }
}

/// Returns `value`, which the caller knows to be at most `limit`, in a form from which bounds checks can be proved.
#[func]
pub(super) fn at_most(value: usize, limit: usize) -> usize {
    value.min(limit)
}

/// Returns a tile's size. It faults if the array's shape cannot hold that size.
#[func]
#[track_caller]
pub(super) fn fitted([rows, columns]: [usize; 2], [most_rows, most_columns]: [usize; 2]) -> [usize; 2] {
    assert!(
        (rows <= most_rows) & (columns <= most_columns),
        "a tile of {rows} by {columns} does not fit its shared array of {most_rows} by {most_columns}"
    );
    [at_most(rows, most_rows), at_most(columns, most_columns)]
}

/// Returns the side of a square tile, and of the largest that its array could hold.
#[func]
#[track_caller]
pub(super) fn fitted_square(n: usize, shape: [usize; 2]) -> (usize, usize) {
    let capacity = shape[0].min(shape[1]);
    fitted([n, n], shape);
    (at_most(n, capacity), capacity)
}

/// Returns a vector's length. It faults if the array cannot hold that length.
#[func]
#[track_caller]
pub(super) fn fitted_vector(len: usize, capacity: usize) -> usize {
    assert!(len <= capacity, "a vector of {len} does not fit its shared array of {capacity}");
    at_most(len, capacity)
}
