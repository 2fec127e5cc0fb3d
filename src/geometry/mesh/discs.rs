//! Bounds the triangles of each node by a thick disc too, which speeds up the search for a closest point.
//!
//! A box around a slanted piece of surface is as thick as that piece is wide. Seen from afar, many such boxes are nearer than the
//! closest triangle, and there are more of them on a finer mesh. A disc lies along the surface, so only a few discs are.

use super::Mesh;
use crate::autodiff::detach;
use crate::geometry::aabb::higher;
use crate::geometry::bvh::WIDTH;
use crate::prelude::*;

/// The discs of a node's children, by number and then by child.
pub(super) type Discs<T> = [[T; WIDTH]; 8];

/// A cylinder around some triangles.
#[derive(Clone, Copy, KernelValue)]
pub(super) struct Disc<T: Float> {
    centre: Vector<T, 3>,
    /// The unit vector along its axis.
    axis: Vector<T, 3>,
    half_height: T,
    radius: T,
}

#[func(__exact)]
impl<T: Float> Disc<T> {
    /// Returns how far `point` is from the centre along the axis, and the square of how far it is across that.
    fn offsets(self, point: Vector<T, 3>) -> (T, T) {
        let way = point - self.centre;
        let along = way.dot(self.axis);
        (along.abs(), (way - self.axis * along).length_squared())
    }

    /// Returns more than rounding can add to offsets of this size.
    fn margin(size: T) -> T {
        size * (T::from_f64(16.0) * T::EPSILON) + T::MIN_POSITIVE.sqrt()
    }

    /// Returns the square of the distance to `point`, or a little less. It is zero if that overflows.
    pub(super) fn distance_squared(self, point: Vector<T, 3>) -> T {
        let (along, across) = self.offsets(point);
        let across = across.sqrt();
        let margin = Self::margin(along + across);
        let above = higher(along - self.half_height - margin, T::ZERO);
        let beside = higher(across - self.radius - margin, T::ZERO);
        let squared = above * above + beside * beside;
        if squared < T::INFINITY { squared } else { T::ZERO }
    }
}

#[func]
impl<T: Float> Mesh<T> {
    /// Returns the disc of child `k` of a node that is above the lowest level.
    pub(super) fn disc(&self, node: usize, k: usize) -> Disc<T> {
        let own = &self.discs[node - self.tree.shape[0].leaves];
        let vector = |first: usize| Vector::<T, 3>::from_fn(|axis| own[first + axis][k]);
        Disc { centre: vector(0), axis: vector(3), half_height: own[6][k], radius: own[7][k] }
    }

    /// Fits a disc to `node`, and stores it as child `k` of `parent`. Any `normal` and any finite `centre` will do.
    pub(super) fn fit_disc(
        &mut self,
        node: usize,
        parent: usize,
        k: usize,
        centre: Vector<T, 3>,
        normal: Vector<T, 3>,
    ) {
        let leaves = self.tree.shape[0].leaves;
        let axis = normal / normal.abs().max_element();
        let axis = if axis.is_finite() { axis.normalize() } else { Vector::<T, 3>::Z };
        let disc = Disc { centre, axis, half_height: T::ZERO, radius: T::ZERO };
        let mut half_height = T::ZERO;
        let mut radius = T::ZERO;
        let mut is_bounded = true;
        if node < leaves {
            // A missing triangle has NaNs, which `higher` leaves out.
            for child in 0..WIDTH {
                for corner in detach(self.corners_at(node, child)) {
                    let (along, across) = disc.offsets(corner);
                    (half_height, radius) = (higher(along, half_height), higher(across, radius));
                }
            }
            radius = radius.sqrt();
        } else {
            for child in (0..WIDTH).filter(|&child| !self.tree.child(node, child).is_empty()) {
                let inner = self.disc(node, child);
                let (along, across) = disc.offsets(inner.centre);
                let tilt = axis.cross(inner.axis).length();
                half_height = higher(along + inner.half_height + tilt * inner.radius, half_height);
                radius = higher(across.sqrt() + inner.radius + tilt * inner.half_height, radius);
                is_bounded &= inner.radius.is_finite();
            }
        }
        // Where a difference can overflow, the disc is all of space.
        let size = self.tree.bounds_of(node);
        is_bounded &= ((size.max - centre).length_squared() + (size.min - centre).length_squared()).is_finite();
        let margin = if is_bounded { Disc::<T>::margin(half_height + radius) } else { T::INFINITY };
        let numbers = [centre.x, centre.y, centre.z, axis.x, axis.y, axis.z, half_height + margin, radius + margin];
        #[unroll]
        for number in 0..8 {
            self.discs[parent - leaves][number][k] = numbers[number];
        }
    }
}
