//! Shares a whole matrix out among the threads of a block. Subgroups take panels, and their lanes take columns.
//!
//! On a GPU a thread keeps up to four columns of its panel in registers, which are its *patch*. For each term of a product
//! it then makes 12 loads for 32 multiply-adds, where a single column would make 9 for 8. The columns lie a subgroup apart,
//! so every load is still one word for all the lanes or consecutive words, and has no bank conflict. A CPU has too few
//! registers for more than one column.

use super::panels::{Panel, ROWS, Registers, at_most, each_panel, fitted};
use crate::compiler::Compiler;
use crate::{Float, KernelValue, block, func, subgroup};

/// The most columns of a patch.
pub(super) const COLUMNS: usize = 4;

/// Some columns of a panel.
#[derive(Clone, Copy, KernelValue)]
pub(crate) struct Patch {
    pub panel: Panel,
    /// The number of columns, which is a constant.
    width: usize,
    /// The columns. If the last would lie outside the matrix, the first stands in for it.
    columns: [usize; COLUMNS],
    /// Whether the last column is the thread's own.
    has_last: bool,
    /// How many of the first columns can reach below the diagonal of an upper triangle, which is a constant.
    ragged: usize,
}

#[func]
impl Patch {
    /// Calls `visit` on each entry, with its place in the patch and its place in the matrix.
    #[track_caller]
    pub fn each_entry(self, mut visit: impl FnMut([usize; 2], [usize; 2])) {
        #[unroll]
        for c in 0..self.width {
            let j = self.columns[c];
            if c + 1 < self.width || self.has_last {
                self.panel.each_row(j, c < self.ragged, |r, i| visit([r, c], [i, j]));
            }
        }
    }

    /// Returns, for each column `j` and each row `r` of the panel, the sum of `left(r, k) * right(k, j)` over `0..depth`.
    #[track_caller]
    pub fn dot<T: Float>(
        self,
        depth: usize,
        left: impl Fn(usize, usize) -> T,
        right: impl Fn(usize, usize) -> T,
    ) -> [Registers<T>; COLUMNS] {
        let mut sums = [[T::ZERO; ROWS]; COLUMNS];
        for k in 0..depth {
            let mut rights = [T::ZERO; COLUMNS];
            #[unroll]
            for c in 0..self.width {
                rights[c] = right(k, self.columns[c]);
            }
            #[unroll]
            for r in 0..self.panel.height {
                let left = left(r, k);
                #[unroll]
                for c in 0..self.width {
                    sums[c][r] = left.mul_add(rights[c], sums[c][r]);
                }
            }
        }
        sums
    }
}

/// Calls `visit` on this thread's patches of a matrix of `size`, or of its `upper` triangle, in an array of `shape`. It
/// begins and ends with a barrier.
#[func]
#[track_caller]
#[__kernel_only]
pub(crate) fn share_out(size: [usize; 2], shape: [usize; 2], upper: bool, mut visit: impl FnMut(Patch)) {
    let threads = block::thread_count();
    let lanes = subgroup::size();
    let [rows, columns] = fitted(size, shape);
    let group = block::thread_idx() / lanes;
    let groups = (threads / lanes).max(1);
    // A partial subgroup after whole ones gets nothing.
    let first = if threads % lanes == 0 || group < groups { group } else { usize::MAX };
    let step = lanes.min(threads);
    let ragged = upper as usize;
    block::sync();
    each_panel(rows, shape[0], (first, groups), |panel| {
        let mut start = if upper { panel.top } else { 0 };
        // The few rows that fill no panel are not worth more code.
        if Compiler::is_gpu() && panel.height == ROWS {
            #[unroll]
            for width in [COLUMNS, 2] {
                if (width - 1) * lanes < shape[1] {
                    // All the lanes take the same widths, so that they stay together.
                    let count = if step == lanes { columns.saturating_sub(start).div_ceil(lanes) / width } else { 0 };
                    for number in 0..count {
                        let j = start + number * width * lanes + subgroup::lane();
                        let has_last = j + (width - 1) * lanes < columns;
                        let column = |c: usize| if c + 1 < width || has_last { j + c * lanes } else { j };
                        let columns = std::array::from_fn(|c| at_most(column(c), shape[1] - 1));
                        visit(Patch { panel, width, columns, has_last, ragged });
                    }
                    start += count * width * lanes;
                }
            }
        }
        for j in (start + subgroup::lane()..columns).step_by(step) {
            visit(Patch { panel, width: 1, columns: [j; COLUMNS], has_last: true, ragged });
        }
    });
    block::sync();
}
