//! Lets one piece of code serve matrices of numbers and matrices of blocks.

use std::ops::{Add, AddAssign, Sub};

use crate::prelude::*;

/// An element of the vectors that a sparse matrix multiplies: a float, or a [`Vector`] of floats.
#[func]
pub trait Unknown: KernelValue + std::fmt::Debug + Add<Output = Self> + Sub<Output = Self> + AddAssign {
    /// Zero.
    const NOTHING: Self;
    /// The gap between 1 and the next of its floats.
    const PRECISION: f64;

    /// Returns `x * factor`.
    fn scaled(x: Self, factor: f64) -> Self;
    /// Returns the dot product. It is an `f64`, in which the products of `f32`s neither overflow nor underflow.
    fn inner(x: Self, y: Self) -> f64;
}

/// An entry of a sparse matrix: a float, or a [`Matrix`] of floats that is called a *block*.
#[func]
pub trait Entry: KernelValue + Add<Output = Self> {
    /// What it multiplies.
    type Operand: Unknown;
    /// What that gives.
    type Image: Unknown;
    /// An entry of the transposed matrix.
    type Transposed: Entry;
    /// Zero.
    const BLANK: Self;

    /// Returns `entry * x`.
    fn times(entry: Self, x: Self::Operand) -> Self::Image;
    /// Returns the transpose of `entry`, times `y`.
    fn transposed_times(entry: Self, y: Self::Image) -> Self::Operand;
    /// Returns the transpose.
    fn transposed(entry: Self) -> Self::Transposed;
}

/// An entry that can have an inverse: a float, or a square block.
#[func]
pub trait SquareEntry: Entry<Image = <Self as Entry>::Operand> {
    /// Returns the inverse of its diagonal, with 1 for each number that has no finite inverse.
    fn inverse_of_diagonal(entry: Self) -> Self;
    /// Returns its inverse, or else that of its diagonal.
    fn inverse_of_whole(entry: Self) -> Self;
}

#[func]
impl<T: Float> Unknown for T {
    const NOTHING: Self = T::ZERO;
    const PRECISION: f64 = if size_of::<T>() == 4 { f32::EPSILON as f64 } else { f64::EPSILON };

    fn scaled(x: Self, factor: f64) -> Self {
        x * T::from_f64(factor)
    }

    fn inner(x: Self, y: Self) -> f64 {
        x.to_f64() * y.to_f64()
    }
}

#[func]
impl<T: Float, const N: usize> Unknown for Vector<T, N> {
    const NOTHING: Self = Self::ZERO;
    const PRECISION: f64 = T::PRECISION;

    fn scaled(x: Self, factor: f64) -> Self {
        x * T::from_f64(factor)
    }

    fn inner(x: Self, y: Self) -> f64 {
        x.cast::<f64>().dot(y.cast::<f64>())
    }
}

#[func]
impl<T: Float> Entry for T {
    type Operand = T;
    type Image = T;
    type Transposed = T;
    const BLANK: Self = T::ZERO;

    fn times(entry: Self, x: T) -> T {
        entry * x
    }

    fn transposed_times(entry: Self, y: T) -> T {
        entry * y
    }

    fn transposed(entry: Self) -> T {
        entry
    }
}

#[func]
impl<T: Float, const R: usize, const C: usize> Entry for Matrix<T, R, C> {
    type Operand = Vector<T, C>;
    type Image = Vector<T, R>;
    type Transposed = Matrix<T, C, R>;
    const BLANK: Self = Self::ZERO;

    fn times(entry: Self, x: Vector<T, C>) -> Vector<T, R> {
        entry * x
    }

    fn transposed_times(entry: Self, y: Vector<T, R>) -> Vector<T, C> {
        entry.transpose() * y
    }

    fn transposed(entry: Self) -> Matrix<T, C, R> {
        entry.transpose()
    }
}

#[func]
fn inverse_or_one<T: Float>(x: T) -> T {
    if x.recip().is_finite() { x.recip() } else { T::ONE }
}

#[func]
impl<T: Float> SquareEntry for T {
    fn inverse_of_diagonal(entry: Self) -> Self {
        inverse_or_one(entry)
    }

    fn inverse_of_whole(entry: Self) -> Self {
        inverse_or_one(entry)
    }
}

#[func]
impl<T: Float, const N: usize> SquareEntry for Matrix<T, N, N> {
    fn inverse_of_diagonal(entry: Self) -> Self {
        Self::from_diagonal(entry.diagonal().map(|x| inverse_or_one(x)))
    }

    fn inverse_of_whole(entry: Self) -> Self {
        entry.try_inverse().unwrap_or_else(|| Self::inverse_of_diagonal(entry))
    }
}
