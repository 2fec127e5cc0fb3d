//! Defines [`Operator`], which is all that a solver needs of a matrix or of a preconditioner.

use super::{SparseMatrix, SquareEntry, Unknown};
use crate::Result;
use crate::autodiff::detach;
use crate::prelude::*;

/// A linear map of arrays of `V`. Implement it to solve a system that has no matrix, or to write a preconditioner.
///
/// ```
/// use quadrille::prelude::*;
/// use quadrille::sparse::Operator;
///
/// /// One implicit step of diffusion along a rod.
/// #[derive(KernelArgs)]
/// struct Diffusion {
///     rate: f32,
/// }
///
/// #[func]
/// impl Operator<f32> for Diffusion {
///     #[kernel]
///     fn apply(&self, x: &Array<f32>, y: &mut Array<f32>) {
///         for i in 0..x.len() {
///             y[i] = x[i] + self.rate * (2.0 * x[i] - x[i.max(1) - 1] - x[(i + 1).min(x.len() - 1)]);
///         }
///     }
/// }
/// ```
#[func]
pub trait Operator<V: Unknown>: KernelArgs {
    /// Sets `y` to the map of `x`. It must not read what `y` held before.
    #[kernel]
    fn apply(&self, x: &Array<V>, y: &mut Array<V>);

    /// Does the same for the transpose of the map. Only the gradient of a solve by BiCGSTAB needs this.
    #[kernel]
    fn apply_transposed(&self, _x: &Array<V>, _y: &mut Array<V>) {
        panic!("the gradient of a solve by BiCGSTAB needs the `Operator` to implement `apply_transposed`");
    }
}

#[func]
impl<V: Unknown, E: SquareEntry<Operand = V, Image = V>> Operator<V> for SparseMatrix<E> {
    #[kernel]
    fn apply(&self, x: &Array<V>, y: &mut Array<V>) {
        self.multiply(x, y);
    }

    #[kernel]
    fn apply_transposed(&self, x: &Array<V>, y: &mut Array<V>) {
        self.multiply_transposed(x, y);
    }
}

/// The preconditioner that does nothing.
#[derive(Clone, Copy, Debug, KernelArgs)]
pub struct Identity;

#[func]
impl<V: Unknown> Operator<V> for Identity {
    #[kernel]
    fn apply(&self, x: &Array<V>, y: &mut Array<V>) {
        for i in 0..x.len() {
            y[i] = x[i];
        }
    }
}

/// The preconditioner that divides by the diagonal of a matrix, or by the blocks on that diagonal.
///
/// It leaves out a number or a block that has no inverse. Until it is updated, it is zero, and a solve breaks down.
#[derive(Debug, KernelArgs)]
pub struct Jacobi<E: SquareEntry> {
    inverses: Array<E>,
    #[comptime]
    has_blocks: bool,
}

impl<E: SquareEntry> Jacobi<E> {
    /// Returns one for `len` rows, which uses only the numbers on the diagonal.
    ///
    /// # Errors
    /// If the device has too little memory.
    pub fn new(device: &Device, len: usize) -> Result<Self> {
        Ok(Self { inverses: Array::zeros(device, [len])?, has_blocks: false })
    }

    /// Returns one for `len` rows of blocks, which inverts each block on the diagonal as a whole. This is block Jacobi.
    ///
    /// # Errors
    /// If the device has too little memory.
    pub fn blocks(device: &Device, len: usize) -> Result<Self> {
        Ok(Self { has_blocks: true, ..Self::new(device, len)? })
    }
}

#[func]
impl<E: SquareEntry> Jacobi<E> {
    /// Takes the diagonal of `matrix`.
    #[kernel]
    #[track_caller]
    pub fn update(&mut self, matrix: &SparseMatrix<E>) {
        self.require_len(matrix.shape()[0]);
        for i in 0..self.inverses.len() {
            self.set(i, matrix.get([i, i]));
        }
    }

    /// Takes the diagonal of an operator that has no matrix.
    #[kernel]
    #[track_caller]
    pub fn update_from(&mut self, diagonal: &Array<E>) {
        self.require_len(diagonal.len());
        for i in 0..self.inverses.len() {
            self.set(i, diagonal[i]);
        }
    }

    /// The solution does not depend on its preconditioner, so that has no derivative.
    fn set(&mut self, i: usize, entry: E) {
        let entry = detach(entry);
        self.inverses[i] = if self.has_blocks { E::inverse_of_whole(entry) } else { E::inverse_of_diagonal(entry) };
    }

    #[track_caller]
    fn require_len(&self, len: usize) {
        assert!(len == self.inverses.len(), "a `Jacobi` of {} rows was given {len}", self.inverses.len());
    }
}

#[func]
impl<V: Unknown, E: SquareEntry<Operand = V, Image = V>> Operator<V> for Jacobi<E> {
    #[kernel]
    fn apply(&self, x: &Array<V>, y: &mut Array<V>) {
        self.require_len(x.len());
        for i in 0..x.len() {
            y[i] = E::times(self.inverses[i], x[i]);
        }
    }
}
