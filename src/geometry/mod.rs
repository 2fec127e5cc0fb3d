//! Trees that find things in space: boxes in a [`Bvh`], triangles in a [`Mesh`], and points in [`Neighbours`].
//!
//! Each is built on the device, by methods that are kernels. The host calls those on any launcher, and they never wait.
//! Other kernels call them with no launcher. A kernel then takes the tree by reference, and queries it inside its loops.
//! An array of the wrong size is a fault.

mod aabb;
mod bvh;
mod mesh;
mod neighbours;

pub use self::aabb::Aabb;
pub use self::bvh::Bvh;
#[cfg(feature = "mesh-files")]
pub use self::mesh::Triangles;
pub use self::mesh::{Mesh, SurfacePoint};
pub use self::neighbours::Neighbours;
