//! Multiplies matrices, with the entries of the product shared among the threads of a block.

use super::panels::fitted;
use super::patches::share_out;
use crate::{Float, KernelValue, SharedArray, func};

/// Which product [`multiply`] forms. As made by [`Product::new`] it is `C = A B`.
#[derive(Clone, Copy, Debug, KernelValue)]
pub struct Product {
    size: [usize; 3],
    transpose_a: bool,
    transpose_b: bool,
    negate: bool,
    accumulate: bool,
    upper: bool,
}

#[func]
impl Product {
    /// Returns the plain product `C = A B`. `C` has `rows` and `columns`, and each of its entries is a sum of `depth`
    /// terms.
    #[must_use]
    pub fn new(rows: usize, columns: usize, depth: usize) -> Self {
        let size = [rows, columns, depth];
        Self { size, transpose_a: false, transpose_b: false, negate: false, accumulate: false, upper: false }
    }

    /// Uses `Aᵀ`, at no cost.
    #[must_use]
    pub fn transpose_a(self) -> Self {
        Self { transpose_a: true, ..self }
    }

    /// Uses `Bᵀ`. Neighbouring threads then read down a column: on a GPU give `B` rows of odd length,
    /// and on the CPU it is faster to transpose it first, with [`fill`](super::fill).
    #[must_use]
    pub fn transpose_b(self) -> Self {
        Self { transpose_b: true, ..self }
    }

    /// Uses `-A B`.
    #[must_use]
    pub fn negate(self) -> Self {
        Self { negate: true, ..self }
    }

    /// Adds to `C`, instead of replacing it.
    #[must_use]
    pub fn accumulate(self) -> Self {
        Self { accumulate: true, ..self }
    }

    /// Forms only the upper triangle of `C`, with its diagonal, and touches nothing below.
    #[must_use]
    pub fn upper(self) -> Self {
        Self { upper: true, ..self }
    }
}

/// Forms a [`Product`] of the tiles `a` and `b` in `c`.
#[func(__uniform)]
#[track_caller]
pub fn multiply<T: Float>(c: &mut SharedArray<T, 2>, a: &SharedArray<T, 2>, b: &SharedArray<T, 2>, product: Product) {
    let [rows, columns, depth] = product.size;
    fitted(if product.transpose_a { [depth, rows] } else { [rows, depth] }, a.shape());
    fitted(if product.transpose_b { [columns, depth] } else { [depth, columns] }, b.shape());
    multiply_with(c, |at| a[at], |at| b[at], product);
}

/// Forms a [`Product`] in `c` of two matrices that give the entry at each `[row, column]`. They can
/// be scaled, be part of a tile, or lie in global memory.
#[func(__uniform)]
#[track_caller]
pub fn multiply_with<T: Float>(
    c: &mut SharedArray<T, 2>,
    a: impl Fn([usize; 2]) -> T,
    b: impl Fn([usize; 2]) -> T,
    product: Product,
) {
    let Product { size: [rows, columns, depth], transpose_a, transpose_b, negate, accumulate, upper } = product;
    share_out([rows, columns], c.shape(), upper, |patch| {
        let top = patch.panel.top;
        let sums = patch.dot(
            depth,
            |r, k| a(if transpose_a { [k, top + r] } else { [top + r, k] }),
            |k, j| b(if transpose_b { [j, k] } else { [k, j] }),
        );
        patch.each_entry(|[row, column], at| {
            let term = if negate { -sums[column][row] } else { sums[column][row] };
            // Unlike `+=`, this is never atomic.
            c[at] = if accumulate { c[at] + term } else { term };
        });
    });
}
