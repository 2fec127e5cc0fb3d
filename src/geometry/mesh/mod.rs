//! A mesh of triangles, in a [`Bvh`].
//!
//! A query first searches with constants, and then measures the triangle that it has found once more. So its derivative
//! costs one triangle, and none of the search.

mod discs;
#[cfg(feature = "mesh-files")]
mod files;
mod triangle;
mod winding;

use self::discs::Discs;
#[cfg(feature = "mesh-files")]
pub use self::files::Triangles;
use self::triangle::{Corners, area_normal, closest, hit, ray, way_to};
use self::winding::Patch;
use super::aabb::{distance_squared, higher, ray_entry, reciprocals};
use super::bvh::{WIDTH, just_below, level_len};
use super::{Aabb, Bvh};
use crate::Result;
use crate::autodiff::detach;
use crate::prelude::*;

/// Triangles that kernels can query for closest points, signed distances and the hits of rays.
///
/// Triangles need not share their vertices, and can have no area. One that is not finite is never found.
///
/// ```
/// use quadrille::geometry::Mesh;
/// use quadrille::prelude::*;
///
/// #[kernel]
/// fn height(mesh: &Mesh, point: Vec3) -> Option<f32> {
///     mesh.cast_ray(point, Vec3::NEG_Z, f32::INFINITY).map(|hit| hit.distance)
/// }
///
/// let device = Device::from_env()?;
/// let vertices = Array::from_slice(&device, [3], &[Vec3::ZERO, Vec3::X, Vec3::Y])?;
/// let mesh = Mesh::new(&device, &vertices, &Array::full(&device, [1], [0, 1, 2])?)?;
/// assert_eq!(height(&device, &mesh, vec3(0.25, 0.25, 2.0))?, Some(2.0));
/// # Ok::<(), quadrille::Error>(())
/// ```
#[derive(Debug, KernelArgs)]
pub struct Mesh<T: Float = f32> {
    tree: Bvh<T, 3>,
    faces: Array<[u32; 3]>,
    /// Those of the triangles of each node of the lowest level, by corner, axis and child. A triangle that is missing or is not
    /// finite has NaNs.
    corners: Array<[[[T; WIDTH]; 3]; 3]>,
    /// That of each node.
    patches: Array<Patch<T>>,
    /// Those of each node above the lowest level.
    discs: Array<Discs<T>>,
}

/// The point of a [`Mesh`] that a query has found.
#[derive(Clone, Copy, Debug, PartialEq, KernelValue)]
#[non_exhaustive]
pub struct SurfacePoint<T: Float = f32> {
    /// Where it is.
    pub position: Vector<T, 3>,
    /// How far it is from the query's point. Along a ray, the unit is the length of the ray's direction.
    pub distance: T,
    /// The index of its triangle.
    pub face: usize,
    /// The weights of that triangle's three vertices, which add up to 1.
    pub barycentric: Vector<T, 3>,
    /// The unit normal of the triangle, on the side from which its vertices go round anticlockwise. It is zero if the triangle
    /// has no area. For [`Mesh::signed_distance`], it is the direction in which that distance grows.
    pub normal: Vector<T, 3>,
}

impl<T: Float> Mesh<T> {
    /// Builds a mesh from copies of `vertices` and `faces`. Each face has the indices of its three vertices.
    ///
    /// # Errors
    /// As [`Bvh::new`]. An index that is out of bounds is a fault.
    #[track_caller]
    pub fn new(device: &Device, vertices: &Array<Vector<T, 3>>, faces: &Array<[u32; 3]>) -> Result<Self> {
        let tree = Bvh::new(device, faces.len())?;
        let mut mesh = Self {
            faces: Array::zeros(device, faces.shape())?,
            corners: Array::zeros(device, [level_len(faces.len(), 0)])?,
            patches: Array::zeros(device, [tree.node_count()])?,
            discs: Array::zeros(device, tree.links.shape())?,
            tree,
        };
        crate::algorithms::copy(device, faces, &mut mesh.faces)?;
        mesh.rebuild(device, vertices)?;
        Ok(mesh)
    }
}

#[func]
impl<T: Float> Mesh<T> {
    /// Moves its vertices, and builds the tree anew.
    #[kernel]
    #[track_caller]
    pub fn rebuild(&mut self, vertices: &Array<Vector<T, 3>>) {
        for face in 0..self.faces.len() {
            self.tree.place(face, bounds(self.corners_of(face, vertices)).centre());
        }
        self.tree.arrange(self.faces.len(), None);
        self.refit(vertices);
    }

    /// Moves its vertices, which is several times as quick as a rebuild. The results stay right however far they move, but
    /// queries slow down once the triangles have other neighbours.
    ///
    /// On a tape, this is how the queries come to depend on `vertices`.
    #[kernel]
    #[track_caller]
    pub fn refit(&mut self, vertices: &Array<Vector<T, 3>>) {
        let len = self.faces.len();
        for [node, k] in ndrange([level_len(len, 0), WIDTH]) {
            let slot = node * WIDTH + k;
            let missing = [Vector::<T, 3>::NAN; 3];
            let given = if slot < len { self.corners_of(self.tree.item(slot), vertices) } else { missing };
            let corners = if bounds(given).is_empty() { missing } else { given };
            #[unroll]
            for at in 0..9 {
                self.corners[node][at / 3][at % 3][k] = corners[at / 3][at % 3];
            }
            self.tree.set(node, k, bounds(corners));
        }
        self.tree.fit(len);
        self.find_patches();
    }

    #[track_caller]
    fn corners_of(&self, face: usize, vertices: &Array<Vector<T, 3>>) -> Corners<T> {
        let indices = self.faces[face];
        let greatest = indices[0].max(indices[1]).max(indices[2]) as usize;
        let count = vertices.len();
        assert!(
            greatest < count,
            "face {face} of a `Mesh` has the vertex {greatest}, but there are {count} `vertices`"
        );
        indices.map(|index| vertices[index as usize])
    }

    fn corners_at(&self, node: usize, k: usize) -> Corners<T> {
        let own = &self.corners[node];
        std::array::from_fn(|corner| Vector::<T, 3>::from_fn(|axis| own[corner][axis][k]))
    }

    fn corners_in(&self, slot: usize) -> Corners<T> {
        self.corners_at(slot / WIDTH, slot % WIDTH)
    }

    /// Returns the slot of the triangle that has the least key, or of any within `limit` if the constant `takes_any` is true.
    /// `child_key` takes a node and the number of a child, and returns no more than the key of any triangle below that child.
    fn least(
        &self,
        limit: T,
        takes_any: bool,
        child_key: impl Fn(usize, usize) -> T,
        key: impl Fn(Corners<T>) -> T,
    ) -> Option<usize> {
        let mut found = None;
        self.tree.search_shapes(
            None,
            true,
            limit,
            child_key,
            (true, |node: usize, k: usize| key(self.corners_at(node, k))),
            |slot, own| {
                found = Some(slot);
                if takes_any { -T::ONE } else { just_below(own) }
            },
        );
        found
    }

    /// In a kernel, returns the indices of a triangle's vertices.
    #[track_caller]
    pub fn face(&self, face: usize) -> [u32; 3] {
        self.faces[face]
    }

    /// In a kernel, calls `visit` with the index of each triangle whose box overlaps or touches `aabb`.
    pub fn for_each_overlapping(&self, aabb: Aabb<T, 3>, visit: impl FnMut(usize)) {
        self.tree.for_each_overlapping(aabb, visit);
    }

    fn surface_point(&self, slot: usize, barycentric: Vector<T, 3>, distance: T) -> SurfacePoint<T> {
        let corners = self.corners_in(slot);
        let normal = area_normal(corners);
        let size = detach(normal.abs().max_element());
        SurfacePoint {
            position: way_to(corners, barycentric, Vector::<T, 3>::ZERO),
            distance,
            face: self.tree.item(slot),
            barycentric,
            normal: if size > T::ZERO { (normal / size).normalize() } else { Vector::<T, 3>::ZERO },
        }
    }

    /// Returns the closest point, and the way from `point` to it.
    fn closest_with_way(&self, point: Vector<T, 3>, reach: T) -> Option<(SurfacePoint<T>, Vector<T, 3>)> {
        let limit = Bvh::<T, 3>::sphere_limit(point, reach);
        let child_key = |node: usize, k: usize| {
            higher(self.disc(node, k).distance_squared(point), distance_squared(self.tree.child(node, k), point, None))
        };
        let slot = self.least(limit, false, child_key, |own| closest(own, point).0)?;
        let (_, weights) = closest(self.corners_in(slot), point);
        let way = way_to(self.corners_in(slot), weights, point);
        Some((self.surface_point(slot, weights, way.length()), way))
    }

    /// In a kernel, returns the point of the mesh that is closest to `point`, if one is within `reach`. A short reach makes the
    /// query quicker.
    pub fn closest_point(&self, point: Vector<T, 3>, reach: T) -> Option<SurfacePoint<T>> {
        self.closest_with_way(point, reach).map(|(found, _)| found)
    }

    /// Does what [`closest_point`](Self::closest_point) does, but the distance is negative if the mesh
    /// [`contains`](Self::contains) `point`. That sign is right near edges and vertices, and for a mesh that has holes.
    pub fn signed_distance(&self, point: Vector<T, 3>, reach: T) -> Option<SurfacePoint<T>> {
        let (mut found, way) = self.closest_with_way(point, reach)?;
        if found.distance == T::ZERO {
            // This is zero too, but has the right derivative.
            found.distance = -way.dot(found.normal);
            return Some(found);
        }
        found.distance = if self.contains(point) { -found.distance } else { found.distance };
        // Over a face, and very close to it, the way is mostly rounding.
        let outwards = -way / found.distance;
        let is_over_face = found.barycentric.min_element() > T::ZERO && found.normal != Vector::<T, 3>::ZERO;
        found.normal = if is_over_face { found.normal * outwards.dot(found.normal).signum() } else { outwards };
        Some(found)
    }

    fn on_ray(
        &self,
        origin: Vector<T, 3>,
        direction: Vector<T, 3>,
        reach: T,
        takes_any: bool,
    ) -> Option<SurfacePoint<T>> {
        let limit = Bvh::<T, 3>::ray_limit(origin, direction, reach);
        let inverse = reciprocals(direction);
        let sheared = ray(origin, direction);
        let slot = self.least(
            limit,
            takes_any,
            |node, k| ray_entry(self.tree.child(node, k), origin, inverse),
            |own| hit(own, sheared).0,
        )?;
        let (t, weights) = hit(self.corners_in(slot), sheared);
        Some(self.surface_point(slot, weights, t))
    }

    /// In a kernel, returns the first point `origin + t * direction` of the mesh, for a `t` from 0 to `reach`.
    ///
    /// A ray hits a triangle from either side. It cannot slip between triangles that share an edge or a vertex.
    pub fn cast_ray(&self, origin: Vector<T, 3>, direction: Vector<T, 3>, reach: T) -> Option<SurfacePoint<T>> {
        self.on_ray(origin, direction, reach, false)
    }

    /// Does what [`cast_ray`](Self::cast_ray) does, but stops at any hit. That is quicker, and enough for a shadow.
    pub fn any_hit(&self, origin: Vector<T, 3>, direction: Vector<T, 3>, reach: T) -> Option<SurfacePoint<T>> {
        self.on_ray(origin, direction, reach, true)
    }
}

#[func]
fn bounds<T: Float>([a, b, c]: Corners<T>) -> Aabb<T, 3> {
    let is_finite = a.is_finite() & b.is_finite() & c.is_finite();
    if is_finite { Aabb::new(a.min(b).min(c), a.max(b).max(c)) } else { Aabb::EMPTY }
}
