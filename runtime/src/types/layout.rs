//! Defines [`Layout`], which says how an array's elements lie in memory, and finds the bytes of each element for copies
//! to and from the host.

use std::ops::Range;

use quadrille_ir::{ArrayLayout, Scalar, Type, limits};

use crate::base::{Error, Result};
use crate::types::KernelValue;

/// How the elements of an [`Array`](crate::Array) of rank `N` lie in memory.
///
/// A layout changes speed and nothing else: kernels are specialised on it, and slices are row-major whatever it is. A
/// loop is fastest when its consecutive iterations touch consecutive scalars.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Layout<const N: usize> {
    order: [usize; N],
    planar: bool,
}

impl<const N: usize> Default for Layout<N> {
    fn default() -> Self {
        Self::row_major()
    }
}

impl<const N: usize> Layout<N> {
    /// Returns the layout in which the last axis is the fastest. This is the default.
    pub fn row_major() -> Self {
        Self::axis_order(std::array::from_fn(|axis| axis))
    }

    /// Returns the layout in which the first axis is the fastest.
    pub fn column_major() -> Self {
        Self::axis_order(std::array::from_fn(|k| N - 1 - k))
    }

    /// Returns the layout with these axes, from the slowest to the fastest. Allocation fails unless `order` has each
    /// axis once.
    pub fn axis_order(order: [usize; N]) -> Self {
        Self { order, planar: false }
    }

    /// Keeps each component of the elements apart (a structure of arrays), not interleaved.
    #[must_use]
    pub fn planar(self) -> Self {
        Self { planar: true, ..self }
    }

    /// Returns the axes from the slowest to the fastest.
    pub fn axes(&self) -> [usize; N] {
        self.order
    }

    /// Returns whether the components of the elements are kept apart.
    pub fn is_planar(&self) -> bool {
        self.planar
    }

    /// Converts the layout to the compiler's form. It fails if the rank is too high or the axis order is invalid.
    pub(crate) fn checked(self) -> Result<ArrayLayout> {
        if N > limits::RANK {
            return Err(Error::invalid(format!("an array has at most {} axes, not {N}", limits::RANK)));
        }
        if !(0..N).all(|axis| self.order.contains(&axis)) {
            return Err(Error::invalid(format!("the axis order {:?} does not hold each of 0..{N} once", self.order)));
        }
        Ok(self.unchecked())
    }

    fn unchecked(self) -> ArrayLayout {
        ArrayLayout { order: self.order.iter().map(|&axis| axis as u8).collect(), planar: self.planar }
    }

    /// Calls `visit` with the places of each element's scalars, in row-major order.
    pub(crate) fn for_each<T: KernelValue>(self, shape: [usize; N], mut visit: impl FnMut(&mut Scalars<'_>)) {
        let len = if shape.contains(&0) { 0 } else { shape.iter().product() };
        let places = ScalarPlace::all(&T::kernel_type(), &self.unchecked(), len);
        let mut index = [0; N];
        for _ in 0..len {
            let position = self.order.iter().fold(0, |position, &axis| position * shape[axis] + index[axis]);
            visit(&mut Scalars { places: places.iter(), position });
            advance(&mut index, shape);
        }
    }
}

/// Moves `index` on to the next in row-major order.
#[inline]
pub(crate) fn advance<const N: usize>(index: &mut [usize; N], shape: [usize; N]) {
    for axis in (0..N).rev() {
        index[axis] = if index[axis] + 1 == shape[axis] { 0 } else { index[axis] + 1 };
        if index[axis] > 0 {
            break;
        }
    }
}

/// Where one scalar of the element type lies: its offset in the first element, its stride and its size, all in bytes.
pub(crate) struct ScalarPlace {
    first: usize,
    stride: usize,
    size: usize,
}

impl ScalarPlace {
    /// Returns the place of each scalar of `ty`, in the order of declaration, in an array of `len` elements.
    pub fn all(ty: &Type, layout: &ArrayLayout, len: usize) -> Vec<Self> {
        let room = layout.room(len as u64) as usize;
        let element = ty.size() as usize;
        let place = |(scalar, offset): (Scalar, u64)| match (scalar.bytes() as usize, offset as usize) {
            (size, offset) if layout.planar => Self { first: offset * room, stride: size, size },
            (size, offset) => Self { first: offset, stride: element, size },
        };
        ty.scalars().into_iter().map(place).collect()
    }

    /// Returns the scalar's bytes in the element that has this position in memory.
    #[inline]
    pub fn at(&self, position: usize) -> Range<usize> {
        let start = self.first + position * self.stride;
        start..start + self.size
    }
}

/// A cursor over the scalars of one element, in the order of their declaration.
pub(crate) struct Scalars<'a> {
    places: std::slice::Iter<'a, ScalarPlace>,
    position: usize,
}

impl Scalars<'_> {
    #[inline]
    fn next(&mut self) -> Range<usize> {
        self.places.next().expect("a value has the scalars of its type").at(self.position)
    }

    /// Stores the next scalar.
    #[inline]
    pub fn write(&mut self, memory: &mut [u8], bits: u64) {
        let place = self.next();
        memory[place.clone()].copy_from_slice(&bits.to_le_bytes()[..place.len()]);
    }

    /// Loads the next scalar.
    #[inline]
    pub fn read(&mut self, memory: &[u8]) -> u64 {
        let place = self.next();
        let mut bits = [0; 8];
        bits[..place.len()].copy_from_slice(&memory[place]);
        u64::from_le_bytes(bits)
    }
}
