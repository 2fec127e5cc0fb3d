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

/// Implements [`Cells`] for an array type, given the index that the array has for `[row, column]`.
macro_rules! impl_cells {
    ($array:ty, |$at:ident| $index:expr) => {
        #[func]
        impl<T: Float> Cells<T> for $array {
            #[track_caller]
            fn read(&self, $at: [usize; 2]) -> T {
                self[$index]
            }

            #[track_caller]
            fn write(&mut self, $at: [usize; 2], value: T) {
                self[$index] = value;
            }
        }
    };
}

impl_cells!(SharedArray<T, 2>, |at| at);
impl_cells!(Array<T, 2>, |at| at);
// A vector is a matrix of one row.
impl_cells!(SharedArray<T>, |at| at[1]);
