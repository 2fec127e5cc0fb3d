//! Lets one algorithm work on a matrix in shared memory, and on one in global memory that is too large for that.

use crate::{Array, Float, SharedArray, func};

/// A matrix that the threads of a block share. A barrier orders their accesses to it.
#[func]
pub(crate) trait Cells<T: Float> {
    /// Returns the entry at `[row, column]`.
    fn read(&self, at: [usize; 2]) -> T;
    /// Sets the entry at `[row, column]`.
    fn write(&mut self, at: [usize; 2], value: T);
}

#[func]
impl<T: Float> Cells<T> for SharedArray<T, 2> {
    #[track_caller]
    fn read(&self, at: [usize; 2]) -> T {
        self[at]
    }

    #[track_caller]
    fn write(&mut self, at: [usize; 2], value: T) {
        self[at] = value;
    }
}

#[func]
impl<T: Float> Cells<T> for Array<T, 2> {
    #[track_caller]
    fn read(&self, at: [usize; 2]) -> T {
        self[at]
    }

    #[track_caller]
    fn write(&mut self, at: [usize; 2], value: T) {
        self[at] = value;
    }
}

/// A vector is a matrix of one row.
#[func]
impl<T: Float> Cells<T> for SharedArray<T> {
    #[track_caller]
    fn read(&self, at: [usize; 2]) -> T {
        self[at[1]]
    }

    #[track_caller]
    fn write(&mut self, at: [usize; 2], value: T) {
        self[at[1]] = value;
    }
}
