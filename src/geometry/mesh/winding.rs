//! Computes the winding number of a mesh, by the method of Barill and others (2018).
//!
//! The winding number is the sum of the solid angles of the triangles, over 4π. The triangles of a node that is far away
//! count as one small patch, with their total area vector at their centre.

use super::Mesh;
use super::triangle::{area_normal, solid_angle};
use crate::autodiff::detach;
use crate::geometry::bvh::{STACK, WIDTH, level_count, level_len, level_start};
use crate::prelude::*;

/// A node is far away from beyond this many times its radius.
const FAR: f64 = 2.0;

/// The triangles of a node, as seen from far away.
#[derive(Clone, Copy, Debug, KernelValue)]
pub(super) struct Patch<T: Float> {
    centre: Vector<T, 3>,
    area: T,
    /// The sum of the triangles' normals, each as long as its area.
    normal: Vector<T, 3>,
    /// The square of the distance from which it is far away.
    far: T,
}

#[func]
impl<T: Float> Mesh<T> {
    /// Makes the patch and the disc of each node. The boxes must have been fitted.
    #[kernel]
    pub(super) fn find_patches(&mut self) {
        let len = self.faces.len();
        #[repeat]
        for level in 0..level_count(len) {
            let first = level_start(len, level);
            let (below, end) = if level == 0 { (0, len) } else { (level_start(len, level - 1), first) };
            // It reads one level and writes the next.
            #[independent]
            for own in 0..level_len(len, level) {
                let bounds = self.tree.bounds_of(first + own);
                let middle = bounds.centre();
                let mut sum =
                    Patch { centre: Vector::<T, 3>::ZERO, area: T::ZERO, normal: Vector::<T, 3>::ZERO, far: T::ZERO };
                for child in below + own * WIDTH..end.min(below + (own + 1) * WIDTH) {
                    let part = if level == 0 { self.patch_of_slot(child) } else { self.patches[child] };
                    if part.area > T::ZERO && part.area.is_finite() {
                        sum.centre += (part.centre - middle) * part.area;
                        sum.area += part.area;
                        sum.normal += part.normal;
                    }
                }
                sum.centre = middle + sum.centre / sum.area;
                sum.far =
                    (bounds.max - sum.centre).max(sum.centre - bounds.min).length_squared() * T::from_f64(FAR * FAR);
                self.patches[first + own] = sum;
                if level + 1 < level_count(len) {
                    let parent = first + level_len(len, level) + own / WIDTH;
                    let centre = if sum.centre.is_finite() { sum.centre } else { middle };
                    self.fit_disc(first + own, parent, own % WIDTH, centre, sum.normal);
                }
            }
        }
    }

    fn patch_of_slot(&self, slot: usize) -> Patch<T> {
        let corners = detach(self.corners_in(slot));
        let normal = area_normal(corners) * T::from_f64(0.5);
        let centre = corners[0] + (corners[1] - corners[0] + (corners[2] - corners[0])) * T::from_f64(1.0 / 3.0);
        Patch { centre, area: T::from_f64(normal.cast::<f64>().length()), normal, far: T::ZERO }
    }

    /// In a kernel, returns how often the surface winds around `point`. That is 1 inside a closed mesh and 0 outside, and
    /// changes smoothly across a hole. It is an estimate, with an error of up to about a tenth, and counts as a constant in
    /// derivatives.
    pub fn winding_number(&self, point: Vector<T, 3>) -> T {
        let point = detach(point);
        let shape = self.tree.shape[0];
        let mut stack = LocalArray::full([STACK], shape.root as u32);
        let mut len = usize::from(point.is_finite() && shape.len > 0);
        let mut angle = T::ZERO;
        while len > 0 {
            len -= 1;
            let node = stack[len] as usize;
            let patch = self.patches[node];
            let way = patch.centre - point;
            let squared = way.length_squared();
            if patch.area == T::ZERO {
                continue;
            } else if squared > patch.far {
                angle += (patch.normal / squared).dot(way) / squared.sqrt();
            } else if node < shape.leaves {
                for slot in node * WIDTH..shape.len.min((node + 1) * WIDTH) {
                    angle += solid_angle(detach(self.corners_in(slot)), point);
                }
            } else {
                let first = self.tree.links[node - shape.leaves].child;
                for k in 0..WIDTH {
                    if !self.tree.child(node, k).is_empty() {
                        stack[len] = first + k as u32;
                        len += 1;
                    }
                }
            }
        }
        angle / (T::from_f64(4.0) * T::PI)
    }

    /// In a kernel, returns whether `point` is inside the mesh, which is where its winding number is beyond a half. The
    /// triangles can all face outwards or all inwards.
    pub fn contains(&self, point: Vector<T, 3>) -> bool {
        self.winding_number(point).abs() > T::from_f64(0.5)
    }
}
