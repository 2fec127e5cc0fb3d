//! Measures one triangle: its closest point, where a ray hits it, and the solid angle that it covers.
//!
//! The first two have no branches, so that a CPU measures the triangles of a node as one vector.

use crate::geometry::aabb::{higher, lower};
use crate::prelude::*;

pub(super) type Corners<T> = [Vector<T, 3>; 3];

/// Returns a triangle's normal, whose length is twice its area.
#[func]
pub(super) fn area_normal<T: Float>([a, b, c]: Corners<T>) -> Vector<T, 3> {
    (b - a).cross(c - a)
}

/// Returns the way from `point` to the point of a triangle that has these barycentric `weights`.
#[func(__exact)]
pub(super) fn way_to<T: Float>([a, b, c]: Corners<T>, weights: Vector<T, 3>, point: Vector<T, 3>) -> Vector<T, 3> {
    (a - point) + (b - a) * weights.y + (c - a) * weights.z
}

/// Returns the square of the distance from `point` to a triangle, and the barycentric coordinates of the closest point.
///
/// Rounding decides where a point lies in a sliver, and a triangle can have no area at all. So it always tries the edges too.
#[func(__exact)]
pub(super) fn closest<T: Float>(corners: Corners<T>, point: Vector<T, 3>) -> (T, Vector<T, 3>) {
    let [a, b, c] = corners;
    let normal = area_normal(corners);
    let across = (point - a).cross(normal) * (T::ONE / normal.length_squared());
    let second = -across.dot(c - a);
    let third = across.dot(b - a);
    let mut best = Vector::<T, 3>::new(T::ONE - second - third, second, third);
    let is_inside = (best.x >= T::ZERO) & (best.y >= T::ZERO) & (best.z >= T::ZERO);
    let inner = way_to(corners, best, point).length_squared();
    let mut least = if is_inside { inner } else { T::INFINITY };
    #[unroll]
    for from in 0..3 {
        let to = (from + 1) % 3;
        let edge = corners[to] - corners[from];
        let way = point - corners[from];
        let share = lower(higher(way.dot(edge) / edge.length_squared(), T::ZERO), T::ONE);
        let own = (edge * share - way).length_squared();
        let mut weights = Vector::<T, 3>::ZERO;
        (weights[from], weights[to]) = (T::ONE - share, share);
        best = if own < least { weights } else { best };
        least = lower(own, least);
    }
    (least, best)
}

/// A ray, as the shear that takes it to the z axis and its direction to a step of 1.
///
/// This is the watertight test of Woop, Benthin and Wald (2013). Two triangles that share an edge compute the same two
/// products for it. So they agree on which side of that edge the ray passes, whatever the rounding.
#[derive(Clone, Copy, KernelValue)]
pub(super) struct Ray<T: Float> {
    origin: Vector<T, 3>,
    rows: [Vector<T, 3>; 3],
}

#[func(__exact)]
pub(super) fn ray<T: Float>(origin: Vector<T, 3>, direction: Vector<T, 3>) -> Ray<T> {
    let [x, y, z] = [Vector::<T, 3>::X, Vector::<T, 3>::Y, Vector::<T, 3>::Z];
    let size = direction.abs();
    let [first, second, main] = if (size.x >= size.y) & (size.x >= size.z) {
        [y, z, x]
    } else if size.y >= size.z {
        [z, x, y]
    } else {
        [x, y, z]
    };
    let forwards = main * (T::ONE / main.dot(direction));
    Ray { origin, rows: [first - forwards * first.dot(direction), second - forwards * second.dot(direction), forwards] }
}

/// Returns where a ray hits a triangle, from either side, and the barycentric coordinates there. A miss is at infinity.
#[func(__exact)]
pub(super) fn hit<T: Float>(corners: Corners<T>, ray: Ray<T>) -> (T, Vector<T, 3>) {
    let [a, b, c] = corners.map(|corner| Vector::<T, 3>::from_fn(|axis| ray.rows[axis].dot(corner - ray.origin)));
    // An `f64` holds the product of two `f32`s exactly, so even a tiny triangle has an area.
    let side = |from: Vector<T, 3>, to: Vector<T, 3>| from.x.to_f64() * to.y.to_f64() - from.y.to_f64() * to.x.to_f64();
    let [u, v, w] = [side(b, c), side(c, a), side(a, b)];
    let total = u + v + w;
    let is_inside = ((u >= 0.0) & (v >= 0.0) & (w >= 0.0)) | ((u <= 0.0) & (v <= 0.0) & (w <= 0.0));
    let weights = Vector::<T, 3>::from_array([u, v, w].map(|own| T::from_f64(own * (1.0 / total))));
    let t = weights.dot(Vector::<T, 3>::new(a.z, b.z, c.z));
    (if is_inside & (t >= T::ZERO) { t } else { T::INFINITY }, weights)
}

/// Returns the solid angle that a triangle covers as seen from `point`, by the formula of Van Oosterom and Strackee. It is
/// positive if `point` is behind the triangle.
#[func(__exact)]
pub(super) fn solid_angle<T: Float>(corners: Corners<T>, point: Vector<T, 3>) -> T {
    // Close to an edge, both arguments of the arctangent are small differences of large products.
    let [a, b, c] = corners.map(|corner| corner.cast::<f64>() - point.cast::<f64>());
    let [la, lb, lc] = [a.length(), b.length(), c.length()];
    let volume = a.dot(b.cross(c));
    let spread = la * lb * lc + a.dot(b) * lc + b.dot(c) * la + c.dot(a) * lb;
    let scale = 1.0 / (volume.abs() + spread.abs());
    if scale.is_finite() {
        T::from_f64(2.0) * T::from_f64(volume * scale).atan2(T::from_f64(spread * scale))
    } else {
        T::ZERO
    }
}
