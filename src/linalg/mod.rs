//! Small vectors, matrices and rotations, written in the language and so callable on the host too.
//!
//! Components are built with `array::from_fn` or in `#[unroll]` loops, so that every index is a constant and
//! values stay in registers. No index depends on data, which would make gathers of it in SIMD lanes.

mod aliases;
mod cholesky;
mod convert;
pub(crate) mod definite;
mod determinant;
mod eigen;
mod element;
mod euler;
mod fields;
mod geometry;
mod host;
mod lu;
mod mask;
mod matrix;
mod matrix_sizes;
mod operators;
mod plane;
mod quat;
mod references;
mod rigid;
mod rotation;
mod steps;
mod svd;
mod vector;
mod vector_float;
mod vector_sizes;
#[cfg(feature = "glam")]
mod with_glam;
#[cfg(feature = "nalgebra")]
mod with_nalgebra;

pub(crate) use self::element::Element;

/// What the crate's root and its prelude both offer.
pub(crate) mod public {
    pub use super::aliases::*;
    pub use super::cholesky::Cholesky;
    pub use super::euler::EulerRot;
    pub use super::matrix::Matrix;
    pub use super::quat::Quat;
    pub use super::rigid::RigidTransform;
    pub use super::vector::Vector;
}
