//! Copies tiles and vectors between global and shared memory, with the work shared among the threads of a block.

use super::panels::{ROWS, fitted_vector, own_share};
use super::patches::{COLUMNS, share_out};
use crate::{Array, Number, SharedArray, block, func};

/// Copies a matrix a patch at a time. A thread starts all its reads of a patch before its first write, so that their
/// latencies overlap.
#[func]
#[track_caller]
#[__kernel_only]
pub(crate) fn copy<T: Number>(
    size: [usize; 2],
    shape: [usize; 2],
    upper: bool,
    read: impl Fn([usize; 2]) -> T,
    mut write: impl FnMut([usize; 2], T),
) {
    share_out(size, shape, upper, |patch| {
        let mut values = [[T::ZERO; ROWS]; COLUMNS];
        patch.each_entry(|[r, c], at| values[c][r] = read(at));
        patch.each_entry(|[r, c], at| write(at, values[c][r]));
    });
}

/// Sets each `[row, column]` of a tile of `size` to its `value`, which can transpose, scale or pick
/// out a part of another matrix.
#[func(__uniform)]
#[track_caller]
pub fn fill<T: Number>(tile: &mut SharedArray<T, 2>, size: [usize; 2], value: impl Fn([usize; 2]) -> T) {
    copy(size, tile.shape(), false, value, |at, value| tile[at] = value);
}

/// Copies all of `from` into a tile of its size.
#[func(__uniform)]
#[track_caller]
pub fn load<T: Number>(tile: &mut SharedArray<T, 2>, from: &Array<T, 2>) {
    fill(tile, from.shape(), |at| from[at]);
}

/// Copies the upper triangle of `from`, with its diagonal, into a tile of its size.
#[func(__uniform)]
#[track_caller]
pub fn load_upper<T: Number>(tile: &mut SharedArray<T, 2>, from: &Array<T, 2>) {
    copy(from.shape(), tile.shape(), true, |at| from[at], |at, value| tile[at] = value);
}

/// Copies a tile of the size of `to` into it.
#[func(__uniform)]
#[track_caller]
pub fn store<T: Number>(to: &mut Array<T, 2>, tile: &SharedArray<T, 2>) {
    copy(to.shape(), tile.shape(), false, |at| tile[at], |at, value| to[at] = value);
}

/// Copies the upper triangle of a tile of the size of `to` into it, and leaves the rest as it is.
#[func(__uniform)]
#[track_caller]
pub fn store_upper<T: Number>(to: &mut Array<T, 2>, tile: &SharedArray<T, 2>) {
    copy(to.shape(), tile.shape(), true, |at| tile[at], |at, value| to[at] = value);
}

/// Copies all of `from` to the start of `vector`.
#[func(__uniform)]
#[track_caller]
pub fn load_vector<T: Number>(vector: &mut SharedArray<T>, from: &Array<T>) {
    let len = fitted_vector(from.len(), vector.len());
    block::sync();
    own_share(0, len, |j| vector[j] = from[j]);
    block::sync();
}

/// Fills `to` from the start of `vector`.
#[func(__uniform)]
#[track_caller]
pub fn store_vector<T: Number>(to: &mut Array<T>, vector: &SharedArray<T>) {
    let len = fitted_vector(to.len(), vector.len());
    block::sync();
    own_share(0, len, |j| to[j] = vector[j]);
    block::sync();
}
